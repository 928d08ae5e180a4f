"""Huber's threshold from the spread of some residuals."""

import math
from typing import Any

import numpy as np

import fusedloss as fl
from fusedloss._keywords import NanPolicy
from fusedloss._order import MAD_TO_SIGMA, median
from fusedloss._plain import plain_pair
from fusedloss._runtime import guarded

_SIGMAS = 1.345  # On Gaussian noise, Huber is then 95% as efficient as least squares.


@guarded
def huber_delta(y_true: Any, y_pred: Any, *, nan_policy: NanPolicy = "raise") -> float:
    """1.345 standard deviations, as the median absolute deviation of the residuals gauges them."""
    if math.isnan(fl.MAE()(y_true, y_pred, nan_policy=nan_policy)):
        raise ValueError('a missing value would make delta NaN: use nan_policy="omit"')
    target, prediction = plain_pair(y_true, y_pred)
    residual = np.subtract(prediction, target, dtype=np.float64).ravel("K")
    if nan_policy == "omit":
        residual = residual[~np.isnan(residual)]
    centre = float(median(residual))
    if not math.isfinite(centre):
        raise ValueError("at least half of the residuals are infinite, so they have no spread")
    residual -= centre
    deviation = float(median(np.abs(residual, out=residual)))
    if deviation == 0:
        raise ValueError(
            f"more than half of the residuals equal {centre}, so their median absolute deviation "
            "(MAD) is 0 and gives no delta: pass Huber(delta=...) the size of error that counts "
            "as an outlier, or use MAE(), which needs no scale"
        )
    return _SIGMAS * MAD_TO_SIGMA * deviation
