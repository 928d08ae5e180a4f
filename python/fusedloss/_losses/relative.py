"""Losses of the error relative to the size of the target."""

from typing import ClassVar, Literal

from fusedloss._engine._description import (
    Argument,
    Description,
    Estimate,
    Pooling,
    magnitude,
)
from fusedloss._losses.loss import Loss
from fusedloss._losses.parameters import set_positive
from fusedloss._losses.residual import ABSOLUTE, CENTRE, MAE, MEDIAN


class MAPE(Loss):
    """100·|r|/|y|, for y ≠ 0. With `eps`, it divides by max(|y|, eps).

    Args:
        eps: The least divisor, > 0. With None, a target of 0 is an error.

    Examples:
        >>> fl.MAPE()([10, 20], [11, 15])
        17.5
    """

    eps: float | None = None
    _takes: ClassVar[Literal["y_pred"]]

    def _check_parameters(self) -> None:
        if self.eps is not None:
            set_positive(self, "eps")

    def _describe(self) -> Description:
        return Description(
            name="MAPE",
            pooling=Pooling(magnitude("percentage", self.eps or 0.0)),
            target=Argument("y_true", "a target other than 0: set eps, or use WAPE or SMAPE"),
            estimates=Estimate("relative_median", (self.eps or 0.0,)),
            curvature="kinked",
        )


class SMAPE(Loss):
    """200·|r|/(|y| + |p|), and 0 where both are 0.

    Examples:
        >>> round(fl.SMAPE()([10, 20], [11, 15]), 4)
        19.0476
    """

    _takes: ClassVar[Literal["y_pred"]]

    def _describe(self) -> Description:
        pooling = Pooling(magnitude("symmetric_percentage", most=200))
        return Description(name="SMAPE", pooling=pooling, estimates=CENTRE, curvature="kinked")


class WAPE(Loss):
    """100·Σ|r|/Σ|y|, which small or zero targets don't upset.

    Examples:
        >>> fl.WAPE()([10, 20], [11, 15])
        20.0
    """

    _takes: ClassVar[Literal["y_pred"]]

    def _describe(self) -> Description:
        size = magnitude("absolute_target")
        return Description(
            name="WAPE",
            pooling=Pooling(ABSOLUTE, size, factor=100, undefined="every target is 0"),
            target=Argument("y_true", "a finite target"),
            estimates=MEDIAN,
            curvature="kinked",
        )

    def _stand_in(self) -> Loss:
        return MAE()


def _squared_log(name: str, *, root: bool) -> Description:
    return Description(
        name=name,
        pooling=Pooling(magnitude("squared_log"), root=root),
        target=Argument("y_true", "a target > -1", -1),
        predicted=(Argument("y_pred", "a prediction > -1", -1),),
        estimates=Estimate("log_mean"),
        curvature="smooth",
        accuracy="digits",
    )


class MSLE(Loss):
    """(log(1 + p) − log(1 + y))², for y and p > −1.

    Examples:
        >>> round(fl.MSLE()([10, 20], [11, 15]), 4)
        0.0408
    """

    _takes: ClassVar[Literal["y_pred"]]

    def _describe(self) -> Description:
        return _squared_log("MSLE", root=False)


class RMSLE(Loss):
    """The root of MSLE's mean.

    Examples:
        >>> round(fl.RMSLE()([10, 20], [11, 15]), 4)
        0.2019
    """

    _takes: ClassVar[Literal["y_pred"]]

    def _describe(self) -> Description:
        return _squared_log("RMSLE", root=True)

    def _stand_in(self) -> Loss:
        return MSLE()
