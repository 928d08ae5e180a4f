"""Calls that the extension serves itself give what the methods give."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_same_bits
from table import flatten

CONTAINERS = {"pandas": "Series", "polars": "Series", "torch": "tensor"}
LOSSES = [fl.Huber(), fl.RMSE(), fl.WAPE(), fl.GaussianNLL()]


def arguments(loss, shape, dtype=np.float64):
    count = 1 + len(loss._description.predicted)
    return list(np.random.default_rng(0).uniform(1, 3, (count, *shape)).astype(dtype))


def by_method(loss, *given, **keywords):
    return flatten(fl.Loss.value_grad_hess.__wrapped__(loss, *given, **keywords))


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("shape", [(7,), (7, 3), (2, 0, 3), (4, 5, 6)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_each_axis(loss, shape, reduction):
    given = arguments(loss, shape)
    keywords = {"reduction": "mean" if loss._description.mean_only else reduction}
    for axis in range(-len(shape), len(shape)):
        found = flatten(loss.value_grad_hess(*given, axis=axis, **keywords))
        expected = by_method(loss, *given, axis=axis, **keywords)
        assert list(map(type, found)) == list(map(type, expected))
        assert_same_bits(found, expected)


@pytest.mark.parametrize("axis", [2, -3, 2**70, True])
def test_a_bad_axis_is_refused(axis):
    with pytest.raises((ValueError, TypeError, OverflowError)):
        fl.MSE()(np.ones((2, 2)), np.ones((2, 2)), axis=axis)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("library", CONTAINERS)
def test_columns_and_tensors(loss, dtype, library):
    wrap = getattr(pytest.importorskip(library), CONTAINERS[library])
    given = list(map(wrap, arguments(loss, (50,), dtype)))
    assert_same_bits(flatten(loss.value_grad_hess(*given)), by_method(loss, *given))
    with pytest.raises(fl.InputError, match=r"y_true\[1\]"):
        loss(wrap([1.0, np.nan]), *(each[:2] for each in given[1:]))


def test_the_index_of_every_column_counts():
    pd = pytest.importorskip("pandas")
    y, p = pd.Series([1.0, 2.0]), pd.Series([2.0, 2.0])
    with pytest.raises(ValueError, match="different indexes"):
        fl.GaussianNLL()(y, p, y[::-1])
    with pytest.raises(ValueError, match="different indexes"):
        fl.MSE()(y, p, sample_weight=y[::-1])
