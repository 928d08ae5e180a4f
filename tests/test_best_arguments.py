"""The solver for arguments of any meaning, which knows only a loss's own derivatives."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, special

import fusedloss as fl
from fusedloss._inputs._errors import Element
from fusedloss._losses.best_constant import _best
from fusedloss._losses.best_constant._general import solve_arguments
from fusedloss._losses.best_constant._targets import Targets

INF = np.inf


class Written:
    """A formula as a loss, differentiated by a step along the imaginary axis."""

    def __init__(self, formula):
        self.formula = formula
        self._description = SimpleNamespace(predicted=range(formula.__code__.co_argcount - 1))

    def value_grad_hess(self, y, *point, sample_weight, reduction, out):
        def slope(k, shift):
            moved = (x + (shift + 1e-30j) * (i == k) for i, x in enumerate(point))
            return self.formula(y, *moved).imag * 1e30

        value = self.formula(y, *point)
        if np.isnan(value).any():
            raise fl.InputError(Element("y_pred", (), np.nan, "NaN"), "outside the domain")
        for k, (grad, hess) in enumerate([out] if len(point) == 1 else zip(*out, strict=True)):
            step = 1e-6 * np.maximum(abs(point[k]), 1e-3)
            grad[...], hess[...] = slope(k, 0), (slope(k, step) - slope(k, -step)) / (2 * step)
        return (value,)


def solved(formula, y):
    with np.errstate(all="ignore"):
        found = solve_arguments(Written(formula), Targets(np.atleast_2d(y).astype(float), None))
    return found if np.ndim(y) > 1 else found[:, 0]


def tobit(y, mean, log_std):
    z = (y - mean) * np.exp(-log_std)
    return np.where(y > 0, z * z / 2 + log_std, -np.log(special.ndtr(np.where(y > 0, 0, z))))


def inflated(y, log_rate, logit):
    rate, odds = np.exp(log_rate), np.exp(logit)
    return np.log(1 + odds) + np.where(y > 0, rate - y * log_rate, -np.log(odds + np.exp(-rate)))


def inflated_by_share(y, rate, share):
    seen = rate - y * np.log(rate) - np.log(1 - share)
    return np.where(y > 0, seen, -np.log(share + (1 - share) * np.exp(-rate))) + 0 * np.sqrt(share)


def student(y, loc, scale, df):
    constant = special.loggamma(df / 2) - special.loggamma((df + 1) / 2) + np.log(df) / 2
    return (df + 1) / 2 * np.log(1 + ((y - loc) / scale) ** 2 / df) + np.log(scale) + constant


RNG = np.random.default_rng(0)
CENSORED = RNG.normal(-0.5, 2, 300).clip(0)
COUNTS = RNG.poisson(4, 300) * (RNG.uniform(size=300) > 0.3)


@pytest.mark.parametrize(
    ("formula", "y", "start"),
    [
        (tobit, CENSORED, [0, 0]),
        (inflated, COUNTS, [1, 0]),
        (inflated_by_share, COUNTS, [4, 0.3]),
        (student, 50 + 3 * RNG.standard_t(3, 300), [50, 3, 3]),
    ],
)
def test_it_agrees_with_scipy(formula, y, start):
    expected = optimize.minimize(
        lambda x: formula(y, *x).mean(), start, method="Nelder-Mead", tol=1e-12
    )
    assert solved(formula, y) == pytest.approx(expected.x, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_it_has_no_scale_of_its_own(unit):
    mean, log_std = solved(tobit, CENSORED)
    expected = mean * unit, log_std + np.log(unit)
    assert solved(tobit, CENSORED * unit) == pytest.approx(expected, rel=1e-10)


def test_rows_with_different_domains_are_solved_together():
    def shifted_exponential(y, start, scale):
        return (y - start) / scale + np.log(scale) + 0 * np.log(y - start)

    y = np.array([[-7.0, -5, 3], [100, 101, 105], [0.25, 0.5, 0.75]])
    expected = y[:, 0], y.mean(axis=1) - y[:, 0]
    np.testing.assert_allclose(solved(shifted_exponential, y), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "y", "expected"),
    [
        (inflated, [1, 2, 6], [np.log(3), -INF]),
        (inflated_by_share, [1, 2, 6], [3, 0]),
        (lambda y, p: np.exp(p) - y * p, [0, 0], [-INF]),
        (lambda y, p: np.log(1 + np.exp(p)) - y * p, [0, 0, 0, 1], [-np.log(3)]),
        (lambda y, p: -y * np.log(p) - (1 - y) * np.log(1 - p), [0, 0, 0, 1], [0.25]),
        (lambda y, p: (p - y - 1000) ** 2, [1, 3], [1002]),
        (lambda y, p: p - y, [1, 3], [-INF]),
        (lambda y, p: np.log(-y * y) + p, [1, 3], [np.nan]),
    ],
)
def test_known_minima_and_edges(formula, y, expected):
    np.testing.assert_allclose(solved(formula, y), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "loss",
    [
        *(fl.MAE(), fl.Pinball(0.2), fl.Huber(), fl.Poisson("log"), fl.Tweedie(3)),
        *(
            kind(link=link)
            for kind in (fl.GaussianNLL, fl.LaplaceNLL, fl.StudentTNLL, fl.GammaNLL)
            for link in ("identity", "log")
        ),
    ],
    ids=repr,
)
@pytest.mark.parametrize("unit", [1e-20, 1, 1e6])
def test_it_finds_what_the_formulas_and_the_other_solver_find(loss, unit, monkeypatch):
    rng = np.random.default_rng(1)
    y, weights = unit * rng.gamma(2, 2, (3, 41)), rng.uniform(0.5, 1, (3, 41))
    expected = loss.best_constant(y, sample_weight=weights, axis=1)
    monkeypatch.setattr(_best, "_estimates", lambda _, statistic: statistic == "minimum")
    found = loss.best_constant(y, sample_weight=weights, axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_constant_targets_and_targets_outside_the_domain(monkeypatch):
    monkeypatch.setattr(_best, "_estimates", lambda _, statistic: statistic == "minimum")
    assert fl.GaussianNLL().best_constant([3, 3]) == (3, 0)
    assert fl.GaussianNLL("log").best_constant([3, 3]) == (3, -INF)
    with pytest.raises(fl.InputError, match=r"y_true\[1\] is -1"):
        fl.Poisson().best_constant([3, -1])
    with pytest.raises(fl.InputError, match=r"sample_weight\[1\]"):
        fl.Poisson().best_constant([1, 2], sample_weight=[2, -1])
