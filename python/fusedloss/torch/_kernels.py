"""Runs a kernel on the tensors' own memory, and returns its results in PyTorch's memory.

A tensor that `torch.from_numpy` makes could never be resized, nor could a `.grad` made from it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusedloss import _core
from fusedloss._inputs._tensors import shared
from fusedloss._keywords import NanPolicy
from fusedloss._loss import Loss

# Input, target, third and weight. Any but the input may be None, or something other than a tensor.
Operands = Sequence[Any]

PLAIN = (Tensor, torch.nn.Parameter)
_SINGLE = (torch.float32, torch.float16, torch.bfloat16)
# A smaller result is quicker to copy than to have written in place.
_FEWEST_IN_PLACE = 1 << 17


class Job(NamedTuple):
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


def value(job: Job, operands: Operands) -> Tensor:
    """The job's result."""
    arrays, keywords = _arguments(job, operands)
    if job.reduction != "none" or operands[0].numel() < _FEWEST_IN_PLACE:
        return result(job, job.loss(*arrays, **keywords))
    losses, out = _room_like(operands[0])
    job.loss(*arrays, **keywords, out=out)
    return result(job, losses)


def value_and_gradients(job: Job, operands: Operands) -> tuple[Any, list[Tensor]]:
    """The loss's own value, for `result`, and its gradients by the input and by any third."""
    arrays, keywords = _arguments(job, operands)
    input, third = operands[0], operands[2]
    gradients: list[Tensor] = []
    if input.numel() >= _FEWEST_IN_PLACE:
        count = 2 if third is not None and np.ndim(arrays[2]) else 1
        tensors, outs = zip(*[_room_like(input) for _ in range(count)], strict=True)
        gradients, keywords["out"] = list(tensors), outs if count == 2 else outs[0]
    found, derivatives = job.loss.value_and_grad(*arrays, **keywords)
    parts = derivatives if isinstance(derivatives, tuple) else (derivatives,)
    gradients += map(_copied, parts[len(gradients) :])
    return found, gradients


def hessian(job: Job, operands: Operands) -> Tensor:
    """The diagonal of a one-parameter loss's Hessian, to compute with and not to return."""
    arrays, keywords = _arguments(job, operands)
    diagonal = job.loss.value_grad_hess(*arrays, **keywords)[2]
    return torch.from_numpy(np.asarray(diagonal))


def result(job: Job, found: Any) -> Tensor:
    """The job's result, from the loss's own value."""
    if isinstance(found, np.ndarray):
        found = _copied(found)
    if job.factor != 1:
        found *= job.factor
    if job.offset is not None:
        found += job.offset
    return torch.as_tensor(found, dtype=job.dtype, device="cpu")


def _arguments(job: Job, operands: Operands) -> tuple[list[Any], dict[str, Any]]:
    input, target, third, weight = operands
    arrays = [view(target), view(input)]
    if third is not None:
        arrays.append(view(third))
    keywords = {"reduction": job.reduction, "nan_policy": job.nan_policy}
    if weight is not None:
        keywords["sample_weight"] = view(weight)
    return arrays, keywords


def _room_like(input: Tensor) -> tuple[Tensor, Any]:
    """A tensor for an elementwise result, and its memory as `out`."""
    tensor = torch.empty_like(input, dtype=result_dtype(input), device="cpu")
    out = shared(torch, tensor)
    _core.prepare_output(out)
    return tensor, out


def _copied(found: Any) -> Tensor:
    if isinstance(found, float):
        return torch.tensor(found, dtype=torch.float64, device="cpu")
    borrowed = torch.from_numpy(found)
    if found.size < _FEWEST_IN_PLACE:
        return borrowed.clone()
    return _room_like(borrowed)[0].copy_(borrowed)
