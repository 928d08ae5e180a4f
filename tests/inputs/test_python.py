"""Lists, and Python's other containers and numbers."""

import array
import collections
import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import fusedloss as fl
from inputs.checks import MSE, address, reads_as, refused

nan = np.nan


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        ([1.5, 2, True], [1.5, 2, 1]),
        ((1, 2, 3), [1, 2, 3]),
        ([True, False], [True, False]),
        ([[1, 2], (3, 4.5)], [[1, 2], [3, 4.5]]),
        ([1.0, nan], [1, nan]),
        ([1, None], [1, nan]),
        ([[Decimal(1), 2], [None, 3]], [[1, 2], [nan, 3]]),
        ([[1, 2], None], [[1, 2], [nan, nan]]),
        (np.array([1, None]), [1, nan]),
        ([], np.empty(0)),
        ([[], []], np.empty((2, 0))),
        (range(3), [0, 1, 2]),
        (collections.deque([1.0, np.ma.masked]), [1, nan]),
        (array.array("f", [1, 2]), np.float32([1, 2])),
        ([np.float32(1), np.float32(2)], np.float32([1, 2])),
        ([np.float32(1), 0.1], [1, 0.1]),
        ([Decimal("0.1"), Fraction(1, 3), 2], [0.1, 1 / 3, 2]),
        ([Decimal("NaN"), Decimal(1)], [nan, 1]),
        ([np.float32([1, 2]), np.float32([3, 4])], np.float32([[1, 2], [3, 4]])),
        ([np.array([1, 2]), [Decimal(3), 4]], [[1.0, 2], [3, 4]]),
        ([np.ma.array([1, 2], mask=[0, 1]), [3, 4]], [[1, nan], [3, 4]]),
        ([[1, np.ma.masked], [3, 4]], [[1, nan], [3, 4]]),
    ],
    ids=lambda given: type(given).__name__,
)
def test_containers(given, clean):
    reads_as(given, clean)


@pytest.mark.parametrize("numbers", [[2**70, 1], [2**63, -1], [-(2**63) - 1, 0.5], [10**308]])
def test_huge_integers_are_rounded(numbers):
    found = fl.MAE()(numbers, [0] * len(numbers), reduction="none")
    assert found.tolist() == [abs(float(number)) for number in numbers]


@pytest.mark.parametrize("number", [10**400, Decimal("1e400"), Fraction(10**400, 3)], ids=type)
def test_a_number_beyond_float64_does_not_become_infinite(number):
    refused([1, number], r"\[1\] is beyond the range of float64", ValueError)


def test_an_infinite_decimal_is_infinite():
    assert MSE([Decimal("-Infinity")], [0]) == np.inf


@pytest.mark.parametrize("scalar", [3, 3.0, Decimal(3), Fraction(3), np.uint8(3), np.array(3)])
def test_scalars(scalar):
    assert MSE(scalar, 1) == 4
    assert fl.LaplaceNLL()([0], [3], scalar) == pytest.approx(1 + np.log(6), rel=1e-15)


def test_a_buffer_is_not_copied():
    numbers = array.array("d", [1, 2])
    assert address(numbers) == address(memoryview(numbers)) == numbers.buffer_info()[0]


@pytest.mark.parametrize("given", [[[1, 2], [3]], [1, [2]], [np.ones(2), np.ones(3)], [[], 1]])
def test_ragged_lists(given):
    refused(given, "is ragged", ValueError)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([None, "2"], r"\[1\].*text"),
        (["1", "2"], r"\[0\].*text"),
        ([1.0, "2"], r"\[1\].*text"),
        ([Decimal(1), "2"], r"\[1\].*text"),
        ([2**70, b"2"], r"\[1\].*text"),
        ("12", "text"),
        (b"12", "text"),
        ([1, 2j], r"\[1\].*complex"),
        (1 + 0j, "complex"),
        ([datetime.date(2020, 1, 1)] * 2, "date"),
        ([datetime.timedelta(1)] * 2, "timedelta"),
        ([1, np.timedelta64(1)], "durations"),
        ({1, 2}, "set"),
        ({0: 1, 1: 2}, "dict"),
        (iter([1, 2]), "iterator"),
    ],
)
def test_what_is_not_a_number(given, cause):
    refused(given, cause)


def test_none():
    with pytest.raises(TypeError, match="y_true is None"):
        MSE(None, 1.0)
    with pytest.raises(TypeError, match="y_pred is None"):
        MSE([1.0], None)


def test_none_among_numbers_is_missing():
    assert fl.MAE()([1, None, 3], [2, 2, 2], nan_policy="omit") == 1
    with pytest.raises(ValueError, match=r"y_true\[1\] is masked or null"):
        MSE([1, None, nan], [2, 2, 2])


def test_a_mask_behind_the_array_protocol():
    class Lazy:
        def __array__(self, dtype=None, copy=None):
            return np.ma.array([1, -999], mask=[0, 1])

    reads_as(Lazy(), [1, nan])
