# The build of the `objects` step, on emulated processors that lack some of the instructions.
source .ci/common.sh

if [[ $(uname -m) != x86_64 ]]; then
  echo "nothing to do: Arm has one instruction set, and the cross step runs the x86 ones"
  exit
fi

cd "$builder"
export PYTHONPATH=$SCRATCH/strict/site
unset OPENBLAS_CORETYPE # It would force NumPy's BLAS onto the host's instructions.
keep_numpy_from_avx2
check_each_isa sse2 qemu-x86_64 -cpu Nehalem bin/python
# `check=off`: don't list the system features that qemu leaves out.
check_each_isa "avx2 sse2" qemu-x86_64 -cpu Haswell,check=off bin/python

# A virtual machine may hide one extension and show the rest. `fusedloss check` has no float16.
for hidden in f16c fma avx2; do
  qemu-x86_64 -cpu "Haswell,-$hidden,check=off" bin/python - <<'PYTHON'
import numpy as np

import fusedloss as fl

assert fl.info()["isas"] == ["sse2"], fl.info()
assert fl.MSE()(np.zeros(1000, np.float16), np.full(1000, 3, np.float16)) == 9
PYTHON
done
