"""`nan_policy="omit_any"` where a sweep can't see all of a target's predictions in one tile."""

import copy
from collections.abc import Sequence

import numpy as np

from fusedloss import _core
from fusedloss._engine._call import Call
from fusedloss._engine._signature import Signature
from fusedloss._inputs import Masked, repeated


def unpredicted_as_missing(signature: Signature, calls: Sequence[Call]) -> Sequence[Call]:
    """The calls of some models, in which "omit" leaves out what "omit_any" would.

    A target is masked if any model lacks any argument for it, at any head or member. That takes
    a byte each.
    """
    target = calls[0].target
    values = target.values if isinstance(target, Masked) else target
    shape = (*calls[0].shape[:-1], 1) if signature.heads else calls[0].shape
    mask = np.zeros_like(values, np.bool_, shape=shape)
    for call in calls:
        for each in call.predicted:
            marks = mask[..., None] if call.has_members else mask
            _core.mark_missing(repeated(each, call.predicted_shape), marks)
    if not mask.any():
        return calls
    if isinstance(target, Masked):
        mask |= target.mask
    target = Masked(np.broadcast_to(values, shape), mask)
    masked = list(map(copy.copy, calls))
    for call in masked:
        call.arrays = (target, *call.arrays[1:])
    return masked
