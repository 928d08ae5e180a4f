"""Writes a formula and its derivatives in the extension's operations, sharing and folding them."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from fusedloss._engine._description import Program
from fusedloss._losses.formula._steps import Steps

_FOLDED: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "product": operator.mul,
}
_NEUTRAL = {"minimum": math.inf, "maximum": -math.inf}
_BOUNDED = {"minimum": "at_most", "maximum": "at_least"}
# Each of these chooses between its last two operands, which are constants.
_CHOICES = ("less", "less_equal")
# On vectors these give NaN for some arguments inside their domain.
_PARTIAL = frozenset(
    ("exp", "expm1", "log", "log1p", "expit", "logaddexp", "power", "ndtr", "log_ndtr", "gammaln")
)
# Higher powers would lose more than 4 ULP to their multiplications.
_MULTIPLIED_POWERS = (2, 3, 4, 1.5, 2.5)
# As many as a second derivative has. Moving all those of a long chain would take quadratic time.
_MOST_SIGNS = 2


class _Factors(NamedTuple):
    """A derivative as the product of a constant, another step, and the signs of some more."""

    scale: int
    rest: int
    signs: list[int]


class Builder(Steps):
    """Each method returns the number of a step."""

    def __init__(self, arguments: int) -> None:
        self.constants: dict[int, float] = {}
        self._doubtful: set[int] = set()
        # What a comparison reads, although vectors may have failed to work it out.
        self._doubts: dict[int, None] = {}
        super().__init__(("argument", k) for k in range(arguments))
        self.zero, self.one = self.constant(0), self.constant(1)

    def constant(self, value: float) -> int:
        step = super().constant(value)
        self.constants[step] = value
        return step

    def __call__(self, name: str, *steps: int) -> int:
        """An operation, with no change to its result."""
        if name in _FOLDED:
            if (folded := self._folded(name, *steps)) is not None:
                return folded
            if name != "subtract":
                steps = tuple(sorted(steps))
            if name in ("multiply", "product") and steps[0] == steps[1]:
                name, steps = "square", steps[:1]
        if name in _NEUTRAL:
            for x, bound in steps, steps[::-1]:
                if not math.isnan(limit := self.constants.get(bound, math.nan)):
                    return x if limit == _NEUTRAL[name] else self(_BOUNDED[name], x, bound)
        if name == "subtract" and steps[1] == self.zero:
            return steps[0]
        if name == "multiply" and self.one in steps:
            return sum(steps) - self.one
        if name == "divide" and _has_exact_inverse(by := self.constants.get(steps[1], 0)):
            return self("multiply", steps[0], self.constant(1 / by))
        step = self.add(name, *steps)
        if name in _PARTIAL or not self._doubtful.isdisjoint(steps):
            self._doubtful.add(step)
        return step

    def _folded(self, name: str, a: int, b: int) -> int | None:
        """Arithmetic on two constants, or on a constant and a choice between constants."""
        x, y = self.constants.get(a), self.constants.get(b)
        if x is not None and y is not None:
            return self.constant(z) if _is_whole(z := _FOLDED[name](x, y), x, y) else None
        *choice, yes, no = self.steps[b if y is None else a]
        if (x is None and y is None) or not choice or choice[0] not in _CHOICES:
            return None
        first, second = (self._folded(name, *((a, k) if y is None else (k, b))) for k in (yes, no))
        return None if first is None or second is None else self(*choice, first, second)

    def where(self, condition: int, a: int, b: int) -> int:
        if a == b:
            return a
        if self.steps[condition][0] in _CHOICES and self.constants.keys() >= {a, b}:
            *choice, yes, no = self.steps[condition]
            return self(*choice, *(a if self.constants[k] else b for k in (yes, no)))
        (name, *left), (other, *right) = self.steps[a], self.steps[b]
        if name == other == "by_sign" and left[1] == right[1]:
            return self.by_signs(self.where(condition, left[0], right[0]), left[1])
        if name == other and name in ("multiply", "product"):
            # Choosing between two constant factors is a step that the derivatives share.
            for common in set(left) & set(right):
                factors = sum(left) - common, sum(right) - common
                if self.constants.keys() >= set(factors):
                    return self(name, common, self.where(condition, *factors))
        return self("where", condition, a, b)

    def share(self, a: int, b: int, below: int, above: int) -> int:
        """The constant `below` where a < b, `above` where a > b, and their mean at a tie."""
        if a in self.constants and b not in self.constants:
            return self.share(b, a, above, below)
        return self(
            "share", a, self._rounded("ceiling", b), self._rounded("floor", b), below, above
        )

    def less(self, a: int, b: int) -> int:
        a, b = self._rounded("floor", a), self._rounded("ceiling", b)
        return self("less", a, b, self.one, self.zero)

    def less_equal(self, a: int, b: int) -> int:
        a, b = self._rounded("ceiling", a), self._rounded("floor", b)
        return self("less_equal", a, b, self.one, self.zero)

    def _rounded(self, how: str, step: int) -> int:
        value = self.constants.get(step)
        is_short = value is None or math.ldexp(math.frexp(value)[0], 24).is_integer()
        return step if is_short else self.add(how, repr(float(self.constants[step])))

    def doubt(self, *steps: int) -> None:
        """Has the value be NaN on vectors wherever these are, unless that is their true result."""
        self._doubts |= dict.fromkeys(self._doubtful.intersection(steps))

    def power(self, base: int, exponent: int) -> int:
        n = self.constants.get(exponent)
        if n is None or not math.isfinite(n):
            self.doubt(base, exponent)
            return self("power", base, exponent, self.zero)
        if n in (0, 1):
            return base if n else self.one
        if n == 0.5:
            return self("sqrt", base)
        if n in _MULTIPLIED_POWERS:
            first = n // 2 if n % 1 == 0 else n // 1
            return self(
                "multiply", *(self.power(base, self.constant(k)) for k in (first, n - first))
            )
        if n in (-0.5, -1, -1.5, -2, -3):
            return self("divide", self.one, self.power(base, self.constant(-n)))
        residue = self.add("residue", repr(float(n)))
        if n % 1:
            return self("power", base, exponent, residue)
        size = self("power", self("absolute", base), exponent, residue)
        return self.where(self.less(base, self.zero), self.negative(size), size) if n % 2 else size

    def negative(self, step: int) -> int:
        return self("multiply", step, self.constant(-1))

    # Derivatives, in which a 0 is exact: it cancels even what is infinite or NaN.

    def plus(self, *terms: int) -> int:
        return functools.reduce(lambda total, term: self._sum(total, 1, term), terms, self.zero)

    def minus(self, a: int, b: int) -> int:
        return self._sum(a, -1, b)

    def _sum(self, a: int, sign: int, b: int) -> int:
        """a ± b. A factor that they share goes outside, where it may meet others."""
        if b == self.zero:
            return a
        if a == self.zero:
            return b if sign > 0 else self.times(self.constant(-1), b)
        left, right = self._factors(a), self._factors(b)
        if left.signs and left.signs == right.signs:
            a, b = (self._product(each.rest, each.scale) for each in (left, right))
            return self.by_signs(self._sum(a, sign, b), *left.signs)
        scale, other = self.constants[left.scale], self.constants[right.scale]
        if left.signs or right.signs or abs(scale) != abs(other) or math.isinf(scale):
            return self("add" if sign > 0 else "subtract", a, b)
        if (sign > 0) == (scale == other):
            return self.times(left.scale, self("add", left.rest, right.rest))
        if scale < 0:
            return self.times(self.constant(-scale), self._difference(right.rest, left.rest))
        return self.times(left.scale, self._difference(left.rest, right.rest))

    def _difference(self, a: int, b: int) -> int:
        """The slope of expm1(x) − x cancels unless it is written by expm1 too."""
        name, *operands = self.steps[a]
        if name == "exp" and b == self.one and ("expm1", *operands) in self._numbers:
            return self("expm1", *operands)
        return self("subtract", a, b)

    def times(self, *factors: int) -> int:
        """Gathers the constants into one, and applies it and the signs last."""
        if self.zero in factors:
            return self.zero
        scale, product, signs = self.one, self.one, list[int]()
        for each in map(self._factors, factors):
            scale, product = self._product(scale, each.scale), self._product(product, each.rest)
            signs += each.signs
        return self.by_signs(self._product(product, scale), *signs)

    def _product(self, a: int, b: int) -> int:
        return a + b - self.one if self.one in (a, b) else self("product", a, b)

    def by_signs(self, step: int, *signs: int) -> int:
        """Times the sign of each."""
        for of in sorted(signs) if step != self.zero else ():
            step = self("by_sign", step, of)
        return step

    def _factors(self, step: int) -> _Factors:
        signs: list[int] = []
        while self.steps[step][0] == "by_sign" and len(signs) < _MOST_SIGNS:
            _, step, of = self.steps[step]
            signs.append(of)
        if step in self.constants:
            return _Factors(step, self.one, signs)
        name, *parts = self.steps[step]
        for scale, rest in (parts, parts[::-1]) if name == "product" else ():
            if scale in self.constants:
                return _Factors(scale, rest, signs)
        return _Factors(self.one, step, signs)

    def chain(self, slope: int, inner: int) -> int:
        """For a `slope` that is infinite at points that data often holds, such as 0."""
        scale, rest, signs = self._factors(inner)
        if rest == self.one or slope in self.constants:
            return self.times(slope, inner)
        outer = self._factors(slope)
        chained = rest if outer.rest == self.one else self("chain", outer.rest, rest)
        return self.times(self.by_signs(chained, *outer.signs, *signs), outer.scale, scale)

    def finish(self, value: int, derivatives: list[int]) -> Program:
        for step in self._doubts:
            value = self("doubt", value, step)
        steps: list[Any] = self.steps
        return Program(tuple(steps), (value, *derivatives))


def _has_exact_inverse(x: float) -> bool:
    return abs(math.frexp(x)[0]) == 0.5 and math.isfinite(1 / x)


def _is_whole(result: float, a: float, b: float) -> bool:
    """Whether float64 holds a result as well as the wide type would."""
    return math.isfinite(result) and (
        abs(result) >= sys.float_info.min or not (a and b) or abs(a) == abs(b) > 1e-100
    )
