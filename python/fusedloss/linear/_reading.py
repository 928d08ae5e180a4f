"""Turns the arguments of `fit` into a `Problem`, and refuses what can't be fitted."""

import functools
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fusedloss._engine._description import TARGET
from fusedloss._engine._design import Design
from fusedloss._engine._rows import by_row, check_row_labels
from fusedloss._inputs import InputError, as_float64, as_input, require_weights
from fusedloss._inputs._arrays import is_lazy, library_of
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._models import finite, offset_for, require_target
from fusedloss.linear._problem import Problem
from fusedloss.linear._rows import Data, InMemory, OnWorkers, Rows, Vector, spread_over

# The rows that give the columns' centres, and a first guess at the intercept.
_SAMPLE = 256
# Up to this many elements, reading all of X is quicker than taking a sample.
_SMALL = 1 << 15


def read_design(X: Any) -> Design:
    """With the words that scikit-learn's users know."""
    if type(X) is not np.ndarray or X.dtype.kind != "f" or X.ndim != 2:
        if not hasattr(X, "shape") and hasattr(X, "__array__"):
            X = np.asarray(X)
        if getattr(getattr(X, "dtype", None), "kind", None) == "c":
            raise ValueError("Complex data not supported: X must be real")
        if len(shape := getattr(X, "shape", (0, 0))) != 2:
            raise ValueError(
                f"X must have a row for each sample and a column for each feature, but has shape "
                f"{shape}. Reshape your data with X.reshape(-1, 1) if it is a single feature"
            )
    try:
        return Design(X)
    except TypeError as error:
        if getattr(X, "dtype", None) != np.dtype(object):
            raise
        raise TypeError(
            f"{error}. The argument must be numeric: encode each string or object as a number"
        ) from None


def read_problem(
    loss: Loss, X: Any, y: Any, w: Any, offset: Any, *, intercept: bool, alpha: float
) -> Problem:
    require_target(y)
    data: Data
    if is_lazy(X):
        from fusedloss.dask._passes import Passes

        arguments = {"y_true": y, "X": X, "sample_weight": w, "offset": offset}
        data = OnWorkers(Passes(arguments), functools.partial(_read_block, loss))
        count, weight = data.sum(_checked, loss)
    else:
        rows = _read_rows(loss, X, y, w, offset, "y")
        data = InMemory(rows)
        count, weight = _checked(rows, loss)
    if not count:
        raise ValueError("X has 0 samples, while a minimum of 1 is required")
    if not 0 < weight < np.inf:
        raise ValueError(
            "sample_weight is zero for every row"
            if not weight
            else "the sum of sample_weight overflows float64: rescale it"
        )
    try:
        if isinstance(data, InMemory) and count * rows.design.shape[1] <= _SMALL:
            sample = rows.weighty()
        else:
            sample = data.collect(_weighty_sample, _SAMPLE / count)
        ones = np.ones(len(sample.y)) if sample.w is None else sample.w
        sums = sample.design.gram(None, ones, True, order=1)[0]
    except InputError:
        data.sum(_check_features)  # This names the row by its place in the whole.
        raise
    is_centred = intercept and not sample.design.is_sparse
    return Problem(
        data,
        sample,
        count,
        weight,
        sums[:-1] / sums[-1] if is_centred else None,
        intercept=intercept,
        alpha=alpha * weight,
    )


def _read_block(loss: Loss, X: Any, y_true: Any, sample_weight: Any, offset: Any) -> Rows:
    return _read_rows(loss, X, y_true, sample_weight, offset, "y_true")


def _read_rows(loss: Loss, X: Any, y: Any, w: Any, offset: Any, name: str) -> Rows:
    given = {name: y, "sample_weight": w, "offset": offset}
    if any(each is not None and type(each) is not np.ndarray for each in given.values()):
        check_row_labels(X, given)
    design = read_design(X)
    count, columns = design.shape
    if not columns:
        raise ValueError(
            f"X has 0 feature(s) (shape=({count}, 0)) while a minimum of 1 is required."
        )
    y = finite(name, _plain(y))
    if y.shape == (count, 1):
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    y = by_row("y", y, count)
    if w is not None:
        w = as_float64(as_input("sample_weight", _plain(w)))
        require_weights("sample_weight", w)
        w = by_row("sample_weight", w, count, or_scalar=True)
        w = np.ascontiguousarray(np.broadcast_to(w, count))
    if offset is not None:
        heads = loss._description.heads
        offset = np.ascontiguousarray(offset_for((count, heads) if heads else (count,), offset))
    return Rows(design, np.ascontiguousarray(y), w, offset)


def _plain(given: Any) -> Any:
    """An object that offers nothing but `__array__`, as that array."""
    is_bare = library_of(given.__class__) is None and not hasattr(given, "shape")
    return np.asarray(given) if is_bare and hasattr(given, "__array__") else given


def _checked(rows: Rows, loss: Loss) -> tuple[int, float]:
    """The rows and their weight. A target outside the domain is found while it has its place."""
    if loss._description.target.needs != TARGET.needs and len(rows.y):
        # Every domain holds the positive numbers, so the least target usually settles it.
        least = rows.y.min()
        if least < 0 or (least == 0 and not _takes_zero(loss)):
            _check_targets(loss, rows.y, rows.w)
    return len(rows.y), len(rows.y) if rows.w is None else float(rows.w.sum())


def _check_targets(loss: Loss, y: Vector, w: Vector | None) -> None:
    plan, further = loss._plan, (1.0,) * (len(loss._description.predicted) - 1)
    plan.check(plan.call(y, 1.0, further, {}, w), "raise")


@functools.lru_cache(maxsize=256)
def _takes_zero(loss: Loss) -> bool:
    try:
        _check_targets(loss, np.zeros(1), None)
    except InputError:
        return False
    return True


def _weighty_sample(rows: Rows, share: float) -> Rows:
    sample = spread_over(rows, share).weighty()
    if 2 * len(sample.y) >= min(share, 1) * len(rows.y):
        return sample
    weighty = rows.weighty()
    return spread_over(weighty, share * len(rows.y) / max(len(weighty.y), 1))


def _check_features(rows: Rows) -> tuple[()]:
    if len(rows.y):
        rows.design.moments(rows.w)
    return ()
