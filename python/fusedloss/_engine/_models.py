"""A call whose `y_pred` maps several models' names to their predictions."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from fusedloss._engine._call import Call
from fusedloss._engine._signature import Signature
from fusedloss._inputs import Masked, align_by_name, as_input, check_units, leader_of


def models_of(y_pred: Any) -> tuple[str, ...] | None:
    """The models' names in order, or None for a plain prediction."""
    if not isinstance(y_pred, Mapping):
        return None
    if not y_pred:
        raise ValueError("y_pred is an empty mapping: name at least one model")
    for name in y_pred:
        if not isinstance(name, str):
            raise TypeError(f"a model's name must be a string, not {name!r}")
    return tuple(map(str, y_pred))


def call_of_models(
    signature: Signature,
    models: tuple[str, ...],
    y_true: Any,
    predicted: Sequence[Any],
    sample_weight: Any,
) -> Call:
    """The first model's call, with all their calls as `models`. They share target and weights."""
    target, *arguments, weight = signature.names
    for argument, given in zip(arguments, predicted, strict=True):
        _check_names(argument, given, models)
    titles = {model: [f"{each}[{model!r}]" for each in arguments] for model in models}
    everything = {target: y_true}
    for model in models:
        everything |= zip(titles[model], (each[model] for each in predicted), strict=True)
    everything[weight] = sample_weight

    # Paired all at once, since models with labels must also agree among themselves.
    aligned = align_by_name(everything)
    dims = None if aligned is everything else everything[str(leader_of(everything))].dims
    unit = _common_unit(signature, aligned, titles)
    targets = as_input(target, aligned[target])
    weights = None if sample_weight is None else as_input(weight, aligned[weight])
    calls = []
    for model, own in titles.items():
        names = (target, *own, weight)
        labelled = dict(zip(signature.names, map(everything.get, names), strict=True))
        given = [targets, *map(aligned.get, own), weights]
        calls.append(Call.of_model(signature, model, names, given, labelled, dims, unit))
    whole = copy.copy(calls[0])
    whole.models = tuple(each.shaped_like(whole) for each in calls)
    return whole


def walk_alike(calls: Sequence[Call]) -> bool:
    """Whether the predictions order their axes alike in memory, and so can share a sweep."""
    if len(calls[0].shape) < 2:
        return True
    return len({_axes_in_memory(each) for each in calls}) == 1


def _axes_in_memory(call: Call) -> tuple[int, ...]:
    first = call.predicted[0]
    strides = (first.values if isinstance(first, Masked) else first).strides
    axes = [axis for axis, length in enumerate(call.shape) if length > 1]
    if all(strides[axis] for axis in axes):
        axes.sort(key=lambda axis: -abs(strides[axis]))
    return tuple(axes)


def _check_names(argument: str, given: Any, models: tuple[str, ...]) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"{argument} must map each of the models {list(models)} to its own, "
            f"not be a {type(given).__name__}"
        )
    if set(given) != set(models):
        raise ValueError(f"{argument} has the models {list(given)}, but needs {list(models)}")


def _common_unit(
    signature: Signature, arguments: Mapping[str, Any], titles: Mapping[str, list[str]]
) -> str | None:
    target = signature.names[0]
    firsts = [target, *(own[0] for own in titles.values())]
    if signature.powers[1:2] == (1,):
        check_units({name: arguments[name] for name in firsts}, [1] * len(firsts))
    units = [
        check_units({name: arguments[name] for name in (target, *own)}, signature.powers)
        for own in titles.values()
    ]
    return next((str(unit) for unit in units if unit is not None), None)
