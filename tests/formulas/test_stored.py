"""Stored formulas are data, and the reader refuses any that is not well formed."""

import json

import numpy as np
import pytest

import fusedloss as fl

Y, P = np.random.default_rng(0).normal(size=(2, 100))
CAPPED = fl.Custom(lambda y, p, cap: np.clip(abs(p - y), -np.inf, cap) * 0.5, name="capped")
STEPS = [
    ["argument", 1],
    ["argument", 0],
    ["subtract", 0, 1],
    ["absolute", 2],
    ["constant", "-inf"],
    ["argument", 2],
    ["clip", 3, 4, 5],
    ["constant", 0.5],
    ["multiply", 6, 7],
]
STORED = {
    "class": "Custom",
    "parameters": {"formula": {"further": ["cap"], "steps": STEPS}, "name": "capped"},
}


def state_with(loss):
    return fl.Accumulator({"a": fl.MSE()}).to_dict() | {"losses": [{"name": "a", **loss}]}


def test_the_format():
    huber = {"factor": 2.0, "class": "Huber", "parameters": {"delta": "inf"}}
    stored = {"class": "Sum", "parameters": {"terms": [huber, {"factor": 1.0, **STORED}]}}
    assert fl.Accumulator({"a": 2 * fl.Huber(np.inf) + CAPPED}).to_dict() == state_with(stored)


def test_a_run_resumes_from_json():
    losses = {
        "capped": CAPPED,
        "sum": 2 * fl.Huber(np.inf) + CAPPED,
        "plain": fl.MSE() + fl.Tukey(),
    }
    half = fl.Accumulator(losses).update(Y[:50], P[:50], cap=1, groups=Y[:50] > 0)
    resumed = fl.Accumulator.from_dict(json.loads(json.dumps(half.to_dict(), allow_nan=False)))
    resumed.merge(fl.Accumulator(losses).update(Y[50:], P[50:], cap=1, groups=Y[50:] > 0))
    for name, values in fl.evaluate(losses, Y, P, cap=1, groups=Y > 0).items():
        np.testing.assert_allclose(resumed.result()[name], values, rtol=1e-14)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([["system", 0]], "unknown operation 'system'"),
        ([["chain", 0, 0]], "unknown operation 'chain'"),
        ([["exp", 1]], "cycle"),
        ([["exp", 2], ["log", 1]], "cycle"),
        ([["add", 0]], "arity: add takes 2, not 1"),
        ([["exp", k] for k in range(1001)], "too many operations"),
        ([["exp", 0]] * 10**6, "too many operations"),
        ([["exp", -1]], "does not exist"),
        ([["exp", False]], "does not exist"),
        ([["argument", 2]], "does not exist"),
        ([["constant", "1e3"]], "no float64 number"),
        ([["constant", 10**400]], "no float64 number"),
        ([["where", 0, 0, 0]], "no condition"),
        ([[]], "step 1"),
    ],
)
def test_damage_is_named(steps, cause):
    formula = {"further": [], "steps": [["argument", 1], *steps]}
    with pytest.raises(ValueError, match=cause):
        fl.Accumulator.from_dict(
            state_with({"class": "Custom", "parameters": {"formula": formula, "name": "a"}})
        )


@pytest.mark.parametrize(
    "terms",
    [
        [],
        [{"factor": -1, **STORED}],
        [{"factor": "2", **STORED}],
        [{"factor": 1, "class": "RMSE", "parameters": {}}],
        [{"factor": 1, "class": "Sum", "parameters": {"terms": []}}],
        [{"factor": 1, **STORED}] * 1001,
    ],
)
def test_damaged_sums_are_refused(terms):
    with pytest.raises(ValueError, match="damaged"):
        fl.Accumulator.from_dict(state_with({"class": "Sum", "parameters": {"terms": terms}}))
