"""Fixtures that any test may use."""

import sys

import pytest

import fusedloss as fl
from fusedloss import _core


def pytest_configure(config):
    config.addinivalue_line("markers", "linux: needs /proc, forks, glibc or resource limits")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")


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
