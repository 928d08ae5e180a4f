"""`evaluate` agrees with the single calls, and by group with the reference."""

import math

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._pipelines._evaluate import plan_for
from pipelines.common import LOSSES, MAE, assert_same, group_by_group, sample
from table import CASES


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2), (0, 1, 2)])
def test_agrees_with_the_single_calls(axis):
    y, p = sample((900, 4, 3))
    y[5, 1, 1] = np.nan
    keywords = {"sample_weight": np.arange(900) % 4 + 1, "axis": axis, "nan_policy": "omit"}
    expected = {name: loss(y, p, **keywords) for name, loss in LOSSES.items()}
    assert_same(fl.evaluate(LOSSES, y, p, **keywords), expected)


def test_losses_share_sums_but_not_result_arrays():
    losses = {"a": fl.MSE(), "b": fl.RMSE(), "c": fl.MSE()}
    assert len(plan_for(losses).statistics) == 1
    result = fl.evaluate(losses, *sample((5, 2)), axis=0)
    assert not np.shares_memory(result["a"], result["c"])


def test_a_changed_dictionary_is_read_afresh():
    losses = dict(MAE)
    assert fl.evaluate(losses, [0], [3]) == {"mae": 3}
    losses["mae"] = fl.MSE()
    assert fl.evaluate(losses, [0], [3]) == {"mae": 9}


@pytest.mark.parametrize(
    ("losses", "error", "message"),
    [
        ([fl.MAE()], TypeError, "must map names to losses"),
        ({}, ValueError, "empty"),
        ({"mae": fl.MAE}, TypeError, r"losses\['mae'\] must be a loss"),
        ({1: fl.MAE()}, TypeError, "must be a string"),
        ({"a": fl.MAE(), "b": fl.Poisson("log")}, ValueError, "MAE.*Poisson"),
        ({"a": fl.GaussianNLL(), "b": fl.LaplaceNLL()}, ValueError, "GaussianNLL.*LaplaceNLL"),
        ({"a": fl.MAE(), "b": fl.Pinball([0.1, 0.9])}, ValueError, "MAE.*Pinball"),
    ],
)
def test_bad_losses(losses, error, message):
    with pytest.raises(error, match=message):
        fl.evaluate(losses, [1.0], [1.0])


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_loss_by_group(case, axis):
    arrays, rng = case.sample((1500, 2)), np.random.default_rng(1)
    groups, losses = rng.integers(-2, 3, 1500), {"loss": case.loss}
    keywords = {"sample_weight": rng.integers(0, 3, 1500) * 0.7, "axis": axis}
    expected = group_by_group(losses, groups, *arrays, **keywords)
    assert_same(fl.evaluate(losses, *arrays, groups=groups, **keywords), expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "ordered"), [(3, False), (90, False), (3, True), (90, True)])
def test_a_mix_of_losses_by_group(isa, count, ordered, dtype, weighted):
    y, p = (array.astype(dtype) for array in sample(20_011))
    groups = np.random.default_rng(2).integers(0, count, len(y))
    groups = np.sort(groups) if ordered else groups
    weight = (np.arange(len(y)) % 3).astype(dtype) if weighted else None
    got = fl.evaluate(LOSSES, y, p, groups=groups, sample_weight=weight)
    expected = group_by_group(LOSSES, groups, y, p, sample_weight=weight)
    assert_same(got, expected, 1e-6 if dtype == np.float32 else 1e-13)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axis", [None, 0, (0, 2), (0, -2), (0, 1, 2)])
def test_groups_with_axes(axis, order):
    y, p = (np.asarray(array, order=order) for array in sample((3000, 3, 2)))
    groups = np.arange(3000) % 4
    got = fl.evaluate(LOSSES, y, p, groups=groups, axis=axis)
    assert_same(got, group_by_group(LOSSES, groups, y, p, axis=axis))


@pytest.mark.parametrize("ordered", [False, True])
def test_long_groups_keep_their_digits(ordered):
    n = 4_000_000
    groups = np.arange(n) * 3 // n if ordered else (np.arange(n) % 1000 == 0).astype(np.int8)
    y, p = np.broadcast_to(0.0, n), np.broadcast_to(0.1, n)
    for weight in (None, np.broadcast_to(0.3, n)):
        got = fl.evaluate({"mse": fl.MSE()}, y, p, groups=groups, sample_weight=weight)
        np.testing.assert_allclose(got["mse"], 0.1**2, rtol=2e-15)


@pytest.mark.parametrize("spacing", [1, 10**12])
def test_same_bits_for_every_thread_count(set_threads, spacing):
    y, p = sample(300_000)
    groups = np.random.default_rng(3).integers(0, 700, len(y)) * spacing
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append(fl.evaluate(LOSSES, y, p, groups=groups))
    for result in results[1:]:
        assert_same(result, results[0], rtol=0)


def test_a_group_with_nothing_left_is_nan():
    y, p, groups = [np.nan, 1, 1, 1], [1, 3, 5, 9], [7, 8, 9, 9]
    got = fl.evaluate(LOSSES, y, p, groups=groups, sample_weight=[1, 0, 1, 1], nan_policy="omit")
    assert got.pop("group").tolist() == [7, 8, 9]
    assert all(np.isnan(value[:2]).all() for value in got.values())
    assert got["mae"][2] == 6


def test_non_finite_values_stay_in_their_group():
    p = np.tile([1.0, 2.0, 3.0], 1000)
    p[[300, 301]] = np.nan, np.inf
    got = fl.evaluate(MAE, np.zeros(3000), p, groups=np.arange(3000) % 3, nan_policy="propagate")
    np.testing.assert_array_equal(got["mae"], [np.nan, math.inf, 3])


def test_no_rows_give_no_groups():
    got = fl.evaluate(LOSSES, np.empty((0, 3)), np.empty((0, 3)), groups=[], axis=0)
    assert got.pop("group").shape == (0,)
    assert {value.shape for value in got.values()} == {(0, 3)}


def test_rows_without_columns_keep_their_groups():
    got = fl.evaluate(MAE, np.empty((3, 0)), np.empty((3, 0)), groups=[4, 2, 4])
    assert_same(got, {"group": np.array([2, 4]), "mae": np.full(2, np.nan)})


def test_errors_by_group():
    y, p = np.ones((2, 5000, 2))
    groups = np.arange(5000) % 7
    with pytest.raises(ValueError, match="another name"):
        fl.evaluate({"group": fl.MAE()}, y, p, groups=groups)
    assert fl.evaluate({"group": fl.MAE()}, y, p) == {"group": 0}
    with pytest.raises(ValueError, match="axis must be None or include 0"):
        fl.evaluate(MAE, y, p, groups=groups, axis=1)
    with pytest.raises(ValueError, match=r"groups has shape \(1,\).*\(5000, 2\)"):
        fl.evaluate(MAE, y, p, groups=[1])
    p[4099, 1] = -1
    with pytest.raises(ValueError, match=r"y_pred\[4099, 1\] is -1.0, but Poisson"):
        fl.evaluate(MAE | {"poisson": fl.Poisson()}, y, p, groups=groups)
