"""What the two `Regressor` classes share: their inputs, and what they make of the margins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fusedloss._boosting._callables import trainable
from fusedloss._boosting._workers import Array
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import as_float64, as_input, check_labels
from fusedloss._losses.loss import Loss
from fusedloss._losses.scores import R2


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


def require_offset(needed: bool, offset: Any, name: str = "offset") -> None:
    if needed and offset is None:
        raise ValueError(f"the model is fitted with an offset, so it needs {name}")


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
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    check_labels({"y": y, "sample_weight": w, "offset": offset})
    y = _finite("y", y)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    columns = trainable(loss).columns
    if offset is not None:
        shape = (len(y), columns) if columns > 1 else y.shape
        offset = _for_margins(loss, _finite("offset", offset), shape)
    return Part(X, y, None if w is None else _finite("sample_weight", w), offset)


def _finite(name: str, given: Any) -> Array:
    """LightGBM would take a missing label for 0, and either library would ignore a mask."""
    array = as_float64(as_input(name, given))
    for index in np.argwhere(~np.isfinite(array))[:1]:
        place = f"{name}{index.tolist()}" if array.ndim else name
        raise ValueError(f"{place} is {array[tuple(index)]}, but must be a finite number")
    return array


def _for_margins(loss: Loss, offset: Array, shape: tuple[int, ...]) -> Array:
    """One number a row moves every head or output, but only the first of several arguments."""
    if offset.shape == shape:
        return offset
    if offset.shape not in ((), shape[:1], (shape[0], 1)):
        raise ValueError(f"offset has shape {offset.shape}, but the model's output has {shape}")
    full = np.zeros(shape)
    moved = full[:, 0] if len(trainable(loss).arguments) > 1 else full
    moved.T[...] = offset.ravel()
    return full


@guarded
def with_offset(loss: Loss, margins: Array, offset: Any, *, needed: bool) -> Array:
    require_offset(needed, offset)
    if offset is None:
        return margins
    moved: Array = margins + _for_margins(loss, _finite("offset", offset), margins.shape)
    return moved


@guarded
def _natural(loss: Loss, margins: Array) -> list[Array]:
    """Each argument with its link undone, and inside its domain."""
    arguments = trainable(loss).arguments
    parts = margins.reshape(-1, len(arguments)).T if len(arguments) > 1 else [margins]
    return [
        np.maximum(np.exp(part) if argument.link == "log" else part, argument.lowest)
        for argument, part in zip(arguments, parts, strict=True)
    ]


def prediction(loss: Loss, margins: Array) -> Array:
    return _natural(loss, margins)[0]


def spread(loss: Loss, margins: Array) -> Array:
    _, *others = _natural(loss, margins)
    if not others:
        raise ValueError(f"{loss!r} has one predicted argument, so its model has no spread")
    return others[0] if len(others) == 1 else np.column_stack(others)


@guarded
def score(loss: Loss, y: Any, predictions: Array, w: Any) -> float:
    """R², or for several heads the share of the best constants' loss that the model removes."""
    if len(trainable(loss).heads) == 1:
        return float(R2()(y, predictions, sample_weight=w))
    constants = np.broadcast_to(loss.best_constant(y, sample_weight=w), predictions.shape)
    ours, baseline = (loss(y, each, sample_weight=w) for each in (predictions, constants))
    return float(1 - ours / baseline if baseline else not ours)
