"""Many losses in one read of the data."""

import functools
from collections.abc import Mapping, Sized
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._keywords import UNDEFINED, Axes, Axis, NanPolicy, Undefined, choice
from fusedloss._engine._models import models_of
from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._groups import tabulate
from fusedloss._pipelines._summary import Models, check_names, with_models


@overload
def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Mapping[str, Any],
    *further: Any,
    sample_weight: Any = None,
    groups: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = ...,
    undefined: Undefined = ...,
    **named: Any,
) -> dict[str, NDArray[Any]]: ...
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
    undefined: Undefined = ...,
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
    undefined: Undefined = ...,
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
    undefined: Undefined = ...,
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
    undefined: Undefined = ...,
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
    undefined: Undefined = "raise",
    **named: Any,
) -> dict[str, Any]:
    """Each loss's mean, under its name, from one read of the data.

    The other arguments are those of `fusedloss.Loss.__call__`. Further predicted arguments go to
    the losses that take them.

    Args:
        losses: The losses and scores, by the names that the result will have.
        y_pred: A prediction, or a mapping of models' names to theirs. Any further predicted
            argument is then such a mapping too.
        groups: A column with one label a row, or several keys: a frame, a mapping of names to
            columns, or a MultiIndex. Labels are strings, numbers, dates, times or durations.
        undefined: With "nan", a loss is NaN where it meets a value outside its domain or a zero
            denominator. The other losses, groups and models keep their values.

    Returns:
        A float for each name, or an array along an axis. With groups or models it is a table,
        with a row for each group, in sorted order, and within that for each model. Its first
        columns are the keys, or "group" for a bare column, and then "model".

    Examples:
        >>> losses = {"mae": fl.MAE(), "worst": fl.MaxError()}
        >>> fl.evaluate(losses, [1, 2, 3], [2, 5, 5])
        {'mae': 2.0, 'worst': 3.0}
        >>> scores = fl.evaluate(losses, [1, 2, 3], [2, 5, 5], groups=["a", "a", "b"])
        >>> scores["group"].tolist(), scores["worst"].tolist()
        (['a', 'b'], [3.0, 2.0])
        >>> models = {"A": [2, 5, 5], "B": [1, 2, 7]}
        >>> scores = fl.evaluate(losses, [1, 2, 3], models, groups={"store": [8, 8, 9]})
        >>> [scores[name].tolist() for name in ("store", "model", "mae")]
        [[8, 8, 9, 9], ['A', 'B', 'A', 'B'], [2.0, 0.0, 2.0, 4.0]]
    """
    plan = plan_for(losses, None if type(y_pred) is np.ndarray else models_of(y_pred), undefined)
    call = plan.call(y_true, y_pred, further, named, sample_weight)
    if groups is None:
        return with_models(plan.models, plan.evaluate(call, axis, nan_policy))
    return tabulate(plan, call, groups, axis, nan_policy)


def plan_for(
    losses: Mapping[str, Loss], models: Models = None, undefined: Undefined = "raise"
) -> Plan:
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
    choice("undefined", undefined, UNDEFINED)
    # Equal formulas may have different names, which the plan's errors give.
    called = [loss._description.name for loss in losses.values()]
    return _remembered_plan(tuple(losses.items()), models, undefined, *called)


@functools.lru_cache(maxsize=64)
def _remembered_plan(
    losses: tuple[tuple[str, Loss], ...], models: Models, undefined: Undefined, *called: str
) -> Plan:
    measures = {name: loss._description for name, loss in losses}
    plan = Plan(measures, models=models, undefined=undefined)
    check_names(plan)
    return plan
