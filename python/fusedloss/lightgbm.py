"""Any loss as a LightGBM objective or metric, for `lightgbm.train` and for `LGBMRegressor`."""

from typing import Any

import lightgbm

from fusedloss._boosting import BaseMetric, BaseObjective, Library

__all__ = ["Metric", "Objective"]

_LIGHTGBM = Library(lightgbm.Dataset, outputs="num_class", start="init_score")


class Objective(BaseObjective):
    """`loss` as the parameter `objective` of `train` or `LGBMRegressor`.

    Set `init_score` to `loss.best_constant(y)` for each row, and add that to the predictions:
    LightGBM starts a custom objective at 0.
    """

    _library = _LIGHTGBM


class Metric(BaseMetric):
    """The mean of `loss`, as `train(feval=...)` or `LGBMRegressor.fit(eval_metric=...)`.

    `name` is its key in the evaluation log.
    """

    _library = _LIGHTGBM

    def __call__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> tuple[str, float, bool]:
        """Name, value and whether higher is better. It also takes `(predictions, Dataset)`."""
        value = self._value(*self._arrays(y_true, y_pred, sample_weight))
        return self.__name__, value, self._higher_is_better
