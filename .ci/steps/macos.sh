# Every source file compiles for Arm macOS. Nothing is linked or run: that needs a Mac.
source .ci/platforms.sh

root=$SCRATCH/macos
CONDA_OVERRIDE_OSX=13 conda_environment "$root" --platform osx-arm64 "python=$python_version"
install_for macosx_14_0_arm64 "$root/site" numpy

compile=("$zig" c++ -target aarch64-macos.11.0 -std=c++20 -c -g0 -fno-sanitize=all
  -Wall -Wextra -Werror -Wno-nullability-completeness -Icsrc
  -isystem "$root/include/python$python_version" -isystem "$root/site/numpy/_core/include"
  -isystem "$(headers_of pybind11)" -isystem "$(headers_of pythran)" -DFL_ISA=neon -DFL_TYPE=double)

# A line for each file: its name, its object, and the table that it defines if it is a kernel.
for file in csrc/*/*.cpp; do
  name=$(basename "$file" .cpp)
  case $name in
    losses | composed) table=${name}_double ;;
    *) table=${name}_neon ;;
  esac
  # Unoptimised, the kernels' inlining takes Clang minutes.
  if [[ $file == csrc/kernels/* ]]; then level=2; else level=0; fi
  echo "$file -O$level -o $root/${file//\//-}.o -DFL_TABLE=$table"
done | xargs -L 1 -P "$(nproc)" "${compile[@]}"
