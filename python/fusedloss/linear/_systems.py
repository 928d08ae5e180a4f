"""Solves the linear system of a Newton step: directly, or by conjugate gradients."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from fusedloss.linear._rows import Vector

# A column is in doubt if the others leave less than this share of its square unexplained.
DOUBTFUL = 1e-10
# What is added to a unit diagonal, in turn, where rounding leaves a matrix short of definite.
_NUDGES = (1e-14, 1e-12, 1e-9)
_MOST_PRODUCTS = 2000


class System(NamedTuple):
    solve: Callable[[Vector], Vector]
    diagonal: Vector
    # The least share of a column's square that the others leave unexplained, roughly.
    pivot: float

    def times(self, factor: float) -> "System":
        return System(lambda right: self.solve(right) / factor, self.diagonal * factor, self.pivot)


def factored(matrix: Vector) -> System | None:
    """None if the matrix is not positive semidefinite with a positive diagonal."""
    diagonal = matrix.diagonal()
    factor, failed = lapack.dpotrf(matrix.T, True)  # The lower factor is the quicker.
    for nudge in _NUDGES if failed else ():
        factor, failed = lapack.dpotrf(matrix + np.diag(nudge * diagonal), True)
        if not failed:
            break
    if failed:
        return None
    # The inverse's diagonal, unlike the factor's, doesn't depend on the order of the columns.
    inverse = lapack.dtrtri(factor, True)[0].T
    pivot = 1 / max((np.vecdot(inverse, inverse) * diagonal).tolist())
    if not pivot > 0:
        return None
    return System(lambda right: lapack.dpotrs(factor, right, True)[0], diagonal, pivot)


def iterated(times: Callable[[Vector], Vector], diagonal: Vector, accuracy: float) -> System:
    """For a matrix known by its products. Each solution shrinks the residual by `accuracy`."""
    scaling = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)

    def solve(right: Vector) -> Vector:
        found, residual = np.zeros_like(right), right.copy()
        direction = scaling * residual
        size = residual @ direction
        enough = accuracy**2 * size
        for _ in range(_MOST_PRODUCTS):
            if not size > enough:
                break
            product = times(direction)
            # Only rounding leads along a direction that has no curvature.
            if not (bend := direction @ product) > 1e-14 * (direction**2 @ diagonal):
                break
            found += size / bend * direction
            residual -= size / bend * product
            scaled = scaling * residual
            size, before = residual @ scaled, size
            direction = scaled + size / before * direction
        return found

    return System(solve, diagonal, 1e-4)


class _OneBlasThread:
    """BLAS's threads spin after each call, which stalls ours. Fits may overlap, so they count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fits = 0
        self._before: list[int] = []

    @functools.cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas").lib_controllers

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._fits:
                self._before = [each.get_num_threads() for each in self._libraries]
                self._set([1] * len(self._before))
            self._fits += 1
        try:
            yield
        finally:
            with self._lock:
                self._fits -= 1
                if not self._fits:
                    self._set(self._before)

    def _set(self, threads: list[int]) -> None:
        for library, count in zip(self._libraries, threads, strict=True):
            library.set_num_threads(count)


one_blas_thread = _OneBlasThread()
