# The other architecture's kernels: cross-compiled, and run by its own Python under qemu.
source .ci/common.sh

root=$SCRATCH/sysroot
triplet=$other_cpu-linux-gnu

# Debian's packages are unpacked, not installed, and apt keeps these lists apart from the host's.
unpack_python() {
  local state=$SCRATCH/apt package
  mkdir -p "$state/lists/partial" "$state/archives/partial" "$root"
  : >"$state/status"
  local apt=(apt-get -qq -o APT::Architecture="$other_debian" -o APT::Architectures="$other_debian"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
    -o APT::Sandbox::User=root)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends \
    python3 libpython3-dev libgomp1 libstdc++6
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  # An absolute link, such as the x86-64 loader's, would lead out to the host's files.
  find "$root" -type l -lname '/*' -printf '%l\0%p\0' |
    while IFS= read -rd '' target && IFS= read -rd '' link; do ln -sfn "$root$target" "$link"; done
}
unpack_python

# With the script as its argv[0], Python starts its subprocesses under qemu too.
python=$root/usr/bin/emulated-python
cat >"$python" <<SCRIPT
#!/bin/sh
unset OPENBLAS_CORETYPE
exec qemu-$other_cpu -cpu max -L "$root" -0 "$python" "$root/usr/bin/python3" "\$@"
SCRIPT
chmod +x "$python"
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')

"$builder/bin/pip" install --quiet --upgrade --target "$root/usr/lib/python3/dist-packages" \
  --python-version "$version" --only-binary :all: \
  --platform "manylinux_2_28_$other_cpu" --platform "manylinux2014_$other_cpu" \
  -r <(test_requirements)

build cross -DFUSEDLOSS_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$other_cpu" \
  -DCMAKE_CXX_COMPILER="$triplet-g++" -DCMAKE_CXX_FLAGS="-idirafter $root/usr/include" \
  -DCMAKE_CROSSCOMPILING_EMULATOR=env -DPython_EXECUTABLE="$python" \
  -DPython_INCLUDE_DIR="$root/usr/include/python$version" \
  -DFUSEDLOSS_XSIMD_DIR="$(headers_of pythran)"

export PYTHONPATH=$SCRATCH/cross/site
[[ $other_cpu == aarch64 ]] || keep_numpy_from_avx2
# qemu has no AVX-512.
check_each_isa "$([[ $other_cpu == aarch64 ]] && echo neon || echo avx2 sse2)" "$python"
# Emulation is slow, so these are the tests of what differs by instruction set.
"$python" -m pytest -q -n "$(nproc)" tests/core -k "hard_cases or properties or scores or primitives or every_length \
  or against_the_reference or hides_a_nan or gives_the_limit or same_bits_at_every_address \
  or test_products or every_form_of_matrix or (elementwise_results and not reference)"
"$python" -m pytest -q -n "$(nproc)" tests/formulas/test_{machine,operations,sums}.py
bash .ci/check-objects.sh "$other_cpu" "$SCRATCH/cross"
