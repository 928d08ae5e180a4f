"""Finds each group's place, or *slot*, in a table that only grows."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._pipelines._keys import Keys, KeyTypes

# Entering a group in a dictionary costs about as much as this many scans of it.
_SCANS = 8
_FEW = 1024


class Listed(NamedTuple):
    """The keys of the slots, in order. Each of the `runs` is over twice as long as the next."""

    runs: tuple[Keys, ...] = ()
    groups: int = 0

    def extended(self, types: KeyTypes, fresh: Keys) -> "Listed":
        runs = [*self.runs, fresh]
        while len(runs) > 1 and len(runs[-2]) <= 2 * len(runs[-1]):
            runs[-2:] = [Keys.concatenated(types, runs[-2:])]
        return Listed(tuple(runs), self.groups + len(fresh))

    def keys(self, types: KeyTypes) -> Keys:
        """As one call on all the batches would give them."""
        keys = Keys.concatenated(types, self.runs)
        return keys if len(self.runs) > 1 else dataclasses.replace(keys, ranks=self.runs[0].ranks)


class Slots:
    """A large batch scans the table, and small ones share a dictionary of the first slots.

    An entry never changes, and they are made in order. So threads and interrupts need no care.
    """

    def __init__(self) -> None:
        self._known: dict[object, int] = {}
        self._scanned = 0

    def find(self, listed: Listed, types: KeyTypes, keys: Keys) -> NDArray[np.intp]:
        """The slot of each of `keys`, or -1."""
        unlisted = listed.groups - len(self._known)
        if max(listed.groups, len(keys)) > _FEW:
            if len(keys) * _SCANS >= listed.groups:
                return _scan(listed.keys(types), keys)
            # A few small batches, such as the last of a file, don't pay for a dictionary.
            if self._scanned + listed.groups < unlisted * _SCANS:
                self._scanned += listed.groups
                return _scan(listed.keys(types), keys)
        if unlisted > 0:
            self._enter(listed)
        found = map(self._known.get, keys.identities(), itertools.repeat(-1))
        slots = np.fromiter(found, np.intp, len(keys))
        slots[slots >= listed.groups] = -1  # Someone else may have added groups meanwhile.
        return slots

    def _enter(self, listed: Listed) -> None:
        start, self._scanned = 0, 0
        for run in listed.runs:
            first, end = max(start, len(self._known)), start + len(run)
            if first < end:
                fresh = run.take(np.arange(first - start, len(run)))
                self._known.update(zip(fresh.identities(), itertools.count(first)))
            start = end


def _scan(table: Keys, keys: Keys) -> NDArray[np.intp]:
    # Batches often have the very same groups, and both sides then have them sorted.
    pairs = ((a.values, b.values) for a, b in zip(table.labels, keys.labels, strict=True))
    if len(table) == len(keys) and all(a.dtype == b.dtype and (a == b).all() for a, b in pairs):
        return np.arange(len(keys))
    return table.find(keys)
