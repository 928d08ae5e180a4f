"""From a formula's terms to a call's results: weights, reductions and pooled losses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fusedloss._losses.composed import Custom, Sum
from fusedloss._losses.relative import RMSLE, WAPE
from fusedloss._losses.residual import RMSE
from fusedloss._losses.scores import R2, Correlation, Count, ExplainedVariance, MaxError
from fusedloss.reference._custom import custom_terms
from fusedloss.reference._formulas import formula
from fusedloss.reference._problem import Point, Problem, along_members, refuse
from fusedloss.reference._special import Array, Number, Sized, add, log_ratio

_EXPLAINED = (R2, ExplainedVariance)


@dataclass(frozen=True)
class Slices:
    """Weighted reductions over some axes, which the results keep with length 1."""

    w: Array
    axes: tuple[int, ...]

    def kept(self, values: Number, otherwise: float = 0.0) -> Array:
        """`values` where the weight is positive."""
        return np.where(self.w > 0, values, otherwise)

    def sum(self, values: Number) -> Array:
        """Σ w·values. NumPy sums pairwise only along a contiguous axis, so make one."""
        last = tuple(range(-len(self.axes), 0))
        terms = np.moveaxis(self.kept(self.w * values), self.axes, last)
        return np.expand_dims(terms.copy(order="C").sum(axis=last), self.axes)

    def mean(self, values: Number) -> Array:
        """Σ w·values / Σ w."""
        return np.asarray(self.sum(values) / self.sum(1.0))

    def max(self, values: Array) -> Array:
        """The largest value that counts."""
        return np.asarray(self.kept(values, -np.inf).max(self.axes, keepdims=True, initial=-np.inf))

    def unit(self, values: Array) -> Array:
        """A power of 2 near the largest finite value that counts. Dividing by it is exact."""
        _, exponent = np.frexp(self.max(np.where(np.isfinite(values), abs(values), 0.0)))
        return np.asarray(np.ldexp(0.5, exponent))

    def centred(self, values: Array) -> Array:
        """Exactly 0 for a constant, and undisturbed by a large offset."""
        rough = values - self.mean(values)
        return np.where(self.max(values) == -self.max(-values), 0.0, rough - self.mean(rough))

    def variance(self, values: Array) -> Array:
        return self.mean(self.centred(values) ** 2)


def solve(problem: Problem) -> list[Sized]:
    """The value, the gradient by each predicted argument, and the Hessian by each."""
    x, reduction = problem.point, problem.reduction
    by_column = len(problem.axes) == x.y.ndim and isinstance(x.loss, (*_EXPLAINED, Correlation))
    slices = Slices(x.w, problem.axes[:1] if by_column else problem.axes)
    with np.errstate(all="ignore"):
        terms = _terms(x)
        if isinstance(x.loss, Count):
            return [add(slices.kept(terms[0].value).sum(problem.axes))]
        if reduction == "mean":
            # A mean doesn't depend on the unit of the weights, so keep products with them in range.
            w = x.w / slices.unit(x.w) / 2.0 ** x.w.size.bit_length()
            x = replace(x, w=slices.kept(np.maximum(w, math.ulp(0.0))))
            slices = replace(slices, w=x.w)
            value, derivatives, divisor = _mean(x, slices, terms)
            empty = (slices.sum(1.0) == 0) | (divisor == 0)
        else:
            value, *derivatives = (
                term.each(lambda part: along_members(x.w, part) * part) for term in terms
            )
            empty = np.asarray(False)
        unused = (x.w == 0) | empty
        derivatives = [_replaced(unused, 0.0, d) for d in derivatives]
        derivatives = [
            d.each(np.sum) if x.call.scalars >> i % len(x.call.predicted) & 1 else d
            for i, d in enumerate(derivatives)
        ]
        if reduction == "none":
            return [value.each(slices.kept), *derivatives]
        if reduction == "sum":
            value = terms[0].each(slices.sum)

        if len(problem.axes) == x.y.ndim and (empty.any() or empty.size == 0):
            raise ValueError(f"{x.name} is a mean of nothing here")
        if (np.isnan(value.value) & ~empty).any() and not x.missing.any():
            raise ValueError(f"{x.name} has no limit here: infinite terms cancel")
        value = value.each(lambda part: np.where(empty, np.nan, part).squeeze(slices.axes))
        return [value.each(np.mean) if by_column else value, *derivatives]


def _replaced(where: Array, number: float, term: Sized) -> Sized:
    return term.each(lambda part: np.where(along_members(where, part), number, part))


def _terms(x: Point) -> list[Sized]:
    """The formula's terms, checked, in the order of the results, and NaN where one is missing."""
    missing = x.missing
    if isinstance(x.loss, Custom | Sum):
        terms = custom_terms(x.loss, x) if isinstance(x.loss, Custom) else _of_sum(x.loss, x)
        outside = (x.w > 0) & ~missing & np.isnan(terms[0].value)
        refuse(x.call, 1, outside, f"there {x.name} {x.loss._description.nan_means}")
        return [_replaced(missing, np.nan, term) for term in terms]

    terms = [term if isinstance(term, Sized) else add(term) for term in formula(x.loss, x)]
    terms = [_replaced(missing, np.nan, term) for term in terms]
    if x.call.has_members or isinstance(x.loss, Count | Correlation):
        undecided = np.zeros((), bool)  # Their formulas tell.
    else:
        undecided = np.isinf(x.y) & (x.y == x.p)
        undecided |= np.isinf(x.r) & np.isposinf(x.further).any(axis=0)
    no_limit = (x.w > 0) & ~missing & (undecided | np.isnan(terms[0].value))
    refuse(x.call, 1, no_limit, f"{x.name} has no limit there")
    if len(terms) == 1:
        return terms

    # A Hessian's errors count against its gradient over the distance in which that changes.
    units = [np.where(x.r == 0, np.inf, abs(x.r))]
    for values, argument in zip(x.further, x.loss._description.predicted[1:], strict=True):
        units.append(values if argument.link == "identity" else np.ones(()))
    grads = terms[1::2]
    hessians = (
        Sized(hess.value, np.fmax(hess.size, grad.size / unit))
        for grad, hess, unit in zip(grads, terms[2::2], units, strict=True)
    )
    return [terms[0], *grads, *hessians]


def _of_sum(loss: Sum, x: Point) -> list[Sized]:
    count = len(x.further) + 1
    totals = [np.zeros((2, *shape)) for shape in (x.y.shape, *[x.p.shape] * 2 * count)]
    for factor, term in loss.terms:
        own = len(term._description.predicted)
        places = [0, *range(1, 1 + own), *range(1 + count, 1 + count + own)]
        found = _terms(replace(x, loss=term, further=x.further[: own - 1]))
        for place, each in zip(places, found, strict=True):
            totals[place] += factor * np.array(np.broadcast_arrays(*each, totals[place][0])[:2])
    return [Sized(*map(np.asarray, total)) for total in totals]


def _mean(x: Point, slices: Slices, terms: list[Sized]) -> tuple[Sized, list[Sized], Array]:
    """The value and derivatives under `reduction="mean"`, and the divisor of the mean."""
    loss, values, divisor = x.loss, terms[0].value, slices.sum(1.0)
    if isinstance(loss, MaxError):
        return add(slices.max(abs(values))), [], divisor
    if isinstance(loss, (*_EXPLAINED, Correlation, WAPE)):
        x.require("y_true", np.isfinite(x.y), "a finite target")
    if isinstance(loss, Correlation):
        x.require("y_pred", np.isfinite(x.p), "a finite prediction")
        y, p = (slices.centred(each / slices.unit(each)) for each in (x.y, x.p))
        divisor = np.sqrt(slices.mean(y * y)) * np.sqrt(slices.mean(p * p))
        return Sized(slices.mean(y * p) / divisor, np.ones(divisor.shape)), [], divisor
    if isinstance(loss, _EXPLAINED):
        unit = slices.unit(x.y)
        values = values / unit
        divisor, square = slices.variance(x.y / unit), slices.mean(values**2)
        error = square if isinstance(loss, R2) else slices.variance(values)
        error = np.where(np.isinf(square), square, error)
        size = 1 + np.sqrt(error) * np.sqrt(square) / divisor
        return Sized(1 - error / divisor, size), [], divisor
    if isinstance(loss, WAPE):
        divisor = slices.sum(abs(x.y)) / 100

    share = x.w / divisor
    value = terms[0].each(lambda part: slices.sum(part) / divisor)
    derivatives = [term.each(lambda part: along_members(share, part) * part) for term in terms[1:]]
    if isinstance(loss, WAPE):
        derivatives[1] = terms[2]  # 0, whatever the divisor is.
    if isinstance(loss, RMSE | RMSLE):
        gaps = x.r if isinstance(loss, RMSE) else log_ratio(1 + x.p, 1 + x.y, x.r)
        unit = slices.unit(gaps)
        root = np.sqrt(slices.mean((gaps / unit) ** 2)) * unit
        return add(root), _through_root(x, slices, root, *derivatives), divisor
    return value, derivatives, divisor


def _through_root(x: Point, slices: Slices, root: Array, grad: Sized, hess: Sized) -> list[Sized]:
    """The derivatives of √mean, from those of the mean."""
    factor = np.where(root == 0, 0.0, 0.5 / root)
    slope = grad.value * factor
    # A scalar moves all the elements at once, so each one's slope meets the sum of them all.
    moved = slices.kept(slope).sum(slices.axes, keepdims=True) if x.call.scalars else slope
    bend = 2 * (slope * moved) * factor
    # In the limit, the infinite residuals are all that the mean holds.
    infinite = np.isinf(x.r) & np.isinf(root)
    inner = 1 / (1 + x.p) if isinstance(x.loss, RMSLE) else 1.0
    limit = np.sign(x.r) * inner * x.w / np.sqrt(slices.sum(1.0) * slices.sum(infinite))
    limit_of_hess = -limit * inner if isinstance(x.loss, RMSLE) else 0.0
    return [
        add(np.where(infinite, limit, slope)),
        Sized(
            np.where(infinite, limit_of_hess, hess.value * factor - bend),
            np.where(infinite, np.abs(limit_of_hess), hess.size * factor + abs(bend)),
        ),
    ]
