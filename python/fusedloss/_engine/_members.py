"""A prediction whose last axis belongs to one target: an interval's two ends, or an ensemble."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._description import Members
from fusedloss._inputs import Input, Masked, as_float64

Shape = tuple[int, ...]


class WithMembers(NamedTuple):
    """As the extension takes it. Its `shape` lacks the last axis, as the call's does."""

    values: NDArray[Any]
    mask: NDArray[np.bool_] | None
    is_interval: bool

    @classmethod
    def of(cls, array: Input, members: Members) -> "WithMembers":
        values, mask = array if isinstance(array, Masked) else (array, None)
        return cls(values, mask, members.kind == "interval")

    @property
    def shape(self) -> Shape:
        return self.values.shape[:-1]

    def reshape(self, shape: Shape) -> "WithMembers":
        full = (*shape, self.values.shape[-1])
        mask = None if self.mask is None else self.mask.reshape(full)
        return self._replace(values=self.values.reshape(full), mask=mask)


def whole(array: Input | WithMembers) -> Input:
    """An ordinary array, with any members on its last axis."""
    if not isinstance(array, WithMembers):
        return array
    return array.values if array.mask is None else Masked(array.values, array.mask)


def check_members(members: Members, names: tuple[str, ...], target: Shape, given: Shape) -> None:
    """Refuse a prediction that is not the target's shape and then a last axis of members."""
    is_interval, front = members.kind == "interval", given[:-1]
    paired = bool(given) and (front in (target, (*target, 1)) or target == (*front, 1))
    if paired and (given[-1] == 2 if is_interval else given[-1] >= members.fewest):
        return
    if is_interval:
        rule = f"needs shape {(*target, 2)}, as from np.stack([lower, upper], axis=-1)"
    elif paired:
        rule = f"needs at least {members.fewest} on its last axis, which holds the members"
    else:
        rule = f"needs shape ({', '.join(map(str, (*target, 'm')))}), with its m members last"
    raise ValueError(
        f"{names[0]} has shape {target} and {names[1]} has shape {given}: an {members.kind} {rule}"
    )


def culprit(array: Input, index: Shape) -> int:
    """The member that an error is about: the first that is missing, or else infinite."""
    own = Masked(*(part[index] for part in array)) if isinstance(array, Masked) else array[index]
    numbers = as_float64(own)
    return int(np.argmax(2 * np.isnan(numbers) + np.isinf(numbers)))
