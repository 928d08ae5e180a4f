"""The C++ extension. Choices go by the names that it lists."""

from collections.abc import Callable
from typing import Any, NewType, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Plan = NewType("_Plan", object)
# The target, one to three predicted arguments, and the weights or None. Each is an array or a
# (values, mask) tuple, with the prediction's number of axes or none. Axes of length 1 broadcast.
_Arrays: TypeAlias = tuple[Any, ...]
# The arrays of each model, which have the very same target and weights.
_Models: TypeAlias = list[_Arrays]
_Cells: TypeAlias = NDArray[np.float64]
# The first axis holds a cell's fields: its total weight in two, then each statistic's state.
_States: TypeAlias = NDArray[np.float64]
# Floats whose rows or columns are contiguous, or CSR's (data, indices, indptr, rows, columns).
_Matrix: TypeAlias = NDArray[Any] | tuple[Any, ...]

REDUCTIONS: tuple[str, ...]
NAN_POLICIES: tuple[str, ...]
MOST_PREDICTED: int
FIELDS: dict[str, int]  # Of each reducer's state.

class Fault(Exception):
    """Bad input. `args` are its kind, its place in the arrays, its C index, statistic and model."""

class OutOfRange(ValueError):
    """A sum has left float64's range, and the result depends on it."""

class Shortcut: ...

def plan(
    statistics: list[Any],
    poolings: list[Any],
    magnified: set[Any],
    spares_undefined: bool,
    refuses_weightless: bool,
    /,
) -> _Plan:
    """From the engine's `Statistic` and `Pooling` records, whose fields it reads by name."""

def shortcut(method: Callable[..., Any], order: int, views_of: Callable[..., Any], /) -> Any: ...
def compute(
    plan: _Plan,
    arrays: _Arrays,
    order: int,
    reduction: str,
    reduced_axes: int,
    nan_policy: str,
    scalars: int,
    outs: tuple[NDArray[Any] | None, ...],
    overwrite_inputs: bool,
    whole: tuple[_States, float] | None,
    /,
) -> Any:
    """One loss. `outs` are the value, each gradient, and each Hessian."""

def values(
    plan: _Plan, models: _Models, nan_policy: str, reduced_axes: int, scaled: bool, /
) -> tuple[_Cells, _Cells | None]:
    """A row for each model and rule. With `scaled`, extreme ones are mantissas and powers of 2."""

def states(plan: _Plan, models: _Models, nan_policy: str, reduced_axes: int, /) -> _States:
    """Each model's fields in turn, in any memory order. `OutOfRange` for a state too large."""

def mark_missing(values: Any, marks: NDArray[np.bool_], /) -> None:
    """Set `marks`, which are broadcast, where an array or a (values, mask) tuple is missing."""

def by_group(
    plan: _Plan,
    models: _Models,
    nan_policy: str,
    codes: NDArray[Any],
    first: int,
    count: int,
    columns: NDArray[Any] | None,
    finished: bool,
    /,
) -> tuple[_Cells, NDArray[np.bool_]] | None:
    """States as (fields, groups, columns, models), and which groups have a row.

    With `finished`, each rule's values take the fields' place. They are None if a sum is in doubt.
    `codes` lie in [first, first + count), within ±2⁵³. `columns` numbers the kept cells from 0.
    Both are broadcast like the other arrays.
    """

def design_predict(
    matrix: _Matrix, intercept: bool, centre: _Cells | None, coef: _Cells, /
) -> tuple[_Cells, bool]:
    """(heads, rows) from C-contiguous (heads, width). The flag is false if a feature may be bad."""

def design_gram(
    matrix: _Matrix,
    intercept: bool,
    centre: _Cells | None,
    coef: _Cells | None,
    weights: NDArray[Any] | None,
    vectors: NDArray[Any] | None,
    products: int,
    grams: int,
    only_diagonals: bool,
    /,
) -> tuple[Any, Any, bool]:
    """XᵀV as (products, width), and XᵀWX as (grams, width, width). With `coef`, V is W·X·coef."""

def design_sums(
    plan: _Plan,
    matrix: _Matrix,
    intercept: bool,
    centre: _Cells | None,
    coef: _Cells,
    targets: NDArray[Any],
    further: tuple[Any, ...],
    weights: NDArray[Any] | None,
    offset: NDArray[Any] | None,
    order: int,
    only_diagonals: bool,
    floor: float | None,
    /,
) -> tuple[float, float, Any, Any, bool]:
    """The sums of the weight, the first statistic and its derivatives by `coef`, and the flag.

    The arrays after `coef` broadcast to (rows, heads).
    """

def interior_advance(
    state: _Cells, moved: _Cells, primal: float, dual: float, /
) -> tuple[float, float]:
    """This and the next two are the kernels of kernels/interior.hpp, on a (13, rows) state."""

def interior_direct(
    state: _Cells, moved: _Cells, /
) -> tuple[float, float, float, float, float]: ...
def interior_correct(state: _Cells, target: float, /) -> None: ...
def pool(plan: _Plan, weight: float, total: float, below: float, /) -> tuple[float, float, float]:
    """The first rule's value f at a sum and a mean below it, with f′ and −f″/f′² by the sum."""

def factorise(*chunks: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Each row's place among the sorted distinct integers or floats, and those, in 64 bits."""

def factorise_text(labels: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.int64]] | None:
    """The same for text, with a row for each label. None unless objects are all str or bytes."""

def factorise_arrow(stream: object, /) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    """The same for the capsule of an Arrow stream of text without nulls, with the labels."""

def factorise_objects(labels: NDArray[Any], /) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Number any objects as they first occur. Returns each row's code, and a row for each code."""

def pair_codes(
    first: NDArray[np.int32], first_count: int, second: NDArray[np.int32], second_count: int, /
) -> NDArray[np.int64]:
    """Overwrite `first` with the pairs' places among the sorted distinct ones, and return those.

    A pair is first * second_count + second.
    """

def recode(codes: NDArray[np.int32], by_code: NDArray[np.int32], /) -> None:
    """Overwrite each code with its entry in `by_code`."""

def first_rows(codes: NDArray[np.int32], count: int, /) -> NDArray[np.int64]:
    """The first row of each code below `count`, or -1."""

def fold(plan: _Plan, states: _States, /) -> _States:
    """Merge C-contiguous states along their second axis. Zeros are an empty state."""

def merge_at(
    plan: _Plan, table: _States, slots: NDArray[np.intp], batch: _States, write: bool, /
) -> bool:
    """Merge each group of `batch` into `table` at its own slot, or without `write` only try it.

    False if a sum leaves float64's range, which only `fold` mends.
    """

def finish(plan: _Plan, states: _States, nan_policy: str, /) -> _Cells:
    """A row for each pooling rule, from C-contiguous states."""

def naive_errors(
    series: NDArray[np.int32],
    times: NDArray[np.int32],
    values: NDArray[np.float64],
    series_count: int,
    cutoff_series: NDArray[np.int32],
    cutoff_times: NDArray[np.int32],
    season: int,
    omit: bool,
    /,
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """A row of errors for each cutoff, and a flaw for each series, as in runtime/history.hpp."""

def call_guarded(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """The call, in the default floating-point mode and with idle buffers at NumPy's disposal."""

def primitive(name: str, values: NDArray[Any], others: NDArray[Any], /) -> NDArray[Any]:
    """One of the math primitives, for its tests."""

def byte_mover(
    inputs: list[NDArray[Any]], outputs: list[NDArray[Any]], stream: bool, /
) -> Callable[[], None]:
    """A loop that only reads and writes these arrays, with `stream` past the cache."""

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
