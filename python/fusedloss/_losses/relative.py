"""Losses of the error relative to the size of the target."""

from fusedloss._engine._description import (
    Argument,
    Description,
    Estimate,
    Pooling,
    magnitude,
)
from fusedloss._losses.loss import Loss
from fusedloss._losses.parameters import set_positive
from fusedloss._losses.residual import ABSOLUTE, MAE, MEDIAN, MINIMUM


class MAPE(Loss):
    """100·|r|/|y|, for y ≠ 0. With `eps`, it divides by max(|y|, eps)."""

    eps: float | None = None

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
    """200·|r|/(|y| + |p|), and 0 where both are 0."""

    def _describe(self) -> Description:
        pooling = Pooling(magnitude("symmetric_percentage", most=200))
        return Description(name="SMAPE", pooling=pooling, estimates=MINIMUM, curvature="kinked")


class WAPE(Loss):
    """100·Σ|r|/Σ|y|, which small or zero targets don't upset."""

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
    """(log(1 + p) − log(1 + y))², for y and p > −1."""

    def _describe(self) -> Description:
        return _squared_log("MSLE", root=False)


class RMSLE(Loss):
    """The root of MSLE's mean."""

    def _describe(self) -> Description:
        return _squared_log("RMSLE", root=True)

    def _stand_in(self) -> Loss:
        return MSLE()
