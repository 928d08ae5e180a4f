"""Checks the keywords that the calls share."""

import operator
from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from fusedloss import _core

Reduction: TypeAlias = Literal["mean", "sum", "none"]
NanPolicy: TypeAlias = Literal["raise", "omit", "omit_any", "propagate"]
Undefined: TypeAlias = Literal["raise", "nan"]
Axes: TypeAlias = int | str | tuple[int | str, ...]
Axis: TypeAlias = Axes | None

REDUCTIONS = _core.REDUCTIONS
NAN_POLICIES = _core.NAN_POLICIES
UNDEFINED = ("raise", "nan")
ALL_AXES = 2**64 - 1


def choice(name: str, given: object, known: tuple[str, ...]) -> None:
    """Refuse anything but one of the known values."""
    if not (isinstance(given, str) and given in known):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, known))}, not {given!r}")


def reduced_axes(axis: Axis, ndim: int, names: tuple[Hashable, ...] | None = None) -> int:
    """A bit for each axis to reduce, or `ALL_AXES`. `names` are xarray's for the axes."""
    if axis is None:
        return ALL_AXES
    axes: Any = axis if isinstance(axis, tuple | list) else (axis,)
    if names is not None:
        names = names[:ndim]  # Members are no axis of the call.
        for each in axes:
            if isinstance(each, str) and each not in names:
                raise ValueError(f"axis names {each!r}, but the dimensions are {names}")
        axes = [names.index(each) if isinstance(each, str) else each for each in axes]
    if any(isinstance(each, bool) or not hasattr(each, "__index__") for each in axes):
        raise TypeError(
            f"axis must be an integer, a tuple of integers or None, not {axis!r}; "
            "only xarray's axes have names"
        )
    axes = normalize_axis_tuple(tuple(map(operator.index, axes)), ndim, "axis")
    return ALL_AXES if len(axes) == ndim else sum(1 << each for each in axes)
