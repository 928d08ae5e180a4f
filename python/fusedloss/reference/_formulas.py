"""One formula a loss: its value, gradient and Hessian for each element."""

import math
import sys
from functools import singledispatch

import numpy as np

from fusedloss._losses import (
    dispersion,
    forecasts,
    likelihood,
    quantile,
    relative,
    residual,
    scores,
)
from fusedloss._losses.loss import Loss
from fusedloss.reference import _members
from fusedloss.reference._dispersion import gamma, negative_binomial
from fusedloss.reference._problem import Point
from fusedloss.reference._special import (
    STIRLING_FROM,
    Array,
    Sized,
    Terms,
    add,
    deviance,
    erf,
    log1p_remainder,
    log1p_square,
    log_factorial,
    log_ratio,
    over,
    stirling_gap,
    student_t_constant,
    times,
    times_power,
)

# A full likelihood that stays clear of 0 has no excuse for terms much larger than itself.
_MOST_CANCELLATION = 8


@singledispatch
def formula(loss: Loss, x: Point) -> Terms:
    """The unweighted terms of `loss` at `x`."""
    raise TypeError(f"{loss!r} has no reference formula")


@formula.register
def _squared(loss: residual.MSE | residual.RMSE, x: Point) -> Terms:
    return x.r**2, 2 * x.r, 2.0


@formula.register
def _half_squared(loss: residual.HalfSquaredError, x: Point) -> Terms:
    return x.r / 2 * x.r, x.r, 1.0


@formula.register
def _absolute(loss: residual.MAE | relative.WAPE, x: Point) -> Terms:
    return abs(x.r), np.sign(x.r), 0.0


@formula.register
def _residual(
    loss: scores.Bias | scores.MaxError | scores.R2 | scores.ExplainedVariance, x: Point
) -> Terms:
    return (x.r,)


@formula.register
def _present(loss: scores.Count | scores.Correlation, x: Point) -> Terms:
    return (np.ones(x.y.shape),)


@formula.register
def _coverage(loss: forecasts.Coverage, x: Point) -> Terms:
    return _members.coverage(x)


formula.register(forecasts.IntervalScore, _members.interval_score)
formula.register(forecasts.EnsembleCRPS, _members.ensemble_crps)


@formula.register
def _huber(loss: residual.Huber, x: Point) -> Terms:
    clipped = np.clip(x.r, -loss.delta, loss.delta)
    inside = abs(x.r) <= loss.delta
    return clipped * np.where(inside, x.r / 2, x.r - clipped / 2), clipped, 1.0 * inside


@formula.register
def _smooth_l1(loss: residual.SmoothL1, x: Point) -> Terms:
    inside = (abs(x.r) <= loss.beta) & (loss.beta > 0)
    slope = np.where(inside, x.r / loss.beta, np.sign(x.r))
    value = np.where(inside, slope * x.r / 2, abs(x.r) - loss.beta / 2)
    return value, slope, over(1.0 * inside, loss.beta)


@formula.register
def _pseudo_huber(loss: residual.PseudoHuber, x: Point) -> Terms:
    root = np.hypot(1, x.r / loss.delta)
    slope = np.where(np.isinf(root), loss.delta * np.sign(x.r), x.r / root)
    return x.r * (slope / (1 + 1 / root)), slope, root**-3


@formula.register
def _log_cosh(loss: residual.LogCosh, x: Point) -> Terms:
    value = np.where(abs(x.r) < 40, np.log1p(2 * np.sinh(x.r / 2) ** 2), abs(x.r) - math.log(2))
    return value, np.tanh(x.r), np.cosh(x.r) ** -2


@formula.register
def _epsilon_insensitive(loss: residual.EpsilonInsensitive, x: Point) -> Terms:
    outside = abs(x.r) > loss.epsilon
    return add(times(outside, abs(x.r)), times(outside, -loss.epsilon)), outside * np.sign(x.r), 0.0


@formula.register
def _fair(loss: residual.Fair, x: Point) -> Terms:
    u = abs(x.r) / loss.c
    slope = np.where(np.isinf(u), loss.c * np.sign(x.r), x.r / (1 + u))
    value = np.where(u < 1e-100, x.r / 2 * x.r, loss.c * log1p_remainder(u) * abs(x.r))
    return value, slope, (1 + u) ** -2


@formula.register
def _cauchy(loss: residual.Cauchy, x: Point) -> Terms:
    u = x.r / loss.c
    weight, small = 1 / (1 + u * u), abs(u) < 1e-100
    value = loss.c / 2 * (loss.c * log1p_square(u, x.r, math.log(loss.c)))
    slope = np.where(small, x.r, loss.c / (u + 1 / u))
    return np.where(small, x.r / 2 * x.r, value), slope, weight * (2 * weight - 1)


@formula.register
def _tukey(loss: residual.Tukey, x: Point) -> Terms:
    r = np.clip(x.r, -loss.c, loss.c)
    square = (r / loss.c) ** 2
    room = (loss.c - r) / loss.c * ((loss.c + r) / loss.c)
    inside = 1.0 * (abs(x.r) <= loss.c)
    return (
        r * r * (room + square**2 / 3) / 2,
        Sized(r * room**2, inside * abs(r) * np.maximum(1, 2 * square)),
        Sized(room * (1 - 5 * square), inside * np.maximum(1, 6 * square)),
    )


@formula.register
def _pinball(loss: quantile.Pinball, x: Point) -> Terms:
    tau = np.asarray(loss.tau)
    slope = np.where(x.r < 0, -tau, 1 - tau) * (x.r != 0)
    if not loss.crossing_penalty or tau.ndim == 0:
        return slope * x.r, slope, 0.0
    following = np.concatenate([x.p[..., 1:], x.p[..., -1:]], axis=-1)
    pushed = loss.crossing_penalty * (x.p > following)
    value = slope * x.r + times(pushed, x.p - following)
    return value, add(slope, pushed, -np.roll(pushed, 1, axis=-1)), 0.0


@formula.register
def _expectile(loss: quantile.Expectile, x: Point) -> Terms:
    tau = np.asarray(loss.tau)
    side = np.where(x.r < 0, tau, 1 - tau)
    return side * x.r * x.r, 2 * side * x.r, 2 * side


@formula.register
def _mape(loss: relative.MAPE, x: Point) -> Terms:
    divisor = np.maximum(abs(x.y), loss.eps or 0.0)
    x.require("y_true", divisor > 0, "a target other than 0")
    share = np.where(np.isinf(x.y) & np.isfinite(x.p), 1, abs(x.r) / divisor)
    return 100 * share, 100 * np.sign(x.r) / divisor, 0.0


@formula.register
def _smape(loss: relative.SMAPE, x: Point) -> Terms:
    mean = abs(x.y) / 2 + abs(x.p) / 2
    finite = np.isfinite(mean)
    # At p = 0 the slope of |p| counts as 0, which halves the one-sided slope.
    pull = np.sign(x.r) * (1 + np.sign(x.y) * np.sign(x.p))
    slope = np.where(finite, 50 * over(pull * over(abs(x.y), mean), mean), 0)
    return (
        np.where(finite, 100 * over(abs(x.r), mean), 200),
        slope,
        over(-slope * np.sign(x.p), mean),
    )


@formula.register
def _squared_log(loss: relative.MSLE | relative.RMSLE, x: Point) -> Terms:
    x.require("y_true", x.y > -1, "a target > -1")
    x.require("y_pred", x.p > -1, "a prediction > -1")
    gap = log_ratio(1 + x.p, 1 + x.y, x.r)
    inverse = 1 / (1 + x.p)
    curvature = add(times(-2 * gap, inverse) * inverse, 2 * inverse**2)
    return gap**2, times(2 * gap, inverse), curvature


@formula.register
def _poisson(loss: likelihood.Poisson, x: Point) -> Terms:
    x.require("y_true", x.y >= 0, "a target ≥ 0")
    if loss.link == "log":
        mean = np.exp(x.p)
        return _poisson_value(loss, x.y, mean, x.p), add(mean, -x.y), mean
    x.require(
        "y_pred", (x.p > 0) | (x.p == 0) & ~(x.y > 0), "a prediction > 0, or 0 for a target of 0"
    )
    slope = np.where((x.y == 0) | np.isinf(x.p), 1, x.r / x.p)
    return _poisson_value(loss, x.y, x.p, np.log(x.p)), slope, over(over(x.y, x.p), x.p)


def _poisson_value(loss: likelihood.Poisson, y: Array, mean: Array, log_mean: Array) -> Sized:
    if not loss.full:
        return add(mean, -times(y, log_mean))
    textbook = add(log_factorial(y), mean, -times(y, log_mean))
    # Half the deviance plus the loss of a perfect fit: both are positive, so nothing cancels.
    apart = deviance(1, y, mean) / 2 + stirling_gap(y)
    usable = (y >= STIRLING_FROM) & (mean >= sys.float_info.min) & np.isfinite(apart)
    value = np.where(usable, apart, textbook.value)
    return Sized(value, np.fmin(textbook.size, _MOST_CANCELLATION * value))


@formula.register
def _tweedie(loss: likelihood.Tweedie, x: Point) -> Terms:
    power, y, log_link = loss.power, x.y, loss.link == "log"
    x.require("y_true", (y >= 0) | (power < 1), "a target ≥ 0")
    x.require("y_true", (y > 0) | (power < 2), "a target > 0")
    perfect_zero = (x.p == 0) & ~(abs(y) > 0) & (power < 2 and power != 0 and not log_link)
    x.require("y_pred", (x.p > 0) | perfect_zero | (power == 0 or log_link), "a prediction > 0")
    mean = np.exp(x.p) if log_link else x.p

    def blend(of_mean: float, of_y: float, k: float) -> Sized:
        """2·(of_mean·mean + of_y·y)·meanᵏ, multiplied out where the mean is 0 or infinite."""
        inner = add(times(2 * of_mean, mean), times(2 * of_y, y))
        ends = add(times_power(2 * of_mean, mean, k + 1), times_power(times(2 * of_y, y), mean, k))
        regular = inner.each(lambda part: times_power(part, mean, k))
        return Sized(*np.where((mean == 0) | np.isinf(mean), ends, regular))

    a = (2 if log_link else 1) - power
    curvature = blend(a, 1 - a, a - 1 if log_link else a - 2)
    slope = np.where(perfect_zero, 2.0 * (power == 1), blend(1, -1, a - 1).value)
    flat = curvature.each(lambda part: np.where(perfect_zero, 0.0, part))
    return np.where(perfect_zero, 0.0, deviance(power, y, mean)), slope, flat


@formula.register
def _negative_binomial(loss: dispersion.NegativeBinomialNLL, x: Point) -> Terms:
    return negative_binomial(x, logs=loss.link == "log")


@formula.register
def _gamma(loss: dispersion.GammaNLL, x: Point) -> Terms:
    return gamma(x, logs=loss.link == "log")


@formula.register
def _gaussian(loss: likelihood.GaussianNLL, x: Point) -> Terms:
    log_link = loss.link == "log"
    x.require("variance", (x.spread > 0) | log_link, "a variance > 0")
    precision = np.exp(-x.spread) if log_link else 1 / x.spread
    log_variance = x.spread if log_link else np.log(x.spread)
    slope = times(x.r, precision)
    half_square = times(slope / 2, x.r)
    value = add(half_square, log_variance / 2, math.log(2 * math.pi) / 2)
    if log_link:
        return value, slope, precision, add(-half_square, 0.5), half_square
    return value, slope, precision, *_from_log(x.spread, -half_square, 0.5, half_square)


@formula.register
def _laplace(loss: likelihood.LaplaceNLL, x: Point) -> Terms:
    scale, log_scale = _scale(loss.link, x)
    distance = over(abs(x.r), scale)
    location = add(distance, log_scale, math.log(2)), over(np.sign(x.r), scale), 0.0
    if loss.link == "log":
        return *location, add(-distance, 1.0), distance
    slope = np.where(np.isinf(scale), 0, (scale - abs(x.r)) / scale / scale)
    return *location, slope, _from_log(scale, -distance, 1.0, distance)[1]


@formula.register
def _student_t(loss: likelihood.StudentTNLL, x: Point) -> Terms:
    scale, log_scale = _scale(loss.link, x)
    df, width = loss.df, math.sqrt(loss.df) * scale
    u = over(x.r, width)
    near, far = 1 / (1 + u * u), 1 / (1 + u**-2)
    tail = log1p_square(u, x.r, log_scale + math.log(df) / 2)
    value = add((df + 1) / 2 * tail, log_scale, student_t_constant(df))
    reach = np.hypot(x.r, width)
    slope = np.where(np.isinf(reach), 0, (df + 1) * over(over(x.r, reach), reach))
    location = value, slope, (df + 1) * (near - far) / reach / reach
    rise, bend = -(df + 1) * far, 2 * (df + 1) * far * near
    if loss.link == "log":
        return *location, add(rise, 1.0), bend
    return *location, *_from_log(scale, rise, 1.0, bend)


@formula.register
def _gaussian_crps(loss: likelihood.GaussianCRPS, x: Point) -> Terms:
    std, _ = _scale(loss.link, x)
    z = over(x.r, std)
    bell, offset = math.sqrt(2 / math.pi) * np.exp(-z * z / 2), -1 / math.sqrt(math.pi)
    slope, bend = erf(z / math.sqrt(2)), times(bell, z * z)
    spread = times(std, bell), std * offset
    location = add(times(x.r, slope), *spread), slope, over(bell, std)
    if loss.link == "log":
        return *location, add(*spread), add(*spread, times(std, bend))
    return *location, add(bell, offset), over(bend, std)


def _scale(link: str, x: Point) -> tuple[Array, Array]:
    """The scale and its logarithm."""
    if link == "log":
        return np.exp(x.spread), x.spread
    x.require(x.call.names[2], x.spread > 0, "a scale > 0")
    return x.spread, np.log(x.spread)


def _from_log(t: Array, varying: Array, constant: float, second: Array) -> tuple[Sized, Sized]:
    """Derivatives for t, from those for log t: `varying + constant`, and `second`."""
    grad, hess = add(varying, constant), add(second - varying, -constant)
    return grad.each(lambda part: part / t), hess.each(lambda part: part / t / t)
