"""A loss's checks without its value, for the statistics that NumPy helps to compute."""

import contextlib
from typing import Any

import fusedloss as fl
from fusedloss import _core
from fusedloss._call import Call
from fusedloss._keywords import NanPolicy


def checked_call(
    loss: "fl.Loss",
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    nan_policy: NanPolicy,
) -> Call:
    """Raises for a bad element as `loss` would, but not for an empty input or a sum's range."""
    call = loss._plan.call(y_true, y_pred, third, sample_weight)
    with contextlib.suppress(_core.OutOfRange):
        loss._plan.states(call, None, nan_policy)
    return call
