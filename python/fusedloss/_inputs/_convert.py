"""Picks the reader for an argument, and reads NumPy's own types and Python's."""

import itertools
import math
import numbers
import reprlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._inputs._arrays import (
    REAL_TYPES,
    Input,
    Masked,
    all_missing,
    as_rows,
    is_lazy,
    library_of,
    real_array,
    with_mask,
)
from fusedloss._inputs._arrow import from_arrow
from fusedloss._inputs._dimensions import dimensions_of
from fusedloss._inputs._pandas import from_pandas
from fusedloss._inputs._polars import from_polars
from fusedloss._inputs._tensors import from_jax, from_torch

_MOST_AXES = 64


def as_input(name: str, given: Any) -> Input:
    """Real numbers of any dtype and layout. `name` is the argument's, for errors."""
    kind: type = type(given)
    if kind is np.ndarray and given.dtype.num in REAL_TYPES:
        plain: NDArray[Any] = given
        return plain
    if isinstance(given, Masked):
        return given
    if given is None:
        raise TypeError(f"{name} is None, but real numbers are needed")
    read = _READERS.get(library_of(kind), _from_protocols)(name, given)
    if isinstance(read, Masked):
        if read.values.dtype.kind == "O":  # What lies under the mask needn't be a number.
            read = Masked(np.where(read.mask, 0, read.values), read.mask)
        return with_mask(_numbers(name, read.values), read.mask)
    return _numbers(name, read)


def _from_protocols(name: str, given: Any) -> Input:
    if isinstance(given, np.ndarray):
        return _from_subclass(given)
    if isinstance(given, list | tuple):
        return _from_sequence(name, given)
    if is_lazy(given):
        return _refuse_dask(name, given)
    if hasattr(given, "__dlpack__") and not hasattr(given, "__array__"):
        return np.from_dlpack(given)
    if isinstance(given, Sequence) and not isinstance(given, str | bytes) and not _is_buffer(given):
        return _from_sequence(name, list(given))
    return _from_subclass(np.asanyarray(given))


def _from_subclass(array: Any) -> Input:
    # Asking for `np.ma` would import it, which is slow.
    if hasattr(array, "unmasked"):  # astropy's own masked arrays.
        return Masked(np.asarray(array.unmasked), np.asarray(array.mask))
    if hasattr(array, "mask") and isinstance(array, np.ma.MaskedArray):
        values = np.asarray(array.data)
        return values if array.mask is np.ma.nomask else Masked(values, np.asarray(array.mask))
    return np.asarray(array)


def _from_xarray(name: str, given: Any) -> Input:
    if dimensions_of(given) is None:
        raise TypeError(f"{name} is an xarray {type(given).__name__}: select one of its arrays")
    return as_input(name, given.data)


def _is_buffer(given: Any) -> bool:
    try:
        memoryview(given)
    except TypeError:
        return False
    return True


def _refuse_dask(name: str, given: Any) -> Input:
    raise TypeError(
        f"{name} is a Dask collection: use fusedloss.dask, which works chunk by chunk, "
        "or call .compute() first"
    )


def _refuse_sparse(name: str, given: Any) -> Input:
    if not hasattr(given, "todense"):
        return _from_protocols(name, given)
    raise TypeError(
        f"{name} is a sparse matrix, and a loss reads every element: "
        f"pass {name}.{'toarray' if hasattr(given, 'toarray') else 'todense'}()"
    )


# A reader returns values of any dtype. `as_input` sees to it that they are numbers.
_READERS: dict[str | None, Callable[[str, Any], Input]] = {
    "dask": _refuse_dask,
    "jax": from_jax,
    "jaxlib": from_jax,
    "pandas": lambda name, given: from_pandas(name, given, as_input),
    "pint": lambda name, given: as_input(name, given.magnitude),
    "polars": lambda name, given: from_polars(name, given, as_input),
    "pyarrow": from_arrow,
    "scipy": _refuse_sparse,
    "sparse": _refuse_sparse,
    "torch": from_torch,
    "xarray": _from_xarray,
}


def _numbers(name: str, array: NDArray[Any]) -> Input:
    if array.dtype.kind != "O":
        return real_array(name, array)
    if not array.size:
        return np.empty(array.shape)
    if array.ndim:
        return _from_sequence(name, array.tolist())
    return _from_object(name, array.item())


def _from_sequence(name: str, items: Sequence[Any]) -> Input:
    # NumPy would drop the masks of masked rows, and read a tensor or a null in its own way.
    if _holds_only_numbers(items):
        try:
            array = np.array(items)
            return array if array.dtype.kind != "O" else _with_nulls(array)
        except (ValueError, OverflowError):
            pass  # Item by item, the fault gets a name.
    rows = [None if x is None else as_input(f"{name}[{i}]", x) for i, x in enumerate(items)]
    shape = next((row.shape for row in rows if row is not None), ())
    return as_rows(name, [all_missing(shape) if row is None else row for row in rows])


def _holds_only_numbers(items: Sequence[Any]) -> bool:
    for _ in range(_MOST_AXES):
        kinds = set(map(type, items))
        if not kinds or not kinds <= {list, tuple}:
            return all(map(_is_number, kinds - {type(None)}))
        items = list(itertools.chain.from_iterable(items))
    return False


def _is_number(kind: type) -> bool:
    if issubclass(kind, np.generic):  # NumPy counts timedelta64 among the integers.
        return np.dtype(kind).num in REAL_TYPES
    decimal = sys.modules.get("decimal")
    return issubclass(kind, numbers.Real) or bool(decimal and issubclass(kind, decimal.Decimal))


def _with_nulls(objects: NDArray[np.object_]) -> Input:
    values = _rounded(objects)  # None becomes NaN.
    nulls = np.isnan(values)
    nulls[nulls] = objects[nulls] == None  # noqa: E711
    return Masked(values, nulls) if nulls.any() else values


def _rounded(objects: NDArray[np.object_]) -> NDArray[np.float64]:
    array = objects.astype(np.float64)
    if any(abs(number) != math.inf for number in objects[np.isinf(array)]):
        raise OverflowError
    return array


def _from_object(name: str, given: Any) -> Input:
    if isinstance(given, np.generic | np.ndarray | list | tuple):
        return as_input(name, given)
    kind: type = type(given)
    if _is_number(kind):
        try:
            return _rounded(np.array(given, dtype=object))
        except OverflowError:
            raise ValueError(f"{name} is beyond the range of float64: rescale the data") from None
    if given is None or (library_of(kind) == "pandas" and given is sys.modules["pandas"].NA):
        return all_missing(())
    raise TypeError(
        f"{name} is {reprlib.repr(given)}, of type {kind.__name__}, "
        "but a real number, or an array or list of them, is needed"
    )
