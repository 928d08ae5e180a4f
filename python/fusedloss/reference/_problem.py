"""A call's arguments as whole float64 arrays, and the checks on what they hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusedloss._call import Call
from fusedloss._inputs import Input, Masked, as_float64
from fusedloss._keywords import NAN_POLICIES, REDUCTIONS, Axis, choice
from fusedloss._loss import Loss
from fusedloss.reference._special import Array

Precision = type[np.float32] | type[np.float64]


@dataclass(frozen=True)
class Point:
    """Float64 arrays of the prediction's shape. A missing value is NaN; `w` is 0 if left out."""

    loss: Loss
    y: Array
    p: Array
    r: Array
    third: Array
    w: Array

    @property
    def name(self) -> str:
        """What messages call the loss."""
        return type(self.loss).__name__

    @property
    def missing(self) -> Array:
        """The elements that count and lack an argument."""
        lacking = np.isnan(self.y) | np.isnan(self.p) | np.isnan(self.third)
        return np.asarray((self.w > 0) & lacking)

    def require(self, argument: str, holds: Array, need: str) -> None:
        """Raise for the first element that counts, is present and is outside the domain."""
        values = {"y_true": self.y, "y_pred": self.p}.get(argument, self.third)
        outside = (self.w > 0) & ~holds & ~np.isnan(values)
        refuse(argument, values, outside, f"{self.name} needs {need}")


@dataclass(frozen=True)
class Problem:
    """One call. The two precisions are those that the kernels may use for it."""

    point: Point
    reduction: str
    axes: tuple[int, ...]
    scalar_third: bool
    arithmetic: Precision
    elementwise: Precision
    call: Call


def read(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    third: Any,
    sample_weight: Any,
    reduction: str,
    axis: Axis,
    nan_policy: str,
) -> Problem:
    """Convert, align and check the arguments."""
    call = loss._plan.call(y_true, y_pred, third, sample_weight)
    choice("nan_policy", nan_policy, NAN_POLICIES)
    choice("reduction", reduction, REDUCTIONS[:1] if loss._mean_only else REDUCTIONS)
    reduced = call.reduced_axes(axis)

    y, p, t, w = (
        np.broadcast_to(1.0 if array is None else as_float64(array), call.shape)
        for array in call.arrays
    )
    refuse("sample_weight", w, ~(w >= 0) | np.isinf(w), "weights must be finite and ≥ 0")
    if nan_policy == "omit":
        w = np.where(np.isnan(y), 0.0, w)
    if nan_policy != "propagate":
        for name, values in (("y_true", y), ("y_pred", p), (loss._third or "", t)):
            refuse(name, values, (w > 0) & np.isnan(values), f"nan_policy is {nan_policy!r}")

    single = all(_fits_float32(array) for array in call.arrays if array is not None)
    prediction = _dtype(call.arrays.prediction)
    single_results = prediction.kind not in "iub" and prediction.itemsize <= 4
    with np.errstate(all="ignore"):
        point = Point(loss, y, p, np.asarray(p - y), t, w)
    return Problem(
        point,
        reduction,
        axes=tuple(i for i in range(p.ndim) if reduced >> i & 1),
        scalar_third=call.arrays.third is not None and not call.arrays.third.shape,
        arithmetic=np.float32 if single else np.float64,
        elementwise=np.float32 if single or single_results else np.float64,
        call=call,
    )


def refuse(argument: str, values: Array, bad: Array, reason: str) -> None:
    """Raise for the first element that is `bad`."""
    if bad.any():
        index = np.unravel_index(np.argmax(bad), bad.shape)
        where = ", ".join(map(str, index))
        raise ValueError(f"{argument}[{where}] is {values[index]}, but {reason}")


def _dtype(array: Input) -> np.dtype[Any]:
    return (array.values if isinstance(array, Masked) else array).dtype


def _fits_float32(array: Input) -> bool:
    dtype = _dtype(array)
    return dtype.itemsize <= (2 if dtype.kind in "iu" else 4)
