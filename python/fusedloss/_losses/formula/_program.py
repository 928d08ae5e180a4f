"""Writes a formula and its derivatives in the extension's operations, sharing and folding them."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from fusedloss._engine._description import Program
from fusedloss._losses.formula._steps import Steps

_FOLDED: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "product": operator.mul,
}
_NEUTRAL = {"minimum": math.inf, "maximum": -math.inf}
# On vectors these give NaN for some arguments inside their domain.
_PARTIAL = frozenset(
    ("exp", "expm1", "log", "log1p", "expit", "logaddexp", "power", "ndtr", "log_ndtr", "gammaln")
)
# Higher powers would lose more than 4 ULP to their multiplications.
_MULTIPLIED_POWERS = (2, 3, 4, 1.5, 2.5)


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
            a, b = map(self.constants.get, steps)
            if a is not None and b is not None and _is_whole(folded := _FOLDED[name](a, b), a, b):
                return self.constant(folded)
            if name != "subtract":
                steps = tuple(sorted(steps))
            if name in ("multiply", "product") and steps[0] == steps[1]:
                name, steps = "square", steps[:1]
        if name in _NEUTRAL and self.constants.get(steps[1]) == _NEUTRAL[name]:
            return steps[0]
        if name == "multiply" and self.one in steps:
            return sum(steps) - self.one
        if name == "divide" and _has_exact_inverse(by := self.constants.get(steps[1], 0)):
            return self("multiply", steps[0], self.constant(1 / by))
        step = self.add(name, *steps)
        if name in _PARTIAL or not self._doubtful.isdisjoint(steps):
            self._doubtful.add(step)
        return step

    def where(self, condition: int, a: int, b: int) -> int:
        if a == b:
            return a
        (name, *left), (other, *right) = self.steps[a], self.steps[b]
        if name == other and name in ("multiply", "product"):
            # Choosing between two constant factors is a step that the derivatives share.
            for common in set(left) & set(right):
                factors = sum(left) - common, sum(right) - common
                if self.constants.keys() >= set(factors):
                    return self(name, common, self("where", condition, *factors))
        return self("where", condition, a, b)

    def share(self, a: int, b: int) -> int:
        """1 where a < b, 0 where a > b, and a half at a tie."""
        if a in self.constants and b not in self.constants:
            return self("subtract", self.one, self.share(b, a))
        return self("share", a, self._rounded("ceiling", b), self._rounded("floor", b))

    def less(self, a: int, b: int) -> int:
        return self("less", self._rounded("floor", a), self._rounded("ceiling", b))

    def less_equal(self, a: int, b: int) -> int:
        return self("less_equal", self._rounded("ceiling", a), self._rounded("floor", b))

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
        total = self.zero
        for term in terms:
            if term != self.zero:
                total = term if total == self.zero else self("add", total, term)
        return total

    def minus(self, a: int, b: int) -> int:
        if a == self.zero:
            return self.times(self.constant(-1), b)
        return a if b == self.zero else self("subtract", a, b)

    def times(self, *factors: int) -> int:
        """Gathers the constants into one, which it applies last."""
        if self.zero in factors:
            return self.zero
        scale, product = self.one, self.one
        for factor in factors:
            name, *parts = self.steps[factor]
            scaled = name == "product" and not self.constants.keys().isdisjoint(parts)
            for part in parts if scaled else (factor,):
                if part in self.constants:
                    scale = self._product(scale, part)
                else:
                    product = self._product(product, part)
        return self._product(product, scale)

    def _product(self, a: int, b: int) -> int:
        return a + b - self.one if self.one in (a, b) else self("product", a, b)

    def chain(self, slope: int, inner: int) -> int:
        """For a `slope` that is infinite at points that data often holds, such as 0."""
        if inner in self.constants or slope in self.constants:
            return self.times(slope, inner)
        return self("chain", slope, inner)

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
