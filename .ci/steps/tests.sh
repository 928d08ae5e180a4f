# The README's test command, with every optional library there to be tested.
source .ci/common.sh

command='python3 -m venv .venv && .venv/bin/pip install ".[test]" && .venv/bin/pytest'
report=$SCRATCH/tests.xml
PYTEST_ADDOPTS="--junitxml=$report --durations=10 -n auto" bash -c "$command"

if grep -E '<skipped.*(could not import|No module named|not installed)' -o "$report"; then
  fail "tests were skipped for a missing library: add it to .ci/requirements.txt"
fi
grep -qF -- "$command" README.md || fail "the README no longer gives this command: $command"
