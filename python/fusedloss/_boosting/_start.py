"""Refuses a starting score from which training would stall, or take far too many rounds.

The limits are what 100 rounds at a learning rate of 0.1 can cover, with rounds left for the fit.
"""

from typing import Any

import numpy as np

import fusedloss as fl
from fusedloss._boosting._column import Array

# In mean absolute deviations of the targets.
_FARTHEST = 50.0
# A step in a logarithm is bounded, and more tightly on the way down.
_FARTHEST_LOG_RISE, _FARTHEST_LOG_FALL = 8.0, 3.0
_MAE = fl.MAE()


def is_start(margins: Array) -> bool:
    """Whether every row has the same prediction, as before the first tree."""
    return all(
        margins[i].tolist() == margins[0].tolist() for i in (-1, len(margins) // 2)
    ) and bool((margins == margins[0]).all())


def is_too_far(loss: Any, y: Array, w: Array | None, start: Array, best: Array) -> bool:
    """`start` and `best` are one number each, or two for a two-parameter loss."""
    logarithmic = getattr(loss, "link", None) == "log"
    if not np.isfinite(best).all():  # Counts that are all 0, say: there is nowhere to start.
        return False
    if logarithmic and not -_FARTHEST_LOG_FALL <= best[-1] - start[-1] <= _FARTHEST_LOG_RISE:
        return True
    gap = best[0] - start[0]
    if logarithmic and not loss._third:
        deviation = _MAE(y, _filled(y, np.exp(best[0])), sample_weight=w) / np.exp(best[0])
    else:
        deviation = _MAE(y, _filled(y, best[0]), sample_weight=w)
    # A quantile's steps towards its longer side are short.
    level = loss._levels[0] if isinstance(loss, fl.Pinball) else 0.5
    pace = min(1, 2 * (level if gap > 0 else 1 - level))
    # Rounding the start to float32 must not be held against it.
    allowed = _FARTHEST**pace * deviation + abs(best[0]) * np.finfo(np.float32).eps
    return bool(deviation > 0 and abs(gap) > allowed)


def _filled(like: Array, number: float) -> Array:
    return np.broadcast_to(np.float64(number), like.shape)
