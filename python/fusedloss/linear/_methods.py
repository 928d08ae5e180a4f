"""Chooses the start and the method for a loss, from its description."""

# mypy: disable-error-code="import-untyped"

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from fusedloss._inputs import InputError
from fusedloss._losses.likelihood import Poisson
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MAE
from fusedloss.linear._hinges import as_hinges, as_tied_hinges, fit_hinges
from fusedloss.linear._newton import Found, newton, smoothed
from fusedloss.linear._problem import Collinear, Problem, typical
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import Linear, Rows, Vector
from fusedloss.linear._surfaces import KNOWN_SHAPES, Elements, Point, Surface

# A kinked loss that estimates one of these is straight between its kinks.
_OF_HINGES = {"median", "quantile", "relative_median", "median_of_edges", "median_and_deviation"}
# The location that these estimate doesn't depend on the spread.
_SEPARATE = {"mean_and_variance", "median_and_deviation"}
# Newton's method needs more steps than this only where a loss is all but kinked.
_PATIENCE = 60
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
        found = _minimise(problem, Elements(loss), progress)
    else:
        found = _pooled(problem, loss, progress)
    return Fit(problem.of_model(found.coef), found.converged, spread)


# One elementwise loss.


def _minimise(
    problem: Problem, terms: Elements, progress: Progress, coef: Vector | None = None
) -> Found:
    """From `coef`, or else from a start that suits the loss."""
    described = terms.loss._description
    estimates: Any = described.estimates
    if described.curvature == "kinked" and estimates.statistic in _OF_HINGES:
        distance = estimates.parameters[0] if estimates.statistic == "median_of_edges" else 0.0
        hinges = problem.examined().mapped(as_hinges, terms, distance)
        if distance:
            hinges = hinges.but(count=2 * problem.count, strictness=1e-5)
        return fit_hinges(hinges, progress)

    surface = Surface(problem, terms)
    is_parabola = estimates.statistic == "mean_and_variance" or (
        described.curvature == "quadratic" and estimates.statistic == "mean"
    )
    if is_parabola:
        coef = _constant(problem, terms) if coef is None else coef
        return newton(surface, coef, progress, is_parabola=True)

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
        if found.converged or progress.is_spent:
            return found
        coef = found.coef
    problem.require_examined()
    if surface.at(coef, 1).value == math.inf:
        raise ValueError(
            f"{terms.loss!r} is infinite or undefined at every start that was tried: rescale y, "
            "or fit an intercept"
        )
    return smoothed(problem, terms, coef, _scatter(problem, terms, coef) / 4, progress)


def _coef_of(start: Vector | Point) -> Vector:
    return start.coef if isinstance(start, Point) else start


def _constant(problem: Problem, terms: Elements) -> Vector:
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
    coef = _constant(problem, terms)
    is_convex = _is_convex(Elements(terms.loss, (0.0,) * len(terms.further)))
    if is_convex and described.curvature != "kinked" and (is_log or described.of_residual):
        return _from_sample(Surface(problem, terms), coef, damping)

    # A formula has no link to say what its argument means, so the loss itself picks a start.
    candidates = [coef, np.zeros_like(coef)]
    if problem.intercept and not (is_log or described.of_residual):
        log_mean = _constant(problem, Elements(Poisson("log")))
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
    alpha = min(problem.alpha, 1e-3 * problem.weight / problem.unit**2)
    return _minimise(problem.but(alpha=alpha), Elements(loss), Progress(1e-5, 100)).coef


def _from_sample(surface: Surface, coef: Vector, damping: float) -> Vector | Point:
    problem = surface.problem
    # Enough rows for each column to have some 20 elements in the sample.
    least = max(500, int(20 * problem.size * min(problem.columns / max(problem.row_size, 1), 4)))
    count = max(min(problem.count // 24, 1000 * problem.size), least)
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
        rows: Any = Rows(None, np.full_like(p, target))  # type: ignore[arg-type]
        try:
            grad = terms.at(rows, p)[1]
        except InputError:
            return False
        if (np.diff(grad) < -1e-9 * np.abs(grad[1:])).any():
            return False
    return True


def _scatter(problem: Problem, terms: Elements, coef: Vector) -> float:
    """Roughly how far the predictions are from where each row would have them."""
    if terms.loss._description.predicted[0].link == "log":
        return 1.0
    rows = problem.sample
    residuals = rows.margins(problem.linear(coef)) - rows.y
    return max(typical(residuals), 1e-3 * problem.unit)


# Losses that are more than that.


def _pooled(problem: Problem, loss: Loss, progress: Progress) -> Found:
    """A root or a ratio of a mean: at its minimum, so is the mean with another penalty."""
    terms = Elements(loss._stand_in())
    if not problem.alpha:
        found = _minimise(problem, terms, progress)
        if loss._description.pooling.below:
            _value(problem, loss, found.coef)  # It refuses a denominator of 0.
        return found
    power = 0.5 if loss._description.pooling.root else 1.0
    coef, alphas = _constant(problem, terms), []
    while not progress.is_spent:
        mean = _value(problem, terms.loss, coef)
        alphas.append(problem.alpha * mean / (power * _value(problem, loss, coef)) if mean else 0.0)
        if (
            len(alphas) > 1
            and abs(alphas[-1] - alphas[-2]) <= progress.tol * alphas[-1] + 1e-15 * alphas[0]
        ):
            return found
        found = _minimise(problem.but(alpha=alphas[-1]), terms, progress)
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
            found = _minimise(problem, terms, progress)
            return found, math.exp(_best_log_spread(problem, loss, found.coef, spread))
        coef = _constant(problem, terms)
    else:
        coef = _coef_of(_start(problem, terms, 0.0))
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
        found = _minimise(problem, Elements(loss, (spread,)), progress, found.coef)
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
