"""The two forms that the kernels read: an array of real numbers, alone or beside a mask."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# NumPy has no bfloat16, and PyTorch brings no dtype for it. The kernels read any two opaque bytes
# as one; the field's name tells ours from a user's.
BFLOAT16 = np.dtype([("bfloat16", "V2")])

# By number, since libraries register dtypes of kind "f" that the kernels don't know.
REAL_TYPES = frozenset(
    np.dtype(code).num for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
)

_LIBRARIES = {"dask", "jax", "jaxlib", "pandas", "polars", "pyarrow", "scipy", "sparse", "torch"}
_LIBRARIES |= {"astropy", "netCDF4", "pint", "unyt", "xarray"}
_KINDS = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records or raw bytes"}
_KINDS |= dict.fromkeys("SUT", "text")


class Masked(NamedTuple):
    """Values, of which those under a true mask are missing."""

    values: NDArray[Any]
    mask: NDArray[np.bool_]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def reshape(self, shape: tuple[int, ...]) -> "Masked":
        return Masked(self.values.reshape(shape), self.mask.reshape(shape))


Input: TypeAlias = NDArray[Any] | Masked
Floats: TypeAlias = NDArray[np.float64]


def is_single(given: Input) -> bool:
    """Whether it is float32 or a narrower float, which makes elementwise results float32."""
    dtype = (given.values if isinstance(given, Masked) else given).dtype
    return dtype.kind in "fV" and dtype.itemsize <= 4


def repeated(given: Input, shape: tuple[int, ...]) -> Input:
    """A scalar in any shape, in no more memory. An array of that shape stays as it is."""
    if isinstance(given, Masked):
        return Masked(*(np.broadcast_to(part, shape) for part in given))
    return given if given.shape == shape else np.broadcast_to(given, shape)


def as_float64(given: Input) -> NDArray[np.float64]:
    """A plain array with NaN for missing values, for code that computes with NumPy."""
    if isinstance(given, Masked):
        return np.where(given.mask, np.nan, as_float64(given.values))
    # Long doubles round to infinity or zero here, as they do in the kernels.
    with np.errstate(all="ignore"):
        return np.asarray(_widened(given), dtype=np.float64)


@functools.lru_cache(maxsize=256)
def library_of(kind: type) -> str | None:
    """The array library that a class comes from, or that its parent does."""
    packages = (str(parent.__module__).partition(".")[0] for parent in kind.__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


def real_array(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """`array` in a dtype that the kernels read."""
    dtype = array.dtype
    if dtype.num in REAL_TYPES or dtype.type.__name__ == "bfloat16" or dtype == BFLOAT16:
        return array
    if np.can_cast(dtype, np.float32):  # The 8-bit floats and 4-bit integers of ml_dtypes.
        return array.astype(np.float32)
    raise not_real(name, f"{_KINDS.get(dtype.kind, 'other values')} ({dtype})")


def not_real(name: str, found: object) -> TypeError:
    return TypeError(
        f"{name} must hold real numbers, not {found}: convert it to a float or integer type first"
    )


def ragged(name: str, first: object, other: object) -> ValueError:
    return ValueError(f"{name} is ragged: its rows must have one shape, not {first} and {other}")


def with_mask(given: Input, mask: NDArray[np.bool_]) -> Masked:
    """`given` with more values missing. `mask` covers its leading axes."""
    if mask.shape != given.shape:
        mask = np.broadcast_to(mask[(..., *[None] * (len(given.shape) - mask.ndim))], given.shape)
    if isinstance(given, Masked):
        return Masked(given.values, given.mask | mask)
    return Masked(given, mask)


def all_missing(shape: tuple[int, ...]) -> Masked:
    return Masked(np.broadcast_to(0.0, shape), np.broadcast_to(True, shape))


def concatenated(parts: Sequence[Input]) -> Input:
    """The parts end to end, in a dtype that holds them all. A single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    values = np.concatenate([_widened(p.values if isinstance(p, Masked) else p) for p in parts])
    if not any(isinstance(part, Masked) for part in parts):
        return values
    masks = [p.mask if isinstance(p, Masked) else np.zeros(p.shape, np.bool_) for p in parts]
    return Masked(values, np.concatenate(masks))


def as_rows(name: str, rows: Sequence[Input]) -> Input:
    """One or more parts, stacked along a new first axis."""
    shape = rows[0].shape
    for row in rows:
        if row.shape != shape:
            raise ragged(name, shape, row.shape)
    return concatenated([row.reshape((1, *shape)) for row in rows])


def as_columns(name: str, columns: Sequence[Input], length: int) -> Input:
    """The parts stacked along a new second axis. Each stays contiguous, which is the fast copy."""
    if not columns:
        return np.empty((length, 0))
    stack = as_rows(name, columns)
    if isinstance(stack, Masked):
        return Masked(stack.values.swapaxes(0, 1), stack.mask.swapaxes(0, 1))
    return stack.swapaxes(0, 1)


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    """bfloat16 as float32, of which it is the upper half. Other dtypes as they are."""
    if array.dtype.kind != "V":
        return array
    bits = array.view(np.dtype(np.uint16).newbyteorder(array.dtype.byteorder)).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def is_lazy(given: Any) -> bool:
    """Whether Dask would have to compute it. An xarray array in memory has no graph."""
    return hasattr(given, "__dask_graph__") and given.__dask_graph__() is not None
