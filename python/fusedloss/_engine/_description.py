"""All that anything else knows of a loss, as plain data."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from fusedloss import _core

Link: TypeAlias = Literal["identity", "log"]

MOST_PREDICTED = _core.MOST_PREDICTED
# A formula reads an argument as it comes, and so agrees with any other loss about it.
ANY_MEANING = "anything"


class Program(NamedTuple):
    """A formula and its derivatives, in the operations of csrc/losses/operations.hpp.

    A step is an operation's name, and then the numbers of earlier steps or a constant as text. The
    target and the predicted arguments come first. `results` number the value, and then the
    gradient and the Hessian by each predicted argument in turn.
    """

    steps: tuple[tuple[str | int, ...], ...]
    results: tuple[int, ...]


class Statistic(NamedTuple):
    """A kernel, and how its elements combine. Losses that need equal statistics share the sum.

    `levels` has one level for each head, if the kernel has heads. `bounds` hold every element.
    A "covariance" is with the target, and a "count" is of the elements with the highest value.
    A user's formula has a `program`, and a sum has `terms`, each with its factor.
    """

    kernel: str
    parameters: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    reducer: Literal["total", "largest", "variance", "covariance", "count"] = "total"
    bounds: tuple[float, float] = (-math.inf, math.inf)
    program: Program | None = None
    terms: tuple[tuple[float, "Statistic"], ...] = ()


def magnitude(
    kernel: str, *parameters: float, levels: tuple[float, ...] = (), most: float = math.inf
) -> Statistic:
    """The total of a kernel that is never negative."""
    return Statistic(kernel, parameters, levels, bounds=(0, most))


class Pooling(NamedTuple):
    """The value is offset + factor·q, or offset + factor·√q with `root`.

    q is the mean, maximum or variance `above`, over that `below` if there is one. The extension
    has the one implementation of this rule and of its derivatives.
    """

    above: Statistic
    below: Statistic | None = None
    root: bool = False
    factor: float = 1.0
    offset: float = 0.0
    # Where this one is infinite, so is `above`, although infinite terms leave a variance NaN.
    witness: Statistic | None = None
    # With `axis=None`, the columns are scored apart and then averaged.
    by_column: bool = False
    # What it means that `below` is 0.
    undefined: str = "its denominator is 0"
    # With a second denominator the value is a correlation, above/√(below·beside).
    beside: Statistic | None = None
    undefined_beside: str = ""

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        """In the order in which they are stored."""
        listed = (self.above, self.below, self.witness, self.beside)
        return tuple(each for each in listed if each is not None)

    @property
    def denominators(self) -> dict[Statistic, str]:
        """Each with what it means that it is 0."""
        listed = {self.below: self.undefined, self.beside: self.undefined_beside}
        return {each: why for each, why in listed.items() if each is not None}

    @property
    def is_elementwise(self) -> bool:
        """Whether the value is a plain mean, which then has a sum and elements too."""
        return self == Pooling(self.above) and self.above.reducer == "total"


class Argument(NamedTuple):
    """The target, or one of the arguments that a model predicts for it."""

    name: str
    # The domain in words, if it is not all the real numbers, and its lower edge before any link.
    needs: str = "a value inside its domain"
    lowest: float = -math.inf
    link: Link = "identity"
    # Losses that are evaluated together must agree on this and on the link.
    meaning: str = "a value"
    # Its unit is the target's to this power, or is unknown.
    power: int | None = 1


TARGET = Argument("y_true")
PREDICTION = Argument("y_pred")


class Members(NamedTuple):
    """A prediction's last axis that is scored as one: two ends, or `fewest` members or more."""

    kind: Literal["interval", "ensemble"]
    fewest: int


@dataclass(frozen=True, kw_only=True)
class Measure:
    """What the engine needs to read a call's arguments and to compute a value from them."""

    name: str
    pooling: Pooling
    target: Argument = TARGET
    predicted: tuple[Argument, ...] = (PREDICTION,)
    # An element's loss also reads the neighbouring heads.
    ties_heads: bool = False
    # A target then has one value, so axes and weights are the target's.
    members: Members | None = None
    # It reads the prediction as the others do, whatever its last axis holds.
    follows_others: bool = False
    # What a NaN from present inputs says of the loss.
    nan_means: str = "has no limit"

    @property
    def levels(self) -> tuple[float, ...]:
        return self.pooling.above.levels

    @property
    def heads(self) -> int | None:
        """The length of the prediction's extra last axis, if it has one."""
        return len(self.levels) or None

    @property
    def last_axis(self) -> tuple[int, ...]:
        """What the prediction's shape has beyond the target's: heads, or the fewest members."""
        length = self.members.fewest if self.members else self.heads
        return (length,) if length else ()

    def beside_heads(self, heads: int | None) -> "Measure":
        """One that `follows_others` has a kernel that is told each head's number, as a level."""
        if not (heads and self.follows_others) or self.heads:
            return self
        own = self.pooling.above
        numbered = own._replace(kernel=f"{own.kernel}_heads", levels=tuple(range(-heads, 0))[::-1])
        return replace(self, pooling=self.pooling._replace(above=numbered))


class Estimate(NamedTuple):
    """The statistic of the target that minimises a loss, before any link.

    A "quantile" has its levels as `parameters`, a "relative_median" its least divisor, and a
    "median_of_edges" the distance to them. A "distribution" is no one constant. The last three
    have no formula, and are searched for.
    A "centre" lies among the targets, and a second argument is then its scale. A "minimum" assumes
    nothing about what the arguments mean, or about their domains.
    """

    statistic: Literal[
        "mean",
        "log_mean",
        "median",
        "quantile",
        "relative_median",
        "median_of_edges",
        "mean_and_variance",
        "median_and_deviation",
        "distribution",
        "mean_and_dispersion",
        "centre",
        "minimum",
    ]
    parameters: tuple[float, ...] = ()


# How the loss bends in its first predicted argument, which sets a booster's steps:
#   quadratic   a parabola on each side, so that Newton's step is right
#   smooth      curved everywhere, but not evenly
#   robust      curved near a perfect fit, and straight or flat far from it
#   kinked      straight on either side of a corner
#   logarithm   a likelihood of a positive mean, trained under the log link
#   measured    any of these, in every argument: a formula or a sum, whose slopes must be probed
Curvature: TypeAlias = Literal["quadratic", "smooth", "robust", "kinked", "logarithm", "measured"]


@dataclass(frozen=True, kw_only=True)
class Description(Measure):
    """A loss, or a score, which has no gradient and so has None for the first two."""

    estimates: Estimate | None
    # No default: a wrong one trains a model to a constant, with no error.
    curvature: Curvature | None
    # Moving the target and the first predicted argument alike leaves the value as it is.
    of_residual: bool = False
    # Elements are within a few ULP, or keep a number of digits.
    accuracy: Literal["ulp", "digits"] = "ulp"
    # Its accuracy is relative to the exponential of a logarithm as float64 rounds it.
    rounds_exponential: bool = False
    # It is twice a negative log-likelihood, less that of a perfect fit.
    is_deviance: bool = False
    # The naive forecast's error that scales it in a backtest: "MAE" if it is in the target's unit.
    scaled_by: Literal["MAE", "MSE", "RMSE"] | None = None
    # For a loss with members, what to give a model that fits each column as a head.
    instead: str = "Pinball, with a level for each column"
    best: Literal["lowest", "highest", "zero"] = "lowest"

    def __post_init__(self) -> None:
        if (self.estimates is None) != (self.curvature is None):
            raise TypeError(f"{self.name} needs both `estimates` and `curvature`, or neither")

    @property
    def differentiable(self) -> bool:
        return self.curvature is not None

    @property
    def mean_only(self) -> bool:
        """Whether "mean" is its only reduction."""
        return not (self.differentiable and self.pooling.is_elementwise)
