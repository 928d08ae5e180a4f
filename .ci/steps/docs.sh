# The site, in which a broken link or a docstring that disagrees with its signature is an error.
source .ci/common.sh

# mkdocstrings looks for ruff on the path, to format long signatures.
PATH=$venv/bin:$PATH mkdocs build --strict --site-dir "$SCRATCH/site"
