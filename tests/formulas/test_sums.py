"""A sum of losses is the sum of their results."""

import pickle

import numpy as np
import pytest

import fusedloss as fl

RNG = np.random.default_rng(0)
LEVELS = (0.1, 0.5, 0.9)
RIDGE = fl.Custom(lambda y, p: p**2, name="ridge")
THREE = fl.Custom(lambda y, p, a, b: a * p * p + b**3, name="three")
SUMS = [
    0.7 * fl.MSE() + 0.3 * fl.MAE(),
    3 * fl.Huber(),
    1e-30 * fl.MSE() + fl.LogCosh() + fl.MSLE() / 4,
    fl.Poisson("log") + 2 * fl.Tweedie(1.5, "log") + 0.1 * RIDGE,
    fl.MAE() + 2 * fl.GaussianNLL(),
    fl.LaplaceNLL() + 0.5 * fl.GaussianCRPS() + THREE + RIDGE,
    fl.Pinball(LEVELS, crossing_penalty=2) + 0.5 * fl.Expectile(LEVELS),
    fl.Pinball(LEVELS) + 3 * fl.Expectile((0.2, 0.7, 0.999)),
]


def arrays_for(loss, dtype):
    heads = (3,) if loss._description.heads else ()
    predicted = RNG.uniform(0.1, 3, (len(loss._description.predicted), 2101, *heads))
    return [each.astype(dtype) for each in (RNG.uniform(0.1, 3, 2101), *predicted)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("loss", SUMS, ids=repr)
def test_sums_agree_with_their_terms_and_the_reference(loss, dtype, isa):
    y, *predicted = arrays_for(loss, dtype)
    w = RNG.integers(0, 3, len(y)).astype(dtype)
    parts = (
        k * term(y, *predicted[: len(term._description.predicted)], sample_weight=w)
        for k, term in loss.terms
    )
    assert loss(y, *predicted, sample_weight=w) == pytest.approx(sum(parts), rel=1e-6)
    assert fl.validate(loss, y, *predicted, reduction="none").ok
    assert fl.validate(loss, y, *predicted, sample_weight=w, axis=0).ok


@pytest.mark.parametrize("loss", SUMS, ids=repr)
def test_sums_in_the_wide_type(loss):
    y, *predicted = (each[:50] for each in arrays_for(loss, float))
    faint = loss.value_grad_hess(
        y, *predicted, sample_weight=np.full(50, 2.0**-1030), reduction="none"
    )
    for got, wanted in zip(
        faint, loss.value_grad_hess(y, *predicted, reduction="none"), strict=True
    ):
        np.testing.assert_allclose(np.ldexp(got, 1030), wanted, rtol=1e-9, atol=1e-12)


def test_sums_are_multiplied_out():
    nested = np.float64(2) * (fl.MSE() + 3 * (fl.MAE() + fl.MSE())) + fl.Huber() * 1
    assert repr(nested) == "8.0 * MSE() + 6.0 * MAE() + Huber(delta=1.0)"
    assert (
        nested
        == sum([8 * fl.MSE(), 6 * fl.MAE(), fl.Huber()])
        == pickle.loads(pickle.dumps(nested))
    )


@pytest.mark.parametrize("factor", [0, -1, np.inf, np.nan, True])
def test_factors_are_finite_and_positive(factor):
    with pytest.raises(ValueError, match="factor must be a finite number > 0"):
        factor * fl.MSE()


@pytest.mark.parametrize("other", [fl.RMSE(), fl.WAPE(), fl.R2(), fl.Bias(), 1.0, "MSE"], ids=repr)
def test_terms_are_elementwise_losses(other):
    with pytest.raises(TypeError, match=r"pooled|a score|unsupported operand"):
        fl.MSE() + other


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (fl.MSE(), fl.Poisson("log"), "logarithm"),
        (fl.MSE(), fl.Pinball(LEVELS), "3 heads"),
        (fl.GaussianNLL(), fl.LaplaceNLL(), "a variance"),
    ],
)
def test_terms_read_their_arrays_alike(a, b, cause):
    with pytest.raises(ValueError, match=cause):
        a + b


def test_the_domain_is_that_of_every_term():
    loss = fl.MSE() + fl.Poisson() + fl.Custom(lambda y, p: np.sqrt(9 - p))
    with pytest.raises(fl.InputError, match=r"y_true\[1\] is -1.*needs a target ≥ 0"):
        loss([1, -1], [1, 1])
    with pytest.raises(fl.InputError, match=r"y_pred\[0\] is 10.*outside its domain"):
        loss([1, 1], [10, 1])
    with pytest.raises(fl.InputError, match=r"variance\[0\] is 0.*a variance > 0"):
        (RIDGE + fl.MSE() + fl.GaussianNLL())([1], [1], variance=[0])


def test_a_factor_brings_a_term_back_into_range():
    assert (1e-200 * fl.MSE() + fl.MAE())([0], [1e200]) == pytest.approx(2e200)
