"""Weights with the prediction's axes, of which any may have length 1."""

import itertools

import numpy as np
import pytest

import fusedloss as fl

RNG = np.random.default_rng(0)


def test_weights_by_horizon():
    assert fl.MAE()(np.zeros((3, 2)), [[1, 3]] * 3, sample_weight=[[3, 1]]) == 1.5


@pytest.mark.parametrize("kept", list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize("axis", [None, 0, (1, 2)])
@pytest.mark.parametrize("loss", [fl.Huber(), fl.RMSE(), fl.Pinball([0.1, 0.5, 0.9])], ids=repr)
def test_any_axis_may_have_length_1(loss, axis, kept):
    p = RNG.normal(size=(50, 40, 3))
    y = RNG.normal(size=p.shape[:2] if isinstance(loss, fl.Pinball) else p.shape)
    weights = RNG.uniform(0.5, 2, np.where(kept, p.shape, 1))
    found = loss.value_grad_hess(y, p, sample_weight=weights, axis=axis)
    whole = np.broadcast_to(weights, p.shape).copy()
    expected = fl.reference.value_grad_hess(loss, y, p, sample_weight=whole, axis=axis)
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11)


def test_groups_and_batches():
    y, p, weights = RNG.normal(size=(6, 2)), RNG.normal(size=(6, 2)), np.array([[3.0, 1.0]])
    expected = [fl.MAE()(y[i::2], p[i::2], sample_weight=weights) for i in range(2)]
    scores = fl.Accumulator({"mae": fl.MAE()})
    for rows in slice(2), slice(2, 6):
        scores.update(y[rows], p[rows], sample_weight=weights, groups=np.arange(6)[rows] % 2)
    np.testing.assert_allclose(scores.result()["mae"], expected)


def test_a_bad_weight_has_its_own_index():
    with pytest.raises(ValueError, match=r"sample_weight\[0, 1\] is -1"):
        fl.MAE()(np.zeros((3, 2)), np.ones((3, 2)), sample_weight=[[3, -1]])


def test_fewer_axes_are_not_broadcast():
    with pytest.raises(ValueError, match=r"sample_weight has shape \(2,\)"):
        fl.MAE()(np.zeros((3, 2)), np.ones((3, 2)), sample_weight=[3, 1])


def test_tied_heads_share_a_weight():
    loss = fl.Pinball([0.1, 0.9], crossing_penalty=1)
    with pytest.raises(ValueError, match="they must share a weight"):
        loss(np.zeros(3), np.ones((3, 2)), sample_weight=[[3, 1]])
