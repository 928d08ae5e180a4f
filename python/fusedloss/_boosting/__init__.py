"""What the XGBoost and LightGBM adapters share. Nothing here imports either library."""

from fusedloss._boosting._callables import BaseMetric, BaseObjective, Library

__all__ = ["BaseMetric", "BaseObjective", "Library"]
