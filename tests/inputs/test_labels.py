"""Labelled arguments that pairing by position would mismatch."""

import itertools

import numpy as np
import pytest

import fusedloss as fl
from inputs.checks import MSE

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

SERIES = pd.Series([1.0, 2, 4])
NAMES = ["y_true", "y_pred", "variance", "sample_weight"]
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(NAMES, 2)))
def test_any_two_arguments_need_the_same_index(first, second):
    arguments = dict.fromkeys(NAMES, np.ones(3)) | {first: SERIES, second: SERIES[::-1]}
    weight = arguments.pop("sample_weight")
    with pytest.raises(ValueError, match=f"{first} and {second} have different indexes"):
        fl.GaussianNLL()(*arguments.values(), sample_weight=weight)


def test_the_message_gives_cures_that_work():
    y_true, y_pred = SERIES, SERIES[::-1]
    with pytest.raises(ValueError, match=r"y_pred\.reindex\(y_true\.index\).*y_pred\.to_numpy\(\)"):
        MSE(y_true, y_pred)
    assert MSE(y_true, y_pred.reindex(y_true.index)) == 0
    assert MSE(y_true, y_pred.to_numpy()) == 6


def test_indexes_of_different_lengths():
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\).*indexes differ"):
        MSE(SERIES, SERIES[:2])


def test_a_frame_has_an_index_too():
    with pytest.raises(ValueError, match="different indexes"):
        fl.evaluate({"mse": MSE}, SERIES.to_frame(), SERIES.set_axis([1, 2, 3]))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (pd.RangeIndex(3), pd.Index([0, 1, 2], name="row")),
        (pd.RangeIndex(3), pd.Index([0, 1, 2], dtype="Int64")),
        (pd.RangeIndex(3), pd.Index([0, 1, 2], dtype="int32[pyarrow]")),
        (pd.Index(list("aab")), pd.CategoricalIndex(list("aab"))),
        (pd.Index([0, np.nan, 2]), pd.Index([0, np.nan, 2])),
        (pd.date_range("2020", periods=3, unit="s"), pd.date_range("2020", periods=3, unit="ns")),
        (pd.MultiIndex.from_product([["a"], range(3)]),) * 2,
    ],
)
def test_equal_labels_of_any_type_pair_up(a, b):
    assert MSE(SERIES.set_axis(a), SERIES.set_axis(b)) == 0
    with pytest.raises(ValueError, match="different indexes"):
        MSE(SERIES.set_axis(a), SERIES.set_axis(b[::-1]))


def test_objects_without_an_index_pair_by_position():
    for other in pd.Index(SERIES), SERIES.array, pl.Series(SERIES), pa.array(SERIES):
        assert MSE(SERIES[::-1], other) == 6


@pytest.mark.parametrize("first", FRAMES)
@pytest.mark.parametrize("second", FRAMES)
def test_columns(first, second):
    y_true = first({"a": [1.0], "b": [3.0]})
    assert MSE(y_true, second({"a": [1.0], "b": [3.0]})) == 0
    assert MSE(y_true, second({"b_hat": [3.0], "a_hat": [1.0]})) == 4
    swapped = second({"b": [3.0], "a": [1.0]})
    with pytest.raises(ValueError, match=r"different order.*np\.asarray\(y_pred\)"):
        MSE(y_true, swapped)
    assert MSE(y_true, np.asarray(swapped)) == 4
    with pytest.raises(ValueError, match="y_pred and sample_weight have the same columns"):
        MSE(first({"c": [1.0], "d": [3.0]}), y_true, sample_weight=swapped)


@pytest.mark.parametrize("frame", FRAMES)
def test_one_name_out_of_place_is_enough(frame):
    y_true = frame({"a": [1.0], "b": [3.0]})
    assert MSE(y_true, frame({"a": [1.0], "b_hat": [3.0]})) == 0
    with pytest.raises(ValueError, match=r"different order, \['a', 'b'\] and \['b', 'a_hat'\]"):
        MSE(y_true, frame({"b": [3.0], "a_hat": [1.0]}))


def test_unnamed_columns_pair_with_numbered_ones():
    unnamed = pd.DataFrame([[1.0, 3.0]])
    assert MSE(unnamed.set_axis([1, 2], axis=1), unnamed) == 0
    with pytest.raises(ValueError, match="different order"):
        MSE(unnamed, unnamed[[1, 0]])
