"""Losses of the error relative to the size of the target."""

from collections.abc import Mapping
from typing import Any, ClassVar

from fusedloss._call import PREDICTION, TARGET
from fusedloss._loss import Loss
from fusedloss._losses.parameters import set_positive
from fusedloss._losses.residual import ABSOLUTE
from fusedloss._plan import Floats
from fusedloss._statistic import Statistic, ratio


class MAPE(Loss):
    """100·|r|/|y|, for y ≠ 0. With `eps`, it divides by max(|y|, eps)."""

    eps: float | None = None

    def _check_parameters(self) -> None:
        if self.eps is not None:
            set_positive(self, "eps")

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("percentage", (self.eps or 0.0,)),)

    def _needs(self) -> Mapping[int, str]:
        return {TARGET: "a target other than 0: set eps, or use WAPE or SMAPE"}


class SMAPE(Loss):
    """200·|r|/(|y| + |p|), and 0 where both are 0."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("symmetric_percentage"),)


class WAPE(Loss):
    """100·Σ|r|/Σ|y|, which small or zero targets don't upset."""

    _mean_only: ClassVar[bool] = True

    def _statistics(self) -> tuple[Statistic, ...]:
        return ABSOLUTE, Statistic("absolute_target")

    def _combine(self, *statistics: Any) -> Any:
        error, size = statistics
        return ratio(error, size) * 100

    def _needs(self) -> Mapping[int, str]:
        return {TARGET: "a finite target"}

    def _zero_denominator(self, *statistics: Floats) -> str | None:
        return "every target is 0" if not statistics[1].any() else None


class _SquaredLog(Loss):
    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("squared_log"),)

    def _needs(self) -> Mapping[int, str]:
        return {TARGET: "a target > -1", PREDICTION: "a prediction > -1"}


class MSLE(_SquaredLog):
    """(log(1 + p) − log(1 + y))², for y and p > −1."""


class RMSLE(_SquaredLog):
    """The root of MSLE's mean."""

    _rooted: ClassVar[bool] = True
    _mean_only: ClassVar[bool] = True
