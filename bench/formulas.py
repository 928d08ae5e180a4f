"""What a user would write without fusedloss: each loss's value and derivatives for one element.

They are the usual quick forms, with no checks, and serve every peer: NumPy, PyTorch and JAX apply
them to arrays, and Numba to the scalars of a loop.
"""

import math
from collections.abc import Callable
from typing import Any

import fusedloss as fl

Formula = Callable[..., tuple[Any, ...]]

CORE = {
    "mse": fl.MSE(),
    "mae": fl.MAE(),
    "huber": fl.Huber(1.0),
    "pinball": fl.Pinball(0.9),
    "mape": fl.MAPE(),
    "logcosh": fl.LogCosh(),
    "poisson": fl.Poisson(link="log"),
    "gaussian": fl.GaussianNLL(),
}
CATALOGUE = {
    "smooth_l1": fl.SmoothL1(1.0),
    "pseudo_huber": fl.PseudoHuber(1.0),
    "expectile": fl.Expectile(0.9),
    "epsilon_insensitive": fl.EpsilonInsensitive(0.1),
    "fair": fl.Fair(1.0),
    "cauchy": fl.Cauchy(1.0),
    "tukey": fl.Tukey(4.0),
    "msle": fl.MSLE(),
    "smape": fl.SMAPE(),
    "tweedie": fl.Tweedie(1.5),
    "student_t": fl.StudentTNLL(4.0),
    "crps": fl.GaussianCRPS(),
}
# These are no mean of elements, so only the array libraries race them.
POOLED = {
    "rmsle": fl.RMSLE(),
    "wape": fl.WAPE(),
    "r2": fl.R2(),
    "explained_variance": fl.ExplainedVariance(),
    "max_error": fl.MaxError(),
    "bias": fl.Bias(),
}
WITH_SCALE = ("gaussian", "student_t", "crps")


def elementwise(xp: Any, real: Callable[[float], Any]) -> dict[str, Formula]:
    """The formulas in the functions of `xp`. `real` gives a constant its precision."""
    clip, sign, erf = xp.clip, xp.sign, xp.erf
    exp, log, log1p, sqrt = xp.exp, xp.log, xp.log1p, xp.sqrt
    zero, tenth, half, one, two, four, five, hundred = map(real, (0, 0.1, 0.5, 1, 2, 4, 5, 100))
    tilt, sixteenth, ceiling, quarter = map(real, (0.5 - 0.9, 1 / 16, 16 / 6, 0.25))
    log_2, log_2_pi, t_offset = (real(math.log(x)) for x in (2, 2 * math.pi, 8 / 3))
    root_half, peak, crps_offset = (real(x**0.5) for x in (0.5, 2 / math.pi, 1 / math.pi))

    def mse(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        return r * r, two * r

    def mae(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        return abs(r), sign(r)

    def huber(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        slope = clip(r, -one, one)
        return slope * (r - half * slope), slope

    def pinball(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        slope = tilt + half * sign(r)
        return slope * r, slope

    def mape(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        slope = sign(r) * (hundred / abs(y))
        return slope * r, slope

    def logcosh(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        decay = exp(-two * abs(r))
        return abs(r) + log1p(decay) - log_2, sign(r) * (one - decay) / (one + decay)

    def poisson(y: Any, p: Any) -> tuple[Any, ...]:
        mean = exp(p)
        return mean - y * p, mean - y

    def gaussian(y: Any, p: Any, variance: Any) -> tuple[Any, ...]:
        r, precision = p - y, one / variance
        slope = r * precision
        value = half * (slope * r + log(variance) + log_2_pi)
        return value, slope, half * (precision - slope * slope)

    def pseudo_huber(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        root = sqrt(one + r * r)
        return root - one, r / root

    def expectile(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        pull = (half + tilt * sign(r)) * r
        return pull * r, two * pull

    def epsilon_insensitive(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        beyond = r - clip(r, -tenth, tenth)
        return abs(beyond), sign(beyond)

    def fair(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        return abs(r) - log1p(abs(r)), r / (one + abs(r))

    def cauchy(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        return half * log1p(r * r), r / (one + r * r)

    def tukey(y: Any, p: Any) -> tuple[Any, ...]:
        r = p - y
        t = clip(one - r * r * sixteenth, zero, one)
        return ceiling * (one - t * t * t), r * t * t

    def msle(y: Any, p: Any) -> tuple[Any, ...]:
        gap = log1p(p) - log1p(y)
        return gap * gap, two * gap / (one + p)

    def smape(y: Any, p: Any) -> tuple[Any, ...]:
        r, inverse = p - y, one / (abs(y) + abs(p))
        share = abs(r) * inverse
        return two * hundred * share, two * hundred * inverse * (sign(r) - share * sign(p))

    def tweedie(y: Any, p: Any) -> tuple[Any, ...]:
        power = exp(-half * log(p))  # As for any power: a square root would suit only this one.
        return four * (power * (y + p) - two * exp(half * log(y))), two * power * (one - y / p)

    def student_t(y: Any, p: Any, scale: Any) -> tuple[Any, ...]:
        z = (p - y) / scale
        slope = five * z / ((four + z * z) * scale)
        value = t_offset + log(scale) + half * five * log1p(quarter * z * z)
        return value, slope, one / scale - slope * z

    def crps(y: Any, p: Any, std: Any) -> tuple[Any, ...]:
        z = (p - y) / std
        slope, by_std = erf(z * root_half), peak * exp(-half * z * z) - crps_offset
        return std * (z * slope + by_std), slope, by_std

    defined = locals() | {"smooth_l1": huber}
    return {name: defined[name] for name in CORE | CATALOGUE}


def whole_array(name: str, xp: Any) -> Formula:
    """The reduced value, and then the gradients if there are any."""
    point = elementwise(xp, float)

    def mean(*arrays: Any) -> tuple[Any, ...]:
        value, *grads = point[name](*arrays)
        return value.mean(), *(grad * (1 / len(grad)) for grad in grads)

    def rmsle(y: Any, p: Any) -> tuple[Any, ...]:
        value, grad = point["msle"](y, p)
        root = xp.sqrt(value.mean())
        return root, grad * (0.5 / len(y) / root)

    def wape(y: Any, p: Any) -> tuple[Any, ...]:
        r, factor = p - y, 100 / abs(y).sum()
        return abs(r).sum() * factor, xp.sign(r) * factor

    pooled: dict[str, Formula] = {
        "rmsle": rmsle,
        "wape": wape,
        "r2": lambda y, p: (1 - ((p - y) ** 2).mean() / y.var(),),
        "explained_variance": lambda y, p: (1 - (p - y).var() / y.var(),),
        "max_error": lambda y, p: (abs(p - y).max(),),
        "bias": lambda y, p: ((p - y).mean(),),
    }
    return pooled.get(name, mean)
