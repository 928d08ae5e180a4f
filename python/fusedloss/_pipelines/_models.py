"""What every `Regressor` shares: its targets, weights and offsets, and its score."""

from typing import Any

import numpy as np

from fusedloss._engine._description import Argument
from fusedloss._engine._runtime import guarded
from fusedloss._inputs import Floats, as_float64, as_input, require
from fusedloss._losses.loss import Loss
from fusedloss._losses.scores import R2

# How far inside the edge of its domain a prediction is held.
INSIDE = 1e-6


def require_target(y: Any) -> None:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")


def require_offset(needed: bool, offset: Any, name: str = "offset") -> None:
    if needed and offset is None:
        raise ValueError(f"the model is fitted with an offset, so it needs {name}")


def finite(name: str, given: Any) -> Floats:
    """As float64, with nothing missing: LightGBM would take such a label for 0."""
    is_plain = type(given) is np.ndarray and given.dtype == np.float64
    array: Floats = given if is_plain else as_float64(as_input(name, given))
    require(name, array, np.isfinite(array), "must be a finite number")
    return array


def offset_for(shape: tuple[int, ...], given: Any, arguments: int = 1) -> Floats:
    """One number a row moves every head or output, but only the first of several arguments."""
    offset = finite("offset", given)
    if offset.shape == shape:
        return offset
    if offset.shape not in ((), shape[:1], (shape[0], 1)):
        raise ValueError(f"offset has shape {offset.shape}, but the model's output has {shape}")
    full = np.zeros(shape)
    moved = full[:, 0] if arguments > 1 else full
    moved.T[...] = offset.ravel()
    return full


def natural(argument: Argument, margins: Floats) -> Floats:
    """With the link undone, and inside the argument's domain."""
    values = np.exp(margins) if argument.link == "log" else margins
    return np.maximum(values, argument.lowest + INSIDE) if -np.inf < argument.lowest < 0 else values


@guarded
def score(loss: Loss, y: Any, predictions: Floats, w: Any) -> float:
    """R², or for several heads the share of the best constants' loss that the model removes."""
    if not loss._description.heads:
        return float(R2()(y, predictions, sample_weight=w))
    constants = np.broadcast_to(loss.best_constant(y, sample_weight=w), predictions.shape)
    ours, baseline = (loss(y, each, sample_weight=w) for each in (predictions, constants))
    return float(1 - ours / baseline if baseline else not ours)
