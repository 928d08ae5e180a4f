"""The gradient of a mean over data held in parts, each of which needs the sums of the whole."""

import math
from typing import Any

import numpy as np

from fusedloss._engine._call import Call
from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._runtime import guarded
from fusedloss._engine._single import Whole, gradient_of_part, unbounded_weight
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._scoring import Scoring
from fusedloss._pipelines._tally import Seen


@guarded
def value_of(scoring: Scoring, total: Seen) -> float:
    """That of the one loss of `scoring`."""
    (value,) = scoring.results(total.summary).values()
    return float(value)


def whole_of(scoring: Scoring, total: Seen, *unbounded: float) -> Whole:
    """Raises if the value is undefined."""
    value_of(scoring, total)
    return Whole(total.summary.states.flatten(), sum(unbounded))


def unbounded(scoring: Scoring, total: Seen, **part: Any) -> float:
    """The part's share of `Whole.unbounded`."""
    if value_of(scoring, total) != math.inf:
        return 0.0
    (loss,) = scoring.losses.values()
    return unbounded_weight(_call(loss, **part), scoring.nan_policy)


def gradients(
    loss: Loss, nan_policy: NanPolicy, dtype: np.dtype[Any], whole: Whole, **part: Any
) -> list[Any]:
    """The part's gradient by each predicted argument."""
    call = _call(loss, **part)
    room = (
        None if call.scalars >> k & 1 else np.empty(call.predicted_shape, dtype)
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
