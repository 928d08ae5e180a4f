# A layer imports only from lower ones, in Python and in C++.
source .ci/common.sh

# The linter finds modules by their source, so the extension's stub stands in for it.
rm -rf "$SCRATCH/layers"
cp -r python "$SCRATCH/layers"
mv "$SCRATCH"/layers/fusedloss/_core.{pyi,py}
PYTHONPATH=$SCRATCH/layers "$venv/bin/lint-imports" --no-cache --config .ci/layers.toml

lower=
for layer in platform simd losses kernels runtime bindings; do
  lower+="${lower:+|}$layer"
  if grep -rnE '#include "[a-z]+/' "csrc/$layer" | grep -vE "#include \"($lower|numpy)/"; then
    fail "csrc/$layer includes a header of a higher layer"
  fi
done
