"""Differentiates a formula forward, twice, so that `where` selects derivatives too."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from fusedloss._engine._description import Program
from fusedloss._losses.formula._program import Builder
from fusedloss._losses.formula._steps import CONDITIONS, Formula, Step


class _Jet(NamedTuple):
    """The steps of a value, and of its first and second derivatives by one argument."""

    value: int
    first: int
    second: int


@functools.lru_cache(maxsize=64)
def program_of(formula: Formula) -> Program:
    arguments = 2 + len(formula.further)
    build = Builder(arguments)
    values: list[int] = []
    present = set(formula.steps)
    for name, *rest in formula.steps:
        if name in ("argument", "constant"):
            values.append(rest[0] if name == "argument" else build.constant(float(rest[0])))
        elif name in ("less", "greater") and (
            sides := _by_difference(build, present, values, rest)
        ):
            values.append(_condition(build, name, *sides))
        else:
            values.append(_value(build, name, *(values[each] for each in rest)))
    derivatives: list[int] = []
    for by in range(1, arguments):
        jets: list[_Jet] = []
        for value, (name, *rest) in zip(values, formula.steps, strict=True):
            if name in ("argument", "constant"):
                jets.append(_Jet(value, build.one if value == by else build.zero, build.zero))
            else:
                jets.append(
                    _Jet(value, *_derivatives(build, name, value, *(jets[k] for k in rest)))
                )
        derivatives += jets[-1][1:]
    return build.finish(values[-1], derivatives)


def _by_difference(
    build: Builder, present: set[Step], values: list[int], sides: list[int]
) -> tuple[int, int] | None:
    """If the formula subtracts a comparison's sides anyway, the difference alone need be read."""
    a, b = (values[each] for each in sides)
    if a in build.constants or b in build.constants:
        return None
    if ("subtract", *sides) in present:
        return build("subtract", a, b), build.zero
    return (build.zero, build("subtract", b, a)) if ("subtract", *sides[::-1]) in present else None


def _value(build: Builder, name: str, *steps: int) -> int:
    if name in CONDITIONS:
        return _condition(build, name, *steps)
    if name == "clip":
        return build("minimum", build("maximum", *steps[:2]), steps[2])
    own: dict[str, Callable[..., int]] = {
        "negative": build.negative,
        "power": build.power,
        "where": build.where,
    }
    return own[name](*steps) if name in own else build(name, *steps)


def _condition(build: Builder, name: str, a: int, b: int = 0) -> int:
    match name:
        case "invert":
            return build("subtract", build.one, a)
        case "bitwise_and":
            return build("multiply", a, b)
        case "bitwise_or":
            return build("maximum", a, b)
        case "not_equal":
            return _condition(build, "invert", _condition(build, "equal", a, b))
    build.doubt(a, b)
    if name == "equal":
        return build("multiply", build.less_equal(a, b), build.less_equal(b, a))
    compare = build.less_equal if name.endswith("equal") else build.less
    return compare(a, b) if name.startswith("less") else compare(b, a)


def _derivatives(build: Builder, name: str, value: int, *of: _Jet) -> tuple[int, int]:
    zero, times, plus, two = build.zero, build.times, build.plus, build.constant(2)
    if name in CONDITIONS or name == "sign" or all(jet[1:] == (zero, zero) for jet in of):
        return zero, zero
    a, b, c = (*of, *of, *of)[:3]
    match name:
        case "add":
            return plus(a.first, b.first), plus(a.second, b.second)
        case "subtract":
            return build.minus(a.first, b.first), build.minus(a.second, b.second)
        case "multiply" if a != b:
            first = plus(times(a.first, b.value), times(a.value, b.first))
            crossed = times(two, a.first, b.first)
            return first, plus(times(a.second, b.value), crossed, times(a.value, b.second))
        case "divide":
            inverse = _inverse(build, b.value)
            first = times(build.minus(a.first, times(value, b.first)), inverse)
            taken = plus(times(two, first, b.first), times(value, b.second))
            return first, times(build.minus(a.second, taken), inverse)
        case "where":
            return build.where(a.value, b.first, c.first), build.where(a.value, b.second, c.second)
        case "minimum" | "maximum":
            return _of_extreme(build, name, a, b)
        case "clip" if b.value == build.constant(-math.inf):
            return _of_extreme(build, "minimum", a, c)
        case "clip" if c.value == build.constant(math.inf):
            return _of_extreme(build, "maximum", a, b)
        case "clip":
            raised = _Jet(build("maximum", a.value, b.value), *_of_extreme(build, "maximum", a, b))
            return _of_extreme(build, "minimum", raised, c)
        case "logaddexp":
            gaps = build("subtract", a.value, b.value), build("subtract", b.value, a.value)
            left, right = (build("expit", gap) for gap in gaps)
            apart = build.minus(a.first, b.first)
            second = times(left, a.second), times(right, b.second), times(left, right, apart, apart)
            return plus(times(left, a.first), times(right, b.first)), plus(*second)
        case "power":
            return _of_power(build, value, a, b)
    slope, bend = _of_function(build, name, a.value, value)
    chain = build.chain if name == "sqrt" else times
    return chain(slope, a.first), plus(chain(bend, times(a.first, a.first)), chain(slope, a.second))


def _inverse(build: Builder, step: int) -> int:
    value = build.constants.get(step, 0)
    if 1e-300 < abs(value) < 1e300:
        return build.constant(1 / value)
    return build("divide", build.one, step)


def _of_extreme(build: Builder, name: str, a: _Jet, b: _Jet) -> tuple[int, int]:
    """At a tie, the mean of both sides."""
    lower, higher = (a, b) if name == "minimum" else (b, a)

    def chosen(of_a: int, of_b: int) -> int:
        if of_a == of_b:
            return of_a
        share = functools.partial(build.share, lower.value, higher.value)
        if build.constants.keys() >= {of_a, of_b}:
            return share(of_a, of_b)
        if of_a == build.zero:
            return build.chain(of_b, share(build.zero, build.one))
        shares = (own := share(build.one, build.zero)), build("subtract", build.one, own)
        return build.plus(*map(build.chain, (of_a, of_b), shares))

    return chosen(a.first, b.first), chosen(a.second, b.second)


def _of_power(build: Builder, value: int, base: _Jet, exponent: _Jet) -> tuple[int, int]:
    times, plus, chain = build.times, build.plus, build.chain
    n = exponent.value
    n_less_one, n_less_two = (build("subtract", n, build.constant(k)) for k in (1, 2))
    # From the square on, neither derivative has a pole.
    by_base = times if build.constants.get(n, 0) >= 2 else chain
    first = second = lower = build.zero
    if base[1:] != (build.zero, build.zero):
        lower = build.power(base.value, n_less_one)
        slope, bend = times(n, lower), times(n, n_less_one, build.power(base.value, n_less_two))
        first = by_base(slope, base.first)
        second = plus(by_base(bend, times(base.first, base.first)), by_base(slope, base.second))
    if exponent[1:] == (build.zero, build.zero):
        return first, second
    log = build("log", base.value)
    slope = chain(log, value)
    crossed = chain(plus(build.one, times(n, log)), lower)
    return plus(first, times(slope, exponent.first)), plus(
        second,
        chain(crossed, times(build.constant(2), base.first, exponent.first)),
        times(chain(log, slope), exponent.first, exponent.first),
        times(slope, exponent.second),
    )


def _of_function(build: Builder, name: str, x: int, value: int) -> tuple[int, int]:
    """A function's first and second derivatives at `x`, in forms that don't cancel."""
    times, number = build.times, build.constant
    match name:
        case "negative":
            return number(-1), build.zero
        case "absolute":
            return build.by_signs(build.one, x), build.zero
        case "square" | "multiply":
            return times(number(2), x), number(2)
        case "sqrt":
            inverse = build("divide", build.one, value)
            return times(number(0.5), inverse), times(number(-0.25), inverse, inverse, inverse)
        case "exp" | "expm1":
            return build("exp", x), build("exp", x)
        case "log" | "log1p":
            slope = _inverse(build, x if name == "log" else build("add", x, build.one))
            return slope, times(number(-1), slope, slope)
        case "tanh":
            small = build("exp", times(number(-2), build("absolute", x)))
            slope = times(
                number(4), build("divide", small, build("square", build("add", small, build.one)))
            )
            return slope, times(number(-2), value, slope)
        case "expit":
            slope = times(value, build("expit", build.negative(x)))
            return slope, times(slope, build("tanh", times(number(-0.5), x)))
        case "erf" | "ndtr":
            rate, peak = (-1, 2 / math.sqrt(math.pi)) if name == "erf" else (-0.5, math.tau**-0.5)
            slope = times(number(peak), build("exp", times(number(rate), x, x)))
            return slope, times(number(2 * rate), x, slope)
        case "log_ndtr":
            slope = build("hazard", x)
            return slope, times(number(-1), slope, build("hazard_excess", x, slope))
    assert name == "gammaln"
    return build("digamma", x), build("trigamma", x)
