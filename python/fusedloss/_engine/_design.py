"""A matrix of features, and the sums that a linear model needs of it, each from one pass.

X has n rows and d columns. With `intercept` it has a further, last column of ones, and D = d + 1;
otherwise D = d. `centre` is a (d,) vector that is subtracted from each row as it is loaded, so the
intercept is then the prediction at the centre. Only a dense X takes one.

Arrays with an entry for each row may have any real dtype and layout. Every pass raises an
`InputError` whose `argument` is "X" for a feature that is not finite, even at a weight of 0.
"""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fusedloss import _core
from fusedloss._engine._call import Call
from fusedloss._engine._matrix import as_matrix, check_structure, refuse_bad_feature
from fusedloss._engine._plan import Plan, packed
from fusedloss._inputs import Floats, Input, InputError, Masked, as_float64

# The highest derivative, or only the diagonal of the second.
Order: TypeAlias = Literal[0, 1, 2, "diagonal"]


class Sums(NamedTuple):
    """Weighted sums over the elements, of which a row has one for each head.

    `grad` is shaped like the coefficients. `hess` is (D, D), or (q, D, D) for q heads; diagonals
    alone are shaped like `grad`. Derivatives that were not asked for are None.
    """

    weight: float
    value: float
    grad: Any
    hess: Any


class Design:
    """Holds X, in place if it can. `matrix` is the ndarray or the CSR matrix that it reads."""

    def __init__(self, X: Any) -> None:
        self.matrix: Any = as_matrix(X)
        self.is_sparse = not isinstance(self.matrix, np.ndarray)

    @property
    def shape(self) -> tuple[int, int]:
        shape: tuple[int, int] = self.matrix.shape
        return shape

    def take(self, rows: Any) -> "Design":
        """Some rows, by their numbers, a mask or a slice. A slice of a dense X is a view."""
        if self.is_sparse:
            check_structure(self.matrix)
        elif self.matrix.flags.c_contiguous and getattr(rows, "dtype", None) == np.intp:
            return Design(self.matrix.take(rows, axis=0))  # Indexing takes several times as long.
        return Design(self.matrix[rows])

    def predict(self, coef: Any, intercept: bool, *, centre: Any = None) -> Floats:
        """X @ coef: (n,) from (D,), or (n, q) in Fortran order from (D, q)."""
        by_head, finite = _core.design_predict(*self._read(intercept, centre), _by_head(coef))
        self._check(finite)
        return by_head.T if _has_heads(coef) else by_head[0]

    def gram(
        self, weights: Any, vectors: Any, intercept: bool, *, centre: Any = None, order: Order = 2
    ) -> tuple[Any, Any]:
        """XᵀV and XᵀWX. The weights don't enter XᵀV, and may have any sign.

        `vectors` are (n,), (n, k) or None, and give (D,), (D, k) or None. `weights` are (n,), or
        None for ones, and give (D, D); (n, q) gives (q, D, D). With `order=1` that is None, and
        with "diagonal" it is (D,) or (D, q).
        """
        counts = (0 if vectors is None else _count(vectors), 0 if order == 1 else _count(weights))
        arrays = (_columns(weights), _columns(vectors))
        products, grams, finite = _core.design_gram(
            *self._read(intercept, centre), None, *arrays, *counts, order == "diagonal"
        )
        self._check(finite)
        return _shaped(products, vectors), _shaped(grams, weights)

    def gram_times(self, weights: Any, v: Any, intercept: bool, *, centre: Any = None) -> Floats:
        """XᵀW(Xv), shaped like `v`. For a `v` of (D, q) the weights may be (n, q)."""
        heads = _by_head(v)
        products, _, finite = _core.design_gram(
            *self._read(intercept, centre), heads, _columns(weights), None, len(heads), 0, False
        )
        self._check(finite)
        shaped: Floats = _shaped(products, v)
        return shaped

    def moments(self, weights: Any) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation, under (n,) weights ≥ 0 or None.

        The deviation of a constant column is exactly 0. Without any weight, both are 0.
        """
        rows, columns = self.shape
        weights = None if weights is None else as_float64(weights)
        if rows == 0 or (weights is not None and not weights.any()):
            refuse_bad_feature(self.matrix)
            return np.zeros(columns), np.zeros(columns)
        # The heaviest row is within √n deviations of the mean, which bounds the cancellation.
        heaviest = 0 if weights is None else int(weights.argmax())
        centre = None if self.is_sparse else self.matrix[heaviest].astype(np.float64)
        vectors = np.broadcast_to(1.0, rows) if weights is None else weights
        sums, squares = self.gram(weights, vectors, True, centre=centre, order="diagonal")
        with np.errstate(all="ignore"):
            shift, square = sums[:-1] / sums[-1], squares[:-1] / sums[-1]
            variance = square - shift * shift
            mean, scale = shift if centre is None else centre + shift, np.sqrt(variance)
            sound = (variance > 1e-6 * square) & (variance > 1e-290) & (square < math.inf)
            # The few columns whose squares cancel or leave the range get a second look.
            for j in np.flatnonzero(~sound & ((shift != 0) | (square != 0))):
                column = self.matrix[:, [j]]
                column = as_float64(column.toarray() if self.is_sparse else column)[:, 0]
                mean[j], scale[j] = _moments_of(column, vectors, heaviest)
        return mean, scale

    def sums(
        self,
        plan: Plan,
        coef: Any,
        y: Input,
        weights: Input | None,
        offset: Input | None,
        further: tuple[Any, ...],
        *,
        intercept: bool,
        order: Order,
        centre: Any = None,
        floor: float | None = None,
    ) -> Sums:
        """The sums of the plan's first statistic at X @ coef + offset, and of its derivatives.

        `coef` is (D,), or (D, q) for a loss with q heads. `y`, `weights`, `offset` and each of the
        `further` predicted arguments are scalars or (n,), (n, 1), (1, q) or (n, q) arrays.

        With `floor=c`, each element's curvature is max(h, c·g/r, 0), where r is the prediction less
        the target. Where r is 0 it is max(h, 0).

        A sum that overflows is infinite or NaN. A prediction that is NaN or outside the domain is
        an `InputError` whose `argument` is the loss's name for it, such as "y_pred".
        """
        target, weight, shift = _columns(y), _columns(weights), _columns(offset)
        others = tuple(map(_columns, further))
        diagonal = order == "diagonal"
        try:
            total, value, grad, hess, finite = _core.design_sums(
                plan.handle,
                *self._read(intercept, centre),
                _by_head(coef),
                target,
                others,
                weight,
                shift,
                2 if order == "diagonal" else order,
                diagonal,
                floor,
            )
        except _core.Fault as fault:
            row = fault.args[2] // _count(coef)
            predicted = self._predict_row(row, coef, intercept, centre)
            if shift is not None:
                with np.errstate(all="ignore"):
                    shifts = np.broadcast_to(shift, (self.shape[0], _count(coef)))
                    predicted = predicted + as_float64(shifts[row])
            shape = (self.shape[0], *np.shape(coef)[1:])
            given = (y, np.broadcast_to(predicted, shape), *further, weights)
            raise _worded(plan, fault, given, offset) from None
        self._check(finite)
        return Sums(total, value, _shaped(grad, coef), _shaped(hess, coef))

    def _read(self, intercept: bool, centre: Any) -> tuple[Any, bool, Floats | None]:
        """The first arguments of every pass."""
        x = self.matrix
        return (
            (x.data, x.indices, x.indptr, *x.shape) if self.is_sparse else x,
            bool(intercept),
            None if centre is None else packed(centre),
        )

    def _check(self, finite: bool) -> None:
        if not finite:
            refuse_bad_feature(self.matrix)

    def _predict_row(self, row: int, coef: Any, intercept: bool, centre: Any) -> Floats:
        x, intercept, centre = self._read(intercept, centre)
        one = (*x[:2], x[2][row : row + 2], 1, x[4]) if self.is_sparse else x[row : row + 1]
        by_head, finite = _core.design_predict(one, intercept, centre, _by_head(coef))
        self._check(finite)
        return by_head[:, 0]


@np.errstate(all="ignore")
def pooled(plan: Plan, sums: Sums, below: float = 1.0) -> tuple[float, Any, Any]:
    """The loss and its derivatives, from the sums over all the rows.

    `below` is the mean of the pooling rule's denominator, if it has one.
    """
    value, slope, bend = _core.pool(plan.handle, sums.weight, sums.value, below)
    grad = None if sums.grad is None else sums.grad * slope
    hess = None if sums.hess is None else sums.hess * slope
    if hess is not None and bend:
        hess -= root_term(grad, bend)
    return value, grad, hess


def root_term(grad: Any, bend: float) -> Floats:
    """What a root takes from the Hessian: bend·ggᵀ."""
    scaled = grad * math.sqrt(bend)
    return np.outer(scaled, scaled)


def _worded(plan: Plan, fault: _core.Fault, given: tuple[Any, ...], offset: Any) -> ValueError:
    shifts, *rest = (
        each if each is None or isinstance(each, Masked) else np.asarray(each)
        for each in (0.0 if offset is None else offset, *given)
    )
    arrays = tuple(rest)
    call = Call.of_arrays(plan.signature, arrays)
    kind, argument, index, *_ = fault.args
    if kind != "missing":
        return plan._error(fault, call)
    found = call.element(argument, index)
    if argument == 1:
        shift = Call.of_arrays(plan.signature, arrays, (shifts, *arrays[1:])).element(0, index)
        if not math.isnan(shift.value):
            return InputError(found, "as its terms overflow and cancel: rescale X or coef")
        found = shift._replace(argument="offset")
    return InputError(found, "a missing value: give its row a weight of 0 to leave it out")


def _moments_of(column: Floats, weights: Floats, heaviest: int) -> tuple[float, float]:
    """In two passes, at a size near 1."""
    column = np.where(weights > 0, column, column[heaviest])
    exponent = math.frexp(np.abs(column).max())[1]
    shifted = np.ldexp(column, -exponent)
    centre, shares = shifted[heaviest], weights / weights[heaviest]
    shifted -= centre
    shift = np.average(shifted, weights=shares)
    deviation = math.sqrt(np.average(np.square(shifted - shift), weights=shares))
    return math.ldexp(centre + shift, exponent), math.ldexp(deviation, exponent)


def _has_heads(array: Any) -> bool:
    return getattr(array, "ndim", 0) == 2


def _count(array: Any) -> int:
    """How many heads or vectors."""
    count: int = array.shape[1] if _has_heads(array) else 1
    return count


def _by_head(coef: Any) -> Floats:
    array = np.asarray(coef)
    return packed(array.T if array.ndim == 2 else array[None])


def _columns(given: Any) -> Any:
    """With two axes or none."""
    if given is None:
        return None
    array = as_float64(given) if isinstance(given, Masked) else np.asarray(given)
    return array[:, None] if array.ndim == 1 else array


def _shaped(by_head: Any, like: Any) -> Any:
    """Vectors get the heads last and matrices keep them first, if `like` has any."""
    if by_head is None:
        return None
    if not _has_heads(like):
        return by_head[0]
    return by_head.T if by_head.ndim == 2 else by_head
