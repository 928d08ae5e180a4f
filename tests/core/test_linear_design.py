"""The passes over a matrix of features, against NumPy's products."""

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_close, assert_same_bits
from core.matrices import DENSE_FORMS, each_form, features, with_ones
from fusedloss._engine._design import Design

# On both sides of a vector, a strip of the symmetric update, and a block of rows.
SHAPES = [(0, 3), (4, 0), (1, 1), (1, 9), (7, 1), (9, 5), (65, 8), (257, 13), (1031, 33), (523, 70)]


@each_form
@pytest.mark.parametrize("intercept", [False, True])
def test_products(isa, form, intercept):
    rng = np.random.default_rng(0)
    for rows, columns in SHAPES:
        plain = features(rows, columns)
        design = Design(form(plain))
        centre = None if design.is_sparse or not intercept else rng.normal(size=columns)
        x = with_ones(plain if centre is None else plain - centre, intercept)
        w, v = rng.normal(size=rows), rng.normal(size=(rows, 3))
        coef = rng.normal(size=(x.shape[1], 2))
        gram = (x.T * w) @ x
        got = design.gram(w, v, intercept, centre=centre)
        assert_close(got, [x.T @ v, gram])
        np.testing.assert_array_equal(got[1], got[1].T)
        assert_close(
            design.gram(w, v[:, 1], intercept, centre=centre, order="diagonal"),
            [x.T @ v[:, 1], gram.diagonal()],
        )
        assert_close([design.gram(None, None, intercept, centre=centre)[1]], [x.T @ x])
        assert design.gram(w, v, intercept, centre=centre, order=1)[1] is None
        for each in (coef, coef[:, 0]):
            assert_close([design.predict(each, intercept, centre=centre)], [x @ each])
            assert_close([design.gram_times(w, each, intercept, centre=centre)], [gram @ each])


@each_form
def test_each_head_has_its_own_weights(form):
    x, w, v = features(300, 4), features(300, 3, seed=1), features(4, 3, seed=2)
    grams = np.einsum("ni,nq,nj->qij", x, w, x)
    design = Design(form(x))
    assert_close([design.gram(w, None, False)[1]], [grams])
    assert_close([design.gram(w, None, False, order="diagonal")[1]], [np.einsum("qii->iq", grams)])
    assert_close([design.gram_times(w, v, False)], [np.einsum("qij,jq->iq", grams, v)])


@each_form
def test_take(form):
    x, rows = features(20, 3), np.array([7, 0, 7, 19])
    assert_close([Design(form(x)).take(rows).predict(np.eye(3), False)], [x[rows]])


@each_form
@pytest.mark.parametrize("weighted", [False, True])
def test_moments(form, weighted):
    x = features(700, 5)
    x[:, 1], x[:, 2], x[:, 3] = 0, 0.375, 2**23 + np.arange(700) % 3
    w = np.arange(700) % 5 / 3 if weighted else None
    mean, scale = Design(form(x)).moments(w)
    expected = np.average(x, axis=0, weights=w)
    deviation = np.sqrt(np.average((x - expected) ** 2, axis=0, weights=w))
    np.testing.assert_allclose(mean, expected, rtol=1e-12)
    np.testing.assert_allclose(scale[[0, 3, 4]], deviation[[0, 3, 4]], rtol=1e-10)
    assert scale[1] == scale[2] == 0


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_moments_whose_squares_leave_the_range(size):
    x = features(50, 2)
    mean, scale = Design(x * size).moments(None)
    assert_close([mean / size, scale / size], [x.mean(axis=0), x.std(axis=0)])


@pytest.mark.parametrize("form", DENSE_FORMS.values(), ids=DENSE_FORMS)
def test_a_centre_keeps_the_digits_of_a_distant_column(form):
    x, y = np.round(features(600, 3)), features(600, 1, seed=1)[:, 0]
    coef, centre = np.array([0.1, 0.2, 0.3, 0.4]), np.array([2.0**23, 0, 2020])
    arguments = (fl.Huber()._plan, coef, y, None, None, ())
    near = Design(form(x)).sums(*arguments, intercept=True, order=2)
    far = Design(form(x + centre)).sums(*arguments, intercept=True, order=2, centre=centre)
    assert_close(far, near)


@each_form
@pytest.mark.parametrize("floor", [0.0, 0.25, 1.0])
def test_floor_under_the_curvature(isa, form, floor):
    x, (y, w) = features(601, 3), np.abs(features(2, 601, seed=1))
    coef, loss = np.array([1.0, -2, 0.5]), fl.Cauchy()
    y[5] = x[5] @ coef
    _, g, h = loss.value_grad_hess(y, x @ coef, sample_weight=w, reduction="sum")
    r = x @ coef - y
    curvature = np.maximum(h, floor * np.divide(g, r, out=np.zeros_like(g), where=r != 0))
    for order, part in (2, np.asarray), ("diagonal", np.diagonal):
        sums = Design(form(x)).sums(
            loss._plan, coef, y, w, None, (), intercept=False, order=order, floor=floor
        )
        assert_close([sums.weight, sums.grad], [w.sum(), x.T @ g])
        assert_close([sums.hess], [part((x.T * curvature) @ x)])


@each_form
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_every_pass_finds_a_bad_feature(isa, form, bad):
    x = features(600, 11)
    x[590, 2] = x[301, 10] = bad
    design, zeros, coef = Design(form(x)), np.zeros(600), np.zeros(11)
    for run in (
        lambda: design.predict(coef, False),
        lambda: design.gram(zeros, None, False),
        lambda: design.gram(zeros, zeros, False, order=1),
        lambda: design.gram(zeros, None, True, order="diagonal"),
        lambda: design.gram_times(zeros, coef, False),
        lambda: design.moments(None),
    ):
        with pytest.raises(fl.InputError) as caught:
            run()
        assert (caught.value.argument, caught.value.index) == ("X", (301, 10))


@each_form
def test_same_bits_for_any_number_of_threads(form, set_threads):
    x, y = features(30_000, 12), features(30_000, 1, seed=1)[:, 0]
    design, coef = Design(form(x)), np.linspace(-1, 1, 13)

    def results(threads):
        set_threads(threads)
        sums = design.sums(fl.LogCosh()._plan, coef, y, y * y, y, (), intercept=True, order=2)
        return [*sums, *design.gram(y, y, True), design.gram_times(y, coef, True)]

    alone = results(1)
    for threads in (2, 3, 5):
        assert_same_bits(results(threads), alone)
