"""The models' columns of a frame, and their scores by group."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._labels import Codes
from fusedloss._inputs import Element, Floats, Input, InputError, as_input, check_units
from fusedloss._inputs._arrays import as_columns
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._backtest._frames import Frame
from fusedloss._pipelines._evaluate import plan_for


class Forecasts:
    """A frame's target and predictions, read as the losses need them."""

    def __init__(
        self, frame: Frame, target: Hashable, models: Any, losses: Mapping[str, Loss]
    ) -> None:
        self._frame, self._target_name = frame, target
        self.models = _columns_by_model(models)
        self._plan = plan_for(losses, tuple(self.models), "nan")
        self.target, self._targets = frame.numbers(target, "target")
        arguments = [self._arguments(model, names) for model, names in self.models.items()]
        first, *further = (
            dict(zip(self.models, each, strict=True)) for each in zip(*arguments, strict=True)
        )
        self._call = self._plan.call(self._targets, first, tuple(further), {}, None)

    def scores(self, codes: Codes, count: int, nan_policy: NanPolicy) -> dict[str, Floats]:
        """Each loss as (groups, models)."""
        try:
            return self._plan.evaluate_by_group(self._call, None, nan_policy, codes, range(count))[
                0
            ]
        except InputError as error:
            first, *beside = map(self._in_column, error._elements)
            renamed = InputError(first, error._problem, *beside)
            renamed.model = error.model
            raise renamed from None

    def _arguments(self, model: str, names: list[Hashable]) -> list[Input]:
        frame, signature = self._frame, self._plan.signature
        if signature.count > 1 and len(names) != signature.count:
            raise ValueError(
                f"the losses need a column for each of {' and '.join(signature.names[1:-1])}, "
                f"but the model {model!r} has {names}"
            )
        given = {frame.label(name): frame.column(name, "models") for name in names}
        powers = signature.powers
        if signature.count == 1:
            powers += powers[1:] * len(given)
        check_units({frame.label(self._target_name): self.target, **given}, powers)
        columns = [as_input(label, given[label]) for label in map(frame.label, names)]
        if signature.count > 1 or len(columns) == 1:
            return columns
        return [as_columns(f"the model {model!r}", columns, self._targets.shape[0])]

    def _in_column(self, found: Element) -> Element:
        """The same element, under the frame's name for it."""
        name, place, signature = self._target_name, found.place, self._plan.signature
        if found.model is not None:
            names = self.models[found.model]
            if signature.count > 1 or len(names) == 1:
                name = names[signature.names.index(found.argument) - 1]
            else:
                name, place = names[place[1]], place[:1]
        return found._replace(argument=self._frame.label(name), place=place, model=None)


def _columns_by_model(models: Any) -> dict[str, list[Hashable]]:
    if isinstance(models, Mapping):
        pairs = list(models.items())
    elif _is_several(models):
        pairs = [(name, [name]) for name in models]
    else:
        raise TypeError(
            f'models must list columns, as in ["A", "B"], or map names to them, not be {models!r}'
        )
    if not pairs:
        raise ValueError("models is empty: name at least one")
    columns: dict[str, list[Hashable]] = {}
    for model, names in pairs:
        if not isinstance(model, str):
            raise TypeError(
                f"a model's name must be a string, not {model!r}: "
                'name its columns with a mapping, as in {"A": ["A-lo", "A-hi"]}'
            )
        if model in columns:
            raise ValueError(f"models has {model!r} twice")
        if isinstance(names, set | frozenset):
            raise TypeError(f"the columns of the model {model!r} need an order: pass a list")
        columns[str(model)] = list(names) if _is_several(names) else [names]
        if not columns[model]:
            raise ValueError(f"the model {model!r} has no columns")
    return columns


def _is_several(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)
