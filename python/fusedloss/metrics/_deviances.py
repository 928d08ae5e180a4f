"""The Tweedie deviances, and the share of them that a model explains."""

import functools
import math
import sys
import warnings
from typing import Any

import numpy as np

from fusedloss import _core
from fusedloss._losses.likelihood import Tweedie
from fusedloss._statistic import Statistic
from fusedloss.metrics._arguments import as_number
from fusedloss.metrics._sample import Sample, Sweep
from fusedloss.metrics._variance import TARGET_VARIANCE

# A variance's state ends with its mean and its sum of squares, each in two parts. Unlike a sum
# divided by a count, that mean is exact for a constant target.
_MEAN_FIELDS = slice(-4, -2)


def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """The mean Tweedie deviance of a single output. `power` is ≤ 0 or ≥ 1.

    Power 0 is the squared error. Any other needs y_pred > 0. From 1 it also needs y_true ≥ 0, and
    from 2 y_true > 0.
    """
    power = _read_power(power)
    return _mean_deviance(Sample("mean_tweedie_deviance", y_true, y_pred, sample_weight), power)


def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance at power 1, for y_true ≥ 0 and y_pred > 0."""
    return _mean_deviance(Sample("mean_poisson_deviance", y_true, y_pred, sample_weight), 1.0)


def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance at power 2, for y_true > 0 and y_pred > 0."""
    return _mean_deviance(Sample("mean_gamma_deviance", y_true, y_pred, sample_weight), 2.0)


def d2_tweedie_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """1 − the mean Tweedie deviance / that of predicting the target's mean.

    It is NaN, with a warning, for one sample or a mean outside the domain of a prediction.
    A constant target is a `ZeroDivisionError`.
    """
    power = _read_power(power)
    sample = Sample("d2_tweedie_score", y_true, y_pred, sample_weight)
    sample.require_one_output()
    if sample.is_too_short_to_score():
        return math.nan
    sweep = _deviance(power, TARGET_VARIANCE)
    states = sample.summarise(sweep, finished=False)
    statistics = _core.finish(sweep.kernels, states)
    mean = sum(states[_MEAN_FIELDS, 0].tolist())
    if power < 0 and mean == 0:
        mean = sys.float_info.min  # These powers have a limit there.
    if power != 0 and mean <= 0:
        message = f"d2_tweedie_score is undefined at power {power:g}: y_true has mean {mean:g}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return math.nan
    if power == 0:
        null_deviance = statistics.item(-1)
    else:
        null_deviance = sample.summarise_constant(_deviance(power), np.array([mean])).item(0)
    if null_deviance == 0:
        raise ZeroDivisionError("d2_tweedie_score has no deviance to explain: y_true is constant")
    return 1 - statistics.item(0) / null_deviance


def _read_power(given: Any) -> float:
    rule = "a finite number ≤ 0 or ≥ 1"
    return as_number("power", given, rule, lambda x: math.isfinite(x) and not 0 < x < 1)


def _mean_deviance(sample: Sample, power: float) -> float:
    sample.require_one_output()
    return sample.summarise(_deviance(power)).item(0)


@functools.lru_cache(maxsize=64)
def _deviance(power: float, *others: Statistic) -> Sweep:
    loss = Tweedie(power)
    # Above power 2 the deviance has a finite limit at an infinite prediction. The residual hasn't.
    witness = [Statistic("residual")] if power > 2 else []
    return Sweep(*loss._statistics(), *witness, *others, needs=loss._needs())
