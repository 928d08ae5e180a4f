"""Exact results from the table's formulas, and the inputs on which kernels tend to lose digits."""

from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from mpmath import mp

STEP = mp.ldexp(1, -80)  # Of a central difference, relative to the scale on which the loss bends.


class Exact(NamedTuple):
    """One result for every element: float64 head and tail, and the magnitude that sets its ULP."""

    head: np.ndarray
    tail: np.ndarray
    size: np.ndarray

    def error(self, got):
        """|got − exact|. Past the range of its dtype, only the right infinity is no error."""
        with np.errstate(all="ignore"):
            error = np.abs(got.astype(np.float64) - self.head - self.tail)
            overflows = np.isinf(got) & (got == self.head.astype(got.dtype))
        return np.where(overflows, 0, np.where(np.isnan(error), np.inf, error))

    def ulp(self, dtype):
        largest = np.finfo(dtype).max * dtype(0.75)
        return np.spacing(np.minimum(self.size, largest).astype(dtype)).astype(np.float64)


def width_of(loss):
    """The residual at which a robust loss changes shape."""
    width = next(
        (getattr(loss, n) for n in ("delta", "beta", "c", "epsilon") if hasattr(loss, n)), 1
    )
    return width if 0 < width < np.inf else 1.0


def hard_inputs(case, dtype, decades, count, seed=0):
    """Magnitudes within 10^±decades: unrelated, close together, and around the loss's width."""
    rng = np.random.default_rng(seed)

    def spread(low, high):
        return rng.choice([-1, 1], count) * 10 ** rng.uniform(low, high, count)

    def wide():
        return spread(-decades, decades)

    def tiny():
        return spread(np.log10(np.finfo(dtype).eps), 0)

    def ordinary():
        return rng.uniform(-4, 4, count)

    def around(y, third, multiple):
        width = third ** (0.5 if "GaussianNLL" in repr(case) else 1) if case.row.third else 1
        return y, y + multiple * width * width_of(case.loss), third

    large, modest, counts = wide(), spread(-3, 3), np.floor(abs(spread(-1, 3)))
    with np.errstate(all="ignore"):
        groups = [
            (ordinary(), ordinary(), abs(ordinary())),
            (wide(), wide(), abs(wide())),
            (ordinary(), wide(), abs(ordinary())),
            (large, large * (1 + tiny()), abs(wide())),
            (modest, modest * (1 + tiny()), abs(spread(-3, 3))),
            (modest, modest * abs(spread(-1, 1)), abs(spread(-3, 3))),
            (counts, abs(spread(-2, 3)), abs(ordinary())),
            (abs(tiny()) - 1, abs(tiny()) - 1, 1 + tiny()),
            around(np.zeros(count), abs(wide()), spread(-3, 2)),
            around(np.zeros(count), abs(ordinary()), 1 + tiny()),
        ]
        arrays = list(np.concatenate(groups, axis=1)[: len(case.domains)])
        for position in case.logarithms:
            arrays[position] = np.log(abs(arrays[position]))
        arrays = [
            np.where(domain.contains(array), array, -array).astype(dtype)
            for array, domain in zip(arrays, case.domains, strict=True)
        ]
        r = arrays[1] - arrays[0]
    legal = [d.contains(a) & np.isfinite(a) for a, d in zip(arrays, case.domains, strict=True)]
    # A kink has no derivative, and float32 may round the width that places it.
    smooth = (r != 0) & (arrays[1] != 0) & (abs(r) != dtype(width_of(case.loss)))
    return [array[np.all(legal, axis=0) & smooth & np.isfinite(r)] for array in arrays]


@cache
def exact_results(case, dtype, decades, count=16, seed=0):
    """Hard inputs, and their exact results in the order of `Case.results`."""
    arrays = hard_inputs(case, dtype, decades, count, seed)
    points = zip(arrays[1] - arrays[0], *arrays, strict=True)
    table = np.array([_at_point(case, *map(float, point)) for point in points])
    return arrays, [Exact(*result) for result in table.transpose(1, 2, 0)]


def _at_point(case, r, y, p, third=None):
    spread = max(abs(mp.mag(x)) for x in (r, y, p, 1 + p, third, width_of(case.loss)) if x)
    spread += sum(int(1.5 * abs((y, p, third)[position])) for position in case.logarithms)
    with mp.workprec(330 + int(4 + abs(getattr(case.loss, "power", 0))) * spread):
        r, y, p = mp.mpf(r), mp.mpf(y), mp.mpf(p)
        # The parameters too, so that no part of a formula is rounded to float64.
        loss = SimpleNamespace(
            **{name: _widen(getattr(case.loss, name)) for name in case.loss.__match_args__}
        )

        def terms(dp=0, dt=0):
            x = SimpleNamespace(
                y=y, p=p + dp, r=r + dp, t=None if third is None else third + mp.mpf(dt)
            )
            for name in ("ypt"[position] for position in case.logarithms):
                setattr(x, name, mp.exp(getattr(x, name)))
            found = case.row.terms(loss, x)
            return found if isinstance(found, list) else [found]

        centre = terms()
        value = mp.fsum(centre), max(map(abs, centre))
        if getattr(case.loss, "full", False):
            value = value[0], min(value[1], 8 * value[0])
        width = mp.exp(third) if third is not None and case.log_link else third or 1
        step = STEP * min(abs(r), abs(p), abs(1 + p) or 1, width, 1)
        grad, hess = _derivatives(lambda h: terms(dp=h), centre, step)
        if third is not None or (case.row.rearranged and not case.log_link):
            grad = grad[0], abs(grad[0])
        if third is not None and 1 in case.logarithms:  # A difference of exp p and y.
            grad = grad[0], max(grad[1], abs(hess[0]))
        if case.row.edge and abs(r) <= width_of(case.loss):
            grad = grad[0], abs(r)
        hess = hess[0], max(hess[1], abs(grad[1] / r))
        if third is None:
            return [_split(*result) for result in (value, grad, hess)]
        unit = 1 if case.log_link else third
        grad_t, hess_t = _derivatives(lambda h: terms(dt=h), centre, STEP * unit)
        hess_t = hess_t[0], max(hess_t[1], grad_t[1] / unit)
        if case.row.rearranged and not case.log_link:
            grad_t = grad_t[0], abs(grad_t[0])
        return [_split(*result) for result in (value, grad, grad_t, hess, hess_t)]


def _widen(parameter):
    return mp.mpf(parameter) if isinstance(parameter, float) else parameter


def _derivatives(terms, centre, step):
    """The first and second derivative of a sum, each with its largest term."""
    triples = list(zip(terms(-step), centre, terms(step), strict=True))
    first = [(after - before) / (2 * step) for before, _, after in triples]
    second = [(after - 2 * middle + before) / step**2 for before, middle, after in triples]
    return [(mp.fsum(parts), max(map(abs, parts))) for parts in (first, second)]


def _split(exact, size):
    head = float(exact)
    return head, float(exact - head) if np.isfinite(head) else 0.0, float(max(size, abs(exact)))
