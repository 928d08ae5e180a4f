"""The gradient of a mean over data held in parts, each of which needs the divisor of the whole."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._accumulator import Accumulator
from fusedloss._call import Call
from fusedloss._inputs import as_float64
from fusedloss._keywords import ALL_AXES, NAN_POLICIES, REDUCTIONS, NanPolicy
from fusedloss._loss import Loss
from fusedloss._runtime import guarded
from fusedloss._statistic import Statistic, compiled

_UNBOUNDED = Statistic("unbounded")


class Divisor(NamedTuple):
    """The gradient is that of the weighted sum, over `weight` and then `further`.

    `unbounded` is the weight of the infinite elements under a root.
    """

    weight: float
    further: float = 1.0
    unbounded: float = 0.0


@guarded
def divisor_of(loss: Loss, total: Accumulator, *unbounded: float) -> Divisor:
    """From an accumulator of `loss` alone. Raises if the value is undefined."""
    (value,) = total.result().values()
    states = total._summary().states[:, 0]
    _, *below = _core.finish(loss._plan.kernels, states).tolist()
    further = 2 * value if loss._rooted else below[0] / 100 if below else 1.0
    return Divisor(sum(states[loss._plan.fields[None]].tolist()), further, sum(unbounded))


def unbounded_weight(loss: Loss, nan_policy: NanPolicy, total: Accumulator, **part: Any) -> float:
    """The part's share of `Divisor.unbounded`."""
    if math.inf not in total.result().values():
        return 0.0
    return _weights(loss._plan.call(**part), nan_policy)[1]


def gradients(
    loss: Loss, nan_policy: NanPolicy, dtype: np.dtype[Any], divisor: Divisor, **part: Any
) -> list[Any]:
    """The part's gradient by the prediction, and by any third argument."""
    call = loss._plan.call(**part)
    if divisor.unbounded:
        # Only the infinite elements pull, each by its weight over √(weight · unbounded).
        weight, unbounded = _weights(call, nan_policy)
        if not unbounded:
            return [np.zeros(call.shape, dtype)]
        _, own = loss.value_and_grad(**part, nan_policy=nan_policy)
        ratios = divisor.weight / weight, divisor.unbounded / unbounded
        return [_divided(own, *map(math.sqrt, ratios)).astype(dtype, copy=False)]

    _, exponent = math.frexp(divisor.weight)
    if call.arrays.weight is not None and abs(exponent) > 64:
        # The weighted terms could leave the range before the division brings them back.
        weights = np.ldexp(as_float64(call.arrays.weight), -exponent)
        call.arrays = call.arrays._replace(weight=weights)
        divisor = divisor._replace(weight=math.ldexp(divisor.weight, -exponent))

    # In float64, since the sum's gradient may overflow where the mean's doesn't.
    third = call.arrays.third
    room = [np.empty(call.shape) for _ in range(2 if third is not None and third.shape else 1)]
    kernel, policy = loss._plan.kernels[0], NAN_POLICIES.index(nan_policy)
    summed = REDUCTIONS.index("sum")
    try:
        _, grad = _core.compute(
            kernel, call.arrays, 1, summed, ALL_AXES, policy, (None, *room), False
        )
    except _core.Fault as fault:
        raise loss._plan.error(call, fault) from None
    # A root at 0 passes no gradient on. The reciprocal of a tiny weight would overflow.
    by = divisor.weight, divisor.further or math.inf
    with np.errstate(all="ignore"):
        return [
            each / divisor.weight
            if isinstance(each, float)
            else _divided(each, *by).astype(dtype, copy=False)
            for each in (grad if loss._third else [grad])
        ]


@guarded
def add_up(*terms: float) -> float:
    """The parts' derivatives by one scalar."""
    return math.fsum(terms) if all(map(math.isfinite, terms)) else sum(terms)


def _weights(call: Call, nan_policy: NanPolicy) -> tuple[float, float]:
    """The weight of all the elements, and of the infinite ones."""
    policy = NAN_POLICIES.index(nan_policy)
    states = _core.summarise([compiled(_UNBOUNDED)], call.arrays, ALL_AXES, policy, False)
    weight, unbounded = states.reshape(2, 2).sum(axis=1).tolist()
    return weight, unbounded


def _divided(grad: NDArray[Any], *divisors: float) -> NDArray[Any]:
    for divisor in divisors:
        if divisor != 1:
            # An element that is left out stays out, even if the divisor is NaN.
            np.divide(grad, divisor, out=grad, where=math.isfinite(divisor) or grad != 0)
    return grad
