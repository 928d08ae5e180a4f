"""Refuses to pair rows by position when Dask doesn't promise their order.

A shuffle gives its rows in an order that changes with the run and with the query's optimisation.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dask.delayed import Delayed
from dask.optimization import cull
from dask.task_spec import Task

from fusedloss.dask._sources import is_lazy_array

# An array made from a frame keeps only the names of the frame's tasks.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle_p2p|hashjoinp2p|broadcastjoin")

_CURE = (
    "take all the arguments from the columns of one frame, or call persist() on the frame before "
    "you take them"
)


def ordered_by_index(
    by_row: Mapping[str, Any], chunks: Mapping[str, Sequence[Delayed]]
) -> set[str]:
    """The shuffled arguments that pair up if their index repeats no label. Refuses the others."""
    shuffles = {
        n: _shuffles(x, chunks[n]) if n in chunks else frozenset() for n, x in by_row.items()
    }
    if len(set(shuffles.values())) < 2:
        return set()
    # A merge numbers each partition's rows afresh, so equal indexes without a name prove nothing.
    indexes = [getattr(getattr(given, "_meta", given), "index", None) for given in by_row.values()]
    compared = all(any(getattr(index, "names", ())) for index in indexes)
    shuffled = [name for name in by_row if shuffles[name]]
    for name in shuffled:
        if not (compared or getattr(by_row[name], "known_divisions", False)):
            other = next(other for other in by_row if shuffles[other] != shuffles[name])
            raise ValueError(
                f"{name} comes from a merge, sort or shuffle that {other} doesn't share, and Dask "
                f"doesn't keep the order of its rows from one use to the next: {_CURE}"
            )
    return set(shuffled)


def refuse_ties(name: str, chunk: Any) -> None:
    if not chunk.index.is_unique:
        raise ValueError(
            f"{name} has been shuffled and its index repeats a label, so the order of those rows "
            f"is left to chance: {_CURE}"
        )


def _shuffles(given: Any, chunks: Sequence[Delayed]) -> frozenset[str]:
    """The names of the shuffles that decide the order of an argument's rows."""
    graph = chunks[0].dask
    # A frame's tasks are always listed, and listing an array's can be slow.
    listed = (layer for layer in graph.layers.values() if layer.is_materialized())
    names = {key[0] for layer in listed for key in layer if isinstance(key, tuple)}
    names = set(filter(_SHUFFLE.search, map(str, names)))
    if not names:
        return frozenset()
    tasks = dict(graph)

    def shuffles_under(ends: Sequence[Delayed]) -> set[Any]:
        needed, _ = cull(tasks, [end.key for end in ends])  # type: ignore[no-untyped-call]
        # What has been persisted keeps its name, but is no longer a task.
        return {k for k in needed if k[0] in names and isinstance(tasks[k], Task | tuple)}

    # A total or a lookup table serves every partition alike, and so doesn't order their rows.
    # An array's chunks may have been joined and cut again, which looks the same.
    shared = set()
    if len(chunks) > 1 and not is_lazy_array(given):
        shared = shuffles_under(chunks[:1]) & shuffles_under(chunks[-1:])
    return frozenset(key[0] for key in shuffles_under(chunks) - shared)
