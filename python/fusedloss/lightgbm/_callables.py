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

    Args:
        loss: The loss to minimise.

    Examples:
        >>> import lightgbm
        >>> from fusedloss.lightgbm import Objective
        >>> model = lightgbm.LGBMRegressor(objective=Objective(fl.LogCosh()))
        >>> model.objective
        Objective(LogCosh())
    """

    _library = LIGHTGBM

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Array, Array]:
        """The gradient and curvature of the weighted sum, in float32 and the predictions' shape.

        The native interface calls it as `(predictions, Dataset)`.

        Args:
            y_true: The labels.
            y_pred: The model's margins.
            sample_weight: One weight a row.

        Returns:
            `(grad, hess)`.

        Examples:
            >>> from fusedloss.lightgbm import Objective
            >>> grad, hess = Objective(fl.MSE())(np.array([1.0, 2.0]), np.array([2.0, 5.0]))
            >>> (grad / hess).tolist()
            [1.0, 3.0]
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

    Args:
        loss: Any loss or score.
        name: Its key in the evaluation log. By default, one made from the loss.

    Examples:
        >>> import lightgbm
        >>> from fusedloss.lightgbm import Metric
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> data = lightgbm.Dataset(X, X[:, 0])
        >>> params = {"num_threads": 1, "verbose": -1}
        >>> metric = Metric(fl.Huber(), "huber")
        >>> model = lightgbm.train(params, data, 3, valid_sets=[data], feval=metric)
        >>> "huber" in model.best_score["training"]
        True
    """

    _library = LIGHTGBM

    def __call__(
        self, y_true: Any, y_pred: Any, sample_weight: Any = None
    ) -> tuple[str, float, bool]:
        """Score the margins. It also takes `(predictions, Dataset)`.

        Args:
            y_true: The labels.
            y_pred: The model's margins.
            sample_weight: One weight a row.

        Returns:
            The name, the value, and whether higher is better.

        Examples:
            >>> from fusedloss.lightgbm import Metric
            >>> Metric(fl.MAE(), "error")(np.array([1.0, 2.0]), np.array([2.0, 5.0]))
            ('error', 2.0, False)
        """
        value = self._value(self._batch(y_true, y_pred, sample_weight))
        return self.__name__, value, self._higher_is_better
