"""The scores that compare the error with the target's variance."""

import math
from typing import Any

import numpy as np

from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._engine._scaled import average
from fusedloss._losses import typed
from fusedloss._losses.residual import SQUARED
from fusedloss._losses.scores import RESIDUAL_VARIANCE, TARGET_VARIANCE
from fusedloss.metrics._arguments import InvalidArgumentError
from fusedloss.metrics._multioutput import (
    VARIANCE_AVERAGES,
    Multioutput,
    combine,
    read_multioutput,
    share_explained,
    shares_of,
)
from fusedloss.metrics._sample import Sample, plan_of

_R2 = plan_of(SQUARED, TARGET_VARIANCE)
_EXPLAINED_VARIANCE = plan_of(RESIDUAL_VARIANCE, TARGET_VARIANCE)


@typed.Multioutput
@guarded
def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 − the mean squared error / the target's variance. NaN, with a warning, for one sample.

    `multioutput` may also be "variance_weighted". A constant target scores 1 for a perfect fit and
    otherwise 0, or NaN and −inf with `force_finite=False`.

    The other arguments are described in `fusedloss.metrics`.

    Args:
        force_finite: Whether a constant target scores 1 or 0, in place of NaN or −inf.

    Returns:
        A float, or an array for "raw_values". Higher is better, and 1 is a perfect fit.

    Examples:
        >>> from fusedloss.metrics import r2_score
        >>> r2_score([1, 3, 5, 7], [2, 4, 6, 4])
        0.4
    """
    _check_flag(force_finite)
    sample = Sample("r2_score", y_true, y_pred, sample_weight)
    multioutput = "uniform_average" if multioutput is None else multioutput
    how = read_multioutput(multioutput, sample, VARIANCE_AVERAGES)
    if sample.is_too_short_to_score():
        return math.nan
    return _score(_R2, sample, how, force_finite)


@typed.Multioutput
@guarded
def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 − the residual's variance / the target's: R² with any constant offset forgiven.

    `multioutput` and `force_finite` are as in `r2_score`.

    The other arguments are described in `fusedloss.metrics`.

    Args:
        force_finite: Whether a constant target scores 1 or 0, in place of NaN or −inf.

    Returns:
        A float, or an array for "raw_values". Higher is better, and 1 is a perfect fit.

    Examples:
        >>> from fusedloss.metrics import explained_variance_score
        >>> explained_variance_score([1, 3, 5, 7], [2, 4, 6, 4])
        0.4
    """
    _check_flag(force_finite)
    sample = Sample("explained_variance_score", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample, VARIANCE_AVERAGES)
    return _score(_EXPLAINED_VARIANCE, sample, how, force_finite)


def _check_flag(force_finite: object) -> None:
    if not isinstance(force_finite, bool | np.bool_):
        raise InvalidArgumentError(f"force_finite must be True or False, not {force_finite!r}")


def _score(plan: Plan, sample: Sample, how: Multioutput, force_finite: bool) -> Any:
    found = sample.summarise(plan)
    if isinstance(how, str) and how == "variance_weighted":
        # An output of little weight may have a score that is beyond float64.
        varies = found.mantissas[1] != 0
        if varies.all() or (force_finite and varies.any()):
            unexplained, variance = average(found.relative(1)[:, varies])
            return float(1 - unexplained / variance)
        how = shares_of(found.relative(1)[1]) if varies.any() else "uniform_average"
    statistics = found.for_ratio()
    unexplained, variance = statistics[0], statistics[1]
    # Unforced, a constant target gives NumPy's RuntimeWarning, as it does in scikit-learn.
    scores = share_explained(unexplained, variance) if force_finite else 1 - unexplained / variance
    return combine(scores, how, sample)
