"""What an accumulator has seen: running states, in a table that grows with the groups.

A signal handler may raise, read or add between any two bytecodes, and may wait for other threads.
So no lock is held while Python code runs. A batch counts from the one step that puts it in the
record, and whoever comes next can finish moving it into the table.
"""

import contextlib
import itertools
import operator
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusedloss._group_labels import label_array
from fusedloss._groups import Summary
from fusedloss._layout import Layout
from fusedloss._plan import Floats, Plan

_Step = Callable[[], object]


class Seen(NamedTuple):
    """All that is known of some rows."""

    rows: int
    layout: Layout
    summary: Summary


class _Record(NamedTuple):
    """Only the cells of `table` ever change, and in the step that replaces the record."""

    rows: int
    layout: Layout
    table: Floats  # As (fields, groups, *columns), with room for more groups.
    groups: int
    waiting: Summary | None  # Counted, but not yet in the table.


class Tally:
    """Adding a summary costs in proportion to its own groups, however many there are in all."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Each label's place in the table. An entry never changes, so making it twice is harmless.
        self._slots: dict[Any, int] = {}
        self._latest: list[_Record | None] = [None]
        self._lock = threading.RLock()

    @property
    def rows(self) -> int:
        record = self._latest[0]
        return 0 if record is None else record.rows

    def seen(self) -> Seen | None:
        """A copy of everything, or None before the first batch."""
        while (record := self._latest[0]) is not None:
            table = np.empty_like(record.table)
            copy = partial(np.copyto, table, record.table)
            (latest,), _ = self._in_one_step([self._latest.copy, copy])
            if latest.table is record.table:
                return self._read(latest._replace(table=table))
        return None

    def add(self, new: Seen) -> None:
        """Take in some rows, or raise and stay as before."""
        while True:
            record = self._latest[0]
            if record is not None and record.waiting is not None:
                self._settle(record)
            elif self._replace(record, _admitted(record, new)):
                break
        # The batch counts already. If memory is short, it is the next one that is refused.
        with contextlib.suppress(MemoryError):
            if (record := self._latest[0]) is not None and record.waiting is not None:
                self._settle(record)

    def _settle(self, record: _Record) -> None:
        settled, writes = self._settled(record)
        self._replace(record, settled, *writes)

    def _read(self, private: _Record) -> Seen:
        (rows, layout, table, groups, _), writes = self._settled(private)
        for write in writes:
            write()
        labels = None
        if layout.grouped:
            labels = label_array(layout.as_one_type(list(self._slots)[:groups]))
        return Seen(rows, layout, Summary(labels, table[:, :groups]))

    def _settled(self, record: _Record) -> tuple[_Record, list[_Step]]:
        """The record with nothing waiting, and the writes that its table still needs."""
        rows, layout, table, groups, waiting = record
        if waiting is None:
            return record, []
        states = waiting.states.reshape(waiting.states.shape[:2] + layout.columns)
        slots = None if waiting.labels is None else self._numbered(waiting.labels.tolist(), groups)
        if not groups:  # A copy, since a reader may still hold the waiting batch.
            return _Record(rows, layout, states.copy(), len(states[0]), None), []
        if table.shape[2:] != layout.columns:
            table = table.reshape(table.shape[:2] + layout.columns)
        if slots is None:
            write = partial(np.copyto, table, self._plan.merged(table, states))
            return _Record(rows, layout, table, groups, None), [write]
        total = groups + int(np.count_nonzero(slots >= groups))
        if total > table.shape[1]:
            larger = np.zeros((len(table), total + total // 2, *table.shape[2:]))
            larger[:, : table.shape[1]] = table
            table = larger
        merged = self._plan.merged(table.take(slots, axis=1), states)
        write = partial(operator.setitem, table, np.s_[:, slots], merged)
        return _Record(rows, layout, table, total, None), [write]

    def _numbered(self, labels: list[Any], groups: int) -> Any:
        """Each label's slot. New ones follow the first `groups`, whoever numbers them."""
        if not groups:
            self._slots.update(zip(labels, itertools.count()))
            return np.arange(len(labels))
        found = map(self._slots.get, labels, itertools.repeat(groups))
        slots = np.fromiter(found, np.intp, len(labels))
        fresh = np.flatnonzero(slots >= groups)
        slots[fresh] = np.arange(groups, groups + len(fresh))
        self._slots.update(zip(map(labels.__getitem__, fresh.tolist()), itertools.count(groups)))
        return slots

    def _replace(self, old: _Record | None, new: _Record, *writes: _Step) -> bool:
        """Make the writes and put `new` in place, unless `old` has been replaced meanwhile."""
        steps: list[_Step] = [*writes, partial(operator.setitem, self._latest, 0, new)]
        still_latest = map(operator.is_, self._latest, [old])  # Lazy, so asked within the step.
        all_or_none = itertools.chain.from_iterable(itertools.compress([steps], still_latest))
        return bool(self._in_one_step(all_or_none))

    def _in_one_step(self, steps: Iterable[_Step]) -> list[Any]:
        """Call built-in functions that can't fail, with no bytecode or other thread between."""
        locked = itertools.chain([self._lock.acquire], steps, [self._lock.release])
        return list(map(operator.call, locked))[1:-1]


def _admitted(record: _Record | None, new: Seen) -> _Record:
    rows, layout, summary = new
    if record is None or (rows and not record.rows):
        return _Record(rows, layout, np.empty(0), 0, summary)
    if not rows:  # An empty batch often lacks the columns or the type of label.
        return record
    layout = record.layout.joined(layout)
    return _Record(record.rows + rows, layout, record.table, record.groups, summary)
