# check-objects.sh CPU BUILD: looks in the kernel objects for faults that no test would show.
source .ci/common.sh

tools=$1-linux-gnu
mapfile -t objects < <(find "$2" -path '*/csrc/kernels/*' -name '*.o')
((${#objects[@]} > 0)) || fail "no kernel objects in $2"

# refuse PATTERN COMPLAINT TOOL [OPTION]...
refuse() {
  local listing
  listing=$("$tools-$3" "${@:4}" "${objects[@]}")
  if grep -E -m 20 "$1" <<<"$listing"; then fail "$2"; fi
}

# It would run at import, before anything has looked at the processor.
refuse '\.(preinit_array|init_array|ctors)' "a kernel object has a static initialiser" \
  readelf --sections --wide

if [[ $1 == x86_64 ]]; then
  # Of a function that several objects define, the linker keeps any copy, perhaps the AVX-512 one.
  refuse ':[0-9a-f]+ [TWwi] ' "a kernel object shares code with other objects" \
    nm --print-file-name --defined-only --demangle
else
  # Arm has one instruction set, so sharing is harmless. But xsimd reaches NEON's float32
  # instructions through function pointers, and GCC may leave a call for each.
  refuse '(CALL|JUMP)26 +xsimd::' "a kernel calls xsimd where it should have one instruction" \
    objdump --reloc --demangle
fi
echo "${#objects[@]} kernel objects for $1 are sound"
