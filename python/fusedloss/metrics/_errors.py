"""The mean errors, their roots, and the largest error."""

import sys
from dataclasses import replace
from typing import Any

from fusedloss._engine._description import Statistic
from fusedloss._engine._runtime import guarded
from fusedloss._engine._scaled import Scaled
from fusedloss._losses.relative import MAPE, MSLE, RMSLE
from fusedloss._losses.residual import RMSE, SQUARED
from fusedloss._losses.scores import LARGEST_ERROR
from fusedloss.metrics._multioutput import combine, read_multioutput
from fusedloss.metrics._sample import ABSOLUTE_ERROR, EXACT_TARGET, Sample, plan_of

_SQUARED_ERROR = plan_of(SQUARED)
_ROOT_SQUARED_ERROR = plan_of(RMSE()._description)
_SQUARED_LOG_ERROR = plan_of(replace(MSLE()._description, name="mean_squared_log_error"))
_ROOT_LOG_ERROR = plan_of(replace(RMSLE()._description, name="root_mean_squared_log_error"))
# The percentage has a finite limit at an infinite target, which the second statistic refuses.
_PERCENTAGE_ERROR = plan_of(MAPE(eps=sys.float_info.epsilon)._description, Statistic("target"))
_LARGEST_ERROR = plan_of(LARGEST_ERROR)
_LARGEST_ERROR_AND_TARGET = plan_of(LARGEST_ERROR, Statistic("absolute_target"))


@guarded
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |y_pred − y_true|."""
    sample = Sample("mean_absolute_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(ABSOLUTE_ERROR), how, sample)


@guarded
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |y_pred − y_true| / max(|y_true|, 2⁻⁵²): a fraction, in spite of its name."""
    sample = Sample("mean_absolute_percentage_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    percent = sample.summarise(_PERCENTAGE_ERROR)
    return combine(Scaled(percent.mantissas / 100, percent.exponents).floats()[0], how, sample)


@guarded
def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of (y_pred − y_true)²."""
    sample = Sample("mean_squared_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(_SQUARED_ERROR), how, sample)


@guarded
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's mean squared error. The roots are averaged, not the squares."""
    sample = Sample("root_mean_squared_error", y_true, y_pred, sample_weight)
    # In scikit-learn, this metric alone accepts a weight for a single output.
    how = read_multioutput(multioutput, sample, fewest_weights=1)
    return combine(sample.means(_ROOT_SQUARED_ERROR), how, sample)


@guarded
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of (log(1 + y_pred) − log(1 + y_true))², for values > −1."""
    sample = Sample("mean_squared_log_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(_SQUARED_LOG_ERROR), how, sample)


@guarded
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's mean squared log error, for values > −1."""
    sample = Sample("root_mean_squared_log_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(_ROOT_LOG_ERROR), how, sample)


@guarded
def max_error(y_true: Any, y_pred: Any) -> float:
    """The largest |y_pred − y_true| of a single output."""
    sample = Sample("max_error", y_true, y_pred)
    sample.require_one_output()
    if not sample.has_long_integers():
        return sample.means(_LARGEST_ERROR).item()
    error, size = sample.summarise(_LARGEST_ERROR_AND_TARGET).floats()[:, 0].tolist()
    # The sum of the targets comes almost free, and usually rules out a large one.
    exact = sample.exact_errors() if size * sample.rows >= EXACT_TARGET else None
    return float(error if exact is None else exact.max())
