# The README's two commands, with every optional library there to be tested.
source .ci/common.sh

install='python3 -m venv .venv && .venv/bin/pip install ".[sklearn,test]" && .venv/bin/fusedloss'
command='.venv/bin/pytest'
report=$SCRATCH/tests.xml
# With the options of the `objects` step, ccache has the kernels already.
SKBUILD_CMAKE_DEFINE="FUSEDLOSS_WERROR=ON;FUSEDLOSS_XSIMD_DIR=$(headers_of pythran)" bash -c "$install"
PYTEST_ADDOPTS="--junitxml=$report --durations=10 -n auto" bash -c "$command"

if grep -E '<skipped.*(could not import|No module named|not installed)' -o "$report"; then
  fail "tests were skipped for a missing library: add it to .ci/requirements.txt"
fi
for line in "$install" "$command"; do
  grep -qxF -- "$line" README.md || fail "the README no longer gives this command: $line"
done
