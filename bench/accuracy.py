"""Worst errors of fusedloss and its peers, each called the way its own manual suggests."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from sklearn import metrics
from sklearn._loss import loss as sklearn_losses

import fusedloss as fl
from fusedloss._cli._race.programs import Job, on_arrays
from fusedloss._cli._race.rivals import numpy_functions
from timing import Table

jax.config.update("jax_enable_x64", True)

COUNT = 100_000
LONG = 10_000_000
TAU = 0.9
LOSSES: dict[str, fl.Loss] = {
    "mse": fl.MSE(),
    "mae": fl.MAE(),
    "huber": fl.Huber(),
    "pinball": fl.Pinball(TAU),
    "mape": fl.MAPE(),
    "logcosh": fl.LogCosh(),
    "poisson": fl.Poisson(link="log"),
    "gaussian": fl.GaussianNLL(),
}
Pair = tuple[Any, Any]


def formula(name: str, xp: Any, y: Any, p: Any, v: Any = None) -> Any:
    """The loss in NumPy, PyTorch or JAX operations, in the stable form where one is common."""
    r = p - y
    return {
        "mse": lambda: r * r,
        "mae": lambda: abs(r),
        "huber": lambda: xp.where(abs(r) <= 1, r * r / 2, abs(r) - 0.5),
        "pinball": lambda: xp.maximum(-TAU * r, (1 - TAU) * r),
        "mape": lambda: 100 * abs(r) / abs(y),
        "logcosh": lambda: xp.logaddexp(r, -r) - math.log(2),
        "poisson": lambda: xp.exp(p) - y * p,
        "gaussian": lambda: (r * r / v + xp.log(2 * math.pi * v)) / 2,
    }[name]()


def numpy_elementwise(name: str, *arrays: Any) -> Pair:
    job = Job(LOSSES[name], list(arrays), order=1)
    return on_arrays(job, numpy_functions(), np.asarray, reduced=False)(*arrays)[:2]


def torch_loss(name: str, y: Any, p: Any, *v: Any, reduction: str) -> Any:
    built_in: dict[str, Callable[..., Any]] = {
        "mse": F.mse_loss,
        "mae": F.l1_loss,
        "huber": F.huber_loss,
        "poisson": F.poisson_nll_loss,
        "gaussian": partial(F.gaussian_nll_loss, full=True),
    }
    if name in built_in:
        return built_in[name](p, y, *v, reduction=reduction)
    values = formula(name, torch, y, p)
    return values.mean() if reduction == "mean" else values


def torch_elementwise(name: str, *arrays: Any) -> Pair:
    y, p, *v = map(torch.from_numpy, arrays)
    values = torch_loss(name, y, p.requires_grad_(), *v, reduction="none")
    return values.detach().numpy(), torch.autograd.grad(values.sum(), p)[0].numpy()


def jax_elementwise(name: str, *arrays: Any) -> Pair:
    return tuple(jax.jit(jax.vmap(jax.value_and_grad(partial(formula, name, jnp), 1)))(*arrays))


def sklearn_elementwise(name: str, y: Any, p: Any, *v: Any) -> Pair | None:
    loss = {
        "mse": sklearn_losses.HalfSquaredError(),
        "mae": sklearn_losses.AbsoluteError(),
        "huber": sklearn_losses.HuberLoss(delta=1.0),
        "pinball": sklearn_losses.PinballLoss(quantile=TAU),
        "poisson": sklearn_losses.HalfPoissonLoss(),
    }.get(name)
    factor = 2 if name == "mse" else 1
    return loss and tuple(factor * result for result in loss.loss_gradient(y, p))


def sklearn_mean(name: str, y: Any, p: Any, *v: Any) -> float | None:
    return {
        "mse": lambda: metrics.mean_squared_error(y, p),
        "mae": lambda: metrics.mean_absolute_error(y, p),
        "huber": lambda: sklearn_losses.HuberLoss(delta=1.0)(y, p),
        "pinball": lambda: metrics.mean_pinball_loss(y, p, alpha=TAU),
        "mape": lambda: 100 * metrics.mean_absolute_percentage_error(y, p),
        "poisson": lambda: sklearn_losses.HalfPoissonLoss()(y, p),
    }.get(name, lambda: None)()


LIBRARIES: dict[str, tuple[Callable[..., Pair | None], Callable[..., Any]]] = {
    "fusedloss": (
        lambda name, *arrays: LOSSES[name].value_and_grad(*arrays, reduction="none"),
        lambda name, *arrays: LOSSES[name](*arrays),
    ),
    "NumPy": (numpy_elementwise, lambda *arguments: numpy_elementwise(*arguments)[0].mean()),
    "PyTorch": (
        torch_elementwise,
        lambda name, *arrays: torch_loss(name, *map(torch.from_numpy, arrays), reduction="mean"),
    ),
    "JAX": (
        jax_elementwise,
        lambda name, *arrays: jax.jit(lambda *a: formula(name, jnp, *a).mean())(*arrays),
    ),
    "scikit-learn": (sklearn_elementwise, sklearn_mean),
}


def sample(name: str, count: int, dtype: type, decades: tuple[float, float]) -> list[Any]:
    """Residuals of both signs, and standard deviations, spread evenly over these decades."""
    rng = np.random.default_rng(0)
    y = rng.uniform(0.5, 2, count)
    arrays = [y, y + rng.choice([-1, 1], count) * 10 ** rng.uniform(*decades, count)]
    if name == "poisson":
        arrays = [rng.poisson(5, count), rng.uniform(-3, 5, count)]
    if name == "gaussian":
        arrays.append(100 ** rng.uniform(*decades, count))
    return [array.astype(dtype) for array in arrays]


def exact(name: str, *arrays: Any) -> tuple[Pair, Pair]:
    """Values and gradients in long double, each with the largest term, which sets its ULP."""
    y, p, *v = (array.astype(np.longdouble) for array in arrays)
    r = (arrays[1] - arrays[0]).astype(np.longdouble)
    if name == "poisson":
        terms = [np.exp(p), -y * p], [np.exp(p), -y]
    elif name == "gaussian":
        terms = (
            [r * r / (2 * v[0]), np.log(v[0]) / 2, r * 0 + np.log(8 * np.arctan(r * 0 + 1)) / 2],
            [r / v[0]],
        )
    elif name == "logcosh":
        terms = [np.log1p(2 * np.sinh(r / 2) ** 2)], [np.tanh(r)]
    else:
        values, grad = numpy_elementwise(name, *((y, p) if name == "mape" else (0 * r, r)))
        terms = [values], [grad]
    value, grad = ((sum(parts), np.abs([*parts, sum(parts)]).max(axis=0)) for parts in terms)
    return value, grad


def worst_ulp(got: Any, expected: Any, size: Any) -> str:
    got = np.asarray(got[0] if isinstance(got, tuple) else got)
    error = np.max(np.abs(got - expected) / np.spacing(size.astype(got.dtype)))
    return "inf" if not np.isfinite(error) else f"{error:.1f}" if error < 100 else f"{error:.0e}"


def main() -> None:
    if np.finfo(np.longdouble).nmant <= 52:
        raise SystemExit("The exact results need a long double that is wider than float64.")
    print("Worst ULP error of value / gradient, for residuals from 1e-4 to 300 (target: ≤ 8),")
    print(f"and relative error of a float32 mean of {LONG:,} elements (target: ≤ 1e-6).")
    table = Table("loss", *LIBRARIES, first_width=22)
    for name in LOSSES:
        for dtype in (np.float32, np.float64):
            arrays = sample(name, COUNT, dtype, (-4, 2.5))
            expected = exact(name, *arrays)
            with np.errstate(over="ignore"):
                results = [elementwise(name, *arrays) for elementwise, _ in LIBRARIES.values()]
            cells = (
                " / ".join(worst_ulp(got, *e) for got, e in zip(pair, expected, strict=True))
                if pair
                else "-"
                for pair in results
            )
            table.row(f"{name}, {dtype.__name__}", *cells)
        arrays = sample(name, COUNT, np.float32, (-2, 0))
        mean = exact(name, *arrays)[0][0].mean()
        arrays = [np.tile(array, LONG // COUNT) for array in arrays]
        means = [call(name, *arrays) for _, call in LIBRARIES.values()]
        table.row(
            f"{name}, long mean",
            *("-" if m is None else f"{abs(float(m) / mean - 1):.0e}" for m in means),
        )
    print(
        "\nExact results take the residual as rounded to the dtype; scikit-learn widens it first."
        "\nPyTorch's Gaussian clamps the variance at 1e-6 by default; the smallest here is 1e-8."
        "\nJAX has no losses of its own, so it compiles and differentiates the usual formulas."
    )


if __name__ == "__main__":
    main()
