"""Losses over data that arrives in batches, or is spread over many processes."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np

from fusedloss._engine._keywords import NAN_POLICIES, NanPolicy, choice
from fusedloss._engine._public import Public
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss
from fusedloss._pipelines import _groups, _stored
from fusedloss._pipelines._evaluate import plan_for
from fusedloss._pipelines._groups import Summary
from fusedloss._pipelines._layout import Layout
from fusedloss._pipelines._tally import Seen, Tally


class Accumulator(metaclass=Public):
    """Gives what `evaluate` would on all its batches together, without keeping them.

    Memory grows with the groups and the columns, and never with the rows. A batch counts in one
    step, so threads and signal handlers may share it.

    Args:
        losses: The losses and scores, by the names that the result will have.
        axis: None, or 0 for one value a column.
        nan_policy: As in `Loss.__call__`.

    Examples:
        >>> total = fl.Accumulator({"mae": fl.MAE()})
        >>> for y_true, y_pred in [([1, 2], [2, 5]), ([3], [8])]:
        ...     _ = total.update(y_true, y_pred)
        >>> total.result()
        {'mae': 3.0}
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
        self._losses = dict(losses)
        self._axis: Literal[0] | None = None if axis is None else 0
        self._nan_policy = nan_policy
        self._tally = Tally(self._plan)

    @guarded
    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *further: Any,
        sample_weight: Any = None,
        groups: Any = None,
        **named: Any,
    ) -> Self:
        """Add a batch of rows. A refused batch changes nothing.

        The arguments are those of `evaluate`.

        Returns:
            This accumulator.

        Examples:
            >>> total = fl.Accumulator({"mae": fl.MAE()})
            >>> total.update([1, 2], [2, 5], sample_weight=[3, 1]).result()
            {'mae': 1.5}
        """
        call = self._plan.call(y_true, y_pred, further, named, sample_weight)
        summary = _groups.summarise(self._plan, call, groups, self._axis, self._nan_policy)
        layout = Layout.of(summary).named(self._plan, call)
        self._tally.add(Seen(call.shape[0] if call.shape else 1, layout, summary))
        return self

    @guarded
    def merge(self, other: "Accumulator") -> Self:
        """Add all that `other` has seen.

        Args:
            other: An accumulator with the same losses and settings. It is unchanged.

        Returns:
            This accumulator.

        Examples:
            >>> total = fl.Accumulator({"mae": fl.MAE()}).update([1, 2], [2, 5])
            >>> other = fl.Accumulator({"mae": fl.MAE()}).update([3], [8])
            >>> total.merge(other).result()
            {'mae': 3.0}
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not a {type(other).__name__}")
        mine, theirs = self._settings(), other._settings()
        for name in mine:
            if mine[name] != theirs[name]:
                raise ValueError(
                    f"can't merge accumulators that differ in {name}: "
                    f"{mine[name]!r} and {theirs[name]!r}"
                )
        if (seen := other._tally.seen()) is not None:
            labels, states = seen.summary
            # The same losses may be listed in another order.
            parts = [states[other._plan.fields[part]] for part in self._plan.fields]
            self._tally.add(seen._replace(summary=Summary(labels, np.concatenate(parts))))
        return self

    @guarded
    def result(self) -> dict[str, Any]:
        """Each loss's value so far. More batches may follow.

        Returns:
            What `evaluate` returns: floats, or arrays if there is an axis or the batches had
            groups.

        Examples:
            >>> total = fl.Accumulator({"mae": fl.MAE()}).update([1, 2], [2, 5])
            >>> total.result()
            {'mae': 2.0}
        """
        return self._results(self._summary())

    @guarded
    def to_dict(self) -> dict[str, Any]:
        """The whole state as strict JSON, which `from_dict` of any later release restores.

        Returns:
            A dictionary that `json.dumps` takes as it is.

        Examples:
            >>> import json
            >>> total = fl.Accumulator({"mae": fl.MAE()}).update([1, 2], [2, 5])
            >>> text = json.dumps(total.to_dict())
            >>> fl.Accumulator.from_dict(json.loads(text)).result()
            {'mae': 2.0}
        """
        state = self.__getstate__()
        _stored.require_json(state, TypeError)
        return state

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Restore `to_dict`'s result. Runs no code from it, and refuses damaged or newer state.

        Args:
            state: What `to_dict` returned, in this release or an earlier one.

        Returns:
            A new accumulator, which can take more batches.

        Examples:
            >>> total = fl.Accumulator({"mae": fl.MAE()}).update([1, 2], [2, 5])
            >>> fl.Accumulator.from_dict(total.to_dict()).update([3], [8]).result()
            {'mae': 3.0}
        """
        accumulator = cls.__new__(cls)
        accumulator.__setstate__(state)
        _stored.require_json(state, ValueError)
        return accumulator

    def __getstate__(self) -> dict[str, Any]:
        contents = _stored.Contents(self._losses, self._axis, self._nan_policy, self._tally.seen())
        return _stored.write(contents)

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        losses, axis, nan_policy, seen = _stored.read(state)
        Accumulator.__init__(self, losses, axis=axis, nan_policy=nan_policy)
        if seen is not None:
            self._tally.add(seen)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"<Accumulator of {self._tally.rows:,} rows: {settings}>"

    def _settings(self) -> dict[str, Any]:
        return {"losses": self._losses, "axis": self._axis, "nan_policy": self._nan_policy}

    def _blank(self) -> "Accumulator":
        return Accumulator(**self._settings())

    def _summary(self) -> Summary:
        seen = self._tally.seen()
        if seen is None:
            raise ValueError("the result is a mean of nothing: the accumulator has had no batch")
        return seen.summary

    def _results(self, summary: Summary) -> dict[str, Any]:
        columns = 0 if self._axis is None else summary.states.ndim - 2
        return _groups.results(self._plan, summary, columns, self._nan_policy)
