"""The gradient of a mean over data held in parts, each of which needs the sums of the whole."""

import math
from typing import Any

import numpy as np

from fusedloss._engine._call import Call
from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._runtime import guarded
from fusedloss._engine._single import Whole, gradient_of_part, unbounded_weight
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._accumulator import Accumulator


def whole_of(total: Accumulator, *unbounded: float) -> Whole:
    """From an accumulator of one loss. Raises if its value is undefined."""
    total.result()
    return Whole(np.ascontiguousarray(total._summary().states[:, 0]), sum(unbounded))


def unbounded(loss: Loss, nan_policy: NanPolicy, total: Accumulator, **part: Any) -> float:
    """The part's share of `Whole.unbounded`."""
    if math.inf not in total.result().values():
        return 0.0
    return unbounded_weight(_call(loss, **part), nan_policy)


def gradients(
    loss: Loss, nan_policy: NanPolicy, dtype: np.dtype[Any], whole: Whole, **part: Any
) -> list[Any]:
    """The part's gradient by each predicted argument."""
    call = _call(loss, **part)
    room = (
        None if call.scalars >> k & 1 else np.empty(call.shape, dtype)
        for k in range(len(call.predicted))
    )
    found = gradient_of_part(loss._plan, call, nan_policy, whole, (None, *room))
    return list(found) if isinstance(found, tuple) else [found]


@guarded
def add_up(*terms: float) -> float:
    """The parts' derivatives by one scalar."""
    return math.fsum(terms) if all(map(math.isfinite, terms)) else sum(terms)


def _call(loss: Loss, y_true: Any, y_pred: Any, sample_weight: Any, **named: Any) -> Call:
    return loss._plan.call(y_true, y_pred, (), named, sample_weight)
