"""Reads one key's column, from any library."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._labels import factorise
from fusedloss._inputs import as_input
from fusedloss._inputs._arrays import is_lazy, library_of
from fusedloss._inputs._tensors import without_tensors
from fusedloss._pipelines._keys import _times
from fusedloss._pipelines._keys._labels import RULE, Labels, Source, from_objects, from_values


class Column(NamedTuple):
    """Integer `codes` that are equal where the labels are. They lie in `known`, if it is given."""

    codes: NDArray[Any]
    labels_of: Callable[[NDArray[Any]], Labels]
    known: range | None = None


def read_column(given: Any, source: Source) -> Column:
    given = without_tensors(source.argument, given)
    library, zone, categories = library_of(given.__class__), None, False
    if library == "pandas" and given.ndim == 1:
        source.refuse_missing(np.asarray(given.isna()))
        categories = isinstance(given.dtype, sys.modules["pandas"].CategoricalDtype)
        if getattr(given.dtype, "tz", None) is not None:
            zone, given = _times.zone_name(given.dtype.tz), given.to_numpy(given.dtype.base)
        elif not isinstance(given.dtype, np.dtype):
            given = given.tolist()
    elif library == "polars" and hasattr(given, "null_count") and len(given.shape) == 1:
        source.refuse_missing(given.is_null().to_numpy())
        if (zone := getattr(given.dtype, "time_zone", None)) is not None:
            zone = _times.zone_name(zone)
        given = given.to_list() if "128" in str(given.dtype) else given.to_numpy()
    elif library == "pyarrow":
        given = given.to_pylist()
    if is_lazy(given):
        as_input(source.argument, given)  # Refuses it.
    # NumPy would turn [1, "1"] into equal strings, and [-1, 2**63] into floats.
    values = np.array(given, object) if isinstance(given, list | tuple) else np.asanyarray(given)
    if not values.shape or values.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{source} has shape {values.shape}: it must be a column, with one label a row"
        )
    if hasattr(values, "mask"):
        source.refuse_missing(np.asarray(values.mask))
    values = np.asarray(values).reshape(-1)
    kind = values.dtype.kind
    if kind in "biu":
        return Column(
            values,
            lambda codes: from_values(codes.astype(values.dtype), source),
            range(2) if kind == "b" else None,
        )
    if kind in "OT":
        values = values.astype(object, copy=False)
        try:
            codes, rows = factorise(values)
        except TypeError as error:
            raise TypeError(f"{source}: {RULE}: {error}") from None
        labels = from_objects(values[rows], source, rows.item, categories=categories)
        same, kept = factorise(np.fromiter(labels.identities(), object, len(rows)))
        return Column(same[codes], labels.take(kept).take, range(len(kept)))
    if kind not in "fMmSU":
        raise TypeError(f"{source} holds {values.dtype}, but {RULE}")
    if kind in "fMm":
        source.refuse_missing(np.isnan(values))
    bits = values.astype(np.float64) + 0.0 if kind == "f" else values
    codes, rows = factorise(bits if kind in "SU" else bits.view(np.int64))
    return Column(codes, from_values(values[rows], source, zone).take, range(len(rows)))
