"""One round's gradient and curvature: each objective beside the same one written in NumPy.

The arrays are those that each library passes. Both sides return float32, as the libraries need,
and refuse a result that is not finite.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
import fusedloss.lightgbm
import fusedloss.xgboost
from timing import Table, best_seconds, duration

Array = NDArray[Any]
Pair = tuple[Array, Array]


def floored(h: Array) -> Array:
    return h.clip(0.01, 1, out=h)


def squared(y: Array, p: Array) -> Pair:
    return p - y, np.ones_like(y)


def kinked(level: float, y: Array, p: Array) -> Pair:
    r = p - y
    distance, slope = abs(r), (r > 0).astype(r.dtype) - level
    tail = 2 * min(level, 1 - level)
    pace = float(np.clip(len(y) * tail / 200, 1 / 20, 20)) ** (1 / 3)
    sampled = np.s_[:: -(-len(r) // 2048) | 1]
    cap = 10 * np.median(abs(y[sampled] - np.median(y[sampled])))
    size = float(np.average(distance[sampled].clip(0, cap), weights=abs(slope[sampled])))
    width = size * tail * pace / 4
    resistance = abs(slope).clip(min(tail ** (2 / 3) / pace, 1) / 2, 0.5)
    factor = size * tail / 2 / float(resistance[sampled].mean())
    g = slope * (distance * (max(pace, 1) * factor / width)).clip(0, factor)
    return g, resistance * factor / (distance + width).clip(0, 100 * size)


def expectile(y: Array, p: Array) -> Pair:
    r = p - y
    h = 0.2 + 1.6 * (r < 0).astype(r.dtype)
    return r * h, h


def huber(y: Array, p: Array) -> Pair:
    r = p - y
    return np.clip(r, -1, 1), 1 / abs(r).clip(1, 100)


def log_cosh(y: Array, p: Array) -> Pair:
    r = p - y
    g = np.tanh(r)
    return g, floored(np.divide(g, r, out=np.ones_like(r), where=r != 0))


def cauchy(y: Array, p: Array) -> Pair:
    r = p - y
    h = 1 / (1 + r * r)
    return r * h, floored(h)


def tukey(y: Array, p: Array) -> Pair:
    r = p - y
    h = np.maximum(1 - (r / 4.685) ** 2, 0) ** 2
    return r * h, floored(h)


def poisson(y: Array, p: Array) -> Pair:
    mean = np.exp(p)
    return mean - y, np.maximum(mean * float(np.exp(0.7)), y / 2)


IN_NUMPY: dict[fl.Loss, Callable[[Array, Array], Pair]] = {
    fl.MSE(): squared,
    fl.MAE(): functools.partial(kinked, 0.5),
    fl.Pinball(0.9): functools.partial(kinked, 0.9),
    fl.Expectile(0.9): expectile,
    fl.Huber(): huber,
    fl.LogCosh(): log_cosh,
    fl.Cauchy(): cauchy,
    fl.Tukey(): tukey,
    fl.Poisson("log"): poisson,
}


def checked(objective: Callable[[Array, Array], Pair], y: Array, p: Array) -> Pair:
    grad, hess = (each.astype(np.float32, copy=False) for each in objective(y, p))
    if not (np.isfinite(grad).all() and np.isfinite(hess).all()):
        raise ValueError("the gradient is not finite")
    return grad, hess


def main() -> None:
    rng = np.random.default_rng(0)
    libraries = {"XGBoost": (fusedloss.xgboost, "f4"), "LightGBM": (fusedloss.lightgbm, "f8")}
    table = Table("objective", "library", "rows", "NumPy", "fusedloss", "speed-up", first_width=18)
    for rows in (10_000, 4_000_000):
        y = rng.uniform(0, 3, rows).astype(np.float32)
        for library, (adapter, dtype) in libraries.items():
            p = (y + rng.normal(size=rows)).astype(dtype)
            p[p == y] += 1  # The NumPy pinball spends no pass on its kink.
            for loss, in_numpy in IN_NUMPY.items():
                calls: dict[str, Callable[[], Pair]] = {
                    "numpy": functools.partial(checked, in_numpy, y, p),
                    "ours": functools.partial(adapter.Objective(loss), y, p),
                }
                for ours, theirs in zip(calls["ours"](), calls["numpy"](), strict=True):
                    assert np.allclose(ours, theirs, rtol=1e-4, atol=1e-5), loss
                seconds = best_seconds(calls)
                ratio = f"{seconds['numpy'] / seconds['ours']:.2f}×"
                times = map(duration, seconds.values())
                table.row(type(loss).__name__, library, f"{rows:,}", *times, ratio)


if __name__ == "__main__":
    main()
