"""Several keys and models give one table, in memory, from batches and on Dask."""

import datetime as dt
import functools
import json
import pickle
import zoneinfo

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import LOSSES, MAE, assert_same, sample

ROWS = 90
CUTS = [slice(0, 0), slice(0, 31), slice(31, 32), slice(32, ROWS)]
PARIS = zoneinfo.ZoneInfo("Europe/Paris")
ROW = np.arange(ROWS)
KEYS = {
    "store": np.array(["b", "c", "a"])[ROW % 3],
    "day": np.datetime64("2024-03-02") - ROW // 40,
}


def each_array(change, given):
    if isinstance(given, dict):
        return {name: each_array(change, each) for name, each in given.items()}
    return change(given) if isinstance(given, np.ndarray) else given


def batches(losses, *arrays, axis=None, nan_policy="raise", undefined="raise", **keywords):
    for rows in CUTS:
        cut = functools.partial(each_array, lambda array, rows=rows: array[rows])
        blank = fl.Accumulator(losses, axis=axis, nan_policy=nan_policy, undefined=undefined)
        yield blank.update(*map(cut, arrays), **{name: cut(x) for name, x in keywords.items()})


def from_json(losses, *arrays, **keywords):
    texts = (
        json.dumps(each.to_dict(), allow_nan=False) for each in batches(losses, *arrays, **keywords)
    )
    parts = [fl.Accumulator.from_dict(json.loads(text)) for text in texts]
    return functools.reduce(fl.Accumulator.merge, parts).result()


def from_pickles(losses, *arrays, **keywords):
    def merged(total, part):
        return pickle.loads(pickle.dumps(part.merge(total)))

    return functools.reduce(merged, batches(losses, *arrays, **keywords)).result()


def on_dask(losses, *arrays, **keywords):
    da, fld = pytest.importorskip("dask.array"), pytest.importorskip("fusedloss.dask")
    rows = iter(range(20, 99, 7))

    def chunked(array):
        return da.from_array(array, (next(rows), *[1] * (array.ndim - 1)))

    lazy = functools.partial(each_array, chunked)
    scores = fld.evaluate(losses, *map(lazy, arrays), **{n: lazy(x) for n, x in keywords.items()})
    return scores.compute(scheduler="sync")


each_route = pytest.mark.parametrize("route", [fl.evaluate, from_json, from_pickles, on_dask])


def forecasts(shape=(ROWS,)):
    y, first = sample(shape)
    return y, {"z": first, "a": y + sample(shape, 1)[0], "m": 2 * first}


def row_by_row(losses, y, models, keys, **keywords):
    """The table from single calls."""
    labels = sorted(set(zip(*(column.tolist() for column in keys.values()), strict=True))) or [()]
    table = {name: [] for name in (*keys, "model", *losses)}
    for label in labels:
        rows = np.ones(len(y), bool)
        for column, value in zip(keys.values(), label, strict=True):
            rows &= column == value
        for model, p in models.items():
            values = (loss(y[rows], p[rows], **keywords) for loss in losses.values())
            for name, value in zip(table, (*label, model, *values), strict=True):
                table[name].append(value)
    dtypes = {name: "O" if x.dtype.kind == "U" else x.dtype for name, x in keys.items()}
    return {name: np.array(x, (dtypes | {"model": "O"}).get(name)) for name, x in table.items()}


@each_route
@pytest.mark.parametrize("keys", [KEYS, {"day": KEYS["day"]}, {}], ids=["two", "one", "none"])
@pytest.mark.parametrize(("shape", "axis"), [((ROWS,), None), ((ROWS, 2), None), ((ROWS, 2), 0)])
def test_rows_go_by_the_keys_and_then_by_model(route, keys, shape, axis):
    y, models = forecasts(shape)
    got = route(LOSSES, y, models, groups=keys or None, axis=axis)
    assert_same(got, row_by_row(LOSSES, y, models, keys, axis=axis))


@pytest.mark.parametrize("route", [fl.evaluate, on_dask])
@pytest.mark.parametrize("axis", [1, (0, 2)], ids=str)
def test_models_with_any_axis(route, axis):
    y, models = forecasts((ROWS, 3, 2))
    assert_same(route(LOSSES, y, models, axis=axis), row_by_row(LOSSES, y, models, {}, axis=axis))


@each_route
def test_each_model_has_its_own_spread(route):
    (y, models), loss = forecasts(), fl.GaussianNLL()
    variance = {"m": 2.0, "a": ROW + 1.0, "z": np.full(ROWS, 0.5)}
    expected = [loss(y, p, variance[name]) for name, p in models.items()]
    np.testing.assert_allclose(route({"nll": loss}, y, models, variance=variance)["nll"], expected)


FAMILIES = {
    "points": ({"n": fl.Count(), "r": fl.Correlation(), "mae": fl.MAE()}, ()),
    "interval": ({"n": fl.Count(), "in": fl.Coverage(), "score": fl.IntervalScore(0.2)}, (2,)),
    "ensemble": ({"n": fl.Count(), "crps": fl.EnsembleCRPS()}, (7,)),
}
each_family = pytest.mark.parametrize(("losses", "last_axis"), FAMILIES.values(), ids=FAMILIES)


def with_last_axis(shape, last_axis):
    models = {name: sample((*shape, *last_axis), seed)[1] for seed, name in enumerate("ba", 1)}
    return sample(shape)[0], each_array(np.sort, models) if last_axis else models


@each_route
@each_family
@pytest.mark.parametrize(("shape", "axis"), [((ROWS,), None), ((ROWS, 3), None), ((ROWS, 3), 0)])
def test_counts_correlations_intervals_and_ensembles(route, losses, last_axis, shape, axis):
    y, models = with_last_axis(shape, last_axis)
    got = route(losses, y, models, groups=KEYS, axis=axis)
    assert_same(got, row_by_row(losses, y, models, KEYS, axis=axis))


@each_family
def test_those_scores_by_some_keys_without_missing_members(losses, last_axis):
    y, models = with_last_axis((ROWS,), last_axis)
    models["a"].flat[-1] = np.nan
    parts = batches(losses, y, models, groups=KEYS, nan_policy="omit_any")
    total = functools.reduce(fl.Accumulator.merge, parts)
    kept = functools.partial(each_array, lambda array: array[:-1])
    for keys in ({"day": KEYS["day"]}, {}):
        assert_same(total.result(by=keys), row_by_row(losses, kept(y), kept(models), kept(keys)))


HOURS = [dt.datetime(2024, 10, 27, hour, tzinfo=dt.UTC).astimezone(PARIS) for hour in range(3)]
LABELS = {
    "nanoseconds": np.array([-1, 0, 1], "M8[ns]"),
    "the hour that repeats": np.array(HOURS),
    "durations": np.array([-5, 0, 90_000], "m8[ms]"),
    "floats": np.array([-np.inf, 0.1, 2.0]),
}


@each_route
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_come_back_as_they_were(route, labels):
    places = 2 - ROW // 30
    got = route(MAE, np.zeros(ROWS), places * 1.0, groups={"key": labels[places]})
    assert list(map(repr, got["key"])) == list(map(repr, labels))
    assert got["mae"].tolist() == [0, 1, 2]


@each_route
@pytest.mark.parametrize("keys", [KEYS, {}], ids=["groups", "no groups"])
def test_omit_any_keeps_the_same_rows_for_all(route, keys):
    y, models = forecasts()
    y[3] = models["z"][40] = models["m"][77] = np.nan
    kept = functools.partial(each_array, lambda array: np.delete(array, [3, 40, 77]))
    got = route(LOSSES, y, models, groups=keys or None, nan_policy="omit_any")
    assert_same(got, row_by_row(LOSSES, kept(y), kept(models), kept(keys)))


@each_route
@pytest.mark.parametrize("grouped", [True, False])
def test_an_undefined_value_spares_the_rest(route, grouped):
    y, losses = ROW + 1.0, MAE | {"poisson": fl.Poisson()}
    models, groups = {"good": y + 1, "bad": y + 2}, ROW // 45 if grouped else None
    expected = fl.evaluate(losses, y, models, groups=groups)
    models["bad"][50] = -1
    with pytest.raises(fl.InputError, match=r"y_pred\['bad'\]\[(50|18)\] is -1"):
        route(losses, y, models, groups=groups)
    expected["mae"] = fl.evaluate(MAE, y, models, groups=groups)["mae"]
    expected["poisson"][-1] = np.nan
    assert_same(route(losses, y, models, groups=groups, undefined="nan"), expected)


@each_route
def test_a_zero_denominator_is_nan_on_request(route):
    losses, y = {"r2": fl.R2(), "wape": fl.WAPE()} | MAE, np.zeros((ROWS, 2))
    with pytest.raises(ValueError, match="R2 of the model 'a' is a mean of nothing"):
        route(losses, y, {"a": y + 1})
    assert_same(
        route(losses, y, y + 1, undefined="nan"), {"r2": np.nan, "wape": np.nan, "mae": 1.0}
    )


@each_route
def test_no_two_columns_share_a_name(route):
    y, models = forecasts()
    with pytest.raises(ValueError, match='returned as "mae", so a loss needs another name'):
        route(MAE, y, y, groups={"mae": ROW})
    with pytest.raises(ValueError, match='a key can\'t be called "model"'):
        route(MAE, y, y, groups={"model": ROW})
    with pytest.raises(ValueError, match='models are returned as "model"'):
        route({"model": fl.MAE()}, y, models)
    assert route({"model": fl.MAE()}, y, y) == {"model": 0}
    assert list(route({"group": fl.MAE()}, y, y, groups={"id": ROW})) == ["id", "group"]
    with pytest.raises(ValueError, match="undefined must be one of"):
        route(MAE, y, y, undefined=["nan"])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_goes_in_and_comes_out(library):
    make, (y, models) = pytest.importorskip(library).DataFrame, forecasts()
    frame = make({"y": y} | models | KEYS)
    scores = fl.evaluate(
        MAE, frame["y"], {name: frame[name] for name in models}, groups=frame[["store", "day"]]
    )
    table, expected = make(scores), row_by_row(MAE, y, models, KEYS)
    assert list(table.columns) == list(expected)
    assert table["model"].to_list() == expected["model"].tolist()
    np.testing.assert_allclose(table["mae"], expected["mae"])
    assert list(fl.evaluate(MAE, y, y, groups=frame[["store"]])) == ["store", "mae"]


def test_no_rows_give_an_empty_table():
    keys = each_array(lambda column: column[:0], KEYS)
    got = fl.evaluate(MAE, np.empty((0, 3)), {"a": np.empty((0, 3))}, groups=keys, axis=0)
    assert [column.shape for column in got.values()] == [(0,), (0,), (0,), (0, 3)]


def test_the_keys_must_pair_with_every_model():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"p": [1.0, 2.0], "store": ["a", "b"]})
    with pytest.raises(ValueError, match="different indexes"):
        fl.evaluate(MAE, [1, 2], {"a": [1, 2], "b": frame.p}, groups={"store": frame.store[::-1]})


@pytest.mark.parametrize(
    "by", [["store"], ["day"], ["day", "store"], ["store", "day"], []], ids=str
)
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("several", [True, False], ids=["models", "plain"])
def test_the_result_by_some_keys(by, axis, several):
    y, models = forecasts((ROWS, 2))
    p, keywords = models if several else models["a"], {"axis": axis, "sample_weight": ROW % 4}
    parts = list(batches(LOSSES, y, p, groups=KEYS | {"row": ROW % 7}, **keywords))
    total = functools.reduce(fl.Accumulator.merge, parts[::-1])
    before, keys = total.to_dict(), {name: KEYS[name] for name in by}
    assert_same(total.result(by=by), fl.evaluate(LOSSES, y, p, groups=keys or None, **keywords))
    assert_same(fl.Accumulator.from_dict(before).result(by), total.result(by), rtol=0)
    assert total.to_dict() == before


def test_many_groups_keep_their_digits_together():
    count = 40_000
    y = np.round(sample(count)[0] * 64)
    losses = {"mse": fl.MSE(), "r2": fl.R2()}
    total = fl.Accumulator(losses).update(y + 1e14, y + 1e14 + 0.125, groups=np.arange(count))
    assert_same(total.result(by=[]), fl.evaluate(losses, y, y + 0.125), 2e-15)


def test_what_by_may_name():
    y, models = forecasts()
    total = fl.Accumulator(MAE).update(y, models, groups=KEYS)
    for by in ("store", ("store", "model"), iter(["store"])):
        assert_same(total.result(by=by), total.result(by=["store"]))
    with pytest.raises(ValueError, match=r"no key 'shop': the keys are \['store', 'day'\]"):
        total.result(by=["shop"])
    with pytest.raises(ValueError, match="named twice"):
        total.result(by=["day", "day"])
    bare, plain = (fl.Accumulator(MAE).update([0], [2], groups=own) for own in ([7], None))
    assert bare.result(by=["group"])["group"].tolist() == [7]
    assert bare.result(by=[]) == plain.result(by=[]) == {"mae": 2}
    with pytest.raises(ValueError, match="the batches had no groups"):
        plain.result(by=["store"])
    with pytest.raises(ValueError, match="mean of nothing"):
        fl.Accumulator(MAE).update([], [], groups=[]).result(by=[])


def test_keys_and_models_are_matched_by_name():
    y, models = forecasts()
    backwards = [dict(reversed(each.items())) for each in (models, KEYS)]
    total = fl.Accumulator(LOSSES).update(y, models, groups=KEYS)
    total.update(y, backwards[0], groups=backwards[1])
    total.merge(fl.Accumulator(LOSSES).update(y, backwards[0], groups=backwards[1]))
    assert_same(total.result(), row_by_row(LOSSES, y, models, KEYS))


@pytest.mark.parametrize(
    ("p", "keys", "message"),
    [
        ({"a": [1]}, ["x", "y"], r"the models \['a', 'b'\], and the new ones have .* \['a'\]"),
        ({"a": [1], "c": [1]}, ["x", "y"], "every batch needs the same models"),
        ([1], ["x", "y"], "the new ones have one plain y_pred"),
        ({"a": [1], "b": [1]}, ["x"], r"keys \['x', 'y'\], and the new ones have \['x'\]"),
        ({"a": [1], "b": [1]}, ["y", "z"], r"the new ones have \['y', 'z'\]"),
    ],
)
def test_other_names_are_refused(p, keys, message):
    total = fl.Accumulator(MAE).update([0], {"a": [1], "b": [2]}, groups={"x": [1], "y": [2]})
    other, before = {"groups": dict.fromkeys(keys, (1,))}, total.to_dict()
    for each in (total, fl.Accumulator.from_dict(before)):
        with pytest.raises(ValueError, match=message):
            each.update([0], p, **other)
        with pytest.raises(ValueError, match=message):
            each.merge(fl.Accumulator(MAE).update([0], p, **other))
        assert each.to_dict() == before


def test_an_unnamed_key_takes_a_name():
    stored = fl.Accumulator(MAE).update([0], [1], groups=["a"]).to_dict()
    total = fl.Accumulator.from_dict(stored).update([0], [3], groups={"store": ["a"]})
    scores = total.update([0], [8], groups=["a"]).result()
    assert {name: column.tolist() for name, column in scores.items()} == {
        "store": ["a"],
        "mae": [4],
    }


@pytest.mark.parametrize("count", [3, 3000])
def test_a_time_is_one_group_in_any_unit(count):
    days = np.arange(count).astype("M8[D]")
    parts = [
        days[1:],
        days.astype("M8[ns]"),
        days[:2].astype("M8[s]"),
        days + np.timedelta64(1, "h"),
    ]
    total = fl.Accumulator(MAE)
    for size, groups in enumerate(parts):
        total.update(np.zeros(len(groups)), size, groups=groups)
    errors = np.repeat(range(4), list(map(len, parts)))
    assert_same(total.result(), fl.evaluate(MAE, 0 * errors, errors, groups=np.concatenate(parts)))


def test_large_and_small_batches_find_the_same_groups():
    rng, total, seen = np.random.default_rng(0), fl.Accumulator(MAE), []
    for step, size in enumerate([3000, 5, 2000, *[7] * 30, 9000, 1, 1500, *[40] * 20]):
        ids, errors = rng.integers(0, 2000 + 100 * step, size), rng.random(size)
        total.update(0 * errors, errors, groups={"s": (ids % 50).astype(str), "n": ids // 50})
        seen.append((ids, errors))
    ids, errors = map(np.concatenate, zip(*seen, strict=True))
    keys = {"s": (ids % 50).astype(str), "n": ids // 50}
    assert_same(total.result(), fl.evaluate(MAE, 0 * errors, errors, groups=keys))
