"""Regression losses for NumPy arrays: value, gradient and Hessian from one fused pass."""

from fusedloss import _runtime, quantiles, reference
from fusedloss._accumulator import Accumulator
from fusedloss._diagnose import Diagnosis, diagnose
from fusedloss._evaluate import evaluate
from fusedloss._loss import Loss
from fusedloss._losses.likelihood import (
    GaussianCRPS,
    GaussianNLL,
    LaplaceNLL,
    Poisson,
    StudentTNLL,
    Tweedie,
)
from fusedloss._losses.quantile import Expectile, Pinball
from fusedloss._losses.relative import MAPE, MSLE, RMSLE, SMAPE, WAPE
from fusedloss._losses.residual import (
    MAE,
    MSE,
    RMSE,
    Cauchy,
    EpsilonInsensitive,
    Fair,
    HalfSquaredError,
    Huber,
    LogCosh,
    PseudoHuber,
    SmoothL1,
    Tukey,
)
from fusedloss._losses.scores import R2, Bias, ExplainedVariance, MaxError
from fusedloss._runtime import get_num_threads, info, set_num_threads
from fusedloss._validate import validate

__version__ = "0.1.0"

__all__ = [
    "MAE",
    "MAPE",
    "MSE",
    "MSLE",
    "R2",
    "RMSE",
    "RMSLE",
    "SMAPE",
    "WAPE",
    "Accumulator",
    "Bias",
    "Cauchy",
    "Diagnosis",
    "EpsilonInsensitive",
    "Expectile",
    "ExplainedVariance",
    "Fair",
    "GaussianCRPS",
    "GaussianNLL",
    "HalfSquaredError",
    "Huber",
    "LaplaceNLL",
    "LogCosh",
    "Loss",
    "MaxError",
    "Pinball",
    "Poisson",
    "PseudoHuber",
    "SmoothL1",
    "StudentTNLL",
    "Tukey",
    "Tweedie",
    "diagnose",
    "evaluate",
    "get_num_threads",
    "info",
    "quantiles",
    "reference",
    "set_num_threads",
    "validate",
]

# Pickles name a class by its module. The public one will still be there when files have moved.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

_runtime.configure()
