"""PyTorch's conventions for the arguments of a loss function: shapes, dtypes and weights.

A call that the kernels can't read goes to PyTorch's own function. So does one that they refuse with
a ValueError: a negative count or a mean of nothing has a result in PyTorch, or an error of its own.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import _reduction

from fusedloss.torch._autograd import is_transformed
from fusedloss.torch._kernels import PLAIN

HALVES = (torch.float16, torch.bfloat16)
_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_READABLE = frozenset((torch.float32, torch.float64, *HALVES, *_INTEGERS))
_NEGATIVE_WEIGHT = "weight has a negative entry, but weights must be ≥ 0"


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    return _reduction.legacy_get_string(size_average, reduce)


def kernels_can_read(*operands: Any) -> bool:
    """Whether these are real numbers in ordinary CPU tensors, in eager mode. None is skipped."""
    if torch.compiler.is_compiling() or is_transformed():
        return False
    for each in operands:
        if each is not None and not (
            type(each) in PLAIN
            and each.is_cpu
            and each.dtype in _READABLE
            and each.layout is torch.strided
            and not each.is_nested
        ):
            return False
    return True


def refuse_outer_broadcast(input: Any, target: Any) -> None:
    """Refuse shapes such as (n, 1) and (n,), which pair every prediction with every target."""
    if not (isinstance(input, Tensor) and isinstance(target, Tensor)):
        return
    if input.is_nested or input.shape == target.shape:
        return
    pairs = list(itertools.zip_longest(input.shape[::-1], target.shape[::-1], fillvalue=1))
    if any(a == 1 and b != 1 for a, b in pairs) and any(b == 1 and a != 1 for a, b in pairs):
        raise ValueError(
            f"input has shape {tuple(input.shape)} and target has shape {tuple(target.shape)}: "
            "both would be broadcast, so reshape one to match, or expand both if that is meant"
        )


def least(tensor: Tensor) -> float:
    """The smallest entry that is not NaN, or infinity."""
    smallest: float = tensor.detach().amin().item() if tensor.numel() else torch.inf
    return smallest if smallest == smallest else least(tensor[~tensor.isnan()])


def least_weight(weight: Tensor) -> float:
    smallest = least(weight)
    if smallest < 0:
        raise ValueError(_NEGATIVE_WEIGHT)
    return smallest


def assert_no_negative_weight(weight: Tensor) -> None:
    """The same refusal as an operation, which a compiler can trace and a device need not await."""
    if not torch.compiler.is_compiling():
        weight = torch.func.debug_unwrap(weight)  # The assertion has no rule for vmap.
    torch._assert_async(~(weight < 0).any(), _NEGATIVE_WEIGHT)


def floating(dtype: torch.dtype, *, autocast: bool) -> torch.dtype:
    """A result's dtype. `autocast` says that PyTorch's function is one that autocast widens."""
    if dtype in HALVES:
        return torch.float32 if autocast and torch.is_autocast_enabled("cpu") else dtype
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def working(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def as_precise_as(dtype: torch.dtype, input: Tensor) -> Tensor:
    """The kernels' elementwise results have the input's precision, which must not be too low."""
    return input.double() if dtype is torch.float64 else input


def widened(function: Callable[..., Tensor], dtype: torch.dtype) -> Callable[..., Tensor]:
    """`function` with its arithmetic in at least float32, and its result in `dtype`."""

    def call(*operands: Any) -> Tensor:
        wide = (each.to(working(dtype)) if isinstance(each, Tensor) else each for each in operands)
        return function(*wide).to(dtype)

    return call
