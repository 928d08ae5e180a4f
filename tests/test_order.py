"""Weighted quantiles against sorting with exact integer weights."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from fusedloss._numerics._order import median, quantile_bounds, quantiles

LEVELS = [0.5, 0.1, 0.75, 0.9, 0.001, 0.0, 1.0]


def exact_bounds(values, counts, level):
    order = np.argsort(values[counts > 0])
    ordered, running = values[counts > 0][order], np.cumsum(counts[counts > 0][order])
    share = Fraction(str(level))
    running, target = running * share.denominator, running[-1] * share.numerator
    upper = min(np.searchsorted(running, target, "right"), len(ordered) - 1)
    return ordered[np.searchsorted(running, target)], ordered[upper]


VALUES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "sorted": lambda rng, n: np.arange(n, dtype=np.float32),
    "tied": lambda rng, n: rng.integers(3, size=n, dtype=np.uint8),
    "constant": lambda rng, n: np.ones(n, bool),
}
COUNTS = {
    "equal": lambda rng, n: np.ones(n, int),
    "small": lambda rng, n: rng.integers(4, size=n) + (np.arange(n) == 0),
    "heavy": lambda rng, n: np.minimum(rng.pareto(0.6, n), 1e9).astype(int) + 1,
    "sparse": lambda rng, n: np.isin(np.arange(n), [0, n - 1]).astype(int),
}


@pytest.mark.parametrize("n", [1, 2, 7, 40, 1000, 60_000])
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("counts", [None, *COUNTS])
def test_bounds_are_exact(n, values, counts):
    rng = np.random.default_rng(n)
    data, repeats = VALUES[values](rng, n), COUNTS[counts or "equal"](rng, n)
    expected = np.transpose([exact_bounds(data, repeats, level) for level in LEVELS])
    for weights in [repeats, 0.1 * repeats] if counts else [None]:
        np.testing.assert_array_equal(quantile_bounds(data, LEVELS, weights), expected)


@pytest.mark.parametrize("weights", [None, np.full(200, 0.3)])
def test_rows_and_many_levels_match_numpy(weights):
    values = np.random.default_rng(0).normal(size=(2, 3, 200))
    before = values.copy()
    levels = np.arange(1, 32) / 32
    expected = np.quantile(values, levels, axis=-1, method="averaged_inverted_cdf")
    np.testing.assert_allclose(
        quantiles(values, levels, weights), np.moveaxis(expected, 0, -1), atol=1e-15
    )
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize("n", [10, 100_000])
def test_nan_of_weight_zero_is_left_out(n):
    values = np.random.default_rng(1).normal(size=n)
    values[::3] = np.nan
    assert median(values, ~np.isnan(values)) == np.nanmedian(values)


def test_midpoint_does_not_overflow():
    assert median(np.array([1.5e308, 1.7e308])) == 1.6e308


def test_the_working_copy_is_freed_on_return():
    values = np.arange(1e6)
    tracemalloc.start()
    median(values)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < values.nbytes / 2


@pytest.mark.parametrize("weight", [0.1, 0.3, 1 / 3, 0.7, np.exp(-700), 5e-324, 1e305])
@pytest.mark.parametrize("n", [10, 16_000, 1_234_566])
def test_equal_weights_of_any_size_split_evenly(n, weight):
    assert median(np.arange(n, dtype=float), np.full(n, weight)) == (n - 1) / 2
