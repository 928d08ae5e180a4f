"""A loss as LightGBM's own `train` and `LGBMRegressor` take it."""

import sys
from collections.abc import Mapping
from typing import Any

import lightgbm

from fusedloss._boosting._batch import Library
from fusedloss._boosting._callables import BaseMetric, BaseObjective
from fusedloss._boosting._workers import Array, Workers

LIGHTGBM = Library("lightgbm", lightgbm.Dataset, "num_class", Workers)


def is_distributed(params: Mapping[str, Any]) -> bool:
    counted = any(int(params.get(name) or 1) > 1 for name in ("num_machines", "num_machine"))
    return counted or any(params.get(name) for name in ("machines", "workers", "nodes"))


class Objective(BaseObjective):
    """`loss` as the parameter `objective` of `lightgbm.train` or `LGBMRegressor`.

    The model predicts margins, from a start of 0. `Regressor` and `train` see to both.
    """

    _library = LIGHTGBM

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Array, Array]:
        """The gradient and curvature of the weighted sum, in float32 and the predictions' shape.

        The native interface calls it as `(predictions, Dataset)`.
        """
        batch = self._batch(y_true, y_pred, sample_weight)
        grad, hess, _, pooled = batch.derivatives()
        # The estimators, Dask's among them, keep the data set in the frame that calls us.
        native = isinstance(y_pred, lightgbm.Dataset)
        dataset = y_pred if native else sys._getframe(1).f_locals.get("dataset")
        if not (isinstance(dataset, lightgbm.Dataset) and is_distributed(dataset.params or {})):
            batch.refuse_distant_start("")
        elif pooled:
            raise ValueError(
                f"the steps of {self.loss!r} depend on all the rows here, and distributed LightGBM "
                "shows each machine only its own: train on one machine, or with XGBoost"
            )
        return grad, hess


class Metric(BaseMetric):
    """The mean of `loss`, as `train(feval=...)` or `fit(eval_metric=...)`.

    `name` is its key in the evaluation log.
    """

    _library = LIGHTGBM

    def __call__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> tuple[str, float, bool]:
        """Name, value and whether higher is better. It also takes `(predictions, Dataset)`."""
        value = self._value(self._batch(y_true, y_pred, sample_weight))
        return self.__name__, value, self._higher_is_better
