"""`fl.quantiles` against its definitions."""

import numpy as np
import pytest

import fusedloss as fl
from fusedloss.quantiles import coverage, crossing_rate, interval_score, uncross

NAN, INF = np.nan, np.inf
RNG = np.random.default_rng(0)
Y = RNG.normal(size=(500, 3))
LOWER, UPPER = RNG.normal(-1, 1, Y.shape), RNG.normal(1, 1, Y.shape)  # Some of them cross.


def score(y_true, lower, upper, **keywords):
    return interval_score(y_true, lower, upper, 0.2, **keywords)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("weights", [None, RNG.random(500), RNG.random(Y.shape)])
def test_definitions(axis, weights):
    full = np.ones(Y.shape) * (1 if weights is None else weights.reshape(500, -1))
    winkler = UPPER - LOWER + 10 * (np.maximum(LOWER - Y, 0) + np.maximum(Y - UPPER, 0))
    for function, terms in (coverage, (Y >= LOWER) & (Y <= UPPER)), (score, winkler):
        found = function(Y, LOWER, UPPER, sample_weight=weights, axis=axis)
        np.testing.assert_allclose(found, np.average(terms, axis, full), rtol=1e-13)
        assert isinstance(found, float if axis is None else np.ndarray)


def test_ends_are_included_and_may_be_infinite():
    assert fl.quantiles.coverage([1, 2, 3, 4], [1, 0, -INF, 5], [[5], [2], [INF], [INF]]) == 0.75
    assert score([1], [-INF], [2]) == INF


def test_narrow_types_neither_wrap_nor_round():
    assert score(*np.array([[200], [0], [10]], np.uint8)) == pytest.approx(1910)
    assert coverage([1e9 + 1], np.zeros(1, np.float32), np.full(1, 1e9, np.float32)) == 0


@pytest.mark.parametrize("function", [coverage, score])
def test_missing_values(function):
    y, lower, upper = [0, 9, NAN], [-1, -1, NAN], [1, 1, 1]
    expected = function(y[:2], lower[:2], upper[:2])
    assert function(y, lower, upper, nan_policy="omit") == expected
    assert function(y, lower, upper, sample_weight=[1, 1, 0]) == expected
    assert function(np.ma.masked_equal([0, 9, 5], 5), lower, upper, nan_policy="omit") == expected
    assert np.isnan(function([0, 9, 0], lower, upper, nan_policy="propagate"))
    with pytest.raises(ValueError, match=r"y_true\[2\]"):
        function(y, upper, upper)
    with pytest.raises(ValueError, match=r"upper\[2\]"):
        function([0, 9, 0], upper, lower, nan_policy="omit")


@pytest.mark.parametrize("function", [coverage, score])
def test_bad_arguments_are_named(function):
    with pytest.raises(ValueError, match=r"lower has shape \(2,\)"):
        function([1, 2, 3], [1, 2], [1, 2, 3])
    with pytest.raises(TypeError, match="upper"):
        function([1], [1], ["a"])
    with pytest.raises(ValueError, match="sample_weight"):
        function([1], [1], [1], sample_weight=[-1])
    with pytest.raises(ValueError, match=r"nothing|empty"):
        function([], [], [])


@pytest.mark.parametrize("function", [coverage, score])
def test_labels_must_agree(function):
    ends = pytest.importorskip("pandas").Series([1.0, 2.0])
    with pytest.raises(ValueError, match="index"):
        function([1, 2], ends, ends[::-1])


@pytest.mark.parametrize("alpha", [0, 1, 90, NAN, None])
def test_alpha_is_a_share(alpha):
    with pytest.raises(ValueError, match="alpha"):
        interval_score([1], [0], [2], alpha)


@pytest.mark.parametrize("shape", [(3,), (40, 1), (30_000, 3), (20, 5, 4)])
@pytest.mark.parametrize("spacing", [0, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_crossing_rate_and_uncross(shape, spacing, dtype):
    heads = np.random.default_rng(1).normal(spacing * np.arange(shape[-1]), size=shape)
    heads = np.asfortranarray(heads, dtype)
    heads.flags.writeable = False
    assert crossing_rate(heads) == pytest.approx((np.diff(heads) < 0).any(axis=-1).mean(), 1e-14)
    np.testing.assert_array_equal(uncross(heads), np.sort(heads), strict=True)
    assert crossing_rate(uncross(heads)) == 0


def test_uncross_keeps_narrow_floats_narrow():
    assert uncross(np.ma.array([2, 1], np.float32)).dtype == np.float32
    assert uncross(np.int16([2, 1])).dtype == np.float64
    torch = pytest.importorskip("torch")
    assert uncross(torch.tensor([2, 1], dtype=torch.bfloat16)).dtype == np.float32


def test_ties_and_unsigned_heads():
    heads = np.array([[1, 1, 2], [2, 1, 3]], np.uint8)
    assert crossing_rate(heads) == 0.5
    assert crossing_rate(heads, sample_weight=[1, 3]) == 0.75


def test_missing_heads():
    heads = [[2, 1], [NAN, 0], [0, 1]]
    for function in crossing_rate, uncross:
        with pytest.raises(ValueError, match=r"heads\[1, 0\]"):
            function(heads)
        with pytest.raises(ValueError, match="last axis"):
            function(1.0)
    assert crossing_rate(heads, nan_policy="omit") == 0.5
    assert crossing_rate(heads, sample_weight=[1, 0, 1]) == 0.5
    assert np.isnan(crossing_rate(heads, nan_policy="propagate"))
    np.testing.assert_equal(uncross(heads, nan_policy="propagate"), [[1, 2], [NAN, NAN], [0, 1]])


def test_sums_that_leave_float64():
    y, lower, upper = np.array([[0, 0, 0, 1.7], [-1.5] * 4, [1.5] * 4]) * 1e308
    assert coverage(y, lower, upper) == 0.75
    assert crossing_rate(np.c_[upper, y]) == 0.75
    np.testing.assert_array_equal(uncross(np.c_[upper, lower]), np.c_[lower, upper])
    for axis in None, 0:
        with pytest.raises(ValueError, match="float64"):
            score(y[:, None], lower[:, None], upper[:, None], axis=axis)
    for unit in 1e-200, 1e200:
        found = score(unit * Y, unit * LOWER, unit * UPPER)
        assert found / unit == pytest.approx(score(Y, LOWER, UPPER), rel=1e-13)
