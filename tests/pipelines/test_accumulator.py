"""An accumulator gives the answer of one call, however the data was cut and merged."""

import copy
import functools
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusedloss as fl
from pipelines.common import LOSSES, MAE, assert_same, sample
from table import CASES


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_any_cuts_merged_in_any_order(case, axis, grouped):
    rng, losses = np.random.default_rng(4), {"loss": case.loss}
    arrays, weight = case.sample((300, 2)), rng.integers(0, 4, 300) / 3
    groups = (rng.integers(0, 3, 300) - np.arange(300) // 100).astype(str) if grouped else None
    streamed, parts = fl.Accumulator(losses, axis=axis), [fl.Accumulator(losses, axis=axis)]
    for rows in np.split(np.arange(300), [0, 1, 40, 40, 170, 299]):
        batch = [array[rows] for array in arrays]
        keywords = {"sample_weight": weight[rows], "groups": groups[rows] if grouped else None}
        streamed.update(*batch, **keywords)
        parts.append(fl.Accumulator(losses, axis=axis).update(*batch, **keywords))
    rng.shuffle(parts)
    expected = fl.evaluate(losses, *arrays, sample_weight=weight, groups=groups, axis=axis)
    assert_same(streamed.result(), expected)
    assert_same(functools.reduce(fl.Accumulator.merge, parts).result(), expected)


def test_many_small_batches_keep_their_digits():
    accumulator = fl.Accumulator({"mse": fl.MSE()})
    for _ in range(5000):
        accumulator.update([0.0], [0.1])
    assert accumulator.result()["mse"] == pytest.approx(0.1**2, rel=4e-16, abs=0)


def test_a_large_offset_costs_r2_nothing():
    y, p = (np.round(array * 64) for array in sample(1000))
    accumulator = fl.Accumulator({"r2": fl.R2()})
    for i in range(0, 1000, 10):
        accumulator.update(y[i : i + 10] + 1e15, p[i : i + 10] + 1e15)
    assert accumulator.result()["r2"] == pytest.approx(fl.R2()(y, p), rel=1e-13)


def test_result_and_merge_share_nothing():
    first = fl.Accumulator(MAE).update([0, 0], [1, 3], groups=["a", "b"])
    second, third = fl.Accumulator(MAE).merge(first), copy.copy(first)
    first.result()["mae"][:] = -1
    second.update([0], [5], groups=["a"])
    third.update([0], [7], groups=["a"])
    assert [each.result()["mae"][0] for each in (first, second, third)] == [1, 3, 4]


def test_merging_with_itself_counts_the_rows_twice():
    accumulator = fl.Accumulator(MAE).update([0], [1], groups=[5])
    assert accumulator.merge(accumulator) is accumulator
    assert accumulator.update([0], [4], groups=[5]).result()["mae"] == [2]


def test_the_order_of_the_losses_does_not_matter():
    y, p = sample(50)
    other = fl.Accumulator(dict(reversed(LOSSES.items()))).update(y[20:], p[20:])
    merged = fl.Accumulator(LOSSES).update(y[:20], p[:20]).merge(other)
    assert_same(merged.result(), fl.evaluate(LOSSES, y, p))


def test_integer_labels_of_different_types_meet():
    accumulator = fl.Accumulator(MAE)
    for groups in (np.int8([-1, 3]), np.uint64([2**64 - 1, 3]), np.float32([3, -1])):
        accumulator.update([0, 0], [2, 5], groups=groups)
    result = accumulator.result()
    assert result["group"].tolist() == [-1, 3, 2**64 - 1]
    assert result["mae"].tolist() == [3.5, 4, 2]


@pytest.mark.parametrize("labels", [[1, 2, 1.5, 2], [0.5, 3, 3, 4], [True, False, 2, 1]], ids=str)
def test_labels_whose_type_shows_only_in_a_later_batch(labels):
    pd = pytest.importorskip("pandas")
    groups = labels if labels[0] is True else pd.Categorical(labels)
    y, p = sample(4)
    expected = fl.evaluate(MAE, y, p, groups=groups)
    for cuts in ([slice(2), slice(2, 4)], [slice(2, 4), slice(2)]):
        accumulator = fl.Accumulator(MAE)
        for rows in cuts:
            accumulator.update(y[rows], p[rows], groups=groups[rows])
        assert_same(accumulator.result(), expected)
        assert_same(fl.Accumulator.from_dict(accumulator.to_dict()).result(), expected)


def test_labels_that_no_one_column_could_hold():
    pd = pytest.importorskip("pandas")
    large = fl.Accumulator(MAE).update([0, 0], [1, 1], groups=[2**60, 2**60 + 1])
    with pytest.raises(TypeError, match="floats can't keep such large integers apart"):
        large.update([0], [1], groups=[3]).update([0], [1], groups=pd.Categorical([0.5]))
    with pytest.raises(TypeError, match="such large integers apart"):
        fl.evaluate(MAE, [0, 0], [1, 1], groups=pd.Categorical(pd.Index([2**60 + 1, 0.5], object)))
    day = pd.Timestamp("2020-01-01")
    naive = fl.Accumulator(MAE).update([0], [1], groups=pd.Categorical([day]))
    with pytest.raises(TypeError, match="one type"):
        naive.update([0], [1], groups=pd.Categorical([day.tz_localize("UTC")]))
    assert list(naive.result()["group"]) == [np.datetime64("2020-01-01")]


def test_inputs_as_users_hold_them():
    y = np.ma.array([[1.0, 2], [3, 4], [5, 6]], mask=[[0, 1], [0, 0], [0, 0]])
    p, weight = np.zeros((3, 2)), [[3, 1]]
    accumulator = fl.Accumulator(LOSSES, nan_policy="omit")
    accumulator.update(y[:1], p[:1], sample_weight=weight)
    accumulator.update([[3, 4], [5, 6], [None, None]], p, sample_weight=weight)
    expected = fl.evaluate(LOSSES, y, p, sample_weight=weight, nan_policy="omit")
    assert_same(accumulator.result(), expected)


ROW = [[1.0, 2.0]]


@pytest.mark.parametrize(
    ("y", "groups", "error", "message"),
    [
        ([[1.0, np.nan]], [2], ValueError, r"y_true\[0, 1\] is NaN"),
        (ROW, [None], ValueError, r"groups\[0\] is missing"),
        (ROW, ["1"], TypeError, "like 1, and the new ones are like '1'"),
        (ROW, [b"1"], TypeError, "one type"),
        (ROW, None, ValueError, "have groups, and the new ones have none"),
        ([[1.0, 2.0, 3.0]], [2], ValueError, r"shape \(2,\) so far.*\(3,\)"),
    ],
)
def test_a_refused_batch_changes_nothing(y, groups, error, message):
    accumulator = fl.Accumulator(MAE, axis=0).update(ROW, [[0, 0]], groups=[1])
    before = accumulator.to_dict()
    with pytest.raises(error, match=message):
        accumulator.update(y, np.zeros_like(y), groups=groups)
    assert accumulator.to_dict() == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (fl.Accumulator({"h": fl.Huber(2.0)}), "differ in losses"),
        (fl.Accumulator({"huber": fl.Huber()}), "differ in losses"),
        (fl.Accumulator({"h": fl.Huber()}, axis=0), "differ in axis"),
        (fl.Accumulator({"h": fl.Huber()}, nan_policy="omit"), "differ in nan_policy"),
        (fl.Accumulator({"h": fl.Huber()}, undefined="nan"), "differ in undefined"),
        (fl.Accumulator({"h": fl.Huber()}).update([1], [2], groups=[1]), "no groups"),
    ],
)
def test_a_refused_merge_changes_nothing(other, message):
    accumulator = fl.Accumulator({"h": fl.Huber()}).update([1], [2])
    before = accumulator.to_dict()
    with pytest.raises(ValueError, match=message):
        accumulator.merge(other)
    assert accumulator.to_dict() == before


def test_bad_arguments():
    with pytest.raises(ValueError, match="axis is None or 0"):
        fl.Accumulator(MAE, axis=1)
    with pytest.raises(ValueError, match="nan_policy"):
        fl.Accumulator(MAE, nan_policy="skip")
    with pytest.raises(TypeError, match="only an Accumulator"):
        fl.Accumulator(MAE).merge({})


def test_widths_may_change_only_if_no_column_is_scored_apart():
    accumulator = fl.Accumulator(MAE).update([[0, 0, 0]], [[1, 1, 1]]).update([0], [5])
    assert accumulator.result() == {"mae": 2}
    scores = fl.Accumulator({"r2": fl.R2()}).update([0, 1], [0, 1]).update([[2]], [[3]])
    assert scores.result() == {"r2": 0.5}
    with pytest.raises(ValueError, match="columns are scored apart"):
        scores.update(ROW, ROW)


def test_empty_batches():
    accumulator = fl.Accumulator(MAE)
    for _ in range(2):
        with pytest.raises(ValueError, match="mean of nothing"):
            accumulator.result()
        accumulator.update([], [])
    accumulator = fl.Accumulator(MAE, axis=0).update([], [], groups=[])
    assert accumulator.result()["group"].size == 0
    accumulator.update(ROW, [[0, 0]], groups=["a"]).update([], [])
    assert accumulator.result()["mae"].tolist() == ROW


def test_threads_may_share_an_accumulator():
    y, p = sample((40, 20_000))
    groups = np.arange(y.size).reshape(y.shape) % 30_011
    accumulator = fl.Accumulator(MAE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: accumulator.update(y[i], p[i], groups=groups[i]), range(40)))
    assert_same(accumulator.result(), fl.evaluate(MAE, y.ravel(), p.ravel(), groups=groups.ravel()))


def test_a_small_batch_does_not_copy_a_large_table():
    ones = np.ones(100_000)
    accumulator = fl.Accumulator(MAE).update(ones, ones, groups=np.arange(len(ones)))
    for _ in range(10):  # Only a run of small batches pays for an index.
        accumulator.update([0], [1], groups=[-1])
    tracemalloc.start()
    try:
        accumulator.update([0, 0], [1, 1], groups=[-2, 70_000])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50_000


@pytest.mark.parametrize("size", [20, 3000])
def test_a_longer_stream_holds_no_more_memory(size):
    rng, y = np.random.default_rng(0), np.ones(size)
    accumulator, held = fl.Accumulator(MAE), []
    tracemalloc.start()
    try:
        for _ in range(3):
            for _ in range(100):
                keys = {"store": rng.integers(0, size // 10, size), "day": rng.integers(0, 5, size)}
                accumulator.update(y, {"a": y, "b": y}, groups=keys)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[2] - held[1] < 1000
