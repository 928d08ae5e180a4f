"""The losses as a user would write them for speed: the usual quick forms, with no checks."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusedloss._cli._race.terms import Term, function
from fusedloss._losses.loss import Loss

# `step(x)` is 1 where x > 0, and `filled(x, c)` is c, both in the shape and dtype of x.
clip, at_least, sign, step, filled = map(function, ("clip", "at_least", "sign", "step", "filled"))
exp, log, log1p, sqrt, erf = map(function, ("exp", "log", "log1p", "sqrt", "erf"))
lgamma, digamma, trigamma = map(function, ("lgamma", "digamma", "trigamma"))
total, largest, variance = map(function, ("total", "largest", "variance"))

# The value, and then the first and second derivative by each predicted argument in turn.
Results = tuple[Term, ...]


class Weights(NamedTuple):
    """The weights if there are any, and 1 over the sum of all the elements'."""

    given: Term | None
    inverse: Term | float

    def shared(self, x: Term) -> Term:
        """Times each element's share of the whole weight."""
        base, factor = x.factored()
        return (base if self.given is None else base * self.given) * (factor * self.inverse)

    def mean(self, x: Term) -> Term:
        weight = 1 if self.given is None else self.given
        return x.averaged(lambda each: total(each * weight) * self.inverse)

    def variance(self, x: Term) -> Term:
        if self.given is None:
            return variance(x)
        deviation = x - self.mean(x)
        return self.mean(deviation * deviation)


def _mse(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    return r * r, 2 * r, filled(p, 2)


def _half_squared_error(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    return r * r / 2, r, filled(p, 1)


def _mae(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    return abs(r), sign(r), filled(p, 0)


def _mape(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    slope = sign(r) / (at_least(abs(y), loss.eps) if loss.eps else abs(y))
    return 100 * (slope * r), 100 * slope, filled(p, 0)


def _smape(loss: Any, y: Term, p: Term) -> Results:
    r, inverse, side = p - y, 1 / (abs(y) + abs(p)), sign(p)
    share = abs(r) * inverse
    slope = inverse * (sign(r) - share * side)
    return 200 * share, 200 * slope, -400 * (slope * inverse * side)


def _huber(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    slope = clip(r, -loss.delta, loss.delta)
    return slope * (r - slope / 2), slope, step(loss.delta - abs(r))


def _smooth_l1(loss: Any, y: Term, p: Term) -> Results:
    if not loss.beta:
        return _mae(loss, y, p)
    r = p - y
    slope = clip(r / loss.beta, -1, 1)
    return slope * (r - loss.beta / 2 * slope), slope, step(loss.beta - abs(r)) / loss.beta


def _pseudo_huber(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    square = 1 + r * r / loss.delta**2
    root = sqrt(square)
    return loss.delta**2 * (root - 1), r / root, 1 / (square * root)


def _log_cosh(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    size = abs(r)
    decay = exp(-2 * size)
    slope = sign(r) * (1 - decay) / (1 + decay)
    return size + log1p(decay) - math.log(2), slope, 1 - slope * slope


def _epsilon_insensitive(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    beyond = r - clip(r, -loss.epsilon, loss.epsilon)
    return abs(beyond), sign(beyond), filled(p, 0)


def _fair(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    u = abs(r) / loss.c
    above = 1 + u
    return loss.c**2 * (u - log1p(u)), r / above, 1 / (above * above)


def _cauchy(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    u = r * r / loss.c**2
    above = 1 + u
    return loss.c**2 / 2 * log1p(u), r / above, (1 - u) / (above * above)


def _tukey(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    room = at_least(1 - r * r / loss.c**2, 0)
    square = room * room
    return loss.c**2 / 6 * (1 - square * room), r * square, room * (5 * room - 4)


def _tilt(loss: Any) -> Any:
    return 0.5 - (np.array(loss.tau) if np.ndim(loss.tau) else loss.tau)


def _pinball(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    slope = sign(r) / 2 + _tilt(loss)
    return slope * r, slope, filled(p, 0)


def _expectile(loss: Any, y: Term, p: Term) -> Results:
    r = p - y
    side = sign(r) * _tilt(loss) + 0.5
    pull = side * r
    return pull * r, 2 * pull, 2 * side


def _msle(loss: Any, y: Term, p: Term) -> Results:
    gap, above = log1p(p) - log1p(y), 1 + p
    return gap * gap, 2 * (gap / above), 2 * ((1 - gap) / (above * above))


def _unlinked(loss: Any, x: Term) -> tuple[Term, Term]:
    """An argument itself, and its logarithm."""
    return (exp(x), x) if loss.link == "log" else (x, log(x))


def _by_link(loss: Any, x: Term, rise: Term, bend: Term) -> Results:
    """The derivatives by an argument, from those by its logarithm."""
    return (rise, bend) if loss.link == "log" else (rise / x, (bend - rise) / (x * x))


def _poisson(loss: Any, y: Term, p: Term) -> Results:
    mean, log_mean = _unlinked(loss, p)
    value = mean - y * log_mean
    return value + lgamma(y + 1) if loss.full else value, *_by_link(loss, p, mean - y, mean)


def _tweedie(loss: Any, y: Term, p: Term) -> Results:
    a, b = 2 - loss.power, 1 - loss.power
    if b == 1 and loss.link != "log":
        return _mse(loss, y, p)
    mean, log_mean = _unlinked(loss, p)
    scale = exp(b * log_mean) if b else 1
    if b == 0:
        half = y * (log(y) - log_mean) - y + mean
    elif a == 0:
        half = y * scale - log(y) + log_mean - 1
    else:
        own = y * y if b == 1 else exp(a * log(at_least(y, 0) if b > 1 else y))
        half = own / (a * b) + (mean / a - y / b) * scale
    slope, bend = _by_link(loss, p, (mean - y) * scale, (a * mean - b * y) * scale)
    return 2 * half, 2 * slope, 2 * bend


def _gaussian(loss: Any, y: Term, p: Term, t: Term) -> Results:
    r, precision = p - y, exp(-t) if loss.link == "log" else 1 / t
    slope = r * precision
    square = slope * r
    value = (square + _unlinked(loss, t)[1] + math.log(math.tau)) / 2
    rise, bend = _by_link(loss, t, 1 - square, square)
    return value, slope, precision, rise / 2, bend / 2


def _laplace(loss: Any, y: Term, p: Term, t: Term) -> Results:
    r, (scale, log_scale) = p - y, _unlinked(loss, t)
    slope = sign(r) / scale
    distance = slope * r
    value = distance + log_scale + math.log(2)
    return value, slope, filled(p, 0), *_by_link(loss, t, 1 - distance, distance)


def _student_t(loss: Any, y: Term, p: Term, t: Term) -> Results:
    r, df, (scale, log_scale) = p - y, loss.df, _unlinked(loss, t)
    square, width = r * r, df * (scale * scale)
    both = width + square
    pull = (df + 1) / both
    share = pull * square
    constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) + math.log(df * math.pi) / 2
    value = (df + 1) / 2 * log1p(square / width) + log_scale + constant
    by_scale = _by_link(loss, t, 1 - share, 2 * (share * width / both))
    return value, pull * r, pull * (width - square) / both, *by_scale


def _gaussian_crps(loss: Any, y: Term, p: Term, t: Term) -> Results:
    std = _unlinked(loss, t)[0]
    z = (p - y) / std
    square = z * z
    slope, density = erf(z / 2**0.5), (2 / math.pi) ** 0.5 * exp(square / -2)
    by_std, bend = density - math.pi**-0.5, density / std
    value = std * (z * slope + by_std)
    if loss.link == "log":
        return value, slope, bend, std * by_std, std * (square * density + by_std)
    return value, slope, bend, by_std, square * bend


def _negative_binomial(loss: Any, y: Term, p: Term, t: Term) -> Results:
    (mean, log_mean), (alpha, log_alpha) = _unlinked(loss, p), _unlinked(loss, t)
    k, u = 1 / alpha, alpha * mean
    both, growth, damping = y + k, log1p(u), 1 / (1 + u)
    value = lgamma(k) + lgamma(y + 1) - lgamma(both) + both * growth - y * (log_mean + log_alpha)
    slope, share = (mean - y) * damping, u * damping
    ways = k * (digamma(both) - digamma(k) - growth)
    bend = k * k * (trigamma(k) - trigamma(both)) - ways - mean * damping - slope * share
    by_mean = _by_link(loss, p, slope, both * share * damping)
    return value, *by_mean, *_by_link(loss, t, ways + slope, bend)


def _gamma(loss: Any, y: Term, p: Term, t: Term) -> Results:
    k, ratio = 1 / _unlinked(loss, t)[0], y / _unlinked(loss, p)[0]
    scaled = k * ratio
    gap = ratio - log(scaled)
    rise = k * (1 - digamma(k) - gap)
    by_dispersion = _by_link(loss, t, rise, k * (k * trigamma(k) - 1) - rise)
    return lgamma(k) + k * gap + log(y), *_by_link(loss, p, k - scaled, scaled), *by_dispersion


ELEMENTWISE: dict[str, Callable[..., Results]] = {
    "MSE": _mse,
    "HalfSquaredError": _half_squared_error,
    "MAE": _mae,
    "MAPE": _mape,
    "SMAPE": _smape,
    "Huber": _huber,
    "SmoothL1": _smooth_l1,
    "PseudoHuber": _pseudo_huber,
    "LogCosh": _log_cosh,
    "EpsilonInsensitive": _epsilon_insensitive,
    "Fair": _fair,
    "Cauchy": _cauchy,
    "Tukey": _tukey,
    "Pinball": _pinball,
    "Expectile": _expectile,
    "MSLE": _msle,
    "Poisson": _poisson,
    "Tweedie": _tweedie,
    "GaussianNLL": _gaussian,
    "LaplaceNLL": _laplace,
    "StudentTNLL": _student_t,
    "GaussianCRPS": _gaussian_crps,
    "NegativeBinomialNLL": _negative_binomial,
    "GammaNLL": _gamma,
}


def _root_of(formula: Callable[..., Results]) -> Callable[..., Results]:
    def root(loss: Any, w: Weights, y: Term, p: Term) -> Results:
        value, slope, bend = formula(loss, y, p)
        found = sqrt(w.mean(value))
        w = Weights(w.given, w.inverse * (0.5 / found))
        grad = w.shared(slope)
        return found, grad, w.shared(bend) - grad * grad / found

    return root


def _wape(loss: Any, w: Weights, y: Term, p: Term) -> Results:
    r, w = p - y, Weights(w.given, w.inverse * (100 / w.mean(abs(y))))
    return w.mean(abs(r)), w.shared(sign(r)), filled(p, 0)


def _max_error(loss: Any, w: Weights, y: Term, p: Term) -> Results:
    return (largest(abs(p - y) * (1 if w.given is None else step(w.given))),)


def _correlation(loss: Any, w: Weights, y: Term, p: Term) -> Results:
    y, p = y - w.mean(y), p - w.mean(p)
    return (w.mean(y * p) / sqrt(w.mean(y * y) * w.mean(p * p)),)


def _coverage(loss: Any, w: Weights, y: Term, p: Term) -> Results:
    return (1 - w.mean(step(at_least(p["..., 0"] - y, y - p["..., 1"]))),)


# These are no mean of elements, so only the array libraries race them.
POOLED: dict[str, Callable[..., Results]] = {
    "RMSE": _root_of(_mse),
    "RMSLE": _root_of(_msle),
    "WAPE": _wape,
    "R2": lambda loss, w, y, p: (1 - w.mean(_mse(loss, y, p)[0]) / w.variance(y),),
    "ExplainedVariance": lambda loss, w, y, p: (1 - w.variance(p - y) / w.variance(y),),
    "Correlation": _correlation,
    "Coverage": _coverage,
    "MaxError": _max_error,
    "Bias": lambda loss, w, y, p: (w.mean(p - y),),
}


def name_of(loss: Loss) -> str | None:
    """The key of its formula, if it has one."""
    name = type(loss).__name__
    known = name in ELEMENTWISE.keys() | POOLED.keys()
    return name if known and not getattr(loss, "crossing_penalty", 0) else None


def up_to(order: int, results: Results) -> Results:
    """The value, then any gradients, then any Hessians."""
    return results[:1] + results[1::2] * (order > 0) + results[2::2] * (order > 1)
