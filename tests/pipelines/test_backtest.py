"""`backtest` reads a frame's columns, and gives a frame of the same kind."""

import datetime as dt

import numpy as np
import pytest

import fusedloss as fl
from pipelines.backtests import (
    LIBRARIES,
    MAE,
    MASE,
    assert_scores,
    by_hand,
    frame,
    listed,
    panel,
    score,
    shuffled,
)

pytestmark = pytest.mark.parametrize("library", LIBRARIES)
SMALL = {
    "unique_id": ["b", "a", "b", "a"],
    "y": [1.0, 2.0, 3.0, 4.0],
    "A": [2.0, 2.0, 5.0, 5.0],
    "B": [1.0, 6.0, 3.0, 8.0],
}


def names_of(result):
    return list(getattr(result, "column_names", None) or result.columns)


def dtype_of(column):
    return column.type if hasattr(column, "type") else column.dtype


def test_rows_go_by_series_then_cutoff_then_model_as_given(library):
    forecasts, history = panel(series=11, cutoffs=(30, 25))
    given = frame(library, shuffled(forecasts))
    result = score(given, history, library, losses=MAE, models=["B", "A"])
    assert type(result) is type(given)
    assert names_of(result) == ["unique_id", "cutoff", "model", "mae", "mase", "msse", "rmsse"]
    assert listed(result, "unique_id")[:12:4] == ["store 0", "store 1", "store 10"]
    assert listed(result, "cutoff") == [25, 25, 30, 30] * 11
    assert listed(result, "model") == ["B", "A"] * 22
    assert_scores(result, by_hand(forecasts, history, 7, "BA"))


def test_plain_losses_need_no_history_time_or_cutoff(library):
    result = fl.backtest(frame(library, SMALL), MAE, models={"first": "A", "second": ["B"]})
    assert {name: listed(result, name) for name in names_of(result)} == {
        "unique_id": ["a", "a", "b", "b"],
        "model": ["first", "second"] * 2,
        "mae": [0.5, 4.0, 1.5, 0.0],
    }


def test_the_columns_may_have_other_names(library):
    forecasts, history = panel()
    roles = {"target": "sales", "series": "group", "time": "day", "cutoff": "origin"}
    names = dict(zip(("y", "unique_id", "ds", "cutoff"), roles.values(), strict=True))
    renamed = ({names.get(n, n): c for n, c in t.items()} for t in (forecasts, history))
    result = score(*renamed, library, **roles)
    assert names_of(result)[:3] == ["group", "origin", "model"]
    assert_scores(result, by_hand(forecasts, history, 7))


def key_types(library):
    """Pairs of labels and a dtype."""
    module = pytest.importorskip(library)
    text, numbers = ["b", "a", "b", "a"], [7, 3, 7, 3]
    days = [dt.date(2024, 1, day) for day in numbers]
    times = [dt.datetime(2024, 1, day, 12) for day in numbers]
    zoned = [time.replace(tzinfo=dt.UTC) for time in times]
    if library == "pandas":
        ordered = module.CategoricalDtype(["b", "z", "a"], ordered=True)
        return [
            *((text, kind) for kind in (object, "string", "category", ordered)),
            *((numbers, kind) for kind in ("uint8", "Int16", "float32")),
            (days, object),
            (times, "datetime64[s]"),
            (zoned, "datetime64[ns, Asia/Tokyo]"),
        ]
    if library == "polars":
        return [
            *((text, kind) for kind in (module.Categorical, module.Enum(["b", "z", "a"]))),
            (numbers, module.UInt8),
            (days, module.Date),
            (times, module.Datetime("ms")),
            (zoned, module.Datetime("ns", "UTC")),
        ]
    coded = module.dictionary(module.int8(), module.string())
    return [
        *((text, kind) for kind in (module.large_string(), module.string_view(), coded)),
        (numbers, module.uint8()),
        (days, module.date32()),
        (zoned, module.timestamp("s", "Asia/Tokyo")),
    ]


@pytest.mark.parametrize("key", ["unique_id", "cutoff"])
def test_keys_keep_their_dtype(library, key):
    module = pytest.importorskip(library)
    for labels, kind in key_types(library):
        if library == "pyarrow":
            column = module.chunked_array(
                [module.array(part, kind) for part in (labels[:1], labels[1:])]
            )
        else:
            column = module.Series(labels, dtype=kind)
        given = frame(library, SMALL | {"unique_id": [0] * 4, key: column})
        result = fl.backtest(given, MAE, models=["A"])
        assert dtype_of(result[key]) == dtype_of(given[key])
        assert listed(result, key) == listed(given, key)[1:3]
        assert listed(result, "mae") == [0.5, 1.5]


def test_no_forecasts_give_no_rows(library):
    forecasts, history = (frame(library, table) for table in panel())
    for past in (history, history[:0]):
        result = score(forecasts[:0], past)
        assert len(result) == 0
        assert names_of(result) == ["unique_id", "cutoff", "model", "mase", "msse", "rmsse"]
        assert dtype_of(result["unique_id"]) == dtype_of(forecasts["unique_id"])


@pytest.mark.parametrize(
    ("loss", "width"),
    [
        (lambda: fl.Pinball([0.1, 0.5, 0.9]), 3),
        (lambda: fl.Coverage(), 2),
        (lambda: fl.IntervalScore(0.2), 2),
        (lambda: fl.EnsembleCRPS(), 5),
    ],
)
def test_lists_of_columns_are_heads_bounds_or_members(library, loss, width):
    forecasts, _ = panel(cutoffs=(30,))
    columns = {m: {f"{m}{i}": forecasts[m] * (0.8 + i / 4) for i in range(width)} for m in "AB"}
    given = frame(library, shuffled(forecasts | columns["A"] | columns["B"]))
    result = fl.backtest(given, {"loss": loss()}, models={m: list(columns[m]) for m in "AB"})
    expected = [
        loss()(forecasts["y"][rows], np.column_stack(list(columns[m].values()))[rows])
        for rows in np.arange(24).reshape(6, 4)
        for m in "AB"
    ]
    assert_scores(result, {"loss": expected})


def test_a_list_of_columns_holds_a_mean_and_its_spread(library):
    given, crps = frame(library, SMALL), fl.GaussianCRPS()
    result = fl.backtest(given, {"crps": crps} | MAE, models={"A": ["A", "B"]})
    expected = [crps([2, 4], [2, 5], [6, 8]), crps([1, 3], [2, 5], [1, 3])]
    assert_scores(result, {"crps": expected, "mae": [0.5, 1.5]})
    with pytest.raises(ValueError, match=r"each of y_pred and std, but the model 'A' has \['A'\]"):
        fl.backtest(given, {"crps": crps}, models=["A"])


def test_one_zero_sale_spares_the_other_scores(library):
    given = frame(library, SMALL | {"y": [0.0, 2.0, 3.0, 4.0]})
    result = fl.backtest(given, {"mape": fl.MAPE()} | MAE, models=["A"])
    assert_scores(result, {"mape": [12.5, np.nan], "mae": [0.5, 2.0]})


def test_missing_forecasts_follow_the_policy(library):
    given = frame(library, SMALL | {"y": [None, 2.0, 3.0, 4.0], "B": [1.0, 6.0, 3.0, None]})

    def mae(policy, models):
        return listed(fl.backtest(given, MAE, models=models, nan_policy=policy), "mae")

    assert mae("omit", ["A"]) == [0.5, 2.0]
    assert mae("omit_any", ["A", "B"]) == [0.0, 4.0, 2.0, 0.0]
    np.testing.assert_array_equal(mae("propagate", ["A", "B"]), [0.5, np.nan, np.nan, np.nan])
    with pytest.raises(fl.InputError, match=r"^forecasts\['y'\]\[0\] is "):
        mae("raise", ["A"])
    with pytest.raises(fl.InputError, match=r"^forecasts\['B'\]\[3\] is ") as caught:
        mae("omit", {"first": "A", "second": "B"})
    assert (caught.value.index, caught.value.model) == ((3,), "second")
    heads = {"q": fl.Pinball([0.1, 0.9])}
    with pytest.raises(fl.InputError, match=r"^forecasts\['B'\]\[3\] is "):
        fl.backtest(given, heads, models={"both": ["A", "B"]}, nan_policy="omit")


def test_a_missing_key_names_its_row(library):
    given = frame(library, SMALL | {"unique_id": ["b", "a", None, "a"]})
    with pytest.raises(fl.InputError, match=r"forecasts\[2\] is missing.*'unique_id'"):
        fl.backtest(given, MAE, models=["A"])


@pytest.mark.parametrize("role", ["target", "series", "cutoff", "models"])
def test_an_absent_column_lists_those_present(library, role):
    keywords = {"models": ["A"], role: ["C"] if role == "models" else "C"}
    message = rf"forecasts has no column 'C' for {role}: .* \['unique_id', 'y', 'A', 'B'\]"
    with pytest.raises(ValueError, match=message):
        fl.backtest(frame(library, SMALL), MAE, **keywords)


@pytest.mark.parametrize("name", ["unique_id", "ds", "y"])
def test_the_history_needs_its_three_columns(library, name):
    forecasts, history = panel()
    history["other"] = history.pop(name)
    with pytest.raises(ValueError, match=rf"history has no column '{name}'.*'other'\]"):
        score(forecasts, history, library)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        (
            {"losses": MASE},
            ValueError,
            "two columns called 'mase', one of losses and one of scaled",
        ),
        ({"losses": {"model": fl.MAE()}}, ValueError, "two columns called 'model'"),
        ({"scaled": {"cutoff": fl.MAE()}}, ValueError, "called 'cutoff', the cutoff column and"),
        ({"cutoff": "unique_id"}, ValueError, "the series column and the cutoff column"),
        ({"series": "model"}, ValueError, "two columns called 'model'"),
        ({"series": ["unique_id", "ds"]}, TypeError, "series must be the name of one column"),
        ({"scaled": None}, ValueError, "at least one loss"),
        ({"scaled": {}, "losses": {}}, ValueError, "at least one loss"),
        ({"scaled": [fl.MAE()]}, TypeError, "must map names to losses"),
        ({"scaled": {"mase": fl.MAE}}, TypeError, "must be a loss"),
        ({"models": "A"}, TypeError, "models must list columns"),
        ({"models": None}, TypeError, "models must list columns"),
        ({"models": []}, ValueError, "models is empty"),
        ({"models": ["A", "A"]}, ValueError, "'A' twice"),
        ({"models": [["A", "B"]]}, TypeError, "with a mapping"),
        ({"models": {"A": []}}, ValueError, "has no columns"),
        ({"models": {"A": {"A", "B"}}}, TypeError, "need an order"),
        ({"models": {"A": ["A", "B"]}}, ValueError, "shape"),
        ({"models": ["unique_id"]}, TypeError, r"forecasts\['unique_id'\]"),
        ({"history": None}, ValueError, "scaled needs history and season"),
        ({"history": {"y": [1]}}, TypeError, "history must be a pandas, Polars or Arrow frame"),
        ({"season": None}, ValueError, "scaled needs history and season"),
        ({"season": 0}, ValueError, "at least 1"),
        ({"season": -7}, ValueError, "at least 1"),
        ({"season": 7.5}, TypeError, "whole number"),
        ({"season": True}, TypeError, "whole number"),
        ({"season": "7D"}, TypeError, "whole number"),
        ({"nan_policy": "drop"}, ValueError, "nan_policy must be one of"),
    ],
)
def test_bad_arguments_are_named(library, keywords, error, message):
    forecasts, history = (frame(library, table) for table in panel())
    defaults = {"scaled": MASE, "models": ["A"], "history": history, "season": 7}
    with pytest.raises(error, match=message):
        fl.backtest(forecasts, **defaults | keywords)


def test_each_library_s_own_frames(library):
    given = frame(library, SMALL)

    def run(forecasts):
        return fl.backtest(forecasts, MAE, models=["A"])

    if library == "pandas":
        result = run(given.set_axis([5, 5, 2, 9]))
        assert (result.index.tolist(), listed(result, "mae")) == ([0, 1], [0.5, 1.5])
        with pytest.raises(ValueError, match="reset_index"):
            run(given.set_index("unique_id"))
        with pytest.raises(ValueError, match="2 columns called 'A'"):
            run(given.rename(columns={"B": "A"}))
    elif library == "polars":
        with pytest.raises(TypeError, match="collect"):
            run(given.lazy())
    else:
        (batch,) = given.to_batches()
        assert run(batch).equals(run(given).to_batches()[0])
    with pytest.raises(TypeError, match="must be a pandas, Polars or Arrow frame"):
        run(given["y"])
