"""Lengths around vectors, tiles and tasks; threads; addresses."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_close, assert_matches_reference, assert_same_bits, each, each_dtype
from table import CASES, DIFFERENTIABLE, ELEMENTWISE, flatten

TILE, TASK = 1024, 8192
LENGTHS = [
    *range(1, 131),
    255,
    256,
    257,
    TILE - 1,
    TILE,
    TILE + 1,
    TASK - 1,
    TASK,
    TASK + 1,
    2 * TASK + 129,
]


@each_dtype
@each(ELEMENTWISE)
def test_every_length(case, dtype, isa):
    """A prefix gives a prefix of the results, and nothing beyond it is summed or written."""
    arrays = case.sample(LENGTHS[-1] + 1, dtype)
    values, *derivatives = case.results(*arrays, reduction="none")
    terms = values.astype(np.float64).reshape(len(values), -1)
    tolerance = 1e-6 if dtype == np.float32 else 1e-14
    buffers = np.full((len(derivatives), *values.shape), 7, dtype)
    expected = np.array(derivatives)
    allowed = tolerance * (abs(expected) + 1)
    for n in LENGTHS:
        prefix = [array[:n] for array in arrays]
        views = tuple(buffers[:, :n])
        out = (views[:2], views[2:]) if case.row.third else views
        buffers[:, :n] = 7
        total, *_ = case.loss.value_grad_hess(*prefix, reduction="sum", out=out)
        assert (abs(buffers[:, :n] - expected[:, :n]) <= allowed[:, :n]).all(), n
        assert (buffers[:, n : n + 130] == 7).all(), n
        for got in (total, case.loss(*prefix) * terms[:n].size):
            assert abs(got - terms[:n].sum()) <= tolerance * abs(terms[:n]).sum(), n


@each_dtype
@each([case for case in CASES if case.row.whole])
def test_every_length_of_a_pooled_loss(case, dtype, isa):
    arrays = case.sample(LENGTHS[-1], dtype)
    for n in LENGTHS[1:]:
        prefix = [array[:n] for array in arrays]
        expected = fl.reference.value(case.loss, *prefix)
        tolerance = 1e-5 if dtype == np.float32 else 1e-13
        assert case.results(*prefix)[0] == pytest.approx(expected, rel=tolerance, abs=tolerance), n


@each_dtype
def test_every_length_with_weights_and_gaps(dtype, isa):
    y, p, w = np.random.default_rng(0).uniform(0, 3, (3, LENGTHS[-1])).astype(dtype)
    y[2::7], w[3::5], p[3::5] = np.nan, 0, np.nan
    loss, keywords = fl.Huber(), {"nan_policy": "omit"}
    for n in LENGTHS:
        expected = fl.reference.value_grad_hess(loss, y[:n], p[:n], sample_weight=w[:n], **keywords)
        assert_close(
            loss.value_grad_hess(y[:n], p[:n], sample_weight=w[:n], **keywords), expected, dtype
        )


@each_dtype
@pytest.mark.parametrize("loss", [fl.MSE(), fl.RMSE(), fl.LogCosh()], ids=repr)
def test_arrays_larger_than_the_caches(loss, dtype, isa):
    """Large results may be stored by other instructions, from any address."""
    period, repeats = 1009, 4200
    y, p = np.random.default_rng(0).normal(size=(2, period)).astype(dtype)
    value, grad = loss.value_and_grad(y, p)
    y, p = np.tile(y, repeats), np.tile(p, repeats)
    for out in (None, np.empty(y.size + 1, dtype)[1:]):
        large_value, large_grad = loss.value_and_grad(y, p, out=out)
        rows = large_grad.reshape(repeats, period)
        assert (rows == rows[0]).all()
        assert_close([large_value, rows[0] * repeats], [value, grad], dtype)


@each_dtype
@each(CASES)
def test_same_bits_for_every_thread_count(case, dtype, isa, set_threads):
    arrays = case.sample(140_003 // max(case.heads, default=1), dtype)
    set_threads(1)
    expected = case.results(*arrays)
    for threads in (2, 3):
        set_threads(threads)
        assert_same_bits(case.results(*arrays), expected)


@each_dtype
@pytest.mark.parametrize("loss", [fl.LogCosh(), fl.RMSE(), fl.R2()], ids=repr)
@pytest.mark.parametrize("shape", [(50_001, 3), (3, 50_001), (70, 2500), (41, 50, 70)])
def test_same_bits_for_every_thread_count_along_axes(loss, shape, dtype, isa, set_threads):
    y, p, w = np.random.default_rng(0).uniform(0, 3, (3, *shape)).astype(dtype)
    y.flat[::101] = np.nan
    call = loss if isinstance(loss, fl.R2) else loss.value_and_grad
    for axis in range(len(shape)):
        results = []
        for threads in (1, 3):
            set_threads(threads)
            results.append(flatten(call(y, p, axis=axis, sample_weight=w, nan_policy="omit")))
        assert_same_bits(*results)


@each_dtype
@each(DIFFERENTIABLE[::6])
def test_right_across_threads(case, dtype, isa, set_threads):
    set_threads(3)
    assert_matches_reference(case.loss, *case.sample(70_001, dtype))


@each_dtype
@each(CASES)
def test_same_bits_at_every_address(case, dtype, isa):
    arrays = case.sample(TASK + 77, dtype)
    expected = case.results(*arrays)
    size = np.dtype(dtype).itemsize
    for offset in (1, size, 3 * size, 16, 32, 40):
        moved = [at_offset(array, offset * (1 + which)) for which, array in enumerate(arrays)]
        assert_same_bits(case.results(*moved), expected)


@each_dtype
def test_same_bits_at_every_address_of_out(dtype, isa):
    y, p = np.random.default_rng(0).normal(size=(2, TASK + 77)).astype(dtype)
    expected = fl.Huber().value_and_grad(y, p)
    for offset in range(0, 64, p.itemsize):
        assert_same_bits(fl.Huber().value_and_grad(y, p, out=at_offset(y, offset)), expected)


@each_dtype
@pytest.mark.parametrize("where", [0, 63, 128, TILE - 1, TILE, TASK, TASK + 76])
def test_one_extreme_element_among_ordinary_ones(where, dtype, isa):
    y, p = np.random.default_rng(0).normal(size=(2, TASK + 77)).astype(dtype)
    p[where] = np.finfo(dtype).max / 4
    assert_matches_reference(fl.Cauchy(), y, p, reduction="none")
    assert_matches_reference(fl.Cauchy(), y, p)


def at_offset(array, offset):
    """A copy that starts `offset` bytes past a cache line."""
    raw = np.empty(array.nbytes + offset + 64, np.uint8)
    start = -raw.ctypes.data % 64 + offset
    moved = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


@each(DIFFERENTIABLE)
@each_dtype
def test_same_bits_for_contiguous_and_strided_arrays(case, dtype, isa):
    """The two take different roads to the kernel."""
    arrays = case.sample(5 * TASK + 77, dtype)
    strided = [np.repeat(array, 2, axis=0)[::2] for array in arrays]
    weights = np.linspace(0, 2, len(arrays[0]), dtype=dtype)
    for keywords in ({}, {"sample_weight": weights}):
        assert_same_bits(
            case.loss.value_and_grad(*strided, **keywords),
            case.loss.value_and_grad(*arrays, **keywords),
        )
