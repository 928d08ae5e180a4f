"""What the command prints: tables on standard output, progress on standard error."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

PROGRESS_SECONDS = 2.0


def with_progress(verb: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yields `items`, and on a long run says how far it has come."""
    last = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last >= PROGRESS_SECONDS:
            print(f"{verb} {done + 1} of {len(items)}", file=sys.stderr, flush=True)
            last = time.monotonic()
        yield item


def duration(seconds: float | None) -> str:
    """A time in the unit that suits it."""
    if seconds is None:
        return "-"
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e6:.1f} us"


def ratio(speedup: float | None) -> str:
    """A speed-up."""
    return "-" if speedup is None else f"{speedup:.1f}x"
