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
from fusedloss._inputs import Input, Masked, as_float64, as_input, check_labels, check_units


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

    shape = (count, loss.heads) if loss.heads else (count,)
    by_row = {(count,), (count, 1)}
    by_element = by_row | {shape, (1, loss.heads)} if loss.heads else by_row

    def read(name: str, shapes: set[tuple[int, ...]]) -> Any:
        if given[name] is None and name != "y":
            return None
        array = _plain(as_input(name, given[name]))
        if array.shape not in shapes:
            raise ValueError(
                f"{name} has shape {array.shape}, but X has {count} rows: it needs the shape "
                + " or ".join(map(str, sorted({(count,), shape} & shapes)))
            )
        return array[:, 0] if array.shape == (count, 1) else array

    weights = read("sample_weight", by_row if loss.ties_heads else by_element)
    others = tuple(read(name, by_row | {()}) for name in names)
    return Rows(plan, shape, read("y", by_row), weights, read("offset", by_element | {()}), others)


@functools.lru_cache(maxsize=64)
def _plan_of(loss: Description) -> Plan:
    check_request(loss, 1, "mean", "raise")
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


def _plain(array: Input) -> Any:
    return as_float64(array) if isinstance(array, Masked) else array
