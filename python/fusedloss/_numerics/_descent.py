"""Many one-dimensional minimisations at once: Newton's method inside a shrinking bracket."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs import Floats

Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]

CAREFUL_STRIDE = 1 / 16  # In reaches.

_ROUNDING = 4 * np.finfo(np.float64).eps
_VALUE_NOISE = 1e-12
_TOO_SHORT_TO_DOUBT = 1e-9  # In reaches.
_LARGEST = np.finfo(np.float64).max
_SMALLEST = np.finfo(np.float64).smallest_subnormal
_LONG_WALK = 64  # Strides that are worth a survey.
# No loss is known to need this many. From then on every step halves the bracket, which must end.
_CAREFUL_STEPS = 20_000


class Probe(NamedTuple):
    """Sums over each row's terms at one point."""

    value: Floats
    slope: Floats
    curvature: Floats
    absolute_slope: Floats
    absolute_curvature: Floats

    @property
    def reach(self) -> Floats:
        """Over this distance the terms' slopes change by their own size. 0 if it is unknown."""
        reach = self.absolute_slope / self.absolute_curvature
        return np.where(np.isfinite(reach), reach, 0)

    @property
    def level(self) -> Flags:
        return np.abs(self.slope) <= _ROUNDING * self.absolute_slope

    @property
    def concave(self) -> Flags:
        """Whether some terms are."""
        return self.absolute_curvature > self.curvature


class Survey(NamedTuple):
    """A quick way through a long descent, which is tried once in every `patience` steps."""

    # From a row, a start, an end and a stride, a point that is reached without going uphill.
    farthest: Callable[[int, float, float, float], float]
    patience: int


@np.errstate(all="ignore")
def descend(
    probe: Callable[[Rows, Floats], Probe],
    start: Floats,
    low: Floats,
    high: Floats,
    known: Probe | None = None,
    *,
    kinks: bool = False,
    survey: Survey | None = None,
) -> Floats:
    """For each row, the first minimum in [low, high] that lies downhill from `start`.

    `probe(rows, x)` measures the given rows at `x`, and `known` is its result at the start. A start
    inside a flat minimum is kept. With `kinks`, the start may be a kink, whose own term has no
    slope: the first step is then tiny.
    """
    result, x, rows = start.copy(), start, np.arange(len(start))
    here = known or probe(rows, x)
    low, high = np.maximum(low, -_LARGEST), np.minimum(high, _LARGEST)
    floor = np.maximum(_ROUNDING * np.minimum(here.reach, high - low), _SMALLEST)
    # The slope at x points to `end`, which is no lower or slopes back: a minimum lies between.
    end = np.where((here.slope < 0) & ~here.level, high, low)
    last_step, trusted = np.full((2, len(start)), np.inf)
    count = 0
    while True:
        reach, level = here.reach, here.level
        direction, width = np.sign(end - x), np.abs(end - x)
        tolerance = np.maximum(_ROUNDING * np.abs(x), floor)
        curved = (here.curvature > 0) & np.isfinite(here.curvature)
        newton = np.where(curved, np.abs(here.slope / here.curvature), np.inf)
        # Newton's error squares at each step, so this last one needs no checking.
        last = (count > 0) & (newton <= np.minimum(1e-9 * reach, 1e-4 * last_step))
        last &= (newton < width) & ~level
        unbounded = ~np.isfinite(here.slope)
        result[rows] = np.select([unbounded, last], [-here.slope, x + direction * newton], x)
        done = unbounded | last | (newton <= tolerance / 4) | (level & (here.curvature >= 0))
        going = ~done & (width > 2 * tolerance)
        if not going.any():
            return result

        # Where some terms are concave, a long step could leap over the nearest minimum.
        stride = np.where(here.concave & (reach > 0), reach * CAREFUL_STRIDE, np.inf)
        step = np.minimum(newton, np.maximum(np.minimum(stride, trusted), tolerance))
        overshot = (width <= 2 * last_step) & (step > last_step / 2) & (count > 1)
        careful = count < _CAREFUL_STEPS
        step = np.where((step >= width) | overshot | (not careful), np.abs(end / 2 - x / 2), step)
        if kinks and count == 0:
            step = np.minimum(step, tolerance)
        ahead = x + direction * step
        sure = (step <= np.maximum(_TOO_SHORT_TO_DOUBT * reach, tolerance)) | (not careful)
        count += 1
        if survey and careful and count % survey.patience == 0:
            walking = going & (step > stride / _LONG_WALK) & (width > _LONG_WALK * stride)
            for i in np.flatnonzero(walking):
                found = survey.farthest(rows[i], x[i], end[i], stride[i])
                if abs(found - x[i]) > step[i]:
                    ahead[i], step[i], sure[i] = found, abs(found - x[i]), True

        rows, x, ahead, end, direction, step, sure, trusted, floor = (
            each[going] for each in (rows, x, ahead, end, direction, step, sure, trusted, floor)
        )
        here, there = Probe(*(each[going] for each in here)), probe(rows, ahead)
        noise = _VALUE_NOISE * (np.abs(here.value) + there.absolute_slope * there.reach)
        rose = there.value > here.value + noise
        turned = (direction * there.slope > 0) & ~there.level
        moves = ~rose & (sure | ~_may_hide_a_minimum(here, there, direction, step, noise))
        end = np.select([moves & turned, rose | turned], [x, ahead], end)
        trusted = np.where(moves, np.maximum(trusted, 2 * step), step / 2)
        x, last_step = np.where(moves, ahead, x), step
        here = Probe(*np.where(moves, there, here))


def _may_hide_a_minimum(
    here: Probe, there: Probe, direction: Floats, step: Floats, noise: Floats
) -> Flags:
    """Whether the slope may have turned uphill and back again between two probes."""
    before, after = direction * here.slope, direction * there.slope
    concave = here.concave | there.concave
    unlike_convex = after < before - _VALUE_NOISE * here.absolute_slope
    unlike_convex |= there.value > here.value + step * after + noise
    reach = np.minimum(*(np.where(at.reach > 0, at.reach, np.inf) for at in (here, there)))
    too_long = (concave | unlike_convex) & (step > 2 * CAREFUL_STRIDE * reach)

    # A kink only raises the slope, so it can't have been higher than its steepest fall allows.
    unseen = 2 * np.maximum(here.absolute_curvature, there.absolute_curvature) * (step / reach)
    fall = unseen - np.minimum(here.curvature, there.curvature)
    hidden: Flags = too_long | (concave & ~here.level & (fall > 0) & (after + step * fall > 0))
    return hidden
