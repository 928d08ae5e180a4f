"""`fusedloss.dask` pairs what a single call pairs, however it is chunked, wrapped or shuffled."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._engine._call import Call
from pipelines.common import LOSSES, MAE, assert_same, sample

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
fld = pytest.importorskip("fusedloss.dask")

SHAPE = (6, 5, 4)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def check(lazy, arrays, lazy_weight=None, weight=None, **keywords):
    for axis in (None, 0):
        for losses in (LOSSES, MAE):
            own = keywords | {"axis": axis}
            got = fld.evaluate(losses, *lazy, sample_weight=lazy_weight, **own).compute()
            assert_same(got, fl.evaluate(losses, *arrays, sample_weight=weight, **own))
    keywords.pop("groups", None)
    got = dask.compute(*fld.value_and_grad(fl.RMSE(), *lazy, sample_weight=lazy_weight, **keywords))
    expected = fl.RMSE().value_and_grad(*arrays, sample_weight=weight, **keywords)
    for ours, right in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    "shape", [(6,), SHAPE, (1, 5, 4), (6, 5, 1), (1, 1, 4), (1, 1, 1)], ids=str
)
@pytest.mark.parametrize("hold", [np.asarray, np.ndarray.tolist, lambda x: da.from_array(x, 3)])
def test_chunks_across_columns_and_broadcast_weights(shape, hold):
    y, p = sample(SHAPE)
    weight = np.random.default_rng(1).uniform(1, 2, shape)
    lazy = da.from_array(y, (4, 3, 4)), da.from_array(p, (6, 3, 2))
    check(lazy, (y, p), hold(weight), weight, groups=["b", "a"] * 3)


def test_no_task_holds_more_than_a_chunk(monkeypatch):
    shapes, start = set(), Call.__init__

    def watched(self, *arguments):
        start(self, *arguments)
        shapes.add(self.shape)

    monkeypatch.setattr(Call, "__init__", watched)
    y, p = sample((6, 4, 4))
    lazy = y, da.from_array(p, (6, 2, 1))
    dask.compute(*(fld.evaluate(LOSSES, *lazy, axis=axis) for axis in (None, 0, 1, (0, 2))))
    dask.compute(*fld.value_and_grad(fl.RMSE(), *lazy))
    assert shapes == {(6, 2, 1)}


def test_columns_of_chunks_with_unknown_rows():
    y, p = sample(SHAPE)
    kept, weight = np.arange(6) != 1, np.arange(1.0, 5).reshape(1, 1, 4)
    lazy = [da.from_array(each, (3, 3, 2))[da.from_array(kept, 3)] for each in (y, p)]
    check(lazy, (y[kept], p[kept]), weight, weight)


def test_heads_stay_together():
    y, p = sample((6, 4))[0], sample((6, 4, 3))[1]
    losses = {"q": fl.Pinball([0.1, 0.5, 0.9], crossing_penalty=2.0)}
    got = fld.evaluate(losses, da.from_array(y, 3), da.from_array(p, 2), axis=0).compute()
    assert_same(got, fl.evaluate(losses, y, p, axis=0))


def test_columns_that_do_not_pair_up():
    p = da.zeros((4, 3), chunks=(2, 1))
    for y in (da.zeros(4), da.zeros((4, 1)), da.zeros((4, 2), chunks=1)):
        with pytest.raises(ValueError, match="y_true has shape"):
            fld.evaluate(MAE, y, p).compute()


def test_a_frame_beside_chunked_columns():
    y, p = sample((6, 3))
    check((pd.DataFrame(y), da.from_array(p, (4, 1))), (y, p))


def test_an_error_gives_the_element_in_the_whole():
    p, weight = np.ones(SHAPE), np.ones((1, 5, 1))
    p[5, 3, 2] = weight[0, 4, 0] = np.nan
    with pytest.raises(ValueError, match=r"y_pred\[5, 3, 2\] is NaN"):
        fld.evaluate(MAE, da.ones(SHAPE), da.from_array(p, 2)).compute()
    with pytest.raises(ValueError, match=r"sample_weight\[0, 4, 0\] is NaN"):
        fld.evaluate(MAE, da.ones(SHAPE), da.ones(SHAPE, chunks=2), sample_weight=weight).compute()


def test_masks_and_none():
    y, p = sample((8, 4))
    masked = np.ma.masked_where(np.arange(32).reshape(8, 4) % 7 == 0, y)
    objects = np.array(masked.tolist(), object)
    for given in (masked, masked.tolist(), da.from_array(masked, 3), da.from_array(objects, 3)):
        check((given, da.from_array(p, (5, 2))), (masked, p), nan_policy="omit")


def test_pint_around_a_dask_array():
    quantity = pytest.importorskip("pint").Quantity
    y, p = sample((6, 4))
    km = [quantity(da.from_array(each, 3), "km") for each in (y, p)]
    check(km, (y, p))
    for metres in (quantity(y, "m"), quantity(da.from_array(y, 4), "m")):
        with pytest.raises(ValueError, match="y_true is in meter and y_pred is in kilometer"):
            fld.evaluate(MAE, metres, km[1]).compute()


def test_astropy_inside_a_dask_array():
    u = pytest.importorskip("astropy.units")
    y, p = sample((6, 4))
    km = da.from_array(p * u.km, 3, asarray=False)
    check((y * u.km, km), (y, p))
    with pytest.raises(ValueError, match="y_true is in m and y_pred is in km"):
        fld.evaluate(MAE, y * u.m, km).compute()


def test_chunked_data_arrays():
    xr = pytest.importorskip("xarray")
    coordinates = {"time": range(6), "lat": range(5), "lon": range(4)}
    y, p = (xr.DataArray(each, coordinates, list(coordinates)) for each in sample(SHAPE))
    weight, season = 1.0 + y.lat, y.time % 2
    lazy = y.T.chunk(lat=3), p.chunk(time=4, lon=2)
    check(lazy, (y, p), weight.chunk(2), weight, groups=season)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        by_name = fld.evaluate(MAE, *lazy, groups=season.chunk(2), axis="time")
    assert_same(by_name.compute(), fl.evaluate(MAE, y, p, groups=season, axis=0))
    with pytest.raises(ValueError, match="different 'lat' coordinates"):
        fld.evaluate(MAE, y[:, ::-1].chunk(2), p.chunk(2))


def test_models_and_keys_in_data_arrays():
    xr = pytest.importorskip("xarray")
    y, p = (xr.DataArray(each, dims=["time", "lat", "lon"]) for each in sample(SHAPE))
    keys = {"season": y.time % 2, "year": y.time // 4}
    lazy = {"a": p.chunk(time=4), "b": 2 * p.T.chunk(lat=2)}
    got = fld.evaluate(LOSSES, y, lazy, groups=keys, axis=("time", "lon")).compute()
    assert_same(got, fl.evaluate(LOSSES, y, {"a": p, "b": 2 * p.T}, groups=keys, axis=(0, 2)))
    p[5, 3, 1] = np.nan
    with pytest.raises(fl.InputError, match=r"y_pred\['b'\]\[1, 3, 5\] is NaN"):
        fld.evaluate(MAE, y, {"a": y.chunk(2), "b": p.T.chunk(3)}).compute()


def test_a_frame_of_keys_leaves_the_columns_cut():
    y, p = sample(SHAPE)
    keys = pd.DataFrame({"a": [1, 2] * 3, "b": [*"xxxyyy"]})
    lazy = fld.evaluate(MAE, y, da.from_array(p, (6, 1, 4)), groups=keys, axis=0)
    assert sum(key[0].startswith("fusedloss-scores") for key in lazy.dask) == 5
    assert_same(lazy.compute(), fl.evaluate(MAE, y, p, groups=keys, axis=0))


def test_named_weights_beside_unnamed_heads():
    xr = pytest.importorskip("xarray")
    y, p = xr.DataArray(sample((6, 4))[0], dims=["time", "lat"]), sample((6, 4, 2))[1]
    losses, weight = {"q": fl.Pinball([0.1, 0.9])}, xr.DataArray([1, 2, 3, 4], dims="lat")
    got = fld.evaluate(losses, y, da.from_array(p, 3), sample_weight=weight).compute()
    assert_same(got, fl.evaluate(losses, y, p, sample_weight=weight))


@pytest.fixture
def rows():
    y, p = sample(120)
    order = np.random.default_rng(0).permutation(120)
    return dd.from_pandas(pd.DataFrame({"id": order, "store": order % 7, "y": y, "p": p}), 4)


SHUFFLES = {
    "merge": lambda x: x[["id", "y"]].merge(x[["id", "p"]].repartition(npartitions=3), on="id"),
    "by tasks": lambda x: x.shuffle("store", shuffle_method="tasks"),
    "shuffle": lambda x: x.shuffle("store"),
    "sort": lambda x: x.sort_values("store"),
    "groups": lambda x: x.groupby("id").mean(split_out=3),
}


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
def test_shuffled_rows_pair_only_within_their_frame(rows, shuffle):
    expected = fl.evaluate(MAE, rows.y.compute(), rows.p.compute())
    frame = shuffle(rows)
    assert_same(fld.evaluate(MAE, frame.y, frame.p).compute(), expected)
    both = frame[["y", "p"]].to_dask_array(lengths=True)
    assert_same(fld.evaluate(MAE, both[:, 0], both[:, 1]).compute(), expected)
    y, p = frame.y.to_dask_array(lengths=True), frame.p.to_dask_array(lengths=True)
    for pair in (
        (frame.y, p),
        (y, p),
        (frame.y, p.compute()),
        (y.rechunk(-1).rechunk(9), p.compute()),
    ):
        with pytest.raises(ValueError, match=r"merge, sort or shuffle.*persist\(\)"):
            fld.evaluate(MAE, *pair)
    frame = frame.persist()
    for other in (frame.p.to_dask_array(lengths=True), frame.p.compute().to_numpy()):
        assert_same(fld.evaluate(MAE, frame.y, other).compute(), expected)


def test_an_index_pairs_shuffled_rows_unless_it_has_ties(rows):
    y, p = (rows[["id", name]].set_index("id")[name] for name in "yp")
    for other in (p, p.compute(), p.compute().to_numpy()):
        assert_same(
            fld.evaluate(MAE, y, other).compute(), fl.evaluate(MAE, y.compute(), p.compute())
        )
    y, p = (rows[["store", name]].set_index("store")[name] for name in "yp")
    with pytest.raises(ValueError, match="index repeats a label"):
        fld.evaluate(MAE, y, p).compute()


def test_a_shuffle_that_orders_no_rows(rows):
    p = rows.p / rows.store.nunique()
    expected = fl.evaluate(MAE, rows.y.compute(), p.compute())
    assert_same(fld.evaluate(MAE, rows.y, p).compute(), expected)


def test_query_planning():
    # Dask reads the setting once, on import.
    program = """
        import dask
        dask.config.set({"array.query-planning": True, "scheduler": "sync"})
        import dask.array as da, numpy as np, fusedloss as fl, fusedloss.dask as fld

        y, p = np.random.default_rng(0).random((2, 6, 4))
        lazy = da.from_array(y, (4, 3)).rechunk(2) + 0, da.from_array(p, 3)
        got = fld.evaluate({"r2": fl.R2()}, *lazy, axis=0).compute()
        np.testing.assert_allclose(got["r2"], fl.R2()(y, p, axis=0), rtol=1e-12)
        for loss in fl.MAE(), fl.RMSE():
            value, grad = fld.value_and_grad(loss, *lazy)
            got = dask.compute(value, lazy[1] - grad)
            value, grad = loss.value_and_grad(y, p)
            np.testing.assert_allclose(got[0], value, rtol=1e-12)
            np.testing.assert_allclose(got[1], p - grad, rtol=1e-12)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)
