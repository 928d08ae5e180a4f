"""Reads one key's column, from any library, without a copy where its layout allows."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine import _labels as engine
from fusedloss._inputs import as_input
from fusedloss._inputs._arrays import is_lazy, library_of
from fusedloss._inputs._tensors import without_tensors
from fusedloss._pipelines._keys import _times
from fusedloss._pipelines._keys._labels import (
    RULE,
    Labels,
    Numbered,
    Source,
    from_objects,
    from_values,
)

# The places of some labels among the sorted distinct ones, and those.
_Ranked = Callable[[NDArray[Any]], Numbered]


class Integers(NamedTuple):
    """The column's own integers, which differ where its labels do, and lie in `known`."""

    values: NDArray[Any]
    ranked: _Ranked
    known: range | None = None

    def numbered(self) -> Numbered:
        return _numbered([self.values], self.ranked)


def read_column(given: Any, source: Source) -> Numbered | Integers:
    """A missing label is an error: at once, or when `Integers` are asked for that label."""
    given = without_tensors(source.argument, given)
    return _READERS.get(library_of(given.__class__), _from_numpy)(given, source)


def number_column(given: Any, source: Source) -> Numbered:
    column = read_column(given, source)
    return column.numbered() if isinstance(column, Integers) else column


def _from_numpy(given: Any, source: Source) -> Numbered | Integers:
    if is_lazy(given):
        as_input(source.argument, given)  # Refuses it.
    # NumPy would turn [1, "1"] into equal strings, and [-1, 2**63] into floats.
    values = _as_objects(given) if isinstance(given, list | tuple) else np.asanyarray(given)
    _check_one_column(values.shape, source)
    if values.dtype.names is None and hasattr(values, "mask"):
        source.refuse_missing(np.asarray(values.mask))
    values = np.asarray(values).reshape(-1)
    kind = values.dtype.kind
    if kind in "SUOT" or (kind == "f" and values.itemsize > 8):
        return _from_objects(values if kind in "SUO" else values.astype(object), source)
    if kind not in "biufMm":
        raise TypeError(f"{source} holds {values.dtype}, but {RULE}")
    return _from_chunks([values], source)


def _as_objects(given: Sequence[Any]) -> NDArray[np.object_]:
    try:
        return np.array(given, object)
    except ValueError:  # Arrays of several shapes.
        return np.fromiter(given, object, len(given))


def _from_objects(values: NDArray[Any], source: Source) -> Numbered:
    if (text := engine.factorise_text(values)) is not None:
        return Numbered(text[0], Labels(values[text[1]].astype(object, copy=False)))
    try:
        codes, rows = engine.factorise_objects(values)
    except TypeError as error:
        raise TypeError(f"{source}: {RULE}: {error}") from None
    labels = from_objects(values[rows], source.through(rows.item))
    try:
        # A date and its midnight are different objects, and yet one label.
        return labels.numbered().of(codes)
    except TypeError as error:
        raise TypeError(
            f"{source}: the result is sorted, so labels need an order: {error}"
        ) from None


def _from_chunks(
    chunks: list[NDArray[Any]], source: Source, meaning: str | None = None, zone: str | None = None
) -> Numbered | Integers:
    """From numbers or times. Integers may stand for times, whose dtype is then the `meaning`."""
    kind = chunks[0].dtype.kind
    if len(chunks) == 1 and kind in "biu" and meaning in (None, "M8[D]"):

        def ranked(used: NDArray[Any]) -> Numbered:
            return from_values(used.astype(meaning or chunks[0].dtype), source).numbered()

        return Integers(chunks[0], ranked, range(2) if kind == "b" else None)
    codes, distinct = engine.factorise_numbers(chunks)
    distinct = distinct.astype(meaning or distinct.dtype, copy=False)
    if distinct.dtype.kind in "fMm":
        source.through(_row_finder(codes)).refuse_missing(np.isnan(distinct))
    return Numbered(codes, from_values(distinct, source, zone))


def _from_arrow_text(column: Any, source: Source) -> Numbered:
    try:
        codes, labels = engine.factorise_arrow(column.__arrow_c_stream__())
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return Numbered(codes, Labels(labels))


def _from_pandas(given: Any, source: Source) -> Numbered | Integers:
    pd = sys.modules["pandas"]
    _check_one_column(getattr(given, "shape", ()), source)
    if isinstance(given, pd.DataFrame):
        given = given.iloc[:, 0]
    if isinstance(given.dtype, np.dtype):
        return _from_numpy(given.to_numpy(), source)
    column = getattr(given, "array", given)
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        return _from_arrow(column.__arrow_array__(), source)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        utc = np.asarray(column.tz_convert(None))
        return _from_chunks([utc], source, zone=_times.zone_name(column.tz))
    if not isinstance(column.dtype, pd.StringDtype):  # Objects show for themselves.
        source.refuse_missing(np.asarray(column.isna()))
    if not isinstance(column, pd.Categorical):
        return _from_numpy(np.asarray(column), source)
    codes, categories = column.codes, column.categories
    own = source.of_categories()

    def ranked(used: NDArray[Any]) -> Numbered:
        return number_column(categories.take(used), own.through(_row_finder(codes, used)))

    integers = Integers(codes, ranked, range(len(categories)))
    # Other objects may be two categories and one label.
    distinct = categories.dtype != object or categories.inferred_type == "string"
    return integers if distinct else integers.numbered()


def _from_polars(given: Any, source: Source) -> Numbered | Integers:
    pl = sys.modules["polars"]
    _check_one_column(given.shape if isinstance(given, pl.Series | pl.DataFrame) else (), source)
    column = given.to_series() if isinstance(given, pl.DataFrame) else given
    dtype = column.dtype
    if column.null_count():
        source.refuse_missing(column.is_null().to_numpy())
    if dtype in (pl.String, pl.Binary):
        return _from_arrow_text(column, source)
    if dtype.is_integer() and "128" in str(dtype):
        return _from_numpy(column.to_list(), source)
    meaning = zone = None
    if dtype == pl.Date:
        meaning = "M8[D]"
    elif isinstance(dtype, pl.Datetime):
        meaning, zone = f"M8[{dtype.time_unit}]", dtype.time_zone
    elif isinstance(dtype, pl.Duration):
        meaning = f"m8[{dtype.time_unit}]"
    elif not (dtype.is_integer() or dtype.is_float() or dtype in (pl.Categorical, pl.Enum)):
        return _from_numpy(column.to_numpy(), source)
    physical = column.to_physical()
    chunks = [chunk.to_numpy() for chunk in physical.get_chunks() or [physical]]
    if dtype not in (pl.Categorical, pl.Enum):
        return _from_chunks(chunks, source, meaning, _times.zone_name(zone) if zone else None)
    # The categories may be shared with other columns, so only the rows tell which are ours.
    codes, used = engine.factorise_numbers(chunks)
    texts = column.gather(engine.first_rows(codes, len(used))).cast(pl.String)
    return _from_arrow_text(texts, source).of(codes)


def _from_arrow(given: Any, source: Source) -> Numbered | Integers:
    pa = sys.modules["pyarrow"]
    if isinstance(given, pa.Table | pa.RecordBatch):
        _check_one_column(given.shape, source)
        given = given.column(0)
    if isinstance(given, pa.Array):
        given = pa.chunked_array([given])
    if not isinstance(given, pa.ChunkedArray):
        raise TypeError(f"{source} is a {type(given).__name__}: it must be a column of labels")
    kind, types = given.type, pa.types
    if types.is_dictionary(kind):
        return _from_dictionaries(given, source, pa)
    if given.null_count:
        source.refuse_missing(given.is_null().to_numpy())
    texts = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")
    if str(kind) in texts:
        return _from_arrow_text(given, source)
    chunks = given.chunks or [pa.nulls(0, kind)]
    if types.is_date32(kind):
        return _from_chunks([c.view(pa.int32()).to_numpy() for c in chunks], source, "M8[D]")
    if types.is_date64(kind):
        counts = [chunk.view(pa.int64()).to_numpy() for chunk in chunks]
        dates = _from_chunks(counts, source, "M8[ms]")
        assert isinstance(dates, Numbered)
        times = dates.labels.values
        return dates._replace(labels=Labels(times.astype(f"M8[{_times.needed_unit(times)}]")))
    plain = (types.is_integer, types.is_floating, types.is_boolean)
    if any(is_one(kind) for is_one in (*plain, types.is_timestamp, types.is_duration)):
        zone = _times.zone_name(kind.tz) if getattr(kind, "tz", None) else None
        return _from_chunks([c.to_numpy(zero_copy_only=False) for c in chunks], source, zone=zone)
    if types.is_time64(kind):
        given = given.cast(pa.time64("us"))  # Refuses the nanoseconds that a `time` would drop.
    return _from_objects(np.fromiter(given.to_pylist(), object, len(given)), source)


def _from_dictionaries(column: Any, source: Source, pa: Any) -> Numbered:
    """Each chunk may have a dictionary of its own, which may hold nulls or repeat a value."""
    if any(chunk.indices.null_count for chunk in column.chunks):
        source.refuse_missing(
            pa.chunked_array(c.indices for c in column.chunks).is_null().to_numpy()
        )
    dictionaries: list[Any] = []
    codes, start, offset = np.empty(len(column), np.int32), 0, 0
    for chunk in column.chunks:
        indices, dictionary = chunk.indices.to_numpy(), chunk.dictionary
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(dictionary):
            raise ValueError(f"{source}: the Arrow column is malformed")
        if not (dictionaries and _same_memory(dictionaries[-1], dictionary)):
            offset += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(dictionary)
        codes[start : start + len(chunk)] = indices
        codes[start : start + len(chunk)] += offset
        start += len(chunk)
    categories = pa.chunked_array([_without_views(each, pa) for each in dictionaries] or [[]])
    own = source.of_categories()

    def ranked(used: NDArray[Any]) -> Numbered:
        return number_column(categories.take(used), own.through(_row_finder(codes, used)))

    return _numbered([codes], ranked)


def _same_memory(a: Any, b: Any) -> bool:
    def place(array: Any) -> tuple[Any, ...]:
        return array.offset, len(array), [each and each.address for each in array.buffers()]

    return place(a) == place(b)


def _without_views(values: Any, pa: Any) -> Any:
    """Arrow can't select from views, and release 17 can't cast them."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if values.type not in plain:
        return values
    return pa.array(values.to_numpy(zero_copy_only=False), plain[values.type])


_READERS: dict[str | None, Callable[[Any, Source], Numbered | Integers]] = {
    "pandas": _from_pandas,
    "polars": _from_polars,
    "pyarrow": _from_arrow,
}


def _numbered(chunks: list[NDArray[Any]], ranked: _Ranked) -> Numbered:
    codes, used = engine.factorise_numbers(chunks)
    return ranked(used).of(codes)


def _row_finder(codes: NDArray[Any], used: NDArray[Any] | None = None) -> Callable[[int], int]:
    """Finds the first row of a code, or of the one at a position in `used`."""
    return lambda position: int(np.argmax(codes == (position if used is None else used[position])))


def _check_one_column(shape: tuple[int, ...], source: Source) -> None:
    if not shape or shape[1:] not in ((), (1,)):
        several = ", and several keys must come as a frame or a mapping" if shape[1:] else ""
        raise ValueError(
            f"{source} has shape {shape}: it must be a column, with one label a row{several}"
        )
