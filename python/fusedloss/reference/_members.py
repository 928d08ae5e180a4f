"""The formulas of intervals and ensembles. `x.p` and the derivatives have the members last."""

import numpy as np

from fusedloss._losses import forecasts
from fusedloss.reference._problem import Point
from fusedloss.reference._special import Array, Terms, times


def coverage(x: Point) -> Terms:
    return (1.0 * ((x.p[..., 0] <= x.y) & (x.y <= x.p[..., 1])),)


def interval_score(loss: forecasts.IntervalScore, x: Point) -> Terms:
    lower, upper = x.p[..., 0], x.p[..., 1]
    misses = np.maximum(x.r * [1, -1], 0)
    value = upper - lower + 2 * (misses.sum(axis=-1) / loss.alpha)
    unbounded = np.isinf(x.r).any(axis=-1) & ~np.isnan(x.r).any(axis=-1)
    slopes = np.where(misses > 0, 2 / loss.alpha - 1, -1.0) * [1, -1] * (x.r != 0)
    return np.where(unbounded, np.inf, value), slopes, np.zeros(x.p.shape)


def ensemble_crps(loss: forecasts.EnsembleCRPS, x: Point) -> Terms:
    """As the integral of the Brier score, which is constant between neighbouring numbers."""
    m = x.p.shape[-1]
    own = int(loss.fair)  # The fair score never pairs a member with itself.
    pairs = m * (m - own)
    ordered = np.sort(np.concatenate([x.p, x.y[..., None]], axis=-1), axis=-1)
    starts, ends = ordered[..., :-1], ordered[..., 1:]
    passed = np.arange(1, m + 1)
    wrong = np.where(ends <= x.y[..., None], passed, m + 1 - passed)
    # Halves keep the width between the largest numbers in range.
    huge = np.isinf(ends - starts)
    widths = np.where(starts == ends, 0, np.where(huge, ends / 2 - starts / 2, ends - starts))
    value = (times(wrong * (wrong - own) / pairs, widths) * (1 + huge)).sum(axis=-1)

    side = (x.p > x.y[..., None]) * 1.0 - (x.p < x.y[..., None])
    slopes = (side * (m - own) - (_lower_than(x.p) - _lower_than(-x.p))) / pairs
    return np.where(np.isnan(x.r).any(axis=-1), np.nan, value), slopes, np.zeros(x.p.shape)


def _lower_than(members: Array) -> Array:
    """How many of its ensemble lie below each member."""
    order = np.argsort(members, axis=-1)
    ordered = np.take_along_axis(members, order, axis=-1)
    is_new = ordered != np.roll(ordered, 1, axis=-1)
    counts = np.maximum.accumulate(np.where(is_new, np.arange(members.shape[-1]), 0), axis=-1)
    return np.take_along_axis(counts, np.argsort(order, axis=-1), axis=-1)
