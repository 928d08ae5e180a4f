"""The gradient g and the curvature h that a tree is grown on.

A leaf moves by −Σg/Σh, and the Hessian alone is a poor h: it is 0 beside a kink, and negative in
some tails. So h = max(Hessian, |g|/reach), where a row's reach is the longest step that it may ask
for: to its own label, or 2 in a logarithm. docs/boosting.md gives the reason for each limit.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fusedloss._boosting._traits import Argument, traits_of
from fusedloss._boosting._workers import Array, Rows
from fusedloss._losses.loss import Loss

SAMPLED_ROWS = 2048
_LOG_REACH = 2
# Of a logarithm's Hessian, as in both libraries' own Poisson objective.
_LOG_DAMPING = math.exp(0.7)
# XGBoost's defaults want a curvature of 1 in each leaf, and add 1 to it.
_LEAST_MEAN_CURVATURE = 0.25
# Of a typical row's curvature. With less, LightGBM gives an outlier a leaf of its own.
_LEAST_SHARE = 0.01
# Of a robust loss's top curvature, which a typical row must keep.
_CORE_SHARE = 0.25
# In median deviations of the labels.
_OUTLYING = 10
# A kinked loss has a pace of 1 at this many rows in its tails. Beyond this factor either way, the
# number no longer matters.
_TAIL_ROWS, _PACES = 200, 20
_MOST_MAGNIFICATION = 2.0**64


class Column(NamedTuple):
    """One column of the predictions, and the float32 arrays to fill for it."""

    y: Array
    p: Array
    w: Array | None
    grad: Array
    hess: Array


def fill(loss: Loss, columns: list[Column], rows: Rows) -> bool:
    """Fill a column for each argument of one head. True if any row's result depends on others."""
    arguments = traits_of(loss).arguments
    if arguments[0].curvature == "robust":
        return _robust(loss, columns[0], rows) | _lift(columns[0], rows)

    y, _, w, _, _ = columns[0]
    pairs = list(zip(arguments, columns, strict=True))
    grads, hessians = tuple(each.grad for each in columns), tuple(each.hess for each in columns)
    loss.value_grad_hess(
        y,
        *(_evaluated_at(argument, column, rows) for argument, column in pairs),
        sample_weight=w,
        reduction="sum",
        out=(grads, hessians) if len(columns) > 1 else grads + hessians,
    )
    pooled = [_limit_steps(argument, column, rows) for argument, column in pairs]
    return any(pooled)


def _limit_steps(argument: Argument, column: Column, rows: Rows) -> bool:
    y, p, _, grad, hess = column
    match argument.curvature:
        case "quadratic":
            return False
        case "kinked":
            _kinked(argument.level, column, rows)
            return True
        case "logarithm":
            # With |g| alone, distant rows would all ask for the same step. LightGBM then finds no
            # split, and without one it doesn't move.
            bound = np.abs(grad)
            bound += hess.clip(0, np.inf, out=hess)
            hess *= _LOG_DAMPING
            bound /= _LOG_REACH
            np.maximum(hess, bound, out=hess)
            scale(column, argument.weight)
            # A likelihood's g²/h is about 1 in its own unit, where rare events should count as few.
            return _lift(column, rows, most=1 / (_mean_gain(column, rows) or 1))
        case _:
            np.fmax(hess, grad / (p - y), out=hess, where=p != y)
    return _lift(column, rows)


def _evaluated_at(argument: Argument, column: Column, rows: Rows) -> Array:
    y, p, _, _, _ = column
    if argument.curvature == "kinked" and (tied := p == y).any():
        # The kink would report a slope of 0, so a row there counts as on its steeper side.
        steeper = -np.inf if argument.level > 0.5 else np.inf
        return np.nextafter(p, steeper, out=p.copy(), where=tied)
    if argument.lowest == -math.inf:
        return p
    # A sum of trees can leave the domain, and the Hessian near its edge would hold a leaf still.
    least = min(rows.workers.gather(float(np.fmin.reduce(y, initial=np.inf))))
    return np.maximum(p, max(argument.lowest, (argument.lowest + least) / 2))


def _sizes(y: Array, residual: Array) -> Array:
    """|r|, with outliers capped. The cap ignores tied labels, whose residuals soon reach 0."""
    deviations = np.abs(y - _middle(y))
    deviations = deviations[deviations > 0]
    return np.minimum(np.abs(residual), _OUTLYING * _middle(deviations) or np.inf)


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0


def _kinked(level: float, column: Column, rows: Rows) -> None:
    """The reach is |r| and a width, without which rows at their kink would hold every leaf."""
    y, p, w, grad, hess = column
    residual, slopes = np.subtract(p, y, out=hess), np.abs(grad)
    if w is not None and not w.all():  # A row that is left out may hold anything.
        residual[w == 0] = 0
    labels, r, sampled = rows.sample(y, residual, slopes)
    # Where the loss is flat, as in a tube, a row resists as a typical one does.
    sloped = sampled > 0
    typical = sampled.sum() / rows.weights[sloped].sum() if sloped.any() else 1
    flat = np.flatnonzero(slopes == 0)
    slopes[flat] = typical * (1 if w is None else w[flat])
    sampled = np.where(sloped, sampled, typical * rows.weights)
    size = float((_sizes(labels, r) * sampled).sum() / sampled.sum())
    if not (size and np.ptp(labels)):  # The few rows that are not tied missed the sample.
        total = np.abs(residual).sum(dtype=np.float64)
        size = float(sum(rows.workers.gather(total))) / rows.count or 1

    # Long steps overfit a tail of few rows, and short ones take many rounds to fit a large one.
    tail = 2 * min(level, 1 - level)
    pace = min(max(rows.count * tail / _TAIL_ROWS, 1 / _PACES), _PACES) ** (1 / 3)
    width, scratch = size * tail * pace / 4, np.empty_like(slopes)
    if tail < 1:
        # As shares of the mean of the two slopes, the steep one is 2 − tail and the gentle tail.
        steep, gentle = 1 / (2 - tail), min(max(tail ** (2 / 3) / pace, tail), 1) / tail
        on_gentle_side = residual > 0 if level > 0.5 else residual < 0
        np.multiply(on_gentle_side, np.float32(gentle - steep), out=scratch)
        slopes *= np.add(scratch, steep, out=scratch)

    # A row at the typical distance is to count for the share of rows in the tail.
    factor = size * tail / 2 / _weighted_mean(slopes, rows)
    distance = np.abs(residual, out=hess)
    # Near its kink a row eases off, or it would step across. That biases the fit, so it is narrow.
    grad *= np.multiply(distance, max(pace, 1) / width, out=scratch).clip(0, 1, out=scratch)
    distance += width
    np.divide(slopes, distance.clip(0, size / _LEAST_SHARE, out=hess), out=hess)
    scale(column, factor)


@functools.lru_cache(maxsize=64)
def _profile(loss: Loss) -> tuple[float, float]:
    """The curvature at a perfect fit, and the residual up to which g/r keeps a share of it."""
    r = np.append(0, np.exp2(np.arange(-120, 120, 1 / 16)))
    _, grad, hess = loss.value_grad_hess(np.zeros_like(r), r, reduction="sum")
    return float(hess[0]), float(r[grad >= _CORE_SHARE * hess[0] * r][-1])


def _robust(loss: Loss, column: Column, rows: Rows) -> bool:
    """The loss is widened while most rows would be outliers, and the few others hold the leaves."""
    y, p, w, grad, hess = column
    peak, core = _profile(loss)
    residual = np.subtract(p, y, out=hess)
    sizes = _sizes(*rows.sample(y, residual))
    typical = max(_middle(sizes), float(sizes.mean()) / 4)
    widening = max(typical / core, 1) if core else 1
    if widening > 1:
        residual /= widening
    zeros = np.broadcast_to(np.float32(0), residual.shape)
    loss.value_and_grad(zeros, residual, sample_weight=w, reduction="sum", out=grad)
    top = peak if w is None else peak * w
    np.fmin(np.divide(grad, residual, out=hess), top, out=hess)
    hess.clip(top * _LEAST_SHARE, top, out=hess)
    if widening > 1:
        grad *= widening
    return widening > 1


def _weighted_mean(values: Array, rows: Rows) -> float:
    """Of values that already hold their row's weight."""
    return float(rows.sample(values)[0].sum() / rows.weights.sum())


def _mean_gain(column: Column, rows: Rows) -> float:
    """The mean of g²/h, which is what a row gains from a leaf of its own, for a unit of weight."""
    g, h = rows.sample(column.grad, column.hess)
    return float(np.divide(g * g, h, out=np.zeros_like(g), where=h > 0).sum() / rows.weights.sum())


def _lift(column: Column, rows: Rows, most: float = math.inf) -> bool:
    """Scale up a curvature that a booster would take for too few rows."""
    found = _weighted_mean(column.hess, rows)
    factor = max(1, min(_LEAST_MEAN_CURVATURE / found, most)) if found > 0 else 1
    scale(column, factor)
    return factor > 1


def magnification(column: Column, rows: Rows, least_gain: float) -> float:
    """The power of 2 that brings a row's mean gain up to `least_gain`."""
    gain = _mean_gain(column, rows) * float(rows.weights.mean())
    if not 0 < gain < least_gain:
        return 1
    return min(2.0 ** math.ceil(math.log2(least_gain / gain)), _MOST_MAGNIFICATION)


def scale(column: Column, factor: float) -> None:
    """Both alike, which leaves the steps as they are."""
    if factor != 1:
        for each in (column.grad, column.hess):
            each *= factor
