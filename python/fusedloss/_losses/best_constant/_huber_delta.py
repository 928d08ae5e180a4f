"""Huber's threshold from the spread of some residuals."""

import math
from typing import Any

import numpy as np

from fusedloss._engine._description import Measure, Pooling
from fusedloss._engine._for_numpy import computable
from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Floats
from fusedloss._losses.residual import ABSOLUTE
from fusedloss._numerics._order import MAD_TO_SIGMA, median

_RESIDUALS = Plan.of(Measure(name="the residual", pooling=Pooling(ABSOLUTE)))
_SIGMAS = 1.345  # On Gaussian noise, Huber is then 95% as efficient as least squares.


def huber_delta(y_true: Any, y_pred: Any, *, nan_policy: NanPolicy = "raise") -> float:
    """1.345 standard deviations, as the median absolute deviation of the residuals gauges them."""
    call = _RESIDUALS.call(y_true, y_pred, (), {}, None)
    _RESIDUALS.check(call, nan_policy)
    target, prediction = map(computable, call.arrays[:2])
    try:
        with np.errstate(over="raise"):
            return _delta(np.subtract(prediction, target, dtype=np.float64), 1, nan_policy)
    except FloatingPointError:
        return _delta(prediction / np.float64(4) - target / np.float64(4), 4, nan_policy)


def _delta(residual: Floats, unit: int, nan_policy: NanPolicy) -> float:
    residual = residual.ravel("K")
    if nan_policy != "raise" and (missing := np.isnan(residual)).any():
        if nan_policy == "propagate":
            raise ValueError('a missing value would make delta NaN: use nan_policy="omit"')
        residual = residual[~missing]
    if not len(residual):
        raise ValueError("there is nothing to set delta from: the input is empty, or all omitted")
    centre = float(median(residual))
    deviation = math.inf
    if math.isfinite(centre):
        residual -= centre
        deviation = float(median(np.abs(residual, out=residual)))
    if deviation == math.inf:
        raise ValueError("at least half of the residuals are infinite, so they have no spread")
    if deviation == 0:
        raise ValueError(
            f"more than half of the residuals equal {unit * centre}, so their median absolute "
            "deviation (MAD) is 0 and gives no delta: pass Huber(delta=...) the size of error that "
            "counts as an outlier, or use MAE(), which needs no scale"
        )
    delta = _SIGMAS * MAD_TO_SIGMA * deviation * unit
    if delta == math.inf:
        raise ValueError("delta is past the end of float64's range, 1.8e308: rescale the data")
    return delta
