"""The candidate noise densities, fitted by maximum likelihood on the library's own kernels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusedloss._inputs import Floats
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MAE, Cauchy, HalfSquaredError, Huber
from fusedloss._numerics._simplex import minimise

_NODES = 400
_TOLERANCE = 3e-6  # In log-likelihood a point: far below a near tie.
_LEAST_SIDE = 0.02  # Noise with a hard edge would otherwise ask for the sample's minimum.
_DF_RANGE = (0.5, 200.0)
_DELTA_RANGE = (0.05, 5.0)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Model:
    """A symmetric density whose sides may be stretched to put the share `above` past its mode."""

    noise: str
    parameters: int
    family: str
    location: float
    scale: float
    shape: float = math.nan  # Huber's delta in scales, or Student's degrees of freedom.
    above: float = 0.5

    def cost(self, residual: Floats, **keywords: Any) -> Any:
        """The negative log density, reduced as the keywords of a loss say."""
        folded = (residual - self.location) / self.scale
        if self.above != 0.5:
            folded *= np.where(folded > 0, 0.5 / self.above, 0.5 / (1 - self.above))
        loss, factor, area = self._as_loss()
        unscaled = loss(folded, np.zeros(folded.shape), **keywords)
        return factor * unscaled + math.log(area * self.scale)

    def density(self, residual: Floats) -> Floats:
        density: Floats = np.exp(-self.cost(residual, reduction="none"))
        return density

    def distribution(self) -> tuple[Floats, Floats]:
        """A grid that reaches far into any tail, and the probability below each of its points."""
        edges = self.location + self.scale * np.sinh(np.linspace(-25, 25, 2001)) / 50
        mass = self.density((edges[:-1] + edges[1:]) / 2) * np.diff(edges)
        return edges[1:], np.cumsum(mass) / mass.sum()

    def _as_loss(self) -> tuple[Loss, float, float]:
        """At scale 1, the density is exp(−factor · loss) / area."""
        if self.family == "gaussian":
            return HalfSquaredError(), 1.0, _ROOT_TWO_PI
        if self.family == "laplace":
            return MAE(), 1.0, 2.0
        if self.family == "huber":
            delta = self.shape
            core = _ROOT_TWO_PI * math.erf(delta / math.sqrt(2))
            return Huber(delta), 1.0, core + 2 * math.exp(-(delta**2) / 2) / delta
        df = self.shape
        area = math.sqrt(df * math.pi) * math.exp(math.lgamma(df / 2) - math.lgamma((df + 1) / 2))
        return Cauchy(math.sqrt(df)), (df + 1) / df, area


def fit_models(ordered: Floats) -> list[Model]:
    """Every candidate, for sorted residuals whose typical size is about 1."""
    middle = float(ordered[len(ordered) // 2])
    skewed = _fit_asymmetric_laplace(ordered)
    models = [
        Model("gaussian", 2, "gaussian", float(ordered.mean()), float(ordered.std())),
        Model("laplace", 2, "laplace", middle, float(np.abs(ordered - middle).mean())),
        skewed,
    ]
    # With a third of the residuals on one value, a narrow enough peak has any likelihood at all.
    third = len(ordered) // 3
    if (ordered[third:] == ordered[:-third]).any():
        return models

    nodes, counts = _summarise(ordered)

    def fit(noise: str, family: str, limits: tuple[float, float], *start: float) -> Model:
        def model(location: float, log_scale: float, log_shape: float, odds: float = 0) -> Model:
            scale = math.exp(_clip(log_scale, -100, 300))
            shape = math.exp(_clip(log_shape, *map(math.log, limits)))
            above = _clip((1 + math.tanh(odds)) / 2, _LEAST_SIDE, 1 - _LEAST_SIDE)
            return Model(noise, len(start), family, location, scale, shape, above)

        def cost(*parameters: float) -> Any:
            return model(*parameters).cost(nodes, sample_weight=counts)

        return model(*minimise(cost, start, _TOLERANCE).tolist())

    odds = math.atanh(2 * skewed.above - 1)
    return [
        *models,
        fit("huber", "huber", _DELTA_RANGE, middle, 0, 0),
        fit("student_t", "student_t", _DF_RANGE, middle, 0, 2),
        # Laplace sides alone would lose to a symmetric model on mild skew and on very long tails.
        fit("asymmetric", "student_t", _DF_RANGE, skewed.location, 0, 2, odds),
    ]


def _fit_asymmetric_laplace(ordered: Floats) -> Model:
    """Try every residual as the mode; the best scale and skew for it have closed forms."""
    count = len(ordered)
    gaps, before = np.diff(ordered) / count, np.arange(1, count)
    root_below = np.sqrt(np.concatenate([[0], np.cumsum(gaps * before)]))
    root_above = np.sqrt(np.concatenate([[0], np.cumsum(gaps[::-1] * before)]))[::-1]
    margin = int(_LEAST_SIDE * count)
    mode = margin + int((root_below + root_above)[margin : count - margin].argmin())
    low, high = float(root_below[mode]), float(root_above[mode])
    above = _clip(high / (low + high), _LEAST_SIDE, 1 - _LEAST_SIDE)
    scale = (low**2 / (1 - above) + high**2 / above) / 2
    return Model("asymmetric", 3, "laplace", float(ordered[mode]), scale, above=above)


def _summarise(ordered: Floats) -> tuple[Floats, Floats]:
    """Means and sizes of runs of neighbours, single points in the tails: enough to fit on."""
    shares = (1 - np.cos(np.linspace(0, np.pi, _NODES + 1))) / 2
    edges = np.unique(np.rint(shares * len(ordered)).astype(np.intp))
    counts = np.diff(edges).astype(np.float64)
    return np.add.reduceat(ordered, edges[:-1]) / counts, counts


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
