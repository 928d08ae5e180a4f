"""Checks a loss's parameters, and stores them as plain Python values."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, get_args

import numpy as np

from fusedloss._engine._description import Link
from fusedloss._engine._keywords import choice
from fusedloss._inputs._tensors import without_tensors
from fusedloss._losses.loss import Loss


def as_number(name: str, given: Any, rule: str, holds: Callable[[float], bool]) -> float:
    array = np.asarray(without_tensors(name, given))
    if array.ndim or array.dtype.kind not in "fiu" or not holds(float(array)):
        raise ValueError(f"{name} must be {rule}, not {given!r}")
    return float(array)


def set_number(loss: Loss, name: str, rule: str, holds: Callable[[float], bool]) -> None:
    object.__setattr__(loss, name, as_number(name, getattr(loss, name), rule, holds))


def set_positive(loss: Loss, name: str) -> None:
    set_number(loss, name, "a finite number > 0", lambda x: 0 < x < math.inf)


def set_non_negative(loss: Loss, name: str) -> None:
    set_number(loss, name, "a finite number ≥ 0", lambda x: 0 <= x < math.inf)


class _Linked(Loss):
    """A loss with a `link` parameter."""

    _variants: ClassVar[tuple[Mapping[str, Any], ...]] = ({"link": "log"},)

    def _check_parameters(self) -> None:
        link = self._parameters()["link"]
        choice("link", link, get_args(Link))
        object.__setattr__(self, "link", str(link))

    def _linked(self, link: Link) -> Loss:
        return type(self)(**self._parameters() | {"link": link})
