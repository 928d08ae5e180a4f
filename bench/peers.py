"""Time value and gradient beside NumPy, PyTorch, JAX, scikit-learn and hand-written Numba loops.

Needs the `bench` extra and a quiet machine. The default grid takes several minutes.
"""

import argparse
import math
import statistics
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import fusedloss as fl
from contestants import built_in, same_result
from formulas import CATALOGUE, CORE, POOLED, WITH_SCALE
from timing import Table, best_seconds, duration, verdict

LOSSES = CORE | CATALOGUE | POOLED


class Cell(NamedTuple):
    loss: str
    dtype: str
    size: int
    seconds: float
    library: str
    over_library: float
    over_any: float


def make_arrays(name: str, dtype: str, size: int) -> list[Any]:
    rng = np.random.default_rng(size)
    target = rng.lognormal(0.5, 0.6, size)
    columns = [target, target * rng.lognormal(0, 0.5, size)]
    if name == "poisson":
        columns[1] = np.log(columns[1])
    if name in WITH_SCALE:
        columns.append(rng.uniform(0.5, 2, size))
    return [column.astype(dtype) for column in columns]


def check_agreement(ours: Any, theirs: Any, who: str) -> None:
    """A peer's float32 sum can drift by several percent, so this only shows a like job."""
    value, *grads = ours if isinstance(ours, tuple) else (ours,)
    agrees = math.isclose(theirs[0], value, rel_tol=0.25)
    if grads:
        grad = grads[0][0] if isinstance(grads[0], tuple) else grads[0]
        agrees &= np.abs(np.asarray(theirs[1]) - grad).mean() < 1e-3 * np.abs(grad).mean()
    if not agrees:
        raise SystemExit(f"{who} computes something else")


def race(name: str, dtype: str, size: int) -> Cell:
    arrays, loss = make_arrays(name, dtype, size), LOSSES[name]
    is_score = isinstance(loss, fl.R2 | fl.ExplainedVariance | fl.MaxError | fl.Bias)
    ours = partial(loss if is_score else loss.value_and_grad, *arrays)
    peers = same_result(name, arrays)
    for who, call in peers.items():
        check_agreement(ours(), call(), f"{who} on {name}")
    times = best_seconds({"fusedloss": ours} | peers | built_in(name, arrays), rounds=2)
    seconds = times.pop("fusedloss")
    library = min((who for who in times if not who.startswith("Numba")), key=times.__getitem__)
    ratios = times[library] / seconds, min(times.values()) / seconds
    return Cell(name, dtype, size, seconds, library, *ratios)


def plot(cells: list[Cell], path: Path) -> None:
    names = list(dict.fromkeys(cell.loss for cell in cells))
    sizes = sorted({cell.size for cell in cells})
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    titles = ("over the fastest library", "over the fastest of anything, Numba included")
    for panel, title, field in zip(panels, titles, ("over_library", "over_any"), strict=True):
        for cell in cells:
            single = cell.dtype == "float32"
            panel.plot(
                getattr(cell, field),
                names.index(cell.loss) + (-0.14 if single else 0.14),
                "o" if single else "s",
                color=f"C{sizes.index(cell.size)}",
                markersize=5,
                label=f"{cell.size:,} {cell.dtype}" if cell.loss == names[0] else None,
            )
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", title=f"Speed-up {title}")
        panel.set_xticks([1, 2, 5, 10, 20, 50], labels=["1×", "2×", "5×", "10×", "20×", "50×"])
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(names)), labels=names)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--losses", nargs="+", choices=list(LOSSES), default=list(CORE))
    parser.add_argument("--catalogue", action="store_true", help="race the wider catalogue")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[2**10, 2**16, 2**20, 2**25])
    parser.add_argument("--plot", type=Path, help="also draw the ratios into this file")
    options = parser.parse_args()

    print(fl.info())
    table = Table("Loss", "dtype", "Elements", "Time", "Fastest library", "Over it", "Over any")
    cells = []
    for name in CATALOGUE | POOLED if options.catalogue else options.losses:
        for dtype in options.dtypes:
            for size in options.sizes:
                cells.append(cell := race(name, dtype, size))
                ratios = f"{cell.over_library:.2f}×", f"{cell.over_any:.2f}×"
                table.row(name, dtype, f"{size:,}", duration(cell.seconds), cell.library, *ratios)

    table = Table("Against", "Geometric mean", "Target", "Worst cell", "Target")
    for against, ratios, mean_target, worst_target in (
        ("the fastest library", [cell.over_library for cell in cells], 6, 2),
        ("the fastest of anything", [cell.over_any for cell in cells], 2, 0.95),
    ):
        mean, worst = statistics.geometric_mean(ratios), min(ratios)
        table.row(
            against,
            f"{mean:.2f}×",
            verdict(mean, at_least=mean_target),
            f"{worst:.2f}×",
            verdict(worst, at_least=worst_target),
        )
    if options.plot:
        plot(cells, options.plot)


if __name__ == "__main__":
    main()
