"""Formulas against jax.jit and torch.compile, a sum against one term, and the time to build them.

Each peer differentiates the same formula, is compiled beforehand for the size, and has its own
arrays. A cell is the faster peer's time for the value and the gradient, over ours.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
import torch

import fusedloss as fl
from timing import Table, best_seconds, duration, verdict

jax.config.update("jax_enable_x64", True)

SIZES = (1_000, 30_000, 1_000_000, 30_000_000)
DTYPES = ("float32", "float64")


def shortage(xp: Any, y: Any, p: Any) -> Any:
    return xp.where(p < y, 5 * (y - p), p - y)


def huber_quantile(xp: Any, y: Any, p: Any) -> Any:
    size = abs(p - y)
    inner = xp.clip(size, None, 0.5)
    rounded = inner * (2 * size - inner)
    return xp.where(p < y, 0.9 * rounded, 0.1 * rounded)


def linex(xp: Any, y: Any, p: Any) -> Any:
    return xp.expm1(0.5 * (p - y)) - 0.5 * (p - y)


def tobit(xp: Any, y: Any, mean: Any, log_std: Any) -> Any:
    z = (y - mean) * xp.exp(-log_std)
    return xp.where(y > 0, z * z / 2 + log_std, -xp.log_ndtr(z))


FORMULAS: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (shortage, huber_quantile, linex, tobit)
}


def functions(module: Any, special: Any) -> SimpleNamespace:
    own = {name: getattr(module, name) for name in ("where", "clip", "exp", "expm1")}
    return SimpleNamespace(**own, log_ndtr=special.log_ndtr)


def ours(formula: Callable[..., Any]) -> fl.Custom:
    return fl.Custom(partial(formula, functions(np, scipy.special)))


def peers(formula: Callable[..., Any], arrays: list[Any]) -> dict[str, Callable[[], Any]]:
    by = tuple(range(1, len(arrays)))
    in_jax, in_torch = functions(jnp, jax.scipy.special), functions(torch, torch.special)
    jitted = jax.jit(jax.value_and_grad(lambda *given: formula(in_jax, *given).mean(), by))
    on_device = [jnp.asarray(each) for each in arrays]
    torch.compiler.reset()
    # One graph for both results, which is faster than a forward and a backward one.
    both = torch.func.grad_and_value(lambda *given: formula(in_torch, *given).mean(), by)
    compiled = partial(torch.compile(both, dynamic=False), *map(torch.from_numpy, arrays))
    calls = {
        "jax.jit": lambda: jax.block_until_ready(jitted(*on_device)),
        "torch.compile": compiled,
    }
    wanted = ours(formula)(*arrays)
    np.testing.assert_allclose([calls["jax.jit"]()[0], compiled()[1]], wanted, rtol=1e-3)
    return calls


def sample(size: int, dtype: str) -> list[Any]:
    y, p, log_std = np.random.default_rng(0).standard_normal((3, size), dtype)  # type: ignore[call-overload]
    return [np.maximum(y + 0.5, 0), p, log_std / 4]


def time_formulas(names: list[str], sizes: list[int]) -> None:
    table = Table(
        "Value and gradient", "fusedloss", "jax.jit", "torch.compile", "Speed-up", "Target"
    )
    ratios = []
    for dtype, size in itertools.product(DTYPES, sizes):
        data = sample(size, dtype)
        for name in names:
            loss = ours(FORMULAS[name])
            arrays = data[: 2 + len(loss.formula.further)]
            calls = {"fusedloss": partial(loss.value_and_grad, *arrays)} | peers(
                FORMULAS[name], arrays
            )
            own, *others = best_seconds(calls, rounds=2).values()
            ratios.append(min(others) / own)
            times = map(duration, (own, *others))
            table.row(
                f"{name}, {size:,} {dtype}",
                *times,
                f"{ratios[-1]:.2f}×",
                verdict(ratios[-1], at_least=0.9),
            )
    mean = statistics.geometric_mean(ratios)
    table.row("Geometric mean", "", "", "", f"{mean:.2f}×", verdict(mean, at_least=4))


def time_sums(size: int) -> None:
    table = Table(f"0.7 MSE + 0.3 MAE, {size:,} elements", "MSE alone", "The sum", "Cost", "Target")
    for dtype in DTYPES:
        y, p, _ = sample(size, dtype)
        for label, method in ("value", "__call__"), ("value and gradient", "value_and_grad"):
            losses = (fl.MSE(), 0.7 * fl.MSE() + 0.3 * fl.MAE())
            one, both = best_seconds(
                {repr(each): partial(getattr(each, method), y, p) for each in losses}
            ).values()
            table.row(
                f"{label}, {dtype}",
                duration(one),
                duration(both),
                f"{both / one:.2f}×",
                verdict(both / one, at_most=1.5),
            )


def time_building() -> None:
    """Each is timed once, before any cache holds it."""
    table = Table("Building", "Time", "Of 10 ms", "Target")
    builders: dict[str, Callable[[], fl.Loss]] = {
        name: partial(ours, formula) for name, formula in FORMULAS.items()
    }
    for name, build in (builders | {"a sum": lambda: 0.7 * fl.MSE() + 0.3 * fl.MAE()}).items():
        start = time.perf_counter()
        build()
        seconds = time.perf_counter() - start
        table.row(
            name, duration(seconds), f"{seconds / 0.01:.2f}×", verdict(seconds / 0.01, at_most=1)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formulas", nargs="*", choices=FORMULAS, default=list(FORMULAS))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    options = parser.parse_args()
    time_building()
    time_sums(max(options.sizes))
    if options.formulas:
        time_formulas(options.formulas, options.sizes)


if __name__ == "__main__":
    main()
