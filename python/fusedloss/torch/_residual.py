"""The losses of input − target in `torch.nn.functional`."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from fusedloss._engine._for_numpy import are_finite
from fusedloss._engine._keywords import REDUCTIONS
from fusedloss._inputs import as_input
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MAE, MSE, Huber, SmoothL1
from fusedloss.torch import _operands
from fusedloss.torch._autograd import needs_grad, run
from fusedloss.torch._kernels import Recipe


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Squared error. A weighted mean divides by the sum of the weights.

    The arguments are described in `fusedloss.torch`.

    Returns:
        A tensor with no axes, or one value an element if `reduction` is "none".

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
        >>> F.mse_loss(input, target)
        tensor(5.)
    """
    reduction = _operands.chosen_reduction(size_average, reduce, reduction)
    return _of_residual(functional.mse_loss, MSE, input, target, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Absolute error. A weighted mean divides by the sum of the weights.

    The arguments are described in `fusedloss.torch`.

    Returns:
        A tensor with no axes, or one value an element if `reduction` is "none".

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
        >>> F.l1_loss(input, target)
        tensor(2.)
    """
    reduction = _operands.chosen_reduction(size_average, reduce, reduction)
    return _of_residual(_pytorch_l1_loss, MAE, input, target, reduction, weight)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Huber's loss. A weighted mean divides by the number of elements, as in PyTorch.

    The other arguments are described in `fusedloss.torch`.

    Args:
        delta: Where the loss turns from quadratic to linear.

    Returns:
        A tensor with no axes, or one value an element if `reduction` is "none".

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
        >>> F.huber_loss(input, target, delta=2.0)
        tensor(2.2500)
    """
    original = functional.huber_loss
    return _of_residual(original, Huber, input, target, reduction, weight, delta=delta)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Huber's loss over `beta`, which is the absolute error at 0.

    The other arguments are described in `fusedloss.torch`.

    Args:
        beta: Where the loss turns from quadratic to linear.

    Returns:
        A tensor with no axes, or one value an element if `reduction` is "none".

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
        >>> F.smooth_l1_loss(input, target, beta=2.0)
        tensor(1.1250)
    """
    reduction = _operands.chosen_reduction(size_average, reduce, reduction)
    original = functional.smooth_l1_loss
    return _of_residual(original, SmoothL1, input, target, reduction, None, beta=beta)


@functools.lru_cache(maxsize=64)
def _loss(kind: Callable[..., Loss], *parameters: float) -> Loss:
    return kind(*parameters)


def _of_residual(
    function: Callable[..., Tensor],
    kind: Callable[..., Loss],
    input: Tensor,
    target: Tensor,
    reduction: str,
    weight: Tensor | None,
    **parameters: float,
) -> Tensor:
    def original(input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
        weights = {} if weight is None else {"weight": weight}
        return function(input, target, reduction=reduction, **parameters, **weights)

    _operands.refuse_outer_broadcast(input, target)
    if weight is not None and weight.size() != input.size():
        raise ValueError("Weights and input must have the same size.")
    if not _operands.kernels_can_read(input, target, weight):
        if weight is not None:
            _operands.assert_no_negative_weight(weight)
        return original(input, target, weight)

    is_huber = kind is Huber
    dtype = input.dtype
    if dtype is not target.dtype and not (is_huber and dtype.is_floating_point):
        dtype = torch.promote_types(dtype, target.dtype)
    has_zero_weight = False
    if weight is not None:
        has_zero_weight = _operands.least_weight(weight) == 0
        dtype = torch.promote_types(dtype, weight.dtype)
    dtype = _operands.floating(dtype, autocast=weight is None or is_huber)
    twin = _operands.widened(original, dtype)
    if input.shape != target.shape:
        if weight is not None:  # PyTorch sums the weights before it broadcasts them.
            return twin(input, target, weight)
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size "
            f"({input.shape}): one of them is broadcast, which is seldom meant",
            stacklevel=3,
        )
        input, target = torch.broadcast_tensors(input, target)  # type: ignore[no-untyped-call]

    with contextlib.suppress(ValueError):
        loss = _loss(kind, *map(float, parameters.values()))
        recipe = Recipe(loss, reduction, dtype, twin)
        if weight is not None and is_huber and reduction == "mean":
            recipe = Recipe(
                loss, "sum", dtype, twin, 1 / input.numel() if input.numel() else math.nan
            )
        # The kernels leave out an element of weight 0. In PyTorch, 0·NaN and 0·inf are NaN.
        if not (needs_grad(weight) or (has_zero_weight and not _are_finite(input, target))):
            return run(recipe, _operands.as_precise_as(dtype, input), target, weight=weight)
    return twin(input, target, weight)


def _pytorch_l1_loss(
    input: Tensor, target: Tensor, reduction: str, weight: Tensor | None = None
) -> Tensor:
    """PyTorch's own drops the weights when it is compiled, or given a subclass of Tensor."""
    if weight is None or reduction not in REDUCTIONS:
        return functional.l1_loss(input, target, reduction=reduction)
    losses = functional.l1_loss(input, target, reduction="none") * weight
    if reduction == "none":
        return losses
    return losses.sum() / weight.sum() if reduction == "mean" else losses.sum()


def _are_finite(input: Tensor, target: Tensor) -> bool:
    return are_finite(as_input("input", input), as_input("target", target))
