"""Huber's threshold from the spread of some residuals."""

import math
from typing import Any

import numpy as np

import fusedloss as fl
from fusedloss._checks import checked_call
from fusedloss._keywords import NanPolicy
from fusedloss._order import MAD_TO_SIGMA, Floats, median
from fusedloss._plain import plain
from fusedloss._runtime import guarded

_SIGMAS = 1.345  # On Gaussian noise, Huber is then 95% as efficient as least squares.


@guarded
def huber_delta(y_true: Any, y_pred: Any, *, nan_policy: NanPolicy = "raise") -> float:
    """1.345 standard deviations, as the median absolute deviation of the residuals gauges them."""
    arrays = checked_call(fl.MAE(), y_true, y_pred, nan_policy=nan_policy).arrays
    target, prediction = plain(arrays.target), plain(arrays.prediction)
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
