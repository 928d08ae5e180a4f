"""Any mix of dtype, layout, shape, weights, axis, NaN policy and `out`, against the reference."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import fusedloss as fl
from core.checks import assert_matches_reference, assert_same_bits
from fusedloss.reference._problem import read
from fusedloss.reference._validate import judge
from table import CASES, flatten

BY_NAME = {repr(case): case for case in CASES}  # Hypothesis prints a name more briefly.
FLOATS = ["f4", "f8", "f2", "g"]
DTYPES = [*FLOATS, "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
NATIVE_LAYOUTS = ["C", "F", "reversed", "strided", "rolled", "unaligned", "record"]

shapes = st.lists(st.sampled_from([1, 2, 3, 5, 17, 64, 131, 2051, 0]), max_size=4).filter(
    lambda lengths: math.prod(filter(None, lengths)) < 20_000
)


def lay_out(array, layout):
    """A copy of `array`, stored in another way."""
    shape, dtype = array.shape, array.dtype
    if layout in ("C", "F"):
        stored = np.empty(shape, dtype, layout)
    elif layout == "reversed":
        stored = np.empty(shape, dtype)[(*[slice(None, None, -1)] * array.ndim, ...)]
    elif layout == "strided":
        stored = np.empty([2 * n + 1 for n in shape], dtype)[
            (*[slice(1, None, 2)] * array.ndim, ...)
        ]
    elif layout == "rolled":
        stored = np.empty(shape[1:] + shape[:1], dtype).transpose(
            np.roll(range(array.ndim), 1).astype(int)
        )
    elif layout == "swapped":
        stored = np.empty(shape, dtype.newbyteorder())
    elif layout == "unaligned":
        stored = np.empty(array.nbytes + 1, np.uint8)[1:].view(dtype).reshape(shape)
    else:
        stored = np.empty(shape, [("tag", "u1"), ("value", dtype)])["value"]
    stored[...] = array
    return stored


def store(draw, array, dtypes, gaps=0.0):
    """`array` in some dtype and layout, with this share of its elements missing."""
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    missing = np.random.default_rng(draw(st.integers(0, 9))).random(np.shape(array)) < gaps
    array = np.asarray(array if dtype.kind == "f" else np.ceil(np.abs(array))).astype(dtype)
    masked = gaps and (dtype.kind != "f" or draw(st.booleans()))
    if gaps and not masked:
        array[missing] = np.nan
    layout = draw(st.sampled_from([*NATIVE_LAYOUTS, "swapped", "broadcast"]))
    note(f"{dtype} {array.shape} {layout} gaps={gaps} masked={masked}")
    if layout == "broadcast" and array.ndim:
        array = np.broadcast_to(array[:1], array.shape)
    else:
        array = lay_out(array, layout)
    return np.ma.array(array, mask=missing) if masked else array


@st.composite
def calls(draw):
    name, shape = draw(st.sampled_from(list(BY_NAME))), tuple(draw(shapes))
    case = BY_NAME[name]
    dtypes = draw(st.sampled_from([["f4"], ["f8"], FLOATS, DTYPES]))
    policy = draw(st.sampled_from(["raise", "omit", "propagate"]))
    gaps = [0.2 * (policy != "raise"), *[0.1 * (policy == "propagate") * draw(st.booleans())] * 2]
    arrays = [
        store(draw, array, dtypes, gap)
        for array, gap in zip(case.sample(shape), gaps, strict=False)
    ]
    if case.row.third and draw(st.booleans()):
        arrays[2] = 0.75
    reduction = draw(st.sampled_from(case.reductions))
    keywords = {"sample_weight": None, "reduction": reduction, "axis": None, "nan_policy": policy}
    if weight_shape := draw(st.sampled_from([None, shape[:1], shape])):
        weights = np.random.default_rng(1).uniform(-0.5, 2, weight_shape).clip(0)
        keywords["sample_weight"] = store(draw, weights, dtypes)
    ndim = len(shape + case.heads)
    if ndim and reduction != "none" and draw(st.booleans()):
        keywords["axis"] = tuple(draw(st.sets(st.integers(0, ndim - 1), min_size=1)))
    return name, arrays, keywords


@settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(call=calls(), data=st.data())
def test_any_call(call, data, isa):
    name, arrays, keywords = call
    case = BY_NAME[name]
    try:
        fl.reference.value(case.loss, *arrays, **keywords)
    except ValueError:
        with pytest.raises(ValueError, match=r"nothing|needs"):
            case.results(*arrays, **keywords)
        return
    before = [np.array(array) for array in arrays]
    assert_matches_reference(case.loss, *arrays, **keywords)
    if not case.is_score:
        expected = case.results(*arrays, **keywords)
        buffers = [
            None
            if isinstance(result, float)
            else lay_out(
                np.full(result.shape, 7, data.draw(st.sampled_from(["f4", "f8"]))),
                data.draw(st.sampled_from(NATIVE_LAYOUTS)),
            )
            for result in expected[1:]
        ]
        out = (tuple(buffers[:2]), tuple(buffers[2:])) if case.row.third else tuple(buffers)
        got = case.loss.value_grad_hess(*arrays, out=out, **keywords)
        assert all(b is None or b is r for b, r in zip(buffers, flatten(got)[1:], strict=True))
        y_true, y_pred, *further = arrays
        call = case.loss._plan.call(y_true, y_pred, further, {}, keywords.pop("sample_weight"))
        problem = read(case.loss, call, **keywords)
        report = judge(replace(problem, elementwise=np.float32), [got])
        assert report.ok, report
    assert_same_bits([np.array(array) for array in arrays], before)
