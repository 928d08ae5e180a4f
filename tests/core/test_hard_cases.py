"""Small inputs on which other libraries have gone wrong, with their exact answers."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import fusedloss as fl

pytestmark = pytest.mark.usefixtures("isa")


def single(*values):
    return np.array(values, np.float32)


def test_overflow_inside_a_formula():
    value, grad = fl.LogCosh().value_and_grad(single(0), single(120))
    assert value == approx(119.306853, rel=1e-6)
    assert grad[0] == 1


def test_cancellation_near_zero():
    assert fl.LogCosh()(single(0), single(1e-4)) == approx(4.9999997e-9, rel=1e-6, abs=0)


def test_cancellation_near_a_good_fit():
    assert fl.Tweedie(1)([1e9], [1e9 + 1]) == approx(9.9999999933e-10, rel=1e-11, abs=0)


def test_a_removable_singularity():
    assert fl.Tweedie(1.000001)(single(3), single(2)) == approx(0.4327903, rel=1e-5)


def test_a_long_float32_sum():
    y, p = np.zeros((10**7, 2), np.float32), np.full((10**7, 2), 0.1, np.float32)
    assert fl.MSE()(y, p, axis=0) == approx([0.0100000003] * 2, rel=1e-6)


def test_a_long_float64_sum():
    y, p = np.broadcast_to(0.0, 10**8), np.broadcast_to(0.1, 10**8)
    assert fl.MSE()(y, p) == approx(0.1**2, rel=1e-14, abs=0)


def test_an_intermediate_leaves_the_range():
    value, grad = fl.RMSE().value_and_grad(single(0, 0), single(3e20, 4e20))
    assert value == approx(3.535534e20, rel=1e-6)
    assert grad == approx([0.42426407, 0.56568542], rel=1e-6)


def test_half_precision():
    y, p = np.zeros((2, 100), np.float16)
    p[17] = 300
    assert fl.MSE()(y, p) == 900


def test_integer_wrap_around():
    assert fl.MSE()(np.uint8([200]), np.uint8([10])) == 36100
    assert fl.MAE()(np.int64([-(2**63)]), np.int64([2**62])) == 1.5 * 2**63
    assert fl.MAE()(np.uint64([2**64 - 1]), np.uint64([0])) == 2.0**64


def test_silent_narrowing():
    assert fl.MSE()(np.array([1e9 + 1]), single(1e9)) == 1


def test_a_hidden_floor():
    assert fl.MAPE()([2e-7], [3e-7]) == approx(50, rel=1e-14)


def test_a_hidden_clamp():
    value, (d_mean, _) = fl.GaussianNLL().value_and_grad([0.0], [1e-4], [1e-8])
    assert value == approx(-7.7914018, rel=1e-8)
    assert d_mean[0] == approx(1e4, rel=1e-14)


def test_division_by_a_zero_target():
    with pytest.raises(ValueError, match=r"y_true\[0\]"):
        fl.MAPE()([0.0, 2.0], [1.0, 2.0])


@pytest.mark.parametrize("full", [False, True])
def test_zero_log_zero(full):
    value, grad, hess = fl.Poisson(full=full).value_grad_hess([0.0], [0.0])
    assert (value, grad[0], hess[0]) == (0, 1, 0)


def test_out_of_domain():
    with pytest.raises(ValueError, match=r"y_pred\[0\]"):
        fl.Poisson()([1.0, 2.0], [-1.0, 2.0])


def test_root_at_zero():
    value, grad = fl.RMSE().value_and_grad([1.0, 2.0], [1.0, 2.0])
    assert (value, grad.tolist()) == (0, [0, 0])


def test_nan_hidden_by_a_comparison():
    value, grad = fl.MAE().value_and_grad([0.0], [np.nan], nan_policy="propagate")
    assert np.isnan([value, grad[0]]).all()


def test_nan_under_weight_zero():
    value, grad = fl.MSE().value_and_grad([1, np.nan], [3.0, 5.0], sample_weight=[1.0, 0.0])
    assert (value, grad.tolist()) == (4, [4, 0])


def test_negative_weights():
    with pytest.raises(ValueError, match=r"sample_weight\[1\]"):
        fl.MSE()([0.0, 0.0], [1.0, 3.0], sample_weight=[2.0, -1.0])


def test_column_against_vector():
    y = np.array([1.0, 2.0, 4.0])
    assert fl.Huber()(y, y[:, None]) == 0


def test_byte_order():
    y = np.arange(1.0, 68)
    assert fl.MSE()(y.astype(">f8"), (1.5 * y).astype(">f8")) == 382.5


def test_a_dropped_mask():
    y = np.ma.array([1.0, 100.0], mask=[False, True])
    assert fl.MSE()(y, [3.0, 5.0], nan_policy="omit") == 4
    with pytest.raises(ValueError, match=r"y_true\[1\]"):
        fl.MSE()(y, [3.0, 5.0])


def test_writes_lost_in_a_copy():
    buffer = np.zeros(4)
    fl.MSE().value_and_grad([0.0, 0.0], [1.0, 3.0], out=buffer[::2])
    assert buffer.tolist() == [1, 0, 3, 0]


def test_overlap():
    buffer = np.arange(5001.0)
    try:
        fl.HalfSquaredError().value_and_grad(
            np.zeros(5000), buffer[:-1], reduction="sum", out=buffer[1:]
        )
    except ValueError:
        assert buffer.tolist() == list(range(5001))
    else:
        assert buffer[1:].tolist() == list(range(5000))


def test_a_redo_after_an_in_place_write():
    p = single(1e25, 1e25)
    value, _ = fl.MSE().value_and_grad(single(0, 0), p, out=p)
    assert value == approx(1e50, rel=1e-6)
    assert p == approx([1e25, 1e25], rel=1e-6)


def test_row_weights_on_many_columns():
    assert fl.MSE()(np.zeros((5, 3)), np.full((5, 3), 2.0), sample_weight=np.ones(5)) == 4


@pytest.mark.parametrize(("power", "slope"), [(-1, 0), (0, 0), (1, 2), (1.5, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_perfect_zero(power, slope, dtype):
    loss, y = fl.Tweedie(power), np.array([0, 2], dtype)
    value, grad = loss.value_and_grad(y, y, reduction="sum")
    assert (value, *grad) == (0, slope, 0)
    assert fl.validate(loss, y, y).ok
    if power:
        with pytest.raises(ValueError, match=r"y_pred\[1\] is 0.0.*or 0 where the target is 0"):
            loss(y, 0 * y)


def test_the_terms_of_a_likelihood_cancel():
    assert fl.Poisson(full=True)(single(1e7), single(1e7)) == approx(8.977986, rel=1e-6)
