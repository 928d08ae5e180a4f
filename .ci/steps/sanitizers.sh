# The core tests under AddressSanitizer and UndefinedBehaviorSanitizer.
source .ci/common.sh

build sanitized -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CXX_FLAGS_RELWITHDEBINFO='-O1 -g1' \
  -DCMAKE_PROJECT_INCLUDE="$checkout/.ci/sanitized-kernels.cmake" \
  -DCMAKE_CXX_FLAGS='-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all'

# Python isn't linked to either library, and the sanitizer must find C++'s `throw` at start-up.
# Python frees little at exit, so leaks can't be judged.
sanitized() {
  LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
    PYTHONPATH=$SCRATCH/sanitized/site "$venv/bin/python" "$@"
}

extension=$(sanitized -c 'from fusedloss import _core; print(_core.__file__)')
grep -q __asan_report "$extension" || fail "$extension was built without the sanitizers"
# A report goes straight to the file descriptor, where pytest's usual capture would lose it.
sanitized -m pytest -q -n auto --capture=sys tests/core tests/formulas/test_{machine,random,sums}.py \
  tests/pipelines/test_{backtest_scales,group_sweep,keys,labels,model_sweep}.py
