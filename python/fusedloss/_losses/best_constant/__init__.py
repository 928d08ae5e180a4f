"""The statistics behind `Loss.best_constant` and `Huber.from_residuals`."""

from fusedloss._losses.best_constant._best import best_constant
from fusedloss._losses.best_constant._huber_delta import huber_delta

__all__ = ["best_constant", "huber_delta"]
