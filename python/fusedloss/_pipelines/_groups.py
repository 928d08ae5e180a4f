"""The states of each group's rows, and the results from those."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._call import Call
from fusedloss._engine._keywords import Axis, NanPolicy
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Floats, check_labels
from fusedloss._pipelines._group_labels import (
    EXACT_IN_FLOAT64,
    Coded,
    Labels,
    factorised,
    read_groups,
)

_SAMPLE_SIZE = 2048
_SMALL_TABLE = 2**16


class Summary(NamedTuple):
    """States as (fields, groups, *columns). Without `labels`, all the rows are one group."""

    labels: Labels | None
    states: Floats


def summarise(plan: Plan, call: Call, groups: Any, axis: Axis, nan_policy: NanPolicy) -> Summary:
    """The states of the groups that have a row, in no particular order."""
    if groups is None:
        return Summary(None, plan.states(call, plan.sweep_axis(call, axis), nan_policy)[:, None])
    if "group" in plan.measures:
        raise ValueError('the labels are returned as "group", so a loss needs another name')
    if call.labelled:
        check_labels({**call.labelled, "groups": groups})
    coded = read_groups(groups)
    if call.target.shape[:1] != coded.codes.shape:
        raise ValueError(
            f"groups has shape {coded.codes.shape} and y_pred has shape {call.shape}: "
            "it needs one label a row"
        )
    if not call.reduced_axes(axis) & 1:
        raise ValueError(f"groups gather rows, so axis must be None or include 0, not {axis!r}")
    reduced = call.reduced_axes(plan.sweep_axis(call, axis))
    kept = {i: length for i, length in enumerate(call.shape) if not reduced >> i & 1}

    span = None if 0 in call.shape else _likely_span(coded, math.prod(kept.values()))
    if span is not None:
        with contextlib.suppress(IndexError):  # Some label lies outside the span.
            return _sweep(plan, call, coded, span, kept, nan_policy)
    dense = factorised(coded.codes, lambda rows: coded.labels_of(coded.codes[rows]))
    assert dense.known is not None
    return _sweep(plan, call, dense, dense.known, kept, nan_policy)


def results(plan: Plan, summary: Summary, columns: int, nan_policy: NanPolicy) -> dict[str, Any]:
    """What `evaluate` returns, with the first `columns` axes of the columns kept."""
    labels, states = summary
    if labels is None:
        return plan.results(states[:, 0], columns, nan_policy)
    values = plan.results(states, 1 + columns, nan_policy)
    order = sorting_order(labels)
    return {"group": labels[order]} | {name: value[order] for name, value in values.items()}


def sorting_order(labels: Labels) -> NDArray[np.intp]:
    if labels.dtype != object:
        return np.argsort(labels)
    # Python sorts its own strings several times as fast as NumPy sorts objects.
    return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), np.intp)


def _likely_span(coded: Coded, columns: int) -> range | None:
    """A range that should hold the codes, if a table with a cell for each is cheap."""
    codes, span = coded.codes, coded.known
    rows = len(codes)
    if span is None:
        # The sweep checks each code anyway, so a guess saves reading them all twice.
        # An odd step doesn't keep time with a period that is a round number.
        sample = codes[:: rows // _SAMPLE_SIZE | 1]
        low, high = int(sample.min()), int(sample.max())
        margin = (high - low) // 64 + 2
        span = range(low - margin, high + margin + 1)
    length = span.stop - span.start
    cheap = length <= max(rows // 64, min(2 * rows + 64, _SMALL_TABLE // columns))
    return span if cheap and max(-span.start, span.stop) <= EXACT_IN_FLOAT64 else None


def _sweep(
    plan: Plan, call: Call, coded: Coded, span: range, kept: dict[int, int], nan_policy: NanPolicy
) -> Summary:
    ndim = len(call.shape)
    codes = coded.codes.reshape(len(coded.codes), *[1] * (ndim - 1))
    cells = None
    if kept:
        cells = np.arange(math.prod(kept.values())).reshape([kept.get(i, 1) for i in range(ndim)])
    states, seen = plan.states_by_group(call, nan_policy, codes, span, cells)
    # Rows without columns reach no cell, yet their groups exist.
    used = np.flatnonzero(seen | (0 in call.shape))
    states = states.take(used, axis=1).reshape(len(states), len(used), *kept.values())
    return Summary(coded.labels_of(used + span.start), states)
