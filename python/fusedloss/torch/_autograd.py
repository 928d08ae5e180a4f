"""Enters the kernels' derivatives in PyTorch's graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fusedloss.torch import _kernels
from fusedloss.torch._kernels import Operands, Recipe


def is_transformed() -> bool:
    """Whether PyTorch is following operations by a means that can't see into a kernel."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._get_tracing_state() is not None
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    )


def needs_grad(operand: Any) -> bool:
    return isinstance(operand, Tensor) and operand.requires_grad and torch.is_grad_enabled()


def run(recipe: Recipe, input: Tensor, target: Any, *further: Any, weight: Any = None) -> Tensor:
    """The recipe's result, with a gradient only if one can be asked for."""
    if needs_grad(input) or needs_grad(target) or any(map(needs_grad, further)):
        result: Tensor = _Fused.apply(recipe, input, target, *further, weight)  # type: ignore[no-untyped-call]
        return result
    return _kernels.value(recipe, (input, target, *further, weight))


def _saving_is_hooked() -> bool:
    """Whether checkpointing, offloading or the like decides what the graph keeps."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def _save(ctx: Any, operands: Operands) -> None:
    tensors = [each if isinstance(each, Tensor) else None for each in operands]
    ctx.others = [None if isinstance(each, Tensor) else each for each in operands]
    ctx.save_for_backward(
        *[t.clone() if t is not None and t.is_inference() else t for t in tensors]
    )


def _saved(ctx: Any) -> Operands:
    pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
    return [other if tensor is None else tensor for tensor, other in pairs]


def _scaled(gradient: Tensor, incoming: Tensor, factor: float) -> Tensor:
    """The chain rule, in place, and with no pass at all where it multiplies by 1."""
    if not torch._C._has_storage(incoming):  # A batch of incoming gradients.
        return gradient * (incoming * factor)
    if incoming.ndim:
        if any(incoming.stride()) or not incoming.numel():
            gradient.mul_(incoming)
        else:  # One number, expanded by the backward pass of a sum.
            factor *= incoming[(0,) * incoming.ndim].item()
    else:
        factor *= incoming.item()
    return gradient if factor == 1 else gradient.mul_(factor)


def _by_target(by_input: Tensor, recipe: Recipe, shape: torch.Size) -> Tensor:
    """A loss of input − target has opposite gradients, and heads or members share one target."""
    return (
        (by_input.sum(-1) if recipe.loss._description.last_axis else by_input).neg().reshape(shape)
    )


class _Fused(torch.autograd.Function):
    """The forward pass computes the gradient too, and the first backward pass gives it away.

    Its receiver may change it, so any later backward pass computes it again. So does the first
    under saved-tensor hooks, as a gradient that waited here would escape them.
    """

    @staticmethod
    def forward(ctx: Any, recipe: Recipe, *operands: Any) -> Tensor:
        if _saving_is_hooked() and recipe.loss._description.differentiable:
            result, ctx.unclaimed = _kernels.value(recipe, operands), []
        else:
            value, gradients = _kernels.value_and_gradients(recipe, operands)
            result, ctx.unclaimed = _kernels.result(recipe, value), [gradients]
        # An offset may be as large as the input, and has no part in a derivative.
        ctx.recipe = recipe if recipe.offset is None else recipe._replace(offset=None)
        ctx.shapes = [getattr(each, "shape", None) for each in operands[1:-1]]
        _save(ctx, operands)
        return result

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        recipe, wanted = ctx.recipe, ctx.needs_input_grad[1:]
        if incoming.ndim and recipe.loss._description.members:
            incoming = incoming.unsqueeze(-1)
        if torch.is_grad_enabled():  # create_graph=True
            ctx.unclaimed.clear()
            if recipe.twin:
                return None, *_twin_gradients(recipe, _saved(ctx), wanted, incoming)
            gradients = [each * incoming for each in _Gradient.apply(recipe, *_saved(ctx))]  # type: ignore[no-untyped-call]
        else:
            try:
                found = ctx.unclaimed.pop()
            except IndexError:
                found = _kernels.value_and_gradients(recipe, _saved(ctx))[1]
            gradients = [
                _scaled(each, incoming, recipe.factor)
                for each in found[: len(found) if any(wanted[2:]) else 1]
            ]
        further: list[Tensor | None] = [None] * (len(wanted) - 2)  # The last is the weights'.
        for k, shape in enumerate(ctx.shapes[1:]):
            further[k] = gradients[1 + k].reshape(shape) if wanted[2 + k] else None
        # Autograd itself casts each gradient to its tensor's dtype.
        return (
            None,
            gradients[0] if wanted[0] else None,
            _by_target(gradients[0], recipe, ctx.shapes[0]) if wanted[1] else None,
            *further,
        )


def _twin_gradients(
    recipe: Recipe, operands: Operands, wanted: Sequence[bool], incoming: Tensor
) -> list[Tensor | None]:
    assert recipe.twin
    # Aliases keep the derivatives partial where one operand was computed from another.
    operands = [x.view_as(x) if want else x for x, want in zip(operands, wanted, strict=True)]
    sources = [x for x, want in zip(operands, wanted, strict=True) if want]
    result = recipe.twin(*operands)
    found = iter(torch.autograd.grad(result, sources, incoming, create_graph=True))
    return [next(found) if want else None for want in wanted]


class _Gradient(torch.autograd.Function):
    """A gradient that can be differentiated once more, if the Hessian is diagonal."""

    @staticmethod
    def forward(ctx: Any, recipe: Recipe, *operands: Any) -> tuple[Tensor, ...]:
        ctx.recipe = recipe
        _save(ctx, operands)
        return tuple(_kernels.value_and_gradients(recipe, operands)[1])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        recipe = ctx.recipe
        described = recipe.loss._description
        if len(described.predicted) > 1 or described.pooling.root:
            raise RuntimeError(
                f"{recipe.loss!r} has no second backward pass: that needs its whole Hessian, "
                "and the kernel gives the diagonal"
            )
        input, target, *_ = operands = _saved(ctx)
        hessian = _kernels.hessian(recipe, operands)
        by_input = incoming[0] * _Last.apply(hessian, input, target)  # type: ignore[no-untyped-call]
        by_target = _by_target(by_input, recipe, target.shape) if ctx.needs_input_grad[2] else None
        return None, by_input, by_target, None


class _Last(torch.autograd.Function):
    """Ties a Hessian to its operands, so that its derivative is an error and not a silent zero."""

    @staticmethod
    def forward(ctx: Any, hessian: Tensor, *operands: Any) -> Tensor:
        return hessian

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> None:
        raise RuntimeError("fusedloss.torch.Loss has no third derivative")
