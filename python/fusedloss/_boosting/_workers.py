"""The processes that share the rows, and samples that don't depend on how they are shared."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_Value = TypeVar("_Value")


class _Failure(NamedTuple):
    message: str


class _PeerError(ValueError):
    """Another worker has failed, and told all the others."""


class Workers:
    """One process. A library with a way for several to talk overrides the first three members."""

    count = 1
    rank = 0

    def _exchange(self, value: Any) -> list[Any]:
        return [value]

    def gather(self, value: _Value) -> list[_Value]:
        """Every worker's value, by rank. They must all make the same calls in the same order."""
        values = self._exchange(value)
        for rank, each in enumerate(values):
            if isinstance(each, _Failure):
                raise _PeerError(f"worker {rank} failed: {each.message}")
        return values

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """An error in one worker is raised in all, which would otherwise wait for it."""
        try:
            yield
        except _PeerError:
            raise
        except Exception as error:
            self._exchange(_Failure(str(error)))
            raise
        self.gather(None)


class Rows:
    """The rows of every worker whose weight is not 0, and at most `size` evenly spaced ones."""

    def __init__(self, workers: Workers, length: int, w: Array | None, size: int) -> None:
        counted = None if w is None or w.all() else np.flatnonzero(w)
        counts = workers.gather(length if counted is None else len(counted))
        self.workers, self.count = workers, sum(counts)
        # An odd step doesn't fall in with rows that alternate.
        step = -(-self.count // size) | 1
        spaced = slice(-sum(counts[: workers.rank]) % step, None, step)
        self._chosen = spaced if counted is None else counted[spaced]
        self._length, self._w = length, w

    @functools.cached_property
    def weights(self) -> Array:
        """Those of the chosen rows."""
        return self.sample(np.broadcast_to(1.0, self._length) if self._w is None else self._w)[0]

    def sample(self, *arrays: Array) -> list[Array]:
        """The chosen rows of each array, in float64. Every worker gets the same."""
        shares = self.workers.gather([array[self._chosen] for array in arrays])
        return [np.concatenate(parts, dtype=np.float64) for parts in zip(*shares, strict=True)]
