"""Every loss against the reference and against its own finite differences."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_close, assert_matches_reference, each, each_dtype
from table import CASES, DIFFERENTIABLE, ELEMENTWISE, EVERY_CASE, flatten


def test_every_loss_has_a_row():
    exported = {getattr(fl, name) for name in fl.__all__ if name[0].isupper()}
    losses = {kind for kind in exported if issubclass(kind, fl.Loss)} - {fl.Loss, fl.Custom, fl.Sum}
    assert losses == {type(case.loss) for case in EVERY_CASE}


@each_dtype
@each(CASES)
def test_against_the_reference(case, dtype, isa):
    arrays = case.sample(301, dtype)
    weights = np.random.default_rng(1).integers(0, 4, 301).astype(dtype) / 3
    for reduction in case.reductions:
        assert_matches_reference(case.loss, *arrays, reduction=reduction)
        assert_matches_reference(case.loss, *arrays, reduction=reduction, sample_weight=weights)


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("axis", [None, 0])
def test_against_finite_differences(case, axis, isa):
    arrays = case.sample((4, 2), seed=3)
    keywords = {"sample_weight": np.array([1, 0.5, 3, 2]), "axis": axis}
    _, *derivatives = case.results(*arrays, **keywords)
    count, step = len(arrays) - 1, 1e-6
    for which in range(count):
        for index in np.ndindex(arrays[1].shape):
            sides = []
            for shift in (-step, step):
                moved = [array.copy() for array in arrays]
                moved[1 + which][index] += shift
                value, *grads = flatten(case.loss.value_and_grad(*moved, **keywords))
                sides.append(np.array([np.sum(value), grads[which][index]]))
            got = derivatives[which][index], derivatives[count + which][index]
            np.testing.assert_allclose(
                got, (sides[1] - sides[0]) / (2 * step), rtol=1e-6, atol=1e-6
            )


@each_dtype
@pytest.mark.parametrize(
    "loss",
    [fl.MAE(), fl.MAPE(), fl.SMAPE(), fl.WAPE(), fl.RMSE(), fl.RMSLE(), fl.Pinball(0.9),
     fl.SmoothL1(0), fl.EpsilonInsensitive(0)],
    ids=repr,
)  # fmt: skip
def test_a_kink_has_no_slope(loss, dtype, isa):
    y = np.arange(1, 70, dtype=dtype)
    for results in (loss.value_grad_hess(y, y), fl.reference.value_grad_hess(loss, y, y)):
        assert not any(np.any(result) for result in results)


@each_dtype
@each(CASES)
def test_round_numbers(case, dtype, isa):
    """Halves from −3 to 3 fall on every kink, edge and zero of the table's losses."""
    halves = np.append(np.arange(-6, 7) / 2, -0.0)
    axes = [halves[domain.contains(halves)] for domain in case.domains]
    arrays = [grid.ravel().astype(dtype) for grid in np.meshgrid(*axes)]
    if case.heads:
        arrays[1] = np.stack([np.roll(arrays[1], 5 * head) for head in range(*case.heads)], axis=-1)
    assert_matches_reference(case.loss, *arrays, reduction=case.reductions[-1])


@each_dtype
def test_the_edges_belong_to_the_inside(dtype, isa):
    y, p = np.zeros(2, dtype), np.array([-0.5, 0.5], dtype)
    assert fl.Huber(0.5).value_grad_hess(y, p, reduction="sum")[2].tolist() == [1, 1]
    assert fl.SmoothL1(0.5).value_grad_hess(y, p, reduction="sum")[2].tolist() == [2, 2]
    assert fl.EpsilonInsensitive(0.5).value_and_grad(y, p)[1].tolist() == [0, 0]
    assert not np.any(fl.SMAPE().value_grad_hess(y, y, reduction="none"))


@each_dtype
@pytest.mark.parametrize("kind", [fl.Pinball, fl.Expectile])
@pytest.mark.parametrize("count", [1, 2, 3, 16, 17, 99, 2500])
def test_heads_are_separate_losses(kind, count, dtype, isa):
    rng = np.random.default_rng(count)
    levels = np.linspace(0, 1, count + 2)[1:-1]
    y, p = rng.normal(size=37).astype(dtype), rng.normal(size=(37, count)).astype(dtype)
    together = kind(levels.tolist()).value_grad_hess(y, p, reduction="none")
    for head in {0, count // 3, count - 1}:
        alone = kind(levels[head]).value_grad_hess(y, p[:, head], reduction="none")
        assert_close([result[:, head] for result in together], alone, dtype)
    assert_matches_reference(kind(levels.tolist()), y, p)


def test_a_head_pays_for_standing_above_the_next(isa):
    y, p = np.zeros(2), np.array([[3.0, 1.0, 1.0], [-1.0, 2.0, -2.0]])
    levels = [0.25, 0.5, 0.75]
    plain = fl.Pinball(levels).value_grad_hess(y, p, reduction="none")
    ordered = fl.Pinball(levels, crossing_penalty=2.0).value_grad_hess(y, p, reduction="none")
    value, grad, hess = np.subtract(ordered, plain).tolist()
    assert value == [[4, 0, 0], [0, 8, 0]]
    assert grad == [[2, -2, 0], [0, 2, -2]]
    assert not np.any(hess)


@each_dtype
@each([case for case in ELEMENTWISE if case.row.third])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_a_scalar_third_argument(case, reduction, dtype, isa):
    y, p, _ = case.sample((900, 3), dtype)
    weights = np.linspace(0, 2, 900, dtype=dtype)
    for keywords in ({}, {"sample_weight": weights}, {"axis": 0}, {"axis": 1}):
        keywords = {"reduction": reduction, **keywords}
        value, d_p, d_t, dd_p, dd_t = case.results(y, p, np.full_like(p, 0.75), **keywords)
        got = case.results(y, p, 0.75, **keywords)
        assert_close(got, [value, d_p, d_t.sum(dtype=float), dd_p, dd_t.sum(dtype=float)], dtype)
        assert type(got[2]) is type(got[4]) is float
        assert_matches_reference(case.loss, y, p, 0.75, **keywords)


@each([case for case in ELEMENTWISE if case.row.third])
@pytest.mark.parametrize("third", [0.1, 30.1, 1e-50, 1e50])
def test_a_scalar_third_argument_that_float32_cannot_hold(case, third, isa):
    y, p, _ = case.sample(50, np.float32)
    assert_matches_reference(case.loss, y, p, min(third, 200.1) if case.log_link else third)
