"""Scores, which have a value and no gradient."""

from typing import Any, ClassVar, Literal

from fusedloss._engine._description import (
    ANY_MEANING,
    Argument,
    Description,
    Pooling,
    Statistic,
)
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import ABSOLUTE, SQUARED

TARGET_VARIANCE = Statistic("target", reducer="variance")
RESIDUAL_VARIANCE = Statistic("residual", reducer="variance")
LARGEST_ERROR = ABSOLUTE._replace(reducer="largest")
RESIDUAL = Statistic("residual")

_FINITE_TARGET = Argument("y_true", "a finite target")


class _Score(Loss):
    _takes: ClassVar[Literal["score"]]

    def _score(self, pooling: Pooling, **more: Any) -> Description:
        name = type(self).__name__
        return Description(name=name, pooling=pooling, estimates=None, curvature=None, **more)

    def _share_of_variance(self, unexplained: Statistic, witness: Statistic | None) -> Description:
        pooling = Pooling(
            unexplained,
            TARGET_VARIANCE,
            factor=-1,
            offset=1,
            witness=witness,
            by_column=True,
            undefined="the target is constant",
        )
        return self._score(pooling, target=_FINITE_TARGET, best="highest")


class R2(_Score):
    """1 − mean r² / the target's variance. With `axis=None`, the mean of the columns' scores.

    Examples:
        >>> fl.R2()([1, 3, 5, 7], [2, 4, 6, 10])
        0.4
    """

    def _describe(self) -> Description:
        return self._share_of_variance(SQUARED, None)


class ExplainedVariance(_Score):
    """1 − the residual's variance / the target's: R² with any constant offset forgiven.

    Examples:
        >>> fl.ExplainedVariance()([1, 3, 5, 7], [2, 4, 6, 10])
        0.85
    """

    def _describe(self) -> Description:
        return self._share_of_variance(RESIDUAL_VARIANCE, SQUARED)


class Correlation(_Score):
    """Pearson's correlation of y and p. With `axis=None`, the mean of the columns' correlations.

    Examples:
        >>> fl.Correlation()([1, 2, 3, 4], [1, 3, 2, 4])
        0.8
    """

    def _describe(self) -> Description:
        pooling = Pooling(
            Statistic("prediction", reducer="covariance"),
            TARGET_VARIANCE,
            beside=Statistic("prediction", reducer="variance"),
            by_column=True,
            undefined="the target is constant",
            undefined_beside="the prediction is constant",
        )
        predicted = (Argument("y_pred", "a finite prediction"),)
        return self._score(pooling, target=_FINITE_TARGET, predicted=predicted, best="highest")


class Count(_Score):
    """The number of targets that counted: neither omitted, nor of weight 0.

    `y_pred` may have a last axis of heads, ends or members, so this goes beside any other loss.

    Examples:
        >>> fl.Count()([1, np.nan, 5], [2, 4, 6], nan_policy="omit")
        2.0
    """

    def _describe(self) -> Description:
        return self._score(
            Pooling(Statistic("counted", reducer="count")),
            predicted=(Argument("y_pred", meaning=ANY_MEANING, power=None),),
            follows_others=True,
            best="highest",
        )


class MaxError(_Score):
    """The largest |r|. Weights act as a mask.

    Examples:
        >>> fl.MaxError()([1, 3, 5, 7], [2, 4, 6, 10])
        3.0
    """

    def _describe(self) -> Description:
        return self._score(Pooling(LARGEST_ERROR), of_residual=True, scaled_by="MAE")


class Bias(_Score):
    """The mean of r: positive when the predictions are too high.

    Examples:
        >>> fl.Bias()([1, 3, 5, 7], [2, 4, 6, 10])
        1.5
    """

    def _describe(self) -> Description:
        return self._score(Pooling(RESIDUAL), of_residual=True, best="zero", scaled_by="MAE")
