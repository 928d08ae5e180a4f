"""Group labels, as users hold them."""

import datetime
import enum

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import MAE


def check(groups, labels):
    """`groups` holds the list `labels`."""
    errors = np.arange(len(labels), dtype=float)
    rows = {}
    for label, error in zip(labels, errors, strict=True):
        rows.setdefault(label, []).append(error)
    got = fl.evaluate(MAE, np.zeros(len(labels)), errors, groups=groups)
    assert list(map(repr, got["group"].tolist())) == list(map(repr, sorted(rows)))
    assert got["mae"].tolist() == [sum(rows[label]) / len(rows[label]) for label in sorted(rows)]


def refuse(groups, error, message):
    with pytest.raises(error, match=message):
        fl.evaluate(MAE, np.zeros(3), np.ones(3), groups=groups)


@pytest.mark.parametrize("code", ["i1", "u1", "i2", ">u2", "i4", "u4", "i8", ">i8", "u8"])
def test_integers_to_the_ends_of_their_range(code):
    low, high = np.iinfo(code).min, np.iinfo(code).max
    for labels in ([high, low, high - 1, 0, high], [high, high - 1] * 9, [low + 1, low] * 9):
        check(np.array(labels, code), labels)


@pytest.mark.parametrize("middle", [0, -5, 2**53 - 3, 2**53, -(2**53), 2**62])
def test_neighbouring_integers_stay_apart(middle):
    labels = [middle + i % 5 - 2 for i in range(100)]
    check(np.array(labels), labels)


@pytest.mark.parametrize("rare", [-40, 55, 2**63 - 1, -(2**63)])
def test_a_rare_label_far_from_the_rest(rare):
    labels = [i % 10 for i in range(20_000)]
    labels[12_346] = rare
    check(np.array(labels), labels)


@pytest.mark.parametrize("count", [2, 700, 40_000])
@pytest.mark.parametrize("code", ["i8", "U20", "S20", "O"])
def test_many_sparse_labels(count, code):
    rng = np.random.default_rng(0)
    groups = rng.choice(rng.integers(-(2**62), 2**62, count), 160_000).astype(code)[::-2]
    check(groups, groups.tolist())


@pytest.mark.parametrize("width", [*range(1, 19), 33])
@pytest.mark.parametrize("kind", "SU")
def test_strings_that_differ_in_one_place(kind, width):
    texts = ["a" * i + "b" + "a" * (width - i - 1) for i in range(width)] + ["a" * width, ""]
    groups = np.array(texts * 3, kind)
    check(groups, groups.tolist())


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "01", "1.0", "10", "2", "1", "nan", "None"],
        ["a", "a ", "a\0", "A", "", "é", "東京", "a"],
        [2**70, -1, 2**70 + 1, -1],
        [2**63, -1, 2**63 + 1],
        [True, False, True],
        [b"\xff", b"a\0", b"a"],
    ],
    ids=repr,
)
def test_lists_and_object_arrays(labels):
    check(labels, labels)
    check(np.array(labels, object), labels)


def test_other_forms():
    colour = enum.StrEnum("Colour", ["red", "blue"])
    check([colour.red, "red", np.str_("blue")], ["red", "red", "blue"])
    check([np.int8(3), 3.0, 4], [3, 3, 4])
    check(np.array([0.0, -0.0, -3.0], np.float32), [0, 0, -3])
    check(np.array([True, False, True]), [True, False, True])
    check(np.array([[4], [2], [4]]), [4, 2, 4])
    check(np.ma.array([4, 2, 4]), [4, 2, 4])
    check(np.array(["b", "a", "b"], np.dtypes.StringDType()), ["b", "a", "b"])
    check(range(3), [0, 1, 2])


@pytest.mark.parametrize(
    "groups",
    [
        ["a", None, None],
        ["a", float("nan"), None],
        np.array([0.5, np.nan, np.nan]),
        np.ma.array([1, 2, 3], mask=[0, 1, 1]),
        np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None)),
    ],
    ids=str,
)
def test_a_missing_label_is_named(groups):
    refuse(groups, ValueError, r"groups\[1\] is missing")


def test_what_is_no_label():
    refuse(np.array([1, 1.5, 2]), TypeError, r"groups\[1\] is 1.5")
    refuse(np.array([1, np.inf, 2]), TypeError, r"groups\[1\] is inf")
    refuse(np.array([1, 2**25, 2], np.float32), TypeError, "small enough to be exact")
    refuse([1, 1, 2.5], TypeError, r"groups\[2\] is 2.5")
    refuse([1, 1, "1"], TypeError, r"groups\[0\] is 1 and groups\[2\] is '1'")
    refuse([{}, {}, {}], TypeError, "integers, strings or a categorical")
    refuse(np.zeros(3, "M8[D]"), TypeError, "datetime64")
    refuse("store", ValueError, "one label a row")
    refuse(np.zeros((3, 2), int), ValueError, "one label a row")


WORDS, NUMBERS = ["b", "a", "b", "c", "a"], [2**60 + 1, -7, 2**60, -7, 2**60]


def test_pandas():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    unused = pd.CategoricalDtype(["z", "c", "b", "a"], ordered=True)
    encoded = pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
    for dtype in ("str", "string[python]", "string[pyarrow]", object, "category", unused, encoded):
        column = pd.Series(WORDS, dtype=dtype)
        for groups in (column, column.array, pd.Index(column), column.to_frame()):
            check(groups, WORDS)
        check(column[:0], [])
        refuse(pd.Series(["a", None, "b"], dtype=dtype), ValueError, r"groups\[1\] is missing")
    for dtype in ("int64", "Int64", "int64[pyarrow]", "category"):
        check(pd.Series(NUMBERS, dtype=dtype), NUMBERS)
    for dtype in ("Int64", "int64[pyarrow]", object):
        refuse(pd.Series([1, pd.NA, 2], dtype=dtype), ValueError, r"groups\[1\] is missing")
    for groups in (pd.cut([9, 1, 11, 2], [0, 5, 10, 20]), pd.Categorical([0.5, 2.0, 0.5])):
        check(groups, groups.tolist())


def test_the_index_of_groups_must_match():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"y": [1.0, 2.0], "store": ["a", "b"]})
    with pytest.raises(ValueError, match="y_true and groups have different indexes"):
        fl.evaluate(MAE, frame.y, [1, 2], groups=frame.store[::-1])


def test_polars():
    pl = pytest.importorskip("polars")
    for dtype in (pl.String, pl.Categorical, pl.Enum(["z", "c", "b", "a"])):
        column = pl.Series(WORDS, dtype=dtype)
        check(column, WORDS)
        check(column[:0], [])
        check(pl.concat([column[3:], column], rechunk=False).to_frame(), WORDS[3:] + WORDS)
        refuse(pl.Series(["a", None, "b"], dtype=dtype), ValueError, r"groups\[1\] is missing")
    check(pl.Series(NUMBERS), NUMBERS)
    if hasattr(pl, "Int128"):
        check(pl.Series([2**100, 1, 2**100], dtype=pl.Int128), [2**100, 1, 2**100])
    refuse(pl.Series([1, None, 2]), ValueError, r"groups\[1\] is missing")


def test_arrow():
    pa = pytest.importorskip("pyarrow")
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        parts = [pa.array(words, kind) for words in (WORDS[:2], [], WORDS[2:], [])]
        check(pa.array(WORDS, kind)[1:], WORDS[1:])
        check(pa.chunked_array(parts), WORDS)
        check(pa.chunked_array([part.dictionary_encode() for part in parts]), WORDS)
        check(pa.chunked_array([], kind), [])
        refuse(pa.array(["a", None, "b"], kind).dictionary_encode(), ValueError, "is missing")
        refuse(pa.array(["a", None, "b"], kind), ValueError, r"groups\[1\] is missing")
    check(pa.table({"store": NUMBERS}), NUMBERS)
    days = [datetime.date(2020, 1, day) for day in (9, 2, 9)]
    check(pa.array(days).dictionary_encode(), days)


def test_unusual_arrow_dictionaries():
    pa = pytest.importorskip("pyarrow")
    encoded = pa.DictionaryArray.from_arrays
    check(encoded([0, 1, 2], ["a", "b", "a"]), ["a", "b", "a"])
    check(encoded([0, 2, 2], ["a", None, "b"]), ["a", "b", "b"])
    refuse(encoded([0, 1, 2], ["a", None, "b"]), ValueError, r"groups\[1\] is missing")
    words, narrow = list(map(str, range(200))), np.arange(100, dtype=np.int8)
    check(pa.chunked_array([encoded(narrow, words[:100]), encoded(narrow, words[100:])]), words)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("groups", [WORDS, NUMBERS], ids=["words", "numbers"])
def test_the_result_is_a_frame(library, groups):
    result = fl.evaluate(MAE, np.zeros(5), np.ones(5), groups=groups)
    frame = pytest.importorskip(library).DataFrame(result)
    assert list(frame.columns) == ["group", "mae"]
    assert frame["group"].to_list() == sorted(set(groups))
    assert str(frame["group"].dtype).lower() in ("str", "string", "object", "int64")
