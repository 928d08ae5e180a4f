"""Whole negative log-likelihoods of a mean and a dispersion, for counts and amounts."""

from typing import ClassVar, Literal

from fusedloss._engine._description import (
    Argument,
    Description,
    Estimate,
    Link,
    Pooling,
    Statistic,
    magnitude,
)
from fusedloss._losses.parameters import _Linked


class _Dispersed(_Linked):
    """A loss whose link applies to both of its predicted arguments."""

    _takes: ClassVar[Literal["dispersion"]]

    def _of(self, statistic: Statistic, target: str, mean: str, dispersion: str) -> Description:
        """From the three domains in words. The link completes the kernel's name."""
        link = self._parameters()["link"]
        return Description(
            name=type(self).__name__,
            pooling=Pooling(statistic._replace(kernel=f"{statistic.kernel}_{link}")),
            target=Argument("y_true", target, 0),
            predicted=(
                Argument("y_pred", mean, 0, link),
                # αμ² is a variance in both, so α has no unit.
                Argument("dispersion", dispersion, 0, link, "a dispersion", power=0),
            ),
            estimates=Estimate("mean_and_dispersion"),
            curvature="logarithm",
            accuracy="digits",
            rounds_exponential=link == "log",
        )


class NegativeBinomialNLL(_Dispersed):
    """−log of the negative binomial probability, called as `(y_true, y_pred, dispersion)`.

    It is for counts y ≥ 0 with mean μ and variance μ + αμ², where α is the dispersion. At α = 0 it
    is `Poisson(full=True)`.

    Args:
        link: "identity" if the two arguments are μ and α, or "log" if they are their logarithms.

    Examples:
        >>> round(fl.NegativeBinomialNLL()([0, 3], [1.0, 3.0], dispersion=1.0), 4)
        1.4712
        >>> np.round(fl.NegativeBinomialNLL().best_constant([0, 0, 1, 2, 12]), 4).tolist()
        [3.0, 2.4642]
    """

    link: Link = "identity"

    def _describe(self) -> Description:
        mean = "a prediction ≥ 0, and > 0 wherever the target is"
        return self._of(magnitude("negative_binomial"), "a target ≥ 0", mean, "a dispersion ≥ 0")


class GammaNLL(_Dispersed):
    """−log of the Gamma density, called as `(y_true, y_pred, dispersion)`.

    It is for amounts y > 0 with mean μ and variance αμ², where α is the dispersion, or 1/shape.

    Args:
        link: "identity" if the two arguments are μ and α, or "log" if they are their logarithms.

    Examples:
        >>> round(fl.GammaNLL()([1, 6], [1.0, 3.0], dispersion=1.0), 4)
        2.0493
    """

    link: Link = "identity"

    def _describe(self) -> Description:
        return self._of(Statistic("gamma"), "a target > 0", "a prediction > 0", "a dispersion > 0")
