"""Losses over data that arrives in batches, or is spread over many processes."""

import threading
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np

from fusedloss import _groups, _stored
from fusedloss._evaluate import paired, plan_for
from fusedloss._groups import Summary
from fusedloss._keywords import NAN_POLICIES, NanPolicy, choice
from fusedloss._loss import Loss
from fusedloss._tally import Tally


class Accumulator:
    """Gives what `evaluate` would on all its batches together, without keeping them.

    `axis` is None, or 0 for one value a column. Memory grows with the groups and the columns, and
    never with the rows. Several threads may feed one accumulator.
    """

    def __init__(
        self,
        losses: Mapping[str, Loss],
        *,
        axis: Literal[0] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        if axis is not None and (isinstance(axis, bool) or not np.isscalar(axis) or axis != 0):
            raise ValueError(f"batches are cut along the rows, so axis is None or 0, not {axis!r}")
        choice("nan_policy", nan_policy, NAN_POLICIES)
        self._plan = plan_for(losses)
        self._axis: Literal[0] | None = None if axis is None else 0
        self._nan_policy = nan_policy
        self._tally = Tally(self._plan)
        self._lock = threading.Lock()

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        third: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Add a batch of rows, and return the accumulator. A refused batch changes nothing."""
        call = paired(self._plan, y_true, y_pred, third, sample_weight, groups)
        summary = _groups.summarise(self._plan, call, groups, self._axis, self._nan_policy)
        with self._lock:
            self._tally.add(summary, call.shape[0] if call.shape else 1)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add all that `other` has seen, and return this accumulator. `other` is unchanged."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not a {type(other).__name__}")
        mine, theirs = self._settings(), other._settings()
        for name in mine:
            if mine[name] != theirs[name]:
                raise ValueError(
                    f"can't merge accumulators that differ in {name}: "
                    f"{mine[name]!r} and {theirs[name]!r}"
                )
        summary, rows = other._snapshot()
        if summary is not None:
            # The same losses may be listed in another order.
            states = [summary.states[other._plan.fields[part]] for part in self._plan.fields]
            with self._lock:
                self._tally.add(Summary(summary.labels, np.concatenate(states)), rows)
        return self

    def result(self) -> dict[str, Any]:
        """Each loss's value so far, as `evaluate` returns it. More batches may follow."""
        summary, _ = self._snapshot()
        if summary is None:
            raise ValueError("the result is a mean of nothing: the accumulator has had no batch")
        columns = 0 if self._axis is None else summary.states.ndim - 2
        return _groups.results(self._plan, summary, columns, self._nan_policy)

    def to_dict(self) -> dict[str, Any]:
        """The whole state as strict JSON, which `from_dict` of any later release restores."""
        state = self.__getstate__()
        _stored.require_json(state, TypeError)
        return state

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Restore `to_dict`'s result. Runs no code from it, and refuses damaged or newer state."""
        accumulator = cls.__new__(cls)
        accumulator.__setstate__(state)
        _stored.require_json(state, ValueError)
        return accumulator

    def __getstate__(self) -> dict[str, Any]:
        contents = _stored.Contents(self._plan, self._axis, self._nan_policy, *self._snapshot())
        return _stored.write(contents)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        plan, axis, nan_policy, summary, rows = _stored.read(state)
        Accumulator.__init__(self, plan.losses, axis=axis, nan_policy=nan_policy)
        if summary is not None:
            self._tally.add(summary, rows)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"<Accumulator of {self._tally.rows:,} rows: {settings}>"

    def _settings(self) -> dict[str, Any]:
        return {"losses": self._plan.losses, "axis": self._axis, "nan_policy": self._nan_policy}

    def _blank(self) -> "Accumulator":
        return Accumulator(**self._settings())

    def _snapshot(self) -> tuple[Summary | None, int]:
        with self._lock:
            return self._tally.summary(), self._tally.rows
