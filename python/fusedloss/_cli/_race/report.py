"""Timings as a table and as a plot."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from fusedloss._cli._losses import Record
from fusedloss._cli._output import duration, ratio
from fusedloss.reference._table import aligned

_MARKERS = "osD^v<>"
_RATES = ("bytes_per_second", "limit_bytes_per_second")


def table(timings: Sequence[Record]) -> str:
    peers = any(timing["rival_seconds"].keys() - {"NumPy"} for timing in timings)
    header = ["loss", "call", "dtype", "size", "threads", "fusedloss", "GB/s", "limit"]
    rows = [[*header, "NumPy", "speed-up", *["fastest rival", "time", "speed-up"] * peers]]
    for timing in timings:
        rivals = timing["rival_seconds"]
        fastest = min(rivals, key=rivals.get, default="-")
        rows.append(
            [
                *(timing[key] for key in header[:3]),
                f"{timing['size']:,}",
                str(timing["threads"]),
                duration(timing["seconds"]),
                *(f"{timing[key] / 1e9:.1f}" for key in _RATES),
                duration(timing["numpy_seconds"]),
                ratio(timing["speedup"]),
                *[fastest, duration(rivals.get(fastest)), ratio(over(timing, rivals))] * peers,
            ]
        )
    limit = "The limit is the GB/s of a loop that only reads and writes the same bytes."
    return "\n\n".join([aligned(rows), "\n".join([limit, *gaps(timings)])])


def gaps(timings: Iterable[Record]) -> list[str]:
    """Why each "-" is there, and any rival is left out."""
    lines = []
    for timing in timings:
        if wrong := timing["wrong_rivals"]:
            lines.append(
                f"{timing['loss']} in {timing['dtype']}: the quick formula is far off in "
                f"{', '.join(wrong)}, so that is not timed."
            )
        elif timing["numpy_seconds"] is None:
            lines.append(f"{timing['loss']}: NumPy has no plain formula, or it needs SciPy.")
    return list(dict.fromkeys(lines))


def over(timing: Record, rivals: Iterable[str]) -> float | None:
    """Our speed-up over the fastest of these."""
    times = [timing["rival_seconds"][rival] for rival in rivals]
    return min(times) / timing["seconds"] if times else None


def libraries(timing: Record) -> list[str]:
    """The rivals but for the hand-written loops."""
    return [rival for rival in timing["rival_seconds"] if not rival.startswith("Numba")]


def plot(timings: Sequence[Record], path: Path) -> None:
    from matplotlib.figure import Figure

    panels: dict[str, Callable[[Record], Iterable[str]]] = {"the fastest library": libraries}
    if any(len(libraries(each)) < len(each["rival_seconds"]) for each in timings):
        panels["anything, Numba included"] = lambda timing: timing["rival_seconds"]
    losses = list(dict.fromkeys(timing["loss"] for timing in timings))
    sizes = sorted({timing["size"] for timing in timings})
    kinds = list(dict.fromkeys((timing["dtype"], timing["threads"]) for timing in timings))

    height = 1 + max(0.35 * len(losses), 0.22 * len(sizes) * len(kinds))
    figure = Figure(figsize=(3 + 4 * len(panels), height), layout="constrained")
    (axes,) = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)
    for panel, (title, rivals) in zip(axes, panels.items(), strict=True):
        for timing in timings:
            kind = kinds.index((timing["dtype"], timing["threads"]))
            panel.plot(
                over(timing, rivals(timing)) or math.nan,
                losses.index(timing["loss"]) + 0.56 * ((kind + 0.5) / len(kinds) - 0.5),
                _MARKERS[kind % len(_MARKERS)],
                color=f"C{sizes.index(timing['size'])}",
                markersize=5,
                label=f"{timing['size']:,} {timing['dtype']}, threads: {timing['threads']}",
            )
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", title=f"Speed-up over {title}")
        panel.xaxis.set_major_formatter("{x:g}×")
        panel.xaxis.set_minor_formatter(_at_two_and_five)
        panel.grid(alpha=0.3)
    axes[0].set_yticks(range(len(losses)), labels=losses)
    axes[0].invert_yaxis()
    handles, labels = axes[0].get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside right center")
    figure.savefig(path, dpi=110)


def _at_two_and_five(x: float, position: int) -> str:
    return f"{x:g}×" if f"{x:e}"[0] in "25" else ""
