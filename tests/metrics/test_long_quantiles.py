"""Quantiles stay exact on columns that are too long to be sorted."""

import numpy as np
import pytest

from fusedloss import metrics

ROWS = 50_000

TARGETS = {
    "smooth": lambda rng: rng.normal(size=(ROWS, 2)) * [1, 50],
    "float32": lambda rng: rng.normal(size=(ROWS, 1)).astype(np.float32),
    "sorted": lambda rng: np.arange(ROWS)[:, None],
    "some ties": lambda rng: rng.integers(100, size=(ROWS, 1), dtype=np.uint8),
    "mostly ties": lambda rng: rng.poisson(1.0, size=(ROWS, 1)),
}
WEIGHTS = {
    "none": lambda rng: None,
    "whole": lambda rng: rng.integers(4, size=ROWS),
    "mask": lambda rng: rng.random(ROWS) < 0.5,
    "one heavy row": lambda rng: np.where(np.arange(ROWS) == 7, ROWS, 1),
    "two rows": lambda rng: np.isin(np.arange(ROWS), [3, 7]),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weight", WEIGHTS)
def test_weights_act_as_repeated_rows(target, weight):
    rng = np.random.default_rng(0)
    y_true, weights = TARGETS[target](rng), WEIGHTS[weight](rng)
    y_pred = np.zeros_like(y_true)
    repeated = np.repeat(y_true.astype(np.float64), 1 if weights is None else weights, axis=0)
    keywords = {"sample_weight": weights, "multioutput": "raw_values"}

    found = metrics.median_absolute_error(y_true, y_pred, **keywords)
    np.testing.assert_array_equal(found, np.median(abs(repeated), axis=0).astype(found.dtype))

    for alpha in (1e-6, 0.5, 0.9):
        best = np.quantile(repeated, alpha, axis=0, method="inverted_cdf")
        lost, least = (
            np.maximum(alpha * gap, (alpha - 1) * gap).mean(axis=0)
            for gap in (repeated, repeated - best)
        )
        expected = [1 - a / b if b else float(a == 0) for a, b in zip(lost, least, strict=True)]
        found = metrics.d2_pinball_score(y_true, y_pred, alpha=alpha, **keywords)
        tolerance = 1e-6 if target == "float32" else 1e-10
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("weight", [1e-20, 0.1, 1 / 3, 0.7, 1e20])
@pytest.mark.parametrize("rows", [9, 10, 50, ROWS, ROWS + 1, 1_234_566])
def test_a_weighted_median_ignores_the_scale_of_the_weights(weight, rows):
    errors, weights = np.random.default_rng(0).permutation(rows), np.full(rows, weight)
    found = metrics.median_absolute_error(errors, errors * 0, sample_weight=weights)
    assert found == (rows - 1) / 2
