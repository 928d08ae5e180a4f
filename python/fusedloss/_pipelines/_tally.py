"""What an accumulator has seen: running states, in a table that grows with the groups.

A signal handler may raise, read or add between any two bytecodes, and may wait for other threads.
So no lock is held while Python code runs, and all changes are made in one step. A batch that has
been overtaken is put on offer, and whoever comes next deals with that before anything else. Thus
small batches can't keep overtaking a large one.
"""

import itertools
import operator
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._plan import OutOfRange, Plan
from fusedloss._engine._tables import merging_step
from fusedloss._inputs import Floats
from fusedloss._pipelines._keys import Keys
from fusedloss._pipelines._layout import Layout
from fusedloss._pipelines._slots import Listed, Slots
from fusedloss._pipelines._summary import Summary

_Step = Callable[[], object]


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
    slots: NDArray[np.intp] | None  # Among the first `searched`, or -1.
    searched: int
    refusals: list[Exception]


class _Record(NamedTuple):
    """The cells of `table` change only in the step that replaces the record."""

    rows: int
    layout: Layout | None  # None before the first batch.
    table: Floats  # As a summary's states, with room for more groups.
    listed: Listed
    offer: _Offer | None = None


class Tally:
    """Adding a summary costs in proportion to its own groups, however many there are in all."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._slots = Slots()
        self._latest = [_Record(0, None, np.empty(0), Listed())]
        self._lock = threading.RLock()

    @property
    def rows(self) -> int:
        self._settle()
        return self._latest[0].rows

    def seen(self) -> Seen | None:
        """A copy of everything, or None before the first batch."""
        self._settle()
        while True:
            record = self._latest[0]
            if record.layout is None:
                return None
            groups = record.listed.groups
            used = record.table[:, :groups] if record.layout.keys else record.table
            table = np.empty(used.shape)
            (now,), _ = self._in_one_step([self._latest.copy, partial(np.copyto, table, used)])
            if now.table is record.table and now.listed is record.listed:
                break
        assert now.layout is not None
        keys = now.listed.keys(now.layout.keys) if now.layout.keys else None
        return Seen(now.rows, now.layout, Summary(keys, now.layout.models, table))

    def add(self, new: Seen) -> None:
        """Take in some rows, whose array of states it may keep, or raise and stay as before."""
        rows, layout, summary = new
        slots, searched = None, 0
        for attempt in itertools.count():
            if (record := self._latest[0]).offer is not None:
                self._settle()
                continue
            if record.layout is not None and not rows:
                return  # An empty batch often lacks the columns or the type of label.
            joined = layout
            if record.layout is not None and record.rows:
                if layout != record.layout:
                    layout, summary = record.layout.arranged(layout, summary)
                joined = record.layout.joined(layout)
                # The slow part comes before the offer, which several threads may work on at once.
                if slots is None and summary.keys is not None:
                    slots = self._slots.find(record.listed, record.layout.keys, summary.keys)
                    searched = record.listed.groups
            offer = _Offer(record.rows + rows, joined, summary, slots, searched, [])
            if not attempt:
                if self._decide(record, offer):
                    break
            elif self._replace(record, record._replace(offer=offer)):
                if self._latest[0].offer is offer:
                    self._settle()
                break
        if offer.refusals:
            raise offer.refusals.pop()

    def _settle(self) -> None:
        record = self._latest[0]
        if record.offer is not None:
            self._decide(record, record.offer)

    def _decide(self, record: _Record, offer: _Offer) -> bool:
        """Take or refuse a batch, unless somebody else is quicker to replace the record."""
        try:
            return self._replace(record, *self._with_offer(record, offer))
        except (OutOfRange, MemoryError) as error:
            refuse = partial(offer.refusals.append, error)
            return self._replace(record, record._replace(offer=None), refuse)

    def _with_offer(self, record: _Record, offer: _Offer) -> tuple[_Record, *tuple[_Step, ...]]:
        """The next record, and the writes that its table needs."""
        rows, layout, (keys, _, states) = offer[:3]
        table, listed = record.table, record.listed
        if not record.rows:
            listed = Listed() if keys is None else Listed((keys,), len(keys))
            return (_Record(rows, layout, states, listed),)
        if table.ndim < states.ndim:  # They may differ by a last axis of length 1.
            table = table[..., None]
        elif states.ndim < table.ndim:
            states = states[..., None]
        if keys is None:
            return (_Record(rows, layout, self._plan.merged(table, states), listed),)
        slots, listed = self._completed(offer, keys, record)
        if listed.groups > table.shape[1]:
            larger = np.zeros((len(table), listed.groups + listed.groups // 2, *table.shape[2:]))
            larger[:, : table.shape[1]] = table
            table = larger
        return _Record(rows, layout, table, listed), merging_step(self._plan, table, slots, states)

    def _completed(
        self, offer: _Offer, keys: Keys, record: _Record
    ) -> tuple[NDArray[np.intp], Listed]:
        """The slot of each of the batch's groups, and the list with its new groups at the end."""
        assert record.layout is not None
        assert offer.slots is not None
        listed, fresh = record.listed, np.flatnonzero(offer.slots < 0)
        if not len(fresh):
            return offer.slots, listed
        slots = offer.slots.copy()
        if listed.groups > offer.searched:
            slots[fresh] = self._slots.find(listed, record.layout.keys, keys.take(fresh))
            fresh = np.flatnonzero(slots < 0)
        slots[fresh] = np.arange(listed.groups, listed.groups + len(fresh))
        return slots, listed.extended(offer.layout.keys, keys.take(fresh)) if len(fresh) else listed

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
