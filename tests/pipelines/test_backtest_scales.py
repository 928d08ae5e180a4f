"""The scale of a backtest: the naive forecast's error in the history, up to the cutoff."""

import itertools

import numpy as np
import pytest

import fusedloss as fl
from pipelines.backtests import (
    LIBRARIES,
    MASE,
    SCALED,
    assert_scores,
    by_hand,
    frame,
    listed,
    panel,
    rows_of,
    score,
    shuffled,
)

ORDERS = {
    "by series": lambda table: table,
    "by time": lambda table: rows_of(table, np.argsort(table["ds"], kind="stable")),
    "backwards": lambda table: rows_of(table, np.arange(len(table["y"]))[::-1]),
    "shuffled": shuffled,
}
EPOCH = np.datetime64("2024-03-01")


def one_series(values, error=1.0, cutoffs=None, **keywords):
    """The scores of a forecast that is off by `error`, after a history of `values`."""
    cutoffs = cutoffs or [len(values) - 1]
    count = len(cutoffs)
    forecasts = {"unique_id": [0] * count, "cutoff": cutoffs, "y": [0.0] * count}
    history = {"unique_id": [0] * len(values), "ds": np.arange(len(values)), "y": values}
    forecasts["A"] = [error] * count
    return score(forecasts, history, **{"models": ["A"], "season": 1} | keywords)


def retimed(table, change):
    return table | {name: change(table[name]) for name in ("ds", "cutoff") if name in table}


def assert_identical(result, expected):
    for name in SCALED:
        np.testing.assert_array_equal(listed(result, name), listed(expected, name))


@pytest.mark.parametrize("season", [1, 7, np.int64(20), 26, 10**30])
@pytest.mark.parametrize("order", ORDERS)
def test_rows_come_in_any_order(order, season):
    forecasts, history = panel()
    result = score(ORDERS[order](forecasts), ORDERS[order](history), season=season)
    assert_scores(result, by_hand(forecasts, history, min(season, 100)))


def test_the_season_counts_rows_however_far_apart():
    forecasts, history = panel(series=20)
    history = rows_of(history, np.random.default_rng(0).random(len(history["y"])) < 0.4)
    forecasts, history = (retimed(table, lambda day: day**11) for table in (forecasts, history))
    assert_scores(score(forecasts, shuffled(history), season=2), by_hand(forecasts, history, 2))


def test_the_bits_depend_on_neither_threads_nor_order(set_threads):
    forecasts, history = panel(series=90, days=3000, cutoffs=(1000, 2990), horizon=1)
    for table in (forecasts, history):
        table["unique_id"] = np.unique(table["unique_id"], return_inverse=True)[1]
    set_threads(1)
    expected = score(forecasts, history)
    assert_scores(expected, by_hand(forecasts, history, 7))
    for threads, order in itertools.product((1, 2, 3), ORDERS.values()):
        set_threads(threads)
        assert_identical(score(forecasts, order(history)), expected)


@pytest.mark.parametrize("future", [0.0, 1e300, np.inf, np.nan])
def test_nothing_after_the_cutoff_counts(future):
    forecasts, history = panel(cutoffs=(25,))
    changed = history | {"y": np.where(history["ds"] > 25, future, history["y"])}
    expected = score(forecasts, rows_of(history, history["ds"] <= 25))
    assert_identical(score(forecasts, changed), expected)


def test_each_cutoff_counts_its_own_row():
    result = one_series([0.0, 2.0, 8.0, 9.0], cutoffs=[-5, 0, 1, 2, 99])
    assert_scores(result, {"mase": [np.nan, np.nan, 1 / 2, 1 / 4, 1 / 3]})


@pytest.mark.parametrize("library", LIBRARIES)
def test_without_a_cutoff_the_history_ends_before_the_first_forecast(library):
    forecasts, history = panel(cutoffs=(20, 30))
    late = np.isin(forecasts["unique_id"], ["store 1", "store 4"])
    forecasts = shuffled(rows_of(forecasts, late == (forecasts["cutoff"] == 30)))
    expected = by_hand(forecasts, history, 7)
    assert_scores(score(forecasts, history, library, cutoff=None), expected)
    del forecasts["cutoff"]
    assert_scores(score(forecasts, history, library), expected)


def test_each_loss_takes_the_scale_of_its_unit():
    in_unit = [fl.Bias(), fl.MaxError(), fl.Pinball(0.9), fl.SmoothL1(), fl.EpsilonInsensitive()]
    in_unit += [2 * fl.MAE() + fl.Pinball(0.2), fl.Custom(lambda y, p: np.maximum(p - y, 0))]
    scaled = {str(i): loss for i, loss in enumerate(in_unit)}
    result = one_series([0.0, 1.0, 8.0], error=3.0, scaled=scaled | SCALED)
    expected = {name: [loss([0.0], [3.0]) / 4] for name, loss in scaled.items()}
    assert_scores(result, expected | {"mase": [3 / 4], "msse": [9 / 25], "rmsse": [3 / 5]})


def test_probabilistic_losses_are_scaled_by_the_mae():
    for loss in (
        fl.IntervalScore(0.1),
        fl.EnsembleCRPS(),
        fl.Pinball([0.1, 0.9]),
        fl.GaussianCRPS(),
    ):
        both = {"losses": {"plain": loss}, "scaled": {"scaled": loss}}
        result = one_series([0.0, 1.0, 8.0], models={"A": ["A", "A"]}, **both)
        assert listed(result, "scaled") == [listed(result, "plain")[0] / 4] != [0]


def test_other_losses_have_no_scale():
    others = [fl.MAPE(), fl.R2(), fl.Huber(), fl.HalfSquaredError(), fl.RMSLE(), fl.Poisson()]
    others += [fl.Count(), fl.Coverage(), fl.MAE() + fl.MSE(), fl.Custom(lambda y, p: (p - y) ** 4)]
    for loss in others:
        with pytest.raises(ValueError, match=r"scaled\['odd'\] is .* has no scale"):
            one_series([0.0, 1.0], scaled={"odd": loss})


@pytest.mark.parametrize("error", [0.0, 1.0])
@pytest.mark.parametrize("values", [[5.0], [5.0] * 3, [1.0, np.inf, 2.0], [np.inf, np.inf]])
def test_a_short_flat_or_infinite_history_gives_nan(values, error):
    assert_scores(one_series(values, error), dict.fromkeys(SCALED, (np.nan,)))


def test_small_errors_are_not_lost_beside_a_large_one():
    values = np.concatenate([[2.0**53], np.arange(100_001) % 2])
    assert_scores(one_series(values), {"mase": [100_001 / (2**53 + 100_000)]}, rtol=3e-16)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_squares_may_leave_the_range_of_float64(size):
    values, scaled = [0.0, size, 8 * size], MASE | {"rmsse": fl.RMSE()}
    assert_scores(one_series(values, scaled=scaled), {"mase": [0.25 / size], "rmsse": [0.2 / size]})
    with pytest.raises(ValueError, match="the scale of 'msse' leaves the range"):
        one_series(values)


def test_differences_may_overflow():
    result = one_series([-1e308, 1e308, 1e308, 1e308, 1e308], error=1e10, scaled=MASE)
    assert_scores(result, {"mase": [2e-298]})


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_the_history_may_have_any_real_dtype(dtype):
    assert_scores(one_series(np.array([200, 0, 100], dtype)), {"mase": [1 / 150]})


@pytest.mark.parametrize("order", ORDERS)
def test_missing_history_follows_the_policy(order):
    forecasts, history = panel()
    history = ORDERS[order](history)
    (row,) = np.flatnonzero((history["unique_id"] == "store 1") & (history["ds"] == 28))
    history["y"][row] = np.nan
    expected = by_hand(forecasts, history, 7)
    for policy in ("omit", "omit_any"):
        assert_scores(score(forecasts, history, nan_policy=policy), expected)
    for values in expected.values():
        values[8:12] = [np.nan] * 4
    assert_scores(score(forecasts, history, nan_policy="propagate"), expected)
    with pytest.raises(fl.InputError, match=rf"^history\['y'\]\[{row}\] is NaN") as caught:
        score(forecasts, history)
    assert caught.value.index == (row,)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_null_is_missing_even_where_it_has_no_pair(library):
    keywords = {"library": library, "season": 2}
    assert_scores(one_series([1, None, 5], nan_policy="omit", **keywords), {"mase": [1 / 4]})
    with pytest.raises(fl.InputError, match=r"history\['y'\]\[1\]"):
        one_series([1, None, 5], **keywords)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("beside_a_gap", [False, True])
def test_a_time_twice_is_an_error(order, beside_a_gap):
    forecasts, history = panel()
    (row,) = np.flatnonzero((history["unique_id"] == "store 2") & (history["ds"] == 12))
    rows = np.insert(np.arange(len(history["y"])), row, row)
    history = ORDERS[order](rows_of(history, np.delete(rows, row + 5) if beside_a_gap else rows))
    a, b = np.flatnonzero((history["unique_id"] == "store 2") & (history["ds"] == 12))
    message = f"the time 12 twice for the series 'store 2', in rows {a} and {b}"
    with pytest.raises(ValueError, match=message):
        score(forecasts, history)


def test_the_history_may_have_more_series_but_not_fewer():
    forecasts, history = panel()
    some = rows_of(forecasts, forecasts["unique_id"] > "store 2")
    history["y"][0] = np.nan
    assert_scores(score(some, history), by_hand(some, history, 7))
    with pytest.raises(ValueError, match="lacks the series 'store 4' and 1 more"):
        score(some, rows_of(history, history["unique_id"] < "store 4"))
    with pytest.raises(ValueError, match="lacks the series 'store 3' and 2 more"):
        score(some, frame("polars", history)[:0])


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product(LIBRARIES, repeat=2)))
@pytest.mark.parametrize("units", [("D", "ns"), ("us", "D"), ("ns", "ms")])
def test_the_frames_may_differ_in_library_and_unit_of_time(ours, theirs, units):
    tables = panel()
    forecasts, history = (
        frame(library, retimed(table, lambda day, unit=unit: (EPOCH + day).astype(f"M8[{unit}]")))
        for library, table, unit in zip((ours, theirs), tables, units, strict=True)
    )
    assert_scores(score(forecasts, history), by_hand(*tables, 7))


@pytest.mark.parametrize(("shift", "expected"), [(-1, 1 / 2), (0, 1 / 4), (1, 1 / 4)])
def test_times_are_compared_to_the_nanosecond(shift, expected):
    history = {"unique_id": [0] * 4, "ds": EPOCH + np.arange(4), "y": [0.0, 2.0, 8.0, 9.0]}
    moment = np.array([EPOCH + 2]) + np.timedelta64(shift, "ns")
    forecasts = {"unique_id": [0], "y": [0.0], "A": [1.0]}
    keywords = {"models": ["A"], "season": 1}
    assert listed(score(forecasts | {"cutoff": moment}, history, **keywords), "mase") == [expected]
    first = moment + np.timedelta64(1, "ns")
    assert listed(score(forecasts | {"ds": first}, history, **keywords), "mase") == [expected]


def test_zoned_times_are_compared_as_instants():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    tables = panel()
    start = np.datetime64("2024-10-26T00", "us")  # London's clocks go back 25 hours later.
    forecasts, history = (retimed(t, lambda hour: start + hour.astype("m8[h]")) for t in tables)
    zoned = retimed(forecasts, lambda t: pd.DatetimeIndex(t, tz="UTC").tz_convert("Asia/Tokyo"))
    london = pl.col("ds").dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/London")
    past = pl.DataFrame(history).with_columns(london)
    assert_scores(score(zoned, past, "pandas"), by_hand(*tables, 7))
    with pytest.raises(TypeError, match=r"'cutoff'\] holds dates or times without a zone, and"):
        score(forecasts, past)


def test_times_may_be_floats_date_objects_durations_or_categories():
    pd = pytest.importorskip("pandas")
    tables = panel()
    for change in (
        lambda day: day / 4 - 5,
        lambda day: (EPOCH + day).astype(object),
        lambda day: day.astype("m8[s]"),
        lambda day: pd.Categorical(day, categories=np.arange(50)[::-1]),
        lambda day: pd.Categorical(pd.PeriodIndex(EPOCH + day, freq="D")),
    ):
        result = score(*(retimed(shuffled(table), change) for table in tables), "pandas")
        assert_scores(result, by_hand(*tables, 7))


def test_times_that_cannot_be_compared_are_errors():
    forecasts, history = panel()
    with pytest.raises(TypeError, match=r"holds numbers, and history\['ds'\] holds dates"):
        score(forecasts, retimed(history, lambda day: EPOCH + day))
    with pytest.raises(TypeError, match=r"history\['ds'\] holds text"):
        score(*(retimed(table, lambda day: day.astype(str)) for table in (forecasts, history)))
    with pytest.raises(fl.InputError, match=r"history\[0\] is missing.*'ds'"):
        score(forecasts, history | {"ds": [None, *history["ds"][1:].tolist()]})


def test_series_are_matched_by_their_labels():
    pd = pytest.importorskip("pandas")
    forecasts, history = panel()
    expected = by_hand(forecasts, history, 7)
    names = np.unique(history["unique_id"])

    def labelled(table, change):
        return frame("pandas", table | {"unique_id": change(table["unique_id"])})

    def numbers(dtype):
        return lambda labels: (np.searchsorted(names, labels) * 20).astype(dtype)

    backwards = labelled(history, lambda labels: pd.Categorical(labels, ["unused", *names[::-1]]))
    assert_scores(score(forecasts, backwards), expected)
    assert_scores(score(labelled(forecasts, pd.Categorical), backwards), expected)
    for dtype in (np.int64, np.float64):
        result = score(labelled(forecasts, numbers(np.uint8)), labelled(history, numbers(dtype)))
        assert_scores(result, expected)
    with pytest.raises(TypeError, match=r"like \d+, and history\['unique_id'\] like 'store"):
        score(labelled(forecasts, numbers(int)), history)


def test_units_must_agree():
    pytest.importorskip("pint_pandas")
    forecasts, history = (frame("pandas", table) for table in panel())
    forecasts = forecasts.astype(dict.fromkeys("yAB", "pint[kg]"))
    assert_scores(score(forecasts, history.astype({"y": "pint[kg]"})), by_hand(*panel(), 7))
    with pytest.raises(ValueError, match=r"history\['y'\] is in gram"):
        score(forecasts, history.astype({"y": "pint[g]"}))
    with pytest.raises(ValueError, match=r"forecasts\['B'\] is in gram"):
        score(forecasts.astype({"B": "pint[g]"}), history)
