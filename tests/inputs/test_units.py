"""Quantities must share a unit, and nothing is converted."""

import numpy as np
import pytest

import fusedloss as fl
from inputs.checks import address, reads_as

MAE = fl.MAE()


@pytest.fixture(scope="module", params=["astropy.units", "pint", "unyt"])
def quantity(request):
    """Makes a quantity from numbers and the text of a unit."""
    library = pytest.importorskip(request.param)
    make = library.unyt_array if request.param == "unyt" else library.Quantity
    return lambda numbers, unit: make(np.asarray(numbers, float), unit)


def test_a_quantity_is_read_in_place(quantity):
    numbers = np.array([1.0, 2])
    reads_as(quantity(numbers, "km"), numbers)
    if not type(quantity(numbers, "km")).__module__.startswith("astropy"):  # It copies when made.
        assert address(quantity(numbers, "km")) == numbers.ctypes.data


@pytest.mark.parametrize(
    "score",
    [
        MAE,
        MAE.value_and_grad,
        fl.Huber.from_residuals,
        lambda y, p: fl.evaluate({"mae": MAE}, y, p, groups=[0, 1]),
        lambda y, p: fl.Accumulator({"mae": MAE}).update(y, p),
        lambda y, p: fl.reference.value(MAE, y, p),
        lambda y, p: fl.quantiles.coverage(y, y, p),
        lambda y, p: fl.quantiles.interval_score(y, y, p, 0.1),
    ],
)
def test_units_that_differ(quantity, score):
    with pytest.raises(ValueError, match=r"y_true is in (km|kilometer) and \w+ is in (m|meter),"):
        score(quantity([1, 2], "km"), quantity([1000, 2000], "m"))


def test_plain_arrays_and_weights_are_not_compared(quantity):
    y = quantity([1, 2], "km")
    assert MAE(y, quantity([2, 3], "km"), sample_weight=quantity([1, 1], "s")) == 1
    assert MAE(y, [2, 3]) == MAE(np.array([2, 3]), y) == 1


def test_one_unit_by_two_names(quantity):
    assert MAE(quantity([1], "N"), quantity([2], "kg*m/s**2")) == 1


@pytest.mark.parametrize(
    ("loss", "right", "wrong"),
    [
        (fl.GaussianNLL(), "km**2", "km"),
        (fl.GaussianNLL(), "km**2", "m**2"),
        (fl.LaplaceNLL(), "km", "km**2"),
        (fl.GaussianCRPS(), "km", "m"),
        (fl.GaussianNLL("log"), "", "m**2"),
        (fl.GammaNLL(), "", "km"),
    ],
)
def test_the_unit_of_a_spread(quantity, loss, right, wrong):
    y = quantity([1, 2], "km")
    assert loss(y, y, quantity([3, 3], right)) == loss([1, 2], [1, 2], 3)
    for y_true in y, [1, 2]:
        with pytest.raises(ValueError, match="nothing is converted"):
            loss(y_true, y, quantity([3, 3], wrong))


def test_a_logarithm_has_no_unit(quantity):
    loss, y = fl.Poisson("log"), quantity([1, 2], "kg")
    assert loss(y, quantity([0, 1], "")) == loss([1, 2], [0, 1])
    with pytest.raises(ValueError, match="needs no unit"):
        loss(y, quantity([0, 1], "g"))


def test_lists_of_quantities(quantity):
    km, m = quantity([1], "km"), quantity([1000], "m")
    assert MAE([km, None], [km, km], nan_policy="omit") == 0
    with pytest.raises(ValueError, match="nothing is converted"):
        MAE([None, km], [m, m], nan_policy="omit")
    with pytest.raises(ValueError, match="y_true mixes"):
        MAE([km, m], [1, 1])


def test_temperatures_and_their_differences():
    quantity = pytest.importorskip("pint").Quantity
    y = quantity(np.array([20.0]), "degC")
    assert fl.LaplaceNLL()(y, y, quantity(0.5, "delta_degC")) == 0
    assert fl.GaussianNLL()(y, y, quantity(1, "delta_degC**2")) == fl.GaussianNLL()(0, 0, 1)
    with pytest.raises(ValueError, match="degree_Celsius and y_pred is in kelvin"):
        MAE(y, y.to("K"))


def test_pint_inside_other_containers():
    pint, pd, xr = map(pytest.importorskip, ("pint", "pandas", "xarray"))
    pytest.importorskip("pint_pandas")
    containers = [
        lambda unit: xr.DataArray(pint.Quantity([1.0, 2], unit)),
        lambda unit: pd.Series([1.0, 2], dtype=f"pint[{unit}]"),
        lambda unit: pd.Series([1.0, 2], dtype=f"pint[{unit}]").to_frame(),
    ]
    for make in containers:
        assert MAE(make("km"), make("km")) == 0
        with pytest.raises(ValueError, match="kilometer and y_pred is in meter"):
            MAE(make("km"), make("m"))
    reads_as(pd.Series([1.0, None], dtype="pint[m]"), [1, np.nan])


def test_masks_under_units():
    units = pytest.importorskip("astropy.units")
    from astropy.nddata import NDDataArray
    from astropy.table import MaskedColumn
    from astropy.utils.masked import Masked

    values, mask = np.array([1.0, -999, 3]), np.array([False, True, False])
    for given in (
        Masked(values * units.km, mask),
        MaskedColumn(values, mask=mask, unit="km"),
        NDDataArray(values, mask=mask, unit="km"),
        pytest.importorskip("pint").Quantity(np.ma.array(values, mask=mask), "km"),
    ):
        reads_as(given, [1, np.nan, 3])
        with pytest.raises(ValueError, match="nothing is converted"):
            MAE(given, values * units.m, nan_policy="omit")
