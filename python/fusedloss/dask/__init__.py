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

from fusedloss._engine._keywords import NanPolicy
from fusedloss._engine._public import publish
from fusedloss._engine._runtime import guarded
from fusedloss._engine._single import Whole, check_request
from fusedloss._inputs import align_by_name, as_input, dimensions_of, is_single, leader_of
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._accumulator import Accumulator
from fusedloss._pipelines._groups import Summary, sorting_order
from fusedloss.dask import _gradient as in_parts

try:
    from dask.array import Array
    from dask.delayed import Delayed
    from dask.task_spec import TaskRef

    from fusedloss.dask._blocks import Blocks
    from fusedloss.dask._sources import first_rows, is_lazy_array, unwrapped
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
    *further: Any,
    sample_weight: Any = None,
    groups: Any = None,
    axis: Literal[0] | str | None = None,
    nan_policy: NanPolicy = "raise",
    **named: Any,
) -> Delayed:
    """A lazy `fusedloss.evaluate`, whose other arguments it shares.

    Args:
        axis: None, 0, or the name of the first dimension.

    Returns:
        A delayed dictionary: call its `compute()`.

    Examples:
        >>> import dask.array as da
        >>> import fusedloss.dask
        >>> y_true, y_pred = da.zeros(4, chunks=2), da.arange(4.0, chunks=2)
        >>> fusedloss.dask.evaluate({"mae": fl.MAE()}, y_true, y_pred).compute()
        {'mae': 1.5}
    """
    dims = dimensions_of(y_pred) or dimensions_of(y_true) or ()
    rows: Any = 0 if isinstance(axis, str) and dims[:1] == (axis,) else axis
    empty = Accumulator(losses, axis=rows, nan_policy=nan_policy)
    predicted = empty._plan.signature.gather(y_pred, further, named)
    _, blocks = _blocks(empty, y_true, predicted, sample_weight, groups=groups)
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
    *further: Any,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
    **named: Any,
) -> tuple[Array, Any]:
    """The mean over all the data and its gradient, lazily.

    The other arguments are those of `fusedloss.Loss.__call__`. Compute the results together, with
    `dask.compute`, to read the data once.

    Args:
        loss: Any loss that has a gradient.

    Returns:
        `(value, grad)` as Dask arrays. The value has no axes. With several predicted arguments,
        `grad` is a tuple.

    Examples:
        >>> import dask.array as da
        >>> import fusedloss.dask
        >>> y_true, y_pred = da.zeros(4, chunks=2), da.arange(4.0, chunks=2)
        >>> value, grad = da.compute(*fusedloss.dask.value_and_grad(fl.MSE(), y_true, y_pred))
        >>> float(value), grad.tolist()
        (3.5, [0.0, 0.5, 1.0, 1.5])
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a loss, such as MAE(), not {loss!r}")
    described, signature = loss._description, loss._plan.signature
    check_request(described, 1, "mean", nan_policy)
    empty = Accumulator({"value": loss}, nan_policy=nan_policy)
    arguments, blocks = _blocks(
        empty, y_true, signature.gather(y_pred, further, named), sample_weight
    )
    total = _total(blocks, _updates(blocks, empty))
    value = blocks.number("value", _value, total)

    leader = arguments["y_true" if "y_pred" in blocks.scalars else "y_pred"]
    sample = as_input("y_pred", first_rows(leader))
    dtype = np.dtype(np.float32 if is_single(sample) else np.float64)
    columns = (leader if is_lazy_array(leader) else sample).shape[1:]
    if "y_pred" in blocks.scalars and described.heads:
        columns += (described.heads,)
    size = sum(blocks.down) * math.prod(columns)  # NaN if unknown.

    whole: Whole | TaskRef
    if size > 0 and sample_weight is None and nan_policy != "omit" and not described.mean_only:
        # The divisor is known, so a block needn't be kept until all the others have been read.
        whole = Whole.of_size(loss._plan, size)
    else:
        unbounded = functools.partial(in_parts.unbounded, loss, nan_policy)
        weights = blocks.map("unbounded", unbounded, total) if described.pooling.root else []
        (whole,) = blocks.add("whole", [(in_parts.whole_of, total, *weights)])
    differentiate = functools.partial(in_parts.gradients, loss, nan_policy, dtype)
    parts = blocks.map("differentiate", differentiate, whole)

    def gradient(which: int, name: str) -> Any:
        calls = [(operator.getitem, part, which) for part in parts]
        if name in blocks.scalars:
            return blocks.number("sum", in_parts.add_up, *blocks.add("term", calls))
        array = blocks.array(calls, columns, dtype)
        sized = is_lazy_array(leader) and not math.isnan(leader.size)
        return array.rechunk(leader.chunks) if sized else array

    gradients = tuple(itertools.starmap(gradient, enumerate(signature.names[1:-1])))
    return value, gradients if len(gradients) > 1 else gradients[0]


def _blocks(
    empty: Accumulator, y_true: Any, predicted: tuple[Any, ...], weight: Any, **more: Any
) -> tuple[dict[str, Any], Blocks]:
    """The arguments by name, in the prediction's order of dimensions, and their blocks."""
    signature = empty._plan.signature
    given = dict(zip(signature.names, (y_true, *predicted, weight), strict=True)) | more
    arguments = {name: unwrapped(each) for name, each in align_by_name(given).items()}
    if dimensions_of(weight) and getattr(predicted[0], "ndim", 0) > arguments["sample_weight"].ndim:
        arguments["sample_weight"] = arguments["sample_weight"][..., None]  # For unnamed heads.
    order, axes = dimensions_of(given.get(leader_of(given) or "")) or (), {}
    for name, each in given.items():
        if name != "groups" and (own := dimensions_of(each)):
            axes[name] = [order.index(dim) if dim in order else None for dim in own]
    return arguments, Blocks(arguments, axes, heads=bool(signature.heads))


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


publish(globals())
