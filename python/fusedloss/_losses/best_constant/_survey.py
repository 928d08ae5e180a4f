"""Follows a slope for thousands of strides without reading every target at every stride.

The targets that are far from a stretch of the way pull on it smoothly, so a polynomial stands in
for them. Each half of the stretch then does the same with the targets that remain.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from fusedloss._inputs import Floats
from fusedloss._losses.best_constant._targets import Targets
from fusedloss._numerics._descent import CAREFUL_STRIDE, Probe

_NODES = chebyshev.chebpts1(12)  # A stretch's length away, this leaves an error of about 1e-9.
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_SHORT_STRETCH = 128  # Strides.
_LONGEST_SURVEY = 2.0**30


def farthest_downhill(
    measure: Callable[[Targets, Floats], Probe],
    row: Targets,
    start: float,
    end: float,
    stride: float,
) -> float:
    """A point just short of where the slope may turn, or where the stride no longer suits it.

    `measure(sample, x)` probes each row of a sample. `row` is a sample of one row.
    """
    order = np.argsort(row.values[0])
    values = row.values[0, order]
    weights = None if row.weights is None else row.weights[0, order]
    direction = 1 if end > start else -1

    def pull(first: int, stop: int, x: Floats) -> Floats:
        shape = len(x), stop - first
        if first == stop:
            return np.zeros((len(Probe._fields), len(x)))
        part = None if weights is None else np.broadcast_to(weights[first:stop], shape)
        return np.array(measure(Targets(np.broadcast_to(values[first:stop], shape), part), x))

    def search(
        a: float, b: float, first: int, stop: int, outside: Callable[[Floats], Floats]
    ) -> float | None:
        middle, half = a / 2 + b / 2, abs(b / 2 - a / 2)
        near = np.searchsorted(values, [middle - 3 * half, middle + 3 * half]).clip(first, stop)
        nodes = middle + half * _NODES
        heights = outside(nodes) + pull(first, near[0], nodes) + pull(near[1], stop, nodes)
        coefficients = _TO_COEFFICIENTS @ heights.T

        def far(x: Floats) -> Floats:
            return np.asarray(chebyshev.chebval((x - middle) / half, coefficients))

        if 2 * half > _SHORT_STRETCH * stride:
            found = search(a, middle, near[0], near[1], far)
            return search(middle, b, near[0], near[1], far) if found is None else found
        x = np.linspace(a, b, 3 + int(2 * half / stride))
        at = Probe(*(far(x) + pull(near[0], near[1], x)))
        bend = np.pad(np.abs(np.diff(at.slope, 2)), 1, "edge")
        strides = at.reach * CAREFUL_STRIDE / stride
        clear = (direction * at.slope + bend < 0) & (strides > 1 / 2) & (strides < 16)
        return None if clear.all() else float(x[clear.argmin()] - (x[1] - x[0]))

    end = start + direction * min(abs(end - start) - stride, _LONGEST_SURVEY * stride)
    found = search(start, end, 0, len(values), lambda x: pull(0, 0, x))
    if found is None:
        return end
    return found if direction * (found - start) > 0 else start
