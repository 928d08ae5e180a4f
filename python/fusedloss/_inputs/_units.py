"""Reads the quantities of astropy, pint and unyt, and refuses units that differ."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusedloss._inputs._arrays import library_of

# Where each library keeps the unit.
_ATTRIBUTES: dict[str | None, str] = {"astropy": "unit", "pint": "units", "unyt": "units"}


def check_units(arguments: Mapping[str, Any], powers: Sequence[int]) -> Any:
    """Each argument must have the target's unit to its power, or none at the power 0.

    Returns that unit, or None if no argument shows it. Plain numbers suit any unit.
    """
    if not _ATTRIBUTES.keys() & sys.modules.keys():
        return None
    found = [
        (name, unit, power)
        for (name, given), power in zip(arguments.items(), powers, strict=False)
        if (unit := _unit_of(name, given)) is not None
    ]
    if not found or found[0][2] != 1:
        return None
    (first, base, _), *others = found
    for name, unit, power in others:
        # Degrees Celsius have another unit for their differences, which is what a scale is.
        step = _unit_of(first, np.ones(()) * base - np.ones(()) * base)
        suitable = [base if power == 1 else base**power]
        suitable.append(base if name == list(arguments)[1] else step**power)
        if not any(_same(unit, each) for each in suitable):
            needed = {0: "no unit", 1: "the same unit", 2: "that unit's square"}
            raise ValueError(
                f"{first} is in {_text(base)} and {name} is in {_text(unit)}, but {name} needs "
                f"{needed[power]}: nothing is converted, so use {name}.to(...)"
            )
    return base


def _unit_of(name: str, given: Any) -> Any:
    library = library_of(given.__class__)
    if library in _ATTRIBUTES:
        return getattr(given, _ATTRIBUTES[library], None)
    if library == "xarray":
        return _unit_of(name, getattr(given, "data", None))
    if library == "pandas":
        dtypes = getattr(given, "dtypes", None)  # A frame's, or a column's one.
        return _common(name, [getattr(each, "units", None) for each in np.ravel([dtypes])])
    if isinstance(given, np.ndarray) and given.dtype.kind == "O":
        given = given.ravel().tolist()
    if isinstance(given, list | tuple) and not set(map(type, given)) <= {float, int}:
        return _common(name, [_unit_of(name, item) for item in given])
    return None


def _common(name: str, units: list[Any]) -> Any:
    first, *others = [unit for unit in units if unit is not None] or [None]
    for other in others:
        if not _same(first, other):
            raise ValueError(
                f"{name} mixes {_text(first)} and {_text(other)}: convert it to one unit"
            )
    return first


def _same(a: Any, b: Any) -> bool:
    if library_of(a.__class__) != library_of(b.__class__):
        return False
    # To pint, a newton and a kg·m/s² are equal only as quantities.
    return bool(a == b) or (library_of(a.__class__) == "pint" and _same_size(a, b))


def _same_size(a: Any, b: Any) -> bool:
    return bool(a.is_compatible_with(b) and np.ones(()) * a == np.ones(()) * b)


def _text(unit: Any) -> str:
    return str(unit) or "dimensionless"
