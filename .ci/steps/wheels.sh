# Wheels as we release them, but built with Clang: from the sdist, for manylinux_2_28, with the
# pool of threads. They run on the newest Python, on a free-threaded one, and beside PyTorch.
source .ci/platforms.sh

work=$SCRATCH/wheels
rm -rf "$work"
cpu=$(uname -m)
conda_environment "$work/tools" clangxx=23 "sysroot_linux-${cpu/x86_/}=2.28" patchelf actionlint
conda_environment "$work/newest" python=3.15 pip
conda_environment "$work/free" python-freethreading pip
"$builder/bin/pip" install --quiet auditwheel cibuildwheel==4.4.0

"$work/tools/bin/actionlint"
for system in linux macos windows; do
  "$builder/bin/cibuildwheel" --config-file .github/cibuildwheel.toml --platform "$system" \
    --print-build-identifiers | xargs
done

"$builder/bin/python" -m build --quiet --sdist --outdir "$work" .
mkdir "$work/source"
tar -xf "$work"/*.tar.gz -C "$work/source" --strip-components 1

# install_wheel NAME PYTHON: into $work/NAME-site.
# With the same folders each time, ccache leaves only the bindings to compile for another Python.
install_wheel() {
  CXX=$work/tools/bin/clang++ LDFLAGS='-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL' \
    "$2" -m pip wheel --quiet --no-deps --wheel-dir "$work/$1-built" "$work/source" \
    -Cbuild-dir="$work/build" -Ccmake.define.FUSEDLOSS_THREADS=pool \
    -Ccmake.define.FUSEDLOSS_WERROR=ON -Ccmake.define.FUSEDLOSS_XSIMD_DIR="$(headers_of pythran)"
  rm -rf "$work/build"
  PATH=$work/tools/bin:$PATH "$builder/bin/auditwheel" repair --plat "manylinux_2_28_$cpu" \
    --wheel-dir "$work/$1-wheel" "$work/$1-built"/*.whl
  "$2" -m pip install --quiet --no-deps --target "$work/$1-site" "$work/$1-wheel"/*.whl
  [[ ! -e $work/$1-site/fusedloss.libs ]] || fail "the wheel brings a library of its own"
}

install_wheel newest "$work/newest/bin/python"
for file in py.typed _core.pyi _losses/typed.pyi; do
  [[ -e $work/newest-site/fusedloss/$file ]] || fail "the wheel lacks $file"
done
# The command needs nothing but the wheel's own requirements.
"$work/newest/bin/python" -m pip install --quiet "$work"/newest-wheel/*.whl
(cd "$work" && newest/bin/fusedloss)
"$work/newest/bin/python" -m pip install --quiet -r <(test_requirements)
"$work/newest/bin/pytest" -q -n auto tests/core tests/formulas

install_wheel free "$work/free/bin/python"
"$work/free/bin/python" -m pip install --quiet -r <(test_requirements)
export PYTHONPATH=$work/free-site
"$work/free/bin/python" -c 'import sys, fusedloss; sys.exit(sys._is_gil_enabled())' ||
  fail "importing fusedloss turns the GIL on"
"$work/free/bin/pytest" -q -n auto -k "$one_isa" \
  tests/core tests/processes tests/pipelines/test_{accumulator,interrupts}.py

unset PYTHONPATH
install_wheel torch "$builder/bin/python"
for order in "torch, fusedloss" "fusedloss, torch"; do
  PYTHONPATH=$work/torch-site "$venv/bin/python" - <<PYTHON
import $order
import pytest, threadpoolctl

assert fusedloss.__file__.startswith("$work"), fusedloss.__file__
runtimes = [each for each in threadpoolctl.threadpool_info() if each["internal_api"] == "openmp"]
assert all("torch" in each["filepath"] for each in runtimes), runtimes
tests = ["tests/core/test_boundaries.py", "tests/adapters/test_torch_module.py"]
raise SystemExit(pytest.main(["-q", "-k", "$one_isa", *tests]))
PYTHON
done
