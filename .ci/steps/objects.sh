# A build with warnings as errors, and a look inside its kernel objects.
source .ci/common.sh

build strict -DFUSEDLOSS_WERROR=ON
bash .ci/check-objects.sh "$(uname -m)" "$SCRATCH/strict"
