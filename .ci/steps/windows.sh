# The whole extension, cross-built with Clang and run by Windows's Python under wine.
source .ci/platforms.sh

if [[ $(uname -m) != x86_64 ]]; then
  echo "nothing to do: wine doesn't emulate the processor"
  exit
fi
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends wine wine64 >/dev/null

python=$SCRATCH/windows-python
conda_environment "$python" --platform win-64 "python=$python_version"
rm -f "$python/DLLs/_wmi.pyd" # It hangs under wine.
# pip reads markers as on this system, so it would leave out what Windows alone needs.
install_for win_amd64 "$python/Lib/site-packages" colorama tzdata -r <(test_requirements)

compiler=$SCRATCH/windows-c++
printf '#!/bin/sh\nexec "%s" c++ -target x86_64-windows-gnu -g0 "$@"\n' "$zig" >"$compiler"
chmod +x "$compiler"
# The builder's Python answers CMake's questions.
build windows -DFUSEDLOSS_WERROR=ON -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=AMD64 \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CROSSCOMPILING_EMULATOR=env \
  -DPython_INCLUDE_DIR="$python/include" \
  -DPython_LIBRARY="$python/libs/python${python_version/./}.lib" \
  -DFUSEDLOSS_NUMPY_DIR="$python/Lib/site-packages/numpy/_core/include" \
  -DPYTHON_MODULE_EXTENSION=.pyd -DPYTHON_MODULE_DEBUG_POSTFIX=
cp -r "$SCRATCH/windows/site/fusedloss" "$python/Lib/site-packages"

# Python's own C library, as wine's lacks functions. It needs all three streams to be pipes.
export WINEPREFIX=$SCRATCH/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;ucrtbase=n,b'
export WINEPATH=Z:$python/Library/bin
unset OPENBLAS_CORETYPE
on_windows() { : | wine "$python/python.exe" "$@" 2>&1 | tr -d '\r'; }
trap 'wineserver -k || true' EXIT

on_windows -m fusedloss info
on_windows -c "import fusedloss; assert fusedloss.get_num_threads() > 1 or $(nproc) == 1"
on_windows -m fusedloss check
on_windows -m pytest -q -n "$(nproc)" -p no:cacheprovider -k "$one_isa" tests/core
