"""Any loss as an XGBoost objective or metric, for `xgboost.train` and for `XGBRegressor`."""

from typing import Any

import xgboost

from fusedloss._boosting import BaseMetric, BaseObjective, Library

__all__ = ["Metric", "Objective"]

_XGBOOST = Library(xgboost.DMatrix, outputs="num_target", start="base_score (or base_margin)")


class Objective(BaseObjective):
    """`loss` as `train(obj=...)` or `XGBRegressor(objective=...)`.

    Set `base_score` to `loss.best_constant(y)`: XGBoost starts a custom objective at 0.5.
    """

    _library = _XGBOOST


class Metric(BaseMetric):
    """The mean of `loss`, as `train(custom_metric=...)` or `XGBRegressor(eval_metric=...)`.

    `name` is its key in the evaluation log.
    """

    _library = _XGBOOST

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """The value, or `(name, value)` when called as `(predictions, DMatrix)`."""
        value = self._value(*self._arrays(y_true, y_pred, sample_weight))
        return (self.__name__, value) if isinstance(y_pred, xgboost.DMatrix) else value
