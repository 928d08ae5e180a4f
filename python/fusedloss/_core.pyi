"""The C++ extension. Its numbered choices are the positions in the tuples of `_keywords`."""

from collections.abc import Callable, Sequence
from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Kernel = NewType("_Kernel", object)
# Target, prediction, third and weight. Each is an array, a (values, mask) tuple or None, and has
# the prediction's number of axes or none. Axes of length 1 are broadcast.
_Arrays: TypeAlias = tuple[Any, Any, Any, Any]
# The first axis holds a cell's fields: its total weight in two, then each kernel's state.
_States: TypeAlias = NDArray[np.float64]

class Fault(Exception):
    """Bad input. `args` are its kind, its argument, its index in C order, and its kernel."""

class OutOfRange(ValueError):
    """A sum has left float64's range, and the result depends on it."""

class Shortcut: ...

def statistic(
    name: str,
    parameters: Sequence[float],
    levels: Sequence[float],
    reducer: int,
    root: bool,
    divisor: _Kernel | None,
    /,
) -> _Kernel: ...
def shortcut(method: Callable[..., Any], order: int, /) -> Any: ...
def compute(
    kernel: _Kernel,
    arrays: _Arrays,
    order: int,
    reduction: int,
    reduced_axes: int,
    nan_policy: int,
    outs: tuple[NDArray[Any] | None, ...],
    overwrite_inputs: bool,
    /,
) -> Any:
    """One loss. `outs` are value, grad, grad by third, hess, hess by third."""

def summarise(
    kernels: Sequence[_Kernel],
    arrays: _Arrays,
    reduced_axes: int,
    nan_policy: int,
    finished: bool,
    /,
) -> NDArray[np.float64]:
    """The states over the kept axes, in any memory order, or what `finish` makes of them.

    Raises `OutOfRange` for a state that is too large, or a finished number that is in doubt.
    """

def summarise_widely(
    kernels: Sequence[_Kernel], arrays: _Arrays, reduced_axes: int, nan_policy: int, /
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The finished numbers at any size, slowly: their mantissas and their powers of 2."""

def summarise_groups(
    kernels: Sequence[_Kernel],
    arrays: _Arrays,
    nan_policy: int,
    codes: NDArray[Any],
    first: int,
    count: int,
    columns: NDArray[Any] | None,
    /,
) -> tuple[_States, NDArray[np.bool_]]:
    """States as (fields, groups, columns), and which groups have a row.

    `codes` lie in [first, first + count), within ±2⁵³. `columns` numbers the kept cells from 0.
    Both are broadcast like the other arrays.
    """

def factorise(labels: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Number the distinct labels in any order. Returns each row's code, and a row for each code."""

def fold(kernels: Sequence[_Kernel], states: _States, /) -> _States:
    """Merge C-contiguous states along their second axis. Zeros are an empty state."""

def finish(kernels: Sequence[_Kernel], states: _States, /) -> NDArray[np.float64]:
    """Each kernel's mean, maximum or variance, from C-contiguous states."""

def finish_strictly(kernels: Sequence[_Kernel], states: _States, /) -> NDArray[np.float64]:
    """The same, but `OutOfRange` for a sum or a result at an end of the range, or a NaN sum."""

def count_fields(kernels: Sequence[_Kernel], /) -> int: ...
def call_guarded(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """The call, in the default floating-point mode and with idle buffers at NumPy's disposal."""

def isas() -> list[str]: ...
def isa() -> str: ...
def use_isa(name: str, /) -> None: ...
def has_openmp() -> bool: ...
def thread_limit() -> int: ...
def set_thread_limit(threads: int, /) -> None: ...
def set_local_thread_limit(threads: int, /) -> int:
    """Cap the calls from this thread, or lift the cap with 0. Returns the previous one."""

def describe_process(cpu_quota: int, forked: bool, /) -> None: ...
def drop_idle_buffers() -> int: ...
def prepare_output(fresh: NDArray[Any], /) -> None:
    """Make a dense array over another library's new memory writable, and quick to fill."""
