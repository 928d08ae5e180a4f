"""The Tweedie deviances, and the share of them that a model explains."""

import functools
import math
import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fusedloss._engine._description import Statistic
from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._engine._scaled import Scaled
from fusedloss._losses.likelihood import Tweedie
from fusedloss._losses.scores import RESIDUAL, TARGET_VARIANCE
from fusedloss.metrics._arguments import as_number
from fusedloss.metrics._sample import Sample, plan_of

# A variance's state ends with its mean and its sum of squares, each in two parts. Unlike a sum
# divided by a count, that mean is exact for a constant target.
_MEAN_FIELDS = slice(-4, -2)
_TARGET = plan_of(Statistic("target"))


@guarded
def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """The mean Tweedie deviance of a single output.

    Power 0 is the squared error. Any other needs y_pred > 0. From 1 it also needs y_true ≥ 0, and
    from 2 y_true > 0.

    The other arguments are described in `fusedloss.metrics`.

    Args:
        power: ≤ 0 or ≥ 1. 0 is Gaussian, 1 Poisson, 2 Gamma and 3 inverse Gaussian.

    Returns:
        A float. Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_tweedie_deviance
        >>> round(mean_tweedie_deviance([1, 3, 5, 7], [2, 4, 6, 4], power=1.5), 4)
        0.3843
    """
    power = _read_power(power)
    return _mean_deviance(Sample("mean_tweedie_deviance", y_true, y_pred, sample_weight), power)


@guarded
def mean_poisson_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance at power 1, for y_true ≥ 0 and y_pred > 0.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float. Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_poisson_deviance
        >>> round(mean_poisson_deviance([1, 3, 5, 7], [2, 4, 6, 4]), 4)
        0.7248
    """
    return _mean_deviance(Sample("mean_poisson_deviance", y_true, y_pred, sample_weight), 1.0)


@guarded
def mean_gamma_deviance(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean Tweedie deviance at power 2, for y_true > 0 and y_pred > 0.

    The arguments are described in `fusedloss.metrics`.

    Returns:
        A float. Lower is better.

    Examples:
        >>> from fusedloss.metrics import mean_gamma_deviance
        >>> round(mean_gamma_deviance([1, 3, 5, 7], [2, 4, 6, 4]), 4)
        0.2184
    """
    return _mean_deviance(Sample("mean_gamma_deviance", y_true, y_pred, sample_weight), 2.0)


@guarded
def d2_tweedie_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0
) -> float:
    """1 − the mean Tweedie deviance / that of predicting the target's mean.

    It is NaN, with a warning, for one sample or a mean outside the domain of a prediction.
    A constant target is a `ZeroDivisionError`.

    The other arguments are described in `fusedloss.metrics`.

    Args:
        power: ≤ 0 or ≥ 1. 0 is Gaussian, 1 Poisson, 2 Gamma and 3 inverse Gaussian.

    Returns:
        A float. Higher is better, and 1 is a perfect fit.

    Examples:
        >>> from fusedloss.metrics import d2_tweedie_score
        >>> round(d2_tweedie_score([1, 3, 5, 7], [2, 4, 6, 4], power=1.5), 4)
        0.5024
    """
    power = _read_power(power)
    sample = Sample("d2_tweedie_score", y_true, y_pred, sample_weight)
    sample.require_one_output()
    if sample.is_too_short_to_score():
        return math.nan
    own, mean = _deviance_and_mean(sample, power)
    if power < 0 and mean == 0:
        mean = sys.float_info.min  # These powers have a limit there.
    if power != 0 and mean <= 0:
        message = f"d2_tweedie_score is undefined at power {power:g}: y_true has mean {mean:g}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return math.nan
    if power == 0:
        deviances = own.for_ratio()[:2]
    else:
        deviances = sample.against_constant(_deviance(sample.metric, power), own, np.array([mean]))
    deviance, null_deviance = (float(each[0]) for each in deviances)
    if null_deviance == 0:
        raise ZeroDivisionError("d2_tweedie_score has no deviance to explain: y_true is constant")
    return 1 - deviance / null_deviance


def _deviance_and_mean(sample: Sample, power: float) -> tuple[Scaled, float]:
    """The deviance and the target's variance, and the target's mean."""
    found, states = sample.summarise_with_states(_deviance(sample.metric, power, TARGET_VARIANCE))
    mean = sample.means(_TARGET).item() if states is None else sum(states[_MEAN_FIELDS, 0].tolist())
    return found, mean


def _read_power(given: Any) -> float:
    rule = "a finite number ≤ 0 or ≥ 1"
    return as_number("power", given, rule, lambda x: math.isfinite(x) and not 0 < x < 1)


def _mean_deviance(sample: Sample, power: float) -> float:
    sample.require_one_output()
    return sample.means(_deviance(sample.metric, power)).item()


@functools.lru_cache(maxsize=64)
def _deviance(metric: str, power: float, *others: Statistic) -> Plan:
    # scikit-learn refuses a prediction of 0, even for a target of 0.
    deviance = replace(Tweedie(power)._describe(takes_zero=False), name=metric)
    # Above power 2 the deviance has a finite limit at an infinite prediction. The residual hasn't.
    return plan_of(deviance, *[RESIDUAL] * (power > 2), *others)
