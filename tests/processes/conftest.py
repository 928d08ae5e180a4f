import pytest

import fusedloss as fl
from processes.work import large_call


@pytest.fixture(scope="session")
def expected():
    """What `large_call` must give in any process."""
    return large_call()


@pytest.fixture
def openmp():
    if not fl.info()["openmp"]:
        pytest.skip("this build has its own pool of threads")
