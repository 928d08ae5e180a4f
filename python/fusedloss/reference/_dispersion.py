"""The negative binomial and Gamma likelihoods, with their log-gammas cancelled on paper.

With the shape k = 1/α and G(k) = log Γ(k) − k·log k + k, each is half its deviance plus the loss of
a perfect fit. Stirling's series gives G at k + 16, and Γ(k + 1) = k·Γ(k) steps down from there.
"""

import math
from collections.abc import Sequence

import numpy as np

from fusedloss.reference._problem import Point
from fusedloss.reference._special import (
    STIRLING,
    STIRLING_FROM,
    Array,
    Number,
    Sized,
    Terms,
    add,
    log1p_remainder,
    log_factorial,
    over,
    stirling_gap,
    times,
)

_STEPS = 16
_SERIES = tuple(zip(range(1, 2 * len(STIRLING), 2), STIRLING, strict=True))  # Powers of 1/k.
# Beyond this shape, the Hessian by α is far smaller than the gradient over α.
_LARGE_SHAPE = 8
_INF, _NAN = math.inf, math.nan


def negative_binomial(x: Point, *, logs: bool) -> Terms:
    """With `logs`, both predicted arguments are logarithms."""
    y = x.y
    x.require("y_true", y >= 0, "a target ≥ 0")
    allowed = (x.p > 0) | (x.p == 0) & ~(y > 0) | logs
    x.require("y_pred", allowed, "a prediction > 0, or 0 for a target of 0")
    x.require("dispersion", (x.spread >= 0) | logs, "a dispersion ≥ 0")
    mean, log_mean, alpha = _unlinked(x, logs=logs)

    damping, own_damping = 1 / (1 + alpha * mean), 1 / (1 + alpha * y)
    pull, ratio = (mean - y) * damping, damping / own_damping
    excess = -alpha * pull
    square, cube = _log_remainders(excess, ratio, np.log(ratio))
    misfit = pull * square  # Times α·pull, it is the shape's share of half the deviance.
    log_share = log_mean - np.log(y) + np.log(ratio)
    counted = pull / y * _log_remainders(pull / y, mean / y * ratio, log_share)[0] * pull
    counted = np.where(np.isfinite(pull / y), counted, mean * ratio)
    fall, fall_slope, fall_bend = _normaliser_fall(y, alpha, logs=logs)
    perfect = np.where(
        y < STIRLING_FROM, log_factorial(y) - times(y, np.log(y) - 1), stirling_gap(y)
    )
    value = counted - excess * misfit + perfect + fall

    # This is (2·square − own_damping)/α, which cancels as it stands where the ratio is near 1.
    bend = np.where(
        abs(excess) < 0.25,
        mean * own_damping - pull * cube,
        (2 * square - own_damping) / alpha,
    )
    if logs:
        by_mean = Sized(pull, np.maximum(mean, y) * damping), mean * damping * ratio
        by_alpha = add(excess * misfit, fall_slope)
        twice = add(excess * (excess * bend), excess * misfit, fall_bend)
        twice = twice._replace(size=np.maximum(twice.size, by_alpha.size))
    else:
        rate = over(y, mean)
        curvature = add(over(rate, mean) * damping, alpha * damping * 2 * rate, -alpha * damping)
        by_mean = (
            np.where(y == 0, 1, x.r / mean) * damping,
            curvature.each(lambda part: part * damping),
        )
        by_alpha, twice = add(-pull * misfit, fall_slope), add(pull * (pull * bend), fall_bend)
        shape = np.minimum(1 / alpha, _LARGE_SHAPE)
        twice = twice._replace(size=np.maximum(twice.size, by_alpha.size * shape))

    is_poisson, seen = alpha == 0, np.where(y > 0, _INF, 0)
    no_mean, no_alpha = logs & (x.p == -_INF), logs & (x.spread == -_INF)
    limits = [
        (_has_no_limit(x), [_NAN] * 5),
        (np.isinf(y) & no_alpha, (_INF, -_INF, mean, 0, 0)),
        (np.isinf(y) & no_mean, (_INF, -_INF, 0, -_INF, 0)),
        (np.isinf(y), (_INF, -_INF, _INF, -_INF, _INF)),
        (x.p == _INF, (_INF, 1 / alpha if logs else is_poisson, 0, -_INF, _INF)),
        ((x.spread == _INF) & (x.p == 0) & (not logs), (0, 1, -_INF, 0, 0)),
        (x.spread == _INF, (seen, 0, 0, logs & (y > 0), 0)),
    ]
    value = np.where(no_mean, seen, value)
    return _with_limits((value, *by_mean, by_alpha, twice), limits)


def gamma(x: Point, *, logs: bool) -> Terms:
    """With `logs`, both predicted arguments are logarithms."""
    y = x.y
    x.require("y_true", y > 0, "a target > 0")
    x.require("y_pred", (x.p > 0) | logs, "a prediction > 0")
    x.require("dispersion", (x.spread > 0) | logs, "a dispersion > 0")
    mean, log_mean, alpha = _unlinked(x, logs=logs)

    ratio, excess = y / mean, (y - mean) / mean
    remainder = _log_remainders(excess, ratio, np.log(y) - log_mean)[0]
    misfit = over(excess * remainder * excess, alpha)
    half_log = (x.spread if logs else np.log(alpha)) / 2
    rest, slope, bend = _normaliser(alpha)
    value = add(misfit, half_log, np.log(y), rest, math.log(math.tau) / 2)
    pull, by_log = over(-excess, alpha), add(-misfit, slope)
    terms: Terms
    if logs:
        by_mean = Sized(pull, np.maximum(ratio, 1) / alpha)
        twice = Sized(misfit + bend, by_log.size)
        terms = value, by_mean, ratio / alpha, by_log, twice
    else:
        terms = (
            value,
            pull / mean,
            add(2 * ratio, -1.0).each(lambda part: part / mean / alpha / mean),
            by_log.each(lambda part: part / alpha),
            add(2 * misfit, bend - slope).each(lambda part: part / alpha / alpha),
        )

    limits = [
        (_has_no_limit(x), [_NAN] * 5),
        (np.isinf(y) | (x.p == -_INF), (_INF, -_INF, _INF, -_INF, _INF)),
        (x.p == _INF, (_INF, logs * 1 / alpha, 0, -_INF, _INF)),
        (x.spread == _INF, (_INF, 0, 0, logs, 0)),
    ]
    return _with_limits(terms, limits)


def _unlinked(x: Point, *, logs: bool) -> tuple[Array, Array, Array]:
    """The mean, its logarithm and the dispersion."""
    return (np.exp(x.p), x.p, np.exp(x.spread)) if logs else (x.p, np.log(x.p), x.spread)


def _has_no_limit(x: Point) -> Array:
    boundless = ~np.isfinite(x.r) & (x.spread == _INF)
    return np.asarray(boundless | (x.p == _INF) & ((x.y == _INF) | (x.spread == -_INF)))


def _with_limits(terms: Terms, limits: Sequence[tuple[Array, Sequence[Number]]]) -> Terms:
    """The first limit that applies replaces all five terms."""
    where = [applies for applies, _ in limits]
    results = []
    for i, term in enumerate(terms):
        value, size = term if isinstance(term, Sized) else (term, np.abs(term))
        ends = [np.asarray(each[i], float) for _, each in limits]
        results.append(
            Sized(np.select(where, ends, value), np.select(where, [*map(abs, ends)], size))
        )
    return tuple(results)


def _log_remainders(e: Array, x: Array, log_x: Array) -> tuple[Array, Array]:
    """φ = (e − log x)/e² for x = 1 + e, and for |e| < 1/4 also (2φ − 1/x)/e."""
    square = cube = np.zeros(())
    for n in range(28, -1, -1):
        square, cube = 1 / (n + 2) - e * square, (n + 1) / (n + 3) - e * cube
    log_x = np.where((x > 1e-300) & (x < 1e300), np.log(x), log_x)
    return np.where(abs(e) < 0.25, square, (1 - log_x / e) / e), cube


def _normaliser(alpha: Array) -> tuple[Array, Array, Array]:
    """G(k) − log(2πα)/2, and the derivatives of G by log α."""
    k, near = 1 / alpha, alpha > 1 / _STEPS
    a = np.where(near, 1 / (k + _STEPS), alpha)
    share = np.where(near, k * a, 1)
    rest, first, second = (sum(c * n**order * a**n for n, c in _SERIES) for order in range(3))
    slope = share * (0.5 + first)
    bend = share * (share * second - (1 - share) * (0.5 + first))
    for j in range(_STEPS):
        own, step = np.where(near, k / (k + j), 0), 1 / (k + j)
        remainder = log1p_remainder(step)
        rest = rest + np.where(near, np.log1p(step) / 2 - remainder, 0)
        slope = slope + own * remainder
        bend = bend + own * (own / (k + j + 1) - remainder)
    return np.asarray(rest), slope, bend


def _normaliser_fall(y: Array, alpha: Array, *, logs: bool) -> tuple[Array, Array, Array]:
    """G(k) − G(k + y), and its derivatives by α or by log α."""
    k, near = 1 / alpha, alpha > 1 / _STEPS
    a = np.where(near, 1 / (k + _STEPS), alpha)
    growth, reach = np.log1p(a * y), y / (1 + a * y)
    value, first, second = growth / 2, reach / 2, -reach * reach / 2
    for n, c in _SERIES:
        fallen = -np.expm1(-(n + 1) * growth)
        value = value - c * a**n * np.expm1(-n * growth)
        first = first + c * n * a ** (n - 1) * fallen
        second = second + c * n * (n - 1) * a ** max(n - 2, 0) * fallen
        second = second + c * n * (n + 1) * a ** (n - 1) * reach * np.exp(-(n + 1) * growth)

    # For a small shape, these are −k·d/dk and k²·d²/dk².
    share = k * a
    slope, bend = share * a * first, share * share * a * (a * second + 2 * first)
    for j in range(_STEPS):
        base = k + j
        own, beyond, part = k / base, 1 / (base + y), y / (base + y + 1)
        step = (base + 1) * np.log1p(part / base) - times(y, np.log1p(beyond))
        value = value + np.where(near, step, 0)
        slope = slope + own * part * (log1p_remainder(part / base) + beyond)
        bend = bend + own * own * y * beyond * (1 + base * beyond)
        bend = bend - own * k * part * (1 / (base + 1) + beyond)
    if logs:
        by_log = np.where(near, slope, a * first)
        return value, by_log, np.where(near, bend - slope, a * (a * second + first))
    return (
        value,
        np.where(near, slope * k, first),
        np.where(near, (bend - 2 * slope) * k * k, second),
    )
