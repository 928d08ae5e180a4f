# Style and types. Every tool runs, so that one pass shows all there is to mend.
source .ci/common.sh

status=0
"$venv/bin/ruff" check . || status=1
"$venv/bin/ruff" format --check . || status=1
"$venv/bin/mypy" --strict python || status=1
find csrc bench -name '*.[ch]pp' -exec "$venv/bin/clang-format" --dry-run --Werror {} + || status=1
exit "$status"
