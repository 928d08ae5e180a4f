"""One column of a booster's predictions, and the passes over it that the curvatures share."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl

Array: TypeAlias = NDArray[Any]

# Of the curvature at a perfect fit. With less, LightGBM gives an outlier a leaf of its own.
LEAST_SHARE = 0.01
# XGBoost's defaults want a curvature of 1 in each leaf, and add 1 to it.
_LEAST_MEAN_CURVATURE = 0.25
# XGBoost makes no split that gains less than 1e-6, and gains go with the residuals' square.
_LEAST_VISIBLE_SIZE, _MOST_MAGNIFICATION = 0.005, 1e12
_SAMPLED_ROWS = 2048
_OUTLYING = 10  # Medians.
_ZERO = np.zeros((), np.float32)
_MAE = fl.MAE()


class Column(NamedTuple):
    """One output's rows, and the float32 arrays to fill."""

    y: Array
    p: Array
    w: Array | None
    grad: Array
    hess: Array


def mean(values: Array, w: Array | None = None) -> float:
    """The mean of values that are ≥ 0, which is their absolute error."""
    keywords: Any = {"sample_weight": w, "nan_policy": "propagate"}
    return float(_MAE(np.broadcast_to(_ZERO, values.shape), values, **keywords))


def fill_gradient(loss: fl.Loss, column: Column) -> None:
    loss.value_and_grad(
        column.y, column.p, sample_weight=column.w, reduction="sum", out=column.grad
    )


def fill_exactly(loss: fl.Loss, column: Column) -> None:
    y, p, w, grad, hess = column
    loss.value_grad_hess(y, p, sample_weight=w, reduction="sum", out=(grad, hess))


def residuals(column: Column) -> Array:
    """p − y, kept where the curvature will go."""
    np.subtract(column.p, column.y, out=column.hess)
    return column.hess


def secant(grad: Array, residual: Array, peak: Any, *, out: Array) -> None:
    """Gradient over residual. Its limit at 0/0 is `peak`."""
    np.divide(grad, residual, out=out).clip(peak * LEAST_SHARE, peak, out=out)
    np.copyto(out, peak, where=np.isnan(out))


def _sampled_sizes(residual: Array, w: Array | None) -> tuple[Array, Array | None]:
    """|r| and the weights of evenly spaced rows, which tell enough for a width."""
    for step in (len(residual) // _SAMPLED_ROWS | 1, 1):
        sizes, weights = np.abs(residual[::step]), None if w is None else w[::step]
        if weights is not None:
            sizes, weights = sizes[weights > 0], weights[weights > 0]
        if sizes.any():
            break
    return sizes, weights


def _middle(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0


def median_size(residual: Array, w: Array | None) -> float:
    return _middle(_sampled_sizes(residual, w)[0])


def typical_size(residual: Array, w: Array | None) -> float:
    """(mean √|r|)², with outliers capped. Any size suits a perfect fit."""
    sizes, weights = _sampled_sizes(residual, w)
    if not sizes.any():
        return 1
    roots = np.sqrt(np.minimum(sizes, _OUTLYING * _middle(sizes[sizes > 0])))
    return float(np.average(roots, weights=weights)) ** 2


def of_zero_target(column: Column, residual: Array) -> Column:
    """The same column to a loss of the residual, in float32 whatever the library passed."""
    return column._replace(y=np.broadcast_to(_ZERO, residual.shape), p=residual)


def times(number: float, w: Array | None) -> Any:
    return number if w is None else w * number


def lift(column: Column) -> None:
    """Scale up a curvature that a booster would take for too few rows."""
    found = mean(column.hess)
    wanted = _LEAST_MEAN_CURVATURE * (1 if column.w is None else mean(column.w))
    if 0 < found < wanted:
        _magnify(column, wanted / found)


def keep_gains_visible(column: Column, size: float) -> None:
    """Scale up for residuals of a tiny typical `size`."""
    if size < _LEAST_VISIBLE_SIZE:
        _magnify(column, min((_LEAST_VISIBLE_SIZE / size) ** 2, _MOST_MAGNIFICATION))


def _magnify(column: Column, factor: float) -> None:
    """Both alike, which leaves the steps as they are."""
    for each in (column.grad, column.hess):
        each *= factor


def bound_step(information: Array, grad: Array, damping: float, *, out: Array) -> None:
    """max(damping·information, information − grad/2): a step up is then at most 2."""
    bound = np.multiply(grad, -0.5)
    bound += information
    if damping != 1:
        information = np.multiply(information, damping, out=out)
    np.maximum(information, bound, out=out)
