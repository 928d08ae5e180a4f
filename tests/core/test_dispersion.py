"""The negative binomial and Gamma likelihoods, where their log-gammas cancel and on real counts."""

import functools
import importlib
import itertools
import math

import numpy as np
import pytest
from mpmath import mp
from scipy import stats

import fusedloss as fl
from core.checks import each_dtype
from fusedloss.reference._problem import read
from fusedloss.reference._validate import judge
from table import flatten

KINDS = [fl.NegativeBinomialNLL, fl.GammaNLL]
DIGITS = {np.float32: 1e-5, np.float64: 1e-12}
each_kind = pytest.mark.parametrize("kind", KINDS)
each_link = pytest.mark.parametrize("link", ["identity", "log"])


def distribution(kind, mean, dispersion):
    if kind is fl.GammaNLL:
        return stats.gamma(1 / dispersion, scale=mean * dispersion)
    return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))


def linked(link, *arrays):
    return [np.log(array) if link == "log" else array for array in arrays]


@each_kind
@each_link
def test_against_scipy(kind, link, isa):
    mean, dispersion = np.exp(np.random.default_rng(0).uniform(-3, [[5], [1.5]], (2, 500)))
    model = distribution(kind, mean, dispersion)
    y = model.rvs(random_state=0)
    expected = -(model.logpdf(y) if kind is fl.GammaNLL else model.logpmf(y))
    mean, dispersion = linked(link, mean, dispersion)
    got = kind(link)(y, mean, dispersion=dispersion, reduction="none")
    np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-12)


@each_dtype
def test_no_dispersion_is_poisson(dtype, isa):
    y, mean = np.array(list(itertools.product([0, 1, 2.5, 9, 1e6], [0.1, 3, 1e6])), dtype).T
    value, grad, slope, hess, bend = flatten(
        fl.NegativeBinomialNLL().value_grad_hess(y, mean, np.zeros_like(y), reduction="none")
    )
    poisson = fl.Poisson(full=True).value_grad_hess(y, mean, reduction="none")
    np.testing.assert_array_equal(value, poisson[0])
    np.testing.assert_allclose([grad, hess], poisson[1:], rtol=4 * np.finfo(dtype).eps)
    y, mean = y.astype(float), mean.astype(float)
    np.testing.assert_allclose(slope, (y - (mean - y) ** 2) / 2, rtol=DIGITS[dtype])
    expected = (mean - y) ** 2 * (2 * mean + y) / 3 - y * y / 2 + y / 6
    np.testing.assert_allclose(bend, expected, rtol=DIGITS[dtype])


@each_dtype
@each_kind
@each_link
def test_good_fits_at_any_count_and_dispersion(kind, link, dtype, isa):
    counts = 1e-6, 0.4, 1, 3, 7, 8, 30, 250, 1e4, 1e7, 1e12
    dispersions = 1e-13, 1e-6, 4e-3, 0.06, 0.124, 0.126, 0.24, 0.26, 1, 30, 1e5
    y, dispersion, z = np.array(list(itertools.product(counts, dispersions, (-2, 0.01, 0.7)))).T
    deviation = np.sqrt(dispersion + (kind is fl.NegativeBinomialNLL) / y)
    arrays = np.array([y, *linked(link, y * np.exp(z * deviation.clip(0, 1)), dispersion)], dtype)
    # One element a call, as one that needs a wider type would take the others with it.
    loss, points = kind(link), arrays.T[..., None]
    found = np.hstack([flatten(loss.value_grad_hess(*at, reduction="none")) for at in points])
    call = loss._plan.call(*arrays[:2], (arrays[2],), {}, None)
    report = judge(read(loss, call, "none", None, "raise"), [tuple(found)])
    assert report.ok, (report, [arrays[:, each.index[0]] for each in report.comparisons])


@each_dtype
@pytest.mark.parametrize("dispersion", [1e-3, 1e-7, 1e-12, 1e-30])
@pytest.mark.parametrize(("y", "mean"), [(0, 0.5), (1, 4), (7, 7), (5000, 5200), (2**40, 2**39)])
def test_derivatives_keep_their_own_digits_as_the_dispersion_vanishes(
    y, mean, dispersion, dtype, isa
):
    arrays = np.array([y, mean, dispersion], dtype)[:, None]

    def textbook(alpha):
        k = 1 / alpha
        ways = mp.loggamma(y + k) - mp.loggamma(k) - mp.loggamma(y + 1)
        return (y + k) * mp.log(1 + alpha * mean) - y * mp.log(alpha * mean) - ways

    with mp.workprec(1024):
        alpha = mp.mpf(arrays[2].item())
        step = mp.ldexp(alpha, -60)
        low, middle, high = (textbook(alpha + i * step) for i in (-1, 0, 1))
        exact = middle, (high - low) / (2 * step), (high - 2 * middle + low) / step**2
    loss = fl.NegativeBinomialNLL()
    for call in loss.value_grad_hess, lambda *a, **k: fl.reference.value_grad_hess(loss, *a, **k):
        got = np.ravel(flatten(call(*arrays, reduction="none"))[::2])
        np.testing.assert_allclose(got, np.array(exact, float), rtol=DIGITS[dtype])


@pytest.mark.parametrize(
    ("kind", "point", "expected"),
    [
        (fl.NegativeBinomialNLL, (2, 1e5, 0), 1e5),
        (fl.NegativeBinomialNLL, (2, -1e5, 0), 2e5),
        (fl.NegativeBinomialNLL, (1, 0, 1e5), 1e5),
        (fl.NegativeBinomialNLL, (1, -1e5, 1e5), 1e5 + math.log(2)),
        (fl.NegativeBinomialNLL, (0, 0, 1e5), 0),
        (fl.NegativeBinomialNLL, (1, 0, -1e5), 1),
        (fl.GammaNLL, (1, 1e5, 0), 1e5),
        (fl.GammaNLL, (1, 0, 1e5), 1e5),
        (fl.GammaNLL, (1, -1e5, 1e5), 1e5 + 1),
        (fl.GammaNLL, (1, 0, -1e5), (math.log(math.tau) - 1e5) / 2),
        (fl.GammaNLL, (2, 0, -1e5), math.inf),
    ],
)
def test_logarithms_whose_exponentials_leave_the_range(kind, point, expected, isa):
    results = flatten(kind("log").value_grad_hess(*([x] for x in point)))
    assert results[0] == pytest.approx(expected, rel=1e-14, abs=0)
    assert not np.isnan(np.hstack(results)).any()


@each_link
def test_best_constants(link):
    y = np.random.default_rng(0).gamma(3, 5, 400)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    for kind, targets, expected in [
        (fl.GammaNLL, y, (shape * scale, 1 / shape)),
        (fl.GammaNLL, [0.1] * 7, (0.1, 0)),
        (fl.NegativeBinomialNLL, [3, 4, 4, 5], (4, 0)),
        (fl.NegativeBinomialNLL, [0, 0], (0, 0)),
    ]:
        with np.errstate(divide="ignore"):
            expected = linked(link, *expected)
        assert kind(link).best_constant(targets) == pytest.approx(expected, rel=1e-9, abs=0)


def test_doctor_visits_fit_far_better_than_under_poisson():
    api = pytest.importorskip("statsmodels.api")
    visits = api.datasets.randhie.load_pandas().endog.to_numpy(float).ravel()
    mean, dispersion = fl.NegativeBinomialNLL().best_constant(visits)
    means = np.full_like(visits, mean)
    ours = fl.NegativeBinomialNLL()(visits, means, dispersion)
    assert ours < fl.Poisson(full=True)(visits, means) - 1
    theirs = api.NegativeBinomial(visits, np.ones_like(visits)).fit(disp=False, method="newton")
    expected = math.exp(theirs.params[0]), theirs.params[1], -theirs.llf / len(visits)
    assert (mean, dispersion, ours) == pytest.approx(expected, rel=1e-8)


@pytest.fixture(params=["xgboost", "lightgbm"])
def regressor(request):
    pytest.importorskip(request.param)
    pytest.importorskip("sklearn")
    own = {"verbose": -1} if request.param == "lightgbm" else {}
    kind = importlib.import_module(f"fusedloss.{request.param}").Regressor
    return functools.partial(kind, n_jobs=1, learning_rate=0.3, max_depth=2, **own)


@each_kind
def test_boosters_learn_the_mean_and_the_dispersion(kind, regressor):
    x = np.random.default_rng(0).integers(2, size=(12_000, 2))
    mean, dispersion = np.where(x[:, 0], 40, 4), np.where(x[:, 1], 1.5, 0.2)
    y = distribution(kind, mean, dispersion).rvs(random_state=0)
    model = regressor(kind("log")).fit(x, y)
    for cell in np.unique(x, axis=0)[:, None]:
        best = kind().best_constant(y[(x == cell).all(axis=1)])
        assert (*model.predict(cell), *model.predict_spread(cell)) == pytest.approx(best, rel=0.05)


def test_boosters_start_from_counts_with_no_dispersion(regressor):
    rng, loss = np.random.default_rng(0), fl.NegativeBinomialNLL("log")
    x = (np.arange(4000)[:, None] % 4 == 0) * 1.0
    y = np.where(x[:, 0], rng.negative_binomial(2, 0.4, len(x)), 3)
    assert loss.best_constant(y)[1] == -np.inf
    expected = math.exp(loss.best_constant(y[::4])[1]), 0
    assert regressor(loss).fit(x, y).predict_spread(x[:2]) == pytest.approx(expected, abs=0.02)
    assert regressor(loss).fit(x, 0 * y).predict(x).max() < 1e-9
