"""Many losses in one read, groups against Polars, and the memory of streams and of Dask."""

import functools
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import dask.array as da
import numpy as np
import polars as pl

import fusedloss as fl
import fusedloss.dask
from timing import Table, best_seconds, duration, verdict

SIX = {
    "mae": fl.MAE(),
    "mse": fl.MSE(),
    "huber": fl.Huber(),
    "q90": fl.Pinball(0.9),
    "expectile": fl.Expectile(0.8),
    "insensitive": fl.EpsilonInsensitive(),
}
TWO = {"mae": fl.MAE(), "mse": fl.MSE()}
GROUPED_ROWS = 10_000_000
STRING_ROWS = 2_000_000
BATCH_ROWS = 500_000
GRID, GRID_CHUNKS = (120, 721, 1440), (120, 103, 120)


def compare(
    table: Table,
    case: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    target: float | None,
) -> None:
    seconds = best_seconds({"ours": ours, "theirs": theirs}, rounds=2)
    ratio = seconds["theirs"] / seconds["ours"]
    table.row(
        case, *map(duration, seconds.values()), f"{ratio:.2f}×", verdict(ratio, at_least=target)
    )


def one_by_one(y: Any, p: Any) -> dict[str, float]:
    return {name: loss(y, p) for name, loss in SIX.items()}


def one_read() -> None:
    table = Table("Six losses with six different sums", "evaluate", "six calls", "ratio", "target")
    for dtype, size in ((np.float32, 2**25), (np.float64, 2**24)):
        y, p = np.random.default_rng(0).random((2, size), dtype)
        ours, theirs = (
            functools.partial(fl.evaluate, SIX, y, p),
            functools.partial(one_by_one, y, p),
        )
        compare(table, f"{size:,} {dtype.__name__}", ours, theirs, 2.5)


def by_group() -> None:
    table = Table("MAE and MSE by group, float64", "fusedloss", "Polars", "ratio", "target")
    rng = np.random.default_rng(0)
    y, p = rng.normal(size=(2, GROUPED_ROWS))

    def race(case: str, labels: pl.Series, target: float | None) -> None:
        frame = pl.DataFrame({"y": y[: len(labels)], "p": p[: len(labels)], "group": labels})
        error = pl.col("p") - pl.col("y")
        # The lazy form, which is faster than `DataFrame.group_by` when there are many groups.
        query = frame.lazy().group_by("group").agg(mae=error.abs().mean(), mse=error.pow(2).mean())
        ours = functools.partial(fl.evaluate, TWO, frame["y"], frame["p"], groups=frame["group"])
        got, expected = ours(), query.collect().sort("group")
        for name in TWO:
            np.testing.assert_allclose(got[name], expected[name], rtol=1e-9)
        compare(table, f"{len(labels):,} rows, {case}", ours, query.collect, target)

    for count in (30, 1000, 30_000):
        codes = rng.integers(0, count, GROUPED_ROWS)
        race(f"{count:,} integers", pl.Series(codes), 2)
        race(f"{count:,} sparse integers", pl.Series(rng.integers(0, 2**62, count)[codes]), 2)
        race(f"{count:,} integers, sorted", pl.Series(np.sort(codes)), 2)
        names = pl.Series([f"store {i}" for i in range(count)])
        race(f"{count:,} strings", names.gather(codes[:STRING_ROWS]), None)


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that it has a peak of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def stream(batches: int) -> tuple[float, float]:
    """The seconds spent in the accumulator, and the process's peak memory in MiB."""
    rng = np.random.default_rng(0)
    accumulator, seconds = fl.Accumulator(SIX), 0.0
    for _ in range(batches):
        y, p = rng.random((2, BATCH_ROWS))
        stores = rng.integers(0, 30_000, BATCH_ROWS)
        start = time.perf_counter()
        accumulator.update(y, p, groups=stores)
        seconds += time.perf_counter() - start
    return seconds, peak_mib()


def streams() -> None:
    counts = (20, 200)
    (short, low), (long, high) = (in_fresh_process(stream, batches) for batches in counts)
    sizes = (f"{batches * BATCH_ROWS:,} rows" for batches in counts)
    table = Table("Six losses of 30,000 groups, streamed", *sizes, "ratio", "expected")
    table.row("time", duration(short), duration(long), f"{long / short:.2f}×", "10×")
    table.row("peak memory", f"{low:.0f} MiB", f"{high:.0f} MiB", f"{high / low:.2f}×", "1×")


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
    streams()
    grids()
    one_read()
    by_group()
