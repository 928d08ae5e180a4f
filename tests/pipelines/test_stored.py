"""An accumulator's state survives JSON and pickle, in this release and in later ones."""

import json
import pickle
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


def changed(path, value):
    state = inner = good_state()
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


@pytest.mark.parametrize("value", [..., [[]], {"?": 1}], ids=["removed", "list", "dictionary"])
def test_damage_anywhere_is_refused(value):
    for path in paths(good_state()):
        if path[-1] != "delta" or value is not ...:  # An absent parameter has its default.
            with pytest.raises(ValueError, match=r"damaged|not an accumulator's state"):
                fl.Accumulator.from_dict(changed(path, value))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 2, "version 2, which is newer"),
        (["version"], "1", "version can't be '1'"),
        (["losses", 0, "class"], "set_num_threads", "no loss called 'set_num_threads'"),
        (["losses", 2, "parameters", "delta"], -1, "delta must be"),
        (["data", "groups", "labels"], [1, 1], "a label twice"),
        (["data", "groups", "labels"], [1, "2"], "labels can't be"),
        (["data", "rows"], 0, "rows can't be 0"),
        (["data", "weight", "total", 0, 0], -1.0, "weight is negative"),
        (["data", "weight", "total", 0, 0], None, "a number in weight can't be None"),
        (["data", "sums", "mse", 0, "total", 0, 0], 9.0, r"sums\['rmse'\] differs"),
    ],
)
def test_damage_is_named(path, value, message):
    with pytest.raises(ValueError, match=message):
        fl.Accumulator.from_dict(changed(path, value))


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
