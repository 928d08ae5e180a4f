"""Negative log-likelihoods, deviances and proper scores."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from fusedloss._call import PREDICTION, TARGET, THIRD
from fusedloss._losses.parameters import Link, Linked, set_number, set_positive
from fusedloss._losses.residual import SQUARED
from fusedloss._statistic import Statistic


class _OfMean(Linked):
    """A loss whose link applies to the prediction."""

    @property
    def _prediction_form(self) -> str:
        return "a logarithm" if self._parameters()["link"] == "log" else super()._prediction_form


class Poisson(_OfMean):
    """μ − y·log μ, for counts y ≥ 0. It estimates the mean.

    The prediction is μ, or log μ with `link="log"`. `full` adds log Γ(y + 1).
    """

    link: Link = "identity"
    full: bool = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self.full, bool | np.bool_):
            raise ValueError(f"full must be True or False, not {self.full!r}")
        object.__setattr__(self, "full", bool(self.full))

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic(f"{'full_' if self.full else ''}poisson_{self.link}"),)

    def _needs(self) -> Mapping[int, str]:
        return {
            TARGET: "a target ≥ 0",
            PREDICTION: "a prediction ≥ 0, and > 0 wherever the target is",
        }


class Tweedie(_OfMean):
    """The unit deviance of a Tweedie distribution. It estimates the mean.

    `power` is ≤ 0 or ≥ 1: 0 is Gaussian, 1 Poisson, 2 Gamma and 3 inverse Gaussian. The prediction
    is μ, or log μ with `link="log"`.
    """

    power: float = 1.5
    link: Link = "identity"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        rule = "a finite number ≤ 0 or ≥ 1"
        set_number(self, "power", rule, lambda power: math.isfinite(power) and not 0 < power < 1)

    def _statistics(self) -> tuple[Statistic, ...]:
        if self.power == 0 and self.link == "identity":
            return (SQUARED,)
        return (Statistic(f"tweedie_{self.link}", (self.power,)),)

    def _needs(self) -> Mapping[int, str]:
        at_power = f"at power {self.power:g}"
        return {
            TARGET: f"a target {'>' if self.power >= 2 else '≥'} 0 {at_power}",
            PREDICTION: f"a prediction > 0 {at_power}"
            + (", or 0 where the target is 0" if self.power < 2 else ""),
        }


class _TwoParameter(Linked):
    """A loss whose link applies to a third argument, which sets the spread."""

    _kernel: ClassVar[str]

    @property
    def _third_form(self) -> str:
        logarithm = "the logarithm of " if self._parameters()["link"] == "log" else ""
        return logarithm + ("a variance" if self._third == "variance" else "a scale")

    def _statistics(self) -> tuple[Statistic, ...]:
        return (Statistic(f"{self._kernel}_{self._parameters()['link']}", self._constants()),)

    def _constants(self) -> tuple[float, ...]:
        return ()

    def _needs(self) -> Mapping[int, str]:
        return {THIRD: f"a {self._third} > 0"}


class GaussianNLL(_TwoParameter):
    """r²/2v + log(2πv)/2, called as `(y_true, mean, variance)`.

    With `link="log"` the third argument is log v.
    """

    link: Link = "identity"
    _kernel: ClassVar[str] = "gaussian"
    _third: ClassVar[str] = "variance"

    def _constants(self) -> tuple[float, ...]:
        return (math.log(math.tau) / 2,)


class LaplaceNLL(_TwoParameter):
    """|r|/b + log 2b, called as `(y_true, loc, scale)`.

    With `link="log"` the third argument is log b.
    """

    link: Link = "identity"
    _kernel: ClassVar[str] = "laplace"
    _third: ClassVar[str] = "scale"


class StudentTNLL(_TwoParameter):
    """−log of the t density with `df` degrees of freedom, called as `(y_true, loc, scale)`.

    With `link="log"` the third argument is the logarithm of the scale.
    """

    df: float = 4.0
    link: Link = "identity"
    _kernel: ClassVar[str] = "student_t"
    _third: ClassVar[str] = "scale"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        set_positive(self, "df")

    def _constants(self) -> tuple[float, ...]:
        return (self.df,)


class GaussianCRPS(_TwoParameter):
    """The continuous ranked probability score of a Gaussian, called as `(y_true, mean, std)`.

    With `link="log"` the third argument is the logarithm of the standard deviation.
    """

    link: Link = "identity"
    _kernel: ClassVar[str] = "gaussian_crps"
    _third: ClassVar[str] = "std"
