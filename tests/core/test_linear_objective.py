"""A linear model's objective: every loss against the reference, every input, and every fault."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fusedloss as fl
from core.checks import assert_close, assert_same_bits, each
from core.matrices import FORMS, csr, each_form, features
from fusedloss.linear import Objective
from table import DIFFERENTIABLE


def problem(case, rows=613, columns=4):
    """X, y, the coefficients with an intercept, and keywords that keep predictions typical."""
    y, prediction, *spread = case.sample(rows)
    rng = np.random.default_rng(1)
    x, coef = features(rows, columns), rng.normal(size=(columns + 1, *case.heads))
    keywords = {"offset": prediction - x @ coef[:-1] - coef[-1], "intercept": True}
    names = case.loss._plan.signature.names[2:-1]
    keywords |= dict(zip(names, spread, strict=True))
    return x, y, coef, keywords


def assert_matches_reference(loss, x, y, coef, **keywords):
    objective = Objective(loss, x, y, **keywords)
    expected = fl.reference.linear_objective(loss, x, y, coef, **keywords)
    got = objective.value_grad_hess(coef)
    for one, other in zip(got, expected, strict=True):
        assert np.shape(one) == np.shape(other)
        np.testing.assert_allclose(one, other, rtol=1e-11, atol=1e-12 * np.abs(other).max())
    assert_close(objective.value_and_grad(coef), got[:2])
    assert objective(coef) == objective.value_and_grad(coef)[0] == got[0]


@each(DIFFERENTIABLE)
def test_against_the_reference(case, isa):
    x, y, coef, keywords = problem(case)
    assert_matches_reference(case.loss, x, y, coef, **keywords)
    weights = np.arange(len(y)) % 4 / 2
    assert_matches_reference(case.loss, x, y, coef, sample_weight=weights, **keywords)


@each(DIFFERENTIABLE)
def test_derivatives_against_finite_differences(case):
    x, y, coef, keywords = problem(case, rows=40)
    objective = Objective(case.loss, x, y, sample_weight=np.arange(40), **keywords)
    _, grad, hess = objective.value_grad_hess(coef)
    step = 1e-6 * np.random.default_rng(2).normal(size=coef.shape)
    above, below = objective.value_and_grad(coef + step), objective.value_and_grad(coef - step)
    assert (above[0] - below[0]) / 2 == pytest.approx(np.sum(grad * step), rel=1e-5, abs=1e-13)
    change = np.einsum("...ij,j...->i...", hess, step)
    np.testing.assert_allclose((above[1] - below[1]) / 2, change, rtol=1e-5, atol=1e-12)


@each_form
@pytest.mark.parametrize(
    "loss", [fl.Huber(), fl.RMSE(), fl.Pinball([0.1, 0.5, 0.9], crossing_penalty=2)], ids=repr
)
def test_every_form_of_matrix(isa, form, loss):
    for rows, columns in (1, 2), (1100, 7), (700, 45):
        heads = np.shape(getattr(loss, "tau", 0))
        coef = np.random.default_rng(0).normal(size=(columns, *heads)) / columns
        y = np.linspace(-1, 2, rows)
        if rows > 1 or loss != fl.RMSE():  # Whose Hessian is then all cancellation.
            assert_matches_reference(loss, form(features(rows, columns)), y, coef)


@pytest.mark.parametrize(
    "loss",
    [
        fl.Custom(lambda y, p: np.expm1(0.5 * (p - y)) - 0.5 * (p - y)),
        0.7 * fl.MSE() + 0.3 * fl.MAE(),
        fl.Pinball([0.2, 0.8], crossing_penalty=1) + fl.Expectile([0.2, 0.8]),
    ],
    ids=["formula", "sum", "sum with heads"],
)
def test_formulas_and_sums(isa, loss):
    x, y = features(700, 3), np.linspace(-1, 2, 700)
    coef = np.random.default_rng(0).normal(size=(4, 2) if loss._description.heads else 4)
    assert_matches_reference(loss, x, y, coef, sample_weight=y * y, offset=y / 2, intercept=True)


@each_form
@pytest.mark.parametrize("columns", [3, 20])
def test_coefficients_of_zero(form, columns):
    x, y = form(features(700, columns)), np.linspace(-1, 2, 700)
    coef = np.zeros((columns + 1, 2))
    coef[-1] = 0.5, 1.5
    assert_matches_reference(fl.Expectile([0.2, 0.7]), x, y, coef, intercept=True)
    coef[-2, 1] = 1
    assert_matches_reference(fl.Expectile([0.2, 0.7]), x, y, coef, intercept=True)


def test_a_sum_keeps_its_spread():
    loss, x = fl.GaussianNLL() + fl.MAE(), features(90, 3)
    assert_matches_reference(loss, x, np.arange(90), np.ones(3), variance=2.5)


def test_what_a_formula_may_not_do():
    with pytest.raises(TypeError, match="2 predicted arguments"):
        Objective(fl.Custom(lambda y, mean, width: (y - mean) ** 2 * width), [[1]], [1], width=1)
    root = fl.Custom(lambda y, p: (np.sqrt(p) - y) ** 2)
    assert input_error(root, [[1.0], [-1.0]], [1, 1], [1])[1] == (1,)


def test_more_heads_than_a_tile_holds():
    loss = fl.Pinball(np.linspace(0.01, 0.99, 1100), crossing_penalty=1)
    assert_matches_reference(loss, features(9, 2), np.arange(9), features(2, 1100, seed=1))


def test_heads_take_weights_and_offsets_by_row_or_by_element():
    loss, x, y, coef = fl.Expectile([0.2, 0.7]), features(50, 3), np.arange(50), features(3, 2)
    for shape in (50,), (50, 1), (50, 2), (1, 2):
        each = np.random.default_rng(0).random(shape)
        assert_matches_reference(loss, x, y, coef, sample_weight=each, offset=each)


def test_only_an_intercept():
    objective = Objective(fl.MSE(), np.empty((3, 0)), [1, 2, 6], intercept=True, offset=1)
    assert_close(objective.value_grad_hess([2.0]), [14 / 3, np.zeros(1), np.full((1, 1), 2.0)])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda x: x.astype(np.int8),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f8"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
        np.ma.array,
        lambda x: pytest.importorskip("pandas").DataFrame(x).convert_dtypes(),
        lambda x: pytest.importorskip("polars").DataFrame(x),
        lambda x: csr(x, np.int8),
        *(lambda x, f=f: csr(x).asformat(f) for f in ("csc", "coo", "bsr", "dia", "lil", "dok")),
    ],
)
def test_other_inputs_are_converted(convert):
    x, y, coef = np.round(3 * features(30, 4)), np.arange(30), np.linspace(-1, 1, 4)
    expected = Objective(fl.Huber(), x, y).value_grad_hess(coef)
    assert_close(Objective(fl.Huber(), convert(x), y[:, None]).value_grad_hess(coef), expected)


@each_form
def test_nothing_is_copied(form):
    x, y, coef = form(features(5000, 8)), np.ones(5000, np.float32), np.ones(8)
    tracemalloc.start()
    try:
        Objective(fl.WAPE(), x, y, sample_weight=y, offset=y).value_grad_hess(coef)
        assert tracemalloc.get_traced_memory()[1] < y.nbytes
    finally:
        tracemalloc.stop()


def test_float32_features_are_summed_in_float64():
    x, y, coef = features(3000, 5), np.arange(3000.0), np.linspace(0.1, 1, 5)
    single = Objective(fl.MSE(), x.astype(np.float32), y).value_grad_hess(coef)
    assert_close(single, Objective(fl.MSE(), x, y).value_grad_hess(coef))


def test_it_pickles():
    objective = Objective(fl.GaussianNLL(), features(9, 2), np.arange(9), offset=2, variance=3.0)
    copied = pickle.loads(pickle.dumps(objective))
    assert_same_bits(copied.value_grad_hess([1, 2]), objective.value_grad_hess([1, 2]))


def test_it_needs_only_numpy():
    code = """import sys
from fusedloss import MSE
from fusedloss.linear import Objective
assert Objective(MSE(), [[1.0]], [3.0])([1.0]) == 4
assert not {"scipy", "sklearn", "pandas"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


# The ends of the range.


@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e200, 1e308])
@pytest.mark.parametrize("loss", [fl.Huber(), fl.RMSE(), fl.WAPE()], ids=repr)
def test_weights_of_any_size(loss, size):
    x, y, coef = features(40, 3), np.arange(40), np.ones(3)
    weighted = Objective(loss, x, y, sample_weight=np.full(40, size), offset=y / 3)
    assert_close(
        weighted.value_grad_hess(coef), Objective(loss, x, y, offset=y / 3).value_grad_hess(coef)
    )


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_a_root_whose_squares_leave_the_range(size):
    x, y, coef = features(40, 3), np.arange(40), np.ones(3)
    value, grad, hess = Objective(fl.RMSE(), x, y * size).value_grad_hess(coef * size)
    expected = Objective(fl.RMSE(), x, y).value_grad_hess(coef)
    assert_close([value / size, grad, hess * size], expected)


def test_a_perfect_fit_under_a_root():
    x = np.round(features(40, 3))
    for result in Objective(fl.RMSE(), x, x.sum(axis=1)).value_grad_hess(np.ones(3)):
        assert not np.any(result)


def test_a_step_too_far_is_infinite():
    assert Objective(fl.Poisson(link="log"), [[1.0], [2.0]], [1, 1])([500.0]) == np.inf


def test_an_element_that_needs_the_wide_type():
    assert_matches_reference(fl.PseudoHuber(), [[1.0], [2.0], [1.0]], [1, 1e180, 2], np.ones(1))


# Faults.


def input_error(loss, x, y, coef, **keywords):
    """The same from each of the three calls."""
    objective, found = Objective(loss, x, y, **keywords), set()
    for call in objective, objective.value_and_grad, objective.value_grad_hess:
        with pytest.raises(fl.InputError) as caught:
            call(coef)
        found.add((caught.value.argument, caught.value.index))
    (only,) = found
    return only


@each_form
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("loss", [fl.MSE(), fl.Tukey(), fl.Poisson(link="log")], ids=repr)
def test_a_bad_feature(form, bad, loss):
    x, y = features(1500, 9), np.ones(1500)
    x[1400, 0] = x[777, 8] = bad
    for coef in np.zeros(9), np.full(9, -0.1):
        for weights in None, np.arange(1500) < 700:
            assert input_error(loss, form(x), y, coef, sample_weight=weights) == ("X", (777, 8))


def test_a_null_feature():
    assert input_error(fl.MSE(), [[1, 2], [None, 3]], [1, 2], [0, 0]) == ("X", (1, 0))


@pytest.mark.parametrize("form", [FORMS["C"], FORMS["csr"]])
@pytest.mark.parametrize(
    ("argument", "bad", "named"),
    [
        ("y", np.nan, "y"),
        ("sample_weight", -1, "sample_weight"),
        ("sample_weight", np.inf, "sample_weight"),
        ("offset", np.nan, "offset"),
        ("variance", 0, "variance"),
        ("variance", np.nan, "variance"),
    ],
)
def test_the_first_bad_row_is_named(form, argument, bad, named, set_threads):
    set_threads(3)
    arrays = {name: np.ones(20_000) for name in ("y", "sample_weight", "offset", "variance")}
    arrays[argument][[12_345, 19_000]] = bad
    x = form(np.ones((20_000, 2)))
    assert input_error(fl.GaussianNLL(), x, coef=[1, 1], **arrays) == (named, (12_345,))


def test_outside_the_domain():
    x = [[1.0], [-2.0]]
    assert input_error(fl.Poisson(link="log"), x, [1, -1], [1]) == ("y", (1,))
    assert input_error(fl.Poisson(), x, [1, 1], [np.nan]) == ("coef", (0,))
    with pytest.raises(fl.InputError, match=r"prediction\[1\] is -1.5, but Poisson needs"):
        Objective(fl.Poisson(), x, [1, 1], offset=0.5)([1])
    assert input_error(fl.Pinball([0.1, 0.9]), x, [1, None], [[1, 2]]) == ("y", (1,))


def test_a_prediction_whose_terms_overflow():
    with pytest.raises(fl.InputError, match=r"prediction\[0\] is NaN, as its terms overflow"):
        Objective(fl.MSE(), [[1e300, 1e300]], [1], offset=-np.inf)([1e300, 1e300])


def test_a_row_of_no_weight_may_have_any_target_and_offset():
    x, y, offset = features(4, 2), [1, np.nan, -5, 2], [0, 0, -np.inf, 1]
    loss, coef = fl.Poisson(link="log"), [0.5, 1]
    kept = Objective(loss, x[[0, 3]], [1, 2], offset=[0, 1]).value_grad_hess(coef)
    assert_close(Objective(loss, x, y, [1, 0, 0, 1], offset).value_grad_hess(coef), kept)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda m: m.indices.put(-1, 3),
        lambda m: m.indices.put(5, -1),
        lambda m: m.indptr.put(-1, 2**30),
        lambda m: m.indptr.put(0, -7),
        lambda m: m.indptr.put(9, 1),
        lambda m: setattr(m, "indptr", m.indptr[:-1]),
        lambda m: setattr(m, "data", m.data[:-1]),
    ],
)
def test_malformed_sparse_indices(index, spoil):
    x, y, coef = csr(features(600, 3), index=index), np.ones(600), np.ones(3)
    before = Objective(fl.MSE(), x, y)
    before(coef)
    spoil(x)
    for objective in before, Objective(fl.MSE(), x, y):
        for call in objective, objective.value_grad_hess:
            with pytest.raises(ValueError, match="malformed sparse"):
                call(coef)


@pytest.mark.parametrize("kind", ["csc", "coo", "bsr"])
def test_a_malformed_matrix_is_not_converted(kind):
    x = csr(features(6, 4)).asformat(kind)
    (x.row if kind == "coo" else x.indices)[0] = 10**6
    with pytest.raises(ValueError, match="malformed sparse"):
        Objective(fl.MSE(), x, np.ones(6))


def test_a_mean_of_nothing():
    for x, y, weights in (np.empty((0, 2)), [], None), (np.ones((2, 2)), [1, 2], [0, 0]):
        with pytest.raises(ValueError, match="mean of nothing"):
            Objective(fl.MSE(), x, y, weights).value_and_grad([1, 1])
    with pytest.raises(ValueError, match="every target is 0"):
        Objective(fl.WAPE(), [[1.0]], [0])([1])


@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (TypeError, "no gradient", {"loss": fl.R2()}),
        (TypeError, "must be a loss", {"loss": fl.MSE}),
        (TypeError, "variance is missing", {"loss": fl.GaussianNLL()}),
        (TypeError, "unexpected keyword", {"scale": 1.0}),
        (TypeError, "True or False", {"intercept": 2.5}),
        (TypeError, "real numbers", {"X": np.ones((3, 2), complex)}),
        (ValueError, "two axes", {"X": np.ones(3)}),
        (ValueError, "y has shape", {"y": np.ones(4)}),
        (ValueError, "y has shape", {"y": np.ones((3, 2))}),
        (ValueError, "offset has shape", {"offset": np.ones(1)}),
        (ValueError, "sample_weight has shape", {"sample_weight": np.ones(2)}),
        (ValueError, "one for the intercept", {"intercept": True}),
        (ValueError, "coef has shape", {"loss": fl.Pinball([0.1, 0.9])}),
    ],
)
def test_arguments_that_are_refused(error, words, changes):
    with pytest.raises(error, match=words):
        Objective(**{"loss": fl.MSE(), "X": np.ones((3, 2)), "y": np.ones(3)} | changes)([1, 1])


def test_indexes_must_pair_up():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1.0, 2.0], "y": [1.0, 4.0]})
    assert Objective(fl.MAE(), frame[["a"]], frame[["y"]])([1]) == 1
    with pytest.raises(ValueError, match="different indexes"):
        Objective(fl.MAE(), frame[["a"]], frame["y"][::-1])
