"""Time value and gradient beside NumPy, PyTorch, JAX, scikit-learn and hand-written Numba loops.

The libraries are NumPy, eager PyTorch, `torch.compile`, `jax.jit`, `torch.nn.functional` and
scikit-learn's loss module. "Anything" adds serial and parallel Numba loops with `fastmath`. The
memory limit is a loop that only moves the same bytes into buffers that it reuses. A run takes
several minutes.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import fusedloss as fl
from contestants import aligned, built_in, memory_limit, same_result
from formulas import CATALOGUE, CORE, POOLED, WITH_SCALE
from fusedloss import _core
from timing import Table, best_seconds, duration, verdict

LOSSES = CORE | CATALOGUE | POOLED
PAST_EVERY_CACHE = 2**24


class Cell(NamedTuple):
    loss: str
    dtype: str
    size: int
    seconds: float
    library: str
    over_library: float
    over_any: float
    of_limit: float | None
    avx2_seconds: float | None


def make_arrays(name: str, dtype: str, size: int) -> list[Any]:
    rng = np.random.default_rng(size)
    target = rng.lognormal(0.5, 0.6, size)
    columns = [target, target * rng.lognormal(0, 0.5, size)]
    if name == "poisson":
        columns[1] = np.log(columns[1])
    if name in WITH_SCALE:
        columns.append(rng.uniform(0.5, 2, size))
    return [aligned(column, dtype) for column in columns]


def check_agreement(ours: Any, theirs: Any, who: str) -> None:
    """By the gradient where there is one, since a peer's long float32 sum can lose every digit."""
    if isinstance(ours, tuple):
        grad = ours[1][0] if isinstance(ours[1], tuple) else ours[1]
        agrees = np.abs(np.asarray(theirs[1]) - grad).mean() < 1e-2 * np.abs(grad).mean()
    else:
        agrees = math.isclose(theirs[0], ours, rel_tol=0.01)
    if not agrees:
        raise SystemExit(f"{who} computes something else")


def race(name: str, dtype: str, size: int) -> Cell:
    arrays, loss = make_arrays(name, dtype, size), LOSSES[name]
    is_score = isinstance(loss, fl.R2 | fl.ExplainedVariance | fl.MaxError | fl.Bias)
    ours = partial(loss if is_score else loss.value_and_grad, *arrays)
    peers = same_result(name, arrays)
    for who, call in peers.items():
        check_agreement(ours(), call(), f"{who} on {name}")
    calls = {"fusedloss": ours} | peers | built_in(name, arrays)
    if size >= PAST_EVERY_CACHE and name not in POOLED:
        calls["limit"] = memory_limit(arrays)
    times = best_seconds(calls, rounds=2)
    seconds, limit = times.pop("fusedloss"), times.pop("limit", None)
    library = min((who for who in times if not who.startswith("Numba")), key=times.__getitem__)
    ratios = times[library] / seconds, min(times.values()) / seconds
    return Cell(
        name, dtype, size, seconds, library, *ratios, limit and limit / seconds, on_avx2(ours)
    )


def on_avx2(call: Callable[[], object]) -> float | None:
    """Our time on the set that most laptops have, if this machine is using a wider one."""
    if fl.info()["isa"] != "avx512":
        return None
    _core.use_isa("avx2")
    seconds = best_seconds({"": call}, rounds=2)[""]
    _core.use_isa("avx512")
    return seconds


def summarise(cells: list[Cell]) -> None:
    core = all(cell.loss in CORE for cell in cells)
    table = Table("Against", "Geometric mean", "Target", "Worst cell", "Target")
    large = [cell for cell in cells if cell.of_limit]
    narrow = [c.over_library * c.seconds / c.avx2_seconds for c in cells if c.avx2_seconds]
    for against, ratios, mean_target, worst_target in (
        ("the fastest library", [cell.over_library for cell in cells], 6 if core else None, 2),
        (
            "the fastest of anything",
            [cell.over_any for cell in cells],
            *((2, 0.95) if core else (None, None)),
        ),
        ("the memory limit", [c.of_limit for c in large if c.loss != "logcosh"], 0.9, 0.8),
        (
            "the memory limit, log-cosh",
            [c.of_limit for c in large if c.loss == "logcosh"],
            None,
            0.5,
        ),
        ("the fastest library, with us held to AVX2", narrow, None, None),
    ):
        if ratios:
            mean, worst = statistics.geometric_mean(ratios), min(ratios)
            table.row(
                against,
                f"{mean:.2f}×",
                verdict(mean, at_least=mean_target),
                f"{worst:.2f}×",
                verdict(worst, at_least=worst_target),
            )


def plot(cells: list[Cell], path: Path) -> None:
    names = list(dict.fromkeys(cell.loss for cell in cells))
    sizes = sorted({cell.size for cell in cells})
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    titles = ("over the fastest library", "over anything, Numba included")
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

    table = Table(
        "Loss",
        "Elements",
        "Time",
        "On AVX2",
        "Fastest library",
        "Over it",
        "Over any",
        "Of the limit",
    )
    cells = []
    for name in CATALOGUE | POOLED if options.catalogue else options.losses:
        for dtype in options.dtypes:
            for size in options.sizes:
                cells.append(cell := race(name, dtype, size))
                table.row(
                    f"{name} {dtype}",
                    f"{size:,}",
                    duration(cell.seconds),
                    duration(cell.avx2_seconds) if cell.avx2_seconds else "",
                    cell.library,
                    f"{cell.over_library:.2f}×",
                    f"{cell.over_any:.2f}×",
                    f"{cell.of_limit:.0%}" if cell.of_limit else "",
                )
    summarise(cells)
    if options.plot:
        plot(cells, options.plot)


if __name__ == "__main__":
    main()
