"""The error for a bad element, which keeps what it says as data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Index = tuple[int, ...]


class Element(NamedTuple):
    """One element of an argument. `shown` is its value in words."""

    argument: str
    place: Index
    value: Any
    shown: str
    model: str | None = None

    @classmethod
    def holding(cls, argument: str, place: Index, value: Any) -> "Element":
        """From a NumPy scalar, which prints with its own precision."""
        number = value.item()
        return cls(argument, place, number, "NaN" if math.isnan(number) else str(value))

    def __str__(self) -> str:
        subscript = f"[{', '.join(map(str, self.place))}]" if self.place else ""
        model = "" if self.model is None else f"[{self.model!r}]"
        return f"{self.argument}{model}{subscript} is {self.shown}"


class InputError(ValueError):
    """An element of an argument is missing, outside the loss's domain, or a bad weight.

    Attributes:
        argument: The argument's name, such as `"y_pred"` or `"variance"`.
        index: The element's place in that argument, as a tuple. It is empty for a scalar.
        value: The element, or NaN if it is missing.
        model: The name of the model that predicted it, if `y_pred` maps names to predictions.

    Examples:
        >>> try:
        ...     fl.Poisson()([1, 2], [3.0, -1.0])
        ... except fl.InputError as error:
        ...     print(error.argument, error.index, error.value)
        y_pred (1,) -1.0
    """

    def __init__(self, element: Element, problem: str, *beside: Element) -> None:
        super().__init__(f"{' and '.join(map(str, (element, *beside)))}, {problem}")
        self.argument, self.index, self.value = element[:3]
        self.model = next((e.model for e in (element, *beside) if e.model is not None), None)
        self._elements, self._problem = (element, *beside), problem

    def __reduce__(self) -> tuple[Any, ...]:
        first, *beside = self._elements
        return type(self), (first, self._problem, *beside), vars(self)

    def _moved(self, place_of: Callable[[str, Index], Index]) -> "InputError":
        """The same error, for elements that lie elsewhere in the caller's own arguments."""
        first, *beside = (e._replace(place=place_of(e.argument, e.place)) for e in self._elements)
        return InputError(first, self._problem, *beside)


def require(name: str, array: NDArray[Any], valid: NDArray[np.bool_], rule: str) -> None:
    """Refuse the first element that is not valid."""
    if not valid.all():
        place = tuple(map(int, np.unravel_index(valid.argmin(), array.shape)))
        found = Element.holding(name, place, array[place])
        found = found._replace(shown="NaN or missing") if found.shown == "NaN" else found
        raise InputError(found, f"but {rule}") from None


def require_weights(name: str, weights: NDArray[Any]) -> None:
    """Refuse the first weight that is negative or not finite."""
    require(name, weights, np.isfinite(weights) & (weights >= 0), "weights must be finite and ≥ 0")
