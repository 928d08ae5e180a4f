"""Checking one loss, and timing one."""

import argparse
import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fusedloss._cli import _numpy_formulas
from fusedloss._cli._losses import label, sample
from fusedloss._engine._runtime import get_num_threads
from fusedloss._losses.loss import Loss
from fusedloss.reference._validate import validate

Record = dict[str, Any]


@contextlib.contextmanager
def _if_it_takes_the_sample(loss: Loss) -> Iterator[None]:
    """Extreme parameters can put the sample out of a loss's range. That is a bad argument."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ArithmeticError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{label(loss)} fails on the sample: {error}") from error


def check(loss: Loss, size: int, dtype: str) -> Record:
    """The kernels against the reference: a plain mean, and one with weights and missing targets."""
    y, *rest = sample(loss, size, dtype)
    position = np.arange(len(y))
    with _if_it_takes_the_sample(loss):
        reports = [
            validate(loss, y, *rest),
            validate(
                loss,
                np.where(position % 11 == 10, np.nan, y),
                *rest,
                sample_weight=((position + 1) % 7 / 3).astype(dtype),
                nan_policy="omit",
            ),
        ]
    worst = max(reports, key=lambda report: report.error)
    return {
        "loss": label(loss),
        "dtype": dtype,
        "size": size,
        "ok": worst.ok,
        "error": worst.error if np.isfinite(worst.error) else None,
        "report": None if worst.ok else str(worst),
    }


def bench(loss: Loss, size: int, dtype: str, budget: float) -> Record:
    """Seconds for the mean and its gradient, or for a score, here and in plain NumPy."""
    # Until glibc has seen a large block freed, it hands NumPy's temporaries back to the system
    # after every call. A process at work is past that, so NumPy is timed past it too.
    np.empty(30 << 20, np.uint8)
    arrays = sample(loss, size, dtype)
    with _if_it_takes_the_sample(loss):
        call: Any = loss.value_and_grad if loss._description.differentiable else loss
        seconds = _best_seconds(partial(call, *arrays), budget)
        formula = _numpy_formulas.mean_and_grad(loss)
        numpy_seconds = _best_seconds(partial(formula, *arrays), budget) if formula else None
    return {
        "loss": label(loss),
        "dtype": dtype,
        "size": size,
        "threads": get_num_threads(),
        "seconds": seconds,
        "numpy_seconds": numpy_seconds,
        "speedup": numpy_seconds and numpy_seconds / seconds,
    }


def _best_seconds(call: Callable[[], object], budget: float) -> float:
    """The fastest of at least three batches, each long enough for the clock."""
    call()
    times: list[float] = []
    repeats, deadline = 1, time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        times.append((time.perf_counter() - start) / repeats)
        repeats = 1 + int(budget / 20 / times[-1])
    return min(times)
