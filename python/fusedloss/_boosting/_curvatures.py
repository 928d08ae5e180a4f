"""The gradient and the curvature that a tree is grown on, for one column of predictions.

A leaf moves by −Σg/Σh, so h must be positive and large enough not to overshoot, which the exact
Hessian seldom is. docs/boosting.md gives the reason for each choice.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fusedloss as fl
from fusedloss._boosting._column import (
    LEAST_SHARE,
    Column,
    bound_step,
    fill_exactly,
    fill_gradient,
    keep_gains_visible,
    lift,
    mean,
    median_size,
    of_zero_target,
    residuals,
    secant,
    times,
    typical_size,
)

# Between these numbers of rows beyond a quantile, its curvature's flat top widens as follows.
_TAIL_ROWS = (35, 350)
_QUANTILE_WIDTHS = (0.03, 1.5)
_POISSON_DAMPING = math.exp(0.7)
_CORE_SHARE = 0.25
# Each is trained as a plainer loss with the same minimiser.
_EQUIVALENTS: dict[fl.Loss, fl.Loss] = {
    fl.MSE(): fl.HalfSquaredError(),
    fl.RMSE(): fl.HalfSquaredError(),
    fl.RMSLE(): fl.MSLE(),
    fl.WAPE(): fl.MAE(),
    fl.SmoothL1(0): fl.MAE(),
    fl.Tweedie(0): fl.HalfSquaredError(),
    fl.Poisson("log", full=True): fl.Poisson("log"),
}


def refuse_untrainable(loss: fl.Loss) -> None:
    if not loss._differentiable:
        raise ValueError(
            f"a booster can't train {loss!r}, a score with no gradient: it is a Metric"
        )
    if getattr(loss, "crossing_penalty", 0):
        raise ValueError(
            f"a booster can't train {loss!r}, as it grows each head's tree apart: "
            "drop crossing_penalty, and sort the predictions with fusedloss.quantiles.uncross"
        )
    if getattr(loss, "link", None) == "identity" and loss not in _EQUIVALENTS:
        raise ValueError(
            f"a booster can't train {loss!r}, as a sum of trees can't be kept positive: "
            'use link="log"'
        )
    if not (loss._third or loss._of_residual or isinstance(column_losses(loss)[0], tuple(_RULES))):
        raise ValueError(f"a booster can't train {loss!r}: no curvature is known for it")


@functools.lru_cache(maxsize=64)
def column_losses(loss: Any) -> tuple[fl.Loss, ...]:
    """What each head is trained on. With one head, that serves for every output."""
    if loss._heads:
        return tuple(dataclasses.replace(loss, tau=tau) for tau in loss.tau)
    return (_EQUIVALENTS.get(loss, loss),)


def one_parameter(loss: fl.Loss, column: Column) -> None:
    """Fill the column, for one of `column_losses`."""
    next((_RULES[kind] for kind in type(loss).__mro__ if kind in _RULES), _robust)(loss, column)


def two_parameters(loss: Any, location: Column, spread: Column) -> None:
    """Fill both columns. `spread` predicts the logarithm of the variance or scale."""
    y, p, w, grad, hess = location
    keywords: Any = {"sample_weight": w, "reduction": "sum"}
    loss.value_and_grad(y, p, spread.p, out=(grad, spread.grad), **keywords)
    _, (_, information), (peak, _) = loss.value_grad_hess(p, p, spread.p, **keywords)
    bound_step(information, spread.grad, 1, out=spread.hess)
    if isinstance(loss, fl.LaplaceNLL):
        _absolute(loss, location._replace(w=np.exp(-spread.p) * (1 if w is None else w)))
    else:
        secant(grad, residuals(location), peak, out=hess)
    lift(location)
    lift(spread)


@functools.lru_cache(maxsize=64)
def _profile(loss: fl.Loss) -> tuple[float, float]:
    """The curvature at a perfect fit, and the residual up to which ψ(r)/r keeps a share of it."""
    r = np.append(0, np.exp2(np.arange(-120, 120, 1 / 16)))
    _, grad, hess = loss.value_grad_hess(np.zeros_like(r), r, reduction="sum")
    return float(hess[0]), float(r[grad >= _CORE_SHARE * hess[0] * r][-1])


def _robust(loss: fl.Loss, column: Column) -> None:
    peak, core = _profile(loss)
    residual = residuals(column)
    widening = median_size(residual, column.w) / core if core else 1
    if widening > 1:  # Most rows would count as outliers, and the few others hold the leaves still.
        residual /= widening
    fill_gradient(loss, of_zero_target(column, residual))
    secant(column.grad, residual, times(peak, column.w), out=column.hess)
    if widening > 1:
        np.multiply(column.grad, widening, out=column.grad)
    if peak < 1:
        lift(column)


def _absolute(_: fl.Loss, column: Column, tube: float = 0) -> None:
    residual = residuals(column)
    if tube:
        residual -= np.clip(residual, -tube, tube, out=column.grad)
    size = typical_size(residual, column.w)
    fill_gradient(fl.PseudoHuber(size), of_zero_target(column, residual))
    secant(column.grad, residual, times(1, column.w), out=column.hess)
    keep_gains_visible(column, size)


def _percentage(loss: fl.Loss, column: Column) -> None:
    """An absolute error in which each row weighs its own slope."""
    y, p, w, grad, _ = column
    # Just above a perfect fit, where the kink would report a slope of 0.
    fill_gradient(loss, column._replace(p=np.where(p == y, np.nextafter(p, np.inf), p)))
    slopes = np.abs(grad)
    if slopes.any():
        slopes *= (1 if w is None else mean(w)) / mean(slopes)
        _absolute(loss, column._replace(w=slopes))
    else:
        column.hess[:] = times(1, w)


def _quantile(loss: fl.Pinball, column: Column) -> None:
    y, _, w, grad, hess = column
    fill_gradient(loss, of_zero_target(column, residuals(column)))
    sizes = np.abs(hess, out=hess)
    size = typical_size(sizes, w)

    # Long steps overfit a tail of few rows, and short ones take many rounds to fit a large one.
    tail = min(loss._levels[0], 1 - loss._levels[0])
    rows = len(y) if w is None else np.count_nonzero(w)
    pace = float(np.interp(math.log1p(rows * tail), np.log(_TAIL_ROWS), (0, 1)))
    narrow, wide = _QUANTILE_WIDTHS
    width = narrow * (wide / narrow) ** pace
    np.clip(sizes, size * width, size * wide / LEAST_SHARE, out=sizes)

    grad *= size * max(1, 2 * width)  # The curvature's top is then at least 1 at the median.
    steepest = size * max(0.5, width)
    slopes = np.abs(grad)
    np.clip(slopes, times(steepest * (2 * tail) ** (pace / 2), w), times(steepest, w), out=slopes)
    np.divide(slopes, sizes, out=hess)
    keep_gains_visible(column, size)


def _poisson(loss: fl.Loss, column: Column) -> None:
    fill_exactly(loss, column)
    bound_step(column.hess, column.grad, _POISSON_DAMPING, out=column.hess)


def _tweedie(loss: fl.Tweedie, column: Column) -> None:
    fill_gradient(loss, column)
    information = np.multiply(column.p, 2 - loss.power, out=column.hess, casting="same_kind")
    np.exp(information, out=information)
    information *= times(2, column.w)
    bound_step(
        information, column.grad, _POISSON_DAMPING if loss.power == 1 else 1, out=column.hess
    )
    lift(column)


def _squared_log(loss: fl.Loss, column: Column) -> None:
    _, p, w, grad, hess = column
    fill_gradient(loss, column)
    at_fit = loss.value_grad_hess(p, p, sample_weight=w, reduction="sum")[2]
    np.fmax(np.divide(grad, residuals(column), out=hess), at_fit, out=hess)
    lift(column)


_RULES: dict[type, Callable[[Any, Column], None]] = {
    fl.HalfSquaredError: fill_exactly,
    fl.Expectile: fill_exactly,
    fl.MAE: _absolute,
    fl.EpsilonInsensitive: lambda loss, column: _absolute(loss, column, loss.epsilon),
    fl.MAPE: _percentage,
    fl.SMAPE: _percentage,
    fl.Pinball: _quantile,
    fl.Poisson: _poisson,
    fl.Tweedie: _tweedie,
    fl.MSLE: _squared_log,
}
