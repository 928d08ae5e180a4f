"""The states of some groups and models, and the table that is made from them."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._plan import Plan
from fusedloss._engine._tables import merging_step
from fusedloss._inputs import Floats
from fusedloss._pipelines._keys import Keys
from fusedloss._pipelines._keys._types import UNNAMED

MODEL = "model"
_FEW = 1024

Models = tuple[str, ...] | None


class Summary(NamedTuple):
    """States as (fields, groups, models, *columns), with no axis for `models` that are None.

    Without `keys`, all the rows are one group.
    """

    keys: Keys | None
    models: Models
    states: Floats

    @property
    def columns(self) -> tuple[int, ...]:
        return self.states.shape[2 if self.models is None else 3 :]

    def results(
        self, plan: Plan, columns: int, nan_policy: NanPolicy, origin: tuple[int, ...] = ()
    ) -> dict[str, Any]:
        """What `evaluate` returns, with the first `columns` axes of the columns kept."""
        keys, models, states = self
        kept = len(plan.model_axes) + columns
        if keys is None:
            return with_models(models, plan.results(states[:, 0], kept, nan_policy, origin))
        return table_of(keys, models, plan.results(states, 1 + kept, nan_policy))

    def by(self, plan: Plan, names: Sequence[str]) -> "Summary":
        """With the groups merged that agree in these keys."""
        if self.keys is None:
            if names:
                raise ValueError(f"there is no key {names[0]!r}: the batches had no groups")
            return self
        keys, codes = self.keys.select(names)
        # In the order of the labels, so that the bits don't depend on which group came first.
        order = self.keys.order()
        order = order[np.argsort(codes[order], kind="stable")]
        states = _merged_runs(plan, self.states, order, np.bincount(codes, minlength=len(keys)))
        return Summary(keys if names else None, self.models, states)


def check_names(plan: Plan, keys: Collection[str | None] = ()) -> None:
    """Refuse what would give two of the result's columns one name."""
    for key in keys:
        if key == MODEL:
            raise ValueError(
                f'a key can\'t be called "{MODEL}", which is the column of the names in a mapping '
                "of predictions: rename the key"
            )
        if (name := UNNAMED if key is None else key) in plan.measures:
            raise ValueError(f'the labels are returned as "{name}", so a loss needs another name')
    if plan.models is not None and MODEL in plan.measures:
        raise ValueError(f'the models are returned as "{MODEL}", so a loss needs another name')


def with_models(models: Models, values: dict[str, Any]) -> dict[str, Any]:
    """The result without groups, from values that have a row for each model if there are any."""
    return values if models is None else {MODEL: np.array(models, object)} | values


def table_of(
    keys: Keys, models: Models, values: dict[str, Floats], places: NDArray[np.intp] | None = None
) -> dict[str, Any]:
    """The sorted result. It uses up `values`, whose first axis has the `keys` at `places`."""
    order = keys.order()
    table = keys.take(order).columns(1 if models is None else len(models))
    if places is not None and len(places) < len(next(iter(values.values()))):
        order = places[order]
    first = int(order[0]) if len(order) else 0
    # The groups have mostly been numbered in order, and then the values needn't move.
    in_place = len(order) > _FEW and np.array_equal(order, np.arange(first, first + len(order)))
    if models is not None:
        table[MODEL] = np.tile(np.array(models, object), len(order))
    for name in list(values):
        rows = values.pop(name)
        rows = rows[first : first + len(order)] if in_place else rows.take(order, axis=0)
        if models is not None:
            rows = rows.reshape(len(order) * len(models), *rows.shape[2:])
        table[name] = rows
    return table


def _merged_runs(
    plan: Plan, states: Floats, order: NDArray[np.intp], lengths: NDArray[np.intp]
) -> Floats:
    """`order` lists the groups in runs of these `lengths`, and each run is merged by pairs."""
    if not len(order):
        return np.zeros((len(states), len(lengths), *states.shape[2:]))
    while True:
        rank = np.arange(len(order)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        odd = np.flatnonzero(rank & 1)
        even = states.take(np.delete(order, odd), axis=1)
        partners = odd - 1 - np.arange(len(odd))
        merging_step(plan, even, partners, states.take(order[odd], axis=1))()
        if even.shape[1] == len(lengths):
            return even
        states, order, lengths = even, np.arange(even.shape[1]), (lengths + 1) // 2
