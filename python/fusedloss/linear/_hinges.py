"""Losses that are straight between known kinks, as the linear program that they are.

Each row is a hinge: `w` times the pinball loss at its `level`, with `y` as its knot.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from fusedloss._engine._design import Design
from fusedloss.linear._faint import settled
from fusedloss.linear._interior import interior_point
from fusedloss.linear._newton import Found, smoothed
from fusedloss.linear._problem import Problem
from fusedloss.linear._progress import Progress
from fusedloss.linear._rows import InMemory, Linear, Rows, Vector, joined, spread_over
from fusedloss.linear._surfaces import EPS, Elements

# How many standard errors from a sample's fit a row must lie, to be taken to stay on its side.
_SURE = 3
_PROBES = 4
_REPAIRS = 4
# With no more rows than this, a step's cost is mostly fixed, and one program is quicker than two.
_FEW = 4000


def as_hinges(rows: Rows, terms: Elements, distance: float) -> Rows:
    """For a loss with kinks at `distance` on each side of the target. It says its own slopes."""
    rows = rows.weighty()
    knots = rows.y if rows.offset is None else rows.y - rows.offset
    beyond = np.abs(rows.y) + (2 * distance + 1)
    falling, rising = (terms.at(rows, rows.y + side * beyond)[1] for side in (-1, 1))
    if not distance:
        return Rows(rows.design, knots, rising - falling, level=falling / (falling - rising))
    # Both are flat between the kinks, so that they add no constant to hide a small minimum.
    lower = Rows(rows.design, knots - distance, -falling, level=np.ones_like(knots))
    return joined([lower, Rows(rows.design, knots + distance, rising, level=np.zeros_like(knots))])


def as_tied_hinges(
    rows: Rows, levels: Vector, penalty: float, centre: Any, intercept: bool
) -> Rows:
    """Hinges in all the heads' coefficients: for each head, and for each pair that may cross."""
    rows = rows.weighty()
    count, heads = len(rows.y), len(levels)
    matrix = rows.design.matrix if centre is None else rows.design.matrix - centre
    parts = [sparse.csr_array(matrix, dtype=np.float64), np.ones((count, int(intercept)))]
    each_head = np.eye(heads)
    mixing = np.vstack([each_head, each_head[:-1] - each_head[1:]])
    design = Design(sparse.kron(mixing, sparse.hstack(parts), format="csr"))
    knots = np.concatenate([np.tile(rows.y, heads), np.zeros(count * (heads - 1))])
    if rows.offset is not None:
        knots -= (mixing @ rows.offset.T).ravel()
    weights = np.outer([1] * heads + [penalty] * (heads - 1), rows.weighted(np.ones(count)))
    return Rows(
        design, knots, weights.ravel(), level=np.repeat([*levels, *[0] * (heads - 1)], count)
    )


class _HingeTerms:
    def at(self, rows: Any, p: Vector) -> tuple[Vector, Vector, Vector]:
        residuals = p - rows.y
        slopes = rows.w * ((residuals > 0) - rows.level)
        return slopes * residuals, slopes, np.zeros_like(p)


def fit_hinges(problem: Problem, progress: Progress) -> Found:
    """Only rows near the fit decide it: solve for those, and check the others' sides.

    This is Portnoy and Koenker's preprocessing. The problem has been examined.
    """
    coef = _constant(problem)
    # The size at which a sample is as large as the band of rows that it leaves in doubt.
    count = math.ceil((_SURE**2 * problem.count**2 * problem.size) ** (1 / 3))
    room = problem.data.room / max(problem.row_size, 1)
    most = min(problem.count / 3, room) if problem.count > min(_FEW, room) else 0
    while count < most and not (progress.is_spent or problem.is_wide):
        sample = problem.sampled(count)
        coef = interior_point(sample, coef, Progress(1e-3, 100)).coef
        found = _fit_band(problem, sample, coef, progress)
        if found is not None:
            return found
        count *= 3
    if problem.count <= room:
        whole = problem.but(data=InMemory(problem.data.collect(spread_over, 1)))
        found = interior_point(whole, coef, progress)
        if found.converged:
            return found
        coef = found.coef
    terms = _HingeTerms()

    def descend(problem: Problem, coef: Vector) -> Found:
        return smoothed(problem, terms, coef, problem.unit / 4, progress)

    return settled(problem, terms, descend(problem, coef), descend, progress)


def _constant(problem: Problem) -> Vector:
    coef = np.zeros(problem.size)
    if problem.intercept:
        rows: Any = problem.sample
        rank = int(rows.level.mean() * (len(rows.y) - 1))
        coef[-1] = np.partition(rows.y, rank)[rank]
    return coef


def _fit_band(problem: Problem, sample: Any, coef: Vector, progress: Progress) -> Found | None:
    """None if the sample's fit was too far off."""
    # Random directions of unit variance, whose predictions are large where the fit is unsure.
    normals = np.random.default_rng(0).normal(size=(problem.size, _PROBES))
    probes = linalg.solve_triangular(linalg.cholesky(problem.gram), normals)
    options = (problem.linear(coef), problem.linear(probes))
    distances = np.abs(_distances(sample.data.rows, *options))
    reach = np.quantile(distances, sample.count / problem.count)
    # Rows that a fit passes through, as it does through many tied targets, have no side.
    rounding = 1e-3 * problem.unit / math.sqrt(problem.count)
    sided = problem.data.map(_with_sides, *options, max(reach, rounding))
    for _ in range(_REPAIRS):
        near, *far = sided.sum(_summaries)
        if near * problem.row_size > problem.data.room:
            break
        band = joined([sided.collect(_near), *_stand_ins(problem, *far)])
        reduced = problem.but(data=InMemory(band), count=len(band.y))
        found = interior_point(reduced, coef, progress)
        linear = problem.linear(found.coef)
        (wrong,) = sided.sum(_misplaced, linear)
        if not wrong or progress.is_spent:
            return found if found.converged or progress.is_spent else None
        if wrong > 3 * sample.count or not found.converged:
            break
        sided = sided.map(_corrected, linear)
    return None


def _distances(rows: Rows, linear: Linear, probes: Linear) -> Vector:
    moved: Any = probes.of(rows.design)
    errors = np.sqrt(np.einsum("ij,ij->i", moved, moved))
    distances: Vector = (rows.margins(linear) - rows.y) / np.maximum(errors, EPS)
    return distances


def _with_sides(rows: Rows, linear: Linear, probes: Linear, reach: float) -> Rows:
    distances = _distances(rows, linear, probes)
    above, below = distances > reach, distances < -reach
    return rows._replace(side=above.view(np.int8) - below.view(np.int8))


def _near(rows: Rows) -> Rows:
    return rows._replace(side=None).take(np.flatnonzero(rows.side == 0))


def _summaries(rows: Any) -> tuple[Any, ...]:
    """The rows that are near. Then for each side, the sums of |slope| times 1, X and the knot."""
    sums = []
    for slopes in (rows.side > 0) * (1 - rows.level), (rows.side < 0) * rows.level:
        slopes *= rows.w
        product = rows.design.gram(None, slopes, False, order=1)[0]
        sums.append(np.concatenate([[slopes.sum()], product, [slopes @ rows.y]]))
    return len(rows.y) - np.count_nonzero(rows.side), *sums


def _stand_ins(problem: Problem, above: Vector, below: Vector) -> list[Rows]:
    """One row with the same slope as all those on a side. Its kink keeps the program bounded."""
    found = []
    for sums in above, below:
        if sums[0] > 0:
            mean = sums[None, 1:-1] / sums[0]
            design = Design(sparse.csr_array(mean) if problem.sample.design.is_sparse else mean)
            found.append(Rows(design, sums[-1:] / sums[0], 2 * sums[:1], level=np.array([0.5])))
    return found


def _overshoot(rows: Any, linear: Linear) -> Vector:
    overshoot: Vector = (rows.y - rows.margins(linear)) * rows.side
    return overshoot


def _misplaced(rows: Any, linear: Linear) -> tuple[int]:
    """How many rows are on the other side."""
    return (int(np.count_nonzero(_overshoot(rows, linear) > 0)),)


def _corrected(rows: Any, linear: Linear) -> Any:
    return rows._replace(side=rows.side * (_overshoot(rows, linear) <= 0))
