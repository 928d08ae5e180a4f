"""Refuses labelled arguments that pairing by position would mismatch."""

import reprlib
import sys
from collections import Counter
from typing import Any

from fusedloss._inputs._arrays import library_of

# Where each library's frames keep their column names. Columns and arrays have no such attribute.
_COLUMN_NAMES: dict[str | None, str] = {
    "pandas": "columns",
    "polars": "columns",
    "pyarrow": "column_names",
}


def check_labels(arguments: dict[str, Any]) -> None:
    """Refuse pandas indexes that differ, and frames with the same columns in another order."""
    indexed: list[tuple[str, Any]] = []
    frames: list[tuple[str, Any]] = []
    for name, given in arguments.items():
        kind: type = type(given)
        library = library_of(kind)
        if library not in _COLUMN_NAMES:
            continue
        if library == "pandas":
            pd = sys.modules["pandas"]
            if isinstance(given, pd.Series):
                indexed.append((name, given))
                continue
            if isinstance(given, pd.DataFrame):
                indexed.append((name, given))
        if hasattr(kind, _COLUMN_NAMES[library]):
            frames.append((name, getattr(given, _COLUMN_NAMES[library])))
    for other in indexed[1:]:
        _check_index(*indexed[0], *other)
    for position, frame in enumerate(frames):
        for earlier in frames[:position]:
            _check_columns(*earlier, *frame)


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


def _same_labels(a: Any, b: Any) -> bool:
    # To pandas, equal labels differ if only one index is nullable or backed by Arrow.
    return bool(a.equals(b) or (a.dtype != b.dtype and a.astype(object).equals(b.astype(object))))


def _check_columns(first: str, a: Any, second: str, b: Any) -> None:
    a, b = (names if isinstance(names, list) else names.tolist() for names in (a, b))
    if a != b and Counter(a) == Counter(b):
        raise ValueError(
            f"{first} and {second} have the same columns in a different order, {reprlib.repr(a)} "
            f"and {reprlib.repr(b)}: align them by selecting {second}'s columns in {first}'s "
            f"order, or pair them by position with np.asarray({second})"
        )
