"""The gradient g and the curvature h that a tree is grown on.

A leaf moves by −Σg/Σh, and the Hessian alone is a poor h: it is 0 beside a kink, and negative in
some tails. So h = max(Hessian, |g|/reach), where a row's reach is the longest step that it may ask
for: to its own label, or 2 in a logarithm. docs/boosting.md gives the reason for each limit.
"""

import functools
import math
from collections.abc import Iterator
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
# Of the mean curvature, for a row whose own has faded.
_LEAST_COUNTED = 0.2
# Of a robust loss's top curvature, which a typical row must keep.
_CORE_SHARE = 0.25
# In median deviations of the labels.
_OUTLYING = 10
# A kinked loss has a pace of 1 at this many rows in its tails. Beyond this factor either way, the
# number no longer matters.
_TAIL_ROWS, _PACES = 200, 20
_MOST_MAGNIFICATION = 2.0**64
# With this many labels above 0, each label of 0 resists as much as a mean label would.
_FEW_EVENTS = 256
# A series of passes over this many rows stays in the cache.
_BLOCK = 1 << 15
_ZERO = bytes(4)


class Column(NamedTuple):
    """One column of the predictions, and the float32 arrays to fill for it."""

    y: Array
    p: Array
    w: Array | None
    grad: Array
    hess: Array

    def blocks(self) -> Iterator["Column"]:
        for start in range(0, len(self.y), _BLOCK):
            block = slice(start, start + _BLOCK)
            w = None if self.w is None else self.w[block]
            yield Column(self.y[block], self.p[block], w, self.grad[block], self.hess[block])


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
    pooled = [_limit_steps(loss, argument, column, rows) for argument, column in pairs]
    return any(pooled)


def _limit_steps(loss: Loss, argument: Argument, column: Column, rows: Rows) -> bool:
    y, p, _, grad, hess = column
    match argument.curvature:
        case "quadratic":
            return False
        case "kinked":
            _kinked(argument.level, column, rows)
            return True
        case "logarithm":
            _logarithm(argument.weight, column)
            held = traits_of(loss).logarithmic and _hold_zeros(loss, argument.weight, column, rows)
            if argument.fades:
                _keep_counted(column, rows)
            # A likelihood's g²/h is about 1 in its own unit, where rare events should count as few.
            return _lift(column, rows, to_unit_gain=True) or held or argument.fades
        case _:
            np.fmax(hess, grad / (p - y), out=hess, where=p != y)
    return _lift(column, rows)


def _logarithm(weight: float, column: Column) -> None:
    for block in column.blocks():
        hess = block.hess
        # With |g| alone, distant rows would all ask for the same step. LightGBM then finds no
        # split, and without one it doesn't move.
        bound = np.abs(block.grad)
        bound += hess.clip(0, np.inf, out=hess)
        hess *= _LOG_DAMPING
        bound *= 1 / _LOG_REACH
        np.maximum(hess, bound, out=hess)
        scale(block, weight)


@functools.lru_cache(maxsize=64)
def _curvature_from_label(loss: Loss, label: float) -> float:
    """What a label adds to the Hessian of a 0, where it is predicted. Poisson's adds nothing."""
    p = np.full(2, math.log(label))
    hess = loss.value_grad_hess(np.array([0, label]), p, reduction="sum")[2]
    return float(hess[1] - hess[0])


def _hold_zeros(loss: Loss, weight: float, column: Column, rows: Rows) -> bool:
    """A leaf of zeros would fall for ever, though a new label there costs exponentially more.

    So a 0 keeps some of the curvature of the label that it might have been: the fewer the labels
    above 0, the more.
    """
    y, _, w, _, hess = column
    if rows.sample(y)[0].all() or _curvature_from_label(loss, 1) <= 0:
        return False
    # The labels above 0 may be too few for a sample.
    events = y > 0 if w is None else (y > 0) & (w > 0)
    weights = np.broadcast_to(1.0, y.shape) if w is None else w
    own = (
        np.count_nonzero(events),
        np.multiply(y[events], weights[events], dtype=float).sum(),
        weights.sum(dtype=float),
    )
    count, total, total_weight = np.sum(rows.workers.gather(own), axis=0)
    if not count:
        return False
    least = _curvature_from_label(loss, total / total_weight) * math.sqrt(_FEW_EVENTS / count)
    floor = np.multiply(y == 0, weight * least, dtype=np.float32)
    np.maximum(hess, floor if w is None else floor * w, out=hess)
    return True


def _keep_counted(column: Column, rows: Rows) -> None:
    """LightGBM counts a leaf's rows by their curvature, and could not split off those with none."""
    _, _, w, _, hess = column
    least = _LEAST_COUNTED * weighted_mean(hess, rows)
    np.maximum(hess, least if w is None else least * w, out=hess)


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


def capped_sizes(y: Array, residual: Array) -> Array:
    """|r|, with outliers capped. The cap ignores tied labels, whose residuals soon reach 0."""
    deviations = np.abs(y - _middle(y))
    deviations = deviations[deviations > 0]
    return np.minimum(np.abs(residual), _OUTLYING * _middle(deviations) or np.inf)


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0


def _kinked(level: float, column: Column, rows: Rows) -> None:
    """The reach is |r| and a width, without which rows at their kink would hold every leaf."""
    labels, predictions, sampled = rows.sample(column.y, column.p, column.grad)
    r, sampled = predictions - labels, np.abs(sampled)
    # Where the loss is flat, as in a tube, a row resists as a typical one does.
    sloped = sampled > 0
    typical = float(sampled.sum() / (rows.weights * sloped).sum()) if sloped.any() else 1
    if not sloped.all():
        sampled = np.where(sloped, sampled, typical * rows.weights)
    size = float((capped_sizes(labels, r) * sampled).sum() / sampled.sum())
    if not size or (labels == labels[0]).all():  # The few rows that are not tied missed the sample.
        total = np.abs(_residual(column)).sum(dtype=np.float64)
        size = float(sum(rows.workers.gather(total))) / rows.count or 1

    # Long steps overfit a tail of few rows, and short ones take many rounds to fit a large one.
    tail = 2 * min(level, 1 - level)
    pace = min(max(rows.count * tail / _TAIL_ROWS, 1 / _PACES), _PACES) ** (1 / 3)
    width = size * tail * pace / 4
    # As shares of the mean of the two slopes, the steep one is 2 − tail and the gentle tail.
    steep, gentle = 1 / (2 - tail), min(max(tail ** (2 / 3) / pace, tail), 1) / tail

    def even_out(slopes: Array, residual: Array) -> Array:
        if tail < 1:
            shares = (residual > 0 if level > 0.5 else residual < 0).astype(slopes.dtype)
            shares *= gentle - steep
            slopes *= np.add(shares, steep, out=shares)
        return slopes

    # A row at the typical distance is to count for the share of rows in the tail.
    factor = size * tail / 2 * rows.total_weight / float(even_out(sampled, r).sum())
    for block in column.blocks():
        _, _, w, grad, hess = block
        residual, slopes = _residual(block), np.abs(grad)
        if slopes.min() == 0:
            flat = np.flatnonzero(slopes == 0)
            slopes[flat] = typical * (1 if w is None else w[flat])
        even_out(slopes, residual)
        distance = np.abs(residual, out=hess)
        # Near its kink a row eases off, or it would step across. That biases the fit, so it is
        # narrow.
        eased = distance * (factor * max(pace, 1) / width)
        grad *= eased.clip(0, factor, out=eased)
        distance += width
        np.divide(slopes, distance.clip(0, size / _LEAST_SHARE, out=hess), out=hess)
        hess *= factor


def _residual(column: Column) -> Array:
    """p − y, kept where the curvature will go."""
    y, p, w, _, hess = column
    np.subtract(p, y, out=hess)
    if w is not None and not w.all():  # A row that is left out may hold anything.
        hess[w == 0] = 0
    return hess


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
    sizes = capped_sizes(*rows.sample(y, residual))
    typical = max(_middle(sizes), float(sizes.sum()) / len(sizes) / 4)
    widening = max(typical / core, 1) if core else 1
    if widening > 1:
        residual /= widening
    # As np.broadcast_to would give, but sooner.
    zeros = np.ndarray(residual.shape, np.float32, _ZERO, strides=(0,))
    loss.value_and_grad(zeros, residual, sample_weight=w, reduction="sum", out=grad)
    top = peak if w is None else peak * w
    np.fmin(np.divide(grad, residual, out=hess), top, out=hess)
    hess.clip(top * _LEAST_SHARE, top, out=hess)
    if widening > 1:
        grad *= widening
    return widening > 1


def weighted_mean(values: Array, rows: Rows) -> float:
    """Of values that already hold their row's weight."""
    return float(rows.sample(values)[0].sum()) / rows.total_weight


def _mean_gain(column: Column, rows: Rows) -> float:
    """The mean of g²/h, which is what a row gains from a leaf of its own, for a unit of weight."""
    g, h = rows.sample(column.grad, column.hess)
    h[h <= 0] = np.inf
    return float((g * g / h).sum()) / rows.total_weight


def _lift(column: Column, rows: Rows, *, to_unit_gain: bool = False) -> bool:
    """Scale up a curvature that a booster would take for too few rows."""
    found = weighted_mean(column.hess, rows)
    if not 0 < found < _LEAST_MEAN_CURVATURE:
        return False
    most = 1 / (_mean_gain(column, rows) or 1) if to_unit_gain else math.inf
    factor = max(1, min(_LEAST_MEAN_CURVATURE / found, most))
    scale(column, factor)
    return factor > 1


def magnification(column: Column, rows: Rows, least_gain: float) -> float:
    """The power of 2 that brings a row's mean gain up to `least_gain`."""
    gain = _mean_gain(column, rows) * rows.mean_weight
    if not 0 < gain < least_gain:
        return 1
    return min(2.0 ** math.ceil(math.log2(least_gain / gain)), _MOST_MAGNIFICATION)


def scale(column: Column, factor: float) -> None:
    """Both alike, which leaves the steps as they are."""
    if factor != 1:
        for each in (column.grad, column.hess):
            each *= factor
