"""What an accumulator has seen: running states, in a table that grows with the groups."""

import itertools
from typing import Any

import numpy as np

from fusedloss._group_labels import label_array
from fusedloss._groups import Summary
from fusedloss._plan import Floats, Plan


class Tally:
    """Adding a summary costs in proportion to its own groups, however many there are in all."""

    def __init__(self, plan: Plan) -> None:
        self.rows = 0
        self._plan = plan
        # Each label's place in `_states`, which has room to spare. None without groups.
        self._slots: dict[Any, int] | None = None
        self._states: Floats | None = None

    def summary(self) -> Summary | None:
        """A copy of the states, or None before the first batch."""
        if self._states is None:
            return None
        if self._slots is None:
            return Summary(None, self._states.copy())
        return Summary(label_array(list(self._slots)), self._states[:, : len(self._slots)].copy())

    def add(self, summary: Summary, rows: int) -> None:
        """Take in the summary of so many rows, or raise and stay as before."""
        labels, states = summary
        if not self.rows:
            if rows or self._states is None:
                self._slots = None if labels is None else _numbered(labels.tolist())
                self._states, self.rows = states, rows
            return
        if not rows:  # An empty batch often lacks the columns or the type of label.
            return
        assert self._states is not None
        if (labels is None) != (self._slots is None):
            had, has = ("groups", "none") if labels is None else ("no groups", "groups")
            raise ValueError(f"the rows so far have {had}, and the new ones have {has}")
        columns = _common_columns(self._states.shape[2:], states.shape[2:])
        own, new = (each.reshape(each.shape[:2] + columns) for each in (self._states, states))
        if labels is None:
            self._states = self._plan.merged(own, new)
        else:
            self._add_groups(own, labels.tolist(), new)
        self.rows += rows

    def _add_groups(self, table: Floats, labels: list[Any], states: Floats) -> None:
        known = self._slots
        assert known is not None
        for old, new in zip(known, labels[:1], strict=False):
            if type(old) is not type(new):
                raise TypeError(
                    f"the labels so far are like {old!r}, and the new ones are like {new!r}: "
                    "labels must be of one type"
                )
        slots = np.fromiter(map(known.get, labels, itertools.repeat(-1)), np.intp, len(labels))
        fresh = np.flatnonzero(slots < 0)
        total = len(known) + len(fresh)
        slots[fresh] = range(len(known), total)
        if total > table.shape[1]:
            larger = np.zeros((len(table), total + total // 2, *table.shape[2:]))
            larger[:, : table.shape[1]] = table
            table = larger
        merged = self._plan.merged(table.take(slots, axis=1), states)
        known.update({labels[i]: slot for slot, i in enumerate(fresh.tolist(), len(known))})
        table[:, slots] = merged
        self._states = table


def _common_columns(old: tuple[int, ...], new: tuple[int, ...]) -> tuple[int, ...]:
    shorter, longer = sorted((old, new), key=len)
    if longer not in (shorter, (*shorter, 1)):
        raise ValueError(
            f"each row of y_pred had shape {old} so far, and the new ones have shape {new}: "
            "the columns are scored apart, so they must stay the same"
        )
    return longer


def _numbered(labels: list[Any]) -> dict[Any, int]:
    return dict(zip(labels, itertools.count()))
