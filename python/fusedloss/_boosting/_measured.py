"""The curvature of a loss whose shape is unknown: h = max(Hessian, |g|/reach), with reach probed.

The gradient stays exact, so training settles at the loss's own minimiser. Nothing here takes a
prediction to be in its label's units: it may be a logit, or the logarithm of a scale.
"""

import math

import numpy as np

from fusedloss._boosting._curvature import Column, scale
from fusedloss._boosting._traits import traits_of
from fusedloss._boosting._workers import Array, Rows
from fusedloss._losses.loss import Loss

# In typical reaches: the steps downhill at which each slope is probed, and the longest reach.
_PROBES, _LONGEST = (1 / 4, 1, 4), 16
# A typical reach is looked for within 2⁻⁶⁴ to 2⁶⁴, and found to a quarter of a doubling.
_WIDEST_EXPONENT, _BISECTIONS = 64, 9
_OUTLYING_QUANTILE = 0.95
# Of a typical row's curvature, which even a row with no slope has.
_LEAST_SHARE = 0.01
# A row is stranded if its slope accounts for less than this share of what it could gain.
_FAINT = 0.01


class _Rows:
    """Some rows' labels and predictions, at which one argument may be moved."""

    def __init__(self, loss: Loss, y: Array, w: Array | None, predicted: list[Array]) -> None:
        self.loss, self.y, self.w, self.predicted = loss._everywhere(), y, w, predicted
        self._lowest = [argument.lowest for argument in traits_of(loss).arguments]

    def terms(self, k: int, moved: Array) -> tuple[Array, Array]:
        """The values, and the slopes by argument `k`, which are 0 outside the domain."""
        at = [*self.predicted[:k], _inside(moved, self._lowest[k]), *self.predicted[k + 1 :]]
        values, slopes = self.loss.value_and_grad(
            self.y, *at, sample_weight=self.w, reduction="none"
        )
        return values, slopes[k] if len(at) > 1 else slopes

    def fall(self, k: int, slopes: Array, distance: Array | float) -> Array:
        """How much of each slope's size is gone, that far downhill."""
        side = np.sign(slopes)
        fallen: Array = slopes - self.terms(k, self.predicted[k] - side * distance)[1]
        fallen *= side
        return np.fmin(fallen, np.abs(slopes), out=fallen)


def fill(loss: Loss, columns: list[Column], rows: Rows) -> bool:
    """As `_curvature.fill`."""
    y, _, w, _, _ = columns[0]
    pairs = zip(columns, traits_of(loss).arguments, strict=True)
    predicted = [_inside(column.p, argument.lowest) for column, argument in pairs]
    grads, hessians = tuple(each.grad for each in columns), tuple(each.hess for each in columns)
    out = (grads, hessians) if len(columns) > 1 else grads + hessians
    loss.value_grad_hess(y, *predicted, sample_weight=w, reduction="sum", out=out)

    labels, *sampled = rows.sample(y, *predicted)
    every, some = _Rows(loss, y, w, predicted), _Rows(loss, labels, None, sampled)
    if len(columns) == 1:
        _refuse_stranded(loss, some, rows.weights)
    for k, column in enumerate(columns):
        grad, hess, reach = column.grad, column.hess, _typical_reach(some, k, rows.weights)
        hess[np.isinf(hess)] = 0  # As at the tip of |r|^1.5, where the probes do better.
        np.fmax(hess, np.abs(grad) / (_LONGEST * reach), out=hess)
        for share in _PROBES:
            np.fmax(hess, every.fall(k, grad, share * reach) / (share * reach), out=hess)
        # A mean curvature of 1 suits the libraries' defaults, whatever the loss's own unit is.
        typical = float(rows.sample(hess)[0].sum() / rows.weights.sum()) or 1.0
        scale(column, 1 / typical)
        np.maximum(hess, _LEAST_SHARE * (1 if w is None else w), out=hess)
    return True


def _inside(p: Array, lowest: float) -> Array:
    return p if lowest == -math.inf else np.maximum(p, lowest)


def _typical_reach(some: _Rows, k: int, weights: Array) -> float:
    """The mean distance over which a row's slope halves."""
    slopes = some.terms(k, some.predicted[k])[1]
    exponents, stride = np.zeros(len(slopes)), _WIDEST_EXPONENT / 2
    for _ in range(_BISECTIONS):
        has_halved = some.fall(k, slopes, np.exp2(exponents)) >= np.abs(slopes) / 2
        exponents += np.where(has_halved, -stride, stride)
        stride /= 2
    found = (slopes != 0) & (exponents < _WIDEST_EXPONENT - 1)
    if not found.any():
        return 1.0
    reaches = np.exp2(exponents[found])
    capped = np.minimum(reaches, np.quantile(reaches, _OUTLYING_QUANTILE))
    return float(np.average(capped, weights=weights[found]))


def _refuse_stranded(loss: Loss, some: _Rows, weights: Array) -> None:
    """On a flat tail a row has no slope, though its own label would be a far better guess."""
    (p,) = some.predicted
    values, slopes = some.terms(0, p)
    gains = values - some.terms(0, some.y)[0]
    stranded = (np.abs(slopes * (p - some.y)) < _FAINT * gains) & (gains > 1e-9 * np.abs(values))
    if (share := np.average(stranded, weights=weights)) > 0.5:
        raise ValueError(
            f"a booster can't train {loss!r}: it is flat at {share:.0%} of the rows, which "
            "then give the trees no slope to follow. Widen it to the scale of the labels"
        )
