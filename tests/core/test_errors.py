"""Bad input gets an error that says what is wrong, and where."""

import re

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_same_bits, each, each_dtype
from table import CASES, ELEMENTWISE

Y, P = np.arange(1.0, 7).reshape(3, 2), np.arange(2.0, 8).reshape(3, 2)


@each_dtype
@each([case for case in CASES if any(domain.outside for domain in case.domains)])
@pytest.mark.parametrize("policy", ["raise", "omit", "propagate"])
def test_outside_the_domain(case, policy, dtype, isa):
    for position, domain in enumerate(case.domains):
        for value in domain.outside:
            arrays = case.sample(4200, dtype)
            arrays[position][4099:][::50] = value
            before = [array.copy() for array in arrays]
            message = rf"{case.names[position]}\[4099\] is {value}, but {type(case.loss).__name__}"
            for reduction in case.reductions:
                for call in (case.loss, case.loss.value_and_grad, case.loss.value_grad_hess):
                    with pytest.raises(ValueError, match=message):
                        call(*arrays, nan_policy=policy, reduction=reduction)
            with pytest.raises(ValueError, match=rf"\[4099\] is {value}"):
                fl.reference.value(case.loss, *arrays, nan_policy=policy)
            assert_same_bits(arrays, before)


def test_a_message_in_full(isa):
    p = np.ones(5000)
    p[4099] = -1
    message = "y_pred[4099] is -1.0, but Poisson needs a prediction ≥ 0"
    with pytest.raises(ValueError, match=re.escape(message)):
        fl.Poisson()(np.ones(5000), p)


def test_a_zero_target_suggests_a_cure(isa):
    with pytest.raises(ValueError, match=r"(?=.*eps)(?=.*WAPE)(?=.*SMAPE)"):
        fl.MAPE()([1, 0], [1, 1])


def test_a_propagated_nan_does_not_hide_a_domain_error(isa):
    for y, p in (([np.nan, 1], [1, -1]), ([1, -1], [1, np.nan]), ([1, np.nan], [1, -1])):
        with pytest.raises(ValueError, match=r"\[1\] is -1"):
            fl.Poisson()(y, p, nan_policy="propagate")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_index_is_the_first_in_c_order(order, axis, threads, isa, set_threads):
    set_threads(threads)
    y, p = np.ones((2, 60, 2500)).copy(order)
    p[7, 2400] = p[8, 1] = p[59, 0] = np.nan
    with pytest.raises(ValueError, match=r"y_pred\[7, 2400\]"):
        fl.MSE()(np.asarray(y, order=order), np.asarray(p, order=order), axis=axis)


def test_the_index_is_the_argument_s_own(isa):
    with pytest.raises(ValueError, match=r"y_true\[2\]"):
        fl.Pinball([0.1, 0.9])([1, 1, np.nan], P)
    with pytest.raises(ValueError, match=r"y_true\[2, 0\]"):
        fl.MSE()([[1], [1], [np.nan]], [1, 1, 1])
    with pytest.raises(ValueError, match=r"sample_weight\[2\] is -1"):
        fl.MSE()(Y, P, sample_weight=[1, 1, -1])
    with pytest.raises(ValueError, match=r"variance is -1"):
        fl.GaussianNLL()(Y, P, -1.0)


@pytest.mark.parametrize("loss", [fl.MSE(), fl.RMSE(), fl.R2(), fl.MaxError()], ids=repr)
@pytest.mark.parametrize("weight", [-1.0, np.inf, np.nan])
@pytest.mark.parametrize("policy", ["raise", "omit", "propagate"])
@each_dtype
def test_bad_weights(loss, weight, policy, dtype, isa):
    y, p, w = np.random.default_rng(0).random((3, 300)).astype(dtype)
    w[211] = weight
    if policy == "omit":
        y[211] = np.nan
    with pytest.raises(ValueError, match=r"sample_weight\[211\]"):
        loss(y, p, sample_weight=w, nan_policy=policy)
    with pytest.raises(ValueError, match=r"sample_weight\[211\]"):
        fl.reference.value(loss, y, p, sample_weight=w, nan_policy=policy)


@each(CASES)
def test_a_mean_of_nothing(case, isa):
    arrays = case.sample(3)
    for data, keywords in [
        (case.sample(0), {}),
        (arrays, {"sample_weight": np.zeros(3)}),
        ([np.full(3, np.nan), *arrays[1:]], {"nan_policy": "omit"}),
    ]:
        with pytest.raises(ValueError, match="nothing"):
            case.results(*data, **keywords)
        with pytest.raises(ValueError, match="nothing"):
            fl.reference.value(case.loss, *data, **keywords)


@pytest.mark.parametrize(
    ("y_shape", "p_shape"),
    [
        ((3,), (4,)),
        ((3,), (1, 3)),
        ((3,), (3, 2)),
        ((3, 1), (3, 2)),
        ((1,), (3,)),
        ((3, 2), (2, 3)),
        ((), (3,)),
    ],
)
def test_shapes_that_differ(y_shape, p_shape):
    with pytest.raises(ValueError, match=re.escape(str(y_shape))) as error:
        fl.MSE()(np.ones(y_shape), np.ones(p_shape))
    assert str(p_shape) in str(error.value)


def test_other_shapes_that_do_not_fit():
    with pytest.raises(ValueError, match=r"\(3, 2\)"):
        fl.Pinball([0.1, 0.5, 0.9])(Y[:, 0], P)
    with pytest.raises(ValueError, match=r"\(3, 2\)"):
        fl.Pinball([0.1, 0.9])(Y, P)
    with pytest.raises(ValueError, match=r"sample_weight.*\(2,\)"):
        fl.MSE()(Y, P, sample_weight=[1, 1])
    with pytest.raises(ValueError, match=r"variance.*\(3,\)"):
        fl.GaussianNLL()(Y, P, np.ones(3))


@pytest.mark.parametrize(
    "bad",
    [None, [1j, 2], ["1", "2"], np.array([1, 2], "M8[D]"), np.array([1, 2], "m8[s]")],
    ids=repr,
)
def test_values_that_are_not_real_numbers(bad):
    with pytest.raises(TypeError, match="y_true"):
        fl.MSE()(bad, [1, 2])
    with pytest.raises(TypeError, match="y_pred"):
        fl.MSE()([1, 2], bad)


@each(ELEMENTWISE)
def test_the_third_argument_is_for_two_parameter_losses(case):
    arrays = case.sample(3)
    with pytest.raises(TypeError, match="third"):
        case.loss(*(arrays[:2] if case.row.third else [*arrays, arrays[1]]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reduction": "avg"}, "reduction"),
        ({"reduction": None}, "reduction"),
        ({"nan_policy": "ignore"}, "nan_policy"),
        ({"axis": 2}, "axis"),
        ({"axis": (0, -2)}, "axis"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(ValueError, match=message):
        fl.MSE()(Y, P, **keywords)
    with pytest.raises(ValueError, match=message):
        fl.reference.value(fl.MSE(), Y, P, **keywords)


@each([case for case in CASES if case.row.whole])
@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_pooled_losses_are_means(case, reduction):
    with pytest.raises(ValueError, match="mean"):
        case.loss(Y, P, reduction=reduction)


@pytest.mark.parametrize(
    "out",
    [
        np.zeros(6),
        np.zeros((2, 3)),
        np.zeros((3, 2), int),
        np.zeros((3, 2), np.float16),
        np.broadcast_to(0.0, (3, 2)),
        np.lib.stride_tricks.as_strided(np.zeros(2), (3, 2), (0, 8)),
        np.zeros((3, 2)).tolist(),
        (np.zeros((3, 2)), np.zeros((3, 2))),
    ],
)
def test_an_out_that_cannot_be_filled(out):
    with pytest.raises((TypeError, ValueError), match="out"):
        fl.MSE().value_and_grad(Y, P, out=out)


def test_outs_that_make_no_sense():
    out = np.zeros((3, 2))
    with pytest.raises((TypeError, ValueError), match="out"):
        fl.MSE()(Y, P, out=out)
    with pytest.raises((TypeError, ValueError), match="out"):
        fl.MSE().value_grad_hess(Y, P, out=out)
    with pytest.raises(ValueError, match="out"):
        fl.MSE().value_grad_hess(Y, P, out=(out, out))


def test_an_error_is_about_the_input_even_when_out_overwrites_it(isa):
    y, p = np.full(20_000, 9.0), np.ones(20_000)
    p[12_345] = -2
    with pytest.raises(ValueError, match=r"y_pred\[12345\] is -2.0"):
        fl.Poisson().value_and_grad(y, p, out=p)
