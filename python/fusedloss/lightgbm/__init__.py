"""LightGBM on any loss: `Regressor` and `train`, and the `Objective` and `Metric` beneath them."""

from fusedloss._engine._public import publish
from fusedloss.lightgbm._callables import Metric, Objective
from fusedloss.lightgbm._regressor import Regressor
from fusedloss.lightgbm._train import train

__all__ = ["Metric", "Objective", "Regressor", "train"]

publish(globals())
