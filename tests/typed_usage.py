"""User code for mypy, which is never run. Each `ignore` marks an error that mypy must find."""

from collections.abc import Callable
from typing import Any, Literal, assert_type

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss import metrics

Array = NDArray[np.floating[Any]]
Pair = tuple[Array, Array | Any]


def one_argument(y: Array, frame: Any, axis: int | None, how: Literal["sum", "none"]) -> None:
    loss = fl.Huber(delta=2)
    assert_type(loss(y, y), float)
    assert_type(loss(frame, frame, sample_weight=frame, reduction="sum", axis=None), float)
    assert_type(loss(y, y, axis=0), Array)
    assert_type(loss(y, y, reduction="none", out=y), Array)
    assert_type(loss(y, y, axis=axis), float | Array)
    assert_type(loss(y, y, reduction=how), float | Array)
    assert_type(loss.value_and_grad(y, y), tuple[float, Array])
    assert_type(loss.value_and_grad(y, y, axis=(0, 1)), tuple[Array, Array])
    assert_type(fl.Pinball([0.1, 0.9]).value_grad_hess(y, y), tuple[float, Array, Array])
    assert_type(fl.Poisson().best_constant(y), float)
    assert_type(loss.best_constant(y, axis=0), Array)
    loss(y, y, y)  # type: ignore[call-overload]
    loss(y, y, weights=y)  # type: ignore[call-overload]
    loss(y, y, reduction="average")  # type: ignore[call-overload]
    fl.Huber(delta="2")  # type: ignore[arg-type]


def two_arguments(y: Array) -> None:
    gaussian = fl.GaussianNLL()
    assert_type(gaussian(y, y, y), float)
    assert_type(gaussian(y, y, variance=1.0), float)
    assert_type(gaussian(y, y, third=y, axis=0), Array)
    assert_type(fl.LaplaceNLL()(y, y, scale=y, reduction="none"), Array)
    assert_type(fl.StudentTNLL().value_and_grad(y, y, scale=y), tuple[float, Pair])
    assert_type(fl.GaussianCRPS().value_grad_hess(y, y, std=y), tuple[float, Pair, Pair])
    assert_type(gaussian.best_constant(y), tuple[float, float])
    gaussian(y, y)  # type: ignore[call-overload]
    gaussian.value_and_grad(y, y, sample_weight=y)  # type: ignore[call-overload]
    gaussian(y, y, std=y)  # type: ignore[call-overload]


def scores(y: Array) -> None:
    assert_type(fl.R2()(y, y), float)
    fl.R2().value_and_grad(y, y)  # type: ignore[operator]
    fl.Bias().value_grad_hess(y, y)  # type: ignore[operator]
    fl.MaxError().best_constant(y)  # type: ignore[operator]


def any_loss(loss: fl.Loss, y: Array) -> list[fl.Loss]:
    assert_type(loss(y, y), float)
    assert_type(loss(y, y, y, axis=0), Array)
    assert_type(loss.value_and_grad(y, y, variance=y), tuple[float, Any])
    assert_type(loss.value_grad_hess(y, y, reduction="none"), tuple[Array, Any, Any])
    return [fl.MSE(), fl.R2(), fl.GaussianNLL(), fl.Pinball()]


def as_functions() -> list[Callable[[Array, Array], float]]:
    return [fl.MSE(), fl.R2(), metrics.r2_score, metrics.max_error]


def other_results(y: Array, labels: list[str] | None, how: str) -> None:
    losses = {"mae": fl.MAE(), "r2": fl.R2()}
    assert_type(fl.evaluate(losses, y, y), dict[str, float])
    assert_type(fl.evaluate(losses, y, y, axis=0), dict[str, NDArray[Any]])
    assert_type(fl.evaluate(losses, y, y, groups=["a"]), dict[str, NDArray[Any]])
    fl.evaluate(losses, y, y, groups=labels)
    assert_type(fl.evaluate(losses, y, {"a": y}), dict[str, NDArray[Any]])
    assert_type(fl.evaluate(losses, y, y, groups={"store": y}), dict[str, NDArray[Any]])
    assert_type(fl.evaluate(losses, y, y, nan_policy="omit_any", undefined="nan"), dict[str, float])
    fl.evaluate(losses, y, y, undefined="skip")  # type: ignore[call-overload]
    assert_type(fl.Accumulator(losses, undefined="nan").result(by=["store"]), dict[str, Any])
    assert_type(fl.Accumulator(losses).update(y, y), fl.Accumulator)
    assert_type(fl.quantiles.coverage(y, y, y), float)
    assert_type(fl.quantiles.interval_score(y, y, y, 0.1, axis=0), NDArray[np.float64])
    assert_type(fl.reference.value(fl.MSE(), y, y), float)
    assert_type(fl.reference.value_and_grad(fl.MSE(), y, y, axis=0), tuple[Array, Any])
    assert_type(fl.info()["threads"], int)
    assert_type(metrics.mean_pinball_loss(y, y, alpha=0.1), float)
    assert_type(metrics.r2_score(y, y, multioutput=[1, 2]), float)
    assert_type(metrics.r2_score(y, y, multioutput="variance_weighted"), float)
    assert_type(metrics.r2_score(y, y, multioutput="raw_values"), Array)
    assert_type(metrics.r2_score(y, y, multioutput=how), Any)
    metrics.r2_score(y, y, alpha=0.1)  # type: ignore[call-overload]
