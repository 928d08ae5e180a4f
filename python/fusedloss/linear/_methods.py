"""Chooses the start and the method for one elementwise loss, from its description."""

import functools
import math
from typing import Any

import numpy as np

from fusedloss._inputs import InputError
from fusedloss._losses.likelihood import Poisson
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MAE
from fusedloss.linear._faint import settled
from fusedloss.linear._hinges import as_hinges, fit_hinges
from fusedloss.linear._newton import Found, newton, smoothed
from fusedloss.linear._problem import Problem, typical
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import Rows, Vector
from fusedloss.linear._surfaces import KNOWN_SHAPES, Elements, Point, Surface

# A kinked loss that estimates one of these is straight between its kinks.
_OF_HINGES = {"median", "quantile", "relative_median", "median_of_edges", "median_and_deviation"}
# Newton's method needs more steps than this only where a loss is all but kinked.
_PATIENCE = 60


def minimise(
    problem: Problem, terms: Elements, progress: Progress, coef: Vector | None = None
) -> Found:
    """From `coef`, or else from a start that suits the loss."""
    described = terms.loss._description
    estimates: Any = described.estimates
    if described.curvature == "kinked" and estimates.statistic in _OF_HINGES:
        distance = estimates.parameters[0] if estimates.statistic == "median_of_edges" else 0.0
        hinges = problem.examined().mapped(as_hinges, terms, distance)
        if distance:
            hinges = hinges.but(count=2 * problem.count)
        return fit_hinges(hinges, progress)

    def descend(problem: Problem, coef: Vector | None) -> Found:
        return _descend(problem, terms, progress, coef)

    found = descend(problem, coef)
    # Only a flat stretch of the loss, or columns that repeat unexamined, leave it to the penalty.
    may_be_flat = problem.is_wide or described.curvature in ("kinked", "measured")
    if problem.alpha and may_be_flat and _is_convex(terms):
        return settled(problem, terms, found, descend, progress)
    return found


def _descend(problem: Problem, terms: Elements, progress: Progress, coef: Vector | None) -> Found:
    described = terms.loss._description
    estimates: Any = described.estimates
    surface = Surface(problem, terms)
    is_parabola = estimates.statistic == "mean_and_variance" or (
        described.curvature == "quadratic" and estimates.statistic == "mean"
    )
    if is_parabola:
        coef = constant(problem, terms) if coef is None else coef
        found = newton(surface, coef, progress, is_parabola=True)
        if found.converged or progress.is_spent:
            return found

    is_kinked = described.curvature == "kinked"
    damping = 0.1 if described.curvature == "robust" and coef is None else 0.0
    start = _start(problem, terms, damping) if coef is None else coef
    coef = _coef_of(start)
    if not is_kinked:
        is_formula = described.curvature not in KNOWN_SHAPES
        found = newton(
            surface,
            start,
            progress,
            damping=damping,
            most=_PATIENCE,
            may_have_kinks=is_formula,
        )
        coef = found.coef
        may_be_sharp = described.of_residual and (is_formula or described.curvature == "robust")
        is_sure = found.converged and not (may_be_sharp and _is_sharp(problem, terms, coef))
        if is_sure or progress.is_spent:
            return Found(coef, is_sure)
    problem.require_examined()
    if surface.at(coef, 1).value == math.inf:
        raise ValueError(
            f"{terms.loss!r} is infinite or undefined at every start that was tried: rescale y, "
            "or fit an intercept"
        )
    return smoothed(problem, terms, coef, _scatter(problem, terms, coef) / 4, progress)


def best_start(problem: Problem, terms: Elements) -> Vector:
    return _coef_of(_start(problem, terms, 0.0))


def _coef_of(start: Vector | Point) -> Vector:
    return start.coef if isinstance(start, Point) else start


def constant(problem: Problem, terms: Elements) -> Vector:
    """Roughly the best intercept alone."""
    coef, rows = np.zeros(problem.size), problem.sample
    if not problem.intercept:
        return coef
    described = terms.loss._description
    if described.predicted[0].link == "log":
        shift = 0.0 if rows.offset is None else float(rows.offset.max())
        total, exposure = _totals(rows, shift)
        if total <= 0:
            total, exposure = problem.data.sum(_totals, shift)
        coef[-1] = math.log(total / exposure) - shift if 0 < total / exposure < math.inf else 0
    else:
        y = rows.y if rows.offset is None else rows.y - rows.offset
        coef[-1] = y[0] if described.curvature == "quadratic" else np.sort(y)[len(y) // 2]
    return coef


def _totals(rows: Rows, shift: float) -> tuple[Any, Any]:
    exposure = np.ones_like(rows.y) if rows.offset is None else np.exp(rows.offset - shift)
    return rows.weighted(np.maximum(rows.y, 0)).sum(), rows.weighted(exposure).sum()


def _start(problem: Problem, terms: Elements, damping: float) -> Vector | Point:
    """A fit to a sample of the rows, with its Hessian; or to a convex loss, if this one isn't."""
    described = terms.loss._description
    is_log = described.predicted[0].link == "log"
    coef = constant(problem, terms)
    is_convex = _is_convex(Elements(terms.loss, (0.0,) * len(terms.further)))
    if is_convex and described.curvature != "kinked" and (is_log or described.of_residual):
        return _from_sample(Surface(problem, terms), coef, damping)

    # A formula has no link to say what its argument means, so the loss itself picks a start.
    candidates = [coef, np.zeros_like(coef)]
    if problem.intercept and not (is_log or described.of_residual):
        log_mean = constant(problem, Elements(Poisson("log")))
        candidates += [log_mean, np.exp(log_mean) * (1 - problem.penalised)]
    if not is_log and (not is_convex or described.curvature == "kinked"):
        problem.require_examined()
        robust = _rough_fit(problem, MAE())
        if described.of_residual:
            return robust
        candidates.append(robust)
    elif is_log and described.target.lowest >= 0:
        candidates.append(_rough_fit(problem, Poisson("log")))
    surface = Surface(problem, terms)
    return min(candidates, key=lambda each: surface.at(each, 1).value)


def _rough_fit(problem: Problem, loss: Loss) -> Vector:
    # A penalty means something else beside another loss, so a start gets little of it.
    alpha = min(problem.alpha, 1e-3 * problem.weight / problem.unit / problem.unit)
    return minimise(problem.but(alpha=alpha), Elements(loss), Progress(1e-5, 100)).coef


def _from_sample(surface: Surface, coef: Vector, damping: float) -> Vector | Point:
    problem = surface.problem
    # Enough rows for each column to have some 20 elements in the sample.
    least = max(500, int(20 * problem.size * min(problem.columns / max(problem.row_size, 1), 4)))
    # More rows give a closer start, and so save passes, but ever fewer.
    count = max(least, min(problem.count // 8, int(4 * math.sqrt(problem.count * problem.size))))
    is_worth = problem.hessian_cost and 4 * count <= problem.count
    if not is_worth or count * problem.row_size > problem.data.room:
        return coef
    sample = problem.sampled(count)
    if not sample.weight:
        return coef
    # Few steps, as a rare column may have no finite best coefficient in the sample.
    steps = Progress(0.1, 8 if damping else 5)
    rough = Surface(sample, surface.terms)
    try:
        fitted, settled = newton(rough, coef, steps, damping=damping)
    except InputError:  # The pass over all the rows will name the right one.
        return coef
    scale, there = problem.weight / sample.weight, rough.at(fitted, 2)
    if settled and not damping and there.system and there.system.pivot > 1e-6:
        point = surface.at(fitted, 1)._replace(system=there.system.times(scale))
    else:
        point = surface.at(fitted, 2, damping)
    # Rows that are unlike any in the sample may be predicted wildly.
    is_as_expected = point.value <= scale * (there.value + abs(there.value) / 2)
    return point if is_as_expected or point.value < surface.at(coef, 1).value else coef


def _slopes(terms: Elements, target: float, p: Vector) -> Any:
    no_design: Any = None
    return terms.at(Rows(no_design, np.full_like(p, target)), p)[1]


@functools.lru_cache(maxsize=256)
def _is_convex(terms: Elements) -> bool:
    """Whether the gradient never falls, at predictions of every size around a few targets."""
    described = terms.loss._description
    location = described.predicted[0]
    distances = (
        np.geomspace(1e-3, 30, 60) if location.link == "log" else 2 ** np.arange(-60, 60, 0.25)
    )
    for target in (1.0,) if described.of_residual else (0.5, 3.0, 100.0):
        p = target * (location.link != "log") + np.concatenate([-distances[::-1], distances])
        p = p if location.link == "log" else p[p > location.lowest]
        try:
            grad = _slopes(terms, target, p)
        except InputError:
            return False
        if (np.diff(grad) < -1e-9 * np.abs(grad[1:])).any():
            return False
    return True


def _is_sharp(problem: Problem, terms: Elements, coef: Vector) -> bool:
    """Whether a convex loss bends in so narrow a range that Newton's steps can't leave it."""
    if not _is_convex(terms):
        return False
    near, far = _slopes(terms, 0.0, _scatter(problem, terms, coef) * np.array([1e-7, 1]))
    return bool(near > far / 2 > 0)


def _scatter(problem: Problem, terms: Elements, coef: Vector) -> float:
    """Roughly how far the predictions are from where each row would have them."""
    if terms.loss._description.predicted[0].link == "log":
        return 1.0
    rows = problem.sample
    residuals = rows.margins(problem.linear(coef)) - rows.y
    return max(typical(residuals), 1e-3 * problem.unit)
