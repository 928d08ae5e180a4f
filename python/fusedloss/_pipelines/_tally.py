"""What an accumulator has seen: running states, in a table that grows with the groups.

A signal handler may raise, read or add between any two bytecodes, and may wait for other threads.
So no lock is held while Python code runs, and all changes are made in one step. A batch is first
put on offer, and whoever comes next deals with that before anything else. Thus small batches can't
keep overtaking a large one.
"""

import contextlib
import itertools
import operator
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._plan import OutOfRange, Plan
from fusedloss._inputs import Floats
from fusedloss._pipelines._group_labels import Labels, label_array
from fusedloss._pipelines._groups import Summary
from fusedloss._pipelines._layout import Layout

_Step = Callable[[], object]

_UNKNOWN = np.iinfo(np.intp).max  # Past every slot.


class Seen(NamedTuple):
    """All that is known of some rows."""

    rows: int
    layout: Layout
    summary: Summary


class _Offer(NamedTuple):
    """A batch's summary, with the rows and the layout that the tally will have if it takes it."""

    rows: int
    layout: Layout
    summary: Summary
    slots: NDArray[np.intp] | None  # As far as they were known beforehand.
    refusals: list[Exception]


class _Record(NamedTuple):
    """The cells of `table` change only in the step that replaces the record."""

    rows: int
    layout: Layout | None  # None before the first batch.
    table: Floats  # As (fields, groups, *columns), with room for more groups.
    groups: int
    unlisted: dict[Any, int]  # The slots of the newest labels, until they are among the others.
    offer: _Offer | None = None


class Tally:
    """Adding a summary costs in proportion to its own groups, however many there are in all."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Each label's place in the table. An entry never changes, so making it twice is harmless.
        self._slots: dict[Any, int] = {}
        self._latest = [_Record(0, None, np.empty(0), 0, {})]
        self._lock = threading.RLock()

    @property
    def rows(self) -> int:
        self._settle()
        return self._latest[0].rows

    def seen(self) -> Seen | None:
        """A copy of everything, or None before the first batch."""
        self._settle()
        while True:
            shared = self._latest[0].table
            table = np.empty_like(shared)
            (record,), _ = self._in_one_step([self._latest.copy, partial(np.copyto, table, shared)])
            if record.table is shared:
                break
        if record.layout is None:
            return None
        labels = None
        if record.layout.grouped:
            self._list_labels(record)
            labels = label_array(record.layout.as_one_type(list(self._slots)[: record.groups]))
        return Seen(record.rows, record.layout, Summary(labels, table[:, : record.groups]))

    def add(self, new: Seen) -> None:
        """Take in some rows, whose array of states it may keep, or raise and stay as before."""
        rows, layout, summary = new
        # The slow part comes before the offer, which several threads may work on at once.
        slots = None if summary.labels is None else self._known_slots(summary.labels)
        while True:
            self._settle()
            record = self._latest[0]
            if record.offer is not None:
                continue
            if record.layout is not None and not rows:
                return  # An empty batch often lacks the columns or the type of label.
            joined = record.layout.joined(layout) if record.layout and record.rows else layout
            offer = _Offer(record.rows + rows, joined, summary, slots, [])
            if self._replace(record, record._replace(offer=offer)):
                break
        if self._latest[0].offer is offer:
            self._settle()
        if offer.refusals:
            raise offer.refusals.pop()

    def _settle(self) -> None:
        """Take or refuse the batch on offer, if there is one and nobody else is quicker."""
        record = self._latest[0]
        if (offer := record.offer) is None:
            return
        try:
            taken, writes = self._with_offer(record, offer)
        except (OutOfRange, MemoryError) as error:
            self._replace(
                record, record._replace(offer=None), partial(offer.refusals.append, error)
            )
            return
        if self._replace(record, taken, *writes):
            with contextlib.suppress(MemoryError):  # The batch counts, and this is tried again.
                self._list_labels(taken)

    def _with_offer(self, record: _Record, offer: _Offer) -> tuple[_Record, list[_Step]]:
        """The next record, and the writes that its table needs."""
        rows, layout, (labels, states), known, _ = offer
        if not record.rows:
            fresh = {} if labels is None else dict(zip(labels.tolist(), itertools.count()))
            return _Record(rows, layout, states, len(states[0]), fresh), []
        table, states = (_with_columns(each, layout.columns) for each in (record.table, states))
        if labels is None or known is None:
            write = partial(np.copyto, table, self._plan.merged(table, states))
            return _Record(rows, layout, table, 1, {}), [write]
        slots, fresh = self._completed(known, labels, record)
        total = record.groups + len(fresh)
        if total > table.shape[1]:
            larger = np.zeros((len(table), total + total // 2, *table.shape[2:]))
            larger[:, : table.shape[1]] = table
            table = larger
        merged = self._plan.merged(table.take(slots, axis=1), states)
        scatter = partial(operator.setitem, table, np.s_[:, slots], merged)
        return _Record(rows, layout, table, total, fresh), [scatter]

    def _known_slots(self, labels: Labels) -> NDArray[np.intp]:
        if not self._slots:
            return np.full(len(labels), _UNKNOWN, np.intp)
        found = map(self._slots.get, labels.tolist(), itertools.repeat(_UNKNOWN))
        return np.fromiter(found, np.intp, len(labels))

    def _completed(
        self, known: NDArray[np.intp], labels: Labels, record: _Record
    ) -> tuple[NDArray[np.intp], dict[Any, int]]:
        """Each label's slot, and the labels that are new to the record with theirs."""
        self._list_labels(record)
        first = record.groups
        if not (unknown := known >= first).any():
            return known, {}
        slots = known.copy()
        slots[unknown] = self._known_slots(labels[unknown])
        fresh = np.flatnonzero(slots >= first)
        slots[fresh] = np.arange(first, first + len(fresh))
        return slots, dict(zip(labels[fresh].tolist(), itertools.count(first)))

    def _list_labels(self, record: _Record) -> None:
        self._slots.update(record.unlisted)
        record.unlisted.clear()

    def _replace(self, old: _Record, new: _Record, *writes: _Step) -> bool:
        """Make the writes and put `new` in place, unless `old` has been replaced meanwhile."""
        steps: list[_Step] = [*writes, partial(operator.setitem, self._latest, 0, new)]
        still_latest = map(operator.is_, self._latest, [old])  # Lazy, so asked within the step.
        all_or_none = itertools.chain.from_iterable(itertools.compress([steps], still_latest))
        return bool(self._in_one_step(all_or_none))

    def _in_one_step(self, steps: Iterable[_Step]) -> list[Any]:
        """Call built-in functions that can't fail, with no bytecode or other thread between."""
        locked = itertools.chain([self._lock.acquire], steps, [self._lock.release])
        return list(map(operator.call, locked))[1:-1]


def _with_columns(states: Floats, columns: tuple[int, ...]) -> Floats:
    """The array itself, or a view with a last axis of length 1 added."""
    return states if states.shape[2:] == columns else states[..., None]
