"""Records what a function does to symbolic arguments."""

import inspect
import linecache
import numbers
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusedloss._losses.formula._steps import (
    ARITY,
    CONDITIONS,
    LOGIC,
    MOST_OPERATIONS,
    NUMPY_FUNCTIONS,
    SCIPY_FUNCTIONS,
    Formula,
    Steps,
    check_names,
    too_long,
)

# To NumPy, arithmetic between conditions is logic.
_BETWEEN_CONDITIONS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}


def _unsupported(what: str) -> TypeError:
    return TypeError(
        f"a formula can't use {what}. It may use + - * / **, abs, comparisons and & | ~; NumPy's "
        f"{', '.join(NUMPY_FUNCTIONS)}; and scipy.special's {', '.join(SCIPY_FUNCTIONS)}"
    )


class _NeedsNumbersError(Exception):
    """Something that NumPy does not dispatch asked for a symbol's numbers."""


class _Recording(Steps):
    operations = 0

    def operand(self, given: Any) -> int:
        if isinstance(given, Symbol):
            if given._recording is not self:
                raise TypeError("a formula can't use a value that was kept from another formula")
            return given._step
        if isinstance(given, np.ndarray | np.generic) and not given.ndim:
            given = given.item() if given.dtype.kind in "biuf" else given
        if isinstance(given, bool):
            return self.apply("not_equal", self.constant(given), self.constant(0))
        if not isinstance(given, numbers.Real):
            raise TypeError(
                "a formula works on its arguments and on plain numbers, "
                f"not on a value of type {type(given).__name__}"
            )
        return self.constant(float(given))

    def is_condition(self, step: int) -> bool:
        return self.steps[step][0] in CONDITIONS

    def apply(self, name: str, *steps: int) -> int:
        if all(map(self.is_condition, steps)):
            name = _BETWEEN_CONDITIONS.get(name, name)
            if name == "where":
                yes = self.apply("bitwise_and", *steps[:2])
                no = self.apply("bitwise_and", self.apply("invert", steps[0]), steps[2])
                return self.apply("bitwise_or", yes, no)
        elif name in LOGIC:
            raise TypeError("& | and ~ join comparisons, each in brackets: (y > 0) & (p < 1)")
        elif name == "where" and not self.is_condition(steps[0]):
            steps = self.apply("not_equal", steps[0], self.constant(0)), *steps[1:]
        known = len(self.steps)
        step = self.add(name, *steps)
        self.operations += len(self.steps) - known
        if self.operations > MOST_OPERATIONS:
            raise too_long()
        return step


class Symbol(NDArrayOperatorsMixin):
    """Stands for any one element of an array."""

    def __init__(self, recording: _Recording, step: int) -> None:
        self._recording, self._step = recording, step

    def _apply(self, name: str, *given: Any) -> "Symbol":
        recording = self._recording
        return Symbol(recording, recording.apply(name, *map(recording.operand, given)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if name not in ARITY and name != "positive":
            raise _unsupported(name)
        (out,) = keywords.pop("out", (None,))
        if keywords or not (out is None or isinstance(out, Symbol)):
            raise _unsupported(f"{name} with {next(iter(keywords), 'out')}=")
        result = (
            Symbol(self._recording, self._step) if name == "positive" else self._apply(name, *given)
        )
        if out is None:
            return result
        out._step = result._step  # As in `total += term`, which every alias of an array sees.
        return out

    def __array_function__(
        self, function: Any, types: Any, given: tuple[Any, ...], keywords: dict[str, Any]
    ) -> "Symbol":
        if function is np.where and len(given) == ARITY["where"]:
            return self._apply("where", *given)
        if function is not np.clip:
            raise _unsupported(function.__name__ + " of one argument" * (function is np.where))
        named = dict(zip(("a", "min", "max", "out"), given, strict=False))
        named |= {key.removeprefix("a_"): value for key, value in keywords.items()}
        value, low, high = named.pop("a"), named.pop("min", None), named.pop("max", None)
        if named:
            raise _unsupported(f"clip with {next(iter(named))}=")
        return self._apply(
            "clip", value, -np.inf if low is None else low, np.inf if high is None else high
        )

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a formula is traced once for all the elements, so `if`, `and`, `or`, `min` and `max` "
            "can't look at a value: use np.where(condition, a, b), & and |, or np.minimum and "
            "np.maximum"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _unsupported(f"an array's .{name}")

    def _needs_numbers(self, *given: Any, **keywords: Any) -> NoReturn:
        raise _NeedsNumbersError

    __array__ = __float__ = __int__ = __index__ = __round__ = __trunc__ = _needs_numbers
    __len__ = __iter__ = __getitem__ = __setitem__ = _needs_numbers


def trace(function: Callable[..., Any]) -> Formula:
    names = _argument_names(function)
    recording = _Recording()
    try:
        result = function(
            *(Symbol(recording, recording.add("argument", k)) for k in range(len(names)))
        )
    except _NeedsNumbersError as error:
        raise _unsupported(_culprit(error)).with_traceback(error.__traceback__) from None
    if not isinstance(result, Symbol | numbers.Real):
        raise TypeError(f"a formula must return one element's loss, not a {type(result).__name__}")
    return Formula(names[2:], recording.leading_to(recording.operand(result)))


def _argument_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """A parameter with a default is a setting, unless it is the target or the prediction."""
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = tuple(p.name for k, p in enumerate(positional) if k < 2 or p.default is p.empty)
    if len(names) < 2:
        raise TypeError("a formula names the target and the prediction, as in `lambda y, p: ...`")
    check_names(names[2:])
    return names


def _culprit(error: Exception) -> str:
    """The expression of the user's function that failed, if its source can be had."""
    frame = traceback.extract_tb(error.__traceback__)[1]
    line = linecache.getline(frame.filename, frame.lineno or 0).encode()
    end = frame.end_colno if frame.end_lineno == frame.lineno else None
    text = line[frame.colno : end].decode(errors="replace").strip()
    return (
        f"`{text}`, which needs real numbers"
        if text
        else "`math`, indexing, or what else needs real numbers"
    )
