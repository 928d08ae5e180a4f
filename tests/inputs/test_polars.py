import datetime
from decimal import Decimal

import numpy as np
import pytest

from inputs.checks import address, reads_as, refused

pl = pytest.importorskip("polars")
nan = np.nan


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "f8"])
def test_slices_and_chunks(dtype):
    values = np.random.default_rng(0).integers(0, 3, 20).astype(dtype)
    masked = np.ma.array(values, mask=np.arange(20) == 11)
    for series, clean in (pl.Series(values), values), (pl.Series(values).scatter(11, None), masked):
        reads_as(series, clean)
        reads_as(series[9:], clean[9:])
        reads_as(pl.concat([series[:5], series[5:]], rechunk=False), clean)


def test_views():
    values = np.arange(12.0)
    assert address(pl.Series(values)[3:]) == values[3:].ctypes.data
    assert address(pl.DataFrame({"y": values})) == values.ctypes.data
    for whole in pl.Series(values.reshape(6, 2)), pl.DataFrame(values.reshape(2, 6).T):
        assert address(whole) == whole.to_numpy(allow_copy=False).ctypes.data


def test_nan_beside_null():
    reads_as(pl.Series([1.0, nan, None]), [1, nan, nan])


def test_no_values():
    reads_as(pl.Series([]), np.empty(0))
    reads_as(pl.Series([None, None]), [nan, nan])
    reads_as(pl.DataFrame(), np.empty((0, 0)))


def test_decimals_are_correctly_rounded():
    digits = np.random.default_rng(0).integers(0, 10**18, 500)
    numbers = [Decimal(int(each)).scaleb(-17) for each in digits]
    reads_as(pl.Series([*numbers, None], dtype=pl.Decimal(20, 17)), [*map(float, numbers), nan])


def test_types_that_numpy_lacks():
    if hasattr(pl, "Int128"):
        reads_as(pl.Series([2**100, None], dtype=pl.Int128), [2.0**100, nan])
    reads_as(pl.Series([Decimal("0.1"), None], dtype=pl.Object), [0.1, nan])


@pytest.mark.parametrize("kind", [pl.Array(pl.Float64, 2), pl.List(pl.Float64)], ids=str)
def test_a_column_of_rows(kind):
    rows = pl.Series([[0, 0], [1, 2], [None, 4], None], dtype=kind)
    reads_as(rows[1:2], [[1.0, 2]])
    reads_as(rows[1:3], [[1, 2], [nan, 4]])
    reads_as(rows[1:], [[1, 2], [nan, 4], [nan, nan]])


def test_rows_of_several_axes():
    clean = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    reads_as(pl.Series(clean), clean)
    reads_as(pl.Series(clean)[:0], clean[:0])
    reads_as(pl.Series(clean.tolist()), clean.astype(float))
    reads_as(pl.Series(clean).extend_constant(None, 1), np.vstack([clean, clean[:1] * nan]))


def test_ragged_rows():
    refused(pl.Series([[1], [2, 3]]), "is ragged", ValueError)
    refused(pl.Series([[[1]], [[2, 3, 4]]]), "is ragged", ValueError)


def test_frames():
    frame = pl.DataFrame({"a": [2**24 + 1, None], "b": np.float32([2, 3]), "c": [True, None]})
    reads_as(frame.select("a", "b"), [[2**24 + 1, 2], [nan, 3]])
    reads_as(frame.select("b", "c"), np.float32([[2, 1], [3, nan]]))
    reads_as(frame.select("b", d="b"), np.float32([[2, 2], [3, 3]]))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (pl.Series(["1", "2"]), "String"),
        (pl.Series(["1", "2"], dtype=pl.Categorical), "Categorical"),
        (pl.Series([datetime.date(2020, 1, 1)] * 2), "Date"),
        (pl.Series([1, 2], dtype=pl.Duration), "Duration"),
        (pl.Series([{"a": 1}] * 2), "Struct"),
        (pl.DataFrame({"a": [1, 2], "store": ["1", "2"]}), r"\['store'\].*String"),
        (pl.LazyFrame({"a": [1, 2]}), r"collect\(\)"),
        (pl.col("a"), "Expr"),
    ],
)
def test_what_is_not_a_number(given, cause):
    refused(given, cause)
