"""Many losses in one read of the data."""

import functools
from collections.abc import Mapping, Sized
from typing import Any, overload

from numpy.typing import NDArray

from fusedloss._engine._keywords import Axes, Axis, NanPolicy
from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss
from fusedloss._pipelines import _groups


@overload
def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    groups: None = None,
    axis: None = None,
    nan_policy: NanPolicy = ...,
    **named: Any,
) -> dict[str, float]: ...
@overload
def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    groups: None = None,
    axis: Axes,
    nan_policy: NanPolicy = ...,
    **named: Any,
) -> dict[str, NDArray[Any]]: ...
@overload
def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    groups: Sized,
    axis: Axis = None,
    nan_policy: NanPolicy = ...,
    **named: Any,
) -> dict[str, NDArray[Any]]: ...
@overload
def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    groups: Any,
    axis: Axis = None,
    nan_policy: NanPolicy = ...,
    **named: Any,
) -> dict[str, Any]: ...
@guarded
def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    *further: Any,
    sample_weight: Any = None,
    groups: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
    **named: Any,
) -> dict[str, Any]:
    """Each loss's mean, under its name, from one read of the data.

    The other arguments are those of `fusedloss.Loss.__call__`. Further predicted arguments go to
    the losses that take them.

    Args:
        losses: The losses and scores, by the names that the result will have.
        groups: One label a row: integers, strings or a categorical.

    Returns:
        A float for each name, or an array along an axis. With `groups`, the sorted labels are under
        "group", and each loss's array has one entry, or row, for each of them.

    Examples:
        >>> losses = {"mae": fl.MAE(), "worst": fl.MaxError()}
        >>> fl.evaluate(losses, [1, 2, 3], [2, 5, 5])
        {'mae': 2.0, 'worst': 3.0}
        >>> scores = fl.evaluate(losses, [1, 2, 3], [2, 5, 5], groups=["a", "a", "b"])
        >>> scores["group"].tolist(), scores["worst"].tolist()
        (['a', 'b'], [3.0, 2.0])
    """
    plan = plan_for(losses)
    call = plan.call(y_true, y_pred, further, named, sample_weight)
    if groups is None:
        return plan.evaluate(call, axis, nan_policy)
    summary = _groups.summarise(plan, call, groups, axis, nan_policy)
    reduced = call.reduced_axes(axis)
    columns = sum(not reduced >> i & 1 for i in range(len(call.shape)))
    return _groups.results(plan, summary, columns, nan_policy)


def plan_for(losses: Mapping[str, Loss]) -> Plan:
    """The checked plan of a user's losses."""
    if not isinstance(losses, Mapping):
        raise TypeError(
            f'losses must map names to losses, as in {{"mae": MAE()}}, not be a '
            f"{type(losses).__name__}"
        )
    if not losses:
        raise ValueError("losses is empty: name at least one")
    for name, loss in losses.items():
        if not isinstance(name, str):
            raise TypeError(f"a loss's name must be a string, not {name!r}")
        if not isinstance(loss, Loss):
            raise TypeError(f"losses[{name!r}] must be a loss, such as MAE(), not {loss!r}")
    # Equal formulas may have different names, which the plan's errors give.
    called = [loss._description.name for loss in losses.values()]
    return _remembered_plan(tuple(losses.items()), *called)


@functools.lru_cache(maxsize=64)
def _remembered_plan(losses: tuple[tuple[str, Loss], ...], *called: str) -> Plan:
    return Plan({name: loss._description for name, loss in losses})
