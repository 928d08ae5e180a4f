"""`fusedloss.dask` reduces any axes as the call in memory does, a strip of blocks at a time."""

import tracemalloc

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import LOSSES, MAE, assert_same, sample

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
fld = pytest.importorskip("fusedloss.dask")

SHAPE = (6, 5, 4)
AXES = [None, 0, 1, 2, -1, -3, (0, 1), (2, 0), (1, -1), [1], (0, 1, 2), ()]
R2 = {"r2": fl.R2()}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def check(losses, lazy, arrays, **keywords):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        scores = fld.evaluate(losses, *lazy, **keywords)
    assert_same(scores.compute(), fl.evaluate(losses, *arrays, **keywords))


@pytest.mark.parametrize("chunks", [(4, 3, 2), (6, 2, 4), (2, 5, 4), (6, 5, 1), SHAPE], ids=str)
@pytest.mark.parametrize("axis", AXES, ids=str)
def test_any_axes_on_any_chunks(axis, chunks):
    y, p = sample(SHAPE)
    y[1, 2, 3] = np.nan
    lazy = da.from_array(y, chunks), da.from_array(p, chunks)
    weight = np.arange(1.0, 6).reshape(1, 5, 1)
    check(LOSSES, lazy, (y, p), axis=axis, sample_weight=weight, nan_policy="omit")


@pytest.mark.parametrize("axis", [None, 0, (0, 1), (-1, 0)], ids=str)
def test_groups_with_any_axes_that_gather_rows(axis):
    y, p = sample(SHAPE)
    lazy = da.from_array(y, (4, 3, 2)), da.from_array(p, 3)
    check(LOSSES, lazy, (y, p), axis=axis, groups=[*"cbabca"])


@pytest.mark.parametrize("axis", [1, -1, (0, -1), (1, 2)], ids=str)
def test_heads_count_as_an_axis(axis):
    y, p = sample((6, 4))[0], sample((6, 4, 2))[1]
    losses, lazy_y = {"q": fl.Pinball([0.1, 0.9])}, da.from_array(y, 3)
    check(losses, (lazy_y, da.from_array(p, (4, 2, 1))), (y, p), axis=axis)
    check(losses, (lazy_y, 2.5), (y, 2.5), axis=axis)


def test_kept_rows_of_unknown_number():
    y, p = sample(SHAPE)
    kept = np.array([1, 0, 0, 0, 1, 1], bool)
    lazy = [da.from_array(each, 2)[da.from_array(kept, 2)] for each in (y, p)]
    for axis in (1, (1, 2)):
        check(LOSSES, lazy, (y[kept], p[kept]), axis=axis)
    frames = [pd.DataFrame(each[:, 0]) for each in (y, p)]
    check(LOSSES, [dd.from_pandas(each, 3) for each in frames], frames, axis=-1)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_a_series_of_lists_has_two_axes(axis):
    y, p = sample((6, 2))
    frame = pd.DataFrame({"y": y[:, 0], "p": p.tolist()})
    with dask.config.set({"dataframe.convert-string": False}):
        rows = dd.from_pandas(frame, 3)
    losses = {"q": fl.Pinball([0.1, 0.9])}
    got = fld.evaluate(losses, rows.y, rows.p, axis=axis).compute()
    assert_same(got, fl.evaluate(losses, y[:, 0], p, axis=axis))


@pytest.mark.parametrize("axis", ["lon", ("lat", "time"), ("lon", 1)], ids=str)
def test_axes_by_name(axis):
    xr = pytest.importorskip("xarray")
    y, p = (xr.DataArray(each, dims=["time", "lat", "lon"]) for each in sample(SHAPE))
    check(LOSSES, (y.T.chunk(lat=3), p.chunk(time=4, lon=2)), (y, p), axis=axis)


def test_bad_axes_are_refused_at_once():
    y = da.zeros((4, 3), chunks=2)
    with pytest.raises(np.exceptions.AxisError):
        fld.evaluate(MAE, y, y, axis=2)
    with pytest.raises(TypeError, match="only xarray's axes have names"):
        fld.evaluate(MAE, y, y, axis="time")
    with pytest.raises(ValueError, match="axis must be None or include 0"):
        fld.evaluate(MAE, y, y, axis=1, groups=range(4))


def test_an_undefined_column_is_named_in_the_whole():
    y, p = sample(SHAPE)
    weight = np.ones(SHAPE)
    y[:, 3, 2] = 1
    weight[:, 4, 2:] = 0
    for own, message in ((None, r"in column \[3, 2\]"), (weight, r"of column \[4, 2\] has weight")):
        lazy = da.from_array(y if own is None else 2 * p, (3, 2, 2))
        with pytest.raises(ValueError, match=message):
            fld.evaluate(LOSSES, lazy, p, sample_weight=own).compute()


def test_scores_of_columns_pool_exactly_and_at_any_size():
    y = sample((4, 23))[0]
    lazy = da.from_array(y, (4, ((1, 2, 3) * 3 + (5,))))
    assert fld.evaluate(R2, lazy, y).compute() == {"r2": 1}
    y = np.tile([[0], [1e-3]], 23)
    check(R2, (da.from_array(y, 2), y + 5e150), (y, y + 5e150))


def test_the_states_of_all_the_columns_never_exist_at_once():
    shape, chunks = (2, 200_000), (2, 4000)
    y, p = (da.random.default_rng(seed).random(shape, chunks=chunks) for seed in (0, 1))
    scores = fld.evaluate(R2 | MAE, y, p)
    tracemalloc.start()
    try:
        scores.compute()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * y.nbytes  # The states take 6 times as much as `y`.
