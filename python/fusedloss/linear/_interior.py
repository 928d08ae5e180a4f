"""An interior point method for a sum of hinges, each `w` times a pinball loss about `y`."""

import math
from typing import Any

import numpy as np

from fusedloss._engine._hinges import Direction, Hinges
from fusedloss.linear._newton import Found
from fusedloss.linear._problem import Problem, typical
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import InMemory, Rows, Vector
from fusedloss.linear._surfaces import EPS

_MOST_STEPS = 200
# Once a small gap has failed its checks this often, rounding is all that is left to chase.
_MOST_DOUBTS = 4
# The share of the way to the boundary that a step may go.
_BOLDNESS = 0.9995
_SIGNS = np.array([[1.0], [-1.0]])


def interior_point(problem: Any, coef: Vector, progress: Progress) -> Found:
    """Mehrotra's predictor and corrector, on rows in memory.

    Every tolerance is relative to the value or to the slopes that the rows have now. Where the fit
    lies on the flat side of each hinge, both are as small as the penalty.
    """
    rows = problem.data.rows
    design, weight = rows.design, float(rows.w.sum())
    predictions = problem.linear(coef).of(design)
    start, residuals = coef, predictions - rows.y
    unit = _scale(residuals[:: len(residuals) // 256 + 1], problem.unit)
    hinges = _first_state(rows, residuals, unit)
    aimed = InMemory(Rows(design, hinges.aims, hinges.weights))
    # Outliers must not loosen the tolerance, and rounding limits it.
    farthest = 100 * unit
    noise = 8 * EPS * (np.abs(predictions) + unit)
    mean_noise = float(rows.w @ noise) / weight
    first, value, doubts = None, math.inf, 0
    for _ in range(_MOST_STEPS):
        if progress.is_spent:
            break
        # The first system is kept, and may read its weights later.
        curved = aimed if first else InMemory(Rows(design, hinges.aims, hinges.weights.copy()))
        product, system = problem.weighted_system(curved, 1e-7)
        if system is None:
            break
        first = first or system
        gap, pull = hinges.gap, problem.pull(coef)
        shown = _value(problem, coef, hinges.residuals) if progress.verbose else 0.0
        progress.count(
            "interior point", problem.count, shown / problem.weight, gap / problem.weight
        )
        rounding = hinges.mass * mean_noise
        # The gap falls far faster than the value, which is needed only once they may be close.
        if gap <= 10 * progress.tol * value + rounding:
            value = _value(problem, coef, np.clip(hinges.residuals, -farthest, farthest))
            # No gap is small beside a minimum of 0, but no value is lower.
            if value <= pull @ coef / 2:
                bare = coef * (1 - problem.penalised) if problem.alpha else coef
                if not _value(problem, bare, _residuals(problem, bare)):
                    return Found(bare, True)
        if gap <= (allowed := progress.tol * value + rounding):
            # The gap bounds the error only if the residuals haven't drifted and the slopes balance.
            drifted = _SIGNS * _residuals(problem, coef) - 2 * noise
            imbalance = (problem.product(InMemory(Rows(design, hinges.slopes))) + pull) * (
                weight / hinges.mass
            )
            if (
                np.vdot(np.maximum(drifted, 0), hinges.slack) <= 4 * allowed
                and imbalance @ first.solve(imbalance) <= 4e-6 * progress.tol * weight * unit
            ):
                return Found(coef, True)
            if (doubts := doubts + 1) == _MOST_DOUBTS:
                break

        direction = hinges.direct(problem.linear(-system.solve(product + pull)).of(design))
        hoped = 1 - direction.gain(*_lengths(problem, direction)) / gap
        hinges.correct(max(hoped, 0) ** 3 * gap / hinges.slack.size)

        step = -system.solve(problem.product(aimed) + pull)
        moved = problem.linear(step).of(design)
        direction = hinges.direct(moved)
        if not math.isfinite(sum(direction)):
            break
        primal, dual = _lengths(problem, direction)
        coef = coef + primal * step
        hinges.advance(moved, primal, dual)
        if not hinges.gap > 0:
            break
    # On its way, the method may be further from the minimum than it began.
    is_lower = _value(problem, coef, hinges.residuals) <= _value(problem, start, residuals)
    return Found(coef if is_lower else start, False)


def _first_state(rows: Any, residuals: Vector, unit: float) -> Hinges:
    parts = np.maximum(_SIGNS * residuals, 0) + unit / 4
    # A far row starts near the slope that it will have, or it would set the scale of every step.
    slack = rows.w * np.minimum(0.5, 2 * unit / parts)
    slack = np.where(parts > parts[::-1], slack, rows.w - slack[::-1])
    return Hinges(rows.level, residuals, parts, slack)


def _residuals(problem: Any, coef: Vector) -> Vector:
    rows = problem.data.rows
    residuals: Vector = problem.linear(coef).of(rows.design) - rows.y
    return residuals


def _value(problem: Any, coef: Vector, residuals: Vector) -> float:
    rows = problem.data.rows
    slopes = rows.w * ((residuals > 0) - rows.level)
    return float(slopes @ residuals + problem.pull(coef) @ coef / 2)


def _scale(residuals: Vector, of_targets: float) -> float:
    """That of the residuals, apart from the tied targets that the start all but passes through."""
    others = typical(residuals[np.abs(residuals) > 1e-4 * of_targets])
    return max(typical(residuals), min(others, of_targets)) or of_targets


def _lengths(problem: Problem, direction: Direction) -> tuple[float, float]:
    """How far the primal and the dual step can go. A penalty ties the two together."""
    primal = _BOLDNESS / max(direction.primal_share, _BOLDNESS)
    dual = _BOLDNESS / max(direction.dual_share, _BOLDNESS)
    return (min(primal, dual),) * 2 if problem.alpha else (primal, dual)
