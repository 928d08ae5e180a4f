# Both ways to install from source, each running the command in a bare environment elsewhere.
source .ci/common.sh

install_and_run() {
  python3 -m venv --clear "$SCRATCH/$1"
  "$SCRATCH/$1/bin/pip" install --quiet "$2"
  (cd "$SCRATCH/$1" && bin/fusedloss)
  local file
  for file in py.typed _core.pyi _losses/typed.pyi; do
    compgen -G "$SCRATCH/$1/lib/*/site-packages/fusedloss/$file" || fail "$2 lacks $file"
  done
}

# With no options, `build` makes the sdist and then the wheel from it.
rm -rf "$SCRATCH/dist"
started=$SECONDS
"$builder/bin/python" -m build --quiet --outdir "$SCRATCH/dist" .
echo "the sdist and its wheel took $((SECONDS - started)) s"
install_and_run from-wheel "$SCRATCH"/dist/*.whl
install_and_run from-git "git+file://$checkout"
