"""The mean errors, their roots, and the largest error."""

import sys
from typing import Any

import numpy as np

from fusedloss import _core
from fusedloss._losses.relative import MAPE, MSLE
from fusedloss._losses.residual import SQUARED
from fusedloss._losses.scores import MaxError
from fusedloss._runtime import guarded
from fusedloss._statistic import Statistic
from fusedloss.metrics._multioutput import combine, read_multioutput
from fusedloss.metrics._sample import ABSOLUTE_ERROR, EXACT_TARGET, Floats, Sample, Sweep

_SQUARED_ERROR = Sweep(SQUARED)
_SQUARED_LOG_ERROR = Sweep(*MSLE()._statistics(), needs=MSLE()._needs())
# The percentage has a finite limit at an infinite target, which the second statistic refuses.
_PERCENTAGE_ERROR = Sweep(*MAPE(eps=sys.float_info.epsilon)._statistics(), Statistic("target"))
_LARGEST_ERROR = Sweep(*MaxError()._statistics())
_LARGEST_ERROR_AND_TARGET = Sweep(*MaxError()._statistics(), Statistic("absolute_target"))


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
    try:
        return combine(sample.summarise(_PERCENTAGE_ERROR)[0] / 100, how, sample)
    except _core.OutOfRange:
        pass
    wide = sample.summarise_widely(_PERCENTAGE_ERROR)
    return combine(wide._replace(mantissas=wide.mantissas / 100).floats()[0], how, sample)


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
    return combine(_roots(sample, _SQUARED_ERROR), how, sample)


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
    return combine(_roots(sample, _SQUARED_LOG_ERROR), how, sample)


@guarded
def max_error(y_true: Any, y_pred: Any) -> float:
    """The largest |y_pred − y_true| of a single output."""
    sample = Sample("max_error", y_true, y_pred)
    sample.require_one_output()
    if not sample.has_long_integers():
        return sample.summarise(_LARGEST_ERROR).item()
    error, size = sample.summarise(_LARGEST_ERROR_AND_TARGET)[:, 0].tolist()
    # The sum of the targets comes almost free, and usually rules out a large one.
    exact = sample.exact_errors() if size * sample.rows >= EXACT_TARGET else None
    return float(error if exact is None else exact.max())


def _roots(sample: Sample, sweep: Sweep) -> Floats:
    try:
        roots: Floats = np.sqrt(sample.summarise(sweep)[0])
    except _core.OutOfRange:
        roots = sample.summarise_widely(sweep).roots()[0]
    return roots
