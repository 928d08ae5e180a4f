"""What a formula's structure proves about it. A property that it doesn't show counts as absent."""

from collections.abc import Callable
from typing import TypeAlias

from fusedloss._losses.formula._steps import COMPARISONS, LOGIC, Formula

# A number for a step, or None if it has none. A rule gets its name, and its operands' numbers and
# constant values.
_Number: TypeAlias = float | None
_Rule: TypeAlias = Callable[[str, list[float], list[_Number]], _Number]

_SELECTING = ("minimum", "maximum", "clip")


def is_of_residual(formula: Formula) -> bool:
    """Whether moving the target and the first predicted argument alike changes nothing."""
    return _of_result(formula, _shift) == 0


def is_proportional(formula: Formula) -> bool:
    """Whether it grows in proportion to the target and the prediction, as `abs(p - y)` does."""
    return not formula.further and _of_result(formula, _degree) == 1


def _of_result(formula: Formula, rule: _Rule) -> _Number:
    """The target and the first predicted argument have the number 1, and other inputs 0."""
    numbers: list[float] = []
    values = [float(step[1]) if step[0] == "constant" else None for step in formula.steps]
    for name, *rest in formula.steps:
        if name in ("argument", "constant"):
            numbers.append(name == "argument" and rest[0] < 2)
        elif (found := rule(name, [numbers[k] for k in rest], [values[k] for k in rest])) is None:
            return None
        else:
            numbers.append(found)
    return numbers[-1]


def _common(numbers: list[float]) -> _Number:
    return None if len(set(numbers)) > 1 else max(numbers, default=0)


def _shift(name: str, shifts: list[float], values: list[_Number]) -> _Number:
    """How far a step moves when both move by 1."""
    if not any(shifts):
        return 0
    match name, shifts, values:
        case "add", [a, b], _:
            return a + b
        case "subtract", [a, b], _:
            return a - b
        case "negative", [a], _:
            return -a
        case ("multiply", [a, _], [_, float(factor)]) | ("multiply", [_, a], [float(factor), _]):
            return a * factor
        case "divide", [a, _], [_, float(divisor)] if divisor:
            return a / divisor
        case "where", _, _:
            return _common(shifts[1:])
    if name in COMPARISONS:
        return 0 if shifts[0] == shifts[1] else None
    return _common(shifts) if name in _SELECTING else None


def _degree(name: str, degrees: list[float], values: list[_Number]) -> _Number:
    """The power by which a step grows when both do. 0 and infinity suit any."""
    if not any(degrees) or name in (*LOGIC, "sign"):
        return 0
    sized = [
        d for d, v in zip(degrees, values, strict=True) if v is None or 0 < abs(v) < float("inf")
    ]
    if name in COMPARISONS:
        return None if _common(sized) is None else 0
    if name in ("add", "subtract", "negative", "absolute", *_SELECTING, "where"):
        return _common(sized[name == "where" :])
    if name in ("multiply", "divide"):
        return degrees[0] + degrees[1] * (1 if name == "multiply" else -1)
    return None
