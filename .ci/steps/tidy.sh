# clang-tidy, with the compile commands of the `objects` step.
source .ci/common.sh

# The kernels are compiled many times over. Each file is read once, with its first command.
mkdir -p "$SCRATCH/tidy"
python3 - "$SCRATCH/strict" "$SCRATCH/tidy" <<'PYTHON'
import json, pathlib, re, sys
source, target = (pathlib.Path(folder, "compile_commands.json") for folder in sys.argv[1:])
first = {entry["file"]: entry for entry in reversed(json.loads(source.read_text()))}
# The bindings are compiled as one file, and read one by one.
unity = first.pop(next(file for file in first if "/Unity/" in file))
for file in re.findall(r'#include "(.+)"', pathlib.Path(unity["file"]).read_text()):
    first[file] = unity | {"file": file, "command": unity["command"].replace(unity["file"], file)}
for entry in first.values():
    entry["command"] = re.sub(r" -(f(no-)?(tree|sched)|mstringop)\S+", "", entry["command"])  # GCC's own.
target.write_text(json.dumps(list(first.values())))
PYTHON

# Clang comes without omp.h. GCC's will do, once an attribute that Clang lacks is defined away.
mkdir -p "$SCRATCH/tidy/include"
printf '#define __malloc__(deallocator)\n#include "%s"\n#undef __malloc__\n' \
  "$(g++ -print-file-name=include/omp.h)" >"$SCRATCH/tidy/include/omp.h"

tidy=("$venv/bin/clang-tidy" --quiet -p "$SCRATCH/tidy" --extra-arg="-isystem$SCRATCH/tidy/include")
losses=csrc/kernels/losses.cpp
# The analyser follows branches. The losses have next to none, and would take it minutes.
{
  echo "--checks=-clang-analyzer-* $losses"
  find csrc -name '*.cpp' ! -path "$losses"
} | xargs -L 1 -P "$(nproc)" "${tidy[@]}"
