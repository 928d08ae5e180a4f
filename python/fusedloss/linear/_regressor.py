"""A scikit-learn estimator for a linear model of any loss."""

import contextlib
import functools
import math
import numbers
import warnings
from typing import Any, Self

import numpy as np

from fusedloss._engine._public import Public, publish
from fusedloss._engine._rows import check_row_labels
from fusedloss._engine._runtime import guarded
from fusedloss._inputs._arrays import is_lazy
from fusedloss._losses.loss import Loss
from fusedloss._losses.residual import MSE
from fusedloss._pipelines import _models

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "fusedloss.linear.Regressor needs scikit-learn: in fusedloss's folder, "
        'pip install ".[sklearn]"'
    ) from error

from fusedloss.linear import _fitting
from fusedloss.linear._progress import Progress
from fusedloss.linear._reading import read_design, read_problem
from fusedloss.linear._rows import Vector
from fusedloss.linear._systems import one_blas_thread

_MSE = MSE()
# BLAS keeps products of vectors and matrices below these sizes on one thread anyway.
_FEW_ROWS, _FEW_COLUMNS = 4096, 32


class Regressor(RegressorMixin, BaseEstimator, metaclass=Public):  # type: ignore[misc]
    """A linear model that minimises the mean of `loss`, plus `alpha`/2·‖coef‖².

    The columns need no scaling, and may repeat each other. If the fit stops short of the minimum,
    it gives a `ConvergenceWarning`.

    Args:
        loss: Any loss with a gradient. One of a positive mean needs `link="log"`.
        alpha: The strength of the penalty, which spares the intercept.
        fit_intercept: Whether to fit an intercept.
        tol: The relative error to stop at: of the coefficients, or for a kinked loss of its value.
        max_iter: The most iterations for each head.
        verbose: Whether to print a line for each iteration.

    Attributes:
        coef_: `(d,)`, or `(q, d)` for q heads.
        intercept_: A float, or `(q,)`.
        spread_: A two-parameter loss's variance, scale or dispersion, whatever its link.
        n_iter_: The iterations taken, by the slowest head if there are several.
        n_features_in_: The number of columns.
        feature_names_in_: Their names, if X was a frame with names.

    Examples:
        >>> from fusedloss.linear import Regressor
        >>> X = np.arange(6.0).reshape(-1, 1)
        >>> model = Regressor(fl.MAE()).fit(X, [1, 3, 5, 70, 9, 11])
        >>> model.coef_.round(6), round(model.intercept_, 6)
        (array([2.]), 1.0)
    """

    def __init__(
        self,
        loss: Loss = _MSE,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 1000,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if isinstance(self.loss, Loss):
            tags.target_tags.positive_only = self.loss._description.target.lowest > -math.inf
        return tags

    @guarded
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Find the coefficients.

        Args:
            X: A matrix, a frame, a SciPy sparse matrix or a Dask array, with a row for each target.
            y: The targets.
            sample_weight: A weight for each row. A row of weight 0 is left out.
            offset: Added to each row's output before the link is undone, such as a log exposure.
                `predict` and `score` then need one too.

        Returns:
            The model itself.

        Examples:
            >>> from fusedloss.linear import Regressor
            >>> X, claims, years = [[0], [0], [1]], [1, 3, 12], np.array([1, 1, 2])
            >>> model = Regressor(fl.Poisson(link="log")).fit(X, claims, offset=np.log(years))
            >>> np.exp(model.coef_).round(6)
            array([3.])
        """
        self._check_parameters()
        intercept = bool(self.fit_intercept)
        progress = Progress(self.tol, self.max_iter, bool(self.verbose))
        with np.errstate(all="ignore"):
            problem = read_problem(
                self.loss, X, y, sample_weight, offset, intercept=intercept, alpha=self.alpha
            )
            is_small = problem.count <= _FEW_ROWS and problem.columns <= _FEW_COLUMNS
            with contextlib.nullcontext() if is_small else one_blas_thread():
                coef, converged, spread = _fitting.fit(problem, self.loss, progress)

        for stale in ("feature_names_in_", "spread_"):
            self.__dict__.pop(stale, None)
        if type(X) is not np.ndarray:
            validate_data(self, _header(X), skip_check_array=True)
        self.n_features_in_ = problem.columns
        self.coef_: Vector = np.ascontiguousarray(coef[..., : problem.columns])
        constant = coef[..., -1] if intercept else np.zeros(coef.shape[:-1])
        self.intercept_: Any = constant.copy() if constant.ndim else float(constant)
        self.n_iter_ = progress.iterations
        if spread is not None:
            self.spread_ = spread
        self._fitted_loss, self._needs_offset = self.loss, offset is not None
        if not converged:
            cure = "raise max_iter" if progress.is_spent else "it may have none, so try alpha > 0"
            warnings.warn(
                f"the fit of {self.loss!r} stopped short of the minimum after "
                f"{progress.iterations} iterations: {cure}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @guarded
    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The prediction in the target's units.

        Args:
            X: Rows with the columns that `fit` had.
            offset: As in `fit`.

        Returns:
            `(n,)`, or `(n, q)` for q heads. It is a Dask array if X is one.

        Examples:
            >>> from fusedloss.linear import Regressor
            >>> Regressor().fit([[0], [1]], [1, 3]).predict([[2]]).round(6)
            array([5.])
        """
        check_is_fitted(self)
        _models.require_offset(self._needs_offset, offset)
        coef = np.concatenate([self.coef_.T, [self.intercept_]])
        work = functools.partial(_prediction, self._fitted_loss, coef)
        if is_lazy(X):
            from fusedloss.dask._passes import map_rows

            validate_data(self, _header(X), reset=False, skip_check_array=True)
            return map_rows(work, X, offset, coef.shape[1:])
        check_row_labels(X, {"offset": offset})
        design = read_design(X)
        named = X if hasattr(X, "shape") else design.matrix
        validate_data(self, named, reset=False, skip_check_array=True)
        return work(design, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², or for several heads the share of the best constants' loss that is removed.

        Args:
            X: Rows with the columns that `fit` had.
            y: Their targets.
            sample_weight: A weight for each row.
            offset: As in `fit`.

        Returns:
            The score, which is 1 for a perfect model.

        Examples:
            >>> from fusedloss.linear import Regressor
            >>> round(Regressor().fit([[0], [1]], [1, 3]).score([[2], [3]], [5, 7]), 6)
            1.0
        """
        check_row_labels(X, {"y": y, "sample_weight": sample_weight, "offset": offset})
        given = (y, self.predict(X, offset=offset), sample_weight)
        return _models.score(self._fitted_loss, *(x.compute() if is_lazy(x) else x for x in given))

    def _check_parameters(self) -> None:
        _fitting.refuse_unfit(self.loss)
        alpha, tol, most = self.alpha, self.tol, self.max_iter
        if not (isinstance(alpha, float | numbers.Real) and 0 <= alpha < math.inf):
            raise ValueError(f"alpha must be a finite number ≥ 0, not {alpha!r}")
        if not (isinstance(tol, float | numbers.Real) and 0 < tol < 1):
            raise ValueError(f"tol must be a number between 0 and 1, not {tol!r}")
        if not (isinstance(most, int | numbers.Integral) and most >= 1):
            raise ValueError(f"max_iter must be a whole number ≥ 1, not {most!r}")
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")


def _header(X: Any) -> Any:
    """What shows the columns and their names, without computing a Dask frame."""
    return X._meta if is_lazy(X) and hasattr(X, "columns") else X


def _prediction(loss: Loss, coef: Vector, X: Any, offset: Any) -> Vector:
    design = X if hasattr(X, "gram") else read_design(X)
    margins: Any = design.predict(coef, True)
    if not np.isfinite(margins).all():
        design.moments(None)  # It names the feature, if one is to blame.
    if offset is not None:
        margins += _models.offset_for(margins.shape, offset)
    return _models.natural(loss._description.predicted[0], margins)


# The package imports this module only on demand, so it can't do this itself.
publish({"__name__": "fusedloss.linear", "__all__": ["Regressor"], "Regressor": Regressor})
