"""The objective and the metric, apart from what each library wants of them."""

import re
from typing import Any, ClassVar

import numpy as np

from fusedloss._boosting._batch import Batch, Library
from fusedloss._boosting._traits import Traits, traits_of
from fusedloss._boosting._workers import Array
from fusedloss._engine._public import Public
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss


def _traits(loss: Loss) -> Traits:
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss object, such as fusedloss.Huber(), not {loss!r}")
    return traits_of(loss)


def trainable(loss: Loss) -> Traits:
    traits = _traits(loss)
    if traits.refusal:
        raise ValueError(f"a booster can't train {loss!r}, {traits.refusal}")
    return traits


class _OfLoss(metaclass=Public):
    _library: ClassVar[Library]
    loss: Loss

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.loss)

    def _batch(self, first: Any, second: Any, weight: Any) -> Batch:
        """From `(margins, dataset)` or `(labels, margins, weights)`."""
        if isinstance(second, self._library.dataset):
            dataset: Any = second
            first, second, weight = dataset.get_label(), first, dataset.get_weight()
        return Batch(self._library, self.loss, first, second, weight)


class BaseObjective(_OfLoss):
    def __init__(self, loss: Loss) -> None:
        trainable(loss)
        self.loss = loss

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.loss!r})"


class BaseMetric(_OfLoss):
    def __init__(self, loss: Loss, name: str | None = None) -> None:
        _traits(loss)
        self.loss = loss
        self.__name__ = self._default_name() if name is None else name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.loss!r}, name={self.__name__!r})"

    @property
    def _higher_is_better(self) -> bool:
        return traits_of(self.loss).best == "highest"

    def _default_name(self) -> str:
        """Metrics of one name share a record, so it differs by loss and from the built-in ones."""
        # XGBoost maximises a metric whose name begins with "pre", and splits its log at spaces.
        prefix = "prediction" if self._higher_is_better else "fusedloss"
        return re.sub(r"[\s():]", "", f"{prefix}_{self.loss._label()}")

    def _value(self, batch: Batch) -> float:
        return abs(batch.value()) if batch.traits.best == "zero" else batch.value()

    @guarded
    def _of_model(self, trained: Loss, y: Array, margins: Array, w: Array | None) -> float:
        """The value for the margins of a model of `trained`, whose links may not be ours."""
        given, wanted = traits_of(trained).arguments, traits_of(self.loss).arguments
        if [each.name for each in given[: len(wanted)]] != [each.name for each in wanted]:
            raise ValueError(
                f"{self!r} needs a {wanted[-1].name}, which a model of {trained!r} doesn't predict"
            )
        parts = list(margins.T) if len(given) > 1 and len(margins) else [margins] * len(given)
        with np.errstate(all="ignore"):
            for i, (have, want) in enumerate(zip(given, wanted, strict=False)):
                if have.link != want.link:
                    parts[i] = (np.exp if have.link == "log" else np.log)(parts[i], dtype=float)
        p = np.column_stack(parts[: len(wanted)]) if len(wanted) > 1 else parts[0]
        return self._value(Batch(self._library, self.loss, y, p, w))
