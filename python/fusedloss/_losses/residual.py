"""Symmetric losses of the residual r = y_pred − y_true."""

import math
from typing import Any, ClassVar

from fusedloss._keywords import NanPolicy
from fusedloss._loss import Loss
from fusedloss._losses.parameters import set_non_negative, set_number, set_positive
from fusedloss._statistic import Statistic

SQUARED = Statistic("squared", (1.0,))
HALF_SQUARED = Statistic("squared", (0.5,))
ABSOLUTE = Statistic("absolute")


class ResidualLoss(Loss):
    _of_residual: ClassVar[bool] = True


class MSE(ResidualLoss):
    """Squared error, r². It estimates the mean."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (SQUARED,)


class HalfSquaredError(ResidualLoss):
    """r²/2, whose gradient is the residual itself. It estimates the mean."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (HALF_SQUARED,)


class RMSE(ResidualLoss):
    """√(mean r²), pooled over all that is reduced. It has the same minimiser as MSE."""

    _rooted: ClassVar[bool] = True
    _mean_only: ClassVar[bool] = True

    def _statistics(self) -> tuple[Statistic, ...]:
        return (SQUARED,)


class MAE(ResidualLoss):
    """Absolute error, |r|. It estimates the median."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (ABSOLUTE,)


class Huber(ResidualLoss):
    """r²/2 up to |r| = delta, and delta·(|r| − delta/2) beyond. `delta` may be infinite."""

    delta: float = 1.0

    @classmethod
    def from_residuals(
        cls, y_true: Any, y_pred: Any, *, nan_policy: NanPolicy = "raise"
    ) -> "Huber":
        """Set delta to 1.345 robust standard deviations: 1.345 · 1.4826 · the residuals' MAD."""
        from fusedloss._constants import huber_delta

        return cls(huber_delta(y_true, y_pred, nan_policy=nan_policy))

    def _check_parameters(self) -> None:
        set_number(self, "delta", "a number > 0", lambda delta: delta > 0)

    def _statistics(self) -> tuple[Statistic, ...]:
        return (HALF_SQUARED if self.delta == math.inf else Statistic("huber", (self.delta, 1.0)),)


class SmoothL1(ResidualLoss):
    """Huber(beta)/beta, which is MAE at beta = 0."""

    beta: float = 1.0

    def _check_parameters(self) -> None:
        set_non_negative(self, "beta")

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("huber", (self.beta, self.beta)) if self.beta else ABSOLUTE,)


class LogCosh(ResidualLoss):
    """log cosh r: r²/2 near 0, and |r| − log 2 far from it."""

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("log_cosh"),)


class PseudoHuber(ResidualLoss):
    """delta²·(√(1 + (r/delta)²) − 1), a smooth Huber loss."""

    delta: float = 1.0

    def _check_parameters(self) -> None:
        set_positive(self, "delta")

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("pseudo_huber", (self.delta,)),)


class EpsilonInsensitive(ResidualLoss):
    """max(|r| − epsilon, 0), the loss of support vector regression."""

    epsilon: float = 0.1

    def _check_parameters(self) -> None:
        set_non_negative(self, "epsilon")

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic("epsilon_insensitive", (self.epsilon,)),)


class _Robust(ResidualLoss):
    """A loss that is quadratic for |r| well under c."""

    c: float = 1.0
    _kernel: ClassVar[str]

    def _check_parameters(self) -> None:
        set_positive(self, "c")

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic(self._kernel, (self.c,)),)


class Fair(_Robust):
    """c²·(|r|/c − log(1 + |r|/c)): convex, with a gradient that levels off at c."""

    _kernel: ClassVar[str] = "fair"


class Cauchy(_Robust):
    """(c²/2)·log(1 + (r/c)²). Far outliers lose their pull, so it is not convex."""

    _kernel: ClassVar[str] = "cauchy"


class Tukey(_Robust):
    """Tukey's biweight, (c²/6)·(1 − (1 − (r/c)²)³), which is flat beyond |r| = c. Not convex."""

    c: float = 4.685
    _kernel: ClassVar[str] = "tukey"
