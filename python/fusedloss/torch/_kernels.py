"""Runs a kernel on the tensors' own memory, and returns its results in PyTorch's memory.

A tensor that `torch.from_numpy` makes could never be resized, nor could a `.grad` made from it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._outputs import new_output
from fusedloss._engine._single import check_request, compute
from fusedloss._inputs._tensors import shared
from fusedloss._losses.loss import Loss

# Input, target, any further predicted arguments, and the weights or None. Any but the input may be
# something other than a tensor.
Operands = Sequence[Any]

PLAIN = (Tensor, torch.nn.Parameter)
_SINGLE = (torch.float32, torch.float16, torch.bfloat16)
# A smaller result is quicker to copy than to have written in place.
_FEWEST_IN_PLACE = 1 << 17


class Recipe(NamedTuple):
    """The result is factor·loss + offset, in `dtype`.

    `twin` takes the operands and gives that result, up to a constant, in PyTorch operations.
    """

    loss: Loss
    reduction: Any
    dtype: torch.dtype
    twin: Callable[..., Tensor] | None = None
    factor: float = 1.0
    offset: Any = None
    nan_policy: NanPolicy = "propagate"


def result_dtype(input: Tensor) -> torch.dtype:
    """That of the kernels' elementwise results."""
    return torch.float32 if input.dtype in _SINGLE else torch.float64


def view(operand: Any) -> Any:
    """A CPU tensor as a plain array, which is the losses' quickest path. NumPy has no bfloat16."""
    if type(operand) in PLAIN and operand.dtype is not torch.bfloat16:
        try:
            return shared(torch, operand)
        except (BufferError, RuntimeError):
            pass  # The loss reads it another way, or says why it can't.
    return operand


def value(recipe: Recipe, operands: Operands) -> Tensor:
    """The recipe's result."""
    arrays, keywords = _arguments(recipe, operands)
    if recipe.reduction != "none" or operands[0].numel() < _FEWEST_IN_PLACE:
        return result(recipe, recipe.loss(*arrays, **keywords))
    losses, out = _room_like(_one_a_value(recipe, operands[0]))
    recipe.loss(*arrays, **keywords, out=out)
    return result(recipe, losses)


def value_and_gradients(recipe: Recipe, operands: Operands) -> tuple[Any, list[Tensor]]:
    """The loss's own value, for `result`, and its gradient by each predicted argument."""
    (target, input, *further), keywords = _arguments(recipe, operands)
    loss, reduction, nan_policy = recipe.loss, recipe.reduction, recipe.nan_policy
    if operands[0].numel() < _FEWEST_IN_PLACE:
        found, derivatives = loss.value_and_grad(target, input, *further, **keywords)
        return found, list(map(_copied, _each(derivatives)))
    # No public call takes room for the values beside that for the gradients.
    check_request(loss._description, 1, reduction, nan_policy)
    call = loss._plan.call(target, input, tuple(further), {}, keywords.get("sample_weight"))
    arrays = [reduction == "none", *(not call.scalars >> k & 1 for k in range(len(call.predicted)))]
    likes = [_one_a_value(recipe, operands[0]), *[operands[0]] * len(call.predicted)]
    rooms = (_room_like(like) if a else (None, None) for a, like in zip(arrays, likes, strict=True))
    tensors, outs = zip(*rooms, strict=True)
    found, derivatives = compute(loss._plan, call, 1, reduction, None, nan_policy, outs)
    pairs = zip(tensors[1:], _each(derivatives), strict=True)
    gradients = [_copied(each) if tensor is None else tensor for tensor, each in pairs]
    return found if tensors[0] is None else tensors[0], gradients


def hessian(recipe: Recipe, operands: Operands) -> Tensor:
    """The diagonal of a one-parameter loss's Hessian, to compute with and not to return."""
    arrays, keywords = _arguments(recipe, operands)
    diagonal = recipe.loss.value_grad_hess(*arrays, **keywords)[2]
    return torch.from_numpy(np.asarray(diagonal))


def result(recipe: Recipe, found: Any) -> Tensor:
    """The recipe's result, from the loss's own value."""
    if isinstance(found, np.ndarray):
        found = _copied(found)
    if recipe.factor != 1:
        found *= recipe.factor
    if recipe.offset is not None:
        found += recipe.offset
    return torch.as_tensor(found, dtype=recipe.dtype, device="cpu")


def _each(derivatives: Any) -> tuple[Any, ...]:
    return derivatives if isinstance(derivatives, tuple) else (derivatives,)


def _arguments(recipe: Recipe, operands: Operands) -> tuple[list[Any], dict[str, Any]]:
    input, target, *further, weight = operands
    arrays = [view(target), view(input), *map(view, further)]
    keywords = {"reduction": recipe.reduction, "nan_policy": recipe.nan_policy}
    if weight is not None:
        keywords["sample_weight"] = view(weight)
    return arrays, keywords


def _one_a_value(recipe: Recipe, input: Tensor) -> Tensor:
    """The input, less any axis of members."""
    return input.select(-1, 0) if recipe.loss._description.members else input


def _room_like(input: Tensor) -> tuple[Tensor, Any]:
    """A tensor for an elementwise result, and its memory as `out`."""
    tensor = torch.empty_like(input, dtype=result_dtype(input), device="cpu")
    return tensor, new_output(shared(torch, tensor))


def _copied(found: Any) -> Tensor:
    if isinstance(found, float):
        return torch.tensor(found, dtype=torch.float64, device="cpu")
    borrowed = torch.from_numpy(found)
    if found.size < _FEWEST_IN_PLACE:
        return borrowed.clone()
    return _room_like(borrowed)[0].copy_(borrowed)
