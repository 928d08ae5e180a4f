"""Scores for prediction intervals, and a measure and a cure for quantile heads that cross.

The keywords are those of the losses. `heads` has the levels along its last axis, lowest first.
"""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss._checks import checked_call
from fusedloss._inputs import Masked, as_input, check_labels
from fusedloss._keywords import Axis, NanPolicy, choice
from fusedloss._plain import constant, plain
from fusedloss._runtime import guarded

__all__ = ["coverage", "crossing_rate", "interval_score", "uncross"]

_BLOCK = 1 << 15  # Heads compared at a time, so that each column is read from cache.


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
    """The share of targets with `lower <= y_true <= upper`. A crossed interval holds none."""
    check_labels({"y_true": y_true, "lower": lower, "upper": upper, "sample_weight": sample_weight})
    ends = []
    for name, end in ("lower", lower), ("upper", upper):
        with _named(y_pred=name, MAE="coverage"):
            call = checked_call(
                fl.MAE(), y_true, end, sample_weight=sample_weight, nan_policy=nan_policy
            )
        ends.append(plain(call.arrays.prediction))
    target = plain(as_input("y_true", y_true))
    low, high = (end.reshape(target.shape) for end in ends)
    inside = (low <= target) & (target <= high)
    if nan_policy == "raise":
        return _share(inside, None, sample_weight, axis, nan_policy)
    missing = np.isnan(target) | np.isnan(low) | np.isnan(high)
    return _share(inside, missing, sample_weight, axis, nan_policy)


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
    """
    if not isinstance(alpha, numbers.Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1 (0.1 for a 90% interval), not {alpha!r}")
    check_labels({"lower": lower, "upper": upper})
    tail = float(alpha) / 2
    parts = []
    for name, end, tau in ("lower", lower, tail), ("upper", upper, 1 - tail):
        with _named(y_pred=name, Pinball="interval_score"):
            loss = fl.Pinball(tau)
            parts.append(
                loss(y_true, end, sample_weight=sample_weight, axis=axis, nan_policy=nan_policy)
            )
    with np.errstate(over="ignore"):
        score = (parts[0] + parts[1]) / tail
    if (np.isinf(score) & np.isfinite(parts).all(axis=0)).any():
        raise ValueError("the score is past the end of float64's range, 1.8e308: rescale the data")
    return score


@guarded
def crossing_rate(
    heads: Any, *, sample_weight: Any = None, nan_policy: NanPolicy = "raise"
) -> float:
    """The share of rows in which a head is above the next one. Equal heads are in order."""
    check_labels({"heads": heads, "sample_weight": sample_weight})
    values = _check_heads(plain(as_input("heads", heads)), sample_weight, nan_policy)
    missing = None if nan_policy == "raise" else np.isnan(values).any(axis=-1)
    with _named(y_true="heads, less its last axis,"):
        return float(_share(_crossed(values), missing, sample_weight, None, nan_policy))


@guarded
def uncross(heads: Any, *, nan_policy: Literal["raise", "propagate"] = "raise") -> NDArray[Any]:
    """A copy sorted along the last axis, which never raises the pinball loss.

    With `nan_policy="propagate"`, a row with a missing head is NaN throughout.
    """
    choice("nan_policy", nan_policy, ("raise", "propagate"))
    given = as_input("heads", heads)
    values = _check_heads(plain(given), None, nan_policy)
    dtype = (given.values if isinstance(given, Masked) else given).dtype
    narrow = dtype.kind not in "iub" and dtype.itemsize <= 4
    result = values.astype(np.float32 if narrow else np.float64, order="C")
    rows = result.reshape(-1, result.shape[-1])
    crossed = np.flatnonzero(_crossed(rows))
    if len(crossed) > len(rows) / 2:
        rows.sort()
    else:
        rows[crossed] = np.sort(rows.take(crossed, axis=0))
    if nan_policy == "propagate":
        rows[np.isnan(rows).any(axis=1)] = np.nan
    return result


@contextlib.contextmanager
def _named(**names: str) -> Iterator[None]:
    """Makes the errors of a loss speak of the caller's own arguments."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error)
        for theirs, ours in names.items():
            message = message.replace(theirs, ours)
        error.args = (message,)
        raise


def _check_heads(values: NDArray[Any], sample_weight: Any, nan_policy: NanPolicy) -> NDArray[Any]:
    if not values.ndim or not values.shape[-1]:
        raise ValueError(f"heads has shape {values.shape}: it needs a last axis of levels")
    weights = None if sample_weight is None else plain(as_input("sample_weight", sample_weight))
    if weights is not None and weights.shape == values.shape[:-1]:
        weights = np.broadcast_to(weights[..., None], values.shape)
    with _named(y_true="heads", targets="rows"):
        zeros = constant(0, values.shape, np.float32)
        checked_call(fl.MAE(), values, zeros, sample_weight=weights, nan_policy=nan_policy)
    return values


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


def _share(
    hits: NDArray[np.bool_],
    missing: NDArray[np.bool_] | None,
    sample_weight: Any,
    axis: Axis,
    nan_policy: NanPolicy,
) -> Any:
    """The mean of `hits`, under the losses' rules for weights, missing values and empty input."""
    zeros = constant(0, hits.shape) if missing is None else np.where(missing, np.nan, 0.0)
    with _named(MAE="the share"):
        return fl.MAE()(zeros, hits, sample_weight=sample_weight, axis=axis, nan_policy=nan_policy)
