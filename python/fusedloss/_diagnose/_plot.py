"""The three panels of `Diagnosis.plot`."""

from itertools import pairwise

import numpy as np

from fusedloss._diagnose._amounts import Amounts
from fusedloss._diagnose._compare import Contest
from fusedloss._diagnose._lattice import dither
from fusedloss._diagnose._spread import Spread, block_edges
from fusedloss._inputs import Floats

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError('plot() needs Matplotlib: pip install ".[plot]"') from error

_DATA = "0.75"
_COLOURS = {
    "gaussian": "C0",
    "laplace": "C1",
    "huber": "C2",
    "student_t": "C3",
    "asymmetric": "C4",
    "poisson": "C5",
    "tweedie": "C6",
}
_MOST_DOTS = 4000
_SIMULATED = 200_000


def draw(contest: Contest, amounts: Amounts | None, title: str) -> Figure:
    """A pyplot figure, so that `pyplot.show()` and notebooks display it."""
    figure, axes = pyplot.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
    figure.suptitle(title)
    simulated = _simulate_counts(contest.spread, contest.count_unit) if contest.count_unit else None
    if amounts:
        simulated = _simulate_amounts(contest.spread, amounts)
    _draw_densities(axes[0], contest, simulated)
    _draw_quantiles(axes[1], contest, simulated)
    _draw_spread(axes[2], contest.spread)
    return figure


def _draw_densities(axes: Axes, contest: Contest, simulated: Floats | None) -> None:
    count = len(contest.standard)
    low, high = np.clip(np.quantile(contest.standard, [0.001, 0.999]), -15, 15)
    margin = 0.1 * (high - low) or 1.0
    edges = np.linspace(low - margin, high + margin, min(80, round(2 * count**0.5)))

    def histogram(values: Floats) -> Floats:
        heights: Floats = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
        return heights

    heights = histogram(contest.standard)
    axes.stairs(heights, edges, fill=True, color=_DATA, label="residuals")
    grid = np.linspace(edges[0], edges[-1], 600)
    curves = {name: (grid, model.density(grid)) for name, model in contest.models.items()}
    if simulated is not None:
        curves[contest.winner] = (edges[:-1] + edges[1:]) / 2, histogram(simulated)
    for name, curve in curves.items():
        width = 2.5 if name == contest.winner else 0.9
        axes.plot(*curve, color=_COLOURS[name], linewidth=width, label=name, zorder=2 + width)
    axes.set_ylim(heights[heights > 0].min() / 2, heights.max() * 3)
    axes.set(title="Residuals and fitted densities", yscale="log", ylabel="density")
    axes.set_xlabel("y_pred − y_true, standardised")
    axes.legend(fontsize="small", loc="best")


def _draw_quantiles(axes: Axes, contest: Contest, simulated: Floats | None) -> None:
    count = len(contest.standard)
    # Evenly spaced log-odds show the tails point by point and thin the middle.
    odds = np.geomspace(1 / (2 * count), 2 * count, 300)
    ranks = np.unique((count * odds / (1 + odds)).astype(np.intp))
    ranks = ranks[(ranks >= count // 2000) & (ranks < count - count // 2000)]
    levels, observed = (ranks + 0.5) / count, contest.standard[ranks]
    axes.axline((0, 0), slope=1, color=_DATA)
    for name in dict.fromkeys(["gaussian", contest.winner]):
        if name == contest.winner and simulated is not None:
            expected = np.quantile(simulated, levels)
        else:
            expected = np.interp(levels, *contest.models[name].distribution()[::-1])
        size = 4 if name == contest.winner else 2
        axes.plot(expected, observed, "o", markersize=size, color=_COLOURS[name], label=name)
    axes.set(title="Q-Q plot", xlabel="quantile of the model", ylabel="quantile of the residuals")
    axes.legend(fontsize="small", loc="upper left")


def _draw_spread(axes: Axes, spread: Spread) -> None:
    size = np.abs(spread.residual - spread.centre)
    shown = slice(None, None, 1 + len(size) // _MOST_DOTS)
    axes.plot(spread.prediction[shown], size[shown], ".", markersize=2, color=_DATA)
    blocks = [slice(*ends) for ends in pairwise(block_edges(spread.prediction))]
    middles = [np.median(spread.prediction[block]) for block in blocks]
    for level, label, colour in (0.9, "90th percentile", "C9"), (0.5, "median", "k"):
        heights = [np.quantile(size[block], level) for block in blocks]
        axes.plot(middles, heights, "o-", markersize=3, color=colour, label=label)
    axes.set_ylim(0, 1.2 * np.quantile(size, 0.99) or None)
    axes.set(title="Spread against prediction", xlabel="y_pred", ylabel="|residual − its centre|")
    axes.legend(fontsize="small", loc="upper left")


def _simulate_counts(spread: Spread, unit: float) -> Floats:
    """Residuals of true Poisson counts: they have no one density, as the rate differs by row."""
    rng = np.random.default_rng(0)
    repeats = 1 + _SIMULATED // len(spread.prediction)
    rates = np.tile(np.maximum(spread.prediction, 0) / unit, repeats)
    residuals = dither(unit * (rates - rng.poisson(rates)), unit).reshape(repeats, -1)
    return np.concatenate([spread.standardise(each) for each in residuals])


def _simulate_amounts(spread: Spread, amounts: Amounts) -> Floats:
    rng = np.random.default_rng(0)
    repeats = 1 + _SIMULATED // len(spread.prediction)
    draws = (spread.prediction - amounts.simulate(spread.prediction, rng) for _ in range(repeats))
    return np.concatenate([spread.standardise(each * np.sqrt(amounts.exposure)) for each in draws])
