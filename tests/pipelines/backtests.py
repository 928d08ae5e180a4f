"""What the tests of `backtest` share. A table is a dict of NumPy columns."""

import math

import numpy as np
import pytest

import fusedloss as fl

LIBRARIES = ("pandas", "polars", "pyarrow")
MAE, MASE = {"mae": fl.MAE()}, {"mase": fl.MAE()}
SCALED = {"mase": fl.MAE(), "msse": fl.MSE(), "rmsse": fl.RMSE()}


def frame(library, table):
    module = pytest.importorskip(library)
    return module.table(table) if library == "pyarrow" else module.DataFrame(table)


def rows_of(table, rows):
    return {name: column[rows] for name, column in table.items()}


def shuffled(table, seed=0):
    return rows_of(table, np.random.default_rng(seed).permutation(len(table["y"])))


def panel(series=6, days=40, cutoffs=(25, 30, 35), horizon=4):
    """Forecasts by the models A and B, and the whole history. Series begin on different days."""
    rng = np.random.default_rng(0)
    sales = rng.gamma(4, 5, (series, days))
    names = np.array([f"store {i}" for i in range(series)])
    which, day = np.nonzero(np.arange(days) >= rng.integers(0, 10, (series, 1)))
    history = {"unique_id": names[which], "ds": day, "y": sales[which, day]}
    grid = np.meshgrid(np.arange(series), cutoffs, np.arange(1, horizon + 1), indexing="ij")
    which, cutoff, step = (each.ravel() for each in grid)
    y = sales[which, cutoff + step]
    forecasts = {"unique_id": names[which], "ds": cutoff + step, "cutoff": cutoff, "y": y}
    return forecasts | {m: y * rng.lognormal(0, 0.3, len(y)) for m in "AB"}, history


def by_hand(forecasts, history, season, models="AB"):
    """The `SCALED` losses. A pair of rows with a missing value is left out."""
    found = {name: [] for name in SCALED}
    for series, cutoff in sorted(
        set(zip(forecasts["unique_id"], forecasts["cutoff"], strict=True))
    ):
        own = rows_of(
            forecasts, (forecasts["unique_id"] == series) & (forecasts["cutoff"] == cutoff)
        )
        past = rows_of(history, (history["unique_id"] == series) & (history["ds"] <= cutoff))
        y = past["y"][np.argsort(past["ds"])]
        naive = y[season:] - y[:-season]
        naive = naive[~np.isnan(naive)]
        for model in models:
            errors = own[model] - own["y"]
            mase, msse = (
                np.mean(f(errors)) / (math.fsum(f(naive)) / len(naive)) if naive.any() else np.nan
                for f in (np.abs, np.square)
            )
            for name, value in zip(SCALED, (mase, msse, math.sqrt(msse)), strict=True):
                found[name].append(value)
    return found


def listed(result, name):
    column = result[name]
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def assert_scores(result, expected, rtol=1e-14):
    for name, values in expected.items():
        np.testing.assert_allclose(listed(result, name), values, rtol=rtol, err_msg=name)


def score(forecasts, history, library="polars", **keywords):
    """The scaled losses of two tables or frames."""
    forecasts, history = (
        frame(library, each) if isinstance(each, dict) else each for each in (forecasts, history)
    )
    defaults = {"scaled": SCALED, "models": ["A", "B"], "history": history, "season": 7}
    return fl.backtest(forecasts, **defaults | keywords)
