"""NumPy's subclasses and unusual dtypes, and the protocols by which others offer an array."""

import pickle
import warnings
from decimal import Decimal

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._inputs import as_input
from inputs.checks import MSE, address, reads_as, refused

nan = np.nan


def test_a_plain_array_is_passed_on_as_it_is():
    for dtype in "?", "u1", ">i8", "f2", "g":
        array = np.ones(3, dtype)
        assert as_input("x", array) is array


def test_matrix():
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        matrix = np.matrix([[1.0], [2.0]])
    reads_as(matrix, [[1.0], [2.0]])
    assert MSE(matrix, [1, 4]) == 2
    assert type(MSE.value_and_grad([1, 4], matrix)[1]) is np.ndarray


def test_a_read_only_memory_map(tmp_path):
    clean = np.arange(12, dtype=np.float32).reshape(4, 3)
    np.save(tmp_path / "a.npy", clean)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    reads_as(mapped, clean)
    assert address(mapped) == mapped.ctypes.data


def test_a_field_of_packed_records():
    records = np.zeros(70, [("flag", "u1"), ("y", ">f8")])
    records["y"] = np.arange(70)
    reads_as(records.view(np.recarray).y, np.arange(70.0))


@pytest.mark.parametrize("dtype", ["?", "i2", "f2", "f4", "f8"])
def test_masked_arrays(dtype):
    masked = np.ma.array([[1, 0], [1, 1]], mask=[[0, 0], [1, 0]], dtype=dtype)
    assert MSE(masked, np.full((2, 2), 3), nan_policy="omit") == pytest.approx(17 / 3)
    assert address(masked) == masked.data.ctypes.data
    if masked.dtype.kind == "f":
        reads_as(masked, masked.filled(nan))
        reads_as(masked.T[::-1], masked.filled(nan).T[::-1])


def test_masked_arrays_with_nothing_masked():
    reads_as(np.ma.array([1.0, 2]), [1.0, 2])
    reads_as(np.ma.array([1.0, 2], mask=[0, 0]), [1.0, 2])


def test_what_lies_under_a_mask_is_never_read():
    counts = np.ma.array([1, -999, np.inf], mask=[0, 1, 1])
    assert fl.Poisson()(counts, [1, 1, 1], nan_policy="omit") == 1
    reads_as(np.ma.array([1, "n/a", None], mask=[0, 1, 1], dtype=object), [1, nan, nan])


def test_object_arrays_of_numbers():
    reads_as(np.array([[1, 2.5], [Decimal("0.1"), True]], dtype=object), [[1, 2.5], [0.1, 1]])
    reads_as(np.empty((0, 3), dtype=object), np.empty((0, 3)))
    rows = np.empty(2, dtype=object)
    rows[:] = np.array([1.0, 2]), [3, 4]
    reads_as(rows, [[1.0, 2], [3, 4]])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.ones(2, np.complex64), "complex"),
        (np.array(["1", "2"]), "text"),
        (np.array([b"1", b"2"]), "text"),
        (np.array(["1", "2"], dtype="T"), "text"),
        (np.array([1, "2"], dtype=object), "text"),
        (np.array([1, np.complex128(2)], dtype=object), "complex"),
        (np.zeros(2, "M8[D]"), "dates"),
        (np.zeros(2, "m8[s]"), "durations"),
        (np.zeros(2, "V2"), "raw bytes"),
        (np.zeros(2, [("a", "f2")]), "records"),
        (np.ma.array(np.zeros(2, "f4,f4"), mask=[(0, 1), (0, 0)]), "records"),
        (np.ma.array([1j, 2], mask=[1, 0]), "complex"),
        (np.empty(0, "U1"), "text"),
    ],
)
def test_other_dtypes_are_refused(given, cause):
    refused(given, cause)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn", "int4"])
def test_the_narrow_types_of_ml_dtypes(name):
    dtype = getattr(pytest.importorskip("ml_dtypes"), name)
    reads_as(np.array([1, 2, 6], dtype), np.float32([1, 2, 6]))


def test_every_bfloat16(isa):
    bits = np.arange(2**16, dtype=np.uint16)
    values = bits.view(pytest.importorskip("ml_dtypes").bfloat16)
    swapped = bits.byteswap().view(values.dtype.newbyteorder())
    clean = (bits.astype(np.uint32) << 16).view(np.float32)
    for given in values, swapped, np.repeat(values, 2)[::2]:
        assert address(given) == given.ctypes.data
        found = fl.MAE()(np.zeros(2**16, "f4"), given, reduction="none", nan_policy="propagate")
        np.testing.assert_array_equal(found, abs(clean), strict=True)
    reads_as(swapped[0x3F80:0x4000], clean[0x3F80:0x4000])


@pytest.mark.parametrize(
    "members", [["__array__"], ["__array_interface__"], ["__dlpack__", "__dlpack_device__"]]
)
def test_protocols(members):
    array = np.float32([1, 2, 3])
    forwarded = {
        name: (lambda self, *a, own=own, **k: own(*a, **k)) if callable(own) else own
        for name, own in ((name, getattr(array, name)) for name in members)
    }
    foreign = type("Foreign", (), forwarded)()
    reads_as(foreign, array)
    assert address(foreign) == array.ctypes.data


def test_a_converted_input_can_be_converted_again():
    torch = pytest.importorskip("torch")
    for given, clean in [
        (np.ma.array([1.0, 2], mask=[0, 1]), [1, nan]),
        (torch.tensor([1, 2], dtype=torch.bfloat16), np.float32([1, 2])),
    ]:
        reads_as(pickle.loads(pickle.dumps(as_input("x", given))), clean)


@pytest.mark.parametrize("form", ["csr_matrix", "coo_array"])
def test_sparse_matrices_are_refused(form):
    refused(getattr(pytest.importorskip("scipy.sparse"), form)(np.eye(2)), r"sparse.*toarray\(\)")


def test_dask_collections_are_refused():
    dask = pytest.importorskip("dask")
    array = pytest.importorskip("dask.array").ones(2)
    frame = pytest.importorskip("dask.dataframe").from_dict({"a": [1.0, 2]}, npartitions=1)
    for given in array, frame, frame["a"], dask.delayed(np.ones)(2), [array.sum(), 1]:
        refused(given, r"fusedloss\.dask")


def test_long_integers_round_as_numpy_rounds_them(isa):
    rng, ends = np.random.default_rng(0), np.iinfo(np.int64)
    whole = rng.integers(ends.min, ends.max, 5000) >> rng.integers(64, size=5000)
    whole[:6] = ends.min, ends.max, 0, -1, 2**53 + 1, -(2**53) - 3
    found = fl.MSE().value_and_grad(np.zeros(5000), whole, reduction="sum")[1]
    np.testing.assert_array_equal(found, 2 * whole.astype(np.float64))
