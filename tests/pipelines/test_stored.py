"""An accumulator's state survives JSON and pickle, in this release and in later ones."""

import contextlib
import datetime
import itertools
import json
import pickle
import zoneinfo
from pathlib import Path

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import LOSSES, MAE, assert_same, sample
from table import CASES

SAVED = Path(__file__).parent / "saved"


def through_json(accumulator):
    return fl.Accumulator.from_dict(json.loads(json.dumps(accumulator.to_dict(), allow_nan=False)))


def through_pickle(accumulator):
    return pickle.loads(pickle.dumps(accumulator))


each_route = pytest.mark.parametrize("restored", [through_json, through_pickle])


@each_route
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_loss_carries_on_to_the_bit(case, restored):
    first = fl.Accumulator({"loss": case.loss}).update(*case.sample((40, 2)))
    second = restored(first)
    assert second.to_dict() == first.to_dict()
    more = case.sample((9, 2), seed=1)
    assert second.update(*more).result() == first.update(*more).result()


@each_route
@pytest.mark.parametrize(
    "labels", [[2**64 - 1, 0], [2**70, -1], ["é", "1"], [b"\xff", b""], [True, False]], ids=repr
)
def test_labels_keep_their_type(labels, restored):
    first = fl.Accumulator(LOSSES, axis=0).update(*sample((8, 3)), groups=labels * 4)
    assert_same(restored(first).result(), first.result(), rtol=0)


@each_route
def test_non_finite_sums(restored):
    first = fl.Accumulator(LOSSES, nan_policy="propagate")
    first.update([1, 2, 3, 4], [np.inf, -np.inf, np.nan, 1], groups=range(4))
    assert restored(first).to_dict() == first.to_dict()
    np.testing.assert_array_equal(restored(first).result()["bias"], [np.inf, -np.inf, np.nan, -3])


@each_route
def test_empty_states(restored):
    for first in (fl.Accumulator(MAE), fl.Accumulator(MAE).update([], [], groups=[])):
        assert restored(first).to_dict() == first.to_dict()
        assert restored(first).update([0], [2], groups=["a"]).result()["mae"] == [2]


def test_categories_that_json_lacks_can_be_pickled():
    pd = pytest.importorskip("pandas")
    first = fl.Accumulator(MAE).update([0, 0], [1, 2], groups=pd.cut([7, 1], [0, 5, 10]))
    assert_same(through_pickle(first).result(), first.result())
    with pytest.raises(TypeError, match="JSON can't hold group labels such as"):
        first.to_dict()
    floats = fl.Accumulator(MAE).update([0, 0], [1, 2], groups=pd.Categorical([np.inf, 0.5]))
    assert_same(through_json(floats).result(), floats.result())


def good_state():
    losses = {"mse": fl.MSE(), "rmse": fl.RMSE(), "huber": fl.Huber()}
    return fl.Accumulator(losses).update([0, 0], [1, 2], groups=[1, 2]).to_dict()


KEY, MODEL = ["data", "keys", 0], ["data", "models", 0]


def changed(path, value, state=None):
    state = inner = state or good_state()
    for key in path[:-1]:
        inner = inner[key]
    if value is ...:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    return state


def paths(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from paths(node[key], (*path, key))


def good_table():
    hours = [datetime.datetime(2024, 1, 1, hour, tzinfo=datetime.UTC) for hour in (1, 2)]
    keys = {"time": hours, "lead": np.array([1, 1], "m8[h]")}
    return fl.Accumulator(MAE).update([0, 0], {"a": [1, 2], "b": [3, 4]}, groups=keys).to_dict()


@pytest.mark.parametrize("good", [good_state, good_table])
@pytest.mark.parametrize("value", [..., [[]], {"?": 1}], ids=["removed", "list", "dictionary"])
def test_damage_anywhere_is_refused(value, good):
    for path in paths(good()):
        # An absent parameter has its default, and a table may have had fewer keys or models.
        optional = path[-1] == "delta" or (good is good_table and len(path) == 3)
        if not (optional and value is ...):
            with pytest.raises(ValueError, match=r"damaged|not an accumulator's state"):
                fl.Accumulator.from_dict(changed(path, value, good()))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ([*MODEL, "name"], "b", "a model's name can't be 'b'"),
        ([*MODEL, "name"], None, "a model's name can't be None"),
        ([*MODEL, "weight", "total", 0, 1], 2.0, "'a' and 'b' have different weights, in cell 1"),
        ([*MODEL, "sums", "mae", 0, "total", 0, 0], -1.0, r"model 'a', sums\['mae'\] is negative"),
        ([*KEY, "name"], "lead", "a key's name can't be 'lead'"),
        ([*KEY, "zone"], "Mars/Olympus", "Mars/Olympus"),
        ([*KEY, "labels", 0], "now", "labels can't be"),
        (["losses", 0, "name"], "model", 'returned as "model"'),
    ],
)
def test_damage_to_a_table_is_named(path, value, message):
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        fl.Accumulator.from_dict(changed(path, value, good_table()))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 3, "version 3, which is newer"),
        (["version"], "1", "version can't be '1'"),
        (["losses", 0, "class"], "set_num_threads", "no loss called 'set_num_threads'"),
        (["losses", 2, "parameters", "delta"], -1, "delta must be"),
        ([*KEY, "labels"], [1, 1], "a label twice"),
        ([*KEY, "labels"], [1, "2"], "labels can't be"),
        (["data", "rows"], 1, "rows can't be 1"),
        (KEY, {"name": None, "type": "float", "labels": [0.5, "nan"]}, "labels can't be"),
        ([*KEY, "name"], 7, "a key's name can't be"),
        ([*KEY, "name"], "mse", 'returned as "mse"'),
        ([*KEY, "name"], "model", 'a key can\'t be called "model"'),
        (["undefined"], "skip", "undefined must be one of"),
        (["data", "models"], [], "models can't be"),
        (["data", "columns", "dimensions"], ["lat"], "dimensions can't be"),
        ([*MODEL, "weight", "total", 0, 0], -1.0, "weight is negative"),
        ([*MODEL, "weight", "total", 0, 0], None, "a number in weight can't be None"),
        ([*MODEL, "sums", "mse", 0, "total", 0, 0], 9.0, r"sums\['rmse'\] differs"),
    ],
)
def test_damage_is_named(path, value, message):
    with pytest.raises(ValueError, match=message):
        fl.Accumulator.from_dict(changed(path, value))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["sums", "squared", 0, "total", 0], -3.0, r"sums\['squared'\] is negative"),
        (["sums", "squared", 0, "total", 0], "-inf", "is negative"),
        (["sums", "squared", 0, "total", 1], -20.0, "rounding can't leave"),
        (["sums", "squared", 0, "total", 1], "nan", "rounding can't leave"),
        (["sums", "squared", 0, "total", 0], 1.0, "too large beside"),
        (["sums", "max", 0, "largest", 0], -1.0, "is negative"),
        (["sums", "max", 0, "largest", 0], 1.0, "too large beside"),
        (["sums", "bias", 0, "total", 0], -9.0, "too large beside"),
        (["sums", "smape", 0, "total", 0], 401.0, "above its ceiling"),
        (["sums", "tukey", 0, "total", 0], 1.0, "above its ceiling"),
        (["sums", "variance", 0, "spread", 4], -1.0, "sum of squares in .* is negative"),
        (["sums", "variance", 0, "spread", 0], 3.0, "another weight"),
        (["weight", "total", 0], 0.0, "a sum where there is no weight"),
        (["weight", "total", 0], "nan", "weight is NaN"),
        (["weight", "total", 1], -4.0, "rounding can't leave"),
    ],
)
def test_an_impossible_state_is_refused(path, value, message):
    losses = {"squared": fl.MSE(), "mae": fl.MAE(), "max": fl.MaxError(), "bias": fl.Bias()}
    losses |= {"smape": fl.SMAPE(), "tukey": fl.Tukey(1.0), "variance": fl.ExplainedVariance()}
    state = fl.Accumulator(losses).update([1, 2], [2, 5]).to_dict()
    sums = state["data"]["models"][0]["sums"]
    sums["variance"][2] = sums["squared"][0]
    with pytest.raises(ValueError, match=message):
        fl.Accumulator.from_dict(changed([*MODEL, *path, 0], value, state))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_whatever_a_run_can_reach_is_accepted(case, dtype):
    """Near-perfect fits, and data and weights at the ends of the range."""
    rng, limits = np.random.default_rng(1), np.finfo(dtype)
    scales = [1, limits.tiny, limits.tiny**0.5, limits.max**0.5, limits.max / 64]
    y, p, *third = case.sample((24, 2))
    close = y.reshape(y.shape + (1,) * (p.ndim - y.ndim)) * (1 + limits.eps * np.round(p))
    losses = {"loss": case.loss} | (LOSSES if case.loss in LOSSES.values() else {})
    for scale, size, guess in itertools.product(scales, [1, 1e-320, 1e-150, 1e307], [p, close]):
        accumulator = fl.Accumulator(losses, axis=0, nan_policy="propagate")
        # A run may refuse such data.
        with np.errstate(all="ignore"), contextlib.suppress(ValueError):
            arrays = [(each * float(scale)).astype(dtype) for each in (y, guess, *third)]
            for _ in range(2):
                weight, groups = rng.integers(0, 4, 24) * size, rng.integers(0, 12, 24)
                accumulator.update(*arrays, sample_weight=weight, groups=groups)
        state = accumulator.to_dict()
        assert fl.Accumulator.from_dict(state).to_dict() == state


@each_route
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_undefined_sums_are_stored(case, restored):
    y, p, *third = (each.copy() for each in case.sample(12))
    y[:2], p[2], p[3] = (-5, np.inf), -5, np.inf
    first = fl.Accumulator({"loss": case.loss}, undefined="nan")
    first.update(y, p, *third, groups=np.arange(12) % 6)
    second = restored(first)
    assert second.to_dict() == first.to_dict()
    assert_same(second.result(by=[]), first.result(by=[]), rtol=0)


def saved_batch(start):
    """The saved states hold the batch at 0, and must never be written again."""
    row = np.arange(start, start + 12)
    y = np.stack([row % 5 + 1.0, row % 7 / 4 + 0.5], axis=1)
    groups = np.array(["north", "south", "east"])[row % 3]
    return (y, y[:, ::-1] + 0.25), {"sample_weight": row % 4 + 0.5, "groups": groups}


@pytest.mark.parametrize("name", ["version-1.json", "version-1.pickle"])
def test_a_saved_state_opens_and_carries_on(name):
    saved = (SAVED / name).read_bytes()
    is_json = name.endswith("json")
    accumulator = fl.Accumulator.from_dict(json.loads(saved)) if is_json else pickle.loads(saved)
    losses = LOSSES | {"huber": fl.Huber(0.5), "mape": fl.MAPE(), "poisson": fl.Poisson(full=True)}
    expected = fl.Accumulator(losses, nan_policy="omit")
    for start, each in ((0, expected), (12, expected), (12, accumulator)):
        arrays, keywords = saved_batch(start)
        each.update(*arrays, **keywords)
    assert_same(accumulator.result(), expected.result())


def saved_table(start):
    """An accumulator of the rows from `start`, with every type of key. The saved one has 0."""
    row = np.arange(start, start + 12)
    y = np.stack([row % 5 + 1.0, row % 7 / 4], axis=1)
    paris = datetime.datetime(2024, 10, 27, 0, 30, tzinfo=datetime.UTC)
    hours = [paris + datetime.timedelta(hours=int(i)) for i in row % 2]
    keys = {
        "store": np.array(["north", "süd"])[row % 2],
        "day": np.datetime64("2024-02-28") + row // 4 % 3,
        "issued": [hour.astimezone(zoneinfo.ZoneInfo("Europe/Paris")) for hour in hours],
        "lead": (row % 2).astype("m8[h]"),
        "price": row % 2 + 0.5,
        "id": row % 2,
        "promoted": row % 2 == 0,
        "code": np.array([b"\xff", b"a"])[row % 2],
    }
    linex = fl.Custom(lambda y, p: np.expm1(0.5 * (p - y)) - 0.5 * (p - y), name="linex")
    losses = LOSSES | {"mape": fl.MAPE(), "linex": linex, "mixed": 0.7 * fl.MSE() + 0.3 * fl.MAE()}
    models = {"new": y[:, ::-1] + 0.25, "old": y + row[:, None] / 8}
    accumulator = fl.Accumulator(losses, nan_policy="omit", undefined="nan")
    return accumulator.update(y + 1, models, sample_weight=row % 4 + 0.5, groups=keys)


def test_a_saved_table_opens_and_carries_on():
    saved = json.loads((SAVED / "version-2.json").read_text())
    accumulator = fl.Accumulator.from_dict(saved)
    assert accumulator.to_dict() == saved
    expected = saved_table(0).merge(saved_table(12))
    assert_same(accumulator.merge(saved_table(12)).result(), expected.result())


def test_version_1_loses_nothing():
    old = json.loads((SAVED / "version-1.json").read_text())
    new = fl.Accumulator.from_dict(old).to_dict()
    assert old == json.loads((SAVED / "version-1.json").read_text())
    assert new == pickle.loads((SAVED / "version-1.pickle").read_bytes()).to_dict()
    assert (new["version"], new["losses"]) == (2, old["losses"])
    before, after = old["data"], new["data"]
    assert (after["rows"], after["columns"]["shape"]) == (before["rows"], before["columns"])
    assert after["keys"] == [{"name": None, **before["groups"]}]
    assert after["models"] == [{"name": None, "weight": before["weight"], "sums": before["sums"]}]


def test_version_1_without_groups_or_batches():
    losses = [{"name": "mae", "class": "MAE", "parameters": {}}]
    state = {"format": "fusedloss.Accumulator", "version": 1, "axis": None, "nan_policy": "raise"}
    state |= {"losses": losses, "data": None}
    assert fl.Accumulator.from_dict(state).update([0], [6]).result() == {"mae": 6}
    state["data"] = {"rows": 2, "columns": [], "groups": None, "weight": {"total": [[2], [0]]}}
    state["data"]["sums"] = {"mae": [{"total": [[3], [0]]}]}
    assert fl.Accumulator.from_dict(state).update([0], [6]).result() == {"mae": 3}
    state["data"]["sums"]["mae"][0]["total"][0][0] = -3
    with pytest.raises(ValueError, match="is negative"):
        fl.Accumulator.from_dict(state)
