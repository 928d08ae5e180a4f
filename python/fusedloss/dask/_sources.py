"""What `fusedloss.dask` needs to know of one argument, whether it is lazy or in memory."""

# Dask's constructors have no annotations.
# mypy: allow-untyped-calls

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fusedloss._inputs import Masked
from fusedloss._inputs._arrays import library_of


def is_lazy(given: Any) -> bool:
    return bool(is_dask_collection(given))


def is_lazy_array(given: Any) -> bool:
    """There are two classes of them, if Dask's query planning is on."""
    return is_lazy(given) and hasattr(type(given), "numblocks")


def unwrapped(given: Any) -> Any:
    """A pint quantity around a Dask array becomes a Dask array of quantities."""
    if library_of(given.__class__) != "pint" or not is_lazy(given):
        return given
    array = given.magnitude
    return array.map_blocks(functools.partial(_quantity, given.units), meta=array._meta)


def has_rows(given: Any) -> bool:
    if is_lazy(given):
        return np.ndim(getattr(given, "_meta", 0)) > 0
    if hasattr(given, "shape"):
        return bool(given.shape)
    return hasattr(given, "__len__") and not isinstance(given, str)


def known_sizes(given: Any) -> Sequence[int] | None:
    """The rows in each chunk, if Dask knows them. Data in memory is one chunk."""
    if not is_lazy(given):
        return given.shape[:1] if hasattr(given, "shape") else [len(given)]
    return given.chunks[0] if is_lazy_array(given) and not math.isnan(given.shape[0]) else None


def sliceable_columns(given: Any) -> tuple[int, ...] | None:
    """The shape of a row, or None if rows must stay whole, as a frame's do to keep their names."""
    if is_lazy_array(given):
        return None if math.isnan(sum(given.shape[1:])) else tuple(given.shape[1:])
    sample = first_rows(given)
    if not hasattr(sample, "shape"):
        return None if any(map(has_rows, sample)) else ()
    is_table = library_of(sample.__class__) in ("pandas", "polars", "pyarrow")
    return None if is_table and sample.shape[1:] not in ((), (1,)) else tuple(sample.shape[1:])


def joined_except(given: Any, axes: Collection[int]) -> Any:
    """With one chunk along every axis of the columns but these."""
    if not is_lazy_array(given):
        return given
    joined = {i: -1 for i in range(1, given.ndim) if i not in axes and given.numblocks[i] > 1}
    # Joining the columns makes a chunk larger, so it may need fewer rows.
    rows = {} if known_sizes(given) is None else {0: "auto"}
    return given.rechunk(rows | joined) if joined else given


def chunks_of(given: Any) -> Any:
    """An object array of `Delayed`, with an axis for each of an array's and one for a frame."""
    chunks: Any
    if isinstance(given, Delayed):
        chunks = given
    elif hasattr(given, "to_delayed"):
        # Optimised apart, two columns of a frame would each repeat its work, and might be recut.
        chunks = given.to_delayed(optimize_graph=False)
    else:  # An array under query planning.
        keys = list(flatten(given.__dask_keys__()))
        graph = HighLevelGraph.from_collections(keys[0][0], given.__dask_graph__())
        chunks = [Delayed(key, graph, layer=key[0]) for key in keys]
    listed = [chunks] if isinstance(chunks, Delayed) else getattr(chunks, "flat", chunks)
    return np.fromiter(listed, object).reshape(given.numblocks if is_lazy_array(given) else -1)


def first_rows(given: Any) -> Any:
    """A row at most of an argument, which shows its type without computing anything."""
    return given._meta if is_lazy(given) else cut(given, (slice(1),))


def cut(given: Any, slices: tuple[slice, ...]) -> Any:
    if isinstance(given, Masked):
        return Masked(given.values[slices], given.mask[slices])
    whole_rows = all(each == slice(None) for each in slices[1:])
    return getattr(given, "iloc", given)[slices[0] if whole_rows else slices]


def _quantity(unit: Any, chunk: Any) -> Any:
    return type(1 * unit)(chunk, unit)  # Multiplying the chunk would copy it.
