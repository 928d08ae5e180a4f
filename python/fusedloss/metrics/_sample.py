"""The arrays of one call, checked as scikit-learn checks them, and the kernels' sweep over them."""

import contextlib
import functools
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._call import Call
from fusedloss._engine._description import Measure, Pooling, Statistic
from fusedloss._engine._plan import Plan
from fusedloss._engine._scaled import Scaled
from fusedloss._inputs import Floats, require, require_weights
from fusedloss._losses.residual import ABSOLUTE
from fusedloss.metrics._arguments import as_array

_ROWS = 1  # The bit of the axis to reduce.
# With targets up to here, rounding a prediction to float64 costs its error only the last bit.
EXACT_TARGET = 2**52

# With fewer rows, a look at the weights costs less than a sweep that fails on a weight of 0.
_MANY_ROWS = 1 << 14


def plan_of(*parts: Measure | Statistic) -> Plan:
    """What to take in one read. An infinite input must leave some part infinite, NaN or refused."""
    measures = (
        each if isinstance(each, Measure) else Measure(name="the metric", pooling=Pooling(each))
        for each in parts
    )
    return Plan({str(row): measure for row, measure in enumerate(measures)}, scaled=True)


@functools.lru_cache(maxsize=64)
def _for_positive_weights(plan: Plan) -> Plan:
    return Plan(plan.measures, scaled=True, refuses_weightless=True)


ABSOLUTE_ERROR = plan_of(ABSOLUTE)


class Sample(Call):
    """A call by scikit-learn's rules: a target and a prediction of shape (rows, outputs).

    `weights` have shape (rows,), or are None. The values are checked as they are summarised.
    """

    names = ("y_true", "y_pred", "sample_weight")

    def __init__(self, metric: str, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self.metric = metric
        target, prediction = as_array("y_true", y_true), as_array("y_pred", y_pred)
        self.y_true = target if target.ndim == 2 else target[:, None]
        self.y_pred = prediction if prediction.ndim == 2 else prediction[:, None]
        self.arrays, self.shape = (self.y_true, self.y_pred, None), self.y_true.shape
        if self.shape != self.y_pred.shape:
            raise ValueError(
                f"y_true has shape {target.shape} and y_pred has shape {prediction.shape}: "
                "they need the same numbers of samples and of outputs"
            )
        if target.size == 0:
            raise ValueError(
                f"y_true has shape {target.shape}, but {metric} needs a sample and an output"
            )
        self._passed = (y_true, y_pred, sample_weight)
        self._given = [target, prediction]
        self.weights: NDArray[Any] | None = None
        self._has_weightless: bool | None = False  # None until the weights have been read.
        if sample_weight is not None:
            self._weigh(as_array("sample_weight", sample_weight))

    @property
    def rows(self) -> int:
        return len(self.y_true)

    @property
    def outputs(self) -> int:
        return int(self.y_true.shape[1])

    def is_single_precision(self) -> bool:
        """Whether scikit-learn would compute in less than float64. Only a `dtype` has a say."""
        widths = [
            array.itemsize
            for given, array in zip(self._passed, self._given, strict=False)
            if array.dtype.kind == "f" and hasattr(given, "dtype")
        ]
        return max(widths, default=8) < 8

    def exact_errors(self) -> NDArray[np.uint64] | None:
        """|y_pred − y_true|, if they are integers that would lose digits as floats."""
        target, prediction = self.y_true, self.y_pred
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
        if self.y_pred.dtype.kind == "f":
            return False
        common = np.promote_types(self.y_true.dtype, self.y_pred.dtype)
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

    def summarise(self, plan: Plan) -> Scaled:
        """Each of the plan's values for each output."""
        if self._has_weightless is None:
            with contextlib.suppress(ValueError):  # The sweep below says why.
                found = _for_positive_weights(plan).scaled(self, _ROWS)
                self._has_weightless = False
                if np.isfinite(found.mantissas).all():
                    return found
        if self._skips_rows():
            # The kernels don't look at a row of weight 0, and scikit-learn does.
            self._checked(plan, self._unweighted(plan))
        return self._checked(plan, self)

    def summarise_with_states(self, plan: Plan) -> tuple[Scaled, Floats | None]:
        """Also their states, unless float64 can't hold them. Ordinary data is read once."""
        skips_rows = self._skips_rows()
        try:
            states = plan.states(self, 0, "raise")
            values = np.array(list(plan.results(states, 1, "raise").values()))
        except ValueError:
            return self.summarise(plan), None
        ordinary = not skips_rows and all(1e-300 < abs(each) < 1e300 for each in values.flat)
        return Scaled(values, None) if ordinary else self.summarise(plan), states

    def means(self, plan: Plan) -> Floats:
        """The plan's first value for each output."""
        means: Floats = self.summarise(plan).floats()[0]
        return means

    def against_constant(self, plan: Plan, own: Scaled, constants: NDArray[Any]) -> Floats:
        """The first row of `own`, and the same for one constant an output, in a common unit."""
        call = Call.of_arrays(
            plan.signature, (self.y_true, np.broadcast_to(constants, self.shape), self.weight)
        )
        return own.beside(plan.scaled(call, _ROWS)).for_ratio()

    def summarise_unweighted(self, plan: Plan) -> Floats:
        """`summarise` with every row counted once. The weights are still checked."""
        if self.weights is not None and (self._skips_rows() or self.weights.max() == math.inf):
            require_weights("sample_weight", self.weights)
        return self._checked(plan, self._unweighted(plan)).floats()

    def _unweighted(self, plan: Plan) -> Call:
        return Call.of_arrays(plan.signature, (self.y_true, self.y_pred, None), self._given)

    def _weigh(self, weights: NDArray[Any]) -> None:
        if weights.shape != self.y_true.shape[:1]:
            raise ValueError(
                f"sample_weight has shape {weights.shape}, but needs one weight a sample: "
                f"shape {self.y_true.shape[:1]}"
            )
        self._given.append(weights)
        self.arrays = (*self.arrays[:2], weights[:, None])
        self.weights, self._has_weightless = weights, None
        if len(weights) < _MANY_ROWS:
            self._skips_rows()

    def _skips_rows(self) -> bool:
        if self._has_weightless is None:
            assert self.weights is not None
            self._has_weightless = not self.weights.min() > 0
            if self._has_weightless and self.weights.max() == 0:
                require_weights("sample_weight", self.weights)
                raise ValueError("sample_weight is all zeros: at least one weight must be positive")
        return self._has_weightless

    def _checked(self, plan: Plan, call: Call) -> Scaled:
        try:
            found = plan.scaled(call, _ROWS)
        except ValueError:
            self._check_values()
            raise
        values = found.mantissas
        if not (math.isfinite(values.item()) if values.size == 1 else np.isfinite(values).all()):
            self._check_values()
        return found

    def _check_values(self) -> None:
        for name, array in zip(("y_true", "y_pred"), self._given, strict=False):
            require(name, array, np.isfinite(array), f"{self.metric} needs finite values")
        if self.weights is not None:
            require_weights("sample_weight", self.weights)


def _undefined_metric_warning() -> type[Warning]:
    """scikit-learn's own class if it is installed, since users' filters name that one."""
    try:
        from sklearn.exceptions import UndefinedMetricWarning
    except ImportError:
        return UserWarning
    category: type[Warning] = UndefinedMetricWarning
    return category
