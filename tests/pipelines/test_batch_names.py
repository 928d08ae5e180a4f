"""An accumulator remembers what its columns are called, and their unit."""

import json
import pickle

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import MAE

pd = pytest.importorskip("pandas")

ERRORS = {"a": [1.0, 1.0], "b": [50.0, 50.0]}
ZEROS = np.zeros((2, 2))


def refuse(first, second, message, losses=MAE, axis=0):
    """The second batch is refused by update and by merge, also after storage."""
    start = fl.Accumulator(losses, axis=axis).update(*first)
    other, before = fl.Accumulator(losses, axis=axis).update(*second), start.to_dict()
    stored = fl.Accumulator.from_dict(json.loads(json.dumps(before, allow_nan=False)))
    merged = fl.Accumulator(losses, axis=axis).merge(start)
    for accumulator in (start, stored, merged, pickle.loads(pickle.dumps(start))):
        with pytest.raises(ValueError, match=message):
            accumulator.update(*second)
        with pytest.raises(ValueError, match=message):
            accumulator.merge(other)
        assert accumulator.to_dict() == before
        accumulator.update(*first)


@pytest.mark.parametrize(
    ("library", "make"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_reordered_columns(library, make):
    make = getattr(pytest.importorskip(library), make)
    frame, reordered = make(ERRORS), make(dict(reversed(ERRORS.items())))
    refuse((ZEROS, frame), (ZEROS, reordered), r"different order.*\['b', 'a'\].*\['a', 'b'\]")
    refuse((frame, ZEROS), (ZEROS, reordered), "different order")
    refuse((frame, ZEROS), (reordered, ZEROS), "different order", {"r2": fl.R2()}, None)


def test_each_argument_keeps_its_own_names():
    y, p = pd.DataFrame(ERRORS), pd.DataFrame(ERRORS).add_suffix("_hat")
    refuse((y, p), (y[["b", "a"]], p), "the new y_true has its columns in a different order")
    refuse((y, p), (y, p.add_suffix("2")), "the new y_pred has other columns")
    refuse((ZEROS, ZEROS, y), (ZEROS, ZEROS, y[["b", "a"]]), "variance", {"nll": fl.GaussianNLL()})


def test_each_model_keeps_its_own_names():
    frame = pd.DataFrame(ERRORS)
    models = {"plain": ZEROS, "a": frame.add_suffix("_a"), "b": frame.add_suffix("_b")}
    other = models | {"b": models["b"].iloc[:, ::-1]}
    refuse((ZEROS, models), (ZEROS, other), r"new y_pred\['b'\] has its columns in a different")


def test_pooled_heads_keep_their_order():
    heads, losses = pd.DataFrame(ERRORS), {"q": fl.Pinball([0.1, 0.9])}
    refuse(([0, 0], heads), ([0, 0], heads[["b", "a"]]), "different order", losses, None)


@pytest.mark.parametrize(
    "names",
    [[1, 0], [0.5, np.nan], pd.date_range("2020", periods=2), [("a", 1), ("a", 2)]],
    ids=["integers", "floats", "dates", "tuples"],
)
def test_names_of_any_type_are_stored(names):
    frame = pd.DataFrame(ZEROS, columns=pd.Index(names))
    refuse((ZEROS, frame), (ZEROS, frame.iloc[:, ::-1]), "different order")


def test_what_needs_no_names():
    frame = pd.DataFrame(ERRORS)
    pooled = fl.Accumulator(MAE).update(ZEROS, frame).update(ZEROS, frame[["b", "a"]])
    assert pooled.result() == {"mae": 25.5}
    single = fl.Accumulator(MAE, axis=0).update([0, 0], frame[["a"]]).update([0, 0], frame[["b"]])
    assert single.result()["mae"].tolist() == [25.5]


def test_plain_batches_pair_by_position_and_forget_nothing():
    frame = pd.DataFrame(ERRORS)
    accumulator = fl.Accumulator(MAE, axis=0)
    for batch in (frame.to_numpy(), frame, frame.to_numpy()):
        accumulator.update(ZEROS, batch)
    assert accumulator.result()["mae"].tolist() == [1, 50]
    with pytest.raises(ValueError, match="different order"):
        accumulator.update(ZEROS, frame[["b", "a"]])


def test_dimensions_and_coordinates():
    xr = pytest.importorskip("xarray")
    coordinates = {"time": [0, 1], "lat": [10, 20], "lon": [0.5, 1.5]}
    a = xr.DataArray(np.arange(8.0).reshape(2, 2, 2), coordinates, list(coordinates))
    for other, message in (
        (a.transpose("time", "lon", "lat"), r"dimensions \('lat', 'lon'\) so far"),
        (a.transpose("lat", "time", "lon"), "dimensions"),
        (a[:, ::-1], "different order"),
        (a[:, :, ::-1], "different order: from position 0 of axis 2"),
        (a.assign_coords(lon=[2.5, 3.5]), "other columns"),
    ):
        refuse((a, a), (other, other), message)
    later = a.assign_coords(time=[2, 3], lat=[10.0, 20.0])
    accumulator = fl.Accumulator(MAE, axis=0).update(0 * a, a).update(0 * later.T, later)
    np.testing.assert_array_equal(accumulator.result()["mae"], a.mean("time"))


def test_a_curved_grid():
    xr = pytest.importorskip("xarray")
    a = xr.DataArray(np.ones((1, 2, 2)), {"lat": (("y", "x"), [[1, 2], [3, 4]])}, ["t", "y", "x"])
    for other in (a[:, ::-1], a[:, :, ::-1]):
        refuse((a, a), (other, other), "'lat' coordinates")


@pytest.mark.parametrize("library", ["astropy.units", "pint"])
def test_units(library):
    unit, ones = pytest.importorskip(library).Unit, np.ones(2)
    km, m = ones * unit("km"), ones * unit("m")
    refuse((km, km), (m, m), "so far are in k.*new ones are in m", axis=None)
    refuse((km, ones), (ones, m), "nothing is converted")
    assert fl.Accumulator(MAE).update(km, 3 * km).update(ones, ones).result() == {"mae": 1}


@pytest.mark.parametrize(
    "change",
    [
        {"axis": 2},
        {"axis": 0},
        {"labels": ["a"]},
        {"labels": [1, 2]},
        {"argument": "y"},
        {"model": "a"},
    ],
)
def test_damaged_names(change):
    state = fl.Accumulator(MAE, axis=0).update(ZEROS, pd.DataFrame(ERRORS)).to_dict()
    state["data"]["columns"]["names"][0] |= change
    with pytest.raises(ValueError, match="damaged"):
        fl.Accumulator.from_dict(state)
