from decimal import Decimal

import numpy as np
import pytest

from inputs.checks import MSE, address, reads_as, refused

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
nan = np.nan

NULLABLE = ["boolean", "Int8", "UInt64", "Float32", "Float64"]
ARROW = ["bool[pyarrow]", "int16[pyarrow]", "float32[pyarrow]", "float64[pyarrow]"]


def numpy_dtype(name):
    return pd.api.types.pandas_dtype(name).numpy_dtype


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8"])
def test_plain_columns_are_views(dtype):
    clean = np.array([1, 0, 1, 1], dtype)
    series = pd.Series(clean, index=list("dcba"), copy=False)
    reads_as(series, clean)
    reads_as(series.array, clean)
    reads_as(series.iloc[::-2], clean[::-2])
    assert address(series) == address(series.array) == clean.ctypes.data


@pytest.mark.parametrize("dtype", NULLABLE + ARROW)
@pytest.mark.parametrize("holder", [pd.Series, pd.Index, pd.array])
def test_nullable_columns(dtype, holder):
    full = np.array([1, 0, 1], numpy_dtype(dtype))
    reads_as(holder(full.tolist(), dtype=dtype), full)
    with_null = holder([*full.tolist(), None, *full.tolist()], dtype=dtype)
    reads_as(with_null[2:], np.ma.array([1, 0, 1, 0, 1], full.dtype, mask=[0, 1, 0, 0, 0]))


def test_nullable_columns_are_views():
    values = np.arange(4.0)
    masked = pd.arrays.FloatingArray(values, values == 2)
    arrow = pd.arrays.ArrowExtensionArray(pa.array(values, mask=values == 2))
    for column in masked, arrow:
        assert address(pd.Series(column, copy=False)) == values.ctypes.data


def test_nan_beside_null():
    column = pd.arrays.FloatingArray(np.array([1, nan, 3]), np.array([False, False, True]))
    reads_as(pd.Series(column), [1, nan, nan])


def test_indexes():
    reads_as(pd.RangeIndex(1, 7, 2), [1, 3, 5])
    reads_as(pd.Index([0.5, nan]), [0.5, nan])
    reads_as(pd.CategoricalIndex([7, 5, 7]), [7, 5, 7])


def test_categories_are_read_not_their_codes():
    reads_as(pd.Series([30, 10, 30], dtype="category"), [30, 10, 30])
    reads_as(pd.Series([30, None, 10], dtype="category"), [30, nan, 10])
    reads_as(pd.Series([30, None, 10], dtype="Int64").astype("category"), [30, nan, 10])
    reads_as(pd.Series([None, None], dtype="category"), [nan, nan])
    reads_as(pd.Series(np.float32([2.5, nan])).astype("category"), np.float32([2.5, nan]))


def test_sparse_columns():
    for clean in np.float32([0, nan, 2]), np.array([0, 0, 2]):
        for fill in 0, nan:
            reads_as(pd.Series(pd.arrays.SparseArray(clean, fill_value=fill)), clean)


def test_in_a_column_of_objects_what_pandas_calls_null_is_missing():
    column = pd.Series([Decimal("0.1"), None, pd.NA, nan, 2], dtype=object)
    reads_as(column, [0.1, nan, nan, nan, 2])


def test_nulls_that_left_their_column():
    reads_as(pd.Series([1, None], dtype="Int64").tolist(), [1, nan])
    reads_as(np.array([[1, pd.NA]], dtype=object), [[1, nan]])


def test_a_column_of_rows():
    reads_as(pd.Series([np.array([1.0, 2]), np.array([3.0, 4])]), [[1.0, 2], [3, 4]])


def test_a_frame_of_one_dtype_is_a_view():
    clean = np.arange(6, dtype=np.float32).reshape(3, 2)
    frame = pd.DataFrame(clean, copy=False)
    reads_as(frame, clean)
    assert address(frame) == clean.ctypes.data


def test_mixed_frames_lose_nothing():
    frame = pd.DataFrame({"a": [True, False], "b": np.float32([0.5, 2]), "c": [-(2**24) - 1, 3]})
    reads_as(frame, [[1, 0.5, -(2**24) - 1], [0, 2, 3]])
    reads_as(frame[["a", "b"]], np.float32([[1, 0.5], [0, 2]]))


def test_frames_with_nulls():
    frame = pd.DataFrame(
        {
            "a": pd.array([1, None], "Int64"),
            "b": pd.array([None, 2], "float32[pyarrow]"),
            "c": pd.Categorical([5, 6]),
            "d": [0.5, 1.5],
        }
    )
    reads_as(frame.set_axis(list("abaa"), axis=1), [[1, nan, 5, 0.5], [nan, 2, 6, 1.5]])


def test_empty_frames():
    reads_as(pd.DataFrame(index=range(2)), np.empty((2, 0)))
    reads_as(pd.DataFrame(columns=["a", "b"]), np.empty((0, 2)))


def test_a_frame_of_one_column_pairs_with_a_series():
    assert MSE(pd.DataFrame({"y": [1, 2]}), pd.Series([1, 4])) == 2


def test_subclasses():
    class Column(pd.Series):
        pass

    reads_as(Column([1, None], dtype="Int64"), [1, nan])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (pd.Series(["1", "2"]), "text"),
        (pd.Series(["1", "2"], dtype=object), "text"),
        (pd.Series(["1", None], dtype="string"), "text"),
        (pd.Series(["1", "2"], dtype=pd.ArrowDtype(pa.string())), "string"),
        (pd.Series(["1", "2"], dtype="category"), "text"),
        (pd.Series([1j, 2]), "complex"),
        (pd.Series(pd.date_range("2020", periods=2)), "dates"),
        (pd.date_range("2020", periods=2, tz="UTC"), "dates"),
        (pd.Series(pd.to_timedelta([1, None])), "durations"),
        (pd.Series(pd.period_range("2020", periods=2, freq="D")), "Period"),
        (pd.cut(pd.Series([1, 2]), 2), "Interval"),
        (pd.MultiIndex.from_tuples([(1, 2), (3, 4)]), "MultiIndex"),
        (pd.DataFrame({"a": [1, 2], "store": ["1", "2"]}), r"\['store'\].*text"),
        (pd.Timestamp("2020"), "Timestamp"),
    ],
)
def test_what_is_not_a_number(given, cause):
    refused(given, cause)
