"""Refuses labelled arguments that pairing by position would mismatch."""

import itertools
import reprlib
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from fusedloss._inputs._arrays import library_of
from fusedloss._inputs._dimensions import arranged, check_dimensions, dimensions_of, leader_of

# Where each library's frames keep their column names. Columns and arrays have no such attribute.
_COLUMN_NAMES: dict[str | None, str] = {
    "pandas": "columns",
    "polars": "columns",
    "pyarrow": "column_names",
}
_LABELLED = {*_COLUMN_NAMES, "netCDF4", "xarray"}


def align_by_name(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Checks the labels, and replaces each xarray array by its data in the prediction's order.

    The target comes first and the prediction second. Weights get an axis of length 1 for each
    dimension that they lack. Lazy data stays lazy.
    """
    leader = check_labels(arguments)
    if leader is None:
        return arguments
    order = arguments[leader].dims
    return {
        name: given if dimensions_of(given) is None else arranged(name, given, order)
        for name, given in arguments.items()
    }


def check_labels(arguments: Mapping[str, Any]) -> str | None:
    """Refuse indexes, columns, dimensions and coordinates that don't pair up.

    Returns the argument whose dimensions set the order, if any has them.
    """
    indexed: list[tuple[str, Any]] = []
    frames: list[tuple[str, list[Any]]] = []
    files: list[tuple[str, list[Any]]] = []
    leader = None
    for name, given in arguments.items():
        kind: type = type(given)
        library = library_of(kind)
        if library not in _LABELLED:
            continue
        if library == "pandas":
            pd = sys.modules["pandas"]
            if isinstance(given, pd.Series):
                indexed.append((name, given))
                continue
            if isinstance(given, pd.DataFrame):
                indexed.append((name, given))
        if library == "xarray":
            leader = leader or leader_of(arguments)
        elif library == "netCDF4":
            files.append((name, list(given.dimensions)))
        elif (columns := columns_of(given)) is not None:
            frames.append((name, columns))
    for other in indexed[1:]:
        _check_index(*indexed[0], *other)
    if leader is not None:
        check_dimensions(arguments)
        like = arguments[leader]
        files.append((leader, list(like.dims)))
        if indexed and like.dims and like.dims[0] in getattr(like, "indexes", ()):
            _check_coordinate(leader, like.indexes[like.dims[0]], *indexed[0])
        if frames and (columns := columns_of(like)) is not None:
            frames.append((leader, columns))
    for what, listed in ("columns", frames), ("dimensions", files):
        for first, second in itertools.combinations(listed, 2):
            _check_order(what, *first, *second)
    return leader


def columns_of(given: Any) -> list[Any] | None:
    """A frame's column names, or the coordinate along an xarray array's second dimension."""
    kind: type = type(given)
    library = library_of(kind)
    if (
        library in _COLUMN_NAMES
        and hasattr(kind, _COLUMN_NAMES[library])
        and hasattr(kind, "shape")
    ):
        names = getattr(given, _COLUMN_NAMES[library])
    elif len(dims := dimensions_of(given) or ()) > 1 and dims[1] in getattr(given, "indexes", ()):
        names = given.indexes[dims[1]]
    else:
        return None
    return names if isinstance(names, list) else list(names.tolist())


def _check_index(first: str, a: Any, second: str, b: Any) -> None:
    if len(a.index) != len(b.index):
        raise ValueError(
            f"{first} has shape {a.shape} and {second} has shape {b.shape}, so their indexes "
            f"differ: align them with {first}.align({second}, join='inner', axis=0)"
        )
    if not _same_labels(a.index, b.index):
        raise ValueError(
            f"{first} and {second} have different indexes: align them with "
            f"{second}.reindex({first}.index), or pair them by position with {second}.to_numpy()"
        )


def _check_coordinate(first: str, coordinate: Any, second: str, b: Any) -> None:
    # An index of another name may be a mere count of rows, unless it holds the same labels.
    related = b.index.name == coordinate.name or b.index.isin(coordinate).all()
    if related and len(b.index) == len(coordinate) and not _same_labels(coordinate, b.index):
        raise ValueError(
            f"{first}'s {coordinate.name!r} coordinate and {second}'s index differ: align them "
            f"with {second}.reindex({first}.indexes[{coordinate.name!r}]), "
            f"or pair them by position with {second}.to_numpy()"
        )


def _same_labels(a: Any, b: Any) -> bool:
    # To pandas, equal labels differ if only one index is nullable or backed by Arrow.
    return bool(a.equals(b) or (a.dtype != b.dtype and a.astype(object).equals(b.astype(object))))


def _check_order(what: str, first: str, a: list[Any], second: str, b: list[Any]) -> None:
    if a == b or len(a) != len(b):
        return
    ours, theirs = zip(*((x, y) for x, y in zip(a, b, strict=True) if x != y), strict=True)
    # pandas counts from 0 where it was given no names, and 1 of those is not horizon 1.
    unnamed = list(range(len(a))) in (a, b)
    if Counter(a) == Counter(b) or not (unnamed or set(ours).isdisjoint(theirs)):
        raise ValueError(
            f"{first} and {second} have the same {what}, or some of them, in a different order, "
            f"{reprlib.repr(a)} and {reprlib.repr(b)}: put {second}'s {what} in {first}'s order, "
            f"or pair them by position with np.asarray({second})"
        )
