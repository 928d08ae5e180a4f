"""Scores for prediction intervals, and a measure and a cure for quantile heads that cross."""

import dataclasses
import functools
import numbers
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._call import Call
from fusedloss._engine._description import Argument
from fusedloss._engine._for_numpy import check_present, computable, constant, mean, reader
from fusedloss._engine._keywords import Axes, Axis, NanPolicy, choice
from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import Input, Masked, align_by_name, as_input, dimensions_of, is_single
from fusedloss._losses.forecasts import Coverage, IntervalScore
from fusedloss._losses.loss import Loss

__all__ = ["coverage", "crossing_rate", "interval_score", "uncross"]

_ROWS = reader("heads, less its last axis,", "its rows")
_HEADS = reader("heads", "its rows")

_BLOCK = 1 << 15  # Heads compared at a time, so that each column is read from cache.


@overload
def coverage(
    y_true: Any,
    lower: Any,
    upper: Any,
    *,
    sample_weight: Any = None,
    axis: None = None,
    nan_policy: NanPolicy = ...,
) -> float: ...
@overload
def coverage(
    y_true: Any,
    lower: Any,
    upper: Any,
    *,
    sample_weight: Any = None,
    axis: Axes,
    nan_policy: NanPolicy = ...,
) -> NDArray[np.float64]: ...
@guarded
def coverage(
    y_true: Any,
    lower: Any,
    upper: Any,
    *,
    sample_weight: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """The share of targets with `lower <= y_true <= upper`. A crossed interval holds none.

    The other arguments are those of `fusedloss.Loss.__call__`.

    Args:
        y_true: The targets.
        lower: The lower end of each interval.
        upper: The upper end of each interval.

    Returns:
        The weighted share, as a float, or an array along an axis.

    Examples:
        >>> fl.quantiles.coverage([1, 2, 3, 9], [0, 0, 0, 0], [5, 5, 5, 5])
        0.75
    """
    plan = _of_two_ends(Coverage(), "coverage")
    call = plan.call(y_true, lower, (upper,), {}, sample_weight)
    return plan.evaluate(call, axis, nan_policy)["coverage"]


@overload
def interval_score(
    y_true: Any,
    lower: Any,
    upper: Any,
    alpha: float,
    *,
    sample_weight: Any = None,
    axis: None = None,
    nan_policy: NanPolicy = ...,
) -> float: ...
@overload
def interval_score(
    y_true: Any,
    lower: Any,
    upper: Any,
    alpha: float,
    *,
    sample_weight: Any = None,
    axis: Axes,
    nan_policy: NanPolicy = ...,
) -> NDArray[np.float64]: ...
@guarded
def interval_score(
    y_true: Any,
    lower: Any,
    upper: Any,
    alpha: float,
    *,
    sample_weight: Any = None,
    axis: Axis = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """The mean Winkler score of a central (1 − alpha) interval. Lower is better.

    It is the width, plus 2/alpha times the distance by which the target lies outside.

    The other arguments are those of `fusedloss.Loss.__call__`.

    Args:
        y_true: The targets.
        lower: The lower end of each interval.
        upper: The upper end of each interval.
        alpha: The share that the interval should miss: 0.1 for a 90% interval.

    Returns:
        The score, as a float, or an array along an axis.

    Examples:
        >>> fl.quantiles.interval_score([1, 7], [0, 0], [5, 5], alpha=0.5)
        9.0
    """
    if not isinstance(alpha, numbers.Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1 (0.1 for a 90% interval), not {alpha!r}")
    plan = _of_two_ends(IntervalScore(float(alpha)), "interval_score")
    call = plan.call(y_true, lower, (upper,), {}, sample_weight)
    score = plan.evaluate(call, axis, nan_policy)["interval_score"]
    if np.isinf(score).any():
        exact = plan.scaled(call, call.reduced_axes(axis), nan_policy).mantissas[0]
        if (np.isinf(score) & np.isfinite(exact)).any():
            raise ValueError(
                "the score is past the end of float64's range, 1.8e308: rescale the data"
            )
    return score


@guarded
def crossing_rate(
    heads: Any, *, sample_weight: Any = None, nan_policy: NanPolicy = "raise"
) -> float:
    """The share of rows in which a head is above the next one. Equal heads are in order.

    Args:
        heads: Predicted quantiles, with the levels along the last axis, lowest first.
        sample_weight: One weight a row.
        nan_policy: "raise", "omit" or "propagate", for a row with a missing head.

    Returns:
        The weighted share, from 0 to 1.

    Examples:
        >>> fl.quantiles.crossing_rate([[1, 2, 3], [2, 1, 3]])
        0.5
    """
    aligned = align_by_name({"heads": heads, "sample_weight": sample_weight})
    values, weight = as_input("heads", aligned["heads"]), aligned["sample_weight"]
    if dimensions_of(heads) and dimensions_of(sample_weight) is not None:
        weight = weight.reshape(weight.shape[:-1]) if weight.shape[-1] == 1 else weight
    _check_shape(values)
    rows = _ROWS.call(constant(0, values.shape[:-1]), 0.0, (), {}, weight)
    check_present(rows, nan_policy)
    _check_heads(values, rows.weight, nan_policy)
    numbers = computable(values)
    crossed: Input = _crossed(numbers)
    if nan_policy != "raise":
        crossed = Masked(np.asarray(crossed), np.asarray(np.isnan(numbers).any(axis=-1)))
    return float(mean(crossed, rows.weight, None, nan_policy))


@guarded
def uncross(heads: Any, *, nan_policy: Literal["raise", "propagate"] = "raise") -> NDArray[Any]:
    """A copy sorted along the last axis, which never raises the pinball loss.

    Args:
        heads: Predicted quantiles, with the levels along the last axis, lowest first.
        nan_policy: With "propagate", a row with a missing head is NaN throughout.

    Returns:
        A new array, in float32 if `heads` is float32 or narrower, and otherwise in float64.

    Examples:
        >>> fl.quantiles.uncross([2, 1, 3])
        array([1., 2., 3.])
    """
    choice("nan_policy", nan_policy, ("raise", "propagate"))
    given = as_input("heads", heads)
    _check_shape(given)
    _check_heads(given, None, nan_policy)
    result = computable(given).astype(np.float32 if is_single(given) else np.float64, order="C")
    rows = result.reshape(-1, result.shape[-1])
    crossed = np.flatnonzero(_crossed(rows))
    if len(crossed) > len(rows) / 2:
        rows.sort()
    else:
        rows[crossed] = np.sort(rows.take(crossed, axis=0))
    if nan_policy == "propagate":
        rows[np.isnan(rows).any(axis=1)] = np.nan
    return result


@functools.lru_cache(maxsize=16)
def _of_two_ends(loss: Loss, name: str) -> Plan:
    """The loss of an interval, with an argument for each end."""
    ends = (Argument("lower"), Argument("upper"))
    measure = dataclasses.replace(loss._description, name=name, members=None, predicted=ends)
    return Plan({name: measure}, scaled=True)


def _check_shape(heads: Input) -> None:
    if not heads.shape or not heads.shape[-1]:
        raise ValueError(f"heads has shape {heads.shape}: it needs a last axis of levels")


def _check_heads(heads: Input, row_weights: Input | None, nan_policy: NanPolicy) -> None:
    weights = None if row_weights is None else row_weights.reshape((*row_weights.shape, 1))
    arrays = (heads, constant(0, heads.shape, np.float32), weights)
    check_present(Call.of_arrays(_HEADS.signature, arrays), nan_policy)


def _crossed(heads: NDArray[Any]) -> NDArray[np.bool_]:
    rows = heads.reshape(-1, heads.shape[-1])
    crossed = np.empty(len(rows), bool)
    height = max(1, _BLOCK // rows.shape[1])
    for top in range(0, len(rows), height):
        # NumPy is slow along a short last axis, so the rows are made the last.
        columns = rows[top : top + height].T
        np.greater(columns[:-1], columns[1:], order="C").any(
            axis=0, out=crossed[top : top + height]
        )
    return crossed.reshape(heads.shape[:-1])
