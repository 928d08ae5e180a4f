"""The best constant of any loss, from nothing but its kernel's value, gradient and Hessian."""

import dataclasses
from typing import Any

import numpy as np

from fusedloss._constants._descent import Probe, Rows, descend
from fusedloss._constants._sample import Sample
from fusedloss._order import Floats, median, quantile_bounds

_BLOCK = 1 << 15  # Elements a kernel call, so that its derivatives are summed while in cache.
_ROUNDING = 8 * np.finfo(np.float64).eps
_NO_SCALE = 2.0**-44  # A scale that shrinks this much from a typical deviation is heading for 0.


def solve_location(loss: Any, sample: Sample) -> Floats:
    """The minimum downhill from each row's median.

    The flat minimum of a symmetric loss is centred on the median, so its midpoint is returned.
    """
    sample = sample.contiguous()
    lower, upper = (end[:, 0] for end in quantile_bounds(sample.values, [0.5], sample.weights))
    start = np.where(lower == upper, lower, lower / 2 + upper / 2)
    rows = np.flatnonzero(np.isfinite(start))

    # Between two distant halves of the data, a bounded loss has a flat top with no way down.
    gaps = rows[lower[rows] < upper[rows]]
    middle = _measure(loss, sample, gaps, start[gaps])[0]
    flat = middle.absolute_slope == 0
    gaps = gaps[flat]
    tops = gaps[_measure(loss, sample, gaps, lower[gaps])[0].value < middle.value[flat]]
    start[tops] = lower[tops]

    low, high = sample.extremes()
    start[rows] = descend(
        lambda some, x: _measure(loss, sample, rows[some], x)[0],
        start[rows],
        low[rows],
        high[rows],
        kinks=True,
    )
    return _snap_to_target(sample, start)


def solve_location_and_scale(loss: Any, sample: Sample) -> tuple[Floats, Floats]:
    """Descend in the logarithm of the scale, with the location kept at its best for that scale."""
    loss = dataclasses.replace(loss, link="log")
    sample = sample.contiguous()
    centre = sample.median()
    low, high = sample.extremes()
    rows = np.flatnonzero(np.isfinite(centre) & (low < high))
    location, scale = centre.copy(), np.where(low == high, 0.0, np.nan)
    if not len(rows):
        return location, scale

    varied = sample.take(rows)
    deviations = np.abs(varied.values - centre[rows, None])
    untied = deviations > 0
    typical = median(deviations, untied if varied.weights is None else untied * varied.weights)
    start = np.log(np.minimum(typical, np.finfo(np.float64).max))
    previous_x, previous_slope = np.full((2, len(rows)), np.nan)

    def profile(some: Rows, log_scale: Floats) -> Probe:
        these = rows[some]
        location[these] = descend(
            lambda few, x: _measure(loss, sample, these[few], x, log_scale[few])[0],
            location[these],
            low[these],
            high[these],
        )
        at = _measure(loss, sample, these, location[these], log_scale)[1]
        # The kernel's curvature holds the location still; a secant sees it move as well.
        moved = log_scale - previous_x[some]
        secant = (at.slope - previous_slope[some]) / moved
        previous_x[some], previous_slope[some] = log_scale, at.slope
        curvature = np.where(np.abs(moved) > 1e-9, secant, at.curvature)
        return at._replace(curvature=curvature, absolute_curvature=np.abs(curvature))

    # Nor can the location follow a shrinking scale into its own last digits.
    digits = np.minimum(np.abs(centre[rows]), typical * _NO_SCALE**-0.75)
    smallest = np.maximum(start, np.log(digits)) + np.log(_NO_SCALE)
    found = descend(profile, start, smallest, np.log(high - low)[rows] - np.log(_NO_SCALE))
    collapsed = found < smallest + 1
    scale[rows] = np.where(collapsed, 0.0, np.exp(found))
    location[rows[collapsed]] = centre[rows[collapsed]]
    return location, scale


def _measure(loss: Any, sample: Sample, rows: Rows, *constants: Floats) -> list[Probe]:
    """One probe for each parameter of the loss, with the given rows predicted by `constants`."""
    length = sample.values.shape[1]
    height = max(1, _BLOCK // length)
    sums = np.zeros((len(constants), len(Probe._fields), len(rows)))
    scratch = np.empty((len(constants), 2, min(height, len(rows)), min(length, _BLOCK)))
    for top in range(0, len(rows), height):
        band = slice(top, top + height)
        part = sample.take(rows[band])
        predictions = [np.broadcast_to(each[band, None], part.values.shape) for each in constants]
        for left in range(0, length, _BLOCK):
            block = np.s_[:, left : left + _BLOCK]
            targets = part.values[block]
            derivatives = scratch[:, :, : targets.shape[0], : targets.shape[1]]
            out = derivatives[0] if len(constants) == 1 else map(tuple, derivatives.swapaxes(0, 1))
            sums[:, 0, band] += loss.value_grad_hess(
                targets,
                *(prediction[block] for prediction in predictions),
                sample_weight=None if part.weights is None else part.weights[block],
                reduction="sum",
                axis=1,
                out=tuple(out),
            )[0]
            sums[:, 1:3, band] += derivatives.sum(axis=-1)
            sums[:, 3:5, band] += np.abs(derivatives, out=derivatives).sum(axis=-1)
    return [Probe(*parameter) for parameter in sums]


def _snap_to_target(sample: Sample, constants: Floats) -> Floats:
    """Bisection ends within rounding of a kink, and the kink is one of the targets."""
    width = _ROUNDING * np.abs(constants)
    close = sample.values >= (constants - width)[:, None]
    close &= sample.values <= (constants + width)[:, None]
    close &= sample.counted()
    rows, first = np.arange(len(constants)), close.argmax(axis=1)
    return np.where(close[rows, first], sample.values[rows, first], constants)
