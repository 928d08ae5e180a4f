"""A linear model's objective, by the chain rule on whole arrays."""

from typing import Any

import numpy as np

from fusedloss._engine._matrix import as_matrix, check_structure, refuse_bad_feature
from fusedloss._engine._rows import read_rows
from fusedloss._inputs import Floats, as_float64, as_input
from fusedloss._losses.loss import Loss
from fusedloss.reference._problem import read
from fusedloss.reference._reduce import solve


def linear_objective(
    loss: Loss,
    X: Any,
    y: Any,
    coef: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    intercept: bool = False,
    **spread: Any,
) -> tuple[float, Floats, Floats]:
    """What `fusedloss.linear.Objective(loss, X, y, ...).value_grad_hess(coef)` should return.

    Args:
        loss: Any loss that `Objective` takes.
        X: The features, of which this makes a dense float64 copy.
        y: The targets.
        coef: `(d,)`, or `(d, q)` for q heads. An intercept is one more row.
        sample_weight: As for `Objective`.
        offset: As for `Objective`.
        intercept: As for `Objective`.
        **spread: A two-parameter loss's fixed spread, by its name.

    Returns:
        The value, the gradient and the Hessian.

    Examples:
        >>> fl.reference.linear_objective(fl.MSE(), [[1.0], [2.0]], [1.0, 4.0], [1.0])
        (2.0, array([-4.]), array([[5.]]))
    """
    matrix = as_matrix(X)
    if not isinstance(matrix, np.ndarray):
        check_structure(matrix)
        matrix = matrix.astype(np.float64).toarray()
    refuse_bad_feature(matrix)
    features = np.column_stack([as_float64(matrix), np.ones((len(matrix), int(intercept)))])
    rows = read_rows(loss._description, X, len(matrix), y, sample_weight, offset, spread)
    predictions = features @ as_float64(as_input("coef", coef))
    if rows.offset is not None:
        predictions = (predictions.T + as_float64(rows.offset).T).T

    call = loss._plan.call(rows.y, predictions, rows.further, {}, rows.weights)
    results = [each.value for each in solve(read(loss, call, "mean", None, "raise"))]
    value, slopes, curvatures = float(results[0]), results[1], results[1 + len(call.predicted)]
    grad = features.T @ slopes
    hess = np.stack([(features.T * each) @ features for each in np.atleast_2d(curvatures.T)])
    if loss._description.pooling.root and value:
        # A root f ties the rows together: between rows i and j its second derivative is −gᵢgⱼ/f.
        terms = features.T * slopes
        hess += (terms @ terms.T - np.outer(grad, grad)) / value
    return value, grad, hess if predictions.ndim == 2 else hess[0]
