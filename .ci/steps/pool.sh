# The pool that stands in for OpenMP: the process tests, clang-tidy and ThreadSanitizer.
source .ci/common.sh

# It borrows the kernels of the `objects` step, and leaves that build as it was configured.
strict=$SCRATCH/strict
mv "$strict/site" "$strict/openmp-site"
restore() {
  rm -rf "$strict/site"
  mv "$strict/openmp-site" "$strict/site"
  "$builder/bin/cmake" "$strict" --log-level=WARNING -DFUSEDLOSS_THREADS=auto -UCMAKE_PROJECT_INCLUDE
}
trap restore EXIT
export PYTHONPATH=$strict/site

build strict -DFUSEDLOSS_THREADS=pool
"$venv/bin/python" -c 'import fusedloss; exit(fusedloss.info()["openmp"])' || fail "it still has OpenMP"
"$venv/bin/python" -m pytest -q -n auto tests/processes
"$venv/bin/clang-tidy" --quiet csrc/platform/team_pool.cpp -- -std=c++20 -Icsrc

# The sanitizer needs its address ranges free, and a report fails the process. The thread that watches
# idle buffers is joined only when the next one starts, so at exit it would count as a leak.
sanitized=(setarch --addr-no-randomize env TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0)
g++ -std=c++20 -O1 -g -fsanitize=thread -Icsrc tests/processes/races.cpp csrc/platform/*.cpp \
  -o "$SCRATCH/races"
"${sanitized[@]}" "$SCRATCH/races"

build strict -DCMAKE_PROJECT_INCLUDE="$checkout/.ci/thread-sanitizer.cmake"
grep -q __tsan_func_entry "$strict"/site/fusedloss/_core*.so || fail "it was built without the sanitizer"
"${sanitized[@]}" OPENBLAS_NUM_THREADS=1 \
  LD_PRELOAD="$(g++ -print-file-name=libtsan.so) $(g++ -print-file-name=libstdc++.so)" \
  "$venv/bin/python" -m pytest -q --capture=sys tests/processes/test_{callers,free_threading}.py \
  -k "not daemon"
