"""Checks every pair of target and prediction, and draws the ones to fit on."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fusedloss as fl
from fusedloss._keywords import NanPolicy, choice
from fusedloss._order import Floats, quantiles
from fusedloss._plain import plain_pair

_FEWEST = 30
# More pairs would only sharpen differences that are far below a near tie.
_MOST = 1 << 15


class Pairs(NamedTuple):
    """A sample in order of prediction, and what is known of all the pairs."""

    target: Floats
    prediction: Floats
    rounding: float  # Residuals closer than this may differ by rounding alone.
    total: int
    bias: float


def read_pairs(y_true: Any, y_pred: Any, nan_policy: NanPolicy) -> Pairs:
    """Raises unless there are enough finite residuals that differ."""
    choice("nan_policy", nan_policy, ("raise", "omit"))
    target, prediction = plain_pair(y_true, y_pred)
    missing = np.isnan(target) if nan_policy == "omit" else np.False_
    count = target.size - int(np.count_nonzero(missing))
    if count < _FEWEST:
        raise ValueError(f"diagnose needs at least {_FEWEST} residuals, and there are {count}")
    bias = fl.Bias()(y_true, y_pred, nan_policy=nan_policy)
    if not math.isfinite(bias):
        _refuse_infinity({"y_true": target, "y_pred": prediction}, missing)

    rng = np.random.default_rng(0)
    picks = np.arange(count) if count <= _MOST else rng.choice(count, _MOST, replace=False)
    picks.sort()
    if count < target.size:
        picks = np.flatnonzero(~missing)[picks]
    index = np.unravel_index(picks, target.shape)
    target, prediction = target[index], prediction[index]
    rounding = 2 * (_spacing(target) + _spacing(prediction))
    target, prediction = target.astype(np.float64), prediction.astype(np.float64)

    residual = prediction - target
    if (residual - rounding / 2).max() <= (residual + rounding / 2).min():
        sampled = f" in a sample of {_MOST:,}" if count > _MOST else ""
        raise ValueError(
            f"the residuals{sampled} are all equal, to {residual[0]:.6g} within rounding: "
            "there is no noise to diagnose"
        )
    order = np.argsort(prediction)
    return Pairs(target[order], prediction[order], quantiles(rounding, [0.9])[0], count, bias)


def _spacing(values: NDArray[Any]) -> Floats:
    """About the distance to the next number of the array's own type, or of float64."""
    precision = np.finfo(values.dtype).eps if values.dtype.kind == "f" else 0
    return np.abs(values.astype(np.float64)) * max(float(precision), math.ulp(1.0))


def _refuse_infinity(arrays: dict[str, NDArray[Any]], missing: Any) -> None:
    for name, array in arrays.items():
        for index in np.argwhere(np.isinf(array) & ~missing)[:1].tolist():
            raise ValueError(f"{name}{index} is {array[*index]}, but diagnose needs finite values")
    raise ValueError("the sum of the residuals overflows float64: rescale y_true and y_pred")
