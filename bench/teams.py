"""Whole calls on the pool of threads, beside the same calls on OpenMP's.

It needs a build of each kind, which take turns in fresh processes:

    pip install . --target /tmp/openmp -C cmake.define.FUSEDLOSS_THREADS=openmp
    pip install . --target /tmp/pool -C cmake.define.FUSEDLOSS_THREADS=pool
    python bench/teams.py /tmp/openmp /tmp/pool
"""

import argparse
import statistics
import sys
from functools import partial

from peaks import in_fresh_process

ROUNDS = 5


def seconds(folder: str, openmp: bool) -> dict[str, float]:
    sys.path.insert(0, folder)
    import numpy as np

    import fusedloss as fl
    from timing import best_seconds

    if fl.info()["openmp"] != openmp:
        raise SystemExit(f"{fl.__file__} has the other kind of threads")
    calls = {}
    for size in (30_000, 300_000, 3_000_000, 30_000_000):
        y, p = np.random.default_rng(0).random((2, size), np.float32)
        for loss in (fl.MSE(), fl.LogCosh()):
            calls[f"{loss!r}, {size:,}"] = partial(loss.value_and_grad, y, p)
    groups = np.arange(3_000_000) * 7919 % 1000
    table = partial(fl.evaluate, {"mae": fl.MAE()}, y[: len(groups)], 0.5, groups=groups)
    return best_seconds(calls | {"a table of 1,000 groups": table}, rounds=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs=2, help="the build with OpenMP, and that with the pool")
    with_openmp, with_pool = parser.parse_args().folders
    rounds = [
        (in_fresh_process(seconds, with_openmp, True), in_fresh_process(seconds, with_pool, False))
        for _ in range(ROUNDS)
    ]
    sys.path.insert(0, with_openmp)
    from timing import Table, duration, verdict

    table = Table("float32", "OpenMP", "pool", "multiple", "target")
    for name in rounds[0][0]:
        openmp, pool = (statistics.median(each[k][name] for each in rounds) for k in (0, 1))
        ratio = pool / openmp
        table.row(
            name, duration(openmp), duration(pool), f"{ratio:.2f}×", verdict(ratio, at_most=1.1)
        )


if __name__ == "__main__":
    main()
