"""Time the mean and both gradients of `NegativeBinomialNLL` and `GammaNLL` beside the libraries.

Each library runs the textbook's formula with gradients worked out by hand, on its own arrays and
compiled beforehand. `torch.compile` compiles once for all sizes. The counts have a median near 3,
and the dispersions lie on both sides of where our kernels change their method.
"""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
import torch

import fusedloss as fl
from timing import Table, best_seconds, duration, verdict

jax.config.update("jax_enable_x64", True)

TARGET = 2.0


def negative_binomial(
    xp: Any, special: Any, y: Any, mean: Any, log_mean: Any, k: Any, t: Any
) -> Any:
    """The values, and the gradients by log μ and by t = log α."""
    growth, pull = xp.log1p(mean / k), k * (mean - y) / (mean + k)
    ways = special.gammaln(y + k) - special.gammaln(k) - special.gammaln(y + 1)
    by_t = k * (special.digamma(y + k) - special.digamma(k) - growth) + pull
    return (y + k) * growth - y * (log_mean + t) - ways, pull, by_t


def gamma(xp: Any, special: Any, y: Any, mean: Any, log_mean: Any, k: Any, t: Any) -> Any:
    log_y, ratio = xp.log(y), y / mean
    misfit = ratio - log_y + log_mean + t
    by_t = k * (1 - misfit - special.digamma(k))
    return special.gammaln(k) + k * misfit + log_y, k * (1 - ratio), by_t


FORMULAS = {fl.NegativeBinomialNLL: negative_binomial, fl.GammaNLL: gamma}


def written(kind: type, link: str, xp: Any, special: Any) -> Callable[..., Any]:
    formula = FORMULAS[kind]

    def call(y: Any, p: Any, t: Any) -> Any:
        n = y.shape[0]
        if link == "log":
            values, by_p, by_t = formula(xp, special, y, xp.exp(p), p, xp.exp(-t), t)
            return values.mean(), (by_p / n, by_t / n)
        values, by_p, by_t = formula(xp, special, y, p, xp.log(p), 1 / t, xp.log(t))
        return values.mean(), (by_p / (p * n), by_t / (t * n))

    return call


def make_arrays(kind: type, link: str, dtype: str, size: int) -> list[Any]:
    rng = np.random.default_rng(size)
    mean, dispersion = rng.lognormal(1.3, 0.8, size), rng.lognormal(-1.2, 0.7, size)
    y = rng.gamma(1 / dispersion, mean * dispersion).clip(1e-6)
    y = y if kind is fl.GammaNLL else rng.poisson(y)
    predicted = np.log([mean, dispersion]) if link == "log" else (mean, dispersion)
    return [array.astype(dtype) for array in (y, *predicted)]


def finished(function: Callable[..., Any], *arrays: Any) -> Any:
    return jax.block_until_ready(function(*arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000, 2_000_000])
    parser.add_argument("--links", nargs="+", default=["identity", "log"])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    options = parser.parse_args()
    peers = "NumPy", "PyTorch", "torch.compile", "jax.jit"
    table = Table("loss", "dtype", "elements", *peers, "fusedloss", "speed-up", "target")
    for kind, link, dtype in itertools.product(FORMULAS, options.links, options.dtypes):
        torch.compiler.reset()
        eager = written(kind, link, torch, torch.special)
        compiled = torch.compile(eager, dynamic=True)
        jitted = jax.jit(written(kind, link, jnp, jax.scipy.special))
        # The first size tells `torch.compile` whether to use threads.
        for size in sorted(options.sizes, reverse=True):
            arrays = make_arrays(kind, link, dtype, size)
            tensors = [torch.from_numpy(array) for array in arrays]
            calls = {
                "NumPy": partial(written(kind, link, np, scipy.special), *arrays),
                "PyTorch": partial(eager, *tensors),
                "torch.compile": partial(compiled, *tensors),
                "jax.jit": partial(finished, jitted, *map(jnp.asarray, arrays)),
                "fusedloss": partial(kind(link).value_and_grad, *arrays),
            }
            value, grads = calls["fusedloss"]()
            for name in peers:
                their_value, their_grads = calls[name]()
                assert abs(float(their_value) / value - 1) < 1e-2, name
                for ours, theirs in zip(grads, their_grads, strict=True):
                    assert abs(np.asarray(theirs) - ours).mean() < 1e-3 * abs(ours).mean(), name
            seconds = best_seconds(calls, rounds=2)
            ratio = min(seconds[name] for name in peers) / seconds["fusedloss"]
            times = map(duration, seconds.values())
            met = verdict(ratio, at_least=TARGET)
            table.row(repr(kind(link)), dtype, f"{size:,}", *times, f"{ratio:.2f}×", met)


if __name__ == "__main__":
    main()
