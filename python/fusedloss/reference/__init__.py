"""Every loss in plain NumPy and float64, written apart from the kernels in order to check them.

Three functions mirror a loss's three calls and take the same keywords, and `linear_objective`
mirrors `fusedloss.linear.Objective`. They are slow, they copy their inputs, and their array results
are always float64.
"""

from typing import Any

import numpy as np

from fusedloss._engine._keywords import Axis, NanPolicy, Reduction
from fusedloss._engine._outputs import unnest
from fusedloss._engine._single import check_request
from fusedloss._losses import typed
from fusedloss._losses.loss import Loss
from fusedloss.reference._linear import linear_objective
from fusedloss.reference._problem import Problem, read
from fusedloss.reference._reduce import solve

__all__ = ["linear_objective", "value", "value_and_grad", "value_grad_hess"]


@typed.ValueOf
def value(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    **named: Any,
) -> Any:
    """What `loss(y_true, y_pred)` should return.

    The other arguments are those of `fusedloss.Loss.__call__`.

    Args:
        loss: Any loss or score.

    Returns:
        A float, or a float64 array.

    Examples:
        >>> fl.reference.value(fl.MSE(), [1, 2], [2, 5])
        5.0
    """
    call = loss._plan.call(y_true, y_pred, further, named, sample_weight)
    problem = read(loss, call, reduction, axis, nan_policy)
    return _results(problem, 0, out)[0]


@typed.GradientOf
def value_and_grad(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    **named: Any,
) -> tuple[Any, ...]:
    """What `loss.value_and_grad(y_true, y_pred)` should return.

    The other arguments are those of `fusedloss.Loss.__call__`.

    Args:
        loss: Any loss that has a gradient.

    Returns:
        `(value, grad)`, with arrays in float64.

    Examples:
        >>> fl.reference.value_and_grad(fl.MSE(), [1, 2], [2, 5])
        (5.0, array([1., 3.]))
    """
    call = loss._plan.call(y_true, y_pred, further, named, sample_weight)
    problem = read(loss, call, reduction, axis, nan_policy)
    return _results(problem, 1, out)


@typed.HessianOf
def value_grad_hess(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    reduction: Reduction = "mean",
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    out: Any = None,
    **named: Any,
) -> tuple[Any, ...]:
    """What `loss.value_grad_hess(y_true, y_pred)` should return.

    The other arguments are those of `fusedloss.Loss.__call__`.

    Args:
        loss: Any loss that has a gradient.

    Returns:
        `(value, grad, hess)`, with arrays in float64.

    Examples:
        >>> fl.reference.value_grad_hess(fl.MSE(), [1, 2], [2, 5])
        (5.0, array([1., 3.]), array([1., 1.]))
    """
    call = loss._plan.call(y_true, y_pred, further, named, sample_weight)
    problem = read(loss, call, reduction, axis, nan_policy)
    return _results(problem, 2, out)


def _results(problem: Problem, order: int, out: Any) -> tuple[Any, ...]:
    call, reduction = problem.call, problem.reduction
    check_request(problem.point.loss._description, order, reduction, "raise")
    buffers = () if out is None else unnest(out, order, reduction, call)
    count = len(call.predicted)
    results: list[Any] = [result.value for result in solve(problem)]
    if reduction != "none" and results[0].ndim == 0:
        results[0] = float(results[0])
    for position in range(1, len(results)):
        if call.scalars >> (position - 1) % count & 1:
            results[position] = float(results[position])
    for position, buffer in enumerate(buffers):
        if buffer is not None:
            with np.errstate(over="ignore"):
                buffer[...] = results[position]
            results[position] = buffer
    if count > 1:
        results[1:] = tuple(results[1 : 1 + count]), tuple(results[1 + count :])
    return tuple(results[: order + 1])
