"""A loss as XGBoost's own `train` and `XGBRegressor` take it, in one process or several."""

import pickle
from typing import Any

import numpy as np
import xgboost
from xgboost import collective

from fusedloss._boosting._batch import Batch, Library
from fusedloss._boosting._callables import BaseMetric, BaseObjective
from fusedloss._boosting._workers import Array, Workers
from fusedloss._losses.loss import Loss

# XGBoost makes no split that gains less than 1e-6.
_LEAST_GAIN = 2.5e-5
# It rounds a custom metric to six decimals, which leaves this with two digits.
_LEAST_METRIC = 1e-4
_MAXIMISED = ("auc", "map", "ndcg", "pre")


class _Collective(Workers):
    def __init__(self) -> None:
        self.count = collective.get_world_size()
        self.rank = collective.get_rank() if self.count > 1 else 0

    def _exchange(self, value: Any) -> list[Any]:
        """XGBoost has no gather, so each worker fills its own stretch of a sum."""
        own = np.frombuffer(pickle.dumps(value), np.uint8)
        lengths = np.zeros(self.count + 1, np.int64)
        lengths[self.rank + 1] = len(own)
        edges = collective.allreduce(lengths, collective.Op.SUM).cumsum()
        joined = np.zeros(edges[-1], np.uint8)
        joined[edges[self.rank] : edges[self.rank + 1]] = own
        parts = np.split(collective.allreduce(joined, collective.Op.SUM), edges[1:-1])
        return [pickle.loads(part.tobytes()) for part in parts]


XGBOOST = Library("xgboost", xgboost.DMatrix, "num_target", _Collective)


class Objective(BaseObjective):
    """`loss` as `xgboost.train(obj=...)` or `XGBRegressor(objective=...)`.

    The model predicts margins, from a start of 0.5 unless `base_score` is set. `Regressor` and
    `train` see to both.

    Args:
        loss: The loss to minimise.

    Examples:
        >>> import xgboost
        >>> from fusedloss.xgboost import Objective
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> model = xgboost.XGBRegressor(objective=Objective(fl.LogCosh()), n_jobs=1)
        >>> model.fit(X, 1 + X[:, 0]).predict(X[[0, -1]]).round().tolist()
        [1.0, 2.0]
    """

    _library = XGBOOST

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Array, Array]:
        """The gradient and curvature of the weighted sum, in float32 and the predictions' shape.

        The native interface calls it as `(predictions, DMatrix)`.

        Args:
            y_true: The labels.
            y_pred: The model's margins.
            sample_weight: One weight a row.

        Returns:
            `(grad, hess)`.

        Examples:
            >>> from fusedloss.xgboost import Objective
            >>> grad, hess = Objective(fl.MSE())(np.array([1.0, 2.0]), np.array([2.0, 5.0]))
            >>> (grad / hess).tolist()
            [1.0, 3.0]
        """
        batch = self._batch(y_true, y_pred, sample_weight)
        grad, hess, factors, _ = batch.derivatives(_LEAST_GAIN)
        batch.refuse_distant_start(", or set base_score,")
        if max(factors) > 1:
            grad *= factors
            hess *= factors
        return grad, hess


class Metric(BaseMetric):
    """The mean of `loss`, as `train(custom_metric=...)` or `XGBRegressor(eval_metric=...)`.

    Args:
        loss: Any loss or score.
        name: Its key in the evaluation log. By default, one made from the loss.

    Examples:
        >>> import xgboost
        >>> from fusedloss.xgboost import Metric
        >>> X = np.repeat([[0.0], [1.0]], 50, axis=0)
        >>> data = xgboost.DMatrix(X, X[:, 0])
        >>> metric, log = Metric(fl.Huber(), "huber"), {}
        >>> options = {"evals": [(data, "train")], "evals_result": log, "verbose_eval": False}
        >>> model = xgboost.train({"nthread": 1}, data, 3, custom_metric=metric, **options)
        >>> len(log["train"]["huber"])
        3
    """

    _library = XGBOOST

    def __init__(self, loss: Loss, name: str | None = None) -> None:
        super().__init__(loss, name)
        name = self.__name__
        if name.startswith(_MAXIMISED) and name != "mape" and not self._higher_is_better:
            raise ValueError(
                f"XGBoost would maximise {loss!r} under the name {name!r}: choose one that doesn't "
                f"begin with any of {_MAXIMISED}, or {XGBOOST.advice}, which score by their loss"
            )

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """Score the margins.

        Args:
            y_true: The labels.
            y_pred: The model's margins.
            sample_weight: One weight a row.

        Returns:
            The value, or `(name, value)` when called as `(predictions, DMatrix)`.

        Examples:
            >>> from fusedloss.xgboost import Metric
            >>> Metric(fl.MAE(), "error")(np.array([1.0, 2.0]), np.array([2.0, 5.0]))
            2.0
        """
        batch = self._batch(y_true, y_pred, sample_weight)
        value = self._value(batch)
        self._refuse_rounding(batch, value)
        return (self.__name__, value) if isinstance(y_pred, xgboost.DMatrix) else value

    def _refuse_rounding(self, batch: Batch, value: float) -> None:
        """A good fit has a small loss too, but a constant has one only if the labels are small."""
        small = batch.traits.best == "lowest" and 0 < value < _LEAST_METRIC
        if small and 0 < batch.value_of_constant() < _LEAST_METRIC:
            raise ValueError(
                f"XGBoost rounds a custom metric to six decimals, and {self.loss!r} is only "
                f"{value:g} on these labels: {XGBOOST.advice}, which keep every digit"
            )
