"""Losses over data that arrives in batches, or is spread over many processes."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np

from fusedloss._engine._keywords import NanPolicy, Undefined
from fusedloss._engine._public import Public
from fusedloss._engine._runtime import guarded
from fusedloss._losses.loss import Loss
from fusedloss._pipelines import _stored
from fusedloss._pipelines._scoring import Scoring
from fusedloss._pipelines._summary import MODEL
from fusedloss._pipelines._tally import Tally


class Accumulator(metaclass=Public):
    """Gives what `evaluate` would on all its batches together, without keeping them.

    Memory grows with the groups, models and columns, and never with the rows. A batch counts in
    one step, so threads and signal handlers may share it.

    Args:
        losses: The losses and scores, by the names that the result will have.
        axis: None, or 0 for one value a column.
        nan_policy: As in `Loss.__call__`.
        undefined: As in `evaluate`.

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
        undefined: Undefined = "raise",
    ) -> None:
        if axis is not None and (isinstance(axis, bool) or not np.isscalar(axis) or axis != 0):
            raise ValueError(f"batches are cut along the rows, so axis is None or 0, not {axis!r}")
        self._scoring = Scoring(losses, None if axis is None else 0, nan_policy, undefined)
        self._tally = Tally(self._scoring.plan)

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

        The arguments are those of `evaluate`. Every batch needs the same keys and models, in any
        order.

        Returns:
            This accumulator.

        Examples:
            >>> total = fl.Accumulator({"mae": fl.MAE()})
            >>> total.update([1, 2], [2, 5], sample_weight=[3, 1]).result()
            {'mae': 1.5}
        """
        self._tally.add(self._scoring.see(y_true, y_pred, further, named, sample_weight, groups))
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
        mine, theirs = self._scoring.settings(), other._scoring.settings()
        for name in mine:
            if mine[name] != theirs[name]:
                raise ValueError(
                    f"can't merge accumulators that differ in {name}: "
                    f"{mine[name]!r} and {theirs[name]!r}"
                )
        if (seen := other._tally.seen()) is not None:
            self._tally.add(self._scoring.taken_from(other._scoring, seen))
        return self

    @guarded
    def result(self, by: Iterable[str] | None = None) -> dict[str, Any]:
        """Each loss's value so far. More batches may follow.

        Args:
            by: The keys to keep apart, in the order to sort by, or None for all. The result is
                what grouping by these alone would have given. The models always stay apart.

        Returns:
            What `evaluate` returns: floats, or arrays if there are groups, models or an axis.

        Examples:
            >>> keys = {"store": ["a", "a", "b"], "week": [1, 2, 1]}
            >>> total = fl.Accumulator({"mae": fl.MAE()}).update([0, 0, 0], [1, 3, 8], groups=keys)
            >>> total.result(by=["store"])["mae"].tolist()
            [2.0, 8.0]
            >>> total.result(by=[])
            {'mae': 4.0}
        """
        seen = self._tally.seen()
        if seen is None:
            raise ValueError("the result is a mean of nothing: the accumulator has had no batch")
        summary = seen.summary
        if by is not None:
            names = [by] if isinstance(by, str) else list(by)
            if summary.models is not None and names[-1:] == [MODEL]:
                names.pop()
            summary = summary.by(self._scoring.plan, names)
        return self._scoring.results(summary)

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
        return _stored.write(self._scoring, self._tally.seen())

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._scoring, seen = _stored.read(state)
        self._tally = Tally(self._scoring.plan)
        if seen is not None:
            self._tally.add(seen)

    def __repr__(self) -> str:
        settings = ", ".join(
            f"{name}={value!r}" for name, value in self._scoring.settings().items()
        )
        return f"<Accumulator of {self._tally.rows:,} rows: {settings}>"
