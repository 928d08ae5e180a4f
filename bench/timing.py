"""The stopwatch and the table that every benchmark shares."""

from fusedloss._cli._race.stopwatch import best_seconds

__all__ = ["Table", "best_seconds", "duration", "verdict"]


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def verdict(ratio: float, *, at_least: float | None = None, at_most: float | None = None) -> str:
    """A target, and whether `ratio` misses it."""
    if at_least is not None:
        return f"≥ {at_least:g}×" + ("" if ratio >= at_least else " missed")
    if at_most is not None:
        return f"≤ {at_most:g}×" + ("" if ratio <= at_most else " missed")
    return ""


class Table:
    """A Markdown table, printed row by row as the figures come in."""

    def __init__(self, *headers: str, first_width: int = 44) -> None:
        self._widths = [first_width, *(max(len(header), 13) for header in headers[1:])]
        print()
        self.row(*headers)
        self.row(*("-" * width for width in self._widths))

    def row(self, *cells: object) -> None:
        padded = (f"{cell!s:{width}}" for cell, width in zip(cells, self._widths, strict=True))
        print("| " + " | ".join(padded) + " |", flush=True)
