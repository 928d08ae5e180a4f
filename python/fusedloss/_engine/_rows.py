"""What a linear model knows of each row beside its features, paired up with the rows of X."""

import dataclasses
import functools
import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from fusedloss._engine._call import Call
from fusedloss._engine._description import Description
from fusedloss._engine._plan import Plan
from fusedloss._engine._single import check_request
from fusedloss._inputs import Masked, as_float64, as_input, check_labels, check_units


class Rows(NamedTuple):
    """Plain arrays that broadcast to the predictions' `shape`: (n,), or (n, q) for q heads.

    `plan` is the loss's, with the names that a linear model's errors give the arguments.
    """

    plan: Plan
    shape: tuple[int, ...]
    y: Any
    weights: Any
    offset: Any
    further: tuple[Any, ...]

    def call(self, predictions: Any) -> Call:
        """The loss's own call at these predictions."""
        return Call(self.plan.signature, self.y, (predictions, *self.further), self.weights)


def read_rows(
    loss: Description,
    X: Any,
    count: int,
    y: Any,
    sample_weight: Any,
    offset: Any,
    spread: Mapping[str, Any],
) -> Rows:
    """For an X, as the user gave it, of `count` rows."""
    plan = _plan_of(loss)
    _, *further = plan.signature.gather(None, (), spread)
    names = plan.signature.names[2:-1]
    given = {"y": y, "sample_weight": sample_weight, "offset": offset}
    given |= dict(zip(names, further, strict=True))
    check_row_labels(X, given)
    check_units({"y": y, "prediction": None} | {n: given[n] for n in names}, plan.signature.powers)

    heads = loss.heads or 0
    if sample_weight is not None:
        sample_weight = by_row(
            "sample_weight", sample_weight, count, 0 if loss.ties_heads else heads
        )
    others = tuple(by_row(name, given[name], count, or_scalar=True) for name in names)
    y = by_row("y", y, count)
    if offset is not None:
        offset = by_row("offset", offset, count, heads, or_scalar=True)
    return Rows(plan, (count, heads) if heads else (count,), y, sample_weight, offset, others)


def by_row(name: str, given: Any, count: int, heads: int = 0, *, or_scalar: bool = False) -> Any:
    """A plain array of `count` numbers. With `heads`, it may have a column for each instead."""
    array = as_input(name, given)
    array = as_float64(array) if isinstance(array, Masked) else array
    if array.shape == (count, 1):
        return array[:, 0]
    by_head = [(count, heads), (1, heads)] if heads else []
    if array.shape not in [(count,), *by_head] and not (or_scalar and array.shape == ()):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {count} rows: it needs the shape "
            + " or ".join(map(str, [(count,), *by_head[:1]]))
        )
    return array


@functools.lru_cache(maxsize=64)
def _plan_of(loss: Description) -> Plan:
    check_request(loss, 1, "mean", "raise")
    if loss.members:
        raise TypeError(f"a linear model can't fit {loss.name}: use {loss.instead}")
    first, *further = loss.predicted
    # Only a spread can be held fixed, and a variance, a scale or the like has a lower edge.
    if any(each.lowest == -math.inf for each in further):
        raise TypeError(
            f"{loss.name} has {len(loss.predicted)} predicted arguments, and a linear model "
            "predicts one: write the others into its formula as constants"
        )
    target, predicted = loss.target._replace(name="y"), first._replace(name="prediction")
    return Plan.of(dataclasses.replace(loss, target=target, predicted=(predicted, *further)))


def check_row_labels(X: Any, given: Mapping[str, Any]) -> None:
    """Only the indexes pair up: no other argument has the columns of X."""
    if pandas := sys.modules.get("pandas"):
        labelled = (pandas.Series, pandas.DataFrame)
        frames = {n: a for n, a in {"X": X, **given}.items() if isinstance(a, labelled)}
        if len(frames) > 1:
            check_labels({n: a.iloc[:, :0] if a.ndim == 2 else a for n, a in frames.items()})
