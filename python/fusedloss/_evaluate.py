"""Many losses in one read of the data."""

from collections.abc import Mapping
from typing import Any

from fusedloss._keywords import Axis, NanPolicy
from fusedloss._loss import Loss
from fusedloss._plan import Plan


def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
) -> dict[str, Any]:
    """Each loss's mean, under its name, from one read of the data."""
    plan = Plan(losses)
    return plan.evaluate(plan.call(y_true, y_pred, third, sample_weight), axis, nan_policy)
