"""Many losses in one read, and the memory of Dask."""

import functools
from typing import Any

import dask.array as da
import numpy as np

import fusedloss as fl
import fusedloss.dask
from peaks import in_fresh_process, peak_mib
from timing import Table, best_seconds, duration, verdict

SIX = {
    "mae": fl.MAE(),
    "mse": fl.MSE(),
    "huber": fl.Huber(),
    "q90": fl.Pinball(0.9),
    "expectile": fl.Expectile(0.8),
    "insensitive": fl.EpsilonInsensitive(),
}
GRID, GRID_CHUNKS = (120, 721, 1440), (120, 103, 120)


def one_by_one(y: Any, p: Any) -> dict[str, float]:
    return {name: loss(y, p) for name, loss in SIX.items()}


def one_read() -> None:
    table = Table("Six losses with six different sums", "evaluate", "six calls", "ratio", "target")
    for dtype, size in ((np.float32, 2**25), (np.float64, 2**24)):
        y, p = np.random.default_rng(0).random((2, size), dtype)
        calls = {
            "ours": functools.partial(fl.evaluate, SIX, y, p),
            "theirs": functools.partial(one_by_one, y, p),
        }
        seconds = best_seconds(calls, rounds=2)
        ratio = seconds["theirs"] / seconds["ours"]
        case, target = f"{size:,} {dtype.__name__}", verdict(ratio, at_least=2.5)
        table.row(case, *map(duration, seconds.values()), f"{ratio:.2f}×", target)


def grid_peak(name: str, axis: Any, ours: bool) -> float:
    """The process's peak memory in MiB, for one score of a chunked grid on two threads."""
    y, p = (da.random.default_rng(seed).random(GRID, chunks=GRID_CHUNKS) for seed in (0, 1))
    if ours:
        lazy = fusedloss.dask.evaluate({name: getattr(fl, name)()}, y, p, axis=axis)
    elif name == "MAE":
        lazy = abs(p - y).mean(axis)
    else:
        lazy = (1 - ((p - y) ** 2).mean(0) / y.var(0)).mean()
    lazy.compute(num_workers=2)
    return peak_mib()


def grids() -> None:
    title = f"Peak memory, {GRID} in chunks of {GRID_CHUNKS}"
    table = Table(title, "fusedloss.dask", "Dask", "ratio")
    for name, axis in (("MAE", None), ("MAE", 0), ("R2", None)):
        ours, theirs = (in_fresh_process(grid_peak, name, axis, own) for own in (True, False))
        table.row(
            f"{name}, {axis=}", f"{ours:.0f} MiB", f"{theirs:.0f} MiB", f"{ours / theirs:.2f}×"
        )


if __name__ == "__main__":
    grids()
    one_read()
