"""The centre that a loss estimates, from nothing but its kernel's value, gradient and Hessian."""

import functools

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs import Floats
from fusedloss._losses.best_constant._survey import farthest_downhill
from fusedloss._losses.best_constant._targets import Targets
from fusedloss._losses.loss import Loss
from fusedloss._numerics._descent import Probe, Rows, Survey, descend
from fusedloss._numerics._order import median, midpoint, quantile_bounds, unit_exponents

_BLOCK = 1 << 15  # Elements a kernel call, so that its derivatives are summed while in cache.
_ROUNDING = 8 * np.finfo(np.float64).eps
_NO_SCALE = 2.0**-44  # A scale that shrinks this much from a typical deviation is heading for 0.
_LARGEST_GAIN = 900  # As a power of two. It leaves room for moderate weights and their sum.


def solve_location(loss: Loss, sample: Targets) -> Floats:
    """The first minimum downhill from each row's median.

    The flat minimum of a symmetric loss is centred on the median, so its midpoint is returned.
    """
    sample = sample.contiguous()
    lower, upper = (end[:, 0] for end in quantile_bounds(sample.values, [0.5], sample.weights))
    exponents = _free_exponents(loss, sample, midpoint(lower, upper))
    sample, (lower, upper) = sample.divided(exponents), np.ldexp([lower, upper], -exponents)
    start = midpoint(lower, upper)
    rows = np.flatnonzero(np.isfinite(start))
    sample, first = _with_slopes_in_range(loss, sample, rows, start[rows])

    # Between two distant halves of the data, a bounded loss has a flat top with no way down.
    flat = (lower[rows] < upper[rows]) & (first.absolute_slope == 0)
    gaps = rows[flat]
    edge, top = measure(loss, sample, gaps, lower[gaps])[0], first.value[flat]
    out_of_range = (edge.value == top) & ((top == 0) | (top == np.inf)) & (edge.curvature > 0)
    tops = gaps[(edge.value < top) | out_of_range]
    start[tops] = lower[tops]

    low, high = sample.extremes()
    known = None if len(tops) else first
    start[rows] = _descend_in_location(
        loss, sample, rows, start, low, high, known=known, kinks=True
    )
    return np.ldexp(snap_to_target(sample, start), exponents)


def solve_location_and_scale(
    loss: Loss, sample: Targets
) -> tuple[Floats, Floats, NDArray[np.intc]]:
    """Descend in the logarithm of the scale, with the location kept at its best for that scale.

    The scale comes as a number, and a power of two to multiply it by.
    """
    loss = loss._linked("log")
    sample = sample.contiguous()
    centre = sample.median()
    low, high = sample.extremes()
    rows = np.flatnonzero(np.isfinite(centre) & (low < high))
    scale, exponents = np.where(low == high, 0.0, np.nan), np.zeros(len(centre), np.intc)
    if not len(rows):
        return centre, scale, exponents

    varied = sample.take(rows)
    deviations = np.abs(varied.values - centre[rows, None])
    untied = deviations > 0
    typical = median(deviations, untied if varied.weights is None else untied * varied.weights)
    typical = np.minimum(typical, np.finfo(np.float64).max)
    # Extreme data is solved in units of a typical deviation, as far as its outliers stay finite.
    widest = np.frexp(np.maximum(-low, high)[rows])[1]
    exponents[rows] = np.maximum(unit_exponents(typical), np.minimum(widest - _LARGEST_GAIN, 0))
    sample, typical = sample.divided(exponents), np.ldexp(typical, -exponents[rows])
    centre, low, high = np.ldexp([centre, low, high], -exponents)
    location, start = centre.copy(), np.log(typical)
    previous_x, previous_slope = np.full((2, len(rows)), np.nan)

    def profile(some: Rows, log_scale: Floats) -> Probe:
        these = rows[some]
        location[these] = _descend_in_location(loss, sample, these, location, low, high, log_scale)
        at = measure(loss, sample, these, location[these], log_scale)[1]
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
    return np.ldexp(location, exponents), scale, exponents


def _descend_in_location(
    loss: Loss,
    sample: Targets,
    rows: Rows,
    start: Floats,
    low: Floats,
    high: Floats,
    *fixed: Floats,
    known: Probe | None = None,
    kinks: bool = False,
) -> Floats:
    """The minima of some of the sample's rows. `fixed` and `known` cover only those rows."""

    def probe(some: Rows, x: Floats) -> Probe:
        return measure(loss, sample, rows[some], x, *(each[some] for each in fixed))[0]

    def probe_part(index: int, part: Targets, x: Floats) -> Probe:
        others = (np.full(len(x), each[index]) for each in fixed)
        return measure(loss, part, np.arange(len(x)), x, *others)[0]

    def farthest(index: int, x: float, end: float, stride: float) -> float:
        row = sample.take(rows[index : index + 1])
        return farthest_downhill(functools.partial(probe_part, index), row, x, end, stride)

    # Short rows take their steps together, for much less than a survey of each would cost.
    survey = Survey(farthest, patience=32 if sample.values.shape[1] > 1000 else 1024)
    return descend(probe, start[rows], low[rows], high[rows], known, kinks=kinks, survey=survey)


def _free_exponents(loss: Loss, sample: Targets, start: Floats) -> NDArray[np.intc]:
    """The powers of two to take out of extreme rows, where that leaves the loss as it was."""
    exponents = unit_exponents(start)
    rows = np.flatnonzero(exponents)
    given = measure(loss, sample, rows, start[rows])[0]
    scaled = measure(loss, sample.divided(exponents), rows, np.ldexp(start, -exponents)[rows])[0]
    same = np.isclose(given.value / scaled.value, 1, rtol=1e-14, atol=0)
    exponents[rows] *= same & (scaled.absolute_slope > 0)
    return exponents


def _with_slopes_in_range(
    loss: Loss, sample: Targets, rows: Rows, x: Floats
) -> tuple[Targets, Probe]:
    """The sample with weights that bring its slopes at `x` near 1, and its probe there.

    A loss's parameters have units, so its targets can't be rescaled. But with slopes near 1, values
    are about as large as the targets and curvatures as their inverse, which float64 holds.
    """
    at = measure(loss, sample, rows, x)[0]
    sizes = np.where(at.absolute_slope > 0, at.absolute_slope, at.value)
    gains = np.zeros((len(sample.values), 1), np.intc)
    gains[rows, 0] = -unit_exponents(np.clip(sizes, 2.0**-_LARGEST_GAIN, 2.0**_LARGEST_GAIN))
    if not gains.any():
        return sample, at
    weights = np.ones(sample.values.shape) if sample.weights is None else sample.weights
    sample = sample._replace(weights=np.ldexp(weights, gains))
    return sample, measure(loss, sample, rows, x)[0]


def measure(loss: Loss, sample: Targets, rows: Rows, *constants: Floats) -> list[Probe]:
    """One probe for each parameter of the loss, with the given rows predicted by `constants`."""
    length = sample.values.shape[1]
    height = max(1, _BLOCK // length)
    sums = np.zeros((len(constants), len(Probe._fields), len(rows)))
    # The terms are added here, where a sum that leaves float64 only makes a probe less useful.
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
            terms = loss.value_grad_hess(
                targets,
                *(prediction[block] for prediction in predictions),
                sample_weight=None if part.weights is None else part.weights[block],
                reduction="none",
                out=tuple(out),
            )
            sums[:, 0, band] += terms[0].sum(axis=-1)
            sums[:, 1:3, band] += derivatives.sum(axis=-1)
            sums[:, 3:5, band] += np.abs(derivatives, out=derivatives).sum(axis=-1)
    return [Probe(*parameter) for parameter in sums]


def snap_to_target(sample: Targets, constants: Floats) -> Floats:
    """Bisection ends within rounding of a kink, and the kink is one of the targets."""
    width = _ROUNDING * np.abs(constants)
    close = sample.values >= (constants - width)[:, None]
    close &= sample.values <= (constants + width)[:, None]
    close &= sample.counted()
    rows, first = np.arange(len(constants)), close.argmax(axis=1)
    return np.where(close[rows, first], sample.values[rows, first], constants)
