"""The two scores that have reducers of their own."""

import json
from fractions import Fraction

import numpy as np
import pytest

import fusedloss as fl
from core.checks import each_dtype

NAN, INF = np.nan, np.inf
CORRELATION, COUNT = fl.Correlation(), fl.Count()


def pair(shape):
    y, noise = np.random.default_rng(0).normal(size=(2, *shape))
    return y, noise - 0.6 * y


def exact_correlation(y, p):
    y, p = (np.array(list(map(Fraction, each.tolist()))) for each in (y, p))
    y, p = y - y.sum() / len(y), p - p.sum() / len(p)
    return (1 if y @ p > 0 else -1) * float((y @ p) ** 2 / (y @ y) / (p @ p)) ** 0.5


def test_correlation_against_scipy(isa):
    stats = pytest.importorskip("scipy.stats")
    y, p = pair((3000, 3))
    columns = [stats.pearsonr(y[:, j], p[:, j])[0] for j in range(3)]
    np.testing.assert_allclose(CORRELATION(y, p, axis=0), columns, 1e-14)
    assert CORRELATION(y, p) == pytest.approx(np.mean(columns), 1e-14)
    repeats = np.arange(3000) % 4
    expected = stats.pearsonr(y[:, 0].repeat(repeats), p[:, 0].repeat(repeats))[0]
    y[repeats == 0], p[repeats == 0] = INF, NAN
    assert CORRELATION(y[:, 0], p[:, 0], sample_weight=repeats) == pytest.approx(expected, 1e-14)


@pytest.mark.parametrize(
    ("dtype", "offsets", "units"),
    [
        ("f8", (1e15, -3e12), (1, 1)),
        ("f4", (1e6, 0), (1, 1e-30)),
        ("f8", (0, 1e9), (1e-140, 1e140)),
    ],
)
def test_no_offset_or_unit_costs_the_correlation_digits(dtype, offsets, units, isa):
    y, p = (
        ((a + b) * c).astype(dtype) for a, b, c in zip(pair((1500,)), offsets, units, strict=True)
    )
    expected = pytest.approx(exact_correlation(y, p), 1e-14)
    assert CORRELATION(y, p) == expected
    total = fl.Accumulator({"r": CORRELATION})
    for rows in np.split(np.arange(1500), [1, 2, 40, 1100]):
        part = fl.Accumulator({"r": CORRELATION}).update(y[rows], p[rows])
        total.merge(fl.Accumulator.from_dict(json.loads(json.dumps(part.to_dict()))))
    assert total.result()["r"] == expected
    for groups in np.arange(1500) % 3, np.arange(1500) // 500:
        found = fl.evaluate({"r": CORRELATION}, y, p, groups=groups)["r"]
        expected = [exact_correlation(y[groups == g], p[groups == g]) for g in range(3)]
        np.testing.assert_allclose(found, expected, 1e-14)


@pytest.mark.parametrize("units", [(1e200, 1e200), (1e-200, 1e-200), (1e300, 1e-300)])
def test_correlation_where_squares_leave_float64(units, isa):
    y, p = pair((300,))
    found = fl.evaluate({"r": CORRELATION, "n": COUNT}, y * units[0], p * units[1])
    assert found == {"r": pytest.approx(CORRELATION(y, p), 1e-14), "n": 300}


@each_dtype
def test_a_straight_line_is_never_beyond_one(dtype, isa):
    y = pair((50, 400))[0].astype(dtype)
    np.testing.assert_array_equal([CORRELATION(y, y, axis=0), -CORRELATION(y, -y, axis=0)], 1)
    assert CORRELATION(y, 3 * y + 1, axis=0).max() == 1


@pytest.mark.parametrize(("which", "name"), [(0, "target"), (1, "prediction")])
def test_a_constant_column_is_named(which, name):
    arrays = pair((9, 3))
    arrays[which][:, 1] = 0.1
    message = f"Correlation is a mean of nothing here: the {name} is constant in column 1"
    with pytest.raises(ValueError, match=message):
        CORRELATION(*arrays)
    with pytest.raises(ValueError, match=message):
        fl.Accumulator({"r": CORRELATION}).update(*arrays).result()
    assert np.isnan(CORRELATION(*arrays, axis=0)).tolist() == [False, True, False]
    arrays[which][2, 0] = -INF
    with pytest.raises(fl.InputError, match=rf"\[2, 0\].*a finite {name}"):
        CORRELATION(*arrays)


@each_dtype
@pytest.mark.parametrize("shape", [(5000,), (700, 3), (300, 40)])
def test_count_is_of_the_targets_that_have_weight(shape, dtype, isa):
    y, p = (each.astype(dtype) for each in pair(shape))
    weights = np.maximum(p, 0)
    y[y > 1], p[p < -1] = NAN, NAN
    counted = (weights > 0) & ~np.isnan(y)
    for axis in None, 0, -1:
        found = COUNT(y, p, sample_weight=weights, nan_policy="omit", axis=axis)
        np.testing.assert_array_equal(found, counted.sum(axis))
        assert fl.validate(COUNT, y, p, sample_weight=weights, nan_policy="omit", axis=axis).ok


def test_a_count_of_nothing_is_zero():
    assert COUNT([], []) == COUNT([1], [1], sample_weight=[0]) == 0
    assert COUNT(np.empty((0, 2)), np.empty((0, 2)), axis=0).tolist() == [0, 0]
    assert fl.Accumulator({"n": COUNT}).update([NAN], [1], sample_weight=[0]).result() == {"n": 0}


def test_count_follows_the_nan_policy_and_takes_infinities():
    assert COUNT([INF, 1], [INF, -INF]) == COUNT([INF, 1], [[INF, 0], [1, -INF]]) == 2
    assert np.isnan(COUNT([1, 2], [NAN, 1], nan_policy="propagate"))
    with pytest.raises(fl.InputError, match=r"y_pred\[1, 2\]"):
        COUNT([1, 2], [[1, 1, 1], [1, 1, NAN]])


@pytest.mark.parametrize(
    ("other", "last_axis"),
    [
        (fl.Poisson(link="log"), ()),
        (fl.Pinball([0.1, 0.5, 0.9]), (3,)),
        (fl.Coverage(), (2,)),
        (fl.EnsembleCRPS(), (7,)),
    ],
    ids=repr,
)
def test_count_goes_beside_anything(other, last_axis, isa):
    y, p = abs(pair((2000,))[0]), pair((2000, *last_axis))[1]
    y[::4] = NAN
    losses, omit = {"n": COUNT, "other": other}, {"nan_policy": "omit"}
    expected = {"n": 1500, "other": pytest.approx(other(y, p, **omit))}
    assert fl.evaluate(losses, y, p, **omit) == expected
    assert COUNT(y, p, **omit) == 1500
    np.testing.assert_array_equal(fl.evaluate(losses, y, p, axis=0, **omit)["n"], 1500)
    by_group = fl.evaluate(losses, y, p, groups=np.arange(2000) % 4, **omit)
    assert by_group["n"].tolist() == [0, 500, 500, 500]
    total = fl.Accumulator(losses, **omit).update(y[:9], p[:9]).update(y[9:], p[9:])
    assert fl.Accumulator.from_dict(json.loads(json.dumps(total.to_dict()))).result() == expected
