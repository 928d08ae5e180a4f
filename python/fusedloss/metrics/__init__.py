"""The regression metrics of `sklearn.metrics`, with its signatures and conventions.

scikit-learn need not be installed. The functions share these arguments:

- `y_true`, `y_pred`: Finite numbers of shape (n,) or (n, outputs), paired by position.
- `sample_weight`: One weight a row: finite, ≥ 0 and not all 0.
- `multioutput`: "uniform_average" gives the mean over the outputs as a float, and an array of
  weights their weighted mean. "raw_values" gives an array with one value an output.
"""

from fusedloss._engine._public import publish
from fusedloss.metrics._deviances import (
    d2_tweedie_score,
    mean_gamma_deviance,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)
from fusedloss.metrics._errors import (
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_log_error,
    root_mean_squared_error,
    root_mean_squared_log_error,
)
from fusedloss.metrics._quantiles import (
    d2_absolute_error_score,
    d2_pinball_score,
    mean_pinball_loss,
    median_absolute_error,
)
from fusedloss.metrics._variance import explained_variance_score, r2_score

__all__ = [
    "d2_absolute_error_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "explained_variance_score",
    "max_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_gamma_deviance",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "r2_score",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
]

publish(globals())
