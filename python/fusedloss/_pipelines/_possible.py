"""Refuses stored states that no run could have reached, with room for any run's rounding."""

import itertools

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._description import Statistic
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Floats
from fusedloss._losses.residual import ABSOLUTE, SQUARED
from fusedloss._losses.scores import LARGEST_ERROR, RESIDUAL

# Far more than float32's rounding, and than what underflow can take from a sum.
_SLACK = 1e-3
_UNDERFLOW = 1e-290

# Sizes of the residual, each of which is at most the next.
_RISING = (RESIDUAL, ABSOLUTE, SQUARED, LARGEST_ERROR)


@np.errstate(all="ignore")
def check_possible(plan: Plan, states: Floats, places: dict[Statistic, str]) -> None:
    """`states` are (fields, cells), and `places` say where each statistic was stored."""
    weight = _sum_of_magnitudes("weight", states[plan.fields[None]])
    _refuse(np.isnan(weight), "weight is NaN")
    sizes: dict[Statistic, Floats] = {}
    for statistic, where in places.items():
        fields = states[plan.fields[statistic]]
        _refuse((weight == 0) & fields.any(axis=0), f"{where} has a sum where there is no weight")
        if statistic.reducer == "largest":
            _refuse(fields[0] < 0, f"{where} is negative")
            sizes[statistic] = fields[0]
        elif statistic.reducer == "count":
            whole = (fields >= 0) & (fields % 1 == 0) | np.isnan(fields[0])
            _refuse(~whole.all(axis=0), f"{where} is no count")
        elif statistic.reducer in ("variance", "covariance"):
            own = _sum_of_magnitudes(f"the weight in {where}", fields[:2])
            _refuse(_exceeds(own, weight) | _exceeds(weight, own), f"{where} has another weight")
            if statistic.reducer == "variance":
                _sum_of_magnitudes(f"the sum of squares in {where}", fields[4:])
        elif statistic.bounds[0] >= 0:
            total = _sum_of_magnitudes(where, fields)
            ceiling = statistic.bounds[1] + _UNDERFLOW
            _refuse(_exceeds(total, weight * ceiling), f"{where} is above its ceiling")
            sizes[statistic] = total / weight
        else:
            sizes[statistic] = abs(fields.sum(axis=0)) / weight
    _check_rising({each: sizes[each] for each in _RISING if each in sizes}, weight, places)


@np.errstate(all="ignore")
def check_weights(plan: Plan, models: dict[str, Floats]) -> None:
    """All the models keep the same elements, under every policy."""
    weights = {name: states[plan.fields[None]].sum(axis=0) for name, states in models.items()}
    for (first, a), (second, b) in itertools.pairwise(weights.items()):
        wrong = _exceeds(a, b) | _exceeds(b, a)
        _refuse(wrong, f"the models {first!r} and {second!r} have different weights")


def _check_rising(
    sizes: dict[Statistic, Floats], weight: Floats, places: dict[Statistic, str]
) -> None:
    sizes = {s: np.sqrt(size) if s == SQUARED else size for s, size in sizes.items()}
    lost = _UNDERFLOW / np.minimum(weight, 1)
    lost += np.sqrt(lost)
    for low, high in itertools.combinations(sizes, 2):
        # A sum may overflow where a mean or a maximum doesn't.
        wrong = np.isfinite(sizes[low] + weight) & _exceeds(sizes[low], sizes[high] + lost)
        _refuse(wrong, f"{places[low]} is too large beside {places[high]}")


def _sum_of_magnitudes(where: str, fields: Floats) -> Floats:
    """The value of a sum of terms ≥ 0, from that sum and its rounding error."""
    high, low = fields
    _refuse(high < -_UNDERFLOW, f"{where} is negative")
    small = abs(low) <= _SLACK * high + _UNDERFLOW
    _refuse(np.isfinite(high) & ~small, f"{where} has a rounding error that rounding can't leave")
    total: Floats = np.where(np.isfinite(high), high + low, high)
    return total


def _exceeds(a: Floats, b: Floats) -> NDArray[np.bool_]:
    return np.isfinite(a) & (a > b * (1 + _SLACK) + _UNDERFLOW)


def _refuse(wrong: NDArray[np.bool_], message: str) -> None:
    if wrong.any():
        raise ValueError(f"{message}, in cell {np.argmax(wrong)}")
