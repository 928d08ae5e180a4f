"""The losses as one would write them in NumPy: in the inputs' dtype, with no check and no care.

These are what `fusedloss bench` times and what the accuracy benchmark measures, nothing more.
Each returns the elementwise values and the gradient times `k`, a Python float.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusedloss._losses.loss import Loss
from fusedloss.reference._special import Array

Elementwise = tuple[Array, Any]


def _mse(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    return r * r, 2 * k * r


def _half_squared_error(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    return 0.5 * r * r, k * r


def _mae(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    return np.abs(r), k * np.sign(r)


def _mape(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r, slope = p - y, 100 / (np.maximum(np.abs(y), loss.eps) if loss.eps else np.abs(y))
    return np.abs(r) * slope, k * np.sign(r) * slope


def _smape(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r, size = p - y, np.abs(y) + np.abs(p)
    share = np.abs(r) / size
    return 200 * share, 200 * k * (np.sign(r) - share * np.sign(p)) / size


def _huber(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    clipped = np.clip(r, -loss.delta, loss.delta)
    return clipped * (r - 0.5 * clipped), k * clipped


def _smooth_l1(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    slope = np.clip(r / loss.beta, -1, 1) if loss.beta else np.sign(r)
    return slope * (r - 0.5 * loss.beta * slope), k * slope


def _pseudo_huber(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    root = np.sqrt(1 + (r / loss.delta) ** 2)
    return loss.delta**2 * (root - 1), k * r / root


def _log_cosh(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    return np.log(np.cosh(r)), k * np.tanh(r)


def _epsilon_insensitive(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    beyond = np.maximum(np.abs(r) - loss.epsilon, 0)
    return beyond, k * np.sign(r) * (beyond > 0)


def _fair(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    u = np.abs(r) / loss.c
    return loss.c**2 * (u - np.log1p(u)), k * r / (1 + u)


def _cauchy(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    u = (r / loss.c) ** 2
    return loss.c**2 / 2 * np.log1p(u), k * r / (1 + u)


def _tukey(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    room = np.maximum(1 - (r / loss.c) ** 2, 0)
    square = room * room
    return loss.c**2 / 6 * (1 - square * room), k * r * square


def _pinball(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    slope = (r > 0) - np.asarray(loss.tau, r.dtype)
    return slope * r, k * slope


def _expectile(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    r = p - y
    half_slope = np.abs((r >= 0) - np.asarray(loss.tau, r.dtype)) * r
    return half_slope * r, 2 * k * half_slope


def _msle(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    gap = np.log1p(p) - np.log1p(y)
    return gap * gap, 2 * k * gap / (1 + p)


def _poisson(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    if loss.link == "log":
        mean = np.exp(p)
        return mean - y * p, k * (mean - y)
    return p - y * np.log(p), k * (1 - y / p)


def _tweedie(loss: Any, y: Array, p: Array, k: float) -> Elementwise:
    a, b = 2 - loss.power, 1 - loss.power
    mean = np.exp(p) if loss.link == "log" else p
    scale = mean**b
    if b == 0:
        values = 2 * (y * np.log(y / mean) - y + mean)
    elif a == 0:
        values = 2 * (y * scale - np.log(y * scale) - 1)
    else:
        values = 2 * (
            (np.maximum(y, 0) if b > 1 else y) ** a / (a * b) + scale * (mean / a - y / b)
        )
    slope = 2 * k * scale * (mean - y)
    return values, slope if loss.link == "log" else slope / mean


def _gaussian(loss: Any, y: Array, p: Array, t: Array, k: float) -> Elementwise:
    r, log_link = p - y, loss.link == "log"
    slope = r * np.exp(-t) if log_link else r / t
    square = slope * r
    rise = 0.5 * k * (1 - square)
    values = 0.5 * (square + (t if log_link else np.log(t)) + math.log(2 * math.pi))
    return values, (k * slope, rise if log_link else rise / t)


def _laplace(loss: Any, y: Array, p: Array, t: Array, k: float) -> Elementwise:
    r, log_link = p - y, loss.link == "log"
    scale = np.exp(t) if log_link else t
    distance = np.abs(r) / scale
    rise = k * (1 - distance)
    values = distance + (t if log_link else np.log(t)) + math.log(2)
    return values, (k * np.sign(r) / scale, rise if log_link else rise / t)


def _student_t(loss: Any, y: Array, p: Array, t: Array, k: float) -> Elementwise:
    r, df, log_link = p - y, loss.df, loss.link == "log"
    scale = np.exp(t) if log_link else t
    square, width = r * r, df * scale * scale
    pull = (df + 1) * k / (width + square)
    rise = k - pull * square
    constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) + math.log(df * math.pi) / 2
    values = (df + 1) / 2 * np.log1p(square / width) + (t if log_link else np.log(t)) + constant
    return values, (pull * r, rise if log_link else rise / t)


_ELEMENTWISE: dict[str, Callable[..., Elementwise]] = {
    "MSE": _mse,
    "HalfSquaredError": _half_squared_error,
    "MAE": _mae,
    "MAPE": _mape,
    "SMAPE": _smape,
    "Huber": _huber,
    "SmoothL1": _smooth_l1,
    "PseudoHuber": _pseudo_huber,
    "LogCosh": _log_cosh,
    "EpsilonInsensitive": _epsilon_insensitive,
    "Fair": _fair,
    "Cauchy": _cauchy,
    "Tukey": _tukey,
    "Pinball": _pinball,
    "Expectile": _expectile,
    "MSLE": _msle,
    "Poisson": _poisson,
    "Tweedie": _tweedie,
    "GaussianNLL": _gaussian,
    "LaplaceNLL": _laplace,
    "StudentTNLL": _student_t,
}


def _rmse(y: Array, p: Array) -> tuple[Any, Array]:
    r = p - y
    root = np.sqrt(np.mean(r * r))
    return root, r / (r.size * root)


def _rmsle(y: Array, p: Array) -> tuple[Any, Array]:
    gap = np.log1p(p) - np.log1p(y)
    root = np.sqrt(np.mean(gap * gap))
    return root, gap / (1 + p) / (gap.size * root)


def _wape(y: Array, p: Array) -> tuple[Any, Array]:
    r, k = p - y, 100 / np.abs(y).sum()
    return k * np.abs(r).sum(), k * np.sign(r)


_POOLED: dict[str, Callable[[Array, Array], Any]] = {
    "RMSE": _rmse,
    "RMSLE": _rmsle,
    "WAPE": _wape,
    "R2": lambda y, p: 1 - np.mean((p - y) ** 2) / np.var(y),
    "ExplainedVariance": lambda y, p: 1 - np.var(p - y) / np.var(y),
    "Correlation": lambda y, p: np.corrcoef(y, p, dtype=p.dtype)[0, 1],
    "Coverage": lambda y, p: np.mean((p[:, 0] <= y) & (y <= p[:, 1]), dtype=p.dtype),
    "MaxError": lambda y, p: np.abs(p - y).max(),
    "Bias": lambda y, p: np.mean(p - y),
}


def elementwise(loss: Loss, *arrays: Array, k: float = 1.0) -> Elementwise:
    """Each element's loss, and the gradient times `k`."""
    y, p, *further = arrays
    return _ELEMENTWISE[type(loss).__name__](
        loss, y[..., None] if p.ndim > y.ndim else y, p, *further, k
    )


def mean_and_grad(loss: Loss) -> Callable[..., Any] | None:
    """The mean and its gradient, or a score, from the arrays. None if NumPy has no formula."""

    def call(*arrays: Array) -> tuple[Any, Any]:
        values, grad = elementwise(loss, *arrays, k=1 / arrays[1].size)
        return values.mean(), grad

    if getattr(loss, "full", False) or getattr(loss, "crossing_penalty", 0):
        return None
    return call if type(loss).__name__ in _ELEMENTWISE else _POOLED.get(type(loss).__name__)
