"""The state of an interior point method on a sum of hinges, and its work on each row."""

from typing import NamedTuple

import numpy as np

from fusedloss import _core
from fusedloss._inputs import Floats

# As in kernels/interior.hpp.
_ARRAYS = 13


class Direction(NamedTuple):
    """The largest shares that a whole step takes from `parts` and `slack`, and the gap's terms."""

    primal_share: float
    dual_share: float
    by_primal: float
    by_dual: float
    by_both: float

    def gain(self, primal: float, dual: float) -> float:
        """What steps of these lengths take off the gap."""
        return primal * self.by_primal + dual * (self.by_dual - primal * self.by_both)


class Hinges:
    """Its arrays change in place.

    A residual is `parts[0] - parts[1]`, and its slope lies `slack[0]` under the highest and
    `slack[1]` over the lowest. All four stay positive while `gap`, the sum of `parts * slack`,
    goes to 0. `mass` is the sum of the slopes' sizes, before their two sides cancel.

    A direction solves the system of Xᵀ·diag(`weights`)·X and Xᵀ·`aims`. `moved` is what it adds to
    the predictions.
    """

    def __init__(self, level: Floats, residuals: Floats, parts: Floats, slack: Floats) -> None:
        self._state = state = np.zeros((_ARRAYS, len(level)))
        state[0], state[1], state[2:4], state[4:6] = level, residuals, parts, slack
        self.residuals, self.slack = state[1], state[4:6]
        self.weights, self.aims = state[6:8]
        self.advance(np.zeros(len(level)), 0.0, 0.0)

    @property
    def slopes(self) -> Floats:
        level = self._state[0]
        slopes: Floats = (1 - level) * self.slack[1] - level * self.slack[0]
        return slopes

    def direct(self, moved: Floats) -> Direction:
        return Direction(*_core.interior_direct(self._state, moved))

    def correct(self, target: float) -> None:
        """Aim for Mehrotra's corrector to the last direction, with `parts * slack` at `target`."""
        _core.interior_correct(self._state, target)

    def advance(self, moved: Floats, primal: float, dual: float) -> None:
        """Step along the last direction, and aim for the next predictor."""
        self.gap, self.mass = _core.interior_advance(self._state, moved, primal, dual)
