"""For the statistics that NumPy helps to compute: checked arrays, and means by the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusedloss._engine._call import Call
from fusedloss._engine._description import Argument, Measure, Pooling, Statistic
from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Input, as_float64, repeated

_PRESENT = Pooling(Statistic("present"))
_PRESENCE = Plan.of(Measure(name="the check", pooling=_PRESENT))
_MEAN = Plan.of(Measure(name="the mean", pooling=Pooling(Statistic("itself"))))


def computable(given: Input) -> NDArray[Any]:
    """The array itself if NumPy can compute with it, else float64 with NaN for missing values."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "fiub":
        return given
    return as_float64(given)


def constant(value: float, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Input:
    """One value in any shape, in no memory. In float64 it makes a kernel compute in float64."""
    return repeated(np.array(value, dtype), shape)


def reader(target: str, *predicted: str) -> Plan:
    """A plan whose `call` pairs up arguments of these names, as a loss pairs its own."""
    arguments = tuple(map(Argument, predicted))
    return Plan.of(
        Measure(name=target, pooling=_PRESENT, target=Argument(target), predicted=arguments)
    )


def check_present(call: Call, nan_policy: NanPolicy) -> None:
    """Raise for a bad weight, and for a missing value that the policy refuses."""
    _PRESENCE.check(call, nan_policy)


def are_finite(*arrays: Input) -> bool:
    """In one pass over each, with no temporary array."""
    try:
        return all(
            math.isfinite(mean(each, None, None, "propagate")) for each in arrays if all(each.shape)
        )
    except ValueError:  # Infinities of both signs.
        return False


def mean(values: Input, weights: Input | None, axis: Any, nan_policy: NanPolicy) -> Any:
    """The compensated mean in float64. `weights` have as many axes, and broadcast to `values`."""
    # The kernel ignores the prediction, whose dtype sets the precision.
    is_float64 = isinstance(values, np.ndarray) and values.dtype == np.float64
    arrays = (values, values if is_float64 else constant(0, values.shape), weights)
    return _MEAN.evaluate(Call.of_arrays(_MEAN.signature, arrays), axis, nan_policy)["the mean"]
