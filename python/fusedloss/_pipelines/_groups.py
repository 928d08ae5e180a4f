"""Sweeps the rows group by group, for their states or their values."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._call import Call
from fusedloss._engine._keywords import Axis, NanPolicy
from fusedloss._engine._plan import Plan
from fusedloss._inputs import Floats, check_labels, dimensions_of
from fusedloss._pipelines._keys import Coded, Keys, key_columns, labelled_keys, read_groups
from fusedloss._pipelines._keys._labels import EXACT_IN_FLOAT64
from fusedloss._pipelines._summary import Summary, check_names, table_of

_SAMPLE_SIZE = 2048
_SMALL_TABLE = 2**16

_Found = TypeVar("_Found")
_Sweep = Callable[[NDArray[Any], range], tuple[_Found, NDArray[np.bool_]]]


def summarise(plan: Plan, call: Call, groups: Any, axis: Axis, nan_policy: NanPolicy) -> Summary:
    """The states of the groups that have a row, in no particular order."""
    if groups is None:
        states = plan.states(call, plan.sweep_axis(call, axis), nan_policy)
        return Summary(None, plan.models, states[:, None])
    ndim, kept = len(call.shape), _kept(plan, call, axis)
    cells = None
    if kept:
        cells = np.arange(math.prod(kept.values())).reshape([kept.get(i, 1) for i in range(ndim)])

    def sweep(codes: NDArray[Any], span: range) -> tuple[Floats, NDArray[np.bool_]]:
        codes = codes.reshape(len(codes), *[1] * (ndim - 1))
        return plan.states_by_group(call, nan_policy, codes, span, cells)

    states, used, keys = _by_group(plan, call, groups, axis, sweep)
    if len(used) < states.shape[1]:
        states = states.take(used, axis=1)
    shape = (len(states), len(used), *plan.model_axes, *kept.values())
    return Summary(keys, plan.models, states.reshape(shape))


def tabulate(
    plan: Plan, call: Call, groups: Any, axis: Axis, nan_policy: NanPolicy
) -> dict[str, Any]:
    """What `evaluate` returns with groups. The states of all the groups needn't exist at once."""
    sweep = functools.partial(plan.evaluate_by_group, call, axis, nan_policy)
    values, used, keys = _by_group(plan, call, groups, axis, sweep)
    return table_of(keys, plan.models, values, used)


def require_rows(reduced: int, axis: Axis) -> None:
    """Refuse to group unless the bits of the `reduced` axes include the first."""
    if not reduced & 1:
        raise ValueError(f"groups gather rows, so axis must be None or include 0, not {axis!r}")


def _by_group(
    plan: Plan, call: Call, groups: Any, axis: Axis, sweep: _Sweep[_Found]
) -> tuple[_Found, NDArray[np.intp], Keys]:
    """What the sweep finds for a range of codes, the places that have a row, and their keys."""
    columns = key_columns(groups)
    check_names(plan, columns)
    _check_pairing(call, groups)
    coded = read_groups(columns)
    if call.target.shape[:1] != coded.codes.shape:
        raise ValueError(
            f"groups has shape {coded.codes.shape} and y_pred has shape {call.shape}: "
            "it needs one label a row"
        )
    require_rows(call.reduced_axes(axis), axis)

    def over(coded: Coded, span: range) -> tuple[_Found, NDArray[np.intp], Keys]:
        found, seen = sweep(coded.codes, span)
        # Rows without columns reach no cell, yet their groups exist.
        used = np.arange(len(span)) if coded.is_dense else seen.nonzero()[0]
        return found, used, coded.keys_of(used + span.start if span.start else used)

    if not (coded.is_dense or 0 in call.shape):
        cells = math.prod((*plan.model_axes, *_kept(plan, call, axis).values()))
        if (span := _likely_span(coded, cells)) is not None:
            with contextlib.suppress(IndexError):  # Some label lies outside the span.
                return over(coded, span)
    dense = coded.dense()
    assert dense.known is not None
    return over(dense, dense.known)


def _check_pairing(call: Call, groups: Any) -> None:
    """Refuse keys whose index or dimension is not that of the data's rows."""
    labelled = dict(call.labelled)
    for each in call.models[1:]:
        if each.labelled:
            # The first model leads, also if it is a plain array.
            labelled = labelled or dict.fromkeys(call.names)
            labelled |= {f"{n}[{each.model!r}]": each.labelled[n] for n in call.names[1:-1]}
    for name, column in labelled_keys(groups).items() if labelled else ():
        # The rules for dimensions go by the argument's name.
        check_labels({**labelled, name if dimensions_of(column) is None else "groups": column})


def _kept(plan: Plan, call: Call, axis: Axis) -> dict[int, int]:
    """The length of each axis whose cells the sweep keeps apart."""
    reduced = call.reduced_axes(plan.sweep_axis(call, axis))
    return {i: length for i, length in enumerate(call.shape) if not reduced >> i & 1}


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
