"""A call's arguments as whole float64 arrays, and the checks on what they hold."""

from dataclasses import dataclass

import numpy as np

from fusedloss._engine._call import Call
from fusedloss._engine._keywords import Axis
from fusedloss._engine._single import check_request
from fusedloss._inputs import Input, InputError, Masked, as_float64, is_single
from fusedloss._losses.loss import Loss
from fusedloss.reference._special import Array

Precision = type[np.float32] | type[np.float64]


@dataclass(frozen=True)
class Point:
    """Float64 arrays of the prediction's shape. A missing value is NaN; `w` is 0 if left out.

    Only `p` and `r` have an axis of members, if there is one.
    """

    loss: Loss
    call: Call
    y: Array
    p: Array
    r: Array
    further: tuple[Array, ...]
    w: Array
    # The relative spacing of the numbers that the kernels may work in.
    spacing: float

    @property
    def spread(self) -> Array:
        """A two-parameter loss's second predicted argument."""
        return self.further[0]

    @property
    def name(self) -> str:
        """What messages call the loss."""
        return self.loss._description.name

    @property
    def missing(self) -> Array:
        """The elements that count and lack an argument."""
        return self.counted_with(np.isnan)

    def counted_with(self, test: np.ufunc) -> Array:
        """The elements that count, and have an argument or a member that passes the test."""
        found = (_in_any(test(each), self.y.ndim) for each in (self.y, self.p, *self.further))
        return np.asarray((self.w > 0) & np.any(list(found), axis=0))

    def require(self, argument: str, holds: Array, need: str) -> None:
        """Raise for the first element that counts, is present and is outside the domain."""
        position = self.call.names.index(argument)
        values = (self.y, self.p, *self.further)[position]
        outside = (self.w > 0) & ~holds & ~np.isnan(values)
        refuse(self.call, position, outside, f"{self.name} needs {need}")


@dataclass(frozen=True)
class Problem:
    """One call. The two precisions are those that the kernels may use for it."""

    point: Point
    reduction: str
    axes: tuple[int, ...]
    arithmetic: Precision
    elementwise: Precision

    @property
    def call(self) -> Call:
        return self.point.call


def read(loss: Loss, call: Call, reduction: str, axis: Axis, nan_policy: str) -> Problem:
    """Convert and check the arguments."""
    check_request(loss._description, 0, reduction, nan_policy)
    reduced = call.reduced_axes(axis)

    p = as_float64(call.predicted[0])
    y, *further, w = (
        np.broadcast_to(1.0 if array is None else as_float64(array), call.shape)
        for array in (call.target, *call.predicted[1:], call.weight)
    )
    refuse(call, -1, ~(w >= 0) | np.isinf(w), "weights must be finite and ≥ 0")
    if nan_policy == "omit":
        w = np.where(np.isnan(y), 0.0, w)
    if nan_policy == "omit_any":
        lacking = np.any([_in_any(np.isnan(each), y.ndim) for each in (y, p, *further)], axis=0)
        if loss._description.heads:
            lacking = lacking.any(axis=-1, keepdims=True)
        w = np.where(lacking, 0.0, w)
    if nan_policy != "propagate":
        for argument, values in enumerate((y, p, *further)):
            lacking = _in_any(np.isnan(values), y.ndim)
            refuse(call, argument, (w > 0) & lacking, f"nan_policy is {nan_policy!r}")

    arrays = (call.target, *call.predicted, call.weight)
    single = all(_fits_float32(array) for array in arrays if array is not None)
    with np.errstate(all="ignore"):
        r = np.asarray(p - along_members(y, p))
        point = Point(loss, call, y, p, r, tuple(further), w, 2.0**-23 if single else 2.0**-52)
    return Problem(
        point,
        reduction,
        axes=tuple(i for i in range(y.ndim) if reduced >> i & 1),
        arithmetic=np.float32 if single else np.float64,
        elementwise=np.float32 if single or is_single(call.predicted[0]) else np.float64,
    )


def along_members(each: Array, like: Array) -> Array:
    """What belongs to an element, with an axis for the members if `like` has one."""
    return each[..., None] if np.ndim(like) > each.ndim else each


def _in_any(marked: Array, ndim: int) -> Array:
    return np.asarray(marked.any(axis=-1) if marked.ndim > ndim else marked)


def refuse(call: Call, argument: int, bad: Array, reason: str) -> None:
    """Raise for the first element of one of the call's arrays that is `bad`."""
    if bad.any():
        raise InputError(call.element(argument, int(np.argmax(bad))), f"but {reason}")


def _fits_float32(array: Input) -> bool:
    dtype = (array.values if isinstance(array, Masked) else array).dtype
    return dtype.itemsize <= (2 if dtype.kind in "iu" else 4)
