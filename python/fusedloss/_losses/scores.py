"""Scores, which have a value and no gradient."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from fusedloss._call import TARGET
from fusedloss._loss import Loss
from fusedloss._losses.residual import SQUARED
from fusedloss._plan import Floats
from fusedloss._statistic import Statistic, first_column, ratio

_TARGET_VARIANCE = Statistic("target", reducer="spread")


class _Score(Loss):
    _mean_only: ClassVar[bool] = True
    _differentiable: ClassVar[bool] = False


class _ShareOfVariance(_Score):
    """1 − the first statistic over the second, which is the target's variance."""

    _by_column: ClassVar[bool] = True

    def _combine(self, *statistics: Any) -> Any:
        unexplained, variance, *_ = statistics
        return 1 - ratio(unexplained, variance)

    def _needs(self) -> Mapping[int, str]:
        return {TARGET: "a finite target"}

    def _zero_denominator(self, *statistics: Floats) -> str | None:
        constant = statistics[1] == 0
        if not constant.any():
            return None
        return "the target is constant" + (f" in {first_column(constant)}" if constant.ndim else "")


class R2(_ShareOfVariance):
    """1 − mean r² / the target's variance. With `axis=None`, the mean of the columns' scores."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return SQUARED, _TARGET_VARIANCE


class ExplainedVariance(_ShareOfVariance):
    """1 − the residual's variance / the target's: R² with any constant offset forgiven."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return Statistic("residual", reducer="spread"), _TARGET_VARIANCE, SQUARED

    def _combine(self, *statistics: Any) -> Any:
        residual, target, mean_square = statistics
        # An infinite residual leaves NaN as its variance, whose limit is infinite.
        unbounded = (residual != residual) & (mean_square == math.inf)
        if unbounded is not False:
            residual = np.where(unbounded, np.inf, residual)
        return super()._combine(residual, target)


class MaxError(_Score):
    """The largest |r|. Weights act as a mask."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("absolute", reducer="largest"),)


class Bias(_Score):
    """The mean of r: positive when the predictions are too high."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("residual"),)
