"""Tables by group and backtests, for three models in float64, against Polars and utilsforecast.

Every result is sorted by its keys, and is checked against the peer's. Polars runs a lazy query on
the faster of its two engines, and leaves the models side by side. Scratch is the rise of a fresh
process's peak memory, less the result. Its limit is twice the states, plus 8 bytes a row.
"""

import argparse
import ctypes
import functools
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import fusedloss as fl
from peaks import forget_peak, in_fresh_process, peak_mib
from timing import Table, best_seconds, duration, verdict

ROWS = 5_000_000
MODELS = ["A", "B", "C"]
LOSSES = {"mae": fl.MAE(), "rmse": fl.RMSE()}
# A group's weight and its two sums, for each model. A sum is two float64.
STATE_BYTES = 3 * 16 * len(MODELS)
GROUPS = (30, 30_000, 1_000_000)
FIRST_DAY = np.datetime64("2020-01-01")
SERIES, DAYS, CUTOFFS, HORIZON, SEASON = 30_000, 330, 6, 28, 7
KEYS = ["unique_id", "cutoff"]
BATCH_ROWS = 500_000
MIB = 2**20
# For the fresh processes: memory that Polars gave back later would hide what we take meanwhile.
os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"


def names(count: int) -> pl.Series:
    return pl.select(pl.format("FOODS_{}_CA_1", pl.int_range(count) + 10**6)).to_series()


def store_and_day(codes: Any, count: int) -> dict[str, Any]:
    days = min(100, math.isqrt(count))
    return {
        "store": names(count // days + 1).gather(codes // days),
        "day": FIRST_DAY + codes % days,
    }


# The key columns for each row's code, among a count of them.
KINDS: dict[str, Callable[[Any, int], dict[str, Any]]] = {
    "integers": lambda codes, count: {"store": codes},
    "sparse integers": lambda codes, count: {"store": codes * 1_000_000_007},
    "strings": lambda codes, count: {"store": names(count).gather(codes)},
    "dates": lambda codes, count: {"day": FIRST_DAY + codes},
    "strings × dates": store_and_day,
}


def with_forecasts(columns: dict[str, Any], y: Any) -> pl.DataFrame:
    errors = np.random.default_rng(1).random((len(MODELS), len(y))) - 0.5
    return pl.DataFrame(columns | {"y": y} | dict(zip(MODELS, y + errors, strict=True)))


def grouped(kind: str, count: int, rows: int, seed: int = 0) -> pl.DataFrame:
    """Shuffled rows, in which every group occurs if there is room."""
    rng = np.random.default_rng(seed)
    return with_forecasts(KINDS[kind](rng.permutation(rows) % count, count), rng.random(rows))


def keys_of(frame: pl.DataFrame) -> list[str]:
    return frame.drop("y", *MODELS).columns


def arguments(frame: pl.DataFrame) -> dict[str, Any]:
    predictions = {model: frame[model] for model in MODELS}
    return {"y_true": frame["y"], "y_pred": predictions, "groups": frame[keys_of(frame)]}


def our_table(frame: pl.DataFrame) -> dict[str, Any]:
    return fl.evaluate(LOSSES, **arguments(frame))


def polars_table(frame: pl.DataFrame) -> pl.LazyFrame:
    error, keys = pl.col(MODELS) - pl.col("y"), keys_of(frame)
    mae, mse = error.abs().mean().name.prefix("mae "), error.pow(2).mean().name.prefix("rmse ")
    return (
        frame.lazy().group_by(keys).agg(mae, mse).with_columns(pl.col("^rmse.*$").sqrt()).sort(keys)
    )


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def race(ours: Callable[[], Any], query: pl.LazyFrame) -> dict[str, float]:
    """The seconds that we take, and that Polars' faster engine does."""
    engines = {e: functools.partial(query.collect, engine=e) for e in ("in-memory", "streaming")}
    seconds = best_seconds({"ours": ours} | engines, rounds=2, budget=0.02)
    return {"ours": seconds.pop("ours"), "Polars": min(seconds.values())}


def check(ours: Any, wide: pl.DataFrame, keys: list[str], prefixes: dict[str, str]) -> None:
    """Our rows for each group and model, against a peer's columns for each model."""
    for key in keys:
        np.testing.assert_array_equal(np.asarray(ours[key][:: len(MODELS)]), wide[key].to_numpy())
    for name, prefix in prefixes.items():
        expected = wide.select(prefix + model for model in MODELS).to_numpy().ravel()
        np.testing.assert_allclose(ours[name], expected, rtol=1e-9)


def scratch_mib(path: Path) -> float:
    frame = pl.read_ipc(path).rechunk()
    frame.hash_rows()  # Brings every page in.
    our_table(frame.head(100))
    ctypes.CDLL(None).malloc_trim(0)
    forget_peak()
    before = peak_mib()
    columns = our_table(frame).values()
    rise = peak_mib() - before
    objects = (each for column in columns if column.dtype == object for each in column)
    result = sum(column.nbytes for column in columns) + sum(map(sys.getsizeof, set(objects)))
    return max(rise - result / MIB, 0)


def in_both_orders(frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    yield "shuffled", frame
    yield "sorted", frame.sort(keys_of(frame))


def tables(options: argparse.Namespace) -> None:
    rows = int(ROWS * options.scale)
    title = f"MAE and RMSE of {rows:,} rows, by"
    table = Table(title, "fusedloss", "Polars", "ratio", "target", "scratch", "states", "limit")
    for kind in options.kinds:
        for count in (min(count, rows // 5) for count in options.groups):
            for order, frame in in_both_orders(grouped(kind, count, rows)):
                query, prefixes = polars_table(frame), {name: f"{name} " for name in LOSSES}
                check(our_table(frame), query.collect(), keys_of(frame), prefixes)
                seconds = race(functools.partial(our_table, frame), query)
                with tempfile.TemporaryDirectory() as folder:
                    frame.write_ipc(path := Path(folder, "rows.arrow"))
                    scratch = in_fresh_process(scratch_mib, path)
                ratio, states = seconds["Polars"] / seconds["ours"], count * STATE_BYTES / MIB
                limit = 2 * states + 8 * rows / MIB
                table.row(
                    f"{count:,} {kind}, {order}",
                    *map(duration, seconds.values()),
                    f"{ratio:.2f}×",
                    verdict(ratio, at_least=2),
                    f"{scratch:.0f} MiB",
                    f"{states:.3g} MiB",
                    f"{limit:.0f} MiB" + " missed" * (scratch > limit),
                )


def panels(series: int) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """Forecasts and their history, in each order."""
    sales, labels = np.random.default_rng(0).gamma(4, 5, (series, DAYS)), names(series)
    which, day = np.divmod(np.arange(series * DAYS), DAYS)
    history = pl.DataFrame(
        {"unique_id": labels.gather(which), "ds": FIRST_DAY + day, "y": sales.ravel()}
    )
    cutoffs, steps = DAYS - 1 - HORIZON * np.arange(CUTOFFS, 0, -1), np.arange(1, HORIZON + 1)
    which, cutoff, step = map(np.ravel, np.meshgrid(range(series), cutoffs, steps, indexing="ij"))
    times = {"cutoff": FIRST_DAY + cutoff, "ds": FIRST_DAY + cutoff + step}
    forecasts = with_forecasts(
        {"unique_id": labels.gather(which)} | times, sales[which, cutoff + step]
    )
    yield "sorted", forecasts, history
    yield "shuffled", *(f.sample(fraction=1, shuffle=True, seed=0) for f in (forecasts, history))


def our_mase(forecasts: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    scaled = {"mase": fl.MAE()}
    return fl.backtest(forecasts, scaled=scaled, models=MODELS, history=history, season=SEASON)


def polars_mase(forecasts: pl.DataFrame, history: pl.DataFrame, order: str) -> pl.LazyFrame:
    """For each order, the fastest of the ways that we tried."""
    series, naive = pl.col("unique_id"), pl.col("y").diff(SEASON).abs()
    if order == "sorted":  # Sums between one cutoff and the next, and then adds those up.
        cutoffs = pl.lit(forecasts["cutoff"].unique().sort())
        naive = pl.when(series == series.shift(SEASON)).then(naive)
        scale = (pl.col("naive").cum_sum() / pl.col("pairs").cum_sum()).over(series)
        scales = (
            history.lazy()
            .select(series, naive=naive, part=cutoffs.search_sorted(pl.col("ds")))
            .group_by(series, "part")
            .agg(pl.col("naive").sum(), pairs=pl.col("naive").count())
            .filter(pl.col("part") < CUTOFFS)
            .sort(series, "part")
            .select(series, cutoff=cutoffs.gather(pl.col("part")), scale=scale)
        )
    else:
        scale = (naive.cum_sum() / naive.cum_count()).over(series, order_by="ds")
        scales = history.lazy().select(series, cutoff="ds", scale=scale)
    errors = forecasts.lazy().group_by(KEYS).agg((pl.col(MODELS) - pl.col("y")).abs().mean())
    return errors.join(scales, on=KEYS).sort(KEYS).select(*KEYS, pl.col(MODELS) / pl.col("scale"))


def utilsforecast_mase(forecasts: pl.DataFrame, history: pl.DataFrame, order: str) -> pl.DataFrame:
    from utilsforecast.losses import mase

    if order != "sorted":  # It takes the history's order on trust.
        history = history.sort("unique_id", "ds")
    return mase(forecasts, MODELS, SEASON, history).sort(KEYS)


def backtests(options: argparse.Namespace) -> None:
    series = int(SERIES * options.scale)
    title = f"MASE of {series * CUTOFFS * HORIZON:,} rows, after {series * DAYS:,}"
    table = Table(title, "fusedloss", "the peer", "ratio", "target")
    for order, forecasts, history in panels(series):
        ours = functools.partial(our_mase, forecasts, history)
        query = polars_mase(forecasts, history, order)
        check(ours(), query.collect(), KEYS, {"mase": ""})
        seconds = race(ours, query)
        call = functools.partial(utilsforecast_mase, forecasts, history, order)
        seconds["utilsforecast"], theirs = timed(call)
        check(ours(), theirs, KEYS, {"mase": ""})
        for peer, target in (("Polars", 3), ("utilsforecast", 30)):
            ratio = seconds[peer] / seconds["ours"]
            table.row(
                f"{series:,} series × {CUTOFFS} cutoffs, {order}: {peer}",
                *(duration(seconds[each]) for each in ("ours", peer)),
                f"{ratio:.1f}×",
                verdict(ratio, at_least=target),
            )


def stream(batches: int) -> tuple[float, float]:
    """The seconds spent in the accumulator, and the process's peak memory in MiB."""
    accumulator, seconds = fl.Accumulator(LOSSES), 0.0
    for seed in range(batches):
        batch = arguments(grouped("strings × dates", 30_000, BATCH_ROWS, seed))
        seconds += timed(functools.partial(accumulator.update, **batch))[0]
    return seconds, peak_mib()


def growth(options: argparse.Namespace) -> None:
    table = Table("Ten times the rows", "a tenth", "all", "ratio", "expected")

    def row(case: str, small: Callable[[], object], large: Callable[[], object]) -> None:
        few, many = best_seconds({"few": small, "many": large}, rounds=2).values()
        table.row(case, duration(few), duration(many), f"{many / few:.1f}×", "10×")

    rows, series = int(2 * ROWS * options.scale), int(SERIES * options.scale)
    sizes = (grouped("strings × dates", 30_000, size) for size in (rows // 10, rows))
    for (order, small), (_, large) in zip(*map(in_both_orders, sizes), strict=True):
        calls = (functools.partial(our_table, frame) for frame in (small, large))
        row(f"{rows:,} in 30,000 groups, {order}", *calls)
    for (order, *small), (_, *large) in zip(panels(series // 10), panels(series), strict=True):
        calls = (functools.partial(our_mase, *frames) for frames in (small, large))
        row(f"MASE of {series:,} series, {order}", *calls)
    tenth = math.ceil(10 * options.scale)
    (short, low), (long, high) = (in_fresh_process(stream, n) for n in (tenth, 10 * tenth))
    case = f"a stream of {10 * tenth * BATCH_ROWS:,}"
    table.row(case, duration(short), duration(long), f"{long / short:.1f}×", "10×")
    table.row(
        f"{case}: peak memory", f"{low:.0f} MiB", f"{high:.0f} MiB", f"{high / low:.2f}×", "1×"
    )


def main() -> None:
    parts = {"tables": tables, "backtests": backtests, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--groups", nargs="+", type=int, default=GROUPS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
