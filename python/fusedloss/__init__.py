"""Regression losses for NumPy arrays: value, gradient and Hessian from one fused pass.

`Loss` describes the calls and the keywords that every loss shares. The examples in all the
docstrings assume `import numpy as np` and `import fusedloss as fl`.
"""

import sys

from fusedloss import _pipelines, quantiles, reference
from fusedloss._diagnose import Diagnosis, diagnose
from fusedloss._engine import _runtime
from fusedloss._engine._public import public_class as public_class
from fusedloss._engine._public import publish
from fusedloss._engine._runtime import get_num_threads, info, set_num_threads
from fusedloss._inputs import InputError
from fusedloss._losses.composed import Custom, Sum
from fusedloss._losses.dispersion import GammaNLL, NegativeBinomialNLL
from fusedloss._losses.forecasts import Coverage, EnsembleCRPS, IntervalScore
from fusedloss._losses.likelihood import (
    GaussianCRPS,
    GaussianNLL,
    LaplaceNLL,
    Poisson,
    StudentTNLL,
    Tweedie,
)
from fusedloss._losses.loss import Loss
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
from fusedloss._losses.scores import R2, Bias, Correlation, Count, ExplainedVariance, MaxError
from fusedloss._pipelines._accumulator import Accumulator
from fusedloss._pipelines._backtest import backtest
from fusedloss._pipelines._evaluate import evaluate
from fusedloss.reference._validate import validate

__version__ = _runtime.VERSION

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
    "Correlation",
    "Count",
    "Coverage",
    "Custom",
    "Diagnosis",
    "EnsembleCRPS",
    "EpsilonInsensitive",
    "Expectile",
    "ExplainedVariance",
    "Fair",
    "GammaNLL",
    "GaussianCRPS",
    "GaussianNLL",
    "HalfSquaredError",
    "Huber",
    "InputError",
    "IntervalScore",
    "LaplaceNLL",
    "LogCosh",
    "Loss",
    "MaxError",
    "NegativeBinomialNLL",
    "Pinball",
    "Poisson",
    "PseudoHuber",
    "SmoothL1",
    "StudentTNLL",
    "Sum",
    "Tukey",
    "Tweedie",
    "backtest",
    "diagnose",
    "evaluate",
    "get_num_threads",
    "info",
    "quantiles",
    "reference",
    "set_num_threads",
    "validate",
]

publish(globals())
# Pickles of 0.1.0 name reports and functions by the modules that they had then.
sys.modules[f"{__name__}._validate"] = reference._validate
sys.modules[f"{__name__}._evaluate"] = _pipelines._evaluate

_runtime.configure()
