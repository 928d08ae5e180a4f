"""Best constants that have a formula, before any link. Any other minimum is solved for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._description import Description
from fusedloss._inputs import Floats
from fusedloss._losses.best_constant._targets import Targets
from fusedloss._losses.residual import MAE, MSE
from fusedloss._losses.scores import Bias
from fusedloss._numerics._order import median, midpoint, quantile_bounds, quantiles


class WithSpread(NamedTuple):
    """The spread is `spread` · 2^`exponent`, as float64 may hold only its logarithm."""

    location: Floats
    spread: Floats
    exponent: NDArray[np.intc] | int = 0


# For each row: a constant, a row of heads, or a location and a spread.
Constants = Floats | WithSpread


def closed_form(loss: Description, sample: Targets) -> Constants | None:
    """What the loss estimates, if that has a formula."""
    assert loss.estimates is not None
    statistic, parameters = loss.estimates
    if statistic not in _FORMULAS:
        return None
    found: Any = _FORMULAS[statistic](sample, *parameters)
    if statistic == "quantile" and not loss.last_axis:
        found = found[:, 0]
    # A loss may take negative targets, and yet only a positive prediction.
    lowest = loss.predicted[0].lowest
    constants: Constants = found if lowest == -np.inf else np.maximum(found, lowest)
    return constants


def _quantiles(sample: Targets, *levels: float) -> Floats:
    return quantiles(sample.values, levels, sample.weights)


def _relative_median(sample: Targets, least: float) -> Floats:
    sizes = np.maximum(np.abs(sample.values, dtype=np.float64), least)
    counted = sample.counted()
    # Relative to the smallest size, so that no weight overflows.
    smallest = sizes.min(axis=1, keepdims=True, where=counted, initial=np.inf)
    weights = np.divide(smallest, sizes, out=sizes)
    if sample.weights is not None:
        weights = np.where(counted, weights * sample.weights, 0)
    return median(sample.values, weights)


def _median_of_edges(sample: Targets, epsilon: float) -> Floats:
    # But for a constant, the loss is half the distance to y − ε plus half that to y + ε.
    edges = np.add(sample.values[..., None], [-epsilon, epsilon], dtype=np.float64)
    weights = None if sample.weights is None else sample.weights.repeat(2, axis=1)
    lower, upper = quantile_bounds(edges.reshape(len(edges), -1), [0.5], weights)
    # Where the minimum is as wide as a huge ε, the edges have lost the targets' digits.
    low, high = sample.extremes()
    all_inside = high / 2 - low / 2 <= epsilon
    return midpoint(np.where(all_inside, low, lower[:, 0]), np.where(all_inside, high, upper[:, 0]))


def _log_mean(sample: Targets) -> Floats:
    logs = np.log1p(sample.values, dtype=np.float64)
    return np.expm1(sample._replace(values=logs).mean())


def _mean_and_variance(sample: Targets) -> Constants:
    sample, exponents = sample.in_own_units()
    mean = sample.mean()
    mean -= sample.average(Bias(), mean)  # Now exact for a constant target.
    return WithSpread(np.ldexp(mean, exponents), sample.average(MSE(), mean), 2 * exponents)


def _median_and_deviation(sample: Targets) -> Constants:
    centre = sample.median()
    sample, exponents = sample.in_own_units()
    return WithSpread(centre, sample.average(MAE(), np.ldexp(centre, -exponents)), exponents)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "mean": Targets.mean,
    "log_mean": _log_mean,
    "median": Targets.median,
    "quantile": _quantiles,
    "relative_median": _relative_median,
    "median_of_edges": _median_of_edges,
    "mean_and_variance": _mean_and_variance,
    "median_and_deviation": _median_and_deviation,
}
