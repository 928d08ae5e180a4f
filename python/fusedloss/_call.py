"""Pairs up the arrays of one call, and words what the kernels find wrong with them."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fusedloss._inputs import (
    Dimensions,
    Input,
    Masked,
    align_by_name,
    as_float64,
    as_input,
    check_units,
    columns_of,
    dimensions_of,
    leader_of,
)
from fusedloss._keywords import Axis, reduced_axes

Shape = tuple[int, ...]

TARGET, PREDICTION, THIRD, WEIGHT = range(4)
_BAD_WEIGHT, _MISSING, _OUTSIDE_DOMAIN, _NO_LIMIT, _CANCELLING = range(5)
_UNLABELLED = {np.ndarray, float, int, type(None)}


class Arrays(NamedTuple):
    """A call's inputs. All have the prediction's number of axes, or none, and broadcast to it."""

    target: Input
    prediction: Input
    third: Input | None
    weight: Input | None


class Call:
    """The converted and aligned arguments of one call.

    `heads` is the length of the prediction's extra last axis, if it has one. `third_name` is what
    the loss calls its third argument, if it takes one. `powers` relate the units of the first
    three to the target's.
    """

    __slots__ = ("_given", "_labelled", "_names", "arrays", "dims", "shape", "unit")

    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        third: Any = None,
        sample_weight: Any = None,
        *,
        heads: int | None = None,
        third_name: str | None = None,
        powers: tuple[int, ...] = (1, 1, 1),
    ) -> None:
        self._names = names = ("y_true", "y_pred", third_name or "third", "sample_weight")
        if (third is None) != (third_name is None):
            raise TypeError(
                f"{third_name} is missing: it is the third argument, after y_true and y_pred"
                if third is None
                else "only a two-parameter loss takes a third array; "
                "pass weights as sample_weight=..."
            )
        self._labelled: Mapping[str, Any] = {}
        self.dims: Dimensions | None = None
        self.unit: str | None = None
        if not {type(y_true), type(y_pred), type(third), type(sample_weight)} <= _UNLABELLED:
            given = dict(zip(names, (y_true, y_pred, third, sample_weight), strict=True))
            self._labelled, aligned = given, align_by_name(given)
            if aligned is not given:
                self.dims = given[str(leader_of(given))].dims
                y_true, y_pred, third, sample_weight = aligned.values()
            if (unit := check_units(aligned, powers)) is not None:
                self.unit = str(unit)
        target, prediction = as_input("y_true", y_true), as_input("y_pred", y_pred)
        scale = None if third is None else _as_third(names[THIRD], third)
        weight = None if sample_weight is None else as_input("sample_weight", sample_weight)
        self._given = (target, prediction, scale, weight)
        self.shape: Shape = prediction.shape

        target_shape = _target_shape(target.shape, self.shape, heads)
        if scale is not None and scale.shape:
            if not _pair_up(scale.shape, self.shape):
                raise ValueError(
                    f"{names[THIRD]} has shape {scale.shape} and y_pred has shape {self.shape}: "
                    "it must be shaped like y_pred, or be a scalar"
                )
            scale = _view(scale, self.shape)
        if weight is not None:
            shape = weight.shape
            if self.dims and len(shape) == len(self.dims) and self._is_named("sample_weight"):
                shape += (1,) * (len(self.shape) - len(shape))  # For a plain y_pred's heads.
            weight = _view(weight, _weight_shape(shape, target.shape, target_shape, self.shape))
        self.arrays = Arrays(_view(target, target_shape), prediction, scale, weight)

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The labels along the second axis: the prediction's, or else the target's."""
        for name in self._names[PREDICTION], self._names[TARGET]:
            given = self._labelled.get(name)
            if self.dims and self._is_named(name) and given.dims[1:2] != self.dims[1:2]:  # type: ignore[union-attr]
                continue
            if (columns := columns_of(given)) is not None and self.shape[1:2] == (len(columns),):
                return tuple(columns)
        return None

    def reduced_axes(self, axis: Axis) -> int:
        """A bit for each axis to reduce, or `ALL_AXES`."""
        return reduced_axes(axis, len(self.shape), self.dims)

    def _is_named(self, name: str) -> bool:
        return dimensions_of(self._labelled.get(name)) is not None

    def error(self, fault: Exception, loss: str, needs: Mapping[int, str]) -> ValueError:
        """The error for a `_core.Fault`. `needs` describes the loss's domain, by argument."""
        kind, argument, flat_index, _ = fault.args
        if kind == _CANCELLING:
            return cancelling(loss)
        index = tuple(map(int, np.unravel_index(flat_index, self.shape)))
        found = self._describe(argument, index)
        if kind == _BAD_WEIGHT:
            return ValueError(f"{found}, but weights must be finite and ≥ 0")
        if kind == _OUTSIDE_DOMAIN:
            return ValueError(f"{found}, but {loss} needs {needs[argument]}")
        if kind == _NO_LIMIT:
            present = [i for i in (TARGET, PREDICTION, THIRD) if self._given[i] is not None]
            values = " and ".join(self._describe(i, index) for i in present)
            return ValueError(f"{values}, where {loss} has no limit")
        if argument == TARGET:
            return ValueError(
                f'{found}, a missing value: nan_policy="omit" leaves missing targets out, '
                'and nan_policy="propagate" lets NaN through'
            )
        return ValueError(
            f"{found}, a missing value: give it a weight of 0 to leave it out, "
            'or let NaN through with nan_policy="propagate"'
        )

    def _describe(self, argument: int, index: Shape) -> str:
        given = self._given[argument]
        assert given is not None
        own = tuple(min(i, n - 1) for i, n in zip((*index, 0), given.shape, strict=False))
        name, shown = self._names[argument], own
        if self.dims and (dims := dimensions_of(self._labelled[name])):
            shown = tuple(dict(zip(self.dims, own, strict=False)).get(each, 0) for each in dims)
        name += f"[{', '.join(map(str, shown))}]" if shown else ""
        if isinstance(given, Masked):
            if given.mask[own]:
                return f"{name} is masked or null"
            given = given.values
        element = given[(*own, ...)]
        value = element[()] if element.dtype.kind in "fiub" else as_float64(element)[()]
        return f"{name} is {'NaN' if np.isnan(value) else str(value)}"


def cancelling(loss: str) -> ValueError:
    """The error for a sum of infinite terms of both signs."""
    return ValueError(f"{loss} has no limit here: infinite terms cancel each other")


def _as_third(name: str, given: Any) -> Input:
    third = as_input(name, given)
    if isinstance(given, numbers.Real) and isinstance(third, np.ndarray):
        # A plain number needn't push float32 arrays into float64 if float32 holds it.
        with np.errstate(over="ignore", under="ignore"):
            narrow = third.astype(np.float32)
        return narrow if narrow == third else third
    return third


def _view(array: Input, shape: Shape) -> Input:
    return array if array.shape == shape else array.reshape(shape)


def _pair_up(a: Shape, b: Shape) -> bool:
    return a == b or a == (*b, 1) or b == (*a, 1)


def _target_shape(target: Shape, prediction: Shape, heads: int | None) -> Shape:
    if heads is None:
        if _pair_up(target, prediction):
            return prediction
        rule = "they must be equal, apart from a last axis of length 1"
    else:
        if prediction[-1:] == (heads,) and _pair_up(target, prediction[:-1]):
            return (*prediction[:-1], 1)
        rule = f"with {heads} levels, y_pred needs shape {(*target, heads)}"
    raise ValueError(f"y_true has shape {target} and y_pred has shape {prediction}: {rule}")


def _weight_shape(weight: Shape, target: Shape, aligned_target: Shape, prediction: Shape) -> Shape:
    if _pair_up(weight, target):
        return aligned_target
    if target and _pair_up(weight, target[:1]):
        return target[:1] + (1,) * (len(aligned_target) - 1)
    if len(weight) == len(prediction) and all(
        own in (1, length) for own, length in zip(weight, prediction, strict=True)
    ):
        return weight
    raise ValueError(
        f"sample_weight has shape {weight} and y_true has shape {target}: it needs one weight a "
        f"row, or one an element, or y_pred's shape, {prediction}, with 1 for any length"
    )
