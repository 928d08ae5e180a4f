# Every source file compiles for Arm macOS, with Zig's Clang. Nothing is linked or run.
source .ci/common.sh

root=$SCRATCH/macos
python3 -m venv "$root/tools"
"$root/tools/bin/pip" install --quiet ziglang
CONDA_OVERRIDE_OSX=13 micromamba create --quiet --yes --prefix "$root/python" \
  --platform osx-arm64 --channel conda-forge python=3.12
"$root/tools/bin/pip" install --quiet --upgrade --target "$root/site" --python-version 3.12 \
  --platform macosx_11_0_arm64 --only-binary :all: numpy

folder_of() { "$builder/bin/python" -c "import $1; print($1.get_include())"; }
compile=("$root/tools/bin/python" -m ziglang c++ -target aarch64-macos.11.0 -std=c++20 -c -g0
  -fno-sanitize=all -Wall -Wextra -Werror -Wno-nullability-completeness -Icsrc
  -isystem "$root/python/include/python3.12" -isystem "$root/site/numpy/_core/include"
  -isystem "$(folder_of pybind11)" -isystem "$(folder_of pythran)" -DFL_ISA=neon -DFL_TYPE=double)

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
