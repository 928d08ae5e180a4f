"""Every loss in plain NumPy and float64, written apart from the kernels in order to check them.

The three functions mirror a loss's three calls and take the same keywords. They are slow, they
copy their inputs, and their array results are always float64.
"""

from typing import Any

import numpy as np

from fusedloss._keywords import Axis, NanPolicy, Reduction
from fusedloss._loss import Loss
from fusedloss._outputs import unnest
from fusedloss.reference._problem import Problem, read
from fusedloss.reference._reduce import solve

__all__ = ["value", "value_and_grad", "value_grad_hess"]


def value(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
) -> Any:
    """What `loss(y_true, y_pred)` should return."""
    problem = read(loss, y_true, y_pred, third, sample_weight, reduction, axis, nan_policy)
    return _results(problem, 0, out)[0]


def value_and_grad(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
) -> tuple[Any, ...]:
    """What `loss.value_and_grad(y_true, y_pred)` should return."""
    problem = read(loss, y_true, y_pred, third, sample_weight, reduction, axis, nan_policy)
    return _results(problem, 1, out)


def value_grad_hess(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
) -> tuple[Any, ...]:
    """What `loss.value_grad_hess(y_true, y_pred)` should return."""
    problem = read(loss, y_true, y_pred, third, sample_weight, reduction, axis, nan_policy)
    return _results(problem, 2, out)


def _results(problem: Problem, order: int, out: Any) -> tuple[Any, ...]:
    loss, elementwise = problem.point.loss, problem.reduction == "none"
    if order and not loss._differentiable:
        raise TypeError(f"{problem.point.name} is a score: it has a value, and no gradient")
    if out is not None and not (order or elementwise):
        raise ValueError('in a plain call, out takes the array of reduction="none"')
    results: list[Any] = [result.value for result in solve(problem)]
    if not elementwise and results[0].ndim == 0:
        results[0] = float(results[0])
    if problem.scalar_third:
        results[2::2] = map(float, results[2::2])
    if out is not None:
        buffers = list(unnest(out, order, problem.call))
        if not loss._third:
            del buffers[2::2]
        for position, buffer in enumerate(buffers):
            if buffer is not None:
                with np.errstate(over="ignore"):
                    buffer[...] = results[position]
                results[position] = buffer
    if loss._third:
        results[1:] = tuple(results[1:3]), tuple(results[3:])
    return tuple(results[: order + 1])
