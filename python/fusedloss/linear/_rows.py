"""The rows that a model is fitted to, as one block in memory or as many on Dask's workers."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fusedloss._engine._design import Design

Vector: TypeAlias = NDArray[np.float64]

_GOLDEN = (math.sqrt(5) - 1) / 2


class Linear(NamedTuple):
    """Coefficients, with all that a block needs to apply them."""

    coef: Vector
    intercept: bool
    centre: Vector | None

    def of(self, design: Design) -> Any:
        return design.predict(self.coef, self.intercept, centre=self.centre)


class Rows(NamedTuple):
    design: Design
    y: Vector
    w: Vector | None = None
    offset: Vector | None = None
    # Of a hinge's quantile, and the side of its knot on which a row is thought to lie.
    level: Vector | None = None
    side: NDArray[np.int8] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.design.matrix, *self[1:])

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        others: Any = (None if each is None else each[rows] for each in self[1:])
        return Rows(self.design.take(rows), *others)

    def weighted(self, values: Vector) -> Vector:
        return values if self.w is None else values * self.w

    def weighty(self) -> "Rows":
        """Without the rows of weight 0."""
        return self if self.w is None or self.w.all() else self.take(np.flatnonzero(self.w))

    def margins(self, linear: Linear) -> Vector:
        found: Vector = linear.of(self.design)
        if self.offset is not None:
            found += self.offset
        return found


def _rebuilt(matrix: Any, *others: Any) -> Rows:
    return Rows(Design(matrix), *others)


def joined(parts: list[Rows]) -> Rows:
    parts = [each for each in parts if len(each.y)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    matrices = [each.design.matrix for each in parts]
    is_sparse = any(each.design.is_sparse for each in parts)
    matrix = (
        sparse.vstack(list(map(sparse.csr_array, matrices))) if is_sparse else np.vstack(matrices)
    )
    fields = zip(*(each[1:] for each in parts), strict=True)
    return _rebuilt(matrix, *(None if own[0] is None else np.concatenate(own) for own in fields))


def spread_over(rows: Rows, share: float) -> Rows:
    """A row from each of equal stretches. Its place there varies, as data may have a period."""
    size = len(rows.y)
    if (count := math.ceil(size * share)) >= size:
        return rows
    steps = np.arange(count)
    places = (steps + steps * _GOLDEN % 1) * (size / count)
    return rows.take(places.astype(np.intp))


class Data(Protocol):
    """Work is a function of a block of `Rows` and of further arguments, which it leaves intact."""

    # The most elements of X that may be brought together in memory.
    room: float

    def sum(self, work: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
        """The sum over the blocks of each item that `work` returns. None stays None."""

    def map(self, work: Callable[..., Rows], *arguments: Any) -> "Data":
        """Other rows, block for block."""

    def collect(self, work: Callable[..., Rows], *arguments: Any) -> Rows:
        """The same, as one block in memory."""


class InMemory:
    room = math.inf

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def sum(self, work: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
        return work(self.rows, *arguments)

    def map(self, work: Callable[..., Rows], *arguments: Any) -> "InMemory":
        return InMemory(work(self.rows, *arguments))

    def collect(self, work: Callable[..., Rows], *arguments: Any) -> Rows:
        return work(self.rows, *arguments)


class OnWorkers:
    """Nothing is kept between passes: each task makes its block's `Rows` anew with `read`."""

    room = float(1 << 25)

    def __init__(self, passes: Any, read: Callable[..., Any]) -> None:
        self._passes, self._read = passes, read

    def sum(self, work: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
        return self._passes.reduce(self.map(work, *arguments)._read, _added)

    def map(self, work: Callable[..., Any], *arguments: Any) -> "OnWorkers":
        return OnWorkers(self._passes, functools.partial(_then, self._read, work, arguments))

    def collect(self, work: Callable[..., Rows], *arguments: Any) -> Rows:
        listed = self.map(work, *arguments).map(_in_list)
        return joined(self._passes.reduce(listed._read, operator.add))


def _then(read: Any, work: Any, arguments: tuple[Any, ...], /, **block: Any) -> Any:
    with np.errstate(all="ignore"):
        return work(read(**block), *arguments)


def _in_list(rows: Rows) -> list[Rows]:
    return [rows]


def _added(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(None if a is None else a + b for a, b in zip(first, second, strict=True))
