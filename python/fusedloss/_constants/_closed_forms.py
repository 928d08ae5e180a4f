"""Best constants that have a formula, before any link. A loss that isn't listed is solved for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss._constants._sample import Sample
from fusedloss._order import Floats, median, midpoint, quantile_bounds, quantiles


class WithSpread(NamedTuple):
    """The spread is `spread` · 2^`exponent`, as float64 may hold only its logarithm."""

    location: Floats
    spread: Floats
    exponent: NDArray[np.intc] | int = 0


# For each row: a constant, a row of heads, or a location and a spread.
Constants = Floats | WithSpread
Formula = Callable[[Any, Sample], Constants]


def closed_form(loss: "fl.Loss") -> Formula | None:
    """The formula for this loss, if it has one."""
    if loss == fl.SmoothL1(0.0):
        return _median
    return _FORMULAS.get(type(loss))


def _mean(loss: "fl.Loss", sample: Sample) -> Floats:
    return sample.mean()


def _median(loss: "fl.Loss", sample: Sample) -> Floats:
    return sample.median()


def _quantiles(loss: "fl.Pinball", sample: Sample) -> Floats:
    # Quantiles don't cross, so a crossing penalty adds nothing at this minimum.
    found = quantiles(sample.values, np.atleast_1d(loss.tau).tolist(), sample.weights)
    return found if loss._heads else found[:, 0]


def _relative_median(loss: "fl.MAPE", sample: Sample) -> Floats:
    sizes = np.maximum(np.abs(sample.values, dtype=np.float64), loss.eps or 0.0)
    counted = sample.counted()
    # Relative to the smallest size, so that no weight overflows.
    smallest = sizes.min(axis=1, keepdims=True, where=counted, initial=np.inf)
    weights = np.divide(smallest, sizes, out=sizes)
    if sample.weights is not None:
        weights = np.where(counted, weights * sample.weights, 0)
    return median(sample.values, weights)


def _median_of_edges(loss: "fl.EpsilonInsensitive", sample: Sample) -> Floats:
    # But for a constant, the loss is half the distance to y − ε plus half that to y + ε.
    edges = np.add(sample.values[..., None], [-loss.epsilon, loss.epsilon], dtype=np.float64)
    weights = None if sample.weights is None else sample.weights.repeat(2, axis=1)
    lower, upper = quantile_bounds(edges.reshape(len(edges), -1), [0.5], weights)
    # Where the minimum is as wide as a huge ε, the edges have lost the targets' digits.
    low, high = sample.extremes()
    all_inside = high / 2 - low / 2 <= loss.epsilon
    return midpoint(np.where(all_inside, low, lower[:, 0]), np.where(all_inside, high, upper[:, 0]))


def _log_mean(loss: "fl.Loss", sample: Sample) -> Floats:
    logs = np.log1p(sample.values, dtype=np.float64)
    return np.expm1(sample._replace(values=logs).mean())


def _tweedie_mean(loss: "fl.Tweedie", sample: Sample) -> Floats:
    # A negative power allows negative targets, but only a positive prediction.
    return np.maximum(sample.mean(), 0) if loss.power else sample.mean()


def _mean_and_variance(loss: "fl.GaussianNLL", sample: Sample) -> Constants:
    sample, exponents = sample.in_own_units()
    mean = sample.mean()
    mean -= sample.average(fl.Bias(), mean)  # Now exact for a constant target.
    return WithSpread(np.ldexp(mean, exponents), sample.average(fl.MSE(), mean), 2 * exponents)


def _median_and_deviation(loss: "fl.LaplaceNLL", sample: Sample) -> Constants:
    centre = sample.median()
    sample, exponents = sample.in_own_units()
    return WithSpread(centre, sample.average(fl.MAE(), np.ldexp(centre, -exponents)), exponents)


_FORMULAS: dict[type, Formula] = {
    fl.MSE: _mean,
    fl.HalfSquaredError: _mean,
    fl.RMSE: _mean,
    fl.Poisson: _mean,
    fl.Tweedie: _tweedie_mean,
    fl.MSLE: _log_mean,
    fl.RMSLE: _log_mean,
    fl.MAE: _median,
    fl.WAPE: _median,
    fl.MAPE: _relative_median,
    fl.EpsilonInsensitive: _median_of_edges,
    fl.Pinball: _quantiles,
    fl.GaussianNLL: _mean_and_variance,
    fl.LaplaceNLL: _median_and_deviation,
}
