"""Symmetric losses of the residual r = y_pred − y_true."""

import math
from typing import Any, ClassVar, Literal

from fusedloss._engine._description import (
    Curvature,
    Description,
    Estimate,
    Pooling,
    Statistic,
    magnitude,
)
from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss
from fusedloss._losses.parameters import set_non_negative, set_number, set_positive

SQUARED = magnitude("squared", 1.0)
HALF_SQUARED = magnitude("squared", 0.5)
ABSOLUTE = magnitude("absolute")

MEAN, MEDIAN, CENTRE = Estimate("mean"), Estimate("median"), Estimate("centre")


class _OfResidual(Loss):
    _takes: ClassVar[Literal["y_pred"]]

    def _of(
        self, statistic: Statistic, estimates: Estimate, curvature: Curvature, **more: Any
    ) -> Description:
        """The description of the statistic's mean."""
        usual: dict[str, Any] = {"pooling": Pooling(statistic), "of_residual": True}
        name = type(self).__name__
        return Description(name=name, estimates=estimates, curvature=curvature, **usual | more)


class MSE(_OfResidual):
    """Squared error, r². It estimates the mean.

    Examples:
        >>> fl.MSE()([1, 2], [2, 5])
        5.0
    """

    def _describe(self) -> Description:
        return self._of(SQUARED, MEAN, "quadratic", scaled_by="MSE")

    def _stand_in(self) -> Loss:
        return HalfSquaredError()


class HalfSquaredError(_OfResidual):
    """r²/2, whose gradient is the residual itself. It estimates the mean.

    Examples:
        >>> fl.HalfSquaredError()([1, 2], [2, 5])
        2.5
    """

    def _describe(self) -> Description:
        return self._of(HALF_SQUARED, MEAN, "quadratic")


class RMSE(_OfResidual):
    """√(mean r²), pooled over all that is reduced. It has the same minimiser as MSE.

    Examples:
        >>> round(fl.RMSE()([1, 2], [2, 5]), 4)
        2.2361
    """

    def _describe(self) -> Description:
        pooling = Pooling(SQUARED, root=True)
        return self._of(SQUARED, MEAN, "quadratic", pooling=pooling, scaled_by="RMSE")

    def _stand_in(self) -> Loss:
        return HalfSquaredError()


class MAE(_OfResidual):
    """Absolute error, |r|. It estimates the median.

    Examples:
        >>> fl.MAE()([1, 2], [2, 5])
        2.0
    """

    def _describe(self) -> Description:
        return self._of(ABSOLUTE, MEDIAN, "kinked", scaled_by="MAE")


class Huber(_OfResidual):
    """r²/2 up to |r| = delta, and delta·(|r| − delta/2) beyond. `delta` may be infinite.

    Args:
        delta: Where the loss turns from quadratic to linear, in the target's unit. It is > 0.

    Examples:
        >>> fl.Huber(delta=2)([1, 2], [2, 5])
        2.25
    """

    delta: float = 1.0

    @classmethod
    @guarded
    def from_residuals(
        cls, y_true: Any, y_pred: Any, *, nan_policy: NanPolicy = "raise"
    ) -> "Huber":
        """Set delta to 1.345 robust standard deviations: 1.345 · 1.4826 · the residuals' MAD.

        Args:
            y_true: The targets.
            y_pred: The predictions of a first fit.
            nan_policy: "raise", "omit" to leave out missing targets, or "omit_any".

        Returns:
            A Huber loss that is 95% as efficient as least squares on Gaussian noise.

        Examples:
            >>> round(fl.Huber.from_residuals([0, 0, 0, 0, 0], [-2, -1, 0, 1, 50]).delta, 4)
            1.9941
        """
        from fusedloss._losses.best_constant import huber_delta

        return cls(huber_delta(y_true, y_pred, nan_policy=nan_policy))

    def _check_parameters(self) -> None:
        set_number(self, "delta", "a number > 0", lambda delta: delta > 0)

    def _describe(self) -> Description:
        if self.delta == math.inf:
            return self._of(HALF_SQUARED, CENTRE, "quadratic")
        return self._of(magnitude("huber", self.delta, 1.0), CENTRE, "robust")

    def _stand_in(self) -> Loss:
        return HalfSquaredError() if self.delta == math.inf else self


class SmoothL1(_OfResidual):
    """Huber(beta)/beta, which is MAE at beta = 0.

    Args:
        beta: Where the loss turns from quadratic to linear. It is ≥ 0.

    Examples:
        >>> fl.SmoothL1(beta=2)([1, 2], [2, 5])
        1.125
    """

    beta: float = 1.0

    def _check_parameters(self) -> None:
        set_non_negative(self, "beta")

    def _describe(self) -> Description:
        if not self.beta:
            return self._of(ABSOLUTE, MEDIAN, "kinked", scaled_by="MAE")
        return self._of(magnitude("huber", self.beta, self.beta), CENTRE, "robust", scaled_by="MAE")

    def _stand_in(self) -> Loss:
        return self if self.beta else MAE()


class LogCosh(_OfResidual):
    """log cosh r: r²/2 near 0, and |r| − log 2 far from it.

    Examples:
        >>> round(fl.LogCosh()([1, 2], [2, 5]), 4)
        1.3716
    """

    def _describe(self) -> Description:
        return self._of(magnitude("log_cosh"), CENTRE, "robust")


class PseudoHuber(_OfResidual):
    """delta²·(√(1 + (r/delta)²) − 1), a smooth Huber loss.

    Args:
        delta: The slope far from 0, and about where the loss turns linear. It is > 0.

    Examples:
        >>> round(fl.PseudoHuber(delta=2)([1, 2], [2, 5]), 4)
        1.8416
    """

    delta: float = 1.0

    def _check_parameters(self) -> None:
        set_positive(self, "delta")

    def _describe(self) -> Description:
        return self._of(magnitude("pseudo_huber", self.delta), CENTRE, "robust")


class EpsilonInsensitive(_OfResidual):
    """max(|r| − epsilon, 0), the loss of support vector regression.

    Args:
        epsilon: The largest error that costs nothing. It is ≥ 0.

    Examples:
        >>> fl.EpsilonInsensitive(epsilon=1)([1, 2], [2, 5])
        1.0
    """

    epsilon: float = 0.1

    def _check_parameters(self) -> None:
        set_non_negative(self, "epsilon")

    def _describe(self) -> Description:
        estimates = Estimate("median_of_edges", (self.epsilon,))
        statistic = magnitude("epsilon_insensitive", self.epsilon)
        return self._of(statistic, estimates, "kinked", scaled_by="MAE")


class _Robust(_OfResidual):
    """A loss that is quadratic for |r| well under c."""

    c: float = 1.0

    def _check_parameters(self) -> None:
        set_positive(self, "c")


class Fair(_Robust):
    """c²·(|r|/c − log(1 + |r|/c)): convex, with a gradient that levels off at c.

    Args:
        c: The size of error at which the gradient is half of its limit. It is > 0.

    Examples:
        >>> round(fl.Fair(c=2)([1, 2], [2, 5]), 4)
        1.3565
    """

    def _describe(self) -> Description:
        return self._of(magnitude("fair", self.c), CENTRE, "robust", accuracy="digits")


class Cauchy(_Robust):
    """(c²/2)·log(1 + (r/c)²). Far outliers lose their pull, so it is not convex.

    Args:
        c: The size of error that pulls hardest. It is > 0.

    Examples:
        >>> round(fl.Cauchy(c=2)([1, 2], [2, 5]), 4)
        1.4018
    """

    def _describe(self) -> Description:
        return self._of(magnitude("cauchy", self.c), CENTRE, "robust")


class Tukey(_Robust):
    """Tukey's biweight, (c²/6)·(1 − (1 − (r/c)²)³), which is flat beyond |r| = c. Not convex.

    Args:
        c: The size of error beyond which an element has no pull. It is > 0.

    Examples:
        >>> round(fl.Tukey(c=2)([1, 2], [2, 5]), 4)
        0.526
    """

    c: float = 4.685

    def _describe(self) -> Description:
        return self._of(magnitude("tukey", self.c, most=self.c * self.c / 6), CENTRE, "robust")
