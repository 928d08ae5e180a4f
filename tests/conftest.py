"""Fixtures that any test may use."""

import pytest

import fusedloss as fl
from fusedloss import _core


@pytest.fixture(params=fl.info()["isas"])
def isa(request):
    """Runs the test on each instruction set that this machine has."""
    before = fl.info()["isa"]
    _core.use_isa(request.param)
    yield request.param
    _core.use_isa(before)


@pytest.fixture
def set_threads():
    """`fl.set_num_threads`, undone after the test."""
    yield fl.set_num_threads
    fl.set_num_threads(None)
