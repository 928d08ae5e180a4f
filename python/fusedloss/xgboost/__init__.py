"""XGBoost on any loss: `Regressor` and `train`, and the `Objective` and `Metric` beneath them."""

from fusedloss._engine._public import publish
from fusedloss.xgboost._callables import Metric, Objective
from fusedloss.xgboost._regressor import Regressor
from fusedloss.xgboost._train import train

__all__ = ["Metric", "Objective", "Regressor", "train"]

publish(globals())
