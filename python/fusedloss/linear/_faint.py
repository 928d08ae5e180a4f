"""Fits whose loss all but vanishes, so that a faint penalty is most of what is left of the value.

Rounding hides such a penalty from Newton's systems. One that is k times as strong has nearly the
same minimum, and bounds this one: its value is at most k times as far above the least loss.
"""

import math
from collections.abc import Callable

from fusedloss.linear._newton import Found
from fusedloss.linear._problem import Problem
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import Vector
from fusedloss.linear._surfaces import Surface, Terms

# A penalty is faint below this share of what the fit takes off a constant's value.
_FAINT = 1e-8
# It is raised to these shares in turn. The last is about the least that Newton's method resolves.
_SHARES = (1e-3, 1e-5, 1e-7, 1e-9)
# The bound has an error of its own, so it is held to this many times the tolerance.
_LEEWAY = 50


def settled(
    problem: Problem,
    terms: Terms,
    found: Found,
    descend: Callable[[Problem, Vector], Found],
    progress: Progress,
) -> Found:
    """`found`, or else a better fit if its penalty is faint. The loss must be convex."""

    def value(coef: Vector, boost: float = 1.0) -> float:
        return Surface(problem.but(alpha=problem.alpha * boost), terms).at(coef, 1).value

    best, tol = found.coef, _LEEWAY * progress.tol
    penalty, least_loss = float(problem.pull(best) @ best) / 2, value(best, 0)
    if progress.is_spent or not penalty > tol * abs(least_loss):
        return found
    constant = best * (1 - problem.penalised)
    fall = value(constant) - least_loss
    if fall <= 0:
        return Found(constant, found.converged)
    if not penalty < (_FAINT if found.converged else _SHARES[0]) * fall < math.inf:
        return found
    if not found.converged:
        free = descend(problem.but(alpha=0.0), best)
        if not free.converged:
            return found
        least_loss = value(free.coef, 0)
    coef = best
    for share in _SHARES:
        if (boost := share * fall / penalty) <= 1:
            return Found(best, found.converged)
        coef, converged = descend(problem.but(alpha=problem.alpha * boost), coef)
        if not converged:
            continue
        bound = least_loss + (value(coef, boost) - least_loss) / boost
        enough = bound + tol * abs(bound)
        best = min(best, coef, key=value)
        if value(best) > enough:
            best = min(best, descend(problem, coef).coef, key=value)
        if value(best) <= enough:
            return Found(best, True)
    return Found(best, False)
