"""Data and weights at the ends of float64's range, and integers beyond its digits."""

import numpy as np
import pytest

from fusedloss import metrics

Y, P = np.array([1.0, 2.0, 4.0, 3.0]), np.array([1.5, 2.0, 3.0, 0.5])
# By how many powers of the data's scale each metric grows.
DEGREES = [
    ("mean_absolute_error", {}, 1),
    ("root_mean_squared_error", {}, 1),
    ("mean_pinball_loss", {"alpha": 1}, 1),
    ("median_absolute_error", {}, 1),
    ("mean_poisson_deviance", {}, 1),
    ("r2_score", {}, 0),
    ("explained_variance_score", {}, 0),
    ("d2_absolute_error_score", {}, 0),
    ("d2_pinball_score", {"alpha": 0.3}, 0),
    *(("d2_tweedie_score", {"power": power}, 0) for power in (-1, 0, 1, 2, 4)),
]


def close(expected):
    return pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(("name", "keywords", "degree"), DEGREES)
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-600, 2.0**600, 2.0**1021])
def test_the_scale_of_the_data(name, keywords, degree, scale):
    y, p, metric = np.tile(Y, 5), np.tile(P, 5), getattr(metrics, name)
    expected = metric(y, p, **keywords) * scale**degree
    assert metric(y * scale, p * scale, **keywords) == close(expected)


@pytest.mark.parametrize(("name", "keywords", "_"), DEGREES)
@pytest.mark.parametrize("size", [2.0**-1070, 2.0**1022])
def test_the_unit_of_the_weights(name, keywords, _, size):
    metric, weights = getattr(metrics, name), np.array([1.0, 0.0, 3.0, 2.0])
    expected = metric(Y / 7, P / 7, sample_weight=weights, **keywords)
    assert metric(Y / 7, P / 7, sample_weight=weights * size, **keywords) == close(expected)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**511, 2.0**600])
def test_outputs_weighted_by_their_variance(scale):
    y, p = np.stack([Y, 1.5 * P, 0 * Y], axis=1), np.stack([P, Y, P], axis=1)
    expected = metrics.r2_score(y, p, multioutput="variance_weighted")
    assert metrics.r2_score(y * scale, p * scale, multioutput="variance_weighted") == close(
        expected
    )


@pytest.mark.parametrize("metric", [metrics.r2_score, metrics.explained_variance_score])
@pytest.mark.parametrize("tiny", [1e-155, 1e-200])
def test_an_output_of_little_variance_whose_own_score_overflows(metric, tiny):
    y, p = np.array([[-2, -tiny], [2, tiny]]), np.array([[-2, 1], [2, -1]])
    assert metric(y, p, multioutput="variance_weighted") == close(0.75)


def test_sums_over_the_outputs():
    y, p = np.zeros((1, 2)), np.full((1, 2), 1e308)
    assert metrics.mean_absolute_error(y, p) == 1e308
    assert metrics.mean_absolute_error(y, p, multioutput=[1e308, 1e308]) == 1e308


def test_a_fraction_whose_percentage_overflows():
    assert metrics.mean_absolute_percentage_error([1, 1], [1e307, 3e307]) == close(2e307)


def test_a_tiny_error_is_no_perfect_fit():
    assert metrics.r2_score([0, 0], [0, 1e-200]) == 0
    assert metrics.root_mean_squared_log_error([0], [1e-200]) == close(1e-200)


def test_bad_values_are_still_refused():
    with pytest.raises(ValueError, match=r"y_pred\[1\] is inf"):
        metrics.root_mean_squared_error([0, 0], [1e200, np.inf])
    with pytest.raises(ValueError, match=r"y_pred\[0\] is -inf"):
        metrics.d2_tweedie_score([1, 2], [-np.inf, np.inf])


@pytest.mark.parametrize("metric", [metrics.max_error, metrics.median_absolute_error])
@pytest.mark.parametrize(
    ("y", "p", "expected"),
    [
        (np.int64([17 * 10**17]), np.int64([17 * 10**17 + 100]), 100),
        ([-(2**53) - 1], [-(2**53)], 1),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 4]), 3),
        (np.array([2**62 + 5], ">i8"), np.array([2**62], ">i8"), 5),
        (np.int64([-(2**63)]), np.int64([2**63 - 1]), 2.0**64),
    ],
)
def test_large_integers_are_subtracted_exactly(metric, y, p, expected):
    assert metric(y, p) == expected
