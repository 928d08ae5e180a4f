"""Negative log-likelihoods, deviances and proper scores."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from fusedloss._engine._description import (
    PREDICTION,
    Argument,
    Curvature,
    Description,
    Estimate,
    Link,
    Pooling,
    Statistic,
    magnitude,
)
from fusedloss._losses.loss import Loss
from fusedloss._losses.parameters import _Linked, set_number, set_positive
from fusedloss._losses.residual import CENTRE, MEAN, SQUARED, HalfSquaredError


class Poisson(_Linked):
    """μ − y·log μ, for counts y ≥ 0. It estimates the mean.

    Args:
        link: "identity" if the prediction is μ, or "log" if it is its logarithm.
        full: Whether to add log Γ(y + 1), which makes it the whole negative log-likelihood.

    Examples:
        >>> round(fl.Poisson()([0, 3], [0.5, 2.0]), 4)
        0.2103
        >>> round(fl.Poisson(link="log")([0, 3], np.log([0.5, 2.0])), 4)
        0.2103
    """

    link: Link = "identity"
    _takes: ClassVar[Literal["y_pred"]]
    full: bool = False
    _variants: ClassVar[tuple[Mapping[str, Any], ...]] = (*_Linked._variants, {"full": True})

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self.full, bool | np.bool_):
            raise ValueError(f"full must be True or False, not {self.full!r}")
        object.__setattr__(self, "full", bool(self.full))

    def _describe(self) -> Description:
        needs = "a prediction ≥ 0, and > 0 wherever the target is"
        return Description(
            name="Poisson",
            pooling=Pooling(Statistic(f"{'full_' if self.full else ''}poisson_{self.link}")),
            target=Argument("y_true", "a target ≥ 0", 0),
            predicted=(Argument("y_pred", needs, 0, self.link),),
            estimates=MEAN,
            curvature="logarithm",
            rounds_exponential=self.full and self.link == "log",
        )

    def _stand_in(self) -> Loss:
        return Poisson(self.link)


class Tweedie(_Linked):
    """The unit deviance of a Tweedie distribution. It estimates the mean.

    Args:
        power: ≤ 0 or ≥ 1. 0 is Gaussian, 1 Poisson, 2 Gamma and 3 inverse Gaussian.
        link: "identity" if the prediction is μ, or "log" if it is its logarithm.

    Examples:
        >>> round(fl.Tweedie(power=1.5)([0, 3], [0.5, 2.0]), 4)
        1.5571
    """

    power: float = 1.5
    link: Link = "identity"
    _takes: ClassVar[Literal["y_pred"]]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        rule = "a finite number ≤ 0 or ≥ 1"
        set_number(self, "power", rule, lambda power: math.isfinite(power) and not 0 < power < 1)

    def _describe(self, *, takes_zero: bool = True) -> Description:
        if self.power == 0 and self.link == "identity":
            return Description(
                name="Tweedie",
                pooling=Pooling(SQUARED),
                estimates=MEAN,
                curvature="quadratic",
                of_residual=True,
                accuracy="digits",
            )
        at_power = f"at power {self.power:g}"
        target = f"a target {'>' if self.power >= 2 else '≥'} 0 {at_power}"
        takes_zero = takes_zero and self.power < 2
        mean = f"a prediction > 0 {at_power}" + ", or 0 where the target is 0" * takes_zero
        return Description(
            name="Tweedie",
            pooling=Pooling(magnitude(f"tweedie_{self.link}", self.power, takes_zero)),
            target=Argument("y_true", target, 0 if self.power > 0 else -math.inf),
            predicted=(Argument("y_pred", mean, 0, self.link),),
            estimates=MEAN,
            curvature="logarithm",
            accuracy="digits",
            rounds_exponential=self.link == "log",
            is_deviance=True,
        )

    def _stand_in(self) -> Loss:
        return HalfSquaredError() if self._description.curvature == "quadratic" else self


class _TwoParameter(_Linked):
    """A loss whose link applies to its second predicted argument, which sets the spread."""

    def _of(
        self,
        statistic: Statistic,
        spread: Literal["variance", "scale", "std"],
        estimates: Estimate,
        curvature: Curvature,
        **more: Any,
    ) -> Description:
        """The description of a location and a spread. The link completes the kernel's name."""
        link = self._parameters()["link"]
        meaning, power = ("a variance", 2) if spread == "variance" else ("a scale", 1)
        return Description(
            name=type(self).__name__,
            pooling=Pooling(statistic._replace(kernel=f"{statistic.kernel}_{link}")),
            predicted=(PREDICTION, Argument(spread, f"a {spread} > 0", 0, link, meaning, power)),
            estimates=estimates,
            curvature=curvature,
            of_residual=True,
            **more,
        )


class GaussianNLL(_TwoParameter):
    """r²/2v + log(2πv)/2, called as `(y_true, y_pred, variance)`.

    Args:
        link: "identity" if `variance` is the variance itself, or "log" if it is its logarithm.

    Examples:
        >>> round(fl.GaussianNLL()([1, 2], [2, 5], variance=[1.0, 4.0]), 4)
        2.078
    """

    link: Link = "identity"
    _takes: ClassVar[Literal["variance"]]
    _constant: ClassVar[float] = math.log(math.tau) / 2

    def _describe(self) -> Description:
        statistic = Statistic("gaussian", (self._constant,))
        return self._of(statistic, "variance", Estimate("mean_and_variance"), "smooth")


class LaplaceNLL(_TwoParameter):
    """|r|/b + log 2b, called as `(y_true, y_pred, scale)`.

    Args:
        link: "identity" if `scale` is the scale itself, or "log" if it is its logarithm.

    Examples:
        >>> round(fl.LaplaceNLL()([1, 2], [2, 5], scale=[1.0, 4.0]), 4)
        2.2613
    """

    link: Link = "identity"
    _takes: ClassVar[Literal["scale"]]

    def _describe(self) -> Description:
        return self._of(Statistic("laplace"), "scale", Estimate("median_and_deviation"), "kinked")


class StudentTNLL(_TwoParameter):
    """−log of the t density with `df` degrees of freedom, called as `(y_true, y_pred, scale)`.

    Args:
        df: The degrees of freedom, > 0. Fewer give heavier tails.
        link: "identity" if `scale` is the scale itself, or "log" if it is its logarithm.

    Examples:
        >>> round(fl.StudentTNLL(df=3)([1, 2], [2, 5], scale=[1.0, 4.0]), 4)
        2.1536
    """

    df: float = 4.0
    link: Link = "identity"
    _takes: ClassVar[Literal["scale"]]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        set_positive(self, "df")

    def _describe(self) -> Description:
        return self._of(Statistic("student_t", (self.df,)), "scale", CENTRE, "smooth")


class GaussianCRPS(_TwoParameter):
    """The continuous ranked probability score of a Gaussian, called as `(y_true, y_pred, std)`.

    Args:
        link: "identity" if `std` is the standard deviation itself, or "log" if it is its logarithm.

    Examples:
        >>> round(fl.GaussianCRPS()([1, 2], [2, 5], std=[1.0, 4.0]), 4)
        1.1975
    """

    link: Link = "identity"
    _takes: ClassVar[Literal["std"]]

    def _describe(self) -> Description:
        return self._of(magnitude("gaussian_crps"), "std", CENTRE, "smooth", scaled_by="MAE")
