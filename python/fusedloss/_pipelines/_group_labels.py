"""Reads a column of group labels, from any library, as one integer a row."""

import contextlib
import math
import numbers
import reprlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import factorise
from fusedloss._inputs import Element, InputError, as_input
from fusedloss._inputs._arrays import is_lazy, library_of
from fusedloss._inputs._tensors import without_tensors

Labels = NDArray[Any]

_RULE = "groups must hold integers, strings or a categorical"
# Each holds the ones before it, as in a single column that mixes them.
_NUMBERS = (bool, int, float)
EXACT_IN_FLOAT64 = 2**53


class Coded(NamedTuple):
    """Integer `codes` that are equal where the labels are. They lie in `known`, if it is given."""

    codes: NDArray[Any]
    labels_of: Callable[[NDArray[Any]], Labels]
    known: range | None = None


def read_groups(given: Any) -> Coded:
    """The codes of a column. A missing label is an error."""
    given = without_tensors("groups", given)
    reader = _READERS.get(library_of(given.__class__), _from_numpy)
    return reader(given)


def factorised(values: NDArray[Any], labels_at: Callable[[NDArray[np.int64]], Labels]) -> Coded:
    """Codes from 0 up for any values. `labels_at` gives the labels of some rows."""
    codes, rows = factorise(values)
    return Coded(codes, labels_at(rows).take, range(len(rows)))


def label_array(labels: Sequence[Any]) -> Labels:
    """Labels of one Python type, in an array that holds them exactly."""
    kind = type(labels[0]) if labels else int
    if kind is int:
        low, high = min(labels, default=0), max(labels, default=0)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.array(labels, dtype)
    return np.fromiter(labels, kind if kind in (bool, float) else object, len(labels))


def typical_label(labels: Labels) -> Any:
    """One that shows their type, or None if there are none. Of integers, the farthest from 0."""
    if not len(labels):
        return None
    first = labels.item(0)
    return max(int(labels.min()), int(labels.max()), key=abs) if type(first) is int else first


def common_label(old: Any, new: Any) -> Any:
    """The typical label of two batches together. Raises if no one column could hold both."""
    both = f"the labels so far are like {old!r}, and the new ones are like {new!r}"
    if type(old) in _NUMBERS and type(new) in _NUMBERS:
        narrow, wide = sorted((old, new), key=lambda x: (_NUMBERS.index(type(x)), abs(x)))
        if type(narrow) is int and type(wide) is float and abs(narrow) > EXACT_IN_FLOAT64:
            raise TypeError(f"{both}: floats can't keep such large integers apart")
        return wide
    # Dates with and without a zone have one type, and yet no order.
    with contextlib.suppress(TypeError):
        if (isinstance(old, type(new)) or isinstance(new, type(old))) and (
            old == new or sorted((old, new))
        ):
            return old
    raise TypeError(f"{both}: labels must be of one type")


def _from_numpy(given: Any) -> Coded:
    if is_lazy(given):
        as_input("groups", given)  # Refuses it.
    # NumPy would turn [1, "1"] into equal strings, and [-1, 2**63] into floats.
    values = np.array(given, object) if isinstance(given, list | tuple) else np.asanyarray(given)
    _check_one_column(values.shape)
    if hasattr(values, "mask"):
        _refuse_missing(np.asarray(values.mask))
    values = np.asarray(values).reshape(-1)
    kind = values.dtype.kind
    if kind == "b":
        return Coded(values, lambda codes: codes.astype(np.bool_), range(2))
    if kind in "iu":
        return Coded(values, _widest_integers)
    if kind == "f":
        return Coded(_whole_numbers(values), _widest_integers)
    if kind in "SU":
        return factorised(values, lambda rows: values[rows].astype(object))
    if kind in "OT":
        return _from_objects(values.astype(object, copy=False))
    raise TypeError(f"{_RULE}, not {values.dtype}")


def _from_objects(values: NDArray[Any]) -> Coded:
    try:
        codes, rows = factorise(values)
    except TypeError as error:
        raise TypeError(f"{_RULE}: {error}") from None
    labels = _plain_labels(values[rows].tolist(), lambda position: int(rows[position]))
    return Coded(codes, labels.take, range(len(rows)))


def _from_pandas(given: Any) -> Coded:
    pd = sys.modules["pandas"]
    _check_one_column(getattr(given, "shape", ()))
    if isinstance(given, pd.DataFrame):
        given = given.iloc[:, 0]
    if isinstance(given.dtype, np.dtype):
        return _from_numpy(given.to_numpy())
    column = getattr(given, "array", given)
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return _from_arrow(column.__arrow_array__())
    _refuse_missing(column.isna())
    if isinstance(column, pd.Categorical):
        return _categorical(column.codes, column.categories, lambda used: used.tolist())
    return _from_numpy(np.asarray(column))


def _from_polars(given: Any) -> Coded:
    pl = sys.modules["polars"]
    _check_one_column(given.shape if isinstance(given, pl.Series | pl.DataFrame) else ())
    column = given.to_series() if isinstance(given, pl.DataFrame) else given
    if column.null_count():
        _refuse_missing(column.is_null().to_numpy())
    if column.dtype == pl.String:
        # Categories of our own, since the default ones are shared with the caller's columns.
        # Before Polars 1.32, every column has its own.
        own = [pl.Categories.random()] if hasattr(pl, "Categories") else []
        column = column.cast(pl.Categorical(*own))
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        codes = column.to_physical().to_numpy()
        return factorised(codes, lambda rows: label_array(column.gather(rows).to_list()))
    too_wide = column.dtype.is_integer() and "128" in str(column.dtype)
    return _from_numpy(column.to_list() if too_wide else column.to_numpy())


def _from_arrow(given: Any) -> Coded:
    pa = sys.modules["pyarrow"]
    if isinstance(given, pa.Table | pa.RecordBatch):
        _check_one_column(given.shape)
        given = given.column(0)
    if isinstance(given, pa.Array):
        given = pa.chunked_array([given])
    if not isinstance(given, pa.ChunkedArray):
        raise TypeError(f"{_RULE}, not {type(given).__name__}")
    if given.type in (pa.string(), pa.large_string(), pa.string_view()):
        given = given.dictionary_encode()
    elif pa.types.is_dictionary(given.type):
        given = _with_one_dictionary(given, pa)
    if given.null_count:
        _refuse_missing(given.is_null().to_numpy())
    if not pa.types.is_dictionary(given.type):
        return _from_numpy(given.to_numpy())
    if not len(given):
        return _from_numpy([])
    codes = pa.chunked_array([chunk.indices for chunk in given.chunks]).to_numpy()
    categories = _without_views(given.chunks[-1].dictionary, pa)
    return _categorical(codes, categories, lambda used: used.to_pylist())


def _without_views(values: Any, pa: Any) -> Any:
    """Arrow can't select from string views, and release 17 can't cast them."""
    if values.type != pa.string_view():
        return values
    return pa.array(values.to_numpy(zero_copy_only=False), pa.large_string())


def _with_one_dictionary(column: Any, pa: Any) -> Any:
    """Each chunk may have a dictionary of its own, which may hold nulls or repeat a value."""
    values = column.type.value_type
    if values == pa.string_view():
        values = pa.large_string()
        chunks = [
            pa.DictionaryArray.from_arrays(chunk.indices, _without_views(chunk.dictionary, pa))
            for chunk in column.chunks
        ]
        column = pa.chunked_array(chunks, pa.dictionary(column.type.index_type, values))
    # The chunks together may have more values than a narrow index can count.
    column = column.cast(pa.dictionary(pa.int32(), values))
    if not any(chunk.dictionary.null_count for chunk in column.chunks):
        column = column.unify_dictionaries()
        if all(len(c.dictionary.unique()) == len(c.dictionary) for c in column.chunks[:1]):
            return column
    return column.cast(values).dictionary_encode()


_READERS: dict[str | None, Callable[[Any], Coded]] = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
}


def _categorical(codes: NDArray[Any], categories: Any, to_list: Callable[[Any], Any]) -> Coded:
    def labels_of(used: NDArray[Any]) -> Labels:
        def row_of(position: int) -> int:
            return int(np.argmax(codes == used[position]))

        return _plain_labels(to_list(categories.take(used)), row_of, categories=True)

    return Coded(codes, labels_of, range(len(categories)))


def _plain_labels(
    values: list[Any], row_of: Callable[[int], int], *, categories: bool = False
) -> Labels:
    """Distinct labels as one built-in type. Categories may also be dates, intervals and so on."""
    kinds = set(map(type, values))
    if len(kinds) <= 1 and kinds <= {str, int, bytes, bool}:
        return label_array(values)
    for position, value in enumerate(values):
        if _is_missing(value):
            raise _missing(row_of(position))
    plain = list(map(_plain, values))
    kinds = set(map(type, plain))
    if kinds == {int, bool}:
        return label_array(list(map(int, plain)))
    if categories and len(kinds) > 1 and kinds <= set(_NUMBERS):
        exact = (abs(label) <= EXACT_IN_FLOAT64 for label in plain if type(label) is int)
        if all(exact):
            return np.array(plain, np.float64)
    for position, label in enumerate(plain):
        if not (categories or type(label) in (str, int, bytes, bool)):
            raise TypeError(f"groups[{row_of(position)}] is {reprlib.repr(label)}, but {_RULE}")
        if type(label) is not type(plain[0]):
            raise TypeError(
                f"groups[{row_of(0)}] is {plain[0]!r} and groups[{row_of(position)}] is {label!r}: "
                "labels must be of one type"
            )
    return label_array(plain)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, also for a member of an enumeration.
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, float | np.floating):
        return int(value) if _is_whole(np.asarray(value)) else float(value)
    return int(value) if isinstance(value, numbers.Integral) else value


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def _is_whole(values: NDArray[Any]) -> Any:
    # Past its last digit, a float has already merged neighbouring integers.
    exact = np.abs(values) <= 2.0 ** min(np.finfo(values.dtype).nmant + 1, 62)
    return exact & (np.trunc(values) == values)


def _whole_numbers(values: NDArray[Any]) -> NDArray[np.int64]:
    whole = _is_whole(values)
    if not whole.all():
        _refuse_missing(np.isnan(values))
        row = np.argmin(whole)
        raise TypeError(
            f"groups[{row}] is {values[row]}, but {_RULE}: "
            "a float must be whole, and small enough to be exact"
        )
    return values.astype(np.int64)


def _widest_integers(labels: NDArray[Any]) -> Labels:
    return labels.astype(np.uint64 if int(labels.max(initial=0)) >= 2**63 else np.int64)


def _check_one_column(shape: tuple[int, ...]) -> None:
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(f"groups has shape {shape}: it must be a column, with one label a row")


def _refuse_missing(missing: NDArray[np.bool_]) -> None:
    if missing.any():
        raise _missing(int(np.argmax(missing)))


def _missing(row: int) -> InputError:
    label = Element("groups", (row,), math.nan, "missing")
    return InputError(label, "but every row needs a label: fill it in or drop the row")
