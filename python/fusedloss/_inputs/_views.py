"""The quick way into the commonest containers, for calls too small to afford every check."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from fusedloss._inputs._arrays import library_of
from fusedloss._inputs._tensors import from_torch

Views = tuple[Any, ...] | None


def plain_views(*given: Any) -> Views:
    """What arguments of one type hold, if their labels plainly pair up.

    The caller takes only arrays of real numbers. For anything else it starts again with
    `as_input`, which also words any error.
    """
    kind: type = type(given[0])
    reader = _reader_of(kind)
    if reader is None:
        return None
    for each in given:
        if type(each) is not kind:
            return None
    return reader(*given)


@functools.lru_cache(maxsize=256)
def _reader_of(kind: type) -> Callable[..., Views] | None:
    library = library_of(kind)
    if library is None or library not in _READERS:
        return None
    name, reader = _READERS[library]
    # A subclass may carry units or labels of its own.
    return reader if kind is getattr(sys.modules[library], name) else None


def _of_pandas(first: Any, *others: Any) -> Views:
    index, views = first.index, [first._values]  # `values` would copy some extension arrays.
    for each in others:
        if not (each.index is index or index.equals(each.index)):
            return None
        views.append(each._values)
    return tuple(views)


def _of_polars(*columns: Any) -> Views:
    views = []
    for each in columns:
        if each.null_count() or not each.dtype.is_float():
            return None
        views.append(each.to_numpy())
    return tuple(views)


def _of_torch(*tensors: Any) -> Views:
    try:
        return tuple([from_torch("", each) for each in tensors])
    except TypeError:
        return None


_READERS: dict[str, tuple[str, Callable[..., Views]]] = {
    "pandas": ("Series", _of_pandas),
    "polars": ("Series", _of_polars),
    "torch": ("Tensor", _of_torch),
}
