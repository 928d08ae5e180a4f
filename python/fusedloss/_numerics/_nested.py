"""Many minimisations at once, in a few variables whose scales and domains are unknown.

Each variable is searched for along a line, with those before it kept at their best. That needs no
mixed derivatives, and a kink in one variable doesn't stall the others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fusedloss._inputs import Floats
from fusedloss._numerics._descent import Flags, Probe, Rows

# A probe for each variable, of some rows at points of shape (variables, rows). The value is not
# finite outside the domain.
Measure = Callable[[Rows, Floats], Sequence[Probe]]

_ROUNDING = 4 * np.finfo(np.float64).eps
_VALUE_NOISE = 1e-12
_TINY = 1e-290
_LONGEST_LOGARITHM = 700
_PATIENCE = 12  # Steps that only double, before they grow faster.
# A bracket is found in under 60 steps, and at least every fourth one then halves its 64 bits.
_MOST_STEPS = 400


class _Place(NamedTuple):
    """The last axis of each field is the rows."""

    point: Floats
    # −1 or 1 where a variable stands for that infinity, and otherwise 0.
    escapes: Floats
    probes: Floats

    def take(self, rows: Rows) -> "_Place":
        return _Place(*(field[..., rows] for field in self))


@np.errstate(all="ignore")
def minimise(measure: Measure, start: Floats, free: Sequence[int]) -> Floats:
    """For each row, a function's minimum over the `free` variables, downhill from `start`.

    If it falls all the way to the edge of its domain, or to infinity, that is returned.
    """

    def solve(rows: Rows, point: Floats, variables: Sequence[int]) -> _Place:
        if not variables:
            return _Place(point, np.zeros_like(point), np.array(measure(rows, point)))
        *inner, outer = variables

        def move(some: Rows, origin: _Place, x: Floats) -> _Place:
            # There is no slope by which to come back from infinity.
            ahead = np.where(origin.escapes != 0, start[:, rows[some]], origin.point)
            ahead[outer] = x
            return solve(rows[some], ahead, inner)

        return _search(move, solve(rows, point, inner), outer, alone=not inner)

    found = solve(np.arange(start.shape[1]), start.copy(), free)
    return np.where(found.escapes != 0, found.escapes * np.inf, found.point)


def _search(
    move: Callable[[Rows, _Place, Floats], _Place], best: _Place, variable: int, *, alone: bool
) -> _Place:
    """Newton's method, with steps that grow until there is a bracket and then stay inside it."""
    first, opening = best.point[variable].copy(), Probe(*best.probes[variable])
    # The slope points to `end`, which is no lower, slopes back or is outside the domain.
    end, last_step = np.where(opening.slope < 0, np.inf, -np.inf), np.full(len(first), np.inf)
    curvature, walled = opening.curvature.copy(), np.zeros(len(first), bool)
    rows = np.flatnonzero(_is_inside(opening))
    for count in range(_MOST_STEPS):
        x, here = best.point[variable, rows], Probe(*best.probes[variable][:, rows])
        curved = (curvature[rows] > 0) & (curvature[rows] < np.inf)
        newton = np.where(curved, np.abs(here.slope / curvature[rows]), np.inf)
        tolerance = np.maximum(_ROUNDING * np.abs(x), _TINY)
        going = ~here.level & (newton > tolerance / 4) & (np.abs(end[rows] - x) > tolerance)
        going &= best.escapes[variable, rows] == 0
        if not going.any():
            break
        rows, x, newton = rows[going], x[going], newton[going]
        here = Probe(*(each[going] for each in here))

        ahead = _next_point(x, end[rows], newton, last_step[rows], count)
        reached = move(rows, best.take(rows), ahead)
        there, step = Probe(*reached.probes[variable]), np.abs(ahead - x)
        inside = _is_inside(there)
        noise = _VALUE_NOISE * (np.abs(here.value) + here.absolute_slope * here.reach)
        moves = inside & (there.value <= here.value + noise)
        turned = np.sign(there.slope) == -np.sign(here.slope)

        # A tail: far past Newton's step it still falls, by less than float64 can tell.
        faded = (np.abs(there.slope) < _TINY) & (np.abs(here.slope) < _TINY ** (1 / 3))
        flat = here.value - there.value <= _ROUNDING * np.abs(here.value)
        flat &= np.abs(there.slope) < np.abs(here.slope) / 1000
        tail = moves & ~turned & (step > 16 * newton) & (faded | flat)
        tail |= moves & ~turned & (np.abs(ahead) > 1 / _TINY) & (step > np.abs(x))
        reached.escapes[variable] = np.where(tail & np.isinf(end[rows]), np.sign(end[rows]), 0)

        # The kernel's curvature holds the inner variables still; a secant sees them move as well.
        secant = (there.slope - here.slope) / (ahead - x)
        bend = there.curvature if alone else np.minimum(there.curvature, secant)
        curvature[rows] = np.where(moves, bend, curvature[rows])
        walled[rows] = np.where(moves, walled[rows] & ~turned, ~inside)
        end[rows] = np.select([~moves, turned], [ahead, x], end[rows])
        last_step[rows] = step
        for field, found in zip(best, reached, strict=True):
            field[..., rows[moves]] = found[..., moves]

    x = best.point[variable]
    stopped = walled & (np.abs(end - x) <= np.maximum(_ROUNDING * np.abs(x), _TINY))
    # That far out, the wall is no edge of the domain but the overflow of an exponential.
    overflowed = stopped & (np.abs(x) > np.maximum(_LONGEST_LOGARITHM, 16 * np.abs(first)))
    best.escapes[variable, overflowed] = np.sign(x[overflowed])
    return best


def _is_inside(at: Probe) -> Flags:
    inside: Flags = np.isfinite(at.value) & np.isfinite(at.absolute_slope)
    return inside


def _next_point(x: Floats, end: Floats, newton: Floats, last_step: Floats, count: int) -> Floats:
    direction, width = np.sign(end - x), np.abs(end - x)
    converging = (newton < width) & (newton <= last_step / 2)
    longest = np.maximum(np.abs(x), 1) if count == 0 else 2 * last_step
    longest = longest * 2.0 ** np.clip(count - _PATIENCE, 0, 64)
    outwards = x + direction * np.where(converging, np.minimum(newton, longest), longest)
    # Halving the bits finds a size in a few steps, and halving the distance is better once it is
    # known. Zero is the likeliest edge or kink, and neither would land on it.
    middle = _middle_of_bits(x, end) if count % 2 else x / 2 + end / 2
    middle = np.where(np.sign(x) * np.sign(end) < 0, 0, middle)
    inwards = np.where(converging, x + direction * newton, middle)
    largest = np.finfo(np.float64).max
    return np.where(np.isinf(end), outwards.clip(-largest, largest), inwards)


def _middle_of_bits(a: Floats, b: Floats) -> Floats:
    """As many numbers lie on either side of it. The two don't differ in sign."""
    low, high = np.abs(a).view(np.int64), np.abs(b).view(np.int64)
    middle: Floats = np.copysign((low + (high - low) // 2).view(np.float64), a + b)
    return middle
