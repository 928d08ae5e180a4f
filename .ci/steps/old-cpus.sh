# The wheel of the `packages` step, on emulated processors without AVX and without AVX-512.
source .ci/common.sh

if [[ $(uname -m) != x86_64 ]]; then
  echo "nothing to do: Arm has one instruction set, and the cross step runs the x86 ones"
  exit
fi

cd "$SCRATCH/from-wheel"
unset OPENBLAS_CORETYPE # It would force NumPy's BLAS onto the host's instructions.
check_each_isa sse2 qemu-x86_64 -cpu Nehalem bin/python
# `check=off`: don't list the system features that qemu leaves out.
check_each_isa "avx2 sse2" qemu-x86_64 -cpu Haswell,check=off bin/python
