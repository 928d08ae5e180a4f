"""Whole numbers in any unit: recognising them, and making them comparable with densities."""

import numpy as np

from fusedloss._inputs import Floats

_OFF_LATTICE = 0.05  # In steps: room for the rounding of float32 counts in an awkward unit.
_ALL_WHOLE = 2.0**52  # From here on, float64 has no fractions.


def lattice_step(values: Floats, rounding: float = 0.0) -> float | None:
    """The spacing of the grid that the values lie on, if any. Gaps up to `rounding` are ties."""
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > rounding]
    if not len(gaps) or gaps.max() * 2.0**-52 > gaps.min():
        return None
    steps = np.rint(gaps / gaps.min())
    step = float(gaps.sum() / steps.sum())
    return step if np.abs(gaps / step - steps).max() < _OFF_LATTICE else None


def count_unit(target: Floats, rounding: float = 0.0) -> float | None:
    """What one event adds to the target, if it holds counts: 1, or 1/60 for a rate a minute."""
    smallest = float(target.min())
    if smallest < 0:
        return None
    whole = bool(target.max() < _ALL_WHOLE and (target == np.rint(target)).all())
    if step := lattice_step(target, rounding):
        events = smallest / step
        if abs(events - round(events)) < _OFF_LATTICE * (1 + events / 100):
            return step
    return 1.0 if whole else None


def dither(values: Floats, step: float) -> Floats:
    """Spread each value over its cell: probabilities become densities, with no false peaks."""
    # A seed of our own: a user's data drawn from `default_rng(0)` must not share these numbers.
    return values + step * np.random.default_rng([0xD17, 0x4E2]).uniform(-0.5, 0.5, len(values))
