"""The Tweedie deviances, and the share of them that a model explains."""

import functools
import math
import sys
import warnings
from typing import Any

import numpy as np

from fusedloss import _core
from fusedloss._call import PREDICTION
from fusedloss._losses.likelihood import Tweedie
from fusedloss._runtime import guarded
from fusedloss._statistic import Statistic
from fusedloss.metrics._arguments import as_number
from fusedloss.metrics._sample import Floats, Sample, Sweep
from fusedloss.metrics._variance import TARGET_VARIANCE

# A variance's state ends with its mean and its sum of squares, each in two parts. Unlike a sum
# divided by a count, that mean is exact for a constant target.
_MEAN_FIELDS = slice(-4, -2)
_TARGET = Sweep(Statistic("target"))


@guarded
def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """The mean Tweedie deviance of a single output. `power` is ≤ 0 or ≥ 1.

    Power 0 is the squared error. Any other needs y_pred > 0. From 1 it also needs y_true ≥ 0, and
    from 2 y_true > 0.
    """
    power = _read_power(power)
    return _mean_deviance(Sample("mean_tweedie_deviance", y_true, y_pred, sample_weight), power)


@guarded
def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance at power 1, for y_true ≥ 0 and y_pred > 0."""
    return _mean_deviance(Sample("mean_poisson_deviance", y_true, y_pred, sample_weight), 1.0)


@guarded
def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance at power 2, for y_true > 0 and y_pred > 0."""
    return _mean_deviance(Sample("mean_gamma_deviance", y_true, y_pred, sample_weight), 2.0)


@guarded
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
    statistics, mean = _deviance_and_mean(sample, power)
    if power < 0 and mean == 0:
        mean = sys.float_info.min  # These powers have a limit there.
    if power != 0 and mean <= 0:
        message = f"d2_tweedie_score is undefined at power {power:g}: y_true has mean {mean:g}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return math.nan
    if power != 0:
        own = None if statistics is None else statistics[0]
        deviances = sample.against_constant(_deviance(power), own, np.array([mean]))
    elif statistics is None:
        deviances = tuple(sample.summarise_widely(_deviance(power, TARGET_VARIANCE)).for_ratio())
    else:
        deviances = statistics[0], statistics[1]
    deviance, null_deviance = (float(each[0]) for each in deviances)
    if null_deviance == 0:
        raise ZeroDivisionError("d2_tweedie_score has no deviance to explain: y_true is constant")
    return 1 - deviance / null_deviance


def _deviance_and_mean(sample: Sample, power: float) -> tuple[Floats | None, float]:
    """The deviance and the target's variance, unless they are out of range; the target's mean."""
    sweep = _deviance(power, TARGET_VARIANCE)
    try:
        states = sample.summarise(sweep, finished=False)
        return _core.finish_strictly(sweep.kernels, states), sum(states[_MEAN_FIELDS, 0].tolist())
    except _core.OutOfRange:
        return None, sample.summarise_widely(_TARGET).floats().item()


def _read_power(given: Any) -> float:
    rule = "a finite number ≤ 0 or ≥ 1"
    return as_number("power", given, rule, lambda x: math.isfinite(x) and not 0 < x < 1)


def _mean_deviance(sample: Sample, power: float) -> float:
    sample.require_one_output()
    return sample.means(_deviance(power)).item()


@functools.lru_cache(maxsize=64)
def _deviance(power: float, *others: Statistic) -> Sweep:
    loss = Tweedie(power)
    # Above power 2 the deviance has a finite limit at an infinite prediction. The residual hasn't.
    witness = [Statistic("residual")] if power > 2 else []
    # The further parameter refuses a prediction of 0 for a target of 0, as scikit-learn does.
    (deviance,) = loss._statistics()
    if power != 0:
        deviance = deviance._replace(parameters=(power, 1.0))
    needs = {**loss._needs(), PREDICTION: f"a prediction > 0 at power {power:g}"}
    return Sweep(deviance, *witness, *others, needs=needs)
