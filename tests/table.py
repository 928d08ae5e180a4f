"""The one table of losses. A new loss gets a row here, and with it every core test.

A row's formula is the textbook's, in mpmath. The tests differentiate it themselves.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mpmath import mp

import fusedloss as fl


@dataclass(frozen=True)
class Domain:
    contains: Callable
    outside: tuple[float, ...]
    typical: tuple[float, float]


REAL = Domain(lambda x: x == x, (), (-3, 3))
NONZERO = Domain(lambda x: x != 0, (0.0, -0.0), (-3, 3))
POSITIVE = Domain(lambda x: x > 0, (0.0, -1.0, -math.inf), (0.25, 4))
NON_NEGATIVE = Domain(lambda x: x >= 0, (-0.5, -math.inf), (0, 4))
ABOVE_MINUS_ONE = Domain(lambda x: x > -1, (-1.0, -2.0, -math.inf), (-0.75, 4))
LOGARITHM = Domain(REAL.contains, (), (-1.5, 1.5))


@dataclass(frozen=True)
class Row:
    """`losses` go through every test, and `extremes` through those of accuracy.

    `terms(loss, x)` is one element's loss, or a list of its terms where they may cancel. `x` has
    `y`, `p`, `r` and the third argument `t`, after any link. A loss that is no mean of elements
    has `whole(y, r, w)` instead. `edge` lets the gradient cancel, so that its ULP are those of r;
    `rearranged` forbids it to cancel. `digits` marks the losses that promise digits, not ULP.
    """

    losses: list
    terms: Callable | None = None
    extremes: tuple = ()
    whole: Callable | None = None
    y: Domain = REAL
    p: Domain = REAL
    third: Domain | None = None
    edge: bool = False
    rearranged: bool = False
    digits: bool = False


def links(make, **parameters):
    return [make(link=link, **parameters) for link in ("identity", "log")]


def widths(make):
    return tuple(make(width) for width in (1e-6, 0.1, 4.685, 3e5))


def levels(make):
    return tuple(make(tau) for tau in (1e-9, 0.1, 0.5, 0.999, 1 - 1e-9))


def powers(*values):
    return tuple(loss for power in values for loss in links(fl.Tweedie, power=power))


def mean(values, w):
    return mp.fdot(values, w) / mp.fsum(w)


def variance(values, w):
    centre = mean(values, w)
    return mean([(value - centre) ** 2 for value in values], w)


def correlation(y, r, w):
    p = [a + b for a, b in zip(y, r, strict=True)]
    return (variance(y, w) + variance(p, w) - variance(r, w)) / (
        2 * mp.sqrt(variance(y, w) * variance(p, w))
    )


def huber(r, delta):
    return r**2 / 2 if abs(r) <= delta else delta * (abs(r) - mp.mpf(delta) / 2)


def poisson(loss, x):
    with mp.workprec(200 + abs(mp.mag(x.y or 1))):
        log_factorial = mp.loggamma(x.y + 1) if loss.full else 0
    return [x.p, -x.y * mp.log(x.p), log_factorial]


def tweedie(loss, x):
    y, mu, a, b = x.y, x.p, 2 - mp.mpf(loss.power), 1 - mp.mpf(loss.power)
    if loss.power == 0:
        return (y - mu) ** 2
    if loss.power == 1:
        return 2 * ((y * mp.log(y / mu) if y else 0) - y + mu)
    if loss.power == 2:
        return 2 * (mp.log(mu / y) + y / mu - 1)
    return 2 * (max(y, mp.zero) ** a / (a * b) - y * mu**b / b + mu**a / a)


def log_gamma(x):
    """mpmath prepares tables for each precision, so use only a few."""
    with mp.workprec(-(-mp.prec // 1024) * 1024):
        return mp.loggamma(x)


def negative_binomial(loss, x):
    """As a perfect fit's loss and the rest, since the textbook's own terms are far too large."""
    k = 1 / x.t

    def by_mean(mean):
        return (x.y + k) * mp.log(1 + mean / k) - (x.y * mp.log(mean / k) if x.y else 0)

    ways = log_gamma(x.y + k) - log_gamma(k) - log_gamma(x.y + 1)
    return [by_mean(x.y) - ways, by_mean(x.p) - by_mean(x.y)]


def gamma(loss, x):
    k, ratio = 1 / x.t, x.y / x.p
    normaliser = log_gamma(k) - k * mp.log(k) + k
    constant = mp.log(2 * mp.pi) / 2
    return [k * (ratio - 1 - mp.log(ratio)), normaliser - constant, constant, mp.log(x.y)]


def student_t(loss, x):
    df = mp.mpf(loss.df)
    with mp.workprec(200):
        constant = mp.loggamma(df / 2) - mp.loggamma((df + 1) / 2) + mp.log(df * mp.pi) / 2
    return [(df + 1) / 2 * mp.log(1 + (x.r / x.t) ** 2 / df), mp.log(x.t), constant]


def crps(loss, x):
    z = x.r / x.t
    return [x.r * mp.erf(z / mp.sqrt(2)), 2 * x.t * mp.npdf(z), -x.t / mp.sqrt(mp.pi)]


# fmt: off
ROWS = [
    Row([fl.MSE()], lambda loss, x: x.r**2),
    Row([fl.HalfSquaredError()], lambda loss, x: x.r**2 / 2),
    Row([fl.MAE()], lambda loss, x: abs(x.r)),
    Row([fl.MAPE()], lambda loss, x: 100 * abs(x.r / x.y), y=NONZERO),
    Row([fl.MAPE(eps=0.5)], lambda loss, x: 100 * abs(x.r) / max(abs(x.y), loss.eps),
        (fl.MAPE(eps=1e-12),)),
    Row([fl.SMAPE()], lambda loss, x: 200 * abs(x.p - x.y) / (abs(x.y) + abs(x.p))),
    Row([fl.Huber(1.5), fl.Huber(math.inf)], lambda loss, x: huber(x.r, loss.delta),
        widths(fl.Huber)),
    Row([fl.SmoothL1(1.5), fl.SmoothL1(0.0)],
        lambda loss, x: huber(x.r, loss.beta) / loss.beta if loss.beta else abs(x.r),
        widths(fl.SmoothL1)),
    Row([fl.PseudoHuber(1.5)],
        lambda loss, x: loss.delta**2 * (mp.sqrt(1 + (x.r / loss.delta) ** 2) - 1),
        widths(fl.PseudoHuber)),
    Row([fl.LogCosh()], lambda loss, x: mp.log(mp.cosh(x.r))),
    Row([fl.EpsilonInsensitive(0.5)],
        lambda loss, x: [abs(x.r), -loss.epsilon] if abs(x.r) > loss.epsilon else [0, 0],
        (fl.EpsilonInsensitive(0.0), *widths(fl.EpsilonInsensitive))),
    Row([fl.Fair(1.5)],
        lambda loss, x: loss.c**2 * (abs(x.r) / loss.c - mp.log(1 + abs(x.r) / loss.c)),
        widths(fl.Fair), digits=True),
    Row([fl.Cauchy(1.5)], lambda loss, x: loss.c**2 / 2 * mp.log(1 + (x.r / loss.c) ** 2),
        widths(fl.Cauchy)),
    Row([fl.Tukey(2.5)],
        lambda loss, x: loss.c**2 / 6 * (1 - max(1 - (x.r / loss.c) ** 2, 0) ** 3),
        widths(fl.Tukey), edge=True),
    Row([fl.Pinball(0.75), fl.Pinball([0.1, 0.5, 0.9]),
         fl.Pinball([0.1, 0.3, 0.5, 0.7, 0.9], crossing_penalty=1.5)],
        lambda loss, x: max(-loss.tau * x.r, (1 - mp.mpf(loss.tau)) * x.r), levels(fl.Pinball)),
    Row([fl.Expectile(0.75), fl.Expectile([0.2, 0.9])],
        lambda loss, x: (loss.tau if x.r < 0 else 1 - mp.mpf(loss.tau)) * x.r**2,
        levels(fl.Expectile)),
    Row([fl.MSLE()], lambda loss, x: (mp.log(1 + x.p) - mp.log(1 + x.y)) ** 2,
        y=ABOVE_MINUS_ONE, p=ABOVE_MINUS_ONE, digits=True),
    Row(links(fl.Poisson) + links(fl.Poisson, full=True), poisson,
        y=NON_NEGATIVE, p=POSITIVE, rearranged=True),
    Row(links(fl.Tweedie, power=-1.0), tweedie, powers(-0.1), p=POSITIVE, digits=True),
    Row([fl.Tweedie(0.0)], tweedie, (fl.Tweedie(0.0, link="log"),), digits=True),
    Row([fl.Tweedie(1.0), *powers(1.5)], tweedie, powers(1 + 1e-12, 1.000001, 1.1, 1.999999),
        y=NON_NEGATIVE, p=POSITIVE, digits=True),
    Row([*powers(2.0), fl.Tweedie(3.0)], tweedie, powers(2 + 1e-12, 2.3, 5.0),
        y=POSITIVE, p=POSITIVE, digits=True),
    Row(links(fl.NegativeBinomialNLL), negative_binomial,
        y=NON_NEGATIVE, p=POSITIVE, third=NON_NEGATIVE, digits=True),
    Row(links(fl.GammaNLL), gamma, y=POSITIVE, p=POSITIVE, third=POSITIVE, digits=True),
    Row(links(fl.GaussianNLL),
        lambda loss, x: [x.r**2 / (2 * x.t), mp.log(x.t) / 2, mp.log(2 * mp.pi) / 2],
        third=POSITIVE),
    Row(links(fl.LaplaceNLL), lambda loss, x: [abs(x.r) / x.t, mp.log(x.t), mp.log(2)],
        third=POSITIVE, rearranged=True),
    Row(links(fl.StudentTNLL), student_t,
        tuple(fl.StudentTNLL(df) for df in (0.01, 1.0, 30.0, 1e4, 1e9)), third=POSITIVE),
    Row(links(fl.GaussianCRPS), crps, third=POSITIVE),
    Row([fl.RMSE()], whole=lambda y, r, w: mp.sqrt(mean([d**2 for d in r], w))),
    Row([fl.RMSLE()],
        whole=lambda y, r, w: mp.sqrt(
            mean([mp.log(1 + d / (1 + t)) ** 2 for t, d in zip(y, r, strict=True)], w)),
        y=ABOVE_MINUS_ONE, p=ABOVE_MINUS_ONE, digits=True),
    Row([fl.WAPE()], whole=lambda y, r, w: 100 * mean(map(abs, r), w) / mean(map(abs, y), w)),
    Row([fl.R2()], whole=lambda y, r, w: 1 - mean([d**2 for d in r], w) / variance(y, w)),
    Row([fl.ExplainedVariance()], whole=lambda y, r, w: 1 - variance(r, w) / variance(y, w)),
    Row([fl.Correlation()], whole=correlation),
    Row([fl.MaxError()],
        whole=lambda y, r, w: max(abs(d) for d, kept in zip(r, w, strict=True) if kept)),
    Row([fl.Bias()], whole=lambda y, r, w: mean(r, w)),
]
# fmt: on


SCORES = (fl.R2, fl.ExplainedVariance, fl.Correlation, fl.MaxError, fl.Bias, fl.Count, fl.Coverage)


@dataclass(frozen=True, eq=False)
class Case:
    """One loss of the table."""

    loss: fl.Loss
    row: Row
    members: tuple = ()

    def __repr__(self):
        return repr(self.loss).replace(" ", "")

    @property
    def heads(self):
        """What `y_pred`'s shape has beyond `y_true`'s."""
        return self.members or np.shape(getattr(self.loss, "tau", 0))

    @property
    def is_score(self):
        return isinstance(self.loss, SCORES)

    @property
    def log_link(self):
        return getattr(self.loss, "link", None) == "log"

    @property
    def names(self):
        """Of the positional arguments."""
        return ("y_true", *(argument.name for argument in self.loss._description.predicted))

    @property
    def logarithms(self):
        """The positions of the arguments that are logarithms."""
        predicted = enumerate(self.loss._description.predicted, 1)
        return [position for position, argument in predicted if argument.link == "log"]

    @property
    def reductions(self):
        return ("mean",) if self.row.whole or self.is_score else ("mean", "sum", "none")

    @property
    def domains(self):
        """One for each positional argument."""
        given = filter(None, (self.row.y, self.row.p, self.row.third))
        return tuple(LOGARITHM if i in self.logarithms else d for i, d in enumerate(given))

    def sample(self, shape, dtype=np.float64, seed=0):
        """Ordinary arguments for the loss, with `y_true` of this shape."""
        rng = np.random.default_rng(seed)
        shape = (shape,) if isinstance(shape, int) else shape
        return [
            rng.uniform(*domain.typical, shape + (self.heads if position else ())).astype(dtype)
            for position, domain in enumerate(self.domains)
        ]

    def results(self, *arrays, **keywords):
        """The value, the gradients and the Hessians, in a flat list."""
        if self.is_score:
            return [self.loss(*arrays, **keywords)]
        return flatten(self.loss.value_grad_hess(*arrays, **keywords))


def flatten(nested):
    if not isinstance(nested, tuple):
        return [nested]
    return [leaf for branch in nested for leaf in flatten(branch)]


CASES = [Case(loss, row) for row in ROWS for loss in row.losses]
EXTREMES = [Case(loss, row) for row in ROWS for loss in row.extremes]
DIFFERENTIABLE = [case for case in CASES if not case.is_score]
ELEMENTWISE = [case for case in CASES if case.row.terms]

# These have one value for all of a target's predictions, and so have tests of their own.
FORECASTS = [
    Case(fl.Coverage(), Row([]), (2,)),
    Case(fl.IntervalScore(0.2), Row([]), (2,)),
    Case(fl.EnsembleCRPS(), Row([]), (19,)),
    Case(fl.EnsembleCRPS(fair=True), Row([]), (5,)),
]
EVERY_CASE = [*CASES, *FORECASTS, Case(fl.Count(), Row([]))]
