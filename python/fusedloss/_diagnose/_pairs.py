"""Checks every pair of target and prediction, and draws the ones to fit on."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._for_numpy import computable
from fusedloss._engine._keywords import NanPolicy, choice
from fusedloss._inputs import Element, Floats, InputError
from fusedloss._losses.scores import Bias
from fusedloss._numerics._order import moderate, quantiles

_BIAS = Bias()
_FEWEST = 30
# More pairs would only sharpen differences that are far below a near tie.
_MOST = 1 << 15
_LARGEST = 1e300  # Leaves room for the sums over a sample.


class Pairs(NamedTuple):
    """A sample in order of prediction, and what is known of all the pairs."""

    target: Floats
    prediction: Floats
    exposure: Floats  # The weights if the variance falls as they rise, else ones. Its mean is 1.
    rounding: float  # Residuals closer than this may differ by rounding alone.
    total: int
    bias: float
    least_target: float  # Over all the pairs only if the sample has no negative target.
    impossible: int  # Predictions that no mean of such targets can be.


def read_pairs(y_true: Any, y_pred: Any, sample_weight: Any, nan_policy: NanPolicy) -> Pairs:
    """Raises unless there are enough finite residuals that differ."""
    choice("nan_policy", nan_policy, ("raise", "omit", "omit_any"))
    call = _BIAS._plan.call(y_true, y_pred, (), {}, sample_weight)
    target, prediction = np.broadcast_arrays(*map(computable, call.arrays[:2]))
    weight = None if call.weight is None else np.broadcast_to(computable(call.weight), target.shape)
    missing = np.isnan(target) if nan_policy != "raise" else np.False_
    if nan_policy == "omit_any":
        missing = missing | np.isnan(prediction)
    if weight is not None:
        missing = missing | (weight == 0)
    count = target.size - int(np.count_nonzero(missing))
    if count < _FEWEST:
        raise ValueError(f"diagnose needs at least {_FEWEST} residuals, and there are {count}")
    bias = _BIAS._compute(call, 0, "mean", None, nan_policy, None)
    if not math.isfinite(bias):
        _refuse_infinity({"y_true": target, "y_pred": prediction}, missing)

    rng = np.random.default_rng(0)
    picks = np.arange(count) if count <= _MOST else rng.choice(count, _MOST, replace=False)
    picks.sort()
    if count < target.size:
        picks = np.flatnonzero(~missing)[picks]
    index = np.unravel_index(picks, target.shape)
    exposure = np.ones(len(picks))
    if weight is not None:
        weights = moderate(weight[index].astype(np.float64))
        kept = _in_proportion(weights)
        index, exposure = tuple(each[kept] for each in index), weights[kept] / weights[kept].mean()

    least, impossible = float(target[index].min()), 0
    if least >= 0:
        present = ~missing if count < target.size else True
        least = float(target.min(where=present, initial=target[index].min()))
        if not prediction.min() > 0:
            impossible = int(np.count_nonzero(~possible(target, prediction) & present))
    target, prediction = target[index], prediction[index]
    rounding = 2 * (_spacing(target) + _spacing(prediction))
    target, prediction = target.astype(np.float64), prediction.astype(np.float64)
    if max(np.abs(target).max(), np.abs(prediction).max()) > _LARGEST:
        raise ValueError(f"values past {_LARGEST:g} take diagnose out of float64's range: rescale")

    residual = prediction - target
    if (residual - rounding / 2).max() <= (residual + rounding / 2).min():
        sampled = f" in a sample of {_MOST:,}" if count > _MOST else ""
        raise ValueError(
            f"the residuals{sampled} are all equal, to {residual[0]:.6g} within rounding: "
            "there is no noise to diagnose"
        )
    order = np.argsort(prediction)
    if weight is not None and not _steadies(exposure, residual, target):
        exposure = np.ones(len(order))
    tie = quantiles(rounding, [0.9])[0]
    return Pairs(
        target[order], prediction[order], exposure[order], tie, count, bias, least, impossible
    )


def possible(target: NDArray[Any], prediction: NDArray[Any]) -> NDArray[np.bool_]:
    """Where the prediction could be the mean of such a target, if targets are never negative."""
    allowed: NDArray[np.bool_] = (prediction > 0) | ((prediction == 0) & (target == 0))
    return allowed


def _in_proportion(weights: Floats) -> NDArray[np.bool_]:
    """Keeps rows by chance, in proportion to their weights. Repeats would pass for structure."""
    draws = np.random.default_rng([0x3E1, 0x647]).random(len(weights))
    with np.errstate(divide="ignore", over="ignore"):
        keys = draws / weights
    heavy = quantiles(weights, [0.9], weights)[0]
    kept: NDArray[np.bool_] = keys <= max(1 / heavy, np.sort(keys)[_FEWEST - 1])
    return kept


def _steadies(weights: Floats, residual: Floats, target: Floats) -> bool:
    """Whether the weights are exposures: heavier rows have smaller residuals, or fewer zeros."""
    position = np.log(np.maximum(weights, 1e-300))
    position -= position.mean()
    size = np.abs(residual - np.median(residual))
    return any(
        position @ score < -3 * score.std() * np.linalg.norm(position)
        for score in (size > quantiles(size, [0.75])[0], target == 0)
    )


def _spacing(values: NDArray[Any]) -> Floats:
    """About the distance to the next number of the array's own type, or of float64."""
    precision = np.finfo(values.dtype).eps if values.dtype.kind == "f" else 0
    return np.abs(values.astype(np.float64)) * max(float(precision), math.ulp(1.0))


def _refuse_infinity(arrays: dict[str, NDArray[Any]], missing: Any) -> None:
    for name, array in arrays.items():
        for index in np.argwhere(np.isinf(array) & ~missing)[:1].tolist():
            found = Element.holding(name, tuple(index), array[*index])
            raise InputError(found, "but diagnose needs finite values")
    raise ValueError("the sum of the residuals overflows float64: rescale y_true and y_pred")
