"""`undefined="nan"` spoils only the cells in which a loss has no value."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusedloss as fl
from table import CASES

LOSSES = {"mape": fl.MAPE(), "mae": fl.MAE(), "poisson": fl.Poisson(), "wape": fl.WAPE()}


def scores(losses, *arrays, **keywords):
    return fl.evaluate(losses, *arrays, undefined="nan", **keywords)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("share", [0.0005, 0.3])
def test_only_the_cells_that_meet_such_a_value_are_nan(share, shuffled, dtype):
    rng = np.random.default_rng(0)
    y, a, b = rng.uniform(1, 2, (3, 20_000)).astype(dtype)
    groups = rng.permutation(len(y)) // 4 if shuffled else np.arange(len(y)) // 4
    zero, negative = rng.random((2, len(y))) < share
    y[zero] = 0
    found = scores(LOSSES, y, {"a": a, "b": np.where(negative, -b, b)}, groups=groups)

    count = lambda marked: np.bincount(groups, marked)  # noqa: E731
    spoilt = {
        "mape": [count(zero) > 0] * 2,
        "mae": [count(zero) < 0] * 2,
        "poisson": [count(zero) < 0, count(negative) > 0],
        "wape": [count(zero) == 4] * 2,
    }
    for name, loss in LOSSES.items():
        for place, p in enumerate((a, np.where(negative, -b, b))):
            own = found[name][place::2]
            assert_array_equal(np.isnan(own), spoilt[name][place])
            rows = ~spoilt[name][place][groups]
            rest = fl.evaluate({name: loss}, y[rows], p[rows], groups=groups[rows])[name]
            assert_allclose(own[~np.isnan(own)], rest, rtol=1e-4 if dtype is np.float32 else 1e-12)


@pytest.mark.parametrize("loss", [case.loss for case in CASES], ids=repr)
def test_a_loss_is_nan_exactly_where_it_would_raise(loss):
    described = loss._description
    values = [-2.0, -1.0, 0.0, 0.5, 3.0]
    grid = np.meshgrid(*[values] * (1 + len(described.predicted)))
    y, *predicted = (each.ravel() for each in grid)
    if described.heads:
        predicted = [np.repeat(each[:, None], described.heads, 1) for each in predicted]
    found = scores({"it": loss}, y, *predicted, groups=np.arange(len(y)))["it"]
    for i, value in enumerate(found):
        try:
            expected = loss(y[i : i + 1], *(each[i : i + 1] for each in predicted))
        except ValueError:
            expected = np.nan
        assert_allclose(value, expected, rtol=1e-12)


def test_columns_are_spared_and_whole_results_are_nan():
    y, p = np.array([[1.0, 0.0], [2.0, 0.0]]), np.full((2, 2), 2.0)
    by_column = scores(LOSSES, y, p, axis=0)
    assert_array_equal(by_column["mape"], [50, np.nan])
    assert_array_equal(np.isnan(by_column["wape"]), [False, True])
    whole = scores(LOSSES | {"r2": fl.R2()}, y[:, 1], p[:, 1])
    assert [name for name in whole if np.isnan(whole[name])] == ["mape", "wape", "r2"]


def test_sums_and_formulas_are_spared_too():
    losses = {"sum": fl.MAE() + fl.MAPE(), "root": fl.Custom(lambda y, p: np.sqrt(p) + y)}
    found = scores(losses, [0, 1, 1], [4, -1, 1], groups=[0, 1, 2])
    assert_array_equal(found["sum"], [np.nan, 202, 0])
    assert_array_equal(found["root"], [2, np.nan, 2])


def test_infinities_without_a_limit_are_undefined():
    found = scores(
        {"bias": fl.Bias()}, [np.inf, 0, 0, 0], [np.inf, np.inf, -np.inf, 1], groups=[0, 1, 1, 2]
    )
    assert_array_equal(found["bias"], [np.nan, np.nan, 1])
    assert np.isnan(scores({"bias": fl.Bias()}, [0, 0], [np.inf, -np.inf])["bias"])


def test_an_element_that_is_left_out_spoils_nothing():
    losses = {"mape": fl.MAPE()}
    found = scores(losses, [0, 1, 0], [1, 2, 1], groups=[0, 0, 1], sample_weight=[0, 1, 1])
    assert_array_equal(found["mape"], [100, np.nan])
    found = scores(losses, [0, 1, 0], [np.nan, 2, 1], groups=[0, 0, 1], nan_policy="omit_any")
    assert_array_equal(found["mape"], [100, np.nan])


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_missing_values_and_bad_weights_are_still_refused(nan_policy):
    y, ones = np.zeros(3000), np.ones(3000)
    odd = lambda value: np.where(np.arange(3000) == 2500, value, 1)  # noqa: E731
    with pytest.raises(fl.InputError, match=r"y_pred\[2500\] is NaN"):
        scores({"mape": fl.MAPE()}, y, odd(np.nan), nan_policy=nan_policy)
    for weight in (-1, np.inf, np.nan):
        with pytest.raises(fl.InputError, match=r"sample_weight\[2500\]"):
            scores({"mape": fl.MAPE()}, y, ones, sample_weight=odd(weight), nan_policy=nan_policy)


def test_it_survives_merging_and_storing():
    first, second = (fl.Accumulator(LOSSES, undefined="nan") for _ in range(2))
    first.update([0, 1], [1, 2], groups=[0, 1])
    second.update([1, 1], [2, 2], groups=[0, 1])
    second.merge(fl.Accumulator.from_dict(json.loads(json.dumps(first.to_dict()))))
    assert_array_equal(second.result()["mape"], [np.nan, 100])
    assert_array_equal(second.result()["mae"], [1, 1])
