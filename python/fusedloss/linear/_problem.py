"""The data and the penalty, in the coordinates that the solvers work in.

Those are the coefficients of centred columns, with the intercept last. Once a problem has been
`examined`, they leave out any column that the others repeat.
"""

import copy
import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from fusedloss._engine._design import Design
from fusedloss.linear._rows import Data, InMemory, Linear, Rows, Vector, spread_over
from fusedloss.linear._systems import DOUBTFUL, System, factored, iterated

# With more columns than this, no d × d matrix is formed.
WIDEST = 2500
# A part of a column that is less than this share of its size is taken for rounding.
_NOISE = 1e-13
# A column is replaced if the others leave less than this share of its square unexplained. That is
# far more than a Hessian needs, and leaves room for uneven curvatures.
_ALIKE = 1e-6
# Each round tells apart three more digits, so these reach the noise.
_ROUNDS = 6


class Collinear(Exception):
    """The columns must be examined before this problem can be solved."""


class Problem:
    """`alpha` goes with the weighted *sum* of the loss. `sample` has a few hundred of the rows."""

    # Which of the design's coefficients are solved for, if not all, and the model's from those.
    free: Any = None
    back: Vector | None = None
    # The penalty's matrix for alpha = 1, where there is a `back`.
    metric: Vector | None = None
    # Of the free columns. A problem has one once it has been examined.
    gram: Vector | None = None

    def __init__(
        self,
        data: Data,
        sample: Rows,
        count: int,
        weight: float,
        centre: Vector | None,
        *,
        intercept: bool,
        alpha: float = 0.0,
    ) -> None:
        self.data, self.sample, self.count, self.weight = data, sample, count, weight
        self.centre, self.intercept, self.alpha = centre, intercept, alpha
        self.columns = sample.design.shape[1]
        self.size = self.columns + intercept
        self.is_wide = self.columns > WIDEST
        # 1 for each coefficient that is penalised.
        self.penalised = np.ones(self.size)
        self.penalised[self.columns :] = 0

    def but(self, **changes: Any) -> "Problem":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def mapped(self, work: Any, *arguments: Any) -> "Problem":
        return self.but(data=self.data.map(work, *arguments), sample=work(self.sample, *arguments))

    def sampled(self, count: int) -> "Problem":
        """The same problem on about `count` of the rows, in memory."""
        rows = self.data.collect(spread_over, count / self.count)
        weight = len(rows.y) if rows.w is None else float(rows.w.sum())
        return self.but(
            data=InMemory(rows),
            count=len(rows.y),
            weight=weight,
            alpha=self.alpha * weight / self.weight,
        )

    @property
    def row_size(self) -> float:
        """The elements that a row of X stores."""
        design = self.sample.design
        return float(design.matrix.nnz / design.shape[0] if design.is_sparse else self.columns)

    @property
    def hessian_cost(self) -> float:
        """Roughly how many passes for a gradient a Hessian adds. In a small fit, none."""
        if self.is_wide or self.count * self.columns < 50_000:
            return 0.0
        passes = self.row_size / (5 if self.sample.design.is_sparse else 30)
        return 0.5 + passes + self.size**3 / (40 * self.count * max(self.row_size, 1))

    # Coordinates.

    def whole(self, coef: Vector) -> Vector:
        """With a 0 for each column that is left out."""
        if self.free is None:
            return coef
        whole = np.zeros((self.columns + self.intercept, *coef.shape[1:]))
        whole[self.free] = coef
        return whole

    def linear(self, coef: Vector) -> Linear:
        return Linear(self.whole(coef), self.intercept, self.centre)

    def uncentred(self, coef: Vector) -> Vector:
        """For the design as it is stored."""
        whole = self.whole(coef)
        if self.centre is not None:
            whole = whole.copy()
            whole[-1] -= self.centre @ whole[:-1]
        return whole

    def of_model(self, coef: Vector) -> Vector:
        """For the user's X."""
        return self.uncentred(coef) if self.back is None else self.back @ coef

    def kept(self, sums: Vector) -> Vector:
        """The free part of a gradient or a diagonal."""
        return sums if self.free is None else sums[self.free]

    def pull(self, coef: Vector) -> Vector:
        """The penalty's gradient."""
        return self.alpha * (self.penalised * coef if self.metric is None else self.metric @ coef)

    # Newton's systems.

    def system(self, hess: Vector, *, is_damped: bool) -> System | None:
        """From the loss's Hessian for all the columns."""
        if self.free is not None:
            hess = hess[self.free][:, self.free]
        if self.alpha:
            hess = hess + self.alpha * (
                np.diag(self.penalised) if self.metric is None else self.metric
            )
        # When damped, a column without curvature has no slope either, and stays as it is.
        if is_damped and 0 in hess.diagonal().tolist():
            hess = hess + np.diag(hess.diagonal() == 0)
        return factored(hess)

    def weighted_system(self, curved: Data, accuracy: float = 1e-3) -> tuple[Vector, System | None]:
        """XᵀV, and the system of XᵀWX. Each row has its V as `y` and its W as `w`."""
        order = "diagonal" if self.is_wide else 2
        product, hess = curved.sum(_gram, self.intercept, self.centre, order)
        if not self.is_wide:
            return self.kept(product), self.system(hess, is_damped=True)

        def times(vector: Vector) -> Vector:
            (found,) = curved.sum(_gram_times, vector, self.intercept, self.centre)
            total: Vector = found + self.pull(vector)
            return total

        return product, iterated(times, hess + self.alpha * self.penalised, accuracy)

    def product(self, data: Data) -> Vector:
        """Xᵀy."""
        return self.kept(data.sum(_gram, self.intercept, self.centre, 1)[0])

    def moves(self, step: Vector) -> float:
        """The root mean square of what a step adds to the predictions."""
        (squares,) = self.data.sum(_squares, self.linear(step))
        return math.sqrt(squares / self.weight)

    @property
    def unit(self) -> float:
        """A typical distance between targets, whatever the outliers and the ties."""
        rows = self.sample
        y = np.sort(rows.y if rows.offset is None else rows.y - rows.offset)
        return typical(y - y[len(y) // 2]) or abs(float(y[0])) or 1.0

    # Columns that depend on the others.

    def is_clear(self, system: System | None) -> bool:
        """Whether each column adds more than rounding to the others, as far as a system shows."""
        if system is None or system.pivot < DOUBTFUL:
            return False
        if self.centre is None or self.free is not None:
            return True
        offsets = self.centre * self.centre / system.diagonal[:-1]
        return bool(max(offsets.tolist()) * system.diagonal[-1] < DOUBTFUL / _NOISE**2)

    def require_examined(self) -> None:
        if self.gram is None and not self.is_wide:
            raise Collinear

    def examined(self) -> "Problem":
        """The same problem without repeated columns, and with nearly repeated ones made distinct.

        A Hessian has the square of X's condition number. So a column that the others all but
        explain is replaced by what they leave of it, which is computed from X itself.
        """
        if self.gram is not None or self.is_wide:
            return self
        problem, back = self, self.uncentred(np.eye(self.size))
        gram = self._plain_gram()
        if (units := self._units(gram.diagonal()[: self.columns])) is not None:
            problem = self.mapped(_rescaled, units)
            problem.centre = None if self.centre is None else self.centre * units
            back[:, : self.columns] *= units
            gram = problem._plain_gram()
        sizes = np.sqrt(gram.diagonal())
        if problem.centre is not None:
            sizes[:-1] = np.hypot(sizes[:-1], problem.centre)
        free = np.arange(self.columns, self.size)  # The intercept is always kept.
        for remaining in reversed(range(_ROUNDS)):
            free, doubtful, leftovers = _dependencies(gram, sizes, free)
            noise = sizes @ np.abs(leftovers)
            # If one arbitrary mixture of the leftovers is 0, so is each.
            mixture = np.divide(2 + np.sin(doubtful), noise, out=0 * noise, where=noise > 0)
            allowed = 3 * _NOISE * math.sqrt(len(doubtful))
            if not (remaining and len(doubtful)) or problem.moves(leftovers @ mixture) <= allowed:
                break
            problem = problem.mapped(_replaced, doubtful, problem.linear(leftovers))
            if problem.centre is not None:
                problem.centre = problem.centre.copy()
                problem.centre[doubtful] = 0
            back[:, doubtful], sizes[doubtful] = back @ leftovers, noise
            gram = problem._plain_gram()
        if problem is self and not len(doubtful):
            return self.but(gram=gram)
        back = _least_norm(back[:, free], back @ leftovers, self.penalised)
        return problem.but(
            free=free,
            size=len(free),
            penalised=self.penalised[free],
            back=back,
            metric=back.T @ (self.penalised[:, None] * back),
            gram=gram[free][:, free],
        )

    def _plain_gram(self) -> Vector:
        gram: Vector = self.data.sum(_gram, self.intercept, self.centre, 2)[1] / self.weight
        return gram

    def _units(self, squares: Vector) -> Vector | None:
        """Powers of 2 for the columns whose squares are out of range, if there are any."""
        # Under a penalty, a tiny column counts for nothing.
        extreme = ~(squares < 1e250) | ((squares < 1e-250) & (not self.alpha))
        if not extreme.any():
            return None
        exponents = np.frexp(self.data.sum(_magnitudes)[0])[1]
        exponents = np.clip(exponents, -1000, 1000) * (extreme & (np.abs(exponents) > 300))
        return np.ldexp(1.0, -exponents) if exponents.any() else None


def typical(values: Vector) -> float:
    """The median size of the values that are not 0, or 0."""
    sizes = np.abs(values[values != 0])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 0.0


def _dependencies(gram: Vector, sizes: Vector, settled: Any) -> tuple[Any, Any, Vector]:
    """The free columns, the doubtful ones, and coefficients for what is left of each of those.

    The `settled` columns are chosen first, since a leftover has fewer good digits than they do.
    """
    scales = np.maximum(np.sqrt(gram.diagonal()), _NOISE / math.sqrt(_ALIKE) * sizes)
    scales[scales == 0] = 1
    favour = np.ones_like(scales)
    favour[settled] = 2.0**20
    scaled = gram * (favour / scales) * (favour / scales)[:, None]
    factor, order, rank, _ = linalg.lapack.dpstrf(scaled, tol=_ALIKE)
    free, doubtful = order[:rank] - 1, order[rank:] - 1
    leftovers = np.zeros((len(gram), len(doubtful)))
    if rank and len(doubtful):
        shares = linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
        shares *= favour[free, None] / favour[doubtful]
        # Rounding must not involve a column that has no part in it: its unit may be tiny.
        leftovers[free] = np.where(np.abs(shares) > _NOISE / 10, -shares, 0)
    leftovers[doubtful, np.arange(len(doubtful))] = 1
    return np.sort(free), doubtful, leftovers * scales[doubtful] / scales[:, None]


def _least_norm(back: Vector, idle: Vector, penalised: Vector) -> Vector:
    """Adds what changes no prediction, so that the coefficients are as small as they can be."""
    if not idle.size or not back.size:
        return back
    idle = idle / np.abs(penalised[:, None] * idle).max(axis=0)
    masked = (penalised[:, None] * each for each in (idle, back))
    least: Vector = back - idle @ linalg.lstsq(*masked, cond=1e-7, lapack_driver="gelsy")[0]
    return least


# The work on a block.


def _gram(rows: Rows, intercept: bool, centre: Vector | None, order: Any) -> tuple[Any, ...]:
    return tuple(rows.design.gram(rows.w, rows.y, intercept, centre=centre, order=order))


def _gram_times(rows: Rows, vector: Vector, intercept: bool, centre: Any) -> tuple[Vector]:
    return (rows.design.gram_times(rows.w, vector, intercept, centre=centre),)


def _squares(rows: Rows, linear: Linear) -> tuple[float]:
    moved: Any = linear.of(rows.design)
    return (float(rows.weighted(moved) @ moved),)


def _magnitudes(rows: Rows) -> tuple[Vector]:
    return (np.hypot(*rows.design.moments(rows.w)),)


def _rescaled(rows: Rows, units: Vector) -> Rows:
    matrix = rows.design.matrix
    scaled = matrix @ sparse.diags_array(units) if rows.design.is_sparse else matrix * units
    return rows._replace(design=Design(scaled))


def _replaced(rows: Rows, columns: Any, linear: Linear) -> Rows:
    """With predictions in place of some columns."""
    matrix, new = rows.design.matrix, linear.of(rows.design)
    if rows.design.is_sparse:
        order = np.arange(matrix.shape[1])
        order[columns] = matrix.shape[1] + np.arange(len(columns))
        matrix = sparse.hstack([matrix, sparse.csr_array(new)], format="csr")[:, order]
    else:
        matrix = np.array(matrix, dtype=np.float64)
        matrix[:, columns] = new
    return rows._replace(design=Design(matrix))
