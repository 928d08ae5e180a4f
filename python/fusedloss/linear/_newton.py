"""Newton's method with a line search, and its use on a loss whose smoothing shrinks to nothing."""

import math
from typing import NamedTuple

from fusedloss.linear._problem import Problem, typical
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import Vector
from fusedloss.linear._surfaces import EPS, Point, Surface, Terms
from fusedloss.linear._systems import System

# Steps of less than 45 ULP are lost in the rounding of the predictions. This is that, squared.
_ROUNDING = 1e-28
# Damping falls to this, and then to 0. Only then is a small step a sign of convergence.
_LEAST_DAMPING = 1e-9
_TRIALS = 40
_NARROWING = 4
_MOST_FAILURES = 4


class Found(NamedTuple):
    coef: Vector
    converged: bool


def newton(
    surface: Surface,
    start: Vector | Point,
    progress: Progress,
    *,
    damping: float = 0.0,
    is_parabola: bool = False,
    most: float = math.inf,
    enough: float = 0.0,
    may_have_kinks: bool = False,
) -> Found:
    """Descend from `start`, in at most `most` steps. A `Point` may have any rough system.

    `enough` is a share of the blur to stop at. With `may_have_kinks`, it gives up where the slope
    along a step jumps.
    """
    problem, tol = surface.problem, progress.tol
    point = start if isinstance(start, Point) else surface.at(start, 2, damping)
    system = point.system
    if point.value < math.inf and not problem.is_clear(system):
        problem.require_examined()
    is_parabola = is_parabola and not problem.is_wide
    method = "smoothed" if surface.width else "Newton"
    pairs: list[tuple[Vector, Vector]] = []
    first = before = math.inf
    is_fresh = point is not start
    last = progress.iterations + most
    while point.value < math.inf and not progress.is_spent and progress.iterations < last:
        if system is None:
            if not point.grad.any():
                progress.count(method, problem.count, point.value / problem.weight, 0)
                return Found(point.coef, True)
            if damping >= 1:
                break
            damping = min(1.0, max(1e-3, 100 * damping))
            point = surface.at(point.coef, 2, damping)
            system, pairs, is_fresh = point.system, [], True
            continue
        step = _direction(system, pairs, point.grad)
        gain = -float(step @ point.grad)  # Twice what the step should take off the value.
        value = abs(point.value)
        progress.count(
            method, problem.count, point.value / problem.weight, gain / 2 / problem.weight
        )
        if not math.isfinite(gain):
            break
        if first == math.inf:
            first = min(gain, value)
        ahead = point.coef + step
        # One step solves a parabola, to the accuracy of its system.
        if is_parabola and system.pivot > 1e-4 and gain < 2 * value * (1 - 1e-10):
            return Found(ahead, True)

        squares = ahead * ahead * system.diagonal
        size = float(squares @ problem.penalised) + min(value, first)
        floor = _ROUNDING * (float(squares.sum()) + min(first, problem.weight))
        # Near the minimum, what a step leaves shrinks at least as the steps do.
        is_closing = 0 < before < math.inf and size > 0
        left = gain * min(1.0, 4 * gain / min(before, size)) if is_closing else gain
        is_stalled = gain > before / 4
        wanted = tol * tol * size * (1.0 if is_stalled else system.pivot)
        is_small = (
            gain <= floor
            or gain <= enough * point.blur
            or (left <= wanted and left <= tol * value)
            or (is_stalled and gain <= EPS * value and problem.moves(step) <= tol * problem.unit)
        )
        if is_small and (damping <= _LEAST_DAMPING or gain <= floor * damping):
            # Along a flat direction, even a step that gains nothing may be long.
            if damping or surface.width:
                return Found(point.coef, True)
            # And it may end on a wall of a formula, of which the curvature here knows nothing.
            if (
                not may_have_kinks
                or surface.at(ahead, 1).value <= point.value + tol * value + floor
            ):
                return Found(ahead, True)
            return Found(point.coef, False)

        order = 1 if is_parabola else 2
        if not (is_parabola or damping) and size and (cost := problem.hessian_cost):
            # A Hessian is out of date by about the distance that has been covered since.
            rate = gain / size if is_fresh or before == math.inf else gain / before
            is_slow = len(pairs) > 2 + cost and is_stalled
            order = 2 if is_slow or _passes_saved(gain, rate, size, wanted) > cost else 1
        eased = _eased(damping, surface, is_small)
        found, length = _search(surface, point, step, gain, order, eased)
        if may_have_kinks and (found is None or not _is_level(found, step, gain)):
            return Found((found or point).coef, False)
        if found is None:
            if is_small or damping >= 1:
                return Found(point.coef, is_small and damping <= 1e-3)
            system = None if is_fresh else surface.at(point.coef, 2, damping).system
            pairs, is_fresh = [], True
            continue
        # A step that had to be cut short asks for more damping.
        damping = eased if length > 0.3 or not damping else min(1.0, damping / length)
        if order == 2 and length != 1:
            found = surface.at(found.coef, 2, damping)
        if is_fresh := order == 2:
            system, pairs = found.system, []
        elif not is_parabola and (change := found.grad - point.grad) @ step > 0:
            pairs.append((length * step, change))
        point, before = found, gain
    return Found(point.coef, False)


def _passes_saved(gain: float, rate: float, size: float, wanted: float) -> float:
    """By a new Hessian after this step, if with the old one each gain is `rate` of the last."""
    if not (0 < wanted < gain and rate > 0):
        return math.inf
    rate = min(rate, 0.1)
    with_old, with_new = (
        max(math.ceil(math.log(wanted / gain / rate) / math.log(each)), 1)
        for each in (rate, min(rate, max(gain * rate / size, 1e-30)))
    )
    return with_old - with_new


def _eased(damping: float, surface: Surface, is_small: bool) -> float:
    """The next damping. Few rows lie on a rounded kink, so there some must remain."""
    if damping > _LEAST_DAMPING:
        return _LEAST_DAMPING if is_small else max(damping / 30, _LEAST_DAMPING)
    return damping if surface.width or surface.problem.is_wide else 0.0


def _direction(system: System, pairs: list[tuple[Vector, Vector]], grad: Vector) -> Vector:
    """Newton's step, with BFGS's correction for each step since the Hessian was computed."""
    if not pairs:
        return -system.solve(grad)
    *earlier, (step, change) = pairs
    share = (step @ grad) / (step @ change)
    direction = _direction(system, earlier, grad - share * change)
    corrected: Vector = direction - (share + (change @ direction) / (step @ change)) * step
    return corrected


def _is_level(point: Point, step: Vector, gain: float) -> bool:
    return point.value < math.inf and abs(float(point.grad @ step)) <= gain / 3


def _search(
    surface: Surface, start: Point, step: Vector, gain: float, order: int, damping: float
) -> tuple[Point | None, float]:
    """A point along the step that is no higher, and where the slope has fallen to a third.

    Slopes lead the search, since they still tell points apart where values have run out of digits.
    """
    highest = start.value + 64 * EPS * abs(start.value) + start.blur
    low, low_slope, high, high_slope = 0.0, -gain, math.inf, math.nan
    length, best = 1.0, None
    for trial in range(_TRIALS):
        point = surface.at(start.coef + length * step, 1 if trial else order, damping)
        slope = float(point.grad @ step) if point.value < math.inf else math.nan
        is_level = _is_level(point, step, gain)
        # A value may be a difference of far larger terms, and so noisier than it looks.
        is_lower = point.value <= highest + point.blur or (
            is_level and gain <= 1e-10 * abs(start.value)
        )
        if is_lower and is_level:
            return point, length
        if is_lower and slope < 0:
            low, low_slope, best = length, slope, point
        else:
            high, high_slope = length, slope
        if high == math.inf:
            if length > 1e3:
                break
            length *= 2 if low_slope > -0.6 * gain else 4
            continue
        if high - low <= 1e-3 * high:
            break
        share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.0
        least = 0.2 if low else 0.1 if trial < 3 else 0.01
        length = low + (high - low) * min(max(share, least), 0.8)
    return best, low


def smoothed(
    problem: Problem, terms: Terms, coef: Vector, width: float, progress: Progress
) -> Found:
    """Follow the minimum of the smoothed loss as `width` shrinks, until the blur is negligible.

    For a convex loss the smoothed gradients are subgradients to within the blur, so at their
    minimum the loss itself is within the blur of its own.
    """
    exact = Surface(problem, terms)
    best = exact.at(coef, 1)
    predictions = typical(problem.sample.margins(problem.linear(coef)))
    narrowest, first_blur = 16 * EPS * max(predictions, width), 0.0
    width = max(width, _NARROWING * narrowest)
    previous, failures = None, 0
    while not progress.is_spent and width > narrowest and failures < _MOST_FAILURES:
        surface = Surface(problem, terms, width)
        found = newton(surface, coef, progress, damping=1e-4, enough=1e-4, most=60)
        point = surface.at(found.coef, 1)
        width /= _NARROWING
        if point.value == math.inf:  # The window reaches outside the domain.
            continue
        failures = 0 if found.converged else failures + 1
        best = min(best, point, key=lambda each: each.value)
        # Outliers may not set the scale.
        first_blur = first_blur or point.blur
        scale = min(abs(point.value), 1e3 * first_blur)
        if found.converged and (point.blur <= progress.tol * scale or width <= narrowest):
            return found
        # Once the same rows stay on their kinks, the minimum moves in proportion to the width.
        coef = found.coef
        if previous is not None and found.converged:
            ahead = exact.at(coef + (coef - previous) / _NARROWING, 1)
            coef = ahead.coef if ahead.value <= point.value else coef
        previous = found.coef
    return Found(best.coef, False)
