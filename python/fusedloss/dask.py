"""Losses of Dask arrays and series: an accumulator for each block, merged in a tree.

The arguments may be chunked differently, and some may be in memory. Each task uses one thread.
"""

import functools
import itertools
import math
import operator
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from fusedloss import _gradient_in_parts as in_parts
from fusedloss._accumulator import Accumulator
from fusedloss._groups import Summary, sorting_order
from fusedloss._inputs import Masked, align_by_name, as_input, dimensions_of
from fusedloss._keywords import NanPolicy
from fusedloss._loss import Loss
from fusedloss._runtime import guarded

try:
    from dask.array import Array
    from dask.delayed import Delayed
    from dask.task_spec import TaskRef

    from fusedloss._dask_blocks import Blocks
    from fusedloss._dask_sources import first_rows, is_lazy_array, unwrapped
except ImportError as error:
    raise ImportError(
        'fusedloss.dask needs Dask: in fusedloss\'s folder, pip install ".[dask]"'
    ) from error

__all__ = ["evaluate", "value_and_grad"]

_FAN_IN = 8


def evaluate(
    losses: Mapping[str, Loss],
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    axis: Literal[0] | str | None = None,
    nan_policy: NanPolicy = "raise",
) -> Delayed:
    """A lazy `fusedloss.evaluate`: call `.compute()` for its dictionary.

    `axis` is None, 0, or the name of the first dimension.
    """
    dims = dimensions_of(y_pred) or dimensions_of(y_true) or ()
    rows: Any = 0 if isinstance(axis, str) and dims[:1] == (axis,) else axis
    empty = Accumulator(losses, axis=rows, nan_policy=nan_policy)
    arguments = _arguments(y_true, y_pred, third, sample_weight=sample_weight, groups=groups)
    blocks = Blocks(arguments, heads=bool(empty._plan._heads))
    parts = _updates(blocks, empty)
    if not blocks.across or (axis is None and not empty._plan.by_column):
        return blocks.delayed("evaluate", Accumulator.result, _total(blocks, parts))
    count = len(parts) // len(blocks.down)
    strips = [_total(blocks, parts[first::count]) for first in range(count)]
    return blocks.delayed("evaluate", functools.partial(_side_by_side, blocks.across), *strips)


def value_and_grad(
    loss: Loss,
    y_true: Any,
    y_pred: Any,
    third: Any = None,
    *,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
) -> tuple[Array, Any]:
    """The mean over all the data and its gradient, as Dask arrays. The mean has no axes.

    For a two-parameter loss the gradient is a pair. Compute them all together, with
    `dask.compute`, to read the data once.
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss, such as MAE(), not {loss!r}")
    if not loss._differentiable:
        raise TypeError(f"{type(loss).__name__} is a score: it has a value, and no gradient")
    empty = Accumulator({"value": loss}, nan_policy=nan_policy)
    arguments = _arguments(y_true, y_pred, third, sample_weight=sample_weight)
    blocks = Blocks(arguments, heads=bool(loss._heads))
    total = _total(blocks, _updates(blocks, empty))
    value = blocks.number("value", _value, total)

    y_pred = arguments["y_pred"]
    sample = as_input("y_pred", first_rows(y_pred))
    given = (sample.values if isinstance(sample, Masked) else sample).dtype
    dtype = np.dtype(np.float32 if given.kind in "fV" and given.itemsize <= 4 else np.float64)
    columns = (y_pred if is_lazy_array(y_pred) else sample).shape[1:]
    size = sum(blocks.down) * math.prod(columns)  # NaN if unknown.

    divisor: in_parts.Divisor | TaskRef
    if size > 0 and sample_weight is None and nan_policy != "omit" and not loss._mean_only:
        # The divisor is known, so a block needn't be kept until all the others have been read.
        divisor = in_parts.Divisor(size)
    else:
        unbounded = functools.partial(in_parts.unbounded_weight, loss, nan_policy)
        weights = blocks.map("unbounded", unbounded, total) if loss._rooted else []
        (divisor,) = blocks.add("divisor", [(in_parts.divisor_of, loss, total, *weights)])
    differentiate = functools.partial(in_parts.gradients, loss, nan_policy, dtype)
    parts = blocks.map("differentiate", differentiate, divisor)

    def gradient(which: int) -> Any:
        array = blocks.array([(operator.getitem, part, which) for part in parts], columns, dtype)
        sized = is_lazy_array(y_pred) and not math.isnan(y_pred.size)
        return array.rechunk(y_pred.chunks) if sized else array

    if not loss._third:
        return value, gradient(0)
    if "third" not in blocks.scalars:
        return value, (gradient(0), gradient(1))
    terms = blocks.add("term", [(operator.getitem, part, 1) for part in parts])
    return value, (gradient(0), blocks.number("sum", in_parts.add_up, *terms))


def _arguments(y_true: Any, y_pred: Any, third: Any, **keywords: Any) -> dict[str, Any]:
    given = {"y_true": y_true, "y_pred": y_pred, "third": third, **keywords}
    arguments = {name: unwrapped(each) for name, each in align_by_name(given).items()}
    if (
        dimensions_of(given["sample_weight"])
        and getattr(y_pred, "ndim", 0) > arguments["sample_weight"].ndim
    ):
        arguments["sample_weight"] = arguments["sample_weight"][..., None]  # For unnamed heads.
    return arguments


def _updates(blocks: Blocks, empty: Accumulator) -> list[TaskRef]:
    return blocks.map("update", functools.partial(_updated, empty))


def _total(blocks: Blocks, parts: list[TaskRef]) -> TaskRef:
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = blocks.add("merge", [(_merged, *parts[i : i + _FAN_IN]) for i in starts])
    return parts[0]


# A task may run again after a worker is lost, so these leave their inputs as they are.


def _updated(empty: Accumulator, **arguments: Any) -> Accumulator:
    return empty._blank().update(**arguments)


def _merged(*parts: Accumulator) -> Accumulator:
    return functools.reduce(Accumulator.merge, parts, parts[0]._blank())


@guarded
def _side_by_side(across: Mapping[int, tuple[int, ...]], *strips: Accumulator) -> dict[str, Any]:
    """The result from an accumulator of all the rows for each block of columns."""
    labels, first = strips[0]._summary()
    columns = [sum(across.get(axis, [n])) for axis, n in enumerate(first.shape[2:], 1)]
    whole = np.empty((*first.shape[:2], *columns))
    edges = ([0, *itertools.accumulate(across.get(axis, [n]))] for axis, n in enumerate(columns, 1))
    places = itertools.product(*(itertools.starmap(slice, itertools.pairwise(e)) for e in edges))
    for place, strip in zip(places, strips, strict=True):
        own, states = strip._summary()
        whole[:, :, *place] = states if own is None else states[:, sorting_order(own)]
    labels = None if labels is None else labels[sorting_order(labels)]
    return strips[0]._results(Summary(labels, whole))


def _value(total: Accumulator) -> float:
    return float(total.result()["value"])
