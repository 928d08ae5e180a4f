"""Threads of small calls, which without the GIL really do run at the same time."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusedloss as fl
from processes.child import run_python

THREADS = 4


def together(work):
    """What `work(k)` returns on each thread k. They start at one moment."""
    start = threading.Barrier(THREADS)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda k: (start.wait(), work(k))[1], range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_importing_keeps_the_gil_off():
    assert run_python("import fusedloss; print(sys._is_gil_enabled())") == "False"


def test_small_gradients_never_share_memory():
    loss, zeros = fl.HalfSquaredError(), np.zeros(256)

    def work(k):
        own, wrong = np.full(256, float(k)), 0
        for _ in range(2000):
            held = [loss.value_and_grad(zeros, own, reduction="sum")[1] for _ in range(3)]
            wrong += sum(each.tobytes() != own.tobytes() for each in held)
        return wrong

    assert together(work) == [0] * THREADS


@pytest.mark.parametrize(
    "make",
    [
        fl.Huber,
        lambda size: fl.Huber(size) + fl.MAE(),
        lambda size: fl.Custom(lambda y, p: np.log1p((p - y) ** 2 * size)),
    ],
    ids=["loss", "sum", "formula"],
)
def test_the_first_calls_of_a_loss_may_come_at_once(make):
    y, p = np.random.default_rng(0).normal(size=(2, 50, 4))
    y[0, 0] = 1e200  # For the wide type.
    sizes = np.linspace(1, 2, 40).tolist()

    def results(losses):
        return [
            (loss.value_grad_hess(y, p), loss(y, p, axis=0), fl.evaluate({"own": loss}, y, p))
            for loss in losses
        ]

    shared = list(map(make, sizes))
    found = together(lambda _: results(shared))
    np.testing.assert_equal(found, [results(map(make, sizes))] * THREADS)


@pytest.mark.parametrize("label", [int, str])
def test_an_accumulator_loses_no_batch(label):
    total, batches = fl.Accumulator({"mae": fl.MAE(), "worst": fl.MaxError()}), 100

    def work(k):
        for i in range(batches):
            total.update([0, 0], [k, k], groups=[label(1000 + i), label(9999)])
            if i % 10 == 0:
                assert max(total.result()["worst"]) >= k

    together(work)
    result = total.result()
    assert list(result["group"]) == [label(each) for each in [*range(1000, 1100), 9999]]
    assert (result["mae"] == (THREADS - 1) / 2).all()
