"""Scores, and the other results that are a ratio of sums."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_matches_reference, each, each_dtype
from table import CASES

explained = pytest.mark.parametrize("score", [fl.R2(), fl.ExplainedVariance()], ids=repr)


def test_known_values(isa):
    y, p = [1, 2, 3, 6], [2, 2, 5, 5]
    assert fl.R2()(y, p) == pytest.approx(1 - 6 / 14)
    assert fl.ExplainedVariance()(y, p) == pytest.approx(1 - 5 / 14)
    assert fl.Bias()(y, p) == 0.5
    assert fl.MaxError()(p, y) == 2
    assert fl.WAPE()(y, p) == pytest.approx(100 / 3)


def test_max_error_takes_weights_as_a_mask(isa):
    assert fl.MaxError()([0, 0, 0], [9, -4, 1], sample_weight=[0, 1e-300, 100]) == 4


@each([case for case in CASES if case.is_score])
def test_a_score_has_no_gradient(case):
    for call in ("value_and_grad", "value_grad_hess"):
        with pytest.raises(TypeError, match="gradient"):
            getattr(case.loss, call)(*case.sample(3))
        with pytest.raises(TypeError, match="gradient"):
            getattr(fl.reference, call)(case.loss, *case.sample(3))


@explained
def test_each_column_has_its_own_mean(score, isa):
    y, noise = np.random.default_rng(0).normal(size=(2, 100, 3))
    y = y * [1, 2, 50] + [0, 1000, -7]
    columns = [score(y[:, j], y[:, j] + noise[:, j]) for j in range(3)]
    np.testing.assert_allclose(score(y, y + noise, axis=0), columns, rtol=1e-13)
    assert score(y, y + noise) == pytest.approx(np.mean(columns), rel=1e-13)


@explained
@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float64, 1e9), (np.float64, 1e15), (np.float32, 1e6)]
)
@pytest.mark.parametrize(
    ("shape", "axis"), [((50_001,), None), ((9001, 3), 0), ((3, 9001), 1), ((9, 2100), 0)]
)
def test_a_large_offset(score, dtype, offset, shape, axis, isa):
    rng = np.random.default_rng(0)
    y, p = rng.integers(-8, 9, (2, *shape)) / 8
    tolerance = 1e-6 if dtype == np.float32 else 1e-14
    for weights in (None, rng.uniform(0.5, 1, shape).astype(dtype)):
        keywords = {"axis": axis, "sample_weight": weights}
        got = score((y + offset).astype(dtype), (p + offset).astype(dtype), **keywords)
        expected = fl.reference.value(score, y, p, **keywords)
        np.testing.assert_allclose(1 - got, 1 - expected, rtol=tolerance)


def test_explained_variance_ignores_a_large_bias(isa):
    y, p = np.random.default_rng(0).integers(-8, 9, (2, 20_001)) / 8
    assert fl.ExplainedVariance()(y, p + 1e9) == pytest.approx(
        fl.ExplainedVariance()(y, p), rel=1e-13
    )


@explained
@each_dtype
@pytest.mark.parametrize("weight", [0, 1e-20])
@pytest.mark.parametrize("where", [0, 2048, -1])
def test_an_outlier_of_little_weight_is_no_centre(score, weight, where, dtype, isa):
    y, p, w = np.random.default_rng(0).uniform(1, 2, (3, 5000)).astype(dtype)
    y[where], w[where] = 1e8, weight
    assert_matches_reference(score, y, p, sample_weight=w)


@explained
@each_dtype
@pytest.mark.parametrize("rows", [1, 3, 10_001])
def test_a_constant_target_is_a_mean_of_nothing(score, rows, dtype, isa):
    y, p, w = np.random.default_rng(0).uniform(1, 2, (3, rows, 2)).astype(dtype)
    y[:, 1] = 0.1
    for weights in (None, w):
        with pytest.raises(ValueError, match="constant"):
            score(y, p, sample_weight=weights)
        assert np.isnan(score(y, p, sample_weight=weights, axis=0)).tolist() == [rows == 1, True]


def test_wape_of_zeros_is_a_mean_of_nothing(isa):
    with pytest.raises(ValueError, match="nothing"):
        fl.WAPE()([0, 0], [1, 2])
    value, grad = fl.WAPE().value_and_grad([[0, 1], [0, 3]], [[1, 2], [1, 2]], axis=0)
    np.testing.assert_array_equal(value, [np.nan, 50])
    assert grad.tolist() == [[0, 25], [0, -25]]
