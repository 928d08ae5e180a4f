"""A formula as JSON, which later releases must read. Reading runs no code.

further    the names of the predicted arguments after the first
steps      a list, whose last entry is the result. Each is one of:
             ["argument", k]       0 is the target, and the predicted arguments follow
             ["constant", x]       a number, or "inf", "-inf" or "nan"
             [operation, i, ...]   NumPy's or SciPy's name for it, and the earlier steps it reads
"""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

from fusedloss._losses.formula._steps import (
    ARITY,
    CONDITIONS,
    LOGIC,
    MOST_OPERATIONS,
    Formula,
    Step,
    Steps,
    check_names,
    too_long,
)

# Each operation may bring three operands of its own.
_MOST_STEPS = 4 * MOST_OPERATIONS


def write(formula: Formula) -> dict[str, Any]:
    steps = [
        [name, float(rest[0])]
        if name == "constant" and math.isfinite(float(rest[0]))
        else [name, *rest]
        for name, *rest in formula.steps
    ]
    return {"further": list(formula.further), "steps": steps}


def read(stored: Any) -> Formula:
    """Raises a `ValueError` or a `TypeError` that names what is wrong."""
    if not isinstance(stored, Mapping) or set(stored) != {"further", "steps"}:
        raise ValueError(
            f"a formula has 'further' and 'steps', and can't be {reprlib.repr(stored)}"
        )
    further, listed = stored["further"], stored["steps"]
    if not isinstance(further, list) or any(type(name) is not str for name in further):
        raise ValueError(f"a formula's further arguments can't be {reprlib.repr(further)}")
    check_names(further)
    if not isinstance(listed, list) or not listed:
        raise ValueError(f"a formula's steps can't be {reprlib.repr(listed)}")
    if len(listed) > _MOST_STEPS:
        raise too_long()
    steps = Steps()
    for entry in listed:
        steps.steps.append(_read_step(entry, steps.steps, 2 + len(further)))
    if sum(step[0] in ARITY for step in steps.steps) > MOST_OPERATIONS:
        raise too_long()
    return Formula(tuple(further), steps.leading_to(len(listed) - 1))


def _read_step(entry: Any, earlier: list[Step], arguments: int) -> Step:
    where = f"step {len(earlier)} of the formula"
    if not isinstance(entry, list) or not entry or type(entry[0]) is not str:
        raise ValueError(f"{where} can't be {reprlib.repr(entry)}")
    name, *rest = entry
    if name not in ARITY and name not in ("argument", "constant"):
        raise ValueError(f"{where} has the unknown operation {reprlib.repr(name)}")
    if len(rest) != (arity := ARITY.get(name, 1)):
        raise ValueError(f"{where} has the wrong arity: {name} takes {arity}, not {len(rest)}")
    if name == "constant":
        return name, _read_constant(where, rest[0])
    for each in rest:
        if type(each) is not int or each < 0 or (name == "argument" and each >= arguments):
            raise ValueError(f"{where} gives {name} {reprlib.repr(each)}, which does not exist")
        if name != "argument" and each >= len(earlier):
            raise ValueError(f"{where} reads itself or a later step, which could make a cycle")
    for each in rest if name in LOGIC else rest[:1] if name == "where" else ():
        if earlier[each][0] not in CONDITIONS:
            raise ValueError(f"{where} gives {name} step {each}, which is no condition")
    return tuple(entry)


def _read_constant(where: str, given: Any) -> str:
    is_whole = type(given) is int and given.bit_length() < 1024
    if is_whole or type(given) is float or (type(given) is str and given in ("inf", "-inf", "nan")):
        return repr(float(given))
    raise ValueError(f"{where} has a constant that is no float64 number")
