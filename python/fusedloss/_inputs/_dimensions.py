"""Pairs xarray's arrays by the names of their dimensions."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

from fusedloss._inputs._arrays import library_of

Dimensions: TypeAlias = tuple[Hashable, ...]

# Without names these follow y_true, so they are ambiguous once y_true has to be transposed.
_FOLLOW_TARGET = ("sample_weight", "groups")


def dimensions_of(given: Any) -> Dimensions | None:
    """The names of an xarray array's axes."""
    if library_of(given.__class__) != "xarray" or not hasattr(given.__class__, "shape"):
        return None
    return tuple(given.dims)


def leader_of(arguments: Mapping[str, Any]) -> str | None:
    """The argument whose order the others take: the prediction, which is second, if it has one."""
    names = sorted(arguments, key=_FOLLOW_TARGET.__contains__)
    second = [name for name in names[1:2] if name not in _FOLLOW_TARGET]
    return next(
        (name for name in second + names if dimensions_of(arguments[name]) is not None), None
    )


def check_dimensions(arguments: Mapping[str, Any]) -> None:
    """Refuse dimensions that don't pair up, and coordinates that differ."""
    named = {name: x for name, x in arguments.items() if dimensions_of(x) is not None}
    if len(named) < 2:
        return
    leader, target = leader_of(arguments), next(iter(arguments))
    assert leader is not None
    for name, given in named.items():
        _check_names(name, given, leader, named[leader], is_target=name == target)
    for first, second in itertools.combinations(named.items(), 2):
        _check_coordinates(*first, *second)
    own = named[target].dims if target in named else ()
    order = named[leader].dims
    if [each for each in own if each in order] != [each for each in order if each in own]:
        for name in _FOLLOW_TARGET:
            if name not in named and arguments.get(name) is not None:
                raise ValueError(
                    f"{target} has the dimensions {own} and {leader} has {order}, so it is unclear "
                    f"which of them {name} follows: make it a DataArray too"
                )


def arranged(name: str, given: Any, order: Dimensions) -> Any:
    """The data of a checked array, with its axes in `order`. Nothing is copied or computed."""
    if name == "groups" or not (given.dims or name == "sample_weight"):
        return given.data
    variable = getattr(given, "variable", given)
    if spare := [each for each in given.dims if each not in order]:
        variable = variable.squeeze(spare)
    if name != "sample_weight" and order and order[-1] not in given.dims:
        order = order[:-1]  # The heads, or a last axis of length 1.
    return (variable if variable.dims == order else variable.set_dims(order)).data


def _check_names(name: str, given: Any, leader: str, like: Any, *, is_target: bool) -> None:
    both = f"{name} has the dimensions {dict(given.sizes)} and {leader} has {dict(like.sizes)}"
    if len(set(given.dims)) < len(given.dims):
        raise ValueError(f"{name} has a dimension twice, in {given.dims}: rename one of them")
    if any(like.sizes.get(each, 1) != size for each, size in given.sizes.items()):
        raise ValueError(
            f"{both}, but dimensions pair by name: rename or align them, "
            f"or pair them by position with {name}.values"
        )
    if name == "groups":
        if given.dims != like.dims[:1]:
            raise ValueError(f"{both}, but groups lie along the first: transpose {leader}")
        return
    lacking = [each for each, size in like.sizes.items() if each not in given.dims and size != 1]
    may_lack = like.dims[-1:] if is_target else ()
    if name != "sample_weight" and given.dims and any(each not in may_lack for each in lacking):
        cure = f"{name}.broadcast_like({leader})"
        if is_target and len(lacking) == 1:
            cure += f" or, if those are its heads, {leader}.transpose(..., {lacking[0]!r})"
        raise ValueError(f"{both}, but only weights are broadcast: pass {cure}")


def _check_coordinates(first: str, a: Any, second: str, b: Any) -> None:
    if not (hasattr(a, "coords") and hasattr(b, "coords")):
        return
    shared = [name for name in a.coords if name in b.coords]
    indexed = {name for name in shared if name in a.dims and name in b.dims}
    for name in shared:
        ours, theirs = a.coords.variables[name], b.coords.variables[name]
        # A scalar says where an array came from, as a forecast's start does, and pairs nothing.
        # Other coordinates, such as a curved grid's, count where no index has settled the matter.
        pairs = name in indexed or (set(ours.dims) & set(theirs.dims)) - indexed
        if pairs and not ours.broadcast_equals(theirs):
            raise ValueError(
                f"{first} and {second} have different {name!r} coordinates: align them with "
                f"{second}.reindex_like({first}), or pair them by position with {second}.values"
            )
