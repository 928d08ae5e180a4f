"""Fits a whole loss, with its heads, its spread or its pooling, through elementwise ones."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from fusedloss._losses.loss import Loss
from fusedloss.linear._hinges import as_tied_hinges, fit_hinges
from fusedloss.linear._methods import best_start, constant, minimise
from fusedloss.linear._newton import Found
from fusedloss.linear._problem import Collinear, Problem
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import Linear, Rows, Vector
from fusedloss.linear._surfaces import Elements

# The location that these estimate doesn't depend on the spread.
_SEPARATE = {"mean_and_variance", "median_and_deviation"}
# A scale whose logarithm falls this far below the targets' is lost in their rounding, and is 0.
_COLLAPSE = 27.0


class Fit(NamedTuple):
    """`coef` has the intercept last, and a row for each head if there are heads."""

    coef: Vector
    converged: bool
    spread: float | None = None


def refuse_unfit(loss: Loss) -> None:
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss object, such as fusedloss.Huber(), not {loss!r}")
    described = loss._description
    location, *further = described.predicted
    if not described.differentiable:
        why = "a score with no gradient: fit a loss, such as MSE(), and score the model with this"
    elif described.members:
        why = f"which scores an {described.members.kind} as a whole: use {described.instead}"
    elif location.lowest >= 0 and location.link != "log":
        why = 'as X @ coef can\'t be kept positive: use link="log"'
    elif len(further) > 1 or (further and further[0].lowest < 0):
        why = "which has several predicted arguments: write all but the first as constants"
    elif described.ties_heads and described.curvature != "kinked":
        why = "a sum with tied heads: drop crossing_penalty, and use fusedloss.quantiles.uncross"
    else:
        return
    raise ValueError(f"a linear model can't fit {loss!r}, {why}")


def fit(problem: Problem, loss: Loss, progress: Progress) -> Fit:
    if loss._description.heads:
        return _fit_heads(problem, loss, progress)
    try:
        return _fit_one(problem, loss, progress)
    except Collinear:
        return _fit_one(problem.examined(), loss, progress)


def _fit_one(problem: Problem, loss: Loss, progress: Progress) -> Fit:
    described = loss._description
    if described.curvature in ("kinked", "robust") or len(described.predicted) > 1:
        problem = problem.examined()
    spread = None
    if not problem.size:  # Every column is 0.
        found = Found(np.zeros(0), True)
        if len(described.predicted) > 1:
            spread = math.exp(_best_log_spread(problem, loss._linked("log"), found.coef, 0.0))
    elif len(described.predicted) > 1:
        found, spread = _with_spread(problem, loss._linked("log"), progress)
    elif described.pooling.is_elementwise:
        found = minimise(problem, Elements(loss), progress)
    else:
        found = _pooled(problem, loss, progress)
    return Fit(problem.of_model(found.coef), found.converged, spread)


def _pooled(problem: Problem, loss: Loss, progress: Progress) -> Found:
    """A root or a ratio of a mean: at its minimum, so is the mean with another penalty."""
    terms = Elements(loss._stand_in())
    if not problem.alpha:
        found = minimise(problem, terms, progress)
        if loss._description.pooling.below:
            _value(problem, loss, found.coef)  # It refuses a denominator of 0.
        return found
    power = 0.5 if loss._description.pooling.root else 1.0
    coef, alphas = constant(problem, terms), []
    while not progress.is_spent:
        mean = _value(problem, terms.loss, coef)
        alphas.append(problem.alpha * mean / (power * _value(problem, loss, coef)) if mean else 0.0)
        if (
            len(alphas) > 1
            and abs(alphas[-1] - alphas[-2]) <= progress.tol * alphas[-1] + 1e-15 * alphas[0]
        ):
            return found
        found = minimise(problem.but(alpha=alphas[-1]), terms, progress)
        coef = found.coef
    return Found(coef, False)


def _value(problem: Problem, loss: Loss, coef: Vector) -> float:
    (states,) = problem.data.sum(_states, loss, problem.linear(coef))
    (value,) = loss._plan.results(loss._plan.merged(*states), 0, "raise").values()
    return float(value)


def _states(rows: Rows, loss: Loss, linear: Linear) -> tuple[list[Any]]:
    call = loss._plan.call(rows.y, rows.margins(linear), (), {}, rows.w)
    return ([loss._plan.states(call, None, "raise")],)


def _with_spread(problem: Problem, loss: Loss, progress: Progress) -> tuple[Found, float]:
    """The coefficients and the spread in turn. They are all but orthogonal, so that is quick."""
    described: Any = loss._description
    is_log, power = described.predicted[0].link == "log", described.predicted[1].power
    spread = 0.0 if is_log else power * math.log(problem.unit)
    terms = Elements(loss, (spread,))
    if described.estimates.statistic in _SEPARATE:
        if not problem.alpha:
            found = minimise(problem, terms, progress)
            return found, math.exp(_best_log_spread(problem, loss, found.coef, spread))
        coef = constant(problem, terms)
    else:
        coef = best_start(problem, terms)
    lowest = spread - _COLLAPSE * (2 if is_log else power)
    found = Found(coef, False)
    last_spread = last_change = math.nan
    for turn in range(progress.most + 1):
        best = _best_log_spread(problem, loss, found.coef, spread)
        change = max(best, lowest) - spread
        if turn and abs(change) <= progress.tol:
            return found, math.exp(best) if best > lowest else 0.0
        if progress.is_spent:
            break
        # Where the turns do creep, a secant jumps to their end.
        slowing = (
            (last_change - change) / (spread - last_spread)
            if turn > 2 and spread != last_spread
            else 1.0
        )
        last_spread, last_change = spread, change
        jump = change / slowing if slowing > 0 else math.copysign(math.inf, change)
        reach = max(abs(change), 3.0)
        spread = max(spread + min(max(jump, -reach), reach), lowest)
        found = minimise(problem, Elements(loss, (spread,)), progress, found.coef)
    return Found(found.coef, False), math.exp(spread)


def _best_log_spread(problem: Problem, loss: Loss, coef: Vector, start: float) -> float:
    """−inf if the loss keeps falling as the spread does."""
    predicted = problem.data.map(_predicted, problem.linear(coef))

    @functools.cache
    def slope(spread: float) -> float:
        return float(predicted.sum(_spread_slope, loss, spread)[0])

    near, stride = start, -math.copysign(0.01, slope(start))
    while slope(near) * stride <= 0 and abs(near) < 700:
        far, near, stride = near, min(max(near + stride, -700), 700), 8 * stride
    if slope(near) * stride <= 0:
        return math.copysign(math.inf, stride)
    return float(optimize.brentq(slope, far, near, xtol=1e-12))


def _predicted(rows: Rows, linear: Linear) -> Rows:
    return rows._replace(offset=rows.margins(linear))


def _spread_slope(rows: Any, loss: Loss, spread: float) -> tuple[float]:
    options: Any = {"sample_weight": rows.w, "reduction": "sum"}
    return (loss.value_and_grad(rows.y, rows.offset, spread, **options)[1][1],)


def _fit_heads(problem: Problem, loss: Loss, progress: Progress) -> Fit:
    """The loss is the mean over the heads, so each has that many times the penalty."""
    described, heads = loss._description, loss._each_head()
    problem = problem.but(alpha=problem.alpha * len(heads))
    if described.ties_heads:
        return _fit_tied_heads(problem, loss, progress)
    problem, fits, most = problem.examined(), [], 0
    for index, head in enumerate(heads):
        progress.iterations = 0
        fits.append(_fit_one(problem.mapped(_of_head, index), head, progress))
        most = max(most, progress.iterations)
    progress.iterations = most
    return Fit(np.array([each.coef for each in fits]), all(each.converged for each in fits))


def _of_head(rows: Rows, index: int) -> Rows:
    if rows.offset is None:
        return rows
    return rows._replace(offset=np.ascontiguousarray(rows.offset[:, index]))


def _fit_tied_heads(problem: Problem, loss: Loss, progress: Progress) -> Fit:
    """One linear program for all the heads, with a hinge wherever two could cross."""
    levels = np.array(loss._description.levels)
    heads = len(levels)
    # The first head's slope above the target, when it is under the second head and when over it.
    rising = np.arange(1.0, heads + 1)
    apart, crossed = (
        loss.value_and_grad([0.0], [p], reduction="sum")[1][0, 0] for p in (rising, rising[::-1])
    )
    factor = apart / (1 - levels[0])
    options = (levels, (crossed - apart) / factor, problem.centre, problem.intercept)
    tied = problem.mapped(as_tied_hinges, *options)
    count = problem.count * (2 * heads - 1)
    tied = Problem(
        tied.data,
        tied.sample,
        count,
        problem.weight,
        None,
        intercept=False,
        alpha=problem.alpha / factor,
    )
    tied.penalised = np.tile(problem.penalised, heads)
    tied = tied.examined()
    found = fit_hinges(tied, progress)
    each_head = tied.of_model(found.coef).reshape(heads, -1)
    return Fit(problem.uncentred(each_head.T).T, found.converged)
