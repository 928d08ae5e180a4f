"""Weights, reductions, axes and `out`, in any number of dimensions."""

from itertools import combinations

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_close, assert_matches_reference, assert_same_bits, each, each_dtype
from table import CASES, DIFFERENTIABLE, ELEMENTWISE, flatten

# Short rows, few columns, long rows, more columns than a tile, and axes between others.
SHAPES = [(3001, 3), (700, 17), (3, 9001), (5, 2100), (130, 1), (1, 130), (7, 40, 33), (3, 4, 1, 5)]
# One for each way that the driver finishes a call.
DRIVEN = [
    next(case for case in reversed(CASES) if type(case.loss) is kind)
    for kind in (fl.MSE, fl.RMSE, fl.WAPE, fl.Pinball, fl.GaussianNLL, fl.R2, fl.MaxError)
]


def every_axis(ndim):
    subsets = (axes for count in range(1, ndim + 1) for axes in combinations(range(ndim), count))
    return [None, *(axes if len(axes) > 1 else axes[0] for axes in subsets)]


def outcome(call, *arrays, **keywords):
    """The flat results, or None for a mean of nothing."""
    try:
        return flatten(call(*arrays, **keywords))
    except ValueError:
        return None


@each(DRIVEN)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_every_axis(case, shape, dtype, order, isa):
    rng = np.random.default_rng(2)
    arrays = [np.asarray(array, order=order) for array in case.sample(shape, dtype)]
    gappy = [np.where(rng.random(shape) < 0.1, np.nan, arrays[0]), *arrays[1:]]
    options = [
        (arrays, {}),
        (arrays, {"sample_weight": rng.uniform(0.1, 2, shape[0]).astype(dtype)}),
        (gappy, {"sample_weight": rng.integers(0, 3, shape).astype(dtype), "nan_policy": "omit"}),
    ]
    reference = fl.reference.value if case.is_score else fl.reference.value_grad_hess
    for turn, axis in enumerate(every_axis(arrays[1].ndim)):
        for data, keywords in options[turn % 3 :: 3] if arrays[1].ndim > 2 else options:
            expected = outcome(reference, case.loss, *data, axis=axis, **keywords)
            if expected is None:
                with pytest.raises(ValueError, match="nothing"):
                    case.results(*data, axis=axis, **keywords)
            elif np.size(expected[0]) == arrays[1].size:  # RMSE's Hessian is then all rounding.
                assert_matches_reference(case.loss, *data, axis=axis, **keywords)
            else:
                assert_close(case.results(*data, axis=axis, **keywords), expected, dtype)


@each_dtype
@each(CASES)
def test_every_loss_along_axes(case, dtype, isa):
    arrays = case.sample((23, 5), dtype)
    weights = np.linspace(0.5, 2, 23, dtype=dtype)
    assert_matches_reference(case.loss, *arrays, axis=0, sample_weight=weights)
    assert_matches_reference(case.loss, *arrays, axis=-1, reduction=case.reductions[:2][-1])


@each_dtype
def test_every_number_of_columns(dtype, isa):
    for columns in (
        *range(1, 70),
        127,
        128,
        129,
        1023,
        1024,
        1025,
        2047,
        2048,
        2049,
        8192,
        8193,
        20_000,
    ):
        y, p = (
            np.random.default_rng(columns)
            .normal(size=(2, 3 + 5000 // columns, columns))
            .astype(dtype)
        )
        squares = (p - y).astype(np.float64) ** 2
        for axis in (0, 1):
            assert_close([fl.MSE()(y, p, axis=axis)], [squares.mean(axis)], dtype)


def test_axes_as_numpy_takes_them(isa):
    y, p = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    for axis in (-1, -3, (2, 0), (-1, 1), (0, 1, 2), (), np.int64(1)):
        assert_close([fl.MSE()(y, p, axis=axis)], [((p - y) ** 2).mean(axis)])
        assert_close([fl.MSE()(y, p, axis=axis, reduction="sum")], [((p - y) ** 2).sum(axis)])
        assert_matches_reference(fl.MSE(), y, p, axis=axis)


@each(CASES)
def test_weights_count_like_repeats(case, isa):
    arrays = case.sample((40, 2))
    counts = np.random.default_rng(0).integers(0, 4, 40)
    for weights in (counts, counts.astype(float), counts > 1, np.ones(40)):
        repeated = [np.repeat(array, weights.astype(int), axis=0) for array in arrays]
        expected = case.loss(*repeated)
        assert_close([case.loss(*arrays, sample_weight=weights)], [expected])
        assert_close([case.loss(*arrays, sample_weight=np.c_[weights, weights])], [expected])


def test_a_vector_of_weights_goes_with_the_rows_of_a_square(isa):
    p = np.array([[1.0, 1.0], [3.0, 3.0]])
    assert fl.MAE()(np.zeros((2, 2)), p, sample_weight=[1, 0]) == 1


@each_dtype
@each(CASES)
@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, -5.0, 0.0])
def test_weight_zero_leaves_out_whatever_is_there(case, junk, dtype, isa):
    clean = case.sample(150, dtype)
    weights = (np.arange(150) % 3).astype(dtype)
    dirty = [array.copy() for array in clean]
    for array in dirty:
        array[::3] = junk
    for reduction in case.reductions:
        keywords = {"sample_weight": weights, "reduction": reduction}
        results = case.results(*dirty, **keywords)
        assert_close(results, case.results(*clean, **keywords), dtype)
        assert not any(result[::3].any() for result in results if np.ndim(result))


@each(CASES)
@pytest.mark.parametrize("axis", [0, 1])
def test_an_empty_slice(case, axis, isa):
    arrays = case.sample((4, 4))
    weights = np.ones((4, 4))
    weights[2], weights[:, 2] = 0, 0
    value, *derivatives = case.results(*arrays, sample_weight=weights, axis=axis)
    assert np.isnan(value[2]).all()
    assert np.isfinite(np.delete(value, 2, axis=0)).all()
    assert not any(d[2].any() or d[:, 2].any() for d in derivatives)
    if "sum" in case.reductions:
        assert not case.loss(*arrays, sample_weight=weights, axis=axis, reduction="sum")[2].any()


@each(ELEMENTWISE)
def test_empty_arrays(case, isa):
    assert case.results(*case.sample(0), reduction="sum")[0] == 0
    assert case.loss(*case.sample(3), reduction="sum", sample_weight=np.zeros(3)) == 0
    arrays = case.sample((0, 3))
    assert all(
        result.shape == arrays[1].shape for result in case.results(*arrays, reduction="none")
    )
    assert_same_bits([case.loss(*arrays, axis=0)], [np.full((3, *case.heads), np.nan)])
    assert_same_bits([case.loss(*arrays, axis=0, reduction="sum")], [np.zeros((3, *case.heads))])
    assert case.loss(*arrays, axis=1).shape == (0, *case.heads)


def test_numbers_are_arrays_of_no_dimensions(isa):
    value, grad = fl.MSE().value_and_grad(1.0, 4.0)
    assert (value, grad, np.shape(grad)) == (9, 6, ())
    assert_matches_reference(fl.Pinball([0.1, 0.9]), 1.0, [0.0, 3.0])


@pytest.mark.parametrize(
    ("y_shape", "p_shape"), [((5,), (5, 1)), ((5, 1), (5,)), ((5, 2, 1), (5, 2))]
)
def test_a_last_axis_of_one_is_ignored(y_shape, p_shape, isa):
    rng = np.random.default_rng(0)
    y, p = rng.normal(size=y_shape), rng.normal(size=p_shape)
    for weights in (None, np.arange(5.0), rng.random(y_shape)):
        matched = weights.reshape(p_shape) if np.shape(weights) == y_shape else weights
        assert_close(
            fl.MSE().value_and_grad(y, p, sample_weight=weights, axis=0),
            fl.MSE().value_and_grad(y.reshape(p_shape), p, sample_weight=matched, axis=0),
        )


@pytest.mark.parametrize("y_type", ["f2", "f4", "f8", "i1", "i8"])
@pytest.mark.parametrize("p_type", ["f2", "f4", "f8", "?", "u1", "i4", "g"])
def test_types_of_results(y_type, p_type, isa):
    y, p = np.zeros((4, 3), y_type), np.ones((4, 3), p_type)
    elementwise = np.float32 if p_type in ("f2", "f4") else np.float64
    assert {r.dtype.type for r in fl.MSE().value_grad_hess(y, p, reduction="none")} == {elementwise}
    assert type(fl.MSE()(y, p)) is type(fl.MSE()(y, p, axis=(0, 1))) is float
    assert fl.MSE()(y, p, axis=0).dtype == np.float64


@pytest.mark.parametrize("wide", ["f8", "i4", "u4", "i8"])
def test_one_wide_input_widens_the_arithmetic(wide, isa):
    odd, even = np.full(40, 2**24 + 1, wide), np.full(40, 2**24, np.float32)
    zeros, ones = np.zeros(40, np.float32), np.ones(40, np.float32)
    assert fl.MAE()(odd, even) == fl.MAE()(even, odd) == 1
    assert fl.MAE()(zeros, ones, sample_weight=odd, reduction="sum") == 40 * (2**24 + 1)
    assert fl.LaplaceNLL("log")(zeros, zeros, odd) == pytest.approx(
        2**24 + 1 + np.log(2), rel=1e-14
    )


@each_dtype
@each(DIFFERENTIABLE)
def test_out_is_filled_and_returned(case, dtype, isa):
    arrays = case.sample((50, 3), dtype)
    shape, pair = arrays[1].shape, bool(case.row.third)
    expected = case.results(*arrays)
    buffers = [
        np.full(shape, np.nan, dtype),
        np.full(shape, np.nan, np.float64, order="F"),
        np.full((*shape, 2), np.nan, np.float32)[::-1, ..., 0],
        np.full(shape, np.nan, dtype),
    ][: len(expected) - 1]
    out = (tuple(buffers[:2]), tuple(buffers[2:])) if pair else tuple(buffers)
    results = case.results(*arrays, out=out)
    assert all(got is buffer for got, buffer in zip(results[1:], buffers, strict=True))
    assert_close(results, expected, np.float32)
    returned = flatten(case.loss.value_and_grad(*arrays, out=out[1])[1])
    assert all(got is buffer for got, buffer in zip(returned, flatten(out[1]), strict=True))
    assert_close(returned, expected[1 : 2 + pair], np.float32)
    if "none" in case.reductions:
        assert case.loss(*arrays, reduction="none", out=buffers[1]) is buffers[1]
        assert_close([buffers[1]], [case.loss(*arrays, reduction="none")], dtype)


@each_dtype
@each(DIFFERENTIABLE)
@pytest.mark.parametrize("weighted", [False, True])
def test_out_may_be_the_prediction(case, weighted, dtype, isa):
    arrays = case.sample(9001, dtype)
    keywords = {"sample_weight": np.linspace(0, 1, 9001, dtype=dtype)} if weighted else {}
    expected = flatten(case.loss.value_and_grad(*arrays, **keywords))
    out = tuple(arrays[1:]) if case.row.third else arrays[1]
    assert_close(flatten(case.loss.value_and_grad(*arrays, out=out, **keywords)), expected, dtype)


@pytest.mark.parametrize("loss", [fl.MSE(), fl.RMSE()], ids=repr)
@pytest.mark.parametrize(
    "overlap",
    [
        lambda y, p, w: y[:-1],
        lambda y, p, w: w[:-1],
        lambda y, p, w: p[1:],
        lambda y, p, w: y[1:],
        lambda y, p, w: p[:-1][::-1],
        lambda y, p, w: p[:-1].T,
        lambda y, p, w: p[:-1].view(np.float32)[:, :100],
        lambda y, p, w: p[:-1].view(np.float32)[:, ::2],
    ],
)
def test_any_other_overlap_is_right_or_refused(loss, overlap, isa):
    y, p, w = np.random.default_rng(0).uniform(1, 2, (3, 101, 100))
    expected = loss.value_and_grad(y[:-1], p[:-1], sample_weight=w[:-1])
    before, out = np.array([y, p, w]), overlap(y, p, w)
    got = outcome(loss.value_and_grad, y[:-1], p[:-1], sample_weight=w[:-1], out=out)
    if got is None:
        assert_same_bits([y, p, w], before)
    else:
        assert_close(got, expected, out.dtype)
