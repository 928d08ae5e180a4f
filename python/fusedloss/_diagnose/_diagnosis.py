"""What `diagnose` returns, and its report."""

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fusedloss._diagnose._amounts import Amounts
from fusedloss._diagnose._compare import Contest
from fusedloss._engine._public import Public
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MSE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DESCRIPTIONS = {
    "gaussian": "a bell with light tails",
    "laplace": "a sharp peak with exponential tails",
    "huber": "a Gaussian core with exponential tails",
    "student_t": "heavy tails",
    "asymmetric": "skewed",
    "poisson": "counts whose variance equals their mean",
    "tweedie": "counts or amounts whose variance grows as a power of their mean",
}
_OF_MEANS = ("poisson", "tweedie")


@dataclass(frozen=True, eq=False)
class Diagnosis(metaclass=Public):
    """The noise in a model's residuals and the loss that matches it. Print it for a report.

    Attributes:
        noise: "gaussian", "laplace", "huber", "student_t", "asymmetric", "poisson" or "tweedie".
        loss: The matching loss, set up in the target's units and called as `(y_true, y_pred)`.
        statistic: What a model trained on `loss` estimates, in words.
        heteroscedastic: Whether the spread changes with the prediction.
        bias: The mean of `y_pred - y_true`.
        outlier_share: The share of residuals more than 3 robust standard deviations from the
            centre, both taken at their prediction. Gaussian noise has 0.0027.
        log_likelihoods: The mean log-likelihood of each candidate; higher is better. "tweedie"
            specifies only a variance, so it has none.
        count: The number of residuals.
        dispersion: For a target of counts, the variance as a multiple of Poisson's; else None.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> y_pred = rng.uniform(-5, 5, 2000)
        >>> found = fl.diagnose(y_pred + rng.normal(size=2000), y_pred)
        >>> found.statistic, found.heteroscedastic, found.count
        ('the mean', False, 2000)
    """

    noise: str
    loss: Loss
    statistic: str
    heteroscedastic: bool
    bias: float
    outlier_share: float
    log_likelihoods: dict[str, float] = field(repr=False)
    count: int
    dispersion: float | None = field(repr=False)
    _contest: Contest = field(repr=False)
    _amounts: Amounts | None = field(default=None, repr=False)
    _impossible: int = field(default=0, repr=False)

    @functools.cached_property
    def fits(self) -> bool:
        """False when no candidate describes the residuals. `noise` is then only the nearest."""
        return self.noise in _OF_MEANS or self._contest.fits()

    def __str__(self) -> str:
        fitted = len(self._contest.spread.residual)
        sampled = f" (fitted on a sample of {fitted:,})" if fitted < self.count else ""
        drifts = self._contest.spread.drifts and self.noise not in _OF_MEANS
        drift = "; the residuals' centre moves with the prediction" if drifts else ""
        rows = [
            ("noise", f"{self.noise}: {self._describe_noise()}"),
            ("loss", f"{self.loss!r}, which estimates {self.statistic}"),
            ("bias", f"{self.bias:+.3g} (mean of y_pred - y_true){drift}"),
            ("outliers", f"{self.outlier_share:.2%} beyond 3 robust sigmas (Gaussian: 0.27%)"),
            ("spread", self._describe_spread()),
            ("others", self._describe_others()),
            *(("note", note) for note in self._notes()),
        ]
        lines = (f"  {label:<9} {text}" for label, text in rows)
        return "\n".join([f"Diagnosis of {self.count:,} residuals{sampled}", *lines])

    def plot(self) -> "Figure":
        """The residuals against the fitted densities, a Q-Q plot, and spread against prediction.

        Needs Matplotlib: `pip install ".[plot]"`.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> rng = np.random.default_rng(0)
            >>> y_pred = rng.uniform(-5, 5, 2000)
            >>> found = fl.diagnose(y_pred + rng.normal(size=2000), y_pred)
            >>> found.plot().savefig("residuals.png")
        """
        from fusedloss._diagnose._plot import draw

        return draw(self._contest, self._amounts, f"{self.noise} noise: {self.loss!r}")

    def _describe_noise(self) -> str:
        if not self.fits:
            return "only the nearest, as no candidate describes these residuals: see plot()"
        if self._amounts:
            return f"{_DESCRIPTIONS[self.noise]}, {self._amounts.power:g}"
        description = _DESCRIPTIONS[self.noise]
        model = self._contest.models.get(self.noise)
        if model and self.noise == "student_t":
            return f"{description}, {model.shape:.2g} degrees of freedom"
        if model and self.noise == "asymmetric":
            side = "above" if model.above < 0.5 else "below"
            return f"{description}, with the target's long tail {side} the prediction"
        return description

    def _describe_spread(self) -> str:
        if not self.heteroscedastic:
            return "no sign that it changes with the prediction"
        if self.noise in _OF_MEANS:
            return "changes with the prediction, as the loss expects"
        return "changes with the prediction: weight the rows, or predict a scale or quantiles too"

    def _describe_others(self) -> str:
        if self._amounts:
            return "set aside, as they ignore the floor at 0 and most would miss the mean"
        chosen = self.log_likelihoods[self.noise]
        ranked = sorted(self.log_likelihoods.items(), key=lambda item: -item[1])
        listed = ", ".join(
            f"{name} {value - chosen:+.3f}" if chosen - value < 100 else f"{name} < -100"
            for name, value in ranked
            if name != self.noise
        )
        return f"{listed} (log-likelihood a point, against the choice)"

    def _notes(self) -> list[str]:
        notes = []
        if self.noise != "gaussian" and self.loss == MSE():
            notes.append("these look like amounts, but Tweedie refuses the few that are negative")
        elif self.noise == "asymmetric":
            notes.append("under skew the statistics differ: keep MSE() if you need the mean")
        if self.dispersion is not None and self.noise != "poisson":
            notes.append(
                f"the targets may be counts, with {self.dispersion:.3g} times Poisson's variance; "
                "Poisson() still estimates their mean"
            )
        if self._impossible and self.noise in _OF_MEANS:
            notes.append(
                f"the loss refuses {self._impossible:,} of the predictions, which are negative, or "
                '0 for a positive target: clip them, or train with link="log"'
            )
        return notes
