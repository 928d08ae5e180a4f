"""An interior point method for a sum of hinges, each `w` times a pinball loss about `y`."""

import math
from typing import Any

import numpy as np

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


def interior_point(problem: Any, coef: Vector, progress: Progress) -> Found:
    """Mehrotra's predictor and corrector, on rows in memory.

    A residual is `parts[0] - parts[1]`, and its slope lies `slack[0]` under the highest and
    `slack[1]` over the lowest. All four stay positive while `parts * slack` goes to 0.
    """
    rows = problem.data.rows
    design = rows.design
    predictions = problem.linear(coef).of(design)
    residuals = predictions - rows.y
    start, start_residuals = coef, residuals.copy()
    unit = _scale(residuals[:: len(residuals) // 256 + 1], problem.unit)
    signs = np.repeat([[1.0], [-1.0]], len(residuals), axis=1)
    inside = np.where(rows.level > 0, rows.level, 0.5)
    lowest = -rows.w * rows.level
    parts = np.maximum(signs * residuals, 0) + unit / 4
    # An outlier starts with the slope that it will have, or it would set the scale of every step.
    slack = rows.w * np.array([1 - inside, inside]) * np.minimum(1, 1e3 * unit / parts)
    slack = np.where(parts > parts[::-1], slack, rows.w - slack[::-1])
    # Outliers must not loosen the tolerance, and rounding limits it.
    farthest = 100 * unit
    rounding = 4 * EPS * float(rows.w @ (np.abs(predictions) + unit))
    first, value, whole = None, math.inf, math.inf
    tol, doubts = progress.tol * problem.strictness, 0
    for _ in range(_MOST_STEPS):
        if progress.is_spent:
            break
        ratios = parts / slack
        weights = 1 / (ratios[0] + ratios[1])
        slopes, pull = lowest + slack[1], problem.pull(coef)
        aims = slopes + weights * residuals
        product, system = problem.weighted_system(InMemory(Rows(design, aims, weights)), 1e-7)
        if system is None:
            break
        gap = float(np.vdot(parts, slack))
        # The gap falls far faster than the value, which is needed only once they may be close.
        if progress.verbose or gap <= 10 * tol * value + rounding:
            losses = rows.w * ((residuals > 0) - rows.level)
            penalty = float(pull @ coef) / 2
            whole = float(losses @ residuals) + penalty
            value = float(losses @ np.minimum(np.maximum(residuals, -farthest), farthest)) + penalty
        progress.count(
            "interior point", problem.count, whole / problem.weight, gap / problem.weight
        )
        first = first or system
        if gap <= (allowed := tol * value + rounding):
            # The gap bounds the error only if the residuals haven't drifted and the slopes balance.
            residuals = problem.linear(coef).of(design) - rows.y
            is_true = np.vdot(np.maximum(signs * residuals, 0), slack) <= 4 * allowed
            imbalance = problem.product(InMemory(Rows(design, slopes))) + pull
            if (
                is_true
                and imbalance @ first.solve(imbalance) <= 1e-6 * progress.tol * rows.w.sum() * unit
            ):
                return Found(coef, True)
            if (doubts := doubts + 1) == _MOST_DOUBTS:
                break

        step = -system.solve(product + pull)
        moved = problem.linear(step).of(design)
        turn = weights * (moved + residuals) * signs  # What `slack` loses.
        shrink = turn / slack
        lose = parts * (1 - shrink)  # What `parts` loses.
        primal, dual = _lengths(problem, 1 - shrink.min(), shrink.max())
        hoped = float(np.vdot(parts - primal * lose, slack - dual * turn))
        target = (hoped / gap) ** 3 * gap / parts.size

        extra = (target - lose * turn) / slack
        aimed = residuals + extra[1] - extra[0]
        step = -system.solve(
            problem.product(InMemory(Rows(design, slopes + weights * aimed))) + pull
        )
        moved = problem.linear(step).of(design)
        turn = weights * (moved + aimed) * signs
        lose = parts - extra - ratios * turn
        primal, dual = _lengths(problem, (lose / parts).max(), (turn / slack).max())
        if not (math.isfinite(primal + dual) and np.isfinite(step).all()):
            break
        coef = coef + primal * step
        residuals += primal * moved
        parts -= primal * lose
        slack -= dual * turn
    # On its way, the method may be further from the minimum than it began.
    before, after = ((rows.w * ((r > 0) - rows.level)) @ r for r in (start_residuals, residuals))
    return Found(coef if after <= before else start, False)


def _scale(residuals: Vector, of_targets: float) -> float:
    """That of the residuals, apart from the tied targets that the start all but passes through."""
    others = typical(residuals[np.abs(residuals) > 1e-4 * of_targets])
    return max(typical(residuals), min(others, of_targets)) or of_targets


def _lengths(problem: Problem, *largest_shares: float) -> tuple[float, float]:
    """How far the primal and the dual step can go. A penalty ties the two together."""
    primal, dual = (_BOLDNESS / max(float(share), _BOLDNESS) for share in largest_shares)
    return (min(primal, dual),) * 2 if problem.alpha else (primal, dual)
