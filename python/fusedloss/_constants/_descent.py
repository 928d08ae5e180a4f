"""Many one-dimensional minimisations at once: Newton's method inside a shrinking bracket."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._order import Floats

Rows = NDArray[np.intp]

_ROUNDING = 4 * np.finfo(np.float64).eps
_VALUE_NOISE = 1e-12
_CAREFUL_STRIDE = 1 / 16
_LARGEST = np.finfo(np.float64).max / 4
_SMALLEST = np.finfo(np.float64).tiny
_MAX_STEPS = 5000  # Twice what bisection needs to cross the whole range of float64.


class Probe(NamedTuple):
    """Sums over each row's terms at one point."""

    value: Floats
    slope: Floats
    curvature: Floats
    absolute_slope: Floats
    absolute_curvature: Floats


def descend(
    probe: Callable[[Rows, Floats], Probe],
    start: Floats,
    low: Floats,
    high: Floats,
    *,
    kinks: bool = False,
) -> Floats:
    """For each row, the minimum in [low, high] that lies downhill from `start`.

    `probe(rows, x)` measures the given rows at `x`. A start inside a flat minimum is kept.
    With `kinks`, the start may be a kink, whose own term has no slope: the first step is then tiny.
    """
    result = start.copy()
    rows = np.arange(len(start))
    x, best = start, start
    low, high = np.maximum(low, -_LARGEST), np.minimum(high, _LARGEST)
    best_value, last_step = np.full((2, len(start)), np.inf)
    for count in range(_MAX_STEPS):
        if not len(rows):
            return result
        at = probe(rows, x)
        with np.errstate(all="ignore"):
            # Over this distance the terms' slopes change by their own size.
            reach = at.absolute_slope / at.absolute_curvature
            known_reach = np.where(np.isfinite(reach), reach, 0)
            if count == 0:
                floor = np.maximum(_ROUNDING * np.minimum(known_reach, high - low), _SMALLEST)
            tolerance = np.maximum(_ROUNDING * np.abs(x), floor)

            # `best` stays at one end of the bracket with its slope pointing in, and the other end
            # is no lower, so that a minimum lies between them even if the loss isn't convex.
            noise = _VALUE_NOISE * (np.abs(best_value) + at.absolute_slope * known_reach)
            rose = at.value > best_value + noise
            level = np.abs(at.slope) <= _ROUNDING * at.absolute_slope
            upwards = np.where(rose, best > x, (at.slope < 0) & ~level)
            low, high = np.where(upwards, x, low), np.where(upwards, high, x)
            best, best_value = np.where(rose, best, x), np.where(rose, best_value, at.value)

            curved = (at.curvature > 0) & np.isfinite(at.curvature) & ~rose
            newton = np.where(curved, np.abs(at.slope / at.curvature), np.inf)
            direction = np.where(upwards, 1.0, -1.0)
            # Newton's error squares at each step, so this last one needs no checking.
            last = (count > 0) & (newton <= np.minimum(1e-9 * known_reach, 1e-4 * last_step))
            last &= (newton < high - low) & ~level
            arrived = last | (newton <= tolerance / 4)
            done = arrived | (level & ~rose & (at.curvature >= 0)) | (high - low <= 2 * tolerance)
            unbounded = ~np.isfinite(at.slope)
            result[rows] = np.select([unbounded, last], [-at.slope, x + direction * newton], best)

            # Where some terms are concave, a long step could leap over the nearest minimum.
            concave = (at.absolute_curvature > at.curvature) & (reach > 0)
            stride = np.where(concave, np.maximum(reach * _CAREFUL_STRIDE, tolerance), np.inf)
            step = np.minimum(newton, stride)
            width = high - low
            overshot = (width <= 2 * last_step) & (step > last_step / 2) & (count > 1)
            step = np.where((step >= width) | overshot, width / 2, step)
            if kinks and count == 0:
                step = np.minimum(step, tolerance)
            x = x + direction * step
        going = ~(done | unbounded)
        rows, x, best, best_value, low, high, last_step, floor = (
            array[going] for array in (rows, x, best, best_value, low, high, step, floor)
        )
    raise RuntimeError(f"best_constant did not converge in {_MAX_STEPS} steps")
