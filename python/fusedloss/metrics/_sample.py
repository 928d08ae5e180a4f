"""The arrays of one call, checked as scikit-learn checks them, and the kernels' sweep over them."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss import _core
from fusedloss._call import PREDICTION, TARGET
from fusedloss._keywords import NAN_POLICIES
from fusedloss._losses.residual import ABSOLUTE
from fusedloss._scaled import Scaled
from fusedloss._statistic import Statistic, compiled
from fusedloss.metrics._arguments import as_array, describe, require, require_weights

Floats = NDArray[np.float64]

ROWS = 1  # The bit of the axis to reduce.
RAISE = NAN_POLICIES.index("raise")
# With targets up to here, rounding a prediction to float64 costs its error only the last bit.
EXACT_TARGET = 2**52
_NAMES = {TARGET: "y_true", PREDICTION: "y_pred"}


class Sweep:
    """Statistics to take in one read, and their domain in words.

    An infinite input must leave one of them infinite or NaN, or be outside its domain.
    """

    def __init__(self, *statistics: Statistic, needs: Mapping[int, str] | None = None) -> None:
        self.kernels = [compiled(statistic, root=True) for statistic in statistics]
        self.needs = needs or {}


ABSOLUTE_ERROR = Sweep(ABSOLUTE)


class Sample:
    """A target and a prediction of shape (rows, outputs), and weights of shape (rows,) or None.

    Their values are checked as they are summarised.
    """

    __slots__ = ("_arrays", "_given", "_skips_rows", "metric", "prediction", "target", "weights")

    def __init__(self, metric: str, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self.metric = metric
        target, prediction = as_array("y_true", y_true), as_array("y_pred", y_pred)
        self.target = target if target.ndim == 2 else target[:, None]
        self.prediction = prediction if prediction.ndim == 2 else prediction[:, None]
        if self.target.shape != self.prediction.shape:
            raise ValueError(
                f"y_true has shape {target.shape} and y_pred has shape {prediction.shape}: "
                "they need the same numbers of samples and of outputs"
            )
        if target.size == 0:
            raise ValueError(
                f"y_true has shape {target.shape}, but {metric} needs a sample and an output"
            )
        self._given = (y_true, y_pred, sample_weight)
        self._arrays: tuple[NDArray[Any], ...] = (target, prediction)
        self.weights: NDArray[Any] | None = None
        self._skips_rows = False
        if sample_weight is not None:
            self._weigh(as_array("sample_weight", sample_weight))

    @property
    def rows(self) -> int:
        return len(self.target)

    @property
    def outputs(self) -> int:
        return int(self.target.shape[1])

    def is_single_precision(self) -> bool:
        """Whether scikit-learn would compute in less than float64. Only a `dtype` has a say."""
        widths = [
            array.itemsize
            for given, array in zip(self._given, self._arrays, strict=False)
            if array.dtype.kind == "f" and hasattr(given, "dtype")
        ]
        return max(widths, default=8) < 8

    def exact_errors(self) -> NDArray[np.uint64] | None:
        """|y_pred − y_true|, if they are integers that would lose digits as floats."""
        target, prediction = self.target, self.prediction
        if (
            not self.has_long_integers()
            or max(-int(target.min()), int(target.max())) < EXACT_TARGET
        ):
            return None
        errors: NDArray[np.uint64] = np.maximum(target, prediction).view(np.uint64)
        errors -= np.minimum(target, prediction).view(np.uint64)
        return errors

    def has_long_integers(self) -> bool:
        """Whether the difference has a 64-bit integer type, which float64 may round."""
        if self.prediction.dtype.kind == "f":
            return False
        common = np.promote_types(self.target.dtype, self.prediction.dtype)
        return common.kind in "iu" and common.itemsize == 8

    def require_one_output(self) -> None:
        if self.outputs != 1:
            raise ValueError(f"{self.metric} takes one output, but y_true has {self.outputs}")

    def is_too_short_to_score(self) -> bool:
        """Whether there is a single row. If so, the metric's caller is warned."""
        if self.rows > 1:
            return False
        self._check_values()
        message = f"{self.metric} is not well-defined with less than two samples."
        warnings.warn(message, _undefined_metric_warning(), stacklevel=4)
        return True

    def summarise(self, sweep: Sweep, *, finished: bool = True) -> Floats:
        """Each statistic of each output, or their states, as (statistics or fields, outputs).

        Raises `OutOfRange` if they need `summarise_widely`.
        """
        if self._skips_rows:
            # The kernels don't look at a row of weight 0, and scikit-learn does.
            self._unweighted(sweep)
        return self._checked(sweep, self.weights, finished)

    def summarise_widely(self, sweep: Sweep) -> Scaled:
        """The statistics at any size, slowly, once `summarise` has checked the values."""
        return self._widely(sweep, self.prediction, self.weights)

    def means(self, sweep: Sweep) -> Floats:
        """The first statistic of each output."""
        try:
            means: Floats = self.summarise(sweep)[0]
        except _core.OutOfRange:
            means = self.summarise_widely(sweep).floats()[0]
        return means

    def against_constant(
        self, sweep: Sweep, own: Floats | None, constants: NDArray[Any]
    ) -> tuple[Floats, Floats]:
        """The first statistic, and that of one constant an output, in a unit that holds both.

        `own` is what `summarise` found, or None if it was out of range.
        """
        if own is not None:
            with contextlib.suppress(_core.OutOfRange):
                arrays = self._predicting(constants, self.weights)
                return own, _core.summarise(sweep.kernels, arrays, ROWS, RAISE, True)[0]
        both = (self._widely(sweep, each, self.weights) for each in (self.prediction, constants))
        own, null = Scaled(
            *(np.stack(parts)[:, 0] for parts in zip(*both, strict=True))
        ).for_ratio()
        return own, null

    def summarise_unweighted(self, sweep: Sweep) -> Floats:
        """`summarise` with every row counted once. The weights are still checked."""
        if self.weights is not None and (self._skips_rows or self.weights.max() == math.inf):
            require_weights("sample_weight", self.weights)
        return self._unweighted(sweep)

    def _weigh(self, weights: NDArray[Any]) -> None:
        if weights.shape != self.target.shape[:1]:
            raise ValueError(
                f"sample_weight has shape {weights.shape}, but needs one weight a sample: "
                f"shape {self.target.shape[:1]}"
            )
        self._skips_rows = not weights.min() > 0
        if self._skips_rows and weights.max() == 0:
            require_weights("sample_weight", weights)
            raise ValueError("sample_weight is all zeros: at least one weight must be positive")
        self._arrays += (weights,)
        self.weights = weights

    def _unweighted(self, sweep: Sweep) -> Floats:
        try:
            return self._checked(sweep, None, True)
        except _core.OutOfRange:
            return self._widely(sweep, self.prediction, None).floats()

    def _widely(
        self, sweep: Sweep, prediction: NDArray[Any], weights: NDArray[Any] | None
    ) -> Scaled:
        arrays = self._predicting(prediction, weights)
        return Scaled(*_core.summarise_widely(sweep.kernels, arrays, ROWS, RAISE))

    def _predicting(
        self, prediction: NDArray[Any], weights: NDArray[Any] | None
    ) -> "_core._Arrays":
        return self.target, np.broadcast_to(prediction, self.target.shape), None, _column(weights)

    def _checked(self, sweep: Sweep, weights: NDArray[Any] | None, finished: bool) -> Floats:
        arrays = (self.target, self.prediction, None, _column(weights))
        try:
            results = _core.summarise(sweep.kernels, arrays, ROWS, RAISE, finished)
        except _core.OutOfRange:
            self._check_values()
            raise
        except _core.Fault as fault:
            self._check_values()
            _, argument, flat_index, _ = fault.args
            found = describe(_NAMES[argument], self._arrays[argument], flat_index)
            raise ValueError(f"{found}, but {self.metric} needs {sweep.needs[argument]}") from None
        if not (math.isfinite(results.item()) if results.size == 1 else np.isfinite(results).all()):
            self._check_values()
        return results

    def _check_values(self) -> None:
        for name, array in zip(_NAMES.values(), self._arrays, strict=False):
            require(name, array, np.isfinite(array), f"{self.metric} needs finite values")
        if self.weights is not None:
            require_weights("sample_weight", self.weights)


def _column(weights: NDArray[Any] | None) -> NDArray[Any] | None:
    return None if weights is None else weights[:, None]


def _undefined_metric_warning() -> type[Warning]:
    """scikit-learn's own class if it is installed, since users' filters name that one."""
    try:
        from sklearn.exceptions import UndefinedMetricWarning
    except ImportError:
        return UserWarning
    category: type[Warning] = UndefinedMetricWarning
    return category
