# The build of the `objects` step, on the oldest release of each library that we claim.
source .ci/common.sh

# The floors of pyproject.toml as exact versions. PyTorch's is the one that `tests` runs.
floors() {
  requirements project dependencies
  for extra in dask lightgbm plot sklearn xgboost; do
    requirements project optional-dependencies "$extra"
  done
}
python3 -m venv --clear "$SCRATCH/oldest"
"$SCRATCH/oldest/bin/pip" install --quiet -r .ci/oldest.txt pytest-xdist \
  -r <(floors | sed 's/>=/==/; s/^xgboost/xgboost-cpu/') \
  -r <(requirements project optional-dependencies test)
# The tests of processes need the cores idle.
PYTHONPATH=$SCRATCH/strict/site "$SCRATCH/oldest/bin/pytest" -q -n auto -k "$one_isa" \
  --ignore tests/processes
