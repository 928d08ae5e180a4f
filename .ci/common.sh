# What the steps share. They start at the top of the checkout, with SCRATCH set by .ci/run.
set -euo pipefail

# Either would have a step test something other than what it built.
unset PYTHONPATH FUSEDLOSS_ISA

checkout=$PWD
venv=$checkout/.venv    # The frameworks, the linters and the tests' tools.
builder=$SCRATCH/builder # The build requirements: pythran can't share an environment with PyTorch.

# Several steps compile the same kernels.
export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER:-ccache} CCACHE_DIR=$SCRATCH/ccache

# For pytest's -k, where a step is about something other than the instruction sets.
one_isa="not sse2 and not avx512"

case $(uname -m) in
  x86_64) other_cpu=aarch64 other_debian=arm64 ;;
  aarch64) other_cpu=x86_64 other_debian=amd64 ;;
  *) echo "fusedloss doesn't run on $(uname -m)" >&2 && exit 1 ;;
esac

fail() {
  echo "$*" >&2
  exit 1
}

# requirements KEY...: the list under those keys of pyproject.toml, one a line.
requirements() {
  python3 - "$@" <<'PYTHON'
import functools, sys, tomllib
with open("pyproject.toml", "rb") as file:
    print(*functools.reduce(dict.get, sys.argv[1:], tomllib.load(file)), sep="\n")
PYTHON
}

test_requirements() {
  requirements project dependencies
  requirements project optional-dependencies test
  echo pytest-xdist
}

headers_of() { "$builder/bin/python" -c "import $1; print($1.get_include())"; }

# build NAME [CMAKE OPTION]...: compiles in $SCRATCH/NAME, and lays the package out in its site/.
build() {
  local folder=$SCRATCH/$1
  shift
  "$builder/bin/cmake" -S . -B "$folder" -G Ninja --log-level=WARNING \
    -DCMAKE_MAKE_PROGRAM="$builder/bin/ninja" -DCMAKE_BUILD_TYPE=Release \
    -DPython_EXECUTABLE="$builder/bin/python" \
    -Dpybind11_DIR="$("$builder/bin/python" -m pybind11 --cmakedir)" "$@"
  "$builder/bin/cmake" --build "$folder" --parallel "$(nproc)" -- --quiet -k 0
  rm -rf "$folder/site"
  mkdir "$folder/site"
  tar -C python --exclude='*.so' --exclude=__pycache__ -c fusedloss | tar -C "$folder/site" -x
  "$builder/bin/cmake" --install "$folder" --prefix "$folder/site"
}

# qemu 7 gets AVX2's gathers wrong, and NumPy's argsort uses them.
keep_numpy_from_avx2() { export NPY_DISABLE_CPU_FEATURES=X86_V3; }

# check_each_isa "ISA..." PYTHON...: that interpreter finds exactly these, and each one is right.
check_each_isa() {
  local expected=$1 found isa
  shift
  found=$("$@" -c 'import fusedloss; print(*fusedloss.info()["isas"])')
  [[ $found == "$expected" ]] || fail "expected the instruction sets '$expected', found '$found'"
  for isa in $found; do
    FUSEDLOSS_ISA=$isa "$@" -m fusedloss check --sizes 1031 # Emulation is slow.
  done
}
