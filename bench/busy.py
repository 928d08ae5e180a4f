"""Time the default threading beside one thread, while other processes keep every core busy."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import fusedloss as fl
from timing import Table, duration, verdict

SPIN_FOR_A_MINUTE = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"


def mean_seconds(call: Callable[[], object], period: float = 0.5) -> float:
    """The mean, since the harm is in rare long waits that a median would hide."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < period:
        call()
        calls += 1
    return elapsed / calls


def compare(size: int) -> tuple[float, float]:
    y, p = np.random.default_rng(0).random((2, size), dtype=np.float32)
    loss = fl.Huber()
    totals = {1: 0.0, None: 0.0}
    for _ in range(4):
        for threads in totals:
            fl.set_num_threads(threads)
            totals[threads] += mean_seconds(lambda: loss.value_and_grad(y, p)) / 4
    return totals[1], totals[None]


def main() -> None:
    table = Table("Elements, on busy cores", "One thread", "Default", "Multiple", "Target")
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            spinner = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", SPIN_FOR_A_MINUTE])
            )
            stack.callback(spinner.kill)
        for size in (50_000, 200_000, 1_000_000, 5_000_000, 30_000_000):
            alone, default = compare(size)
            ratio = default / alone
            times = duration(alone), duration(default)
            table.row(f"{size:,}", *times, f"{ratio:.2f}×", verdict(ratio, at_most=1.3))


if __name__ == "__main__":
    main()
