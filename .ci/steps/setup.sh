# Installs the system packages, and makes the two virtual environments afresh.
source .ci/common.sh

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends \
  binutils ccache g++ git qemu-user "g++-${other_cpu/_/-}-linux-gnu"

python3 -m venv --clear "$venv"
"$venv/bin/pip" install --quiet -r .ci/requirements.txt \
  -r <(requirements project optional-dependencies test)

python3 -m venv --clear "$builder"
"$builder/bin/pip" install --quiet build cmake ninja ziglang==0.17.1 \
  -r <(requirements build-system requires)
