"""xarray's arrays pair by the names of their dimensions, and netCDF's keep their masks."""

import itertools
from functools import partial

import numpy as np
import pytest

import fusedloss as fl
from inputs.checks import address, reads_as, refused

xr = pytest.importorskip("xarray")
pd = pytest.importorskip("pandas")

MAE = fl.MAE()
GRID = xr.DataArray([[1.0, 2], [5, 9]], {"lat": [10, 20], "lon": [0, 90]})
RNG = np.random.default_rng(0)
Y, P, V = (xr.DataArray(RNG.uniform(1, 2, (3, 3, 3)), dims=("a", "b", "c")) for _ in range(3))


def test_one_array_is_read_in_place():
    reads_as(GRID, GRID.values)
    assert address(GRID) == address(GRID.variable) == GRID.values.ctypes.data


def test_a_transposed_grid_is_the_same_grid():
    assert MAE(GRID, GRID.T) == MAE(GRID.variable, GRID.T) == 0
    assert MAE(GRID, GRID.T.values) == 1.5


@pytest.mark.parametrize("order", list(itertools.permutations("abc")))
def test_results_are_in_the_order_of_the_prediction(order):
    weights = V.isel(b=0)
    loss = fl.GaussianNLL()
    found = loss.value_and_grad(Y, P.transpose(*order), V.T, sample_weight=weights, axis="b")
    y, p, v, w = (x.broadcast_like(P).transpose(*order).values for x in (Y, P, V, weights))
    expected = loss.value_and_grad(y, p, v, sample_weight=w, axis=order.index("b"))
    assert type(found[0]) is np.ndarray
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-14)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-14)
    assert fl.validate(loss, Y, P.transpose(*order), V.T, sample_weight=weights, axis="b").ok


def test_weights_by_name():
    errors = xr.DataArray([[1.0, 3], [1, 3]], dims=("time", "lat"))
    weights = xr.DataArray([1, 0.5], dims="lat")
    for y_true, y_pred in (
        (0 * errors, errors),
        (np.zeros((2, 2)), errors),
        (errors, np.zeros((2, 2))),
    ):
        assert MAE(y_true, y_pred, sample_weight=weights) == pytest.approx(5 / 3)
    assert MAE(0 * errors, errors, sample_weight=xr.DataArray(3.0)) == 2


def test_axes_by_name():
    expected = abs(P - Y).mean(("a", "c")).values
    for axis in ("a", "c"), ["c", 0]:
        np.testing.assert_allclose(MAE(Y.T, P, axis=axis), expected)
        np.testing.assert_allclose(fl.evaluate({"mae": MAE}, Y, P, axis=axis)["mae"], expected)
    np.testing.assert_allclose(fl.R2()(Y.T, P, axis="b"), fl.R2()(Y.values, P.values, axis=1))
    with pytest.raises(ValueError, match=r"axis names 'd'.*\('a', 'b', 'c'\)"):
        MAE(Y, P, axis="d")
    with pytest.raises(TypeError, match="only xarray's axes have names"):
        MAE(Y.values, P.values, axis="a")


@pytest.mark.parametrize("name", ["y_pred", "variance", "sample_weight"])
@pytest.mark.parametrize("changed", [GRID[::-1], GRID.assign_coords(lat=[10, 21])])
def test_coordinates_that_differ(name, changed):
    arguments = {"y_true": GRID, "y_pred": GRID.variable, "variance": 1.0, name: changed}
    weight = arguments.pop("sample_weight", None)
    with pytest.raises(ValueError, match=f"y_true and {name} have different 'lat' coordinates"):
        fl.GaussianNLL()(*arguments.values(), sample_weight=weight)


def test_the_cure_for_coordinates_works():
    assert MAE(GRID, GRID[::-1].reindex_like(GRID)) == 0


def test_a_curved_grid_has_coordinates_and_no_index():
    curved = xr.DataArray(GRID.values, {"lat": (("y", "x"), GRID.values)}, ("y", "x"))
    assert MAE(curved, curved.T) == 0
    with pytest.raises(ValueError, match="different 'lat' coordinates"):
        MAE(curved, curved[::-1])


def test_coordinates_that_pair_nothing_may_differ():
    assert MAE(GRID[0], GRID[1]) == 5.5
    first, second = (GRID.assign_coords(issued=("lat", [day, day])) for day in (1, 2))
    assert MAE(first, second) == 0


@pytest.mark.parametrize(
    ("y_true", "y_pred", "cause"),
    [
        (GRID, GRID.rename(lon="x"), "dimensions pair by name"),
        (Y, P[:2], "dimensions pair by name"),
        (Y, P.isel(a=0), "dimensions pair by name"),
        (Y.isel(a=0), P, "only weights are broadcast"),
        (Y.isel(c=0), P, "they must be equal"),
    ],
)
def test_dimensions_that_do_not_pair_up(y_true, y_pred, cause):
    with pytest.raises(ValueError, match=cause):
        MAE(y_true, y_pred)


def test_a_dimension_of_length_1_needs_no_partner():
    for axis in range(3):
        assert MAE(GRID.T, GRID.expand_dims("run", axis)) == 0
        assert MAE(GRID.expand_dims("run", axis), GRID.T) == 0


def test_plain_weights_beside_two_orders_are_ambiguous():
    with pytest.raises(ValueError, match="unclear which of them sample_weight follows"):
        MAE(GRID, GRID.T, sample_weight=[1, 2])
    assert MAE(GRID, GRID + 1, sample_weight=[1, 2]) == 1


def test_heads():
    loss, target, weights = fl.Pinball([0.1, 0.5, 0.9]), Y.isel(c=0), V.isel(a=0, c=0)
    expected = loss(target.values, P.values, sample_weight=weights.values[None, :, None])
    assert loss(target.T, P, sample_weight=weights) == pytest.approx(expected)
    assert loss(target, P.values, sample_weight=weights) == pytest.approx(expected)


def test_an_error_counts_in_the_argument_own_order():
    with pytest.raises(ValueError, match=r"y_true\[0, 1\] is NaN"):
        MAE(GRID.where(GRID != 2), GRID.T)


def test_groups_lie_along_the_first_dimension():
    labels = xr.DataArray(["x", "y"], {"lat": GRID.lat})
    found = fl.evaluate({"mae": MAE}, 0 * GRID.T, GRID, groups=labels)
    assert found["mae"].tolist() == [1.5, 7]
    with pytest.raises(ValueError, match="groups lie along the first"):
        fl.evaluate({"mae": MAE}, GRID, GRID.T, groups=labels)
    with pytest.raises(ValueError, match="different 'lat' coordinates"):
        fl.evaluate({"mae": MAE}, GRID, GRID, groups=labels[::-1])


def test_beside_pandas():
    row, frame = GRID[:, 0], GRID.to_pandas()
    assert MAE(row, row.to_series()) == MAE(row, pd.Series(row.values)) == MAE(GRID, frame) == 0
    for series in row.to_series()[::-1], row.to_series()[::-1].rename_axis(None):
        with pytest.raises(ValueError, match="'lat' coordinate and y_pred's index differ"):
            MAE(row, series)
    with pytest.raises(ValueError, match="same columns"):
        MAE(GRID, frame[[90, 0]])


def test_what_is_refused():
    refused(GRID.to_dataset(name="t"), "Dataset")
    refused(xr.DataArray(["1", "2"]), "text")
    pytest.importorskip("dask.array")
    refused(GRID[0].chunk(1), "fusedloss.dask")


def test_the_drop_ins_pair_by_position():
    from fusedloss.metrics import mean_absolute_error

    assert mean_absolute_error(GRID, GRID.T) == 1.5


@pytest.fixture
def netcdf(tmp_path):
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "data.nc", "w") as file:
        for name in "x", "y":
            file.createDimension(name, 3)
        yield file


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_netcdf_variables(netcdf):
    gappy = netcdf.createVariable("gappy", "f8", "x", fill_value=-999)
    gappy[:] = np.ma.array([1, 0, 3], mask=[0, 1, 0])
    assert MAE(gappy, [2, 2, 2], nan_policy="omit") == 1
    reads_as(gappy, [1, np.nan, 3])
    assert MAE([gappy], [[2, 2, 2]], nan_policy="omit") == 1

    a, b = (netcdf.createVariable("".join(dims), "f8", dims) for dims in (("x", "y"), ("y", "x")))
    a[:], b[:] = Y[0].values, Y[0].values.T
    for other in b, xr.DataArray(b[:], dims=("y", "x")):
        with pytest.raises(ValueError, match=r"same dimensions.* in a different order"):
            MAE(a, other)


def test_the_statistics_pair_by_name_too():
    weights = V.isel(a=0, c=0)
    plain = weights.values[None, :, None]
    found = fl.Pinball(0.3).best_constant(Y, sample_weight=weights, axis=("a", "b"))
    expected = fl.Pinball(0.3).best_constant(Y.values, sample_weight=plain, axis=(0, 1))
    np.testing.assert_array_equal(found, expected)
    assert fl.Huber.from_residuals(Y.T, P) == fl.Huber.from_residuals(Y.values, P.values)

    for score in fl.quantiles.coverage, partial(fl.quantiles.interval_score, alpha=0.2):
        found = score(Y.T, P - 0.3, (P + 0.3).T, sample_weight=weights, axis="b")
        expected = score(Y.values, P.values - 0.3, P.values + 0.3, sample_weight=plain, axis=1)
        np.testing.assert_allclose(found, expected, rtol=1e-14)
    found = fl.quantiles.crossing_rate(P, sample_weight=weights)
    assert found == fl.quantiles.crossing_rate(P.values, sample_weight=plain[..., 0])


def test_a_hidden_mask_on_groups():
    class Lazy:
        def __array__(self, dtype=None, copy=None):
            return np.ma.array([1, -999], mask=[0, 1])

    with pytest.raises(ValueError, match=r"groups\[1\] is missing"):
        fl.evaluate({"mae": MAE}, [1, 2], [1, 2], groups=Lazy())
