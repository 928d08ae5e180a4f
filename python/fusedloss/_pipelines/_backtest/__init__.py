"""Scores a long frame of forecasts by series, cutoff and model."""

import operator
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fusedloss._engine._keywords import NAN_POLICIES, NanPolicy, choice
from fusedloss._engine._labels import Codes, first_rows
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import check_units
from fusedloss._losses.loss import Loss
from fusedloss._pipelines._backtest._forecasts import Forecasts
from fusedloss._pipelines._backtest._frames import Frame
from fusedloss._pipelines._backtest._scales import Columns, Past, divided
from fusedloss._pipelines._evaluate import plan_for
from fusedloss._pipelines._summary import MODEL

_Frame = TypeVar("_Frame")


@guarded
def backtest(
    forecasts: _Frame,
    losses: Mapping[str, Loss] | None = None,
    *,
    scaled: Mapping[str, Loss] | None = None,
    models: Iterable[str] | Mapping[str, Any],
    history: Any = None,
    season: int | None = None,
    target: str = "y",
    series: str = "unique_id",
    time: str = "ds",
    cutoff: str | None = "cutoff",
    nan_policy: NanPolicy = "raise",
) -> _Frame:
    """Each loss for each series, cutoff and model of a long frame, whose rows come in any order.

    A scaled loss is divided by the error, in `history` up to and including the cutoff, of the
    forecast that repeats the value `season` rows earlier. That is the MSE for `MSE`, the RMSE for
    `RMSE`, and the MAE for other losses in the target's unit.

    Args:
        forecasts: A pandas, Polars or Arrow frame with the target and the models' predictions.
        losses: The losses and scores, by the names of their columns in the result.
        scaled: The same, for those to be scaled. They need `history` and `season`.
        models: The columns of the predictions. Or a mapping from each model's name to its column,
            or to a list of its heads, bounds, members or predicted arguments.
        history: A frame of any of the three kinds, with the series, the time and the target.
        season: The number of rows that the naive forecast looks back, at least 1.
        target: The column of true values, in both frames.
        series: The column that tells the series apart, in both frames.
        time: The column of times: numbers, dates, or times with or without a zone.
        cutoff: The forecasts' column of the last time that a model saw. If it is None, or the
            default is absent, only history from before a series' first forecast counts.
        nan_policy: What a missing value does, as in `evaluate`. "omit" and "omit_any" also leave
            one in the history out of the scale.

    Returns:
        A frame of the same kind as `forecasts`, sorted by series and cutoff, with those columns,
        "model" and a column for each loss. A score that is undefined is NaN.

    Raises:
        ValueError: A column is absent, a loss has no scale, or the history lacks a series or holds
            a series' time twice.

    Examples:
        >>> import pandas as pd
        >>> history = pd.DataFrame({"unique_id": "a", "ds": [1, 2, 3], "y": [10, 12, 16]})
        >>> forecasts = pd.DataFrame({"unique_id": "a", "ds": [4, 5], "y": [17, 20], "A": [16, 15]})
        >>> mae, mase = {"mae": fl.MAE()}, {"mase": fl.MAE()}
        >>> fl.backtest(forecasts, mae, scaled=mase, models=["A"], history=history, season=1)
          unique_id model  mae  mase
        0         a     A  3.0   1.0
    """
    choice("nan_policy", nan_policy, NAN_POLICIES)
    frame = Frame("forecasts", forecasts)
    roles = {"series": series}
    if cutoff is not None and (str(cutoff) != "cutoff" or cutoff in frame.names):
        roles["cutoff"] = cutoff
    for role, name in {**roles, "target": target, "time": time}.items():
        if not isinstance(name, Hashable):
            raise TypeError(f"{role} must be the name of one column, not a {type(name).__name__}")
    everything = _together(losses, scaled, roles)
    scales = {name: _scale_of(name, loss) for name, loss in (scaled or {}).items()}
    if season is not None:
        season = _checked_season(season)
    if scales and (history is None or season is None):
        raise ValueError("scaled needs history and season, as in history=train, season=1")

    given = Forecasts(frame, target, models, everything)
    codes, keys = frame.numbered(**roles)
    divisors = {}
    if scales and season:
        past_frame = Frame("history", history)
        past = Past(past_frame, Columns(target, series, time))
        check_units(
            {frame.label(target): given.target, past_frame.label(target): past.target}, (1, 1)
        )
        distinct, which = keys.select(keys.shown_names[:1])
        found = past.find(distinct, frame.label(series))[which]
        if "cutoff" in roles:
            ends = past.ends(keys.labels[1], frame.label(cutoff), inclusive=True)
        else:
            ends = _before_first_forecast(frame, time, codes, len(keys), past)
        errors = past.errors(found, ends, season, nan_policy)
        divisors = {name: errors[kind] for name, kind in scales.items()}

    scores = given.scores(codes, len(keys), nan_policy)
    scores |= {name: divided(name, scores[name], divisors[name]) for name in divisors}
    rows = first_rows(codes, len(keys))
    return cast("_Frame", frame.table([*roles.values()], rows, [*given.models], scores))


def _before_first_forecast(
    frame: Frame, time: Hashable, series: Codes, count: int, past: Past
) -> NDArray[np.intp]:
    """For each series, the last of the history's times that counts."""
    codes, times = frame.numbered(time=time)
    first = np.full(count, len(times), codes.dtype)
    np.minimum.at(first, series, codes)
    return past.ends(times.labels[0], frame.label(time), inclusive=False)[first]


def _together(
    losses: Mapping[str, Loss] | None,
    scaled: Mapping[str, Loss] | None,
    roles: Mapping[str, Hashable],
) -> dict[str, Loss]:
    """All the losses, once no two of the result's columns have the same name."""
    parts = {"losses": losses, "scaled": scaled}
    columns = [(name, f"the {role} column") for role, name in roles.items()]
    columns.append((MODEL, "the column of the models' names"))
    together: dict[str, Loss] = {}
    for argument, part in parts.items():
        if part is None or (isinstance(part, Mapping) and not part):
            continue
        plan_for(part)
        columns += [(name, f"one of {argument}") for name in part]
        together |= part
    if not together:
        raise ValueError('name at least one loss, as in losses={"mae": MAE()}, or in scaled')
    taken: dict[Hashable, str] = {}
    for name, what in columns:
        if name in taken:
            raise ValueError(
                f"the result would have two columns called {name!r}, {taken[name]} and {what}: "
                "rename one"
            )
        taken[name] = what
    return together


def _scale_of(name: str, loss: Loss) -> str:
    described = loss._description
    if described.scaled_by is None:
        raise ValueError(
            f"scaled[{name!r}] is {described.name}, which has no scale: only MSE, RMSE and losses "
            "in the target's unit do, so move it to losses"
        )
    return described.scaled_by


def _checked_season(season: Any) -> int:
    if isinstance(season, bool | np.bool_) or not hasattr(season, "__index__"):
        raise TypeError(f"season must be a whole number of rows, such as 7, not {season!r}")
    if (rows := operator.index(season)) < 1:
        raise ValueError(f"season must be at least 1, not {rows}")
    return rows
