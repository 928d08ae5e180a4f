"""A loss as a function of a linear model's coefficients."""

import dataclasses
import functools
from typing import Any, Literal

import numpy as np

from fusedloss._engine._description import Measure, Pooling
from fusedloss._engine._design import Design, Sums, pooled, root_term
from fusedloss._engine._plan import Plan
from fusedloss._engine._public import Public
from fusedloss._engine._rows import read_rows
from fusedloss._engine._runtime import guarded
from fusedloss._engine._single import compute
from fusedloss._inputs import Floats, as_float64
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._models import finite


class Objective(metaclass=Public):
    """The mean loss of `X @ coef + offset`, with its gradient and its whole Hessian.

    Each call reads X once, and works in float64 whatever X holds. Results have the same bits for
    any number of threads. Extra memory doesn't grow with the rows, except in a call whose sums
    come near the ends of float64's range, which takes a few numbers a row and further passes.

    Args:
        loss: Any loss with a gradient. With a log link, `X @ coef + offset` is the logarithm.
        X: The features, `(n, d)`. A float32 or float64 array in either order, or a SciPy CSR
            matrix, is read in place. Another sparse format, or anything else that a loss reads,
            is converted once.
        y: The targets, `(n,)`.
        sample_weight: A weight ≥ 0 for each row. A row of weight 0 is left out, and may have any
            target and offset.
        offset: A number, or one for each row, that is added to the predictions. With q heads it
            may also be `(n, q)`.
        intercept: Whether `coef` has one more row, the last, which is the intercept.
        **spread: A two-parameter loss's fixed spread by its name, such as `variance=2.0`: a
            number, or one for each row.

    Raises:
        TypeError: The loss has no gradient, or is a `Custom` of several predicted arguments.
        InputError: In a call, for a feature that is missing or infinite, with its row and column
            as `index`; or for a target, weight or prediction that the loss refuses.

    Examples:
        >>> from fusedloss.linear import Objective
        >>> X, y = np.array([[0.0], [1.0], [2.0]]), np.array([1.0, 3.0, 5.0])
        >>> objective = Objective(fl.MSE(), X, y, intercept=True)
        >>> value, grad, hess = objective.value_grad_hess(np.zeros(2))
        >>> np.linalg.solve(hess, -grad).round(12)
        array([2., 1.])
    """

    @guarded
    def __init__(
        self,
        loss: Loss,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        intercept: bool = False,
        **spread: Any,
    ) -> None:
        if not isinstance(loss, Loss):
            raise TypeError(f"loss must be a loss, such as fusedloss.MSE(), not {loss!r}")
        if not isinstance(intercept, bool | np.bool_):
            raise TypeError(f"intercept must be True or False, not {intercept!r}")
        self._loss, self._intercept = loss, bool(intercept)
        self._design = Design(X)
        count, columns = self._design.shape
        self._rows = read_rows(loss._description, X, count, y, sample_weight, offset, spread)
        self._coef_shape = (columns + self._intercept, *self._rows.shape[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        rows = self._rows
        spread = dict(zip(rows.plan.signature.names[2:-1], rows.further, strict=True))
        arrays = (self._design.matrix, rows.y, rows.weights, rows.offset)
        return functools.partial(type(self), **spread), (self._loss, *arrays, self._intercept)

    @guarded
    def __call__(self, coef: Any) -> float:
        """The mean loss.

        Args:
            coef: `(d,)`, or `(d, q)` for a loss with q heads. An intercept is one more row.

        Returns:
            The value.

        Examples:
            >>> from fusedloss.linear import Objective
            >>> Objective(fl.MAE(), [[1.0], [2.0]], [1.0, 4.0])([1.0])
            1.0
        """
        return self._evaluate(coef, 0)[0]

    @guarded
    def value_and_grad(self, coef: Any) -> tuple[float, Floats]:
        """The mean loss and its gradient, as `scipy.optimize.minimize(..., jac=True)` takes them.

        Args:
            coef: `(d,)`, or `(d, q)` for a loss with q heads. An intercept is one more row.

        Returns:
            The value, and a float64 gradient that is shaped like `coef`.

        Examples:
            >>> from fusedloss.linear import Objective
            >>> Objective(fl.MSE(), [[1.0], [2.0]], [1.0, 4.0]).value_and_grad([1.0])
            (2.0, array([-4.]))
        """
        return self._evaluate(coef, 1)[:2]

    @guarded
    def value_grad_hess(self, coef: Any) -> tuple[float, Floats, Floats]:
        """The mean loss, its gradient and its Hessian.

        Args:
            coef: `(d,)`, or `(d, q)` for a loss with q heads. An intercept is one more row.

        Returns:
            The value, the gradient, and the symmetric `(d, d)` Hessian, or one for each head as
            `(q, d, d)`. It is the true one: 0 for a loss that is straight between its corners, and
            perhaps indefinite for a loss that isn't convex.

        Examples:
            >>> from fusedloss.linear import Objective
            >>> Objective(fl.MSE(), [[1.0], [2.0]], [1.0, 4.0]).value_grad_hess([1.0])
            (2.0, array([-4.]), array([[5.]]))
        """
        return self._evaluate(coef, 2)

    def _evaluate(self, given: Any, order: Literal[0, 1, 2]) -> tuple[float, Any, Any]:
        coef, rows = self._read_coef(given), self._rows
        arrays = (rows.y, rows.weights, rows.offset, rows.further)
        sums = self._design.sums(rows.plan, coef, *arrays, intercept=self._intercept, order=order)
        if (
            _is_moderate(sums, self._loss._description.pooling)
            and 1e-100 < (below := self._denominator()) < 1e100
        ):
            return pooled(rows.plan, sums, below)
        return self._through_the_loss(coef, order)

    def _read_coef(self, given: Any) -> Floats:
        coef = finite("coef", given)
        if coef.shape != self._coef_shape:
            raise ValueError(
                f"coef has shape {coef.shape}, but it needs {self._coef_shape}: a row for each "
                f"column of X{', and then one for the intercept' if self._intercept else ''}"
            )
        return coef

    def _denominator(self) -> float:
        """That of a ratio, which only the targets and the weights make."""
        (measure,) = self._rows.plan.measures.values()
        if measure.pooling.below is None:
            return 1.0
        call = self._rows.call(np.broadcast_to(0.0, self._rows.shape))
        mean: float = _plan_below(measure).evaluate(call, None, "raise")[measure.name]
        return mean

    def _through_the_loss(self, coef: Floats, order: int) -> tuple[float, Any, Any]:
        """In several passes: the loss itself knows what to make of sums at the range's ends."""
        rows, design = self._rows, self._design
        predictions = design.predict(coef, self._intercept)
        with np.errstate(all="ignore"):
            if rows.offset is not None:
                predictions.T[...] += as_float64(rows.offset).T
            results = compute(rows.plan, rows.call(predictions), order, "mean", None, "raise")
            if order == 0:
                return results, None, None
            value, slopes = results[:2]
            curvatures: Any = results[2] if order == 2 else None
            # The loss's curvatures hold the diagonal of a root's own term, and all of it is needed.
            rule = self._loss._description.pooling
            bend = 1 / (value - rule.offset) if rule.root and value != rule.offset else 0.0
            if bend and order == 2:
                curvatures += slopes * bend * slopes
            grad, hess = design.gram(
                curvatures, slopes, self._intercept, order=2 if order > 1 else 1
            )
            return value, grad, hess - root_term(grad, bend) if bend and order == 2 else hess


def _is_moderate(sums: Sums, rule: Pooling) -> bool:
    """Whether nothing that matters can have left float64's range."""
    # A root, a ratio or a small weight would magnify what an underflow took.
    least = 0 if rule.is_elementwise and sums.weight >= 1 else 1e-200
    return 1e-30 < sums.weight < 1e30 and least <= abs(sums.value) < 1e200


@functools.lru_cache(maxsize=16)
def _plan_below(ratio: Measure) -> Plan:
    assert ratio.pooling.below is not None
    return Plan.of(dataclasses.replace(ratio, pooling=Pooling(ratio.pooling.below)))
