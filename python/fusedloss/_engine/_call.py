"""Pairs up the arrays of one call, and finds the elements that the kernels complain of."""

import copy
import math
import numbers
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from fusedloss._engine._keywords import Axis, reduced_axes
from fusedloss._engine._members import WithMembers, check_members, culprit, whole
from fusedloss._engine._signature import Signature
from fusedloss._inputs import (
    Dimensions,
    Element,
    Input,
    Masked,
    align_by_name,
    as_float64,
    as_input,
    check_units,
    dimensions_of,
    is_single,
    leader_of,
    repeated,
)

Shape = tuple[int, ...]

_UNLABELLED = {np.ndarray, float, int, type(None)}


class Call:
    """The converted and aligned arguments of one call.

    `arrays` are the target, the predicted arguments, and the weights or None. Each broadcasts to
    `shape`, with as many axes or with none. The first predicted argument has that very shape,
    after which it may have an axis of members: it is then a `WithMembers`.
    """

    # A bit for each predicted argument that is one number for all the elements.
    scalars = 0
    # The arguments as they came, by name, unless they were all plain arrays.
    labelled: Mapping[str, Any] = MappingProxyType({})
    dims: Dimensions | None = None
    unit: str | None = None
    # With several models, each one's own call. The other attributes are then the first one's.
    models: tuple["Call", ...] = ()
    model: str | None = None

    def __init__(
        self, signature: Signature, y_true: Any, predicted: Sequence[Any], sample_weight: Any = None
    ) -> None:
        self.names: tuple[str, ...] = signature.names
        given = [y_true, *predicted, sample_weight]
        if not _UNLABELLED.issuperset(map(type, given)):
            given = self._paired_by_labels(given, signature.powers)
        self._convert(signature, given)

    def _convert(self, signature: Signature, given: Sequence[Any]) -> None:
        names = self.names
        target = as_input(names[0], given[0])
        prediction: Any = as_input(names[1], given[1])
        weight = None if given[-1] is None else as_input(names[-1], given[-1])
        self._given: list[Any] = [target, prediction, weight]

        heads, members = signature.heads, signature.members_in(target.shape, prediction.shape)
        if not prediction.shape and (target.shape or heads or members):
            last_axis = (members.fewest,) if members else (heads,) if heads else ()
            scalar = _narrowed(given[1], prediction, is_single(target))
            self.scalars, prediction = 1, repeated(scalar, target.shape + last_axis)
        shape = prediction.shape
        if members:
            check_members(members, names, target.shape, shape)
            prediction, shape = WithMembers.of(prediction, members), shape[:-1]
            if weight is not None and weight.shape[len(shape) :] == (1,):
                weight = weight.reshape(weight.shape[:-1])
        self.shape: Shape = shape
        target_shape = shape if target.shape == shape and not heads else self._target_shape(heads)
        arrays: list[Any] = [_view(target, target_shape), prediction]
        for k in range(1, signature.count):
            arrays.append(self._further(k, given[1 + k]))
        if weight is not None:
            weight = _view(weight, self._weight_shape(weight.shape, target_shape))
            if signature.ties_heads and weight.shape[-1] != 1:
                raise ValueError(
                    "each head is tied to the next, so they must share a weight: "
                    "sample_weight needs a last axis of length 1"
                )
        self.arrays: tuple[Any, ...] = (*arrays, weight)

    @classmethod
    def of_arrays(cls, signature: Signature, arrays: tuple[Any, ...], given: Any = None) -> "Call":
        """For `arrays` that are aligned already. `given` are the same in the user's shapes."""
        call = cls.__new__(cls)
        call.names, call.arrays, call.shape = signature.names, arrays, arrays[1].shape
        call._given = [*(given or arrays)]
        return call

    @classmethod
    def of_model(
        cls,
        signature: Signature,
        model: str,
        titles: tuple[str, ...],
        given: Sequence[Any],
        labelled: Mapping[str, Any],
        dims: Dimensions | None,
        unit: str | None,
    ) -> "Call":
        """For arguments whose labels are paired already. An error here calls them by `titles`."""
        call = cls.__new__(cls)
        call.names, call.model, call.dims, call.unit = titles, model, dims, unit
        if not _UNLABELLED.issuperset(map(type, labelled.values())):
            call.labelled = labelled
        call._convert(signature, given)
        call.names = signature.names
        return call

    @property
    def target(self) -> Input:
        target: Input = self.arrays[0]
        return target

    @property
    def predicted(self) -> tuple[Input, ...]:
        return whole(self.arrays[1]), *self.arrays[2:-1]

    @property
    def has_members(self) -> bool:
        return isinstance(self.arrays[1], WithMembers)

    @property
    def predicted_shape(self) -> Shape:
        """That of a gradient: `shape`, and then any members."""
        return whole(self.arrays[1]).shape

    @property
    def weight(self) -> Input | None:
        weight: Input | None = self.arrays[-1]
        return weight

    def shaped_like(self, other: "Call") -> "Call":
        """With another model's target and weights, and its shape, which may differ by a last 1."""
        call = copy.copy(self)
        first, *further = self.arrays[1:-1]
        further = [_view(each, other.shape) if each.shape else each for each in further]
        call.arrays = (other.target, _view(first, other.shape), *further, other.weight)
        call.shape = other.shape
        return call

    def predicting(self, signature: Signature, constants: Sequence[float]) -> "Call":
        """The same target and weights, with a constant for each argument of another signature."""
        call, heads = copy.copy(self), (signature.heads,) if signature.heads else ()
        call.names, call.shape = signature.names, self.shape + heads
        dtype = np.float32 if is_single(self.target) else np.float64
        first, *further = (np.array(each, dtype) for each in constants)
        target, weight = (
            each.reshape((*each.shape, 1)) if heads and each is not None else each
            for each in (self.target, self.weight)
        )
        prediction: Any = repeated(first, call.shape)
        if members := signature.members:
            prediction = WithMembers.of(repeated(first, (*call.shape, members.fewest)), members)
        call.arrays = (target, prediction, *further, weight)
        call._given = [self._given[0], first, *further, self._given[-1]]
        call.scalars = (1 << len(constants)) - 1
        return call

    def reduced_axes(self, axis: Axis) -> int:
        """A bit for each axis to reduce, or `ALL_AXES`."""
        return reduced_axes(axis, len(self.shape), self.dims)

    def element(self, argument: int, flat_index: int) -> Element:
        """What one of `arrays` holds at an index of `shape`, in that argument's own terms."""
        found = self._element(argument, flat_index)
        return found._replace(model=self.model) if argument > 0 else found

    def _element(self, argument: int, flat_index: int) -> Element:
        at, member = tuple(map(int, np.unravel_index(flat_index, self.shape))), 0
        if self.has_members and argument > 0:  # The kernels take it for several arguments.
            argument, member = 1, culprit(self.predicted[0], at)
        name, given, index = self.names[argument], self._given[argument], (*at, member)
        place = own = tuple(min(i, n - 1) for i, n in zip(index, given.shape, strict=False))
        if self.dims and (dims := dimensions_of(self.labelled.get(name))) is not None:
            place = tuple(dict(zip(self.dims, own, strict=False)).get(each, 0) for each in dims)
        if isinstance(given, Masked):
            if given.mask[own]:
                return Element(name, place, math.nan, "masked or null")
            given = given.values
        held = given[(*own, ...)]
        return Element.holding(
            name, place, (held if held.dtype.kind in "fiub" else as_float64(held))[()]
        )

    def _paired_by_labels(self, given: list[Any], powers: Sequence[int]) -> list[Any]:
        self.labelled = labelled = dict(zip(self.names, given, strict=True))
        aligned = align_by_name(labelled)
        if (unit := check_units(aligned, powers)) is not None:
            self.unit = str(unit)
        if aligned is labelled:
            return given
        self.dims = labelled[str(leader_of(labelled))].dims
        return list(aligned.values())

    def _further(self, k: int, given: Any) -> Input:
        name = self.names[1 + k]
        array = as_input(name, given)
        self._given.insert(-1, array)
        if array.shape and not _pair_up(array.shape, self.shape):
            raise ValueError(
                f"{name} has shape {array.shape} and {self.names[1]} has shape {self.shape}: "
                f"it must be shaped like {self.names[1]}, or be a scalar"
            )
        if array.shape and self.shape:
            return _view(array, self.shape)
        self.scalars |= 1 << k
        return _narrowed(given, _view(array, ()), True)

    def _target_shape(self, heads: int | None) -> Shape:
        target, prediction = self._given[0].shape, self.shape
        if heads is None:
            if _pair_up(target, prediction):
                return prediction
            rule = "they must be equal, apart from a last axis of length 1"
        else:
            if prediction[-1:] == (heads,) and _pair_up(target, prediction[:-1]):
                return (*prediction[:-1], 1)
            rule = f"with {heads} levels, {self.names[1]} needs shape {(*target, heads)}"
        raise ValueError(
            f"{self.names[0]} has shape {target} and {self.names[1]} has shape {prediction}: {rule}"
        )

    def _weight_shape(self, weight: Shape, aligned_target: Shape) -> Shape:
        target: Shape = self._given[0].shape
        if self.dims and dimensions_of(self.labelled.get("sample_weight")) is not None:
            weight += (1,) * (len(self.shape) - len(weight))  # For a plain prediction's heads.
        if _pair_up(weight, target):
            return aligned_target
        if target and _pair_up(weight, target[:1]):
            return target[:1] + (1,) * (len(aligned_target) - 1)
        if len(weight) == len(self.shape) and all(
            own in (1, length) for own, length in zip(weight, self.shape, strict=True)
        ):
            return weight
        raise ValueError(
            f"sample_weight has shape {weight} and {self.names[0]} has shape {target}: it needs "
            f"one weight a row, or one an element, or the shape {self.shape} with 1 for any length"
        )


def _narrowed(given: Any, scalar: Input, wanted: bool) -> Input:
    """A plain number needn't push float32 arrays into float64 if float32 holds it."""
    if not (wanted and isinstance(given, numbers.Real) and isinstance(scalar, np.ndarray)):
        return scalar
    with np.errstate(over="ignore", under="ignore"):
        narrow = scalar.astype(np.float32)
    return narrow if narrow == scalar else scalar


def _view(array: Input, shape: Shape) -> Input:
    return array if array.shape == shape else array.reshape(shape)


def _pair_up(a: Shape, b: Shape) -> bool:
    return a == b or a == (*b, 1) or b == (*a, 1)
