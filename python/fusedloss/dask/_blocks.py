"""Cuts Dask collections, and any arrays in memory beside them, into blocks of the same elements."""

# Dask's constructors have no annotations.
# mypy: allow-untyped-calls

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.array import Array
from dask.base import compute
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from fusedloss._engine._runtime import guarded, single_threaded
from fusedloss._inputs import InputError, as_input
from fusedloss.dask import _sources as sources
from fusedloss.dask._order import ordered_by_index, refuse_ties

# Where an argument's chunks start and end along each axis. None where it is not to be cut.
_Edges = list[list[int] | None]
# Where each axis of an argument has gone, if xarray's names have moved them.
_OwnAxes = Mapping[str, Sequence[int | None]]

_WEIGHT = "sample_weight"
_FAN_IN = 8


def entry_name(argument: str, key: object) -> str:
    return f"{argument}[{key!r}]"


def role_of(name: str) -> str:
    """The argument that an entry such as "y_pred['A']" belongs to."""
    return name.partition("[")[0]


class Piece(NamedTuple):
    """A part of each argument: a `cut` of a chunk in the graph, or a value at hand."""

    number: int | None  # The chunk's, if the chunks were paired without their sizes.
    chunks: dict[str, Any]
    cuts: dict[str, tuple[slice, ...]]
    values: dict[str, Any]
    origins: dict[str, tuple[int, ...]]
    shuffled: set[str]
    own_axes: _OwnAxes

    @guarded
    def run(self, work: Callable[..., Any], *chunks: Any) -> Any:
        """Call `work` with any leading arguments in `chunks`, and then the block's by name."""
        leading = len(chunks) - len(self.chunks)
        arguments = dict(self.values)
        for name, chunk in zip(self.chunks, chunks[leading:], strict=True):
            if name in self.shuffled:
                refuse_ties(name, chunk)
            arguments[name] = sources.cut(chunk, self.cuts[name]) if name in self.cuts else chunk
        try:
            # Dask gives every core a task already.
            with single_threaded():
                return work(*chunks[:leading], **arguments)
        except (ValueError, TypeError) as error:
            located = self._located(error)
        raise located

    def _located(self, error: Exception) -> Exception:
        if isinstance(error, InputError):
            error = error._moved(functools.partial(self._place_in_whole, error.model))
        if self.number is not None:
            error.add_note(
                f"This is in chunk {self.number}, counting from its first row. Chunks of unknown "
                "size are paired in order: take the arguments from one frame, or give arrays their "
                "sizes with compute_chunk_sizes()."
            )
        elif not isinstance(error, InputError):
            error.add_note(f"This is in the block that starts at row {self.origins['y_true'][0]}.")
        return error

    def _place_in_whole(
        self, model: str | None, argument: str, place: tuple[int, ...]
    ) -> tuple[int, ...]:
        # All the keys start at the same row, so any of them will do.
        names = [name for name in self.origins if role_of(name) == argument] or [argument]
        name = own if (own := entry_name(argument, model)) in names else names[0]
        origin = itertools.chain(self.origins.get(name, ()), itertools.repeat(0))
        place = tuple(map(operator.add, place, origin))
        own_axes = self.own_axes.get(name, range(len(place)))
        return tuple(0 if axis is None else place[axis] for axis in own_axes)


class Blocks:
    """The blocks of one call's arguments, in C order, and a graph of tasks on them.

    `down` has the blocks' lengths along the rows, and `across` along each other axis that is cut.
    With `heads`, the prediction's last axis stays whole.
    """

    def __init__(self, arguments: Mapping[str, Any], own_axes: _OwnAxes, *, heads: bool) -> None:
        by_row = {name: given for name, given in arguments.items() if sources.has_rows(given)}
        common = {name: given for name, given in arguments.items() if name not in by_row}
        if "y_true" not in by_row:
            raise ValueError("y_true must be an array or a series, with rows to cut along")
        if isinstance(by_row.get(_WEIGHT), list | tuple):  # Lists can't be cut across columns.
            by_row[_WEIGHT] = as_input(_WEIGHT, by_row[_WEIGHT])
        axes = _axes_to_cut(by_row, heads)
        by_row = _on_common_divisions(
            {n: sources.joined_except(x, _own(n, axes)) for n, x in by_row.items()}
        )
        chunks = {n: sources.chunks_of(x) for n, x in by_row.items() if sources.is_lazy(x)}
        scalars = {n: sources.chunks_of(x).item() for n, x in common.items() if sources.is_lazy(x)}
        self._sources = [own.item(0) for own in chunks.values()] + list(scalars.values())
        self.scalars = common.keys()
        self._layers: dict[str, dict[Any, Any]] = {}

        paired = {n: x for n, x in by_row.items() if n != _WEIGHT or not _has_one_row(x)}
        shuffled = ordered_by_index(paired, {name: list(own.flat) for name, own in chunks.items()})
        rows = _row_edges(paired, chunks)
        edges = {n: [rows.get(n), *_column_edges(x, _own(n, axes))] for n, x in by_row.items()}
        grid = [_spans(along) for along in itertools.zip_longest(*edges.values())]
        self.down: tuple[float, ...] = tuple(map(len, grid[0]))
        self.across = {axis: tuple(map(len, grid[axis])) for axis in sorted(axes)}
        if not rows:
            grid[0] = [range(i, i + 1) for i in range(len(chunks["y_true"]))]
            self.down = (math.nan,) * len(grid[0])

        self.blocks = []
        for spans in itertools.product(*grid):
            block = Piece(None if rows else spans[0].start, {}, {}, {}, {}, shuffled, own_axes)
            for name, given in by_row.items():
                index, cut, block.origins[name] = _locate(edges[name], spans)
                if name not in chunks:
                    block.values[name] = sources.cut(given, cut)
                    continue
                if block.number is not None and name in paired:
                    index = (block.number, *index[1:])
                own = chunks[name]
                block.chunks[name] = own[(*index, *[0] * own.ndim)[: own.ndim]].key
                block.cuts[name] = cut
            block.chunks.update({name: scalar.key for name, scalar in scalars.items()})
            block.values.update({n: given for n, given in common.items() if n not in scalars})
            self.blocks.append(block)

    def map(self, label: str, work: Callable[..., Any], *leading: Any) -> list[TaskRef]:
        """Add work(*leading, **the block's arguments) for each block."""
        calls = [(b.run, work, *leading, *map(TaskRef, b.chunks.values())) for b in self.blocks]
        return self.add(label, calls)

    def merged(self, merge: Callable[..., Any], parts: Sequence[TaskRef]) -> TaskRef:
        """Add a tree of calls that each merge a few neighbours, and return its root."""
        while len(parts) > 1:
            starts = range(0, len(parts), _FAN_IN)
            parts = self.add("merge", [(merge, *parts[i : i + _FAN_IN]) for i in starts])
        return parts[0]

    def add(
        self, label: str, calls: Sequence[tuple[Any, ...]], grid: Sequence[int] | None = None
    ) -> list[TaskRef]:
        """Add a layer of calls, each a function and its arguments, keyed as chunks of an array."""
        name = f"fusedloss-{label}-{uuid4().hex}"
        keys: list[Any] = [
            (name, *i) for i in np.ndindex(*([len(calls)] if grid is None else grid))
        ]
        self._layers[name] = {key: Task(key, *call) for key, call in zip(keys, calls, strict=True)}
        return list(map(TaskRef, keys))

    def graph(self) -> HighLevelGraph:
        """Every task so far. Each layer may use any of the sources."""
        given = HighLevelGraph.merge(*(source.dask for source in self._sources))
        dependencies = dict(given.dependencies)
        usable = {layer for source in self._sources for layer in source.__dask_layers__()}
        for name, tasks in self._layers.items():
            used = {key[0] for task in tasks.values() for key in task.dependencies}
            dependencies[name] = usable | (used & self._layers.keys())
        return HighLevelGraph({**given.layers, **self._layers}, dependencies)

    def delayed(self, label: str, *call: Any) -> Delayed:
        """One lazy call."""
        key: Any = self.add(label, [call])[0].key
        return Delayed(key, self.graph(), layer=key[0])

    def number(self, label: str, *call: Any) -> Any:
        """One lazy call that gives a float."""
        # Not a Delayed: `dask.compute` returns those out of order when arrays lie between them.
        return self._array(label, [call], (), np.float64)

    def array(self, calls: Sequence[tuple[Any, ...]], columns: tuple[int, ...], dtype: Any) -> Any:
        """The array that has a call's result for each block."""
        across = (self.across.get(axis, (length,)) for axis, length in enumerate(columns, 1))
        return self._array("gradient", calls, (self.down, *across), dtype)

    def _array(self, label: str, calls: Sequence[Any], chunks: tuple[Any, ...], dtype: Any) -> Any:
        keys: list[Any] = [each.key for each in self.add(label, calls, list(map(len, chunks)))]
        if not hasattr(Array, "expr"):
            return Array(self.graph(), keys[0][0], chunks, dtype)
        # Under query planning an array is an expression, and no public call makes one of a graph.
        from dask.array._array_expr._collection import from_graph

        meta = np.empty((0,) * len(chunks), dtype)
        return from_graph(self.graph(), meta, chunks, keys, f"fusedloss-{label}")


def _axes_to_cut(by_row: Mapping[str, Any], heads: bool) -> set[int]:
    """The axes of the columns along which an array has chunks, if all the arguments can follow."""
    by_row = {name: given for name, given in by_row.items() if role_of(name) != "groups"}
    shapes = {name: sources.sliceable_columns(given) for name, given in by_row.items()}
    leader = next((name for name in shapes if role_of(name) == "y_pred"), "y_true")
    wanted, heads = shapes[leader], heads and leader != "y_true"
    if wanted is None:
        return set()

    def follows(name: str, axis: int) -> bool:
        own = shapes[name]
        if own is None:
            return False
        if name == _WEIGHT and (math.prod(own) == 1 or own[axis - 1 : axis] == (1,)):
            return True
        return own[axis - 1 : axis] == wanted[axis - 1 : axis]

    # Shapes that don't pair up stay whole, to be refused: their blocks might pair by chance.
    arrays = list(filter(sources.is_lazy_array, by_row.values()))
    return {
        axis
        for axis in range(1, 1 + len(wanted) - heads)
        if wanted[axis - 1] > 1
        and any(math.prod(given.numblocks[axis : axis + 1]) > 1 for given in arrays)
        and all(follows(name, axis) for name in by_row)
    }


def _own(name: str, axes: set[int]) -> set[int]:
    """Which of the axes an argument has. Keys lie along the rows alone."""
    return set() if role_of(name) == "groups" else axes


def _column_edges(given: Any, axes: set[int]) -> _Edges:
    columns = (sources.sliceable_columns(given) or ())[: max(axes, default=0)] if axes else ()
    sizes = given.chunks[1:] if sources.is_lazy_array(given) else [[length] for length in columns]
    return [
        [0, *itertools.accumulate(own)] if axis in axes and length > 1 else None
        for axis, (length, own) in enumerate(zip(columns, sizes, strict=False), 1)
    ]


def _row_edges(paired: Mapping[str, Any], chunks: Mapping[str, Any]) -> dict[str, list[int]]:
    """Empty if the chunks can be paired in order. Else sizes that Dask lacks are counted now."""
    known = {name: sources.known_sizes(given) for name, given in paired.items()}
    unknown = {n: chunks[n].reshape(len(chunks[n]), -1)[:, 0] for n in paired if known[n] is None}
    if len(unknown) == len(paired) and len(set(map(len, unknown.values()))) == 1:
        return {}
    wanted = {name: list(map(delayed(len), own)) for name, own in unknown.items()}
    counted = compute(wanted)[0] if wanted else {}
    edges = {name: [0, *itertools.accumulate(own or counted[name])] for name, own in known.items()}
    total = edges["y_true"][-1]
    for name, own in edges.items():
        if own[-1] != total:
            raise ValueError(f"y_true has {total} rows and {name} has {own[-1]}: they must pair up")
    return edges


def _spans(along: Sequence[list[int] | None]) -> list[range]:
    """Cuts wherever any argument is cut, so that a block is a view of one chunk of each."""
    cuts = sorted({edge for own in along for edge in own or ()})
    return list(itertools.starmap(range, itertools.pairwise(cuts))) or [range(0)]


def _locate(
    edges: _Edges, spans: Sequence[range]
) -> tuple[tuple[int, ...], tuple[slice, ...], tuple[int, ...]]:
    """The chunk that holds a block, the block's place in it, and its start in the whole."""
    found = []
    for own, span in zip(edges, spans, strict=False):
        if own is None:
            found.append((0, slice(None), 0))
        else:
            i = bisect.bisect_right(own, span.start, hi=len(own) - 1) - 1
            found.append((i, slice(span.start - own[i], span.stop - own[i]), span.start))
    index, cut, origin = zip(*found, strict=True)
    return index, cut, origin


def _has_one_row(given: Any) -> bool:
    return tuple(sources.known_sizes(given) or ()) == (1,)


def _on_common_divisions(by_row: dict[str, Any]) -> dict[str, Any]:
    """Series and frames whose partitions cover known ranges of the index can be recut lazily."""
    lazy = {name: given for name, given in by_row.items() if sources.is_lazy(given)}
    indexed = {name: x for name, x in lazy.items() if getattr(x, "known_divisions", False)}
    if len({x.divisions for x in indexed.values()}) < 2:
        return by_row
    edges = sorted({edge for x in indexed.values() for edge in x.divisions})
    edges = edges if len(edges) > 1 else edges * 2
    return by_row | {n: x.repartition(divisions=edges, force=True) for n, x in indexed.items()}
