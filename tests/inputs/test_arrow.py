import datetime
from decimal import Decimal

import numpy as np
import pytest

import fusedloss as fl
from inputs.checks import address, reads_as, refused

pa = pytest.importorskip("pyarrow")
nan = np.nan


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "f8"])
def test_slices_and_chunks(dtype):
    random = np.random.default_rng(0)
    values, mask = random.integers(0, 3, 40).astype(dtype), random.random(40) < 0.3
    for array, clean in [
        (pa.array(values), values),
        (pa.array(values, mask=mask), np.ma.array(values, mask=mask)),
    ]:
        for start, stop in (0, 40), (3, 8), (8, 16), (13, 39), (5, 5):
            reads_as(array[start:stop], clean[start:stop])
        chunks = pa.chunked_array([array[:3], array[3:3], array[3:21], array[21:]])
        reads_as(chunks, clean)
        reads_as(chunks[11:], clean[11:])


def test_one_chunk_is_a_view_even_with_nulls():
    values = np.arange(20.0)
    for array in pa.array(values), pa.array(values, mask=values == 12):
        for given in array[9:], pa.chunked_array([array])[9:], pa.table({"y": array})[9:]:
            assert address(given) == values[9:].ctypes.data


def test_no_values():
    reads_as(pa.chunked_array([], pa.float32()), np.float32([]))
    reads_as(pa.nulls(2), [nan, nan])
    reads_as(pa.nulls(2, pa.float64()), [nan, nan])


def test_decimals_are_correctly_rounded():
    digits = np.random.default_rng(0).integers(0, 10**18, 500)
    numbers = [Decimal(int(each)).scaleb(-17) for each in digits]
    for kind in pa.decimal128(20, 17), pa.decimal256(50, 30):
        reads_as(pa.array([*numbers, None], kind), [*map(float, numbers), nan])


def test_dictionaries():
    encoded = pa.array([30, None, 10, 30]).dictionary_encode()
    reads_as(pa.chunked_array([encoded, pa.array([7]).dictionary_encode()]), [30, nan, 10, 30, 7])
    reads_as(pa.array([30, None]).dictionary_encode(null_encoding="encode"), [30, nan])


@pytest.mark.parametrize(
    "kind",
    [pa.list_(pa.float64(), 2), pa.list_(pa.float64()), pa.large_list(pa.float64())],
    ids=str,
)
def test_a_column_of_rows(kind):
    rows = pa.array([[0, 0], [1, 2], None, [None, 4]], kind)
    reads_as(rows[:2], [[0.0, 0], [1, 2]])
    reads_as(rows[1:], [[1, 2], [nan, nan], [nan, 4]])
    reads_as(pa.chunked_array([rows[2:3], rows[1:2]]), [[nan, nan], [1, 2]])


def test_ragged_rows():
    refused(pa.array([[1], [2, 3]]), "is ragged", ValueError)


@pytest.mark.parametrize("holder", [pa.table, pa.record_batch])
def test_tables(holder):
    table = holder({"a": [0, 1, None], "b": np.float32([0, 2, 3]), "c": [True, False, True]})
    reads_as(table[1:], [[1, 2, 0], [nan, 3, 1]])


def test_scalars():
    assert fl.LaplaceNLL()([0], [1], pa.scalar(0.5)) == 2
    reads_as(list(pa.array([1.0, None])), [1, nan])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (pa.array(["1", "2"]), "string"),
        (pa.array(["1", "2"]).dictionary_encode(), "string"),
        (pa.chunked_array([], pa.string()), "string"),
        (pa.array([datetime.date(2020, 1, 1)] * 2), "date"),
        (pa.array([1, 2], pa.duration("s")), "duration"),
        (pa.array([{"a": 1}] * 2), "struct"),
        (pa.table({"a": [1, 2], "store": ["1", "2"]}), r"\['store'\].*string"),
    ],
)
def test_what_is_not_a_number(given, cause):
    refused(given, cause)
