"""The negative log-likelihoods in `torch.nn.functional`."""

import contextlib
import functools
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from fusedloss._losses.likelihood import GaussianNLL, Poisson, Tweedie
from fusedloss.torch import _operands
from fusedloss.torch._autograd import needs_grad, run
from fusedloss.torch._kernels import Recipe, view


class _GaussianWithoutConstant(GaussianNLL):
    _constant: ClassVar[float] = 0.0


# By `full`, and then by `log_input`.
_GAUSSIAN = {True: GaussianNLL(), False: _GaussianWithoutConstant()}
_POISSON = {True: Poisson("log"), False: Poisson()}
_DEVIANCE = {True: Tweedie(1, "log"), False: Tweedie(1)}


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """exp(input) − target·input, or input − target·log(input + eps) without `log_input`.

    The other arguments are described in `fusedloss.torch`.

    Args:
        log_input: Whether `input` is the logarithm of the rate.
        full: Whether to add Stirling's approximation of log(target!) where the target is above 1.
        eps: What is added to a rate before its logarithm is taken.

    Returns:
        A tensor with no axes, or one value an element if `reduction` is "none".

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
        >>> F.poisson_nll_loss(input, target, log_input=False)
        tensor(1.5440)
    """
    reduction = _operands.chosen_reduction(size_average, reduce, reduction)

    def original(input: Tensor, target: Tensor, *_: None, eps: float = eps) -> Tensor:
        return functional.poisson_nll_loss(
            input, target, log_input, full, None, eps, None, reduction
        )

    _operands.refuse_outer_broadcast(input, target)
    if not _operands.kernels_can_read(input, target):
        return original(input, target)
    dtype = _operands.floating(torch.result_type(input, target), autocast=True)
    if input.shape != target.shape:
        input, target = torch.broadcast_tensors(input, target)  # type: ignore[no-untyped-call]
    if not needs_grad(target):
        with contextlib.suppress(ValueError):
            mean, offset = _operands.as_precise_as(dtype, input), None
            if not log_input:
                # The kernel's first term then holds eps too, as rounded, and PyTorch's does not.
                shift = torch.tensor(eps, dtype=_operands.working(dtype), device="cpu")
                mean = mean.to(shift.dtype) + shift
                offset = -shift.item() * (input.numel() if reduction == "sum" else 1)
            twin = _operands.widened(functools.partial(original, eps=0.0), dtype)
            if not full:
                return run(
                    Recipe(_POISSON[log_input], reduction, dtype, twin, 1, offset), mean, target
                )
            offset = _beyond_half_deviance(target, reduction, dtype) + (offset or 0)
            return run(
                Recipe(_DEVIANCE[log_input], reduction, dtype, twin, 0.5, offset), mean, target
            )
    return _operands.widened(original, dtype)(input, target)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """(log v + (input − target)²/v)/2, with v = max(var, eps).

    As in PyTorch, the gradient passes through the floor as if it weren't there.

    The other arguments are described in `fusedloss.torch`.

    Args:
        var: The variance: a float, or shaped like `input`. It may lack the last axis, or have
            length 1 on one axis.
        full: Whether to add log(2π)/2.
        eps: The least variance.

    Returns:
        A tensor with no axes, or one value an element if `reduction` is "none".

    Examples:
        >>> import torch
        >>> import fusedloss.torch as F
        >>> input, target = torch.tensor([2.0, 5.0]), torch.tensor([1.0, 2.0])
        >>> F.gaussian_nll_loss(input, target, var=4.0)
        tensor(1.3181)
    """

    def original(input: Tensor, target: Tensor, var: Any, _: None = None) -> Tensor:
        return functional.gaussian_nll_loss(input, target, var, full, eps, reduction)

    _operands.refuse_outer_broadcast(input, target)
    if not _operands.kernels_can_read(input, target, None if isinstance(var, float) else var):
        return original(input, target, var)
    if isinstance(var, float):
        var_dtype = _operands.floating(input.dtype, autocast=False)
        variance, smallest = torch.tensor(var, dtype=var_dtype, device="cpu"), var
    else:
        variance, smallest = _aligned_variance(var, input.shape), _operands.least(var)
    if smallest < 0:
        raise ValueError("var has negative entry/entries")
    dtype = torch.promote_types(torch.result_type(input, target), variance.dtype)
    dtype = _operands.floating(dtype, autocast=False)
    if smallest < eps:
        variance = variance.to(_operands.floating(variance.dtype, autocast=False), copy=True)
        variance.detach().clamp_(min=eps)
    if input.shape != target.shape:
        input, target = torch.broadcast_tensors(input, target)  # type: ignore[no-untyped-call]
    if variance.shape != input.shape:
        variance = variance.expand(input.shape)
    twin = _operands.widened(original, dtype)
    with contextlib.suppress(ValueError):
        recipe = Recipe(_GAUSSIAN[bool(full)], reduction, dtype, twin)
        return run(recipe, _operands.as_precise_as(dtype, input), target, variance)
    return twin(input, target, variance)


def _beyond_half_deviance(target: Tensor, reduction: Any, dtype: torch.dtype) -> Any:
    """What PyTorch's full Poisson loss adds to half the deviance.

    Added to the plain loss, Stirling's y·log y − y would cancel. The deviance holds it already,
    which leaves log(2πy)/2 above 1, and y − y·log y elsewhere: two of our losses at a perfect fit.
    """
    counts = view(target.detach().to(_operands.working(dtype)))
    large = counts > 1
    keywords: Any = {"reduction": "sum" if reduction == "mean" else reduction}
    keywords["nan_policy"] = "propagate"
    rest = _GAUSSIAN[True](counts, counts, counts, sample_weight=large, **keywords)
    rest += _POISSON[False](counts, counts, sample_weight=~large, **keywords)
    if reduction == "none":
        return torch.from_numpy(rest)
    return rest / max(counts.size, 1) if reduction == "mean" else rest


def _aligned_variance(var: Tensor, shape: torch.Size) -> Tensor:
    """`var` may lack the input's last axis, or have length 1 along any one axis."""
    if var.shape == shape:
        return var
    if var.shape == shape[:-1]:
        return var.unsqueeze(-1)
    if var.ndim == len(shape):
        differing = [own for own, full in zip(var.shape, shape, strict=True) if own != full]
        if differing == [1]:
            return var
    raise ValueError("var is of incorrect size")
