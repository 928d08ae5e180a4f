"""What the two `Regressor` classes share: their inputs, and what they make of the margins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fusedloss._boosting._callables import trainable
from fusedloss._boosting._workers import Array
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import check_labels
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._models import finite, natural, offset_for, require_target
from fusedloss._pipelines._models import require_offset as require_offset
from fusedloss._pipelines._models import score as score


class Part(NamedTuple):
    """A set to train or validate on. The offset has the margins' shape."""

    X: Any
    y: Array
    w: Array | None
    offset: Array | None


def either(name: str, value: Any, alias: str, others: dict[str, Any]) -> Any:
    """An argument that the library knows as `alias`, which is taken out of `others`."""
    aliased = others.pop(alias, None)
    if value is not None and aliased is not None:
        raise ValueError(f"{name} and {alias} are the same thing: give only one")
    return aliased if value is None else value


def refuse_objective(objective: Any) -> None:
    if objective is not None:
        raise ValueError(f"the loss is the objective, so leave out objective={objective!r}")


@guarded
def read_parts(
    loss: Loss,
    training: tuple[Any, Any, Any, Any],
    eval_set: Any,
    eval_weights: Sequence[Any] | None,
    eval_offset: Sequence[Any] | None,
) -> list[Part]:
    """The training set from `(X, y, weights, offset)`, and then each validation set."""
    pairs = [eval_set] if isinstance(eval_set, tuple) and not _are_pairs(eval_set) else eval_set
    pairs = list(pairs or ())
    extras = [
        _one_each(name, given, len(pairs))
        for name, given in (("the validation weights", eval_weights), ("eval_offset", eval_offset))
    ]
    parts = [_read(loss, *training)]
    for (X, y), w, offset in zip(pairs, *extras, strict=True):
        require_offset(training[3] is not None, offset, "an eval_offset for each validation set")
        same = all(a is b for a, b in zip((X, y, w, offset), training, strict=True))
        parts.append(parts[0] if same else _read(loss, X, y, w, offset))
    return parts


def _are_pairs(items: tuple[Any, ...]) -> bool:
    return all(isinstance(item, tuple) and len(item) == 2 for item in items)


def _one_each(name: str, given: Any, count: int) -> list[Any]:
    if given is None:
        return [None] * count
    if isinstance(given, dict):
        return [given.get(i) for i in range(count)]
    if len(given) != count:
        raise ValueError(
            f"{name} must be a list with one entry for each of {count} validation sets"
        )
    return list(given)


def _read(loss: Loss, X: Any, y: Any, w: Any, offset: Any) -> Part:
    require_target(y)
    check_labels({"y": y, "sample_weight": w, "offset": offset})
    y = finite("y", y)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    traits = trainable(loss)
    if offset is not None:
        shape = (len(y), traits.columns) if traits.columns > 1 else y.shape
        offset = offset_for(shape, offset, len(traits.arguments))
    return Part(X, y, None if w is None else finite("sample_weight", w), offset)


@guarded
def with_offset(loss: Loss, margins: Array, offset: Any, *, needed: bool) -> Array:
    require_offset(needed, offset)
    if offset is None:
        return margins
    moved: Array = margins + offset_for(margins.shape, offset, len(trainable(loss).arguments))
    return moved


@guarded
def _natural(loss: Loss, margins: Array) -> list[Array]:
    """Each argument with its link undone, and inside its domain."""
    arguments = loss._description.predicted
    parts = margins.reshape(-1, len(arguments)).T if len(arguments) > 1 else [margins]
    return [natural(argument, part) for argument, part in zip(arguments, parts, strict=True)]


def prediction(loss: Loss, margins: Array) -> Array:
    return _natural(loss, margins)[0]


def spread(loss: Loss, margins: Array) -> Array:
    _, *others = _natural(loss, margins)
    if not others:
        raise ValueError(f"{loss!r} has one predicted argument, so its model has no spread")
    return others[0] if len(others) == 1 else np.column_stack(others)
