"""Numbering, sorting, comparing and storing the keys."""

import datetime as dt
import itertools
import json
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import fusedloss as fl
from fusedloss._pipelines._keys import Keys, common_types, read_groups, read_keys, write_keys

PARIS = ZoneInfo("Europe/Paris")


def keys_of(groups):
    return read_groups(groups).numbered()[1]


def rows_of(keys):
    return list(zip(*(column.tolist() for column in keys.columns().values()), strict=True))


def check(groups, *columns):
    """`groups` is numbered as Python would sort the rows of these lists."""
    codes, keys = read_groups(groups).numbered()
    rows = list(zip(*columns, strict=True))
    distinct = sorted(set(rows))
    assert rows_of(keys) == distinct
    assert [distinct[code] for code in codes.tolist()] == rows
    backwards = Keys(keys.names, keys.take(np.arange(len(keys))[::-1]).labels)
    assert backwards.order().tolist() == list(range(len(keys)))[::-1]


def random_texts(count, alphabet, longest, seed=0):
    rng = np.random.default_rng(seed)
    letters = "".join(alphabet[i] for i in rng.integers(len(alphabet), size=count * longest))
    lengths = rng.integers(longest + 1, size=count)
    return [letters[i * longest : i * longest + length] for i, length in enumerate(lengths)]


def holders_of(texts):
    yield np.array(texts, object)
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    yield pl.Series(texts)
    cuts = [0, 1, 1, 700, len(texts) // 2 + 700, len(texts) + 700]
    for kind in (pa.string(), pa.large_string(), pa.string_view()):
        whole = pa.array(["cut off", *texts], kind)
        yield pa.chunked_array([whole[1 + a : 1 + b] for a, b in itertools.pairwise(cuts)])


@pytest.mark.parametrize(
    "alphabet", ["ab", "\0a", "0123456789", "aé", "a\xe9\u0100\uffff\U0001f600"], ids=ascii
)
@pytest.mark.parametrize("longest", [3, 18, 70])
def test_texts_sort_as_in_python(alphabet, longest):
    texts = random_texts(3000, alphabet, longest)
    texts += ["a long start that they all share " + text for text in texts[:500]] + texts[::3]
    for groups in holders_of(texts):
        check(groups, texts)
    fixed = np.array(texts)
    check(fixed.astype(fixed.dtype.newbyteorder()), fixed.tolist())
    encoded = [text.encode() for text in texts]
    check(encoded, encoded)


def test_texts_that_differ_in_one_place_stay_apart():
    texts = ["a" * i + "b" + "a" * (n - i - 1) for n in range(1, 70) for i in range(n)]
    texts += ["a" * n for n in range(70)]
    for groups in holders_of(texts * 2):
        check(groups, texts * 2)


def test_texts_with_equal_bytes_in_memory_stay_apart():
    texts = ["\x00\x01", "\u0100", "\x00\x00\x01\x00", "\U00010000", "\ud800", "\udfff\ud800"]
    check(texts, texts)


@pytest.mark.parametrize("run", [1, 2, 4, 100, 5000])
def test_runs_of_equal_labels(run):
    rng = np.random.default_rng(run)
    count = 20_000 // run
    numbers = rng.integers(300, size=count).repeat(rng.integers(1, 2 * run, count)) ** 5
    check(numbers, numbers.tolist())
    texts = [f"series {number:020}" for number in numbers.tolist()]
    for groups in holders_of(texts):
        check(groups, texts)


@pytest.mark.parametrize("order", ["rising", "falling", "twice", "scattered at the end"])
@pytest.mark.parametrize("alphabet", ["a\0é", "a\u0100\u0201\xff"], ids=ascii)
def test_runs_that_cross_the_threads_shares(order, alphabet):
    distinct = sorted(set(random_texts(3000, alphabet, 16)))
    places = np.sort(np.random.default_rng(0).integers(len(distinct), size=70_000))
    if order == "scattered at the end":
        np.random.default_rng(0).shuffle(places[60_000:])
    places = {"falling": places[::-1], "twice": np.tile(places[::2], 2)}.get(order, places)
    texts = [distinct[place] for place in places]
    check(places**3, (places**3).tolist())
    check({"a": places // 9, "b": places % 9}, (places // 9).tolist(), (places % 9).tolist())
    for groups in holders_of(texts):
        check(groups, texts)


@pytest.mark.parametrize("step", [1, 2, 7, 86_400 * 10**9, 2**52])
@pytest.mark.parametrize("stray", [0, 1, -(10**6), 2**62])
def test_evenly_spaced_labels_with_a_stray_one(step, stray):
    numbers = np.random.default_rng(0).choice(np.r_[-700:0, 300:700], 40_000) * step
    numbers[23_456] += stray
    codes, keys = read_groups(numbers).numbered()
    distinct, places = np.unique(numbers, return_inverse=True)
    assert np.array_equal(keys.columns()["group"], distinct)
    assert np.array_equal(codes, places)


@pytest.mark.parametrize("code", ["i8", "u8"])
def test_evenly_spaced_labels_at_the_ends_of_the_range(code):
    low, high = np.iinfo(code).min, np.iinfo(code).max
    for labels in (range(low, low + 600, 3), range(high, high - 600, -3), [low, high]):
        check(np.array(labels, code), labels)


def test_floats_sort_by_value():
    floats = [0.5, -0.0, 0.0, -np.inf, np.inf, 5e-324, -5e-324, -1e308, 1e308, -0.5, 0.5]
    check(np.array(floats), floats)
    assert not np.signbit(keys_of([-0.0, 0.5]).columns()["group"]).any()


@pytest.mark.parametrize(
    "counts", [(3, 4), (1, 50, 1), (5000, 5000), (900, 2, 900, 900, 900, 900, 900, 900)], ids=str
)
def test_several_keys_sort_by_the_first_and_then_the_next(counts):
    rng = np.random.default_rng(0)
    columns = [np.tile(rng.integers(count, size=3000), 2) for count in counts]
    columns[0] = columns[0].astype(str)
    check({f"key {i}": each for i, each in enumerate(columns)}, *(c.tolist() for c in columns))


@pytest.mark.parametrize("kind", ["text", "sparse", "close"])
def test_many_labels_get_the_same_codes_from_any_number_of_threads(kind):
    numbers = np.random.default_rng(0).integers(150_000, size=400_000)
    groups = {"text": (numbers + 10**17).astype("S18"), "sparse": numbers**3, "close": numbers}[
        kind
    ]
    expected, before = np.unique(numbers, return_inverse=True)[1], fl.get_num_threads()
    try:
        for threads in (1, 2, 5):
            fl.set_num_threads(threads)
            assert np.array_equal(read_groups(groups).numbered()[0], expected)
    finally:
        fl.set_num_threads(before)


def test_reading_leaves_the_columns_as_they_were():
    first, second = np.array([5, 3, 5], np.int32), np.array([1, 0, 0], np.int32)
    read_groups({"a": first, "b": second}).numbered()
    read_groups(first).numbered()
    assert (first.tolist(), second.tolist()) == ([5, 3, 5], [1, 0, 0])


def test_selecting_some_keys():
    keys = keys_of({"a": ["x", "y", "x", "y"], "b": [2, 1, 1, 1], "c": [0.5, 0.5, 1, 2]})
    some, places = keys.select(["b", "a"])
    assert rows_of(some) == [(1, "x"), (1, "y"), (2, "x")]
    assert places.tolist() == [0, 2, 1, 1]
    none, places = keys.select([])
    assert (len(none), none.columns(), places.tolist()) == (1, {}, [0] * 4)
    with pytest.raises(ValueError, match=r"no key 'd': the keys are \['a', 'b', 'c'\]"):
        keys.select(["d"])
    with pytest.raises(ValueError, match="'a' is named twice"):
        keys.select(["a", "a"])


def test_finding_the_rows_of_another_table():
    days = np.array(["2020-01-01", "2020-01-02", "3000-01-01"], "M8[D]")
    keys = keys_of({"id": [1, 1, 2], "day": days})
    other = keys_of({"id": [1, 1.5, 2], "day": days[[1, 1, 0]].astype("M8[ns]")})
    assert keys.find(other).tolist() == [1, -1, -1]
    assert other.find(keys).tolist() == [-1, 0, -1]
    assert keys.take(np.arange(0)).find(other).tolist() == [-1] * 3


def joined(*batches):
    """The batches' labels, which both ways of bringing them together must agree on."""
    tables = list(map(keys_of, batches))
    types = tables[0].types()
    for table in tables[1:]:
        types = common_types(types, table.types())
    whole = Keys.concatenated(types, tables)
    again = Keys.from_identities(types, [row for table in tables for row in table.identities()])
    assert repr(again.columns()) == repr(whole.columns())
    (column,) = whole.columns().values()
    return column


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        (([True], [2]), np.array([1, 2])),
        (([True], [2], [0.5]), np.array([1, 2, 0.5])),
        (([1], [2**63]), np.array([1, 2**63], np.uint64)),
        (([-1], [2**63]), np.array([-1, 2**63], object)),
        (([], ["a"], []), np.array(["a"], object)),
        (([dt.date(1970, 1, 2)], np.array([1], "M8[ns]")), np.array([86_400 * 10**9, 1], "M8[ns]")),
        (([dt.date.max], np.array([1000], "M8[ns]")), np.array(["9999-12-31", 1], "M8[us]")),
        ((np.array([1], "m8[h]"), [dt.timedelta(0, 0, 1)]), np.array([36 * 10**8, 1], "m8[us]")),
    ],
)
def test_batches_come_to_the_type_that_holds_them_all(batches, expected):
    for column in (joined(*batches), joined(*batches[::-1])[::-1]):
        assert column.dtype == expected.dtype
        assert column.tolist() == expected.tolist()


def test_batches_in_different_zones_meet_in_utc():
    noon = dt.datetime(2020, 6, 1, 12, tzinfo=PARIS)
    assert [each.tzinfo for each in joined([noon], [noon])] == [PARIS] * 2
    column = joined([noon], [noon.astimezone(ZoneInfo("Asia/Tokyo"))])
    assert [each.isoformat() for each in column] == ["2020-06-01T10:00:00+00:00"] * 2


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ([1], ["1"], TypeError, "like 1, and the new ones are like '1'"),
        ({"id": ["a"]}, {"id": [b"a"]}, TypeError, "labels of 'id'"),
        ([2**60], [0.5], TypeError, "floats can't keep such large integers apart"),
        ([0], np.zeros(1, "M8[D]"), TypeError, "a date or time without a zone"),
        (np.zeros(1, "m8[ns]"), np.zeros(1, "M8[ns]"), TypeError, "a duration"),
        ([dt.date.max], [dt.datetime.now(PARIS)], TypeError, "a time in Europe/Paris"),
        ([dt.date.max], np.ones(1, "M8[ns]"), ValueError, "64 bits can't count"),
        ({"a": [1]}, {"b": [1]}, ValueError, r"keys \['a'\], and the new ones have \['b'\]"),
        ([1], {"a": [1], "b": [1]}, ValueError, r"keys \['group'\]"),
    ],
)
def test_batches_that_dont_go_together(old, new, error, message):
    with pytest.raises(error, match=message):
        joined(old, new)


def test_an_unnamed_key_takes_a_name():
    bare, named = keys_of([1]).types(), keys_of({"store": [2]}).types()
    assert common_types(bare, named) == common_types(named, bare) == named


STORED = {
    "bool": [True, False],
    "int": [2**70, -1],
    "str": ["é\ud800", "nan"],
    "bytes": [b"\xff\0", b""],
    "float": [-np.inf, 0.1],
    "date": np.array(["-0044-03-15", "12020-01-01"], "M8[D]"),
    "nanoseconds": np.array([2**63 - 1, 1 - 2**63], "M8[ns]"),
    "zoned": [dt.datetime(2020, 10, 25, 2, 30, fold=fold, tzinfo=PARIS) for fold in (0, 1)],
    "offset": [dt.datetime.fromisoformat("2020-01-01T00:00-03:30")] * 2,
    "duration": np.array([2**63 - 1, -1], "m8[ns]"),
}


@pytest.mark.parametrize("rows", [0, 2])
def test_labels_survive_json(rows):
    keys = keys_of(STORED).take(np.arange(rows))
    loaded = read_keys(json.loads(json.dumps(write_keys(keys), allow_nan=False)))
    assert loaded.identities() == keys.identities()
    assert loaded.types() == keys.types()
    assert write_keys(loaded) == write_keys(keys)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("int", {"labels": [1, 1]}),
        ("int", {"labels": [1, True]}),
        ("int", {"labels": "12"}),
        ("int", {"name": 3}),
        ("int", {"type": ["int"]}),
        ("int", {"zone": None}),
        ("bytes", {"labels": ["東"]}),
        ("float", {"labels": ["nan"]}),
        ("float", {"labels": [float("nan")]}),
        ("float", {"labels": [10**400]}),
        ("float", {"labels": [0.0, -0.0]}),
        ("date", {"labels": ["today"]}),
        ("date", {"labels": ["NaT"]}),
        ("date", {"labels": ["2020-02-30"]}),
        ("date", {"labels": ["2020-01-01T12:00:00.000"]}),
        ("date", {"unit": "Y"}),
        ("date", {"zone": "UTC"}),
        ("nanoseconds", {"labels": ["3000-01-01T00:00:00.000000000"]}),
        ("zoned", {"zone": "Europe/Atlantis"}),
        ("zoned", {"zone": "../zone.tab"}),
        ("zoned", {"zone": 1}),
        ("zoned", {"labels": ["12020-01-01T00:00:00.000000"]}),
        ("duration", {"labels": [-(2**63)]}),
        ("duration", {"labels": [0.5]}),
    ],
    ids=lambda each: str(each)[:40],
)
def test_damaged_labels_are_refused(key, change):
    (stored,) = write_keys(keys_of({key: STORED[key]}))
    with pytest.raises(ValueError, match=r"label|key|zone"):
        read_keys([stored | change])


def test_damaged_lists_of_keys_are_refused():
    a, b = write_keys(keys_of({"a": [1, 2], "b": [1, 1]}))
    for stored, message in [
        ([a, a], "name can't be 'a'"),
        ([a, b | {"name": None}], "name can't be None"),
        ([a, b | {"labels": [1]}], "different numbers of labels"),
        ([a | {"labels": [1, 1]}, b], "a label twice"),
        ([{"name": "a", "type": "int"}], "lacks 'labels'"),
        ([None], "a key can't be None"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_keys(stored)


def test_pickled_categories():
    def loaded(labels):
        return read_keys([{"name": None, "type": "object", "labels": labels}])

    assert rows_of(loaded([Fraction(1, 3)])) == [(Fraction(1, 3),)]
    day = np.array(["2020-01-01"], "M8[ns]")
    assert loaded([dt.date(2020, 1, 1)]).identities() == keys_of(day).identities()
