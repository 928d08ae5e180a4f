"""The pinball loss, and the metrics that need a median or another quantile."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._call import Call
from fusedloss._engine._description import Statistic
from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._engine._single import compute
from fusedloss._inputs import Floats
from fusedloss._losses import typed
from fusedloss._numerics import _order
from fusedloss.metrics._arguments import as_number
from fusedloss.metrics._multioutput import combine, narrowed, read_multioutput, share_explained
from fusedloss.metrics._sample import ABSOLUTE_ERROR, Sample, plan_of

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@typed.Multioutput
@guarded
def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
) -> Any:
    """The mean pinball loss at the quantile level `alpha`.

    The other arguments are described in `fusedloss.metrics`.

    Args:
        alpha: The quantile level, from 0 to 1.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_pinball_loss
        >>> mean_pinball_loss([1, 3, 5, 7], [2, 4, 6, 4], alpha=0.75)
        0.75
    """
    alpha = _read_alpha(alpha)
    sample = Sample("mean_pinball_loss", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(_mean_pinball(sample, alpha), how, sample)


@typed.Multioutput
@guarded
def median_absolute_error(
    y_true: Any, y_pred: Any, *, multioutput: Any = "uniform_average", sample_weight: Any = None
) -> Any:
    """The median of |y_pred − y_true|: the midpoint, where the weight splits evenly between two.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import median_absolute_error
        >>> median_absolute_error([1, 3, 5, 7], [2, 4, 6, 4])
        1.0
    """
    sample = Sample("median_absolute_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    single = _is_single(np.promote_types(sample.y_true.dtype, sample.y_pred.dtype))
    errors = _absolute_errors(sample, single)
    if sample.weights is None:
        medians = _medians_in_place(errors)
    else:
        medians = _order.median(errors, sample.weights)
    if isinstance(how, str) and how == "raw_values":
        # Here scikit-learn's dtype is that of the difference, whatever the weights are.
        return narrowed(medians) if single else medians
    return combine(medians, how, sample)


@typed.Multioutput
@guarded
def d2_pinball_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
) -> Any:
    """1 − the mean pinball loss / that of predicting the target's quantile at level `alpha`.

    Where that constant loses nothing, a perfect fit scores 1 and any other 0. One sample gives NaN,
    with a warning.

    The other arguments are described in `fusedloss.metrics`.

    Args:
        alpha: The quantile level, from 0 to 1.

    Returns:
        A float, or an array for "raw_values". Higher is better, and 1 is a perfect fit.

    Examples:
        >>> from fusedloss.metrics import d2_pinball_score
        >>> d2_pinball_score([1, 3, 5, 7], [2, 4, 6, 4], alpha=0.75)
        0.0
    """
    alpha = _read_alpha(alpha)
    sample = Sample("d2_pinball_score", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    if sample.is_too_short_to_score():
        return math.nan
    return combine(_d2_pinball(sample, alpha), how, sample)


@typed.Multioutput
@guarded
def d2_absolute_error_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """1 − the mean absolute error / that of predicting the median: `d2_pinball_score` at 0.5.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Higher is better, and 1 is a perfect fit.

    Examples:
        >>> from fusedloss.metrics import d2_absolute_error_score
        >>> d2_absolute_error_score([1, 3, 5, 7], [2, 4, 6, 4])
        0.25
    """
    sample = Sample("d2_absolute_error_score", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    if sample.is_too_short_to_score():
        return math.nan
    return combine(_d2_pinball(sample, 0.5), how, sample)


def _read_alpha(given: Any) -> float:
    return as_number("alpha", given, "a number from 0 to 1", lambda x: 0 <= x <= 1)


def _is_single(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize < 8


def _absolute_errors(sample: Sample, single: bool) -> NDArray[Any]:
    """A new array of shape (outputs, rows): float32 if `single`, unless that might overflow."""
    total = sum(sample.summarise_unweighted(ABSOLUTE_ERROR)[0].tolist()) * sample.rows
    if (exact := sample.exact_errors()) is not None:
        return exact.T.astype(np.float64, order="C")
    dtype = np.float32 if single and total < _FLOAT32_MAX else np.float64
    errors = np.empty((sample.outputs, sample.rows), dtype)
    call = Call.of_arrays(ABSOLUTE_ERROR.signature, (sample.y_true.T, sample.y_pred.T, None))
    compute(ABSOLUTE_ERROR, call, 0, "none", None, "raise", (errors,))
    return errors


def _medians_in_place(rows: NDArray[Any]) -> Floats:
    """Like `_order.median`, but it reorders the rows and so needs no copy of them."""
    half, odd = divmod(rows.shape[1], 2)
    rows.partition(half, axis=1)
    upper = rows[:, half].astype(np.float64)
    return upper if odd else upper / 2 + rows[:, :half].max(axis=1).astype(np.float64) / 2


@functools.lru_cache(maxsize=64)
def _pinball(alpha: float) -> Plan:
    return plan_of(Statistic("pinball", (alpha,)))


def _mean_pinball(sample: Sample, alpha: float) -> Floats:
    if alpha == 1:
        # The kernel has no level 1, but that is level 0 with the arrays exchanged.
        sample.arrays, alpha = (sample.y_pred, sample.y_true, sample.weight), 0.0
    return sample.means(_pinball(alpha))


def _d2_pinball(sample: Sample, alpha: float) -> Floats:
    if alpha in (0, 1):  # The least or the greatest target loses nothing.
        losses = _mean_pinball(sample, alpha)
        return share_explained(losses, np.zeros_like(losses))
    plan = _pinball(alpha)
    own = sample.summarise(plan)
    columns = sample.y_true.T
    if sample.weights is not None:  # It takes several passes, which strides would slow down.
        columns = np.ascontiguousarray(columns)
    lower, _ = _order.quantile_bounds(columns, [alpha], sample.weights)
    # The loss is flat between the bounds. The lower is a target, so float32 can stay float32.
    single = _is_single(sample.y_true.dtype) and _is_single(sample.y_pred.dtype)
    constants = lower.T.astype(np.float32 if single else np.float64)
    return share_explained(*sample.against_constant(plan, own, constants))
