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
        if self.count == 1:
            return [value]
        values = self._exchange(value)
        for rank, each in enumerate(values):
            if isinstance(each, _Failure):
                raise _PeerError(f"worker {rank} failed: {each.message}")
        return values

    def together(self) -> contextlib.AbstractContextManager[None]:
        """An error in one worker is raised in all, which would otherwise wait for it."""
        return contextlib.nullcontext() if self.count == 1 else self._sharing_errors()

    @contextlib.contextmanager
    def _sharing_errors(self) -> Iterator[None]:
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
        own = length if counted is None else len(counted), w is not None
        counts, weighted = zip(*workers.gather(own), strict=True)
        # A worker with no rows has no weights, but must make the same calls as the others.
        self._w = np.ones(length) if w is None and any(weighted) else w
        self.workers, self.count = workers, sum(counts)
        # An odd step doesn't fall in with rows that alternate.
        step = -(-self.count // size) | 1
        spaced = slice(-sum(counts[: workers.rank]) % step, None, step)
        self._chosen = spaced if counted is None else counted[spaced]
        self._size = -(-self.count // step)

    @functools.cached_property
    def weights(self) -> Array:
        """Those of the chosen rows."""
        return np.ones(self._size) if self._w is None else self.sample(self._w)[0]

    @functools.cached_property
    def total_weight(self) -> float:
        """That of the chosen rows."""
        return self._size if self._w is None else float(self.weights.sum())

    @property
    def mean_weight(self) -> float:
        return self.total_weight / self._size

    def sample(self, *arrays: Array) -> list[Array]:
        """The chosen rows of each array, in float64. Every worker gets the same."""
        if self.workers.count == 1:
            return [array[self._chosen].astype(np.float64) for array in arrays]
        shares = self.workers.gather([array[self._chosen] for array in arrays])
        return [np.concatenate(parts, dtype=np.float64) for parts in zip(*shares, strict=True)]
