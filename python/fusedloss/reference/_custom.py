"""Evaluates and differentiates a user's formula from its steps as they were traced.

It shares no rule with the kernels' program. Each result comes with a bound on its rounding error,
as a formula is only as accurate as it is written.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusedloss._losses.composed import Custom
from fusedloss._losses.formula._steps import COMPARISONS, LOGIC, operands
from fusedloss.reference import _bounded as special
from fusedloss.reference._bounded import Bounded, through
from fusedloss.reference._problem import Point
from fusedloss.reference._ranged import floats, ranged
from fusedloss.reference._special import Array, Sized, times

_ZERO, _HALF, _ONE, _TWO = map(Bounded.exact, (0, 0.5, 1, 2))
# An operation may be off by this many spacings.
_ULPS = 4


def _sech_squared(x: Array) -> Any:
    return np.cosh(x) ** -2


def _bell(x: Array) -> Any:
    return np.exp(-x * x) * (2 / math.sqrt(math.pi))


# Each function, and its first and second derivatives.
_FUNCTIONS: dict[str, tuple[Callable[[Array], Any], ...]] = {
    "square": (np.square, lambda x: 2 * x, lambda x: 2),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x), lambda x: -0.25 / np.sqrt(x) ** 3),
    "exp": (np.exp, np.exp, np.exp),
    "expm1": (np.expm1, np.exp, np.exp),
    "log": (np.log, lambda x: 1 / x, lambda x: -1 / x**2),
    "log1p": (np.log1p, lambda x: 1 / (1 + x), lambda x: -1 / (1 + x) ** 2),
    "tanh": (np.tanh, _sech_squared, lambda x: -2 * np.tanh(x) * _sech_squared(x)),
    "expit": (
        special.expit,
        lambda x: _sech_squared(x / 2) / 4,
        lambda x: -np.tanh(x / 2) * _sech_squared(x / 2) / 4,
    ),
    "erf": (special.error_function, _bell, lambda x: times(-2 * x, _bell(x))),
    "ndtr": (special.ndtr, special.density, lambda x: times(-x, special.density(x))),
    "log_ndtr": (special.log_ndtr, special.hazard, special.hazard_slope),
    "gammaln": (special.gammaln, special.digamma, special.trigamma),
}


class _Jet(NamedTuple):
    """A value, and its derivatives with a first axis for the predicted arguments."""

    value: Bounded
    first: Bounded = _ZERO
    second: Bounded = _ZERO


def custom_terms(loss: Custom, x: Point) -> list[Sized]:
    """The value, the gradient by each predicted argument, and the Hessian by each."""
    arguments, steps = (x.y, x.p, *x.further), loss.formula.steps
    seeds = np.eye(len(arguments))[:, 1:].reshape(len(arguments), -1, *(1,) * x.p.ndim)
    last_reader = {k: i for i, step in enumerate(steps) for k in operands(step)}
    rules, jets = _Rules(_ULPS * x.spacing), dict[int, _Jet]()
    for i, (name, *rest) in enumerate(steps):
        if name == "argument":
            jets[i] = _Jet(Bounded.exact(arguments[rest[0]]), Bounded.exact(seeds[rest[0]]))
        elif name == "constant":
            number = np.asarray(float(rest[0]))
            is_exact = number == number.astype(np.float32) or x.spacing < 2.0**-23
            jets[i] = _Jet(Bounded.exact(number) if is_exact else Bounded.rounded(ranged(number)))
        else:
            jets[i] = rules.apply(name, *(jets[k] for k in rest))
            jets = {k: jet for k, jet in jets.items() if last_reader.get(k, math.inf) > i}

    def rows(found: Bounded, count: int) -> list[Sized]:
        size = np.where(np.isnan(found.size), np.inf, found.size)
        values, sizes = (
            np.broadcast_to(floats(each), (count, *x.p.shape)).copy()
            for each in (found.value, size)
        )
        return [Sized(*map(np.asarray, pair)) for pair in zip(values, sizes, strict=True)]

    value, first, second = jets[len(steps) - 1]
    return [*rows(value, 1), *rows(first, len(arguments) - 1), *rows(second, len(arguments) - 1)]


class _Rules(NamedTuple):
    """`error` is the relative error of one operation."""

    error: float

    def of(self, function: Callable[..., Any], *given: Bounded) -> Bounded:
        return through(function, self.error, *given)

    def apply(self, name: str, *given: _Jet) -> _Jet:
        if name in COMPARISONS:
            return _Jet(self.compare(getattr(np, name), given[0].value, given[1].value))
        if name in LOGIC:
            truth = getattr(np, name)(*(jet.value.value != 0 for jet in given))
            return _Jet(Bounded(ranged(truth), ranged(sum(jet.value.size for jet in given))))
        if name in _FUNCTIONS:
            return self.function(name, *given)
        found: _Jet = getattr(self, name)(*given)
        return found

    def function(self, name: str, x: _Jet) -> _Jet:
        # The derivatives of these hold exp(−x²), which magnifies the rounding of the square.
        rough = (
            Bounded.rounded(x.value.value, x.value.size)
            if name in ("erf", "ndtr", "log_ndtr")
            else x.value
        )
        value, slope, bend = map(self.of, _FUNCTIONS[name], (x.value, rough, rough))
        if name == "gammaln":  # Near their zeros, the errors are relative to 1.
            value, slope = (Bounded(each.value, each.size + 1) for each in (value, slope))
        return _Jet(value, slope * x.first, bend * (x.first * x.first) + slope * x.second)

    def compare(self, holds: Callable[[Array, Array], Array], a: Bounded, b: Bounded) -> Bounded:
        """Where rounding could decide it either way, its error is 1."""
        unsure = np.abs(a.value - b.value) < self.error * (a.size + b.size)
        return Bounded(ranged(holds(a.value, b.value)), ranged(unsure / self.error))

    def choose(self, condition: Bounded, yes: Bounded, no: Bounded) -> Bounded:
        either = times(condition.size, np.abs(yes.value - no.value)) + yes.size + no.size
        own = np.where(condition.value, yes.size, no.size)
        return Bounded(
            np.where(condition.value, yes.value, no.value), np.where(condition.size, either, own)
        )

    def where(self, condition: _Jet, yes: _Jet, no: _Jet) -> _Jet:
        return _Jet(*(self.choose(condition.value, *pair) for pair in zip(yes, no, strict=True)))

    def negative(self, x: _Jet) -> _Jet:
        return _Jet(*(-each for each in x))

    def sign(self, x: _Jet) -> _Jet:
        return _Jet(Bounded(np.sign(x.value.value), 2 * self.compare(np.less, x.value, _ZERO).size))

    def absolute(self, x: _Jet) -> _Jet:
        side = self.sign(x).value
        return _Jet(Bounded(np.abs(x.value.value), x.value.size), side * x.first, side * x.second)

    def add(self, a: _Jet, b: _Jet) -> _Jet:
        return _Jet(*(left + right for left, right in zip(a, b, strict=True)))

    def subtract(self, a: _Jet, b: _Jet) -> _Jet:
        return self.add(a, self.negative(b))

    def multiply(self, a: _Jet, b: _Jet) -> _Jet:
        second = a.second * b.value + _TWO * a.first * b.first + a.value * b.second
        return _Jet(
            self.of(np.multiply, a.value, b.value), a.first * b.value + a.value * b.first, second
        )

    def divide(self, a: _Jet, b: _Jet) -> _Jet:
        value, inverse = self.of(np.divide, a.value, b.value), self.of(np.divide, _ONE, b.value)
        rate = b.first * inverse
        second = (a.second - _TWO * a.first * rate - value * b.second) * inverse
        return _Jet(value, a.first * inverse - value * rate, second + _TWO * value * rate * rate)

    def maximum(self, a: _Jet, b: _Jet) -> _Jet:
        above, below = (
            _Jet(self.compare(each, a.value, b.value)) for each in (np.greater, np.less)
        )
        tie = _Jet(*((left + right) * _HALF for left, right in zip(a, b, strict=True)))
        chosen = self.where(above, a, self.where(below, b, tie))
        return chosen._replace(
            value=Bounded(np.maximum(a.value.value, b.value.value), chosen.value.size)
        )

    def minimum(self, a: _Jet, b: _Jet) -> _Jet:
        return self.negative(self.maximum(self.negative(a), self.negative(b)))

    def clip(self, x: _Jet, low: _Jet, high: _Jet) -> _Jet:
        return self.minimum(self.maximum(x, low), high)

    def logaddexp(self, a: _Jet, b: _Jet) -> _Jet:
        gap, apart = a.value - b.value, a.first - b.first
        left, right = self.of(special.expit, gap), self.of(special.expit, -gap)
        value = self.of(np.logaddexp, a.value, b.value)
        return _Jet(
            Bounded(value.value, value.size + 1),
            left * a.first + right * b.first,
            left * a.second + right * b.second + left * right * apart * apart,
        )

    def power(self, base: _Jet, exponent: _Jet) -> _Jet:
        x, n = base.value, exponent.value
        value, lower, lowest = (self.of(np.power, x, each) for each in (n, n - _ONE, n - _TWO))
        log = self.of(np.log, x)
        by_base, by_exponent = n * lower, value * log
        second = (
            n * (n - _ONE) * lowest * (base.first * base.first)
            + _TWO * (lower + by_base * log) * (base.first * exponent.first)
            + by_exponent * log * (exponent.first * exponent.first)
            + by_base * base.second
            + by_exponent * exponent.second
        )
        return _Jet(value, by_base * base.first + by_exponent * exponent.first, second)
