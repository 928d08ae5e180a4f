"""The mean errors, their roots, and the largest error."""

import sys
from dataclasses import replace
from typing import Any

from fusedloss._engine._description import Statistic
from fusedloss._engine._runtime import guarded
from fusedloss._engine._scaled import Scaled
from fusedloss._losses import typed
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


@typed.Multioutput
@guarded
def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |y_pred − y_true|.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_absolute_error
        >>> mean_absolute_error([1, 3, 5, 7], [2, 4, 6, 4])
        1.5
    """
    sample = Sample("mean_absolute_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(ABSOLUTE_ERROR), how, sample)


@typed.Multioutput
@guarded
def mean_absolute_percentage_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of |y_pred − y_true| / max(|y_true|, 2⁻⁵²): a fraction, in spite of its name.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_absolute_percentage_error
        >>> round(mean_absolute_percentage_error([1, 3, 5, 7], [2, 4, 6, 4]), 4)
        0.4905
    """
    sample = Sample("mean_absolute_percentage_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    percent = sample.summarise(_PERCENTAGE_ERROR)
    return combine(Scaled(percent.mantissas / 100, percent.exponents).floats()[0], how, sample)


@typed.Multioutput
@guarded
def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of (y_pred − y_true)².

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_squared_error
        >>> mean_squared_error([1, 3, 5, 7], [2, 4, 6, 4])
        3.0
    """
    sample = Sample("mean_squared_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(_SQUARED_ERROR), how, sample)


@typed.Multioutput
@guarded
def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's mean squared error. The roots are averaged, not the squares.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import root_mean_squared_error
        >>> round(root_mean_squared_error([1, 3, 5, 7], [2, 4, 6, 4]), 4)
        1.7321
    """
    sample = Sample("root_mean_squared_error", y_true, y_pred, sample_weight)
    # In scikit-learn, this metric alone accepts a weight for a single output.
    how = read_multioutput(multioutput, sample, fewest_weights=1)
    return combine(sample.means(_ROOT_SQUARED_ERROR), how, sample)


@typed.Multioutput
@guarded
def mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of (log(1 + y_pred) − log(1 + y_true))², for values > −1.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_squared_log_error
        >>> round(mean_squared_log_error([1, 3, 5, 7], [2, 4, 6, 4]), 4)
        0.1147
    """
    sample = Sample("mean_squared_log_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(_SQUARED_LOG_ERROR), how, sample)


@typed.Multioutput
@guarded
def root_mean_squared_log_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's mean squared log error, for values > −1.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float, or an array for "raw_values". Lower is better.

    Examples:
        >>> from fusedloss.metrics import root_mean_squared_log_error
        >>> round(root_mean_squared_log_error([1, 3, 5, 7], [2, 4, 6, 4]), 4)
        0.3387
    """
    sample = Sample("root_mean_squared_log_error", y_true, y_pred, sample_weight)
    how = read_multioutput(multioutput, sample)
    return combine(sample.means(_ROOT_LOG_ERROR), how, sample)


@guarded
def max_error(y_true: Any, y_pred: Any) -> float:
    """The largest |y_pred − y_true| of a single output.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float. Lower is better.

    Examples:
        >>> from fusedloss.metrics import max_error
        >>> max_error([1, 3, 5, 7], [2, 4, 6, 4])
        3.0
    """
    sample = Sample("max_error", y_true, y_pred)
    sample.require_one_output()
    if not sample.has_long_integers():
        return sample.means(_LARGEST_ERROR).item()
    error, size = sample.summarise(_LARGEST_ERROR_AND_TARGET).floats()[:, 0].tolist()
    # The sum of the targets comes almost free, and usually rules out a large one.
    exact = sample.exact_errors() if size * sample.rows >= EXACT_TARGET else None
    return float(error if exact is None else exact.max())
