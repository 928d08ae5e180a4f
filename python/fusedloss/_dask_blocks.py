"""Cuts Dask collections, and any arrays in memory beside them, into blocks of the same rows."""

# Dask's constructors have no annotations.
# mypy: allow-untyped-calls

import bisect
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.array import Array
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from fusedloss._runtime import single_threaded


class Block(NamedTuple):
    """Some rows of each argument: a `cut` of a chunk in the graph, or a value at hand."""

    number: int
    rows: range | None  # Unknown if the chunks were paired without their sizes.
    chunks: dict[str, Any]
    cuts: dict[str, slice]
    values: dict[str, Any]

    def run(self, work: Callable[..., Any], *chunks: Any) -> Any:
        """Call `work` with any leading arguments in `chunks`, and then the block's by name."""
        leading = len(chunks) - len(self.chunks)
        arguments = self.values | {
            name: _cut(chunk, self.cuts[name]) if name in self.cuts else chunk
            for name, chunk in zip(self.chunks, chunks[leading:], strict=True)
        }
        try:
            # Dask gives every core a task already.
            with single_threaded():
                return work(*chunks[:leading], **arguments)
        except (ValueError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(self._located(str(error))) from None

    def _located(self, message: str) -> str:
        if self.rows is not None:
            first = self.rows.start
            return re.sub(r"(?<=\w\[)\d+(?=[,\]])", lambda row: str(int(row[0]) + first), message)
        message += f" (in chunk {self.number}, counting from its first row)"
        if "has shape" in message or "different indexes" in message:
            message += (
                ". Chunks of unknown size are paired in order: to have them cut alike, use "
                "to_dask_array(lengths=True) or compute_chunk_sizes()"
            )
        return message


class Blocks:
    """The blocks of one call's arguments, and a graph of tasks on them."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        by_row = {name: _whole_rows(given) for name, given in arguments.items() if _has_rows(given)}
        common = {name: given for name, given in arguments.items() if name not in by_row}
        if not {"y_true", "y_pred"} <= by_row.keys():
            raise ValueError("y_true and y_pred must be arrays or series, with rows to cut along")
        lazy = _on_common_divisions({n: x for n, x in by_row.items() if _is_lazy(x)})
        chunks = {name: _chunks(given) for name, given in lazy.items()}
        scalars = {name: _chunks(given)[0] for name, given in common.items() if _is_lazy(given)}
        self._sources = [own[0] for own in chunks.values()] + list(scalars.values())
        self.scalars = common.keys()
        self._layers: dict[str, dict[Any, Any]] = {}

        unsized = all(name in lazy and _known_sizes(lazy[name]) is None for name in by_row)
        if unsized and len({len(own) for own in chunks.values()}) == 1:
            self.blocks = [
                Block(i, None, {name: own[i].key for name, own in chunks.items()}, {}, {})
                for i in range(len(chunks["y_pred"]))
            ]
        else:
            at_hand = {name: given for name, given in by_row.items() if name not in lazy}
            self.blocks = _aligned(chunks, _sizes(lazy, chunks), at_hand)
        for block in self.blocks:
            block.chunks.update({name: scalar.key for name, scalar in scalars.items()})
            block.values.update({n: given for n, given in common.items() if n not in scalars})

    def map(self, label: str, work: Callable[..., Any], *leading: Any) -> list[TaskRef]:
        """Add work(*leading, **the block's arguments) for each block."""
        calls = [(b.run, work, *leading, *map(TaskRef, b.chunks.values())) for b in self.blocks]
        return self.add(label, calls)

    def add(self, label: str, calls: Sequence[tuple[Any, ...]], axes: int = 1) -> list[TaskRef]:
        """Add a layer of calls, each a function and its arguments, keyed as chunks of an array."""
        name = f"fusedloss-{label}-{uuid4().hex}"
        keys: list[Any] = [(name, i, *[0] * axes)[: 1 + axes] for i in range(len(calls))]
        self._layers[name] = {key: Task(key, *call) for key, call in zip(keys, calls, strict=True)}
        return list(map(TaskRef, keys))

    def graph(self) -> HighLevelGraph:
        """Every task so far. Each layer may use the sources and the layers before it."""
        sources = HighLevelGraph.merge(*(source.dask for source in self._sources))
        dependencies = dict(sources.dependencies)
        usable = {layer for source in self._sources for layer in source.__dask_layers__()}
        for name in self._layers:
            dependencies[name] = set(usable)
            usable.add(name)
        return HighLevelGraph({**sources.layers, **self._layers}, dependencies)

    def delayed(self, label: str, *call: Any) -> Delayed:
        """One lazy call."""
        key: Any = self.add(label, [call])[0].key
        return Delayed(key, self.graph(), layer=key[0])

    def number(self, label: str, *call: Any) -> Array:
        """One lazy call that gives a float."""
        # Not a Delayed: `dask.compute` returns those out of order when arrays lie between them.
        key: Any = self.add(label, [call], axes=0)[0].key
        return Array(self.graph(), key[0], (), np.float64)

    def array(self, calls: Sequence[tuple[Any, ...]], columns: tuple[int, ...], dtype: Any) -> Any:
        """The array that has a call's result for each block's rows."""
        key: Any = self.add("gradient", calls, 1 + len(columns))[0].key
        rows = tuple(math.nan if block.rows is None else len(block.rows) for block in self.blocks)
        return Array(self.graph(), key[0], (rows, *((length,) for length in columns)), dtype)


def first_rows(given: Any) -> Any:
    """A row at most of an argument, which shows its type without computing anything."""
    return given._meta if _is_lazy(given) else _cut(given, slice(1))


def _aligned(
    chunks: dict[str, list[Delayed]], sizes: dict[str, Sequence[int]], at_hand: dict[str, Any]
) -> list[Block]:
    """Cuts wherever any argument is cut, so that a block is a view of one chunk of each."""
    edges = {name: [0, *itertools.accumulate(own)] for name, own in sizes.items()}
    edges |= {name: [0, len(given)] for name, given in at_hand.items()}
    total = edges["y_true"][-1]
    for name, own in edges.items():
        if own[-1] != total:
            raise ValueError(f"y_true has {total} rows and {name} has {own[-1]}: they must pair up")
    cuts = sorted(set(itertools.chain(*edges.values()))) if total else [0, 0]
    blocks = []
    for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
        values = {name: _cut(given, slice(start, stop)) for name, given in at_hand.items()}
        block = Block(number, range(start, stop), {}, {}, values)
        for name, parts in chunks.items():
            i = bisect.bisect_right(edges[name], start, hi=len(parts)) - 1
            block.chunks[name] = parts[i].key
            block.cuts[name] = slice(start - edges[name][i], stop - edges[name][i])
        blocks.append(block)
    return blocks


def _sizes(lazy: dict[str, Any], chunks: dict[str, list[Delayed]]) -> dict[str, Sequence[int]]:
    """Each chunk's rows. Those that Dask doesn't know are counted now."""
    known = {name: _known_sizes(given) for name, given in lazy.items()}
    wanted = {n: list(map(delayed(len), chunks[n])) for n in lazy if known[n] is None}
    counted = compute(wanted)[0] if wanted else {}
    return {name: own or counted[name] for name, own in known.items()}


def _known_sizes(given: Any) -> Sequence[int] | None:
    return given.chunks[0] if isinstance(given, Array) and not math.isnan(given.shape[0]) else None


def _on_common_divisions(lazy: dict[str, Any]) -> dict[str, Any]:
    """Series and frames whose partitions cover known ranges of the index can be recut lazily."""
    indexed = {name: x for name, x in lazy.items() if getattr(x, "known_divisions", False)}
    if len({x.divisions for x in indexed.values()}) < 2:
        return lazy
    edges = sorted({edge for x in indexed.values() for edge in x.divisions})
    edges = edges if len(edges) > 1 else edges * 2
    return lazy | {name: x.repartition(divisions=edges, force=True) for name, x in indexed.items()}


def _whole_rows(given: Any) -> Any:
    if not isinstance(given, Array) or math.prod(given.numblocks[1:]) == 1:
        return given
    # Joining the columns makes a chunk larger, so it may need fewer rows.
    rows = {} if _known_sizes(given) is None else {0: "auto"}
    return given.rechunk(rows | dict.fromkeys(range(1, given.ndim), -1))


def _chunks(given: Any) -> list[Delayed]:
    if isinstance(given, Delayed):
        return [given]
    # Optimised apart, two columns of a frame would each repeat its work, and might be recut.
    chunks = given.to_delayed(optimize_graph=False)
    if isinstance(chunks, Delayed):  # A scalar of dask.dataframe.
        return [chunks]
    return list(chunks.flat if isinstance(chunks, np.ndarray) else chunks)


def _is_lazy(given: Any) -> bool:
    return bool(is_dask_collection(given))


def _has_rows(given: Any) -> bool:
    if _is_lazy(given):
        return np.ndim(getattr(given, "_meta", 0)) > 0
    if hasattr(given, "shape"):
        return bool(given.shape)
    return hasattr(given, "__len__") and not isinstance(given, str)


def _cut(given: Any, rows: slice) -> Any:
    return getattr(given, "iloc", given)[rows]
