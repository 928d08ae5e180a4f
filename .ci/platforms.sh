# What the steps for other compilers and systems share.
source .ci/common.sh

python_version=$("$builder/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')

# Zig is Clang with every system's C and C++ headers.
zig=$("$builder/bin/python" -c 'import ziglang; print(*ziglang.__path__)')/zig
export ZIG_GLOBAL_CACHE_DIR=$SCRATCH/zig ZIG_LOCAL_CACHE_DIR=$SCRATCH/zig

# conda_environment FOLDER [OPTION | PACKAGE]...
conda_environment() {
  rm -rf "$1"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# install_for PLATFORM FOLDER [PIP ARGUMENT]...: the wheels of another system, which pip can't run.
install_for() {
  "$builder/bin/pip" install --quiet --only-binary :all: --platform "$1" --target "${@:2}"
}
