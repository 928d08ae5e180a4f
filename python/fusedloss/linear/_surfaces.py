"""The objective that Newton's method descends: a loss as it is, or with its kinks rounded off."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from fusedloss._inputs import InputError
from fusedloss._losses.loss import Loss
from fusedloss.linear._problem import Problem
from fusedloss.linear._rows import Linear, Rows, Vector
from fusedloss.linear._systems import System

EPS = float(np.finfo(np.float64).eps)
# A loss of any other curvature is a formula, which may have kinks anywhere.
KNOWN_SHAPES = ("quadratic", "smooth", "robust", "kinked", "logarithm")


class Point(NamedTuple):
    """Weighted sums, with the penalty. Outside the loss's domain, the value is infinite."""

    coef: Vector
    value: float
    grad: Vector
    system: System | None = None
    # The most by which smoothing hides what could still be gained.
    blur: float = 0.0


class Terms(Protocol):
    def at(self, rows: Rows, p: Vector) -> tuple[Any, Any, Any]:
        """Each row's weighted value, gradient and curvature."""


class Elements(NamedTuple):
    """The terms of an elementwise loss, with any further argument fixed."""

    loss: Loss
    further: tuple[float, ...] = ()

    def at(self, rows: Rows, p: Vector) -> tuple[Any, Any, Any]:
        value, grad, hess = self.loss.value_grad_hess(
            rows.y, p, *self.further, sample_weight=rows.w, reduction="none"
        )
        return (value, grad[0], hess[0]) if self.further else (value, grad, hess)


class Surface:
    """With a `width`, each row's loss is its mean over predictions within that distance.

    That needs no knowledge of where the kinks are: the mean's gradient is a difference of the
    loss's values, and its curvature one of the loss's gradients.
    """

    def __init__(self, problem: Problem, terms: Terms, width: float = 0.0) -> None:
        self.problem, self.terms, self.width = problem, terms, width

    def at(self, coef: Vector, order: int, damping: float = 0.0) -> Point:
        """`damping`, up to 1, adds curvature where rows have little, and leaves none negative."""
        try:
            value, grad, system, blur = self._sums(coef, order, damping)
        except InputError as error:
            if error.argument == "X":  # The other arguments have been checked.
                raise
            return Point(coef, math.inf, coef)
        if self.problem.alpha:
            pull = self.problem.pull(coef)
            value, grad = value + float(pull @ coef) / 2, grad + pull
        return Point(coef, value if math.isfinite(value) else math.inf, grad, system, blur)

    def _sums(self, coef: Vector, order: int, damping: float) -> tuple[Any, ...]:
        problem, terms = self.problem, self.terms
        if isinstance(terms, Elements) and not self.width:
            # The pass can damp only a loss that is known to be least at a residual of 0.
            described = terms.loss._description
            by_residual = described.of_residual and described.curvature in KNOWN_SHAPES
            if order < 2 or not (problem.is_wide or (damping and not by_residual)):
                options = (problem.linear(coef), order, damping or None)
                value, grad, hess = problem.data.sum(_fused, terms, *options)
                system = problem.system(hess, is_damped=damping > 0) if order == 2 else None
                return float(value), problem.kept(grad) if order else coef, system, 0.0
        stiffness = damping / self._reach() if damping else 0.0
        curved = problem.data.map(_by_row, terms, problem.linear(coef), self.width, stiffness)
        value, blur = curved.sum(_totals)
        if order < 2:
            return value, problem.product(curved), None, blur
        return value, *problem.weighted_system(curved), blur

    def _reach(self) -> float:
        """How far a prediction may move in a fully damped step."""
        terms = self.terms
        is_log = isinstance(terms, Elements) and terms.loss._description.predicted[0].link == "log"
        return self.width or (1.0 if is_log else self.problem.unit)


def _fused(
    rows: Rows, terms: Elements, linear: Linear, order: Any, floor: float | None
) -> tuple[Any, ...]:
    sums = rows.design.sums(
        terms.loss._plan,
        linear.coef,
        rows.y,
        rows.w,
        rows.offset,
        terms.further,
        intercept=linear.intercept,
        order=order,
        centre=linear.centre,
        floor=floor,
    )
    return sums.value, sums.grad, sums.hess


def _by_row(rows: Rows, terms: Terms, linear: Linear, width: float, stiffness: float) -> Rows:
    """The gradient as `y`, the curvature as `w`, the value as `offset`, the blur as `level`."""
    p = rows.margins(linear)
    value, grad, hess = terms.at(rows, p)
    blur = None
    if width:
        # Far from 0, a narrower window would round to nothing.
        widths = np.maximum(width, 4 * EPS * np.abs(p))
        low, high = p - widths, p + widths
        (below, falling, _), (above, rising, _) = terms.at(rows, low), terms.at(rows, high)
        span = high - low
        chord, rounding = (above - below) / span, 4 * EPS * (np.abs(above) + np.abs(below)) / span
        # Away from a kink, the mean of the two gradients is the same without the cancellation.
        grad = np.clip((falling + rising) / 2, chord - rounding, chord + rounding)
        hess = (rising - falling) / span
        # How far the loss can lie above a line of that slope, given its tangents at both ends.
        left, right = np.abs(grad - falling), np.abs(rising - grad)
        blur = span * left * np.divide(right, left + right, out=np.zeros_like(p), where=right > 0)
    hess = np.abs(hess)
    if stiffness and len(p):
        weight = len(p) if rows.w is None else rows.w.sum() or 1
        hess += rows.weighted(stiffness * np.abs(grad).sum() / weight)
    return Rows(rows.design, grad, hess, value, blur)


def _totals(rows: Any) -> tuple[float, float]:
    return float(rows.offset.sum()), 0.0 if rows.level is None else float(rows.level.sum())
