"""The bits don't depend on any thread's floating-point mode, and each keeps its own."""

import pickle
import platform

import numpy as np
import pytest

import fusedloss as fl
from fusedloss import metrics
from processes.child import run_python
from processes.float_modes import MODES, in_mode

pytestmark = pytest.mark.linux

SCORES = {"mae": fl.MAE(), "bias": fl.Bias()}


def accumulated(y, p):
    total = fl.Accumulator({"mae": fl.MAE()})
    total.update(y, p)
    total.update(p[:9], y[1:10])
    return total.result()


CALLS = {
    "derivatives": lambda y, p: fl.Cauchy(0.3).value_grad_hess(y, p, reduction="none"),
    "elementwise": lambda y, p: fl.LogCosh()(y, p, reduction="none"),
    "weights": lambda y, p: fl.Huber(0.7).value_and_grad(y, p, sample_weight=y),
    "axis": lambda y, p: fl.MAE()(y, p, axis=0),
    "strided": lambda y, p: fl.MSE().value_and_grad(y[::2], p[::2]),
    "mean": lambda y, p: fl.MAE().value_and_grad(y, p),
    "root": lambda y, p: fl.RMSE().value_and_grad(y, p),
    "lists": lambda y, p: fl.MAE()(list(y), list(p)),
    "groups": lambda y, p: fl.evaluate(SCORES, y, p, groups=np.arange(len(y)) % 4),
    "accumulator": accumulated,
    "best_constant": lambda y, p: fl.LogCosh().best_constant(y),
    "from_residuals": lambda y, p: fl.Huber.from_residuals(y, p),
    "median": lambda y, p: metrics.median_absolute_error(y, p),
    "root_metric": lambda y, p: metrics.root_mean_squared_error(y, p),
    "uncross": lambda y, p: fl.quantiles.uncross(p),
}


def samples():
    """Ordinary numbers and subnormal ones."""
    y, p = np.random.default_rng(0).uniform(1, 2, (2, 70, 3))
    for dtype, scale in ("f4", 1), ("f8", 1), ("f4", 1e-40), ("f8", 1e-310), ("f2", 1e-6):
        yield (y * scale).astype(dtype), (p * scale).astype(dtype)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CALLS)
def test_the_callers_mode(name, mode):
    for y, p in samples():
        with in_mode(mode):
            found = CALLS[name](y, p)
        assert pickle.dumps(found) == pickle.dumps(CALLS[name](y, p))


@pytest.mark.parametrize("mode", MODES)
def test_numbers_that_need_the_wide_type(mode):
    y, p = np.zeros(50), np.linspace(1e200, 2e200, 50)
    with in_mode(mode):
        found = fl.PseudoHuber()(y, p, reduction="none")
    assert found.tobytes() == fl.PseudoHuber()(y, p, reduction="none").tobytes()


def test_an_error_leaves_the_mode_as_it_was():
    with in_mode("flush-to-zero"), pytest.raises(ValueError, match="Poisson needs"):
        fl.Poisson()(np.ones(3), -np.ones(3))


@pytest.mark.usefixtures("openmp")
def test_the_modes_of_a_team_that_another_library_has_used():
    run_python("""
        import fusedloss as fl
        from processes.float_modes import *

        def bits():
            found = fl.Huber().value_and_grad(y, p)
            return found[0].hex(), found[1].tobytes()

        def modes():
            found = []
            on_both_members(lambda: found.append(current_mode()))
            return found

        y, p = np.random.default_rng(0).normal(size=(2, 2_000_000))
        y[::2] *= 1e-310
        p[::2] *= 1e-310
        fl.set_num_threads(1)
        expected, usual = bits(), environment()
        fl.set_num_threads(2)
        for mode in MODES:
            on_both_members(lambda: (LIBM.fesetenv(usual), enter(mode)))
            before = modes()
            assert all(bits() == expected for _ in range(3)), mode
            assert modes() == before
    """)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="few Arm processors can trap")
def test_a_caller_that_traps_exceptions():
    run_python("""
        import fusedloss as fl
        from processes.float_modes import LIBM

        y, p = np.float32([0, np.nan]), np.float32([2.0**100, 1])
        loss, invalid_and_overflow = fl.MSE(), 0x9
        LIBM.feclearexcept(invalid_and_overflow)
        LIBM.feenableexcept(invalid_and_overflow)
        assert loss(y, p, nan_policy="omit") == 2.0**200
        assert LIBM.fegetexcept() == invalid_and_overflow
    """)
