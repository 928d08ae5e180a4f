"""Large inputs: none is copied whole, and no length is held in 32 bits."""

import re
from pathlib import Path

import numpy as np
import pytest

from inputs.checks import MSE

SIZE = 30_000_000
MEGABYTE = 10**6


def growth(call):
    """How far the process's resident memory rose during the call, in bytes."""

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = peak()
    call()
    return peak() - before


def unaligned():
    array = np.empty(4 * SIZE + 1, np.uint8)[1:].view(np.float32)
    array[:] = 1
    return array


def bfloat16_tensor():
    torch = pytest.importorskip("torch")
    return torch.ones(SIZE, dtype=torch.bfloat16, requires_grad=True)


def nullable_column():
    pd = pytest.importorskip("pandas")
    mask = np.full(SIZE, False)
    mask[::1000] = True
    return pd.Series(pd.arrays.IntegerArray(np.ones(SIZE, np.int16), mask), copy=False)


AWKWARD = {
    "bool": lambda: np.ones(SIZE, bool),
    "int64": lambda: np.ones(SIZE, np.int64),
    "float16": lambda: np.ones(SIZE, np.float16),
    "big-endian": lambda: np.ones(SIZE, ">f4"),
    "unaligned": unaligned,
    "reversed and strided": lambda: np.ones(2 * SIZE, np.float32)[::-2],
    "Fortran order": lambda: np.ones((SIZE // 3, 3), np.float32, order="F"),
    "columns of a wider array": lambda: np.ones((SIZE // 3, 4), np.float32)[:, :3],
    "broadcast": lambda: np.broadcast_to(np.ones(5000), (SIZE // 5000, 5000)),
    "masked": lambda: np.ma.array(np.ones(SIZE, np.float32), mask=np.full(SIZE, False)),
    "masked, with no mask": lambda: np.ma.array(np.ones(SIZE, np.float32)),
    "bfloat16 tensor": bfloat16_tensor,
    "nullable column": nullable_column,
}


@pytest.fixture(scope="module")
def threes():
    return np.full(SIZE, 3, np.float32)


@pytest.mark.linux
def test_a_copy_would_be_seen(threes):
    assert growth(threes.copy) > 100 * MEGABYTE


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.linux
def test_a_value_needs_little_memory(kind, threes):
    y_true = AWKWARD[kind]()
    y_pred = threes.reshape(y_true.shape)

    def calls():
        assert MSE(y_true, y_pred, nan_policy="omit") == 4
        assert MSE(y_true, y_pred, nan_policy="omit", sample_weight=y_pred) == 4

    assert growth(calls) < 16 * MEGABYTE


@pytest.mark.linux
def test_a_gradient_written_to_out_needs_little_memory(threes):
    y_true, out = np.ones(SIZE, np.int16), np.ones(SIZE, np.float32)[::-1]
    assert (
        growth(lambda: MSE.value_and_grad(y_true, threes, reduction="sum", out=out)) < 16 * MEGABYTE
    )
    assert (out == 4).all()


@pytest.mark.parametrize("length", [2**31 + 5, 2**32 + 5])
def test_lengths_past_32_bits(length):
    zeros, ones = (np.broadcast_to(np.float32(value), length) for value in (0, 1))
    assert MSE(zeros, ones, reduction="sum") == length


def test_an_index_past_32_bits():
    rows = np.ones((2**16 + 1, 1), np.float32)
    rows[-1] = np.nan
    y_pred = np.broadcast_to(rows, (2**16 + 1, 2**16))
    with pytest.raises(ValueError, match=r"y_true\[65536, 0\] is NaN"):
        MSE(y_pred, y_pred)
