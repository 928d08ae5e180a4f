"""The grouped sweep, in each way that it cuts the rows and the groups."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusedloss as fl

ROWS = 60_000
LOSSES = {"mae": fl.MAE(), "bias": fl.Bias(), "worst": fl.MaxError(), "r2": fl.R2()}


def runs(rng, shortest, longest):
    return np.repeat(np.arange(ROWS), rng.integers(shortest, longest + 1, ROWS))[:ROWS]


ORDERS = {
    "one group": lambda rng: np.zeros(ROWS, int),
    "long runs": lambda rng: np.arange(ROWS) // 2500,
    "runs across blocks": lambda rng: np.arange(ROWS) // 200,
    "short runs": lambda rng: runs(rng, 7, 30),
    "very short runs": lambda rng: runs(rng, 2, 3),
    "descending": lambda rng: runs(rng, 7, 30)[::-1],
    "sorted twice": lambda rng: np.tile(np.arange(ROWS // 2) // 10, 2),
    "shuffled runs": lambda rng: rng.permutation(ROWS // 10).repeat(10),
    "shuffled, few": lambda rng: rng.permutation(ROWS) % 3,
    "shuffled, some": lambda rng: rng.permutation(ROWS) % 1000,
    "shuffled, many": lambda rng: rng.permutation(ROWS) % 20_000,
}


def by_numpy(y, p, w, groups):
    total = lambda x: np.bincount(groups, w * x)  # noqa: E731
    worst = np.zeros(groups.max() + 1)
    np.maximum.at(worst, groups, abs(p - y))
    spread = total((y - (total(y) / total(1))[groups]) ** 2)
    with np.errstate(divide="ignore"):
        r2 = np.where(np.bincount(groups) > 1, 1 - total((p - y) ** 2) / spread, np.nan)
    mae, bias = total(abs(p - y)) / total(1), total(p - y) / total(1)
    return {"mae": mae, "bias": bias, "worst": worst, "r2": r2}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_every_order_of_rows_gives_numpys_values(order, weighted, isa):
    rng = np.random.default_rng(0)
    groups, (y, a, b, c) = ORDERS[order](rng), rng.normal(size=(4, ROWS))
    w = rng.uniform(0.5, 2, ROWS) if weighted else None
    models = {"a": a, "b": b, "c": c}
    found = fl.evaluate(LOSSES, y, models, groups=groups, sample_weight=w)
    for place, p in enumerate(models.values()):
        for name, expected in by_numpy(y, p, np.ones(ROWS) if w is None else w, groups).items():
            assert_allclose(found[name][place::3], expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("order", ORDERS)
def test_the_bits_depend_neither_on_the_threads_nor_on_storing_states(order, set_threads):
    rng = np.random.default_rng(1)
    groups, (y, a, b) = ORDERS[order](rng), rng.normal(size=(3, ROWS))
    accumulator = fl.Accumulator(LOSSES)
    accumulator.update(y, {"a": a, "b": b}, groups=groups)
    for threads in (1, 2, 5):
        set_threads(threads)
        found = fl.evaluate(LOSSES, y, {"a": a, "b": b}, groups=groups)
        for name in LOSSES:
            assert_array_equal(found[name], accumulator.result()[name])


@pytest.mark.parametrize("groups", [np.arange(ROWS) % 2, np.arange(ROWS) // 20 % 2])
def test_small_terms_survive_beside_a_large_one(groups):
    p = np.full(ROWS, 0.1)
    p[[0, 21]] = 1e14
    found = fl.evaluate({"mae": fl.MAE()}, np.zeros(ROWS), p, groups=groups)["mae"]
    assert_allclose(found, [math.fsum(p[groups == g]) / (ROWS // 2) for g in (0, 1)], rtol=2e-15)


def test_a_group_of_no_weight_is_listed_and_an_absent_one_is_not():
    groups = np.arange(ROWS) // 10 * 2
    y, w = np.zeros(ROWS), groups % 4 == 0
    found = fl.evaluate({"mae": fl.MAE()}, y, y + 1, groups=groups, sample_weight=w)
    assert_array_equal(found["group"], np.unique(groups))
    assert_array_equal(found["mae"], np.resize([1, np.nan], ROWS // 10))


@pytest.mark.parametrize("order", ORDERS)
def test_the_first_bad_element_is_reported_in_any_order(order):
    y = np.ones(ROWS)
    y[[31_000, 59_000]] = np.nan
    with pytest.raises(fl.InputError) as caught:
        fl.evaluate(LOSSES, y, y, groups=ORDERS[order](np.random.default_rng(2)))
    assert caught.value.index == (31_000,)
