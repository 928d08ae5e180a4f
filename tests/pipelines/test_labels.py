"""Group labels, as users hold them."""

import datetime
import enum
import importlib.util
import itertools
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import MAE


def check(groups, labels, name="group"):
    """`groups` holds the list `labels`."""
    errors = np.arange(len(labels), dtype=float)
    rows = {}
    for label, error in zip(labels, errors, strict=True):
        rows.setdefault(label, []).append(error)
    got = fl.evaluate(MAE, np.zeros(len(labels)), errors, groups=groups)
    assert list(map(repr, got[name].tolist())) == list(map(repr, sorted(rows)))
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
        np.array([0.5, -np.nan, np.nan], np.float32),
        np.array([0, "NaT", "NaT"], "M8[D]"),
        np.array([0, "NaT", 0], "m8[ns]"),
        [datetime.date.max, np.datetime64("NaT", "D"), None],
        np.ma.array([1, 2, 3], mask=[0, 1, 1]),
        np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None)),
    ],
    ids=str,
)
def test_a_missing_label_is_named(groups):
    refuse(groups, fl.InputError, r"groups\[1\] is missing")
    refuse({"id": [1, 2, 3], "day": groups}, fl.InputError, r"groups\[1\] is missing.* for 'day'")


def test_what_is_no_label():
    refuse([1, 1, "1"], TypeError, r"groups\[0\] is 1 and groups\[2\] is '1'")
    refuse([{}, {}, {}], TypeError, "or a categorical")
    refuse([Decimal(1)] * 3, TypeError, r"groups\[0\] is Decimal")
    refuse([0.5, 2**53 + 1, 1], TypeError, r"groups\[1\] is 9007199254740993, beside floats")
    refuse(np.zeros(3, complex), TypeError, "complex128")
    refuse(np.ma.zeros(3, "i4,i4"), TypeError, "or a categorical")
    refuse([np.zeros((3, 2)), np.zeros((3, 3))], TypeError, "or a categorical")
    refuse([[1, 2, 3], [1, 2, 3]], ValueError, "several keys must come as a frame or a mapping")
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
    check(pa.table({"store": NUMBERS}), NUMBERS, "store")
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


@pytest.mark.parametrize("code", ["f2", "f4", ">f8", np.longdouble, object])
def test_floats(code):
    check(np.array([0.5, 0.0, np.inf, -0.0, -2.0], code), [0.5, 0.0, np.inf, 0.0, -2.0])
    check(np.array([2.0, -0.0, 2.0], code), [2, 0, 2])


def test_floats_too_large_to_stand_for_integers():
    for holder in (list, np.array):
        check(holder([1.0, 2.0**60]), [1.0, 2.0**60])


def in_every_library(values):
    """A NumPy array of times or floats, as the libraries would hold it."""
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    arrow = pa.array(values)
    yield from (values, values.astype(values.dtype.newbyteorder()), values.repeat(2)[::2])
    yield from (list(values), pd.Series(values), pd.Index(values), pd.Categorical(values))
    yield from (pd.Series(values).tolist(), pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)))
    yield from (arrow, arrow.dictionary_encode(), pa.chunked_array([arrow[:1], arrow[1:]]))
    polars = pl.from_arrow(arrow)
    yield from (polars, pl.concat([polars[:1], polars[1:]], rechunk=False))


def labels_of(*batches):
    """The labels of an accumulator that has had these batches."""
    accumulator = fl.Accumulator(MAE)
    for groups in batches:
        accumulator.update(np.zeros(len(groups)), np.ones(len(groups)), groups=groups)
    return accumulator.result()["group"]


DAYS = np.array(["2020-02-29", "1969-12-31", "2020-02-29"], "M8[D]")


def test_a_date_is_one_group_whatever_its_library_or_unit():
    pa = pytest.importorskip("pyarrow")
    batches = [DAYS.tolist(), DAYS.astype("M8[us]").tolist(), pa.array(DAYS).cast(pa.date64())]
    batches += [DAYS.astype(f"M8[{unit}]") for unit in ("h", "m", "12h", "250ms")]
    for unit in ("D", "s", "ms", "us", "ns"):
        batches += in_every_library(DAYS.astype(f"M8[{unit}]"))
    for some in [*([batch] for batch in batches), batches]:
        labels = labels_of(*some)
        assert labels.dtype.kind == "M"
        assert np.array_equal(labels, DAYS[1:])


def test_dates_stay_dates():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    for groups in (DAYS, DAYS.tolist(), pl.Series(DAYS), pa.array(DAYS).cast(pa.date64())):
        check(groups, DAYS.tolist())
    check(DAYS.astype("M8[M]"), [day.replace(day=1) for day in DAYS.tolist()])
    midnight, noon = (datetime.datetime(2020, 2, 29, hour) for hour in (0, 12))
    check([noon, midnight.date(), np.datetime64(midnight), midnight], [noon] + [midnight] * 3)


@pytest.mark.parametrize("code", ["M8[ns]", "m8[ns]", "m8[us]", "f8"])
def test_neighbouring_labels_stay_apart_in_every_library(code):
    values = np.array([2**60 + 1, 2**60, -1 - 2**52, 2**60 + 1]).view(code)
    for groups in in_every_library(values):
        np.testing.assert_array_equal(labels_of(groups), np.unique(values), strict=True)


def test_missing_times_in_every_library():
    for groups in in_every_library(np.array([0, "NaT", 0], "M8[us]")):
        refuse(groups, fl.InputError, r"groups\[1\] is missing")


def test_times_that_no_unit_holds_are_refused():
    refuse(np.array([0, 1, 2], "M8[ps]"), ValueError, "whole nanoseconds")
    refuse(np.array([0, 1, 2], "m8[M]"), ValueError, "can't be counted in days or seconds")
    refuse(np.array([0, 1, 2**62], "M8[s]"), ValueError, "64 bits can't count")
    refuse(np.array([0, 1, 2**62], "M8[Y]"), ValueError, "can't be counted")
    refuse([datetime.date.max, np.datetime64(1, "ns"), datetime.date.min], ValueError, "64 bits")
    assert labels_of(np.array([3000], "m8[ps]")) == np.timedelta64(3, "ns")
    longest = [datetime.timedelta(days=999_999_999)]
    check(longest, longest)


# The clocks go back between these, so both are 02:30 in Paris.
INSTANTS = np.array(["2020-10-25T01:30", "2020-10-25T00:30", "2020-10-25T01:30"], "M8[us]")


def test_zoned_times_keep_their_zone():
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    series = pd.Series(INSTANTS).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    objects = [
        t.replace(tzinfo=datetime.UTC).astimezone(ZoneInfo("Europe/Paris"))
        for t in INSTANTS.tolist()
    ]
    batches = [series, pd.Index(series), series.astype("category"), series.tolist(), objects]
    batches += [series.dt.as_unit("s"), series.dt.tz_convert("dateutil/Europe/Paris")]
    batches += [pl.from_pandas(series), pa.array(series), pa.array(series).dictionary_encode()]
    for some in [*([batch] for batch in batches), batches]:
        labels = labels_of(*some)
        assert [(type(t), t.tzinfo, t.isoformat()) for t in labels] == [
            (datetime.datetime, ZoneInfo("Europe/Paris"), f"2020-10-25T02:30:00+0{hours}:00")
            for hours in (2, 1)
        ]


def test_offsets_as_zones():
    pa = pytest.importorskip("pyarrow")
    column = pa.array(INSTANTS).cast(pa.timestamp("ms", "-03:30"))
    assert labels_of(column)[0].isoformat() == "2020-10-24T21:00:00-03:30"
    texts = ["2020-01-01T12:00+01:00", "2020-07-01T12:00+02:00"]
    labels = labels_of(list(map(datetime.datetime.fromisoformat, texts)))
    assert [t.isoformat() for t in labels] == [
        "2020-01-01T11:00:00+00:00",
        "2020-07-01T10:00:00+00:00",
    ]


def test_zoned_times_keep_their_nanoseconds_or_are_refused(monkeypatch):
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    column = pa.array([2, 1, 2], pa.timestamp("ns", "Asia/Tokyo"))
    assert labels_of(column).tolist() == [pd.Timestamp(n, tz="Asia/Tokyo") for n in (1, 2)]
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    refuse(column, ValueError, "lack nanoseconds")


def test_zoned_times_that_are_refused():
    pa = pytest.importorskip("pyarrow")
    refuse(pa.array([0, 1, 10**12], pa.timestamp("s", "UTC")), ValueError, "and 9999-12-30")
    refuse(pa.array([0, 1, 2], pa.timestamp("s", "Europe/Atlantis")), ValueError, "Atlantis")
    naive = datetime.datetime(2020, 1, 1)
    refuse([naive, naive, naive.replace(tzinfo=datetime.UTC)], TypeError, "of one type")


def test_categories_of_other_types():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    months = pd.PeriodIndex(["2020-02", "2020-01", "2020-02"], freq="M")
    refuse(months, TypeError, "or a categorical")
    check(pd.Categorical(months), months.tolist())
    pairs = [(2, "a"), (1, "b"), (2, "a")]
    check(pd.Series(pairs).astype("category"), pairs)
    prices = [Decimal("2.5"), Decimal("1.5"), Decimal("2.5")]
    check(pa.array(prices).dictionary_encode(), prices)
    midnight = datetime.datetime(2020, 1, 1)
    both = pd.Index([midnight.date(), midnight], dtype=object)
    check(pd.Categorical.from_codes([0, 1], both), [midnight] * 2)
    refuse(
        pd.Categorical([1j, 2j, 1j], pd.Index([1j, 2j], dtype=object)), TypeError, "need an order"
    )
    refuse(pa.array([1, 2, 3], pa.time64("ns")).dictionary_encode(), ValueError, "lose data")
    mixed = pd.Categorical.from_codes([1, 1, 0], [1, "a"])
    refuse(mixed, TypeError, r"groups\[2\] is 1 and groups\[0\] is 'a'")


def test_bytes_from_polars_and_arrow():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    labels = [b"\xff" * 20, b"\0" * 20, b"\xff" * 20]
    check(pl.Series(labels), labels)
    for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(20)):
        check(pa.array(labels, kind), labels)


def test_malformed_arrow_columns_are_refused():
    pa = pytest.importorskip("pyarrow")

    def column(kind, numbers, text):
        numbers = np.array(numbers, np.int32)
        buffers = [None, pa.py_buffer(numbers), pa.py_buffer(text)]
        return pa.Array.from_buffers(kind, 3, buffers)

    refuse(column(pa.string(), [0, 99, 2, 3], b"abc"), ValueError, "groups: .* is malformed")
    refuse(column(pa.string(), [0, 1, 2, 3], b"a\xffc"), ValueError, "groups: 'utf-8' codec")
    indices = pa.DictionaryArray.from_arrays([0, 5, 0], ["a"], safe=False)
    refuse(indices, ValueError, "is malformed")
    if int(pa.__version__.partition(".")[0]) >= 20:  # Older releases can't build views.
        for view in ([13, 0, 1, 0], [13, 0, 0, 8], [-1, 0, 0, 0]):
            refuse(column(pa.string_view(), view * 3, b"a" * 20), ValueError, "is malformed")


TABLE = {"store": ["b", "a", "b", "b"], "day": DAYS[[0, 0, 1, 0]], "open": [True] * 4}


def tables():
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    frame = pd.DataFrame(TABLE)
    yield from (TABLE, frame, pl.DataFrame(TABLE), pa.table(TABLE), pa.record_batch(TABLE))
    yield pd.MultiIndex.from_frame(frame)
    yield pd.MultiIndex.from_frame(frame.astype("category"))
    yield {"store": pl.Series(TABLE["store"]), "day": frame["day"], "open": pa.array([True] * 4)}


def test_several_keys_in_every_form():
    for groups in tables():
        got = fl.evaluate(MAE, np.zeros(4), [1, 2, 3, 7], groups=groups)
        assert list(got) == ["store", "day", "open", "mae"]
        assert got["store"].tolist() == ["a", "b", "b"]
        assert np.array_equal(got["day"], DAYS[:3])
        assert got["mae"].tolist() == [2, 3, 4]


def test_the_levels_of_a_multi_index():
    pd = pytest.importorskip("pandas")
    index = pd.MultiIndex.from_product([["b", "a", "unused"], [2, 1]], names=["store", None])
    got = fl.evaluate(MAE, np.zeros(3), [1, 2, 3], groups=index[:3])
    assert {name: column.tolist() for name, column in got.items()} == {
        "store": ["a", "b", "b"],
        "level_1": [2, 1, 2],
        "mae": [3, 2, 1],
    }
    for levels, codes in ([1.0], [0, -1, 0]), ([1.0, np.nan], [0, 1, 0]):
        holed = pd.MultiIndex([levels, ["a"]], [codes, [0] * 3], names=["x", "y"])
        refuse(holed, fl.InputError, r"groups\[1\] is missing.* for 'x'")


def test_keys_that_make_no_table():
    pd = pytest.importorskip("pandas")
    column = pd.Series([1, 2, 3])
    refuse({}, ValueError, "has no keys")
    refuse({"a": [1, 2, 3], "b": [1, 2]}, ValueError, r"\['a'\] has 3 labels and .*\['b'\] has 2")
    refuse({"a": [1, 2, 3], "b": "north"}, ValueError, r"groups\['b'\] has shape \(\)")
    refuse({"a": column, "b": column[::-1]}, ValueError, "have different indexes")
    refuse(pd.concat([column, column], axis=1), TypeError, "a key called 0")
    refuse(pd.concat([column, column], axis=1, keys=["a", "a"]), ValueError, "two keys called 'a'")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_result_of_times_is_a_frame(library):
    frame_of = pytest.importorskip(library).DataFrame
    for kind, unit in itertools.product("Mm", ["D", "h", "s", "ns"]):
        times = np.array([2, 1], f"{kind}8[{unit}]")
        frame = frame_of(fl.evaluate(MAE, np.zeros(2), np.ones(2), groups=times))
        assert np.array_equal(frame["group"].to_numpy(), times[::-1])
