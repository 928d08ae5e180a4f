"""The objective and the metric, apart from how a library hands over its arrays."""

import math
import re
from typing import Any, ClassVar, NamedTuple

import numpy as np

import fusedloss as fl
from fusedloss._boosting import _curvatures, _start
from fusedloss._boosting._column import Array, Column
from fusedloss._inputs import as_float64, as_input
from fusedloss._runtime import guarded

_MAE = fl.MAE()


class Library(NamedTuple):
    """A booster's class of data sets, and its settings for the number of outputs and the start."""

    dataset: type
    outputs: str
    start: str


class _OfLoss:
    _library: ClassVar[Library]

    def __init__(self, loss: fl.Loss) -> None:
        if not isinstance(loss, fl.Loss):
            raise TypeError(f"loss must be a loss object, such as fusedloss.Huber(), not {loss!r}")
        self.loss = loss

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.loss)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.loss!r})"

    def _arrays(self, first: Any, second: Any, weight: Any) -> tuple[Array, Array, Array | None]:
        """Labels, margins and weights, from `(margins, dataset)` or `(labels, margins, weights)`.

        The labels have the margins' shape, or one label a row if the loss has several columns.
        """
        if isinstance(second, self._library.dataset):
            dataset: Any = second
            first, second, weight = dataset.get_label(), first, dataset.get_weight()
        y, p = _array("y_true", first), _array("y_pred", second)
        w = None if weight is None or not len(weight) else _array("sample_weight", weight)
        columns = 2 if self.loss._third else self.loss._heads
        if columns:
            if p.shape[1:] != (columns,):
                raise ValueError(
                    f"{self.loss!r} needs {columns} predictions a row, but they have shape "
                    f"{p.shape}: set {self._library.outputs}={columns}"
                )
            if y.size == p.size:  # Labels repeated for each column, which also sets their number.
                repeated = y.reshape(p.shape)
                y = repeated[:, 0] if (repeated == repeated[:, :1]).all() else y
        shape = p.shape[:1] if columns else p.shape
        if y.size != math.prod(shape) or y.shape[:1] not in (shape[:1], (y.size,)):
            raise ValueError(
                f"the labels have shape {y.shape}, but {self.loss!r} needs {shape} "
                f"for predictions of shape {p.shape}"
            )
        return y.reshape(shape), p, w

    @guarded
    def _value(self, y: Array, p: Array, w: Array | None) -> float:
        predictions = p.T if self.loss._third else (p,)
        return float(self.loss(y, *predictions, sample_weight=w))


class BaseObjective(_OfLoss):
    def __init__(self, loss: fl.Loss) -> None:
        super().__init__(loss)
        _curvatures.refuse_untrainable(loss)

    @guarded
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Array, Array]:
        """The gradient and curvature of the weighted sum, in float32 and the predictions' shape.

        The native interface calls it as `(predictions, data set)`.
        """
        y, p, w = self._arrays(y_true, y_pred, sample_weight)
        grad, hess = np.empty_like(p, np.float32), np.empty_like(p, np.float32)
        labels = [y] * p.shape[1] if y.ndim < p.ndim else _columns(y)
        parts = zip(labels, _columns(p), _columns(grad), _columns(hess), strict=True)
        columns = [Column(own, margin, w, g, h) for own, margin, g, h in parts]
        try:
            with np.errstate(all="ignore"):
                self._fill(columns)
            # Both are finite if the distance between them is.
            finite = math.isfinite(_MAE(grad, hess, nan_policy="propagate"))
        except ValueError:
            finite = False
        if not finite:
            self._value(y, p, w)  # Raises the cause, if it lies in the data.
            raise ValueError(
                f"the gradient of {self.loss!r} is not finite in float32, at predictions from "
                f"{p.min():g} to {p.max():g}: check the scale of the labels, lower the learning "
                f"rate, or start from loss.best_constant(y) with {self._library.start}"
            )
        if _start.is_start(p):
            self._check_start(columns)
        return grad, hess

    def _fill(self, columns: list[Column]) -> None:
        if self.loss._third:
            _curvatures.two_parameters(self.loss, *columns)
        else:
            for loss, column in zip(self._losses(columns), columns, strict=True):
                _curvatures.one_parameter(loss, column)

    def _losses(self, columns: list[Column]) -> tuple[fl.Loss, ...]:
        return _curvatures.column_losses(self.loss) * (1 if self.loss._heads else len(columns))

    def _check_start(self, columns: list[Column]) -> None:
        groups = [columns] if self.loss._third else [[column] for column in columns]
        starts, bests, too_far = [], [], False
        for loss, group in zip(self._losses(columns), groups, strict=False):
            y, _, w, _, _ = group[0]
            starts.append(np.array([column.p[0] for column in group], np.float64))
            bests.append(np.ravel(loss.best_constant(y, sample_weight=w)))
            too_far = too_far or _start.is_too_far(loss, y, w, starts[-1], bests[-1])
        if too_far:
            raise ValueError(
                f"the starting score {_listed(starts)} is too far from the labels for "
                f"{self.loss!r} to converge: set {self._library.start} to loss.best_constant(y), "
                f"which is {_listed(bests)}"
            )


class BaseMetric(_OfLoss):
    def __init__(self, loss: fl.Loss, name: str | None = None) -> None:
        super().__init__(loss)
        self.__name__ = self._default_name() if name is None else name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.loss!r}, name={self.__name__!r})"

    @property
    def _higher_is_better(self) -> bool:
        return isinstance(self.loss, fl.R2 | fl.ExplainedVariance)

    def _default_name(self) -> str:
        """Metrics of one name share a record, so it differs by loss and from the built-in ones."""
        defaults = type(self.loss)()._parameters()
        changed = (
            f"{key}={value}"
            for key, value in self.loss._parameters().items()
            if value != defaults[key]
        )
        # XGBoost maximises a metric whose name begins with "pre", and splits its log at spaces.
        prefix = "prediction" if self._higher_is_better else "fusedloss"
        return re.sub(r"[ ()]", "", "_".join((prefix, type(self.loss).__name__.lower(), *changed)))


def _array(name: str, given: Any) -> Array:
    return given if type(given) is np.ndarray else as_float64(as_input(name, given))


def _columns(array: Array) -> list[Array]:
    return [array] if array.ndim == 1 else list(array.T)


def _listed(scores: list[Array]) -> str:
    numbers = [float(f"{number:.9g}") for number in np.concatenate(scores)]
    return str(numbers if len(numbers) > 1 else numbers[0])
