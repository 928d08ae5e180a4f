"""Losses that a user puts together: a formula, and a sum of losses."""

import dataclasses
import functools
import math
import reprlib
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from fusedloss._engine._description import (
    ANY_MEANING,
    PREDICTION,
    Argument,
    Description,
    Estimate,
    Link,
    Pooling,
    Statistic,
)
from fusedloss._engine._plan import Plan
from fusedloss._engine._runtime import guarded
from fusedloss._engine._signature import disagreement, shared, shared_arguments
from fusedloss._engine._single import compute
from fusedloss._losses.formula import _stored
from fusedloss._losses.formula._derivatives import program_of
from fusedloss._losses.formula._steps import MOST_OPERATIONS, Formula, infinite_outside_domain
from fusedloss._losses.formula._structure import is_of_residual, is_proportional
from fusedloss._losses.formula._tracing import trace
from fusedloss._losses.loss import Loss, prepared, read_loss, write_loss
from fusedloss._losses.parameters import as_number
from fusedloss._losses.residual import CENTRE, MEDIAN

_ANYWHERE = Estimate("minimum")
_UNNAMED = "custom"


class _Composed(Loss):
    _is_composed: ClassVar[bool] = True

    def _prepared(self) -> dict[str, Any]:
        # Equal formulas may have different names, so they can't share what holds the name.
        return prepared(self)


class Custom(_Composed):
    """Any elementwise loss, written in NumPy, with exact derivatives from one fused pass.

    The function is called once, on symbolic arguments, and only its formula is kept. Equality,
    hashing, pickles and JSON go by that formula. A NaN from present inputs is outside the domain.

    Args:
        formula: A function of the target and one to three predicted arguments, which returns one
            element's loss. It may use `+ - * / **`, `abs`, comparisons and `& | ~`; NumPy's
            `where`, `minimum`, `maximum`, `clip`, `sign`, `square`, `sqrt`, `exp`, `expm1`, `log`,
            `log1p`, `logaddexp` and `tanh`; and SciPy's `erf`, `ndtr`, `log_ndtr`, `expit` and
            `gammaln`. A formula as an accumulator stores it will also do.
        name: What messages and boosters' logs call it. By default, the function's name.

    Raises:
        TypeError: The function uses anything else, or an `if` on a value.
        ValueError: It has more than 1,000 operations.

    Examples:
        >>> cost = fl.Custom(lambda y, p: np.where(p < y, 3 * (y - p), p - y), name="cost")
        >>> cost.value_and_grad([2, 2], [1, 4])
        (2.5, array([-1.5,  0.5]))
    """

    formula: Formula
    name: str = dataclasses.field(compare=False)

    @guarded
    def __init__(
        self, formula: Callable[..., Any] | Mapping[str, Any], name: str | None = None
    ) -> None:
        if name is None:
            name = str(getattr(formula, "__name__", ""))
            name = name if name.isidentifier() else _UNNAMED
        if not isinstance(name, str) or not name:
            raise TypeError(f"name must be some text, not {reprlib.repr(name)}")
        vars(self).update(formula=_as_formula(formula), name=name)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"Custom(..., name={self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Custom, (_stored.write(self.formula), self.name)

    def _stored_parameters(self) -> dict[str, Any]:
        return {"formula": _stored.write(self.formula), "name": self.name}

    @classmethod
    def _from_stored(cls, parameters: Mapping[str, Any]) -> Loss:
        if set(parameters) != {"formula", "name"}:
            raise ValueError(f"a Custom has a formula and a name, not {reprlib.repr(parameters)}")
        formula: Any = _stored.read(parameters["formula"])
        return cls(formula, parameters["name"])

    def _describe(self) -> Description:
        further = (Argument(name, meaning=ANY_MEANING, power=None) for name in self.formula.further)
        described = Description(
            name=self.name,
            pooling=Pooling(Statistic("formula", program=program_of(self.formula))),
            predicted=(Argument("y_pred", meaning=ANY_MEANING), *further),
            estimates=_ANYWHERE,
            curvature="measured",
            of_residual=is_of_residual(self.formula),
            scaled_by="MAE" if is_proportional(self.formula) else None,
            nan_means="is NaN: that is outside its domain",
        )
        return (
            _as_quantile(described)
            if described.of_residual and is_proportional(self.formula)
            else described
        )

    def _label(self) -> str:
        digest = zlib.crc32(repr(self.formula).encode())
        return f"{self.name}_{digest:08x}" if self.name == _UNNAMED else self.name

    def _everywhere(self) -> Loss:
        return self._extended

    @functools.cached_property
    def _extended(self) -> Loss:
        formula: Any = infinite_outside_domain(self.formula)
        return Custom(formula, self.name)


class Sum(_Composed):
    """Losses with positive factors, added element by element in one pass. `+` and `*` make it.

    The terms are elementwise losses that read their arrays alike: with the same heads, and the
    same link and meaning for each argument that they share. A `Custom` takes any as it comes.

    Args:
        terms: Pairs of a factor, finite and > 0, and a loss. A sum among them is multiplied out.

    Raises:
        TypeError: A term is a score, or a pooled loss such as `RMSE`.
        ValueError: A factor is out of range, or the terms read their arrays differently.

    Examples:
        >>> mixed = 0.75 * fl.MSE() + 0.25 * fl.MAE()
        >>> mixed
        0.75 * MSE() + 0.25 * MAE()
        >>> mixed([1, 2], [2, 5])
        4.25
    """

    terms: tuple[tuple[float, Loss], ...]

    @guarded
    def __init__(self, terms: Iterable[tuple[float, Loss]]) -> None:
        factors: dict[Loss, float] = {}
        for factor, loss in terms:
            if not isinstance(loss, Loss):
                raise TypeError(f"a sum's terms are losses, not {reprlib.repr(loss)}")
            if loss._description.mean_only:
                kind = "pooled over the elements" if loss._description.differentiable else "a score"
                raise TypeError(f"{loss!r} is {kind}, so it can't be scaled or be a term of a sum")
            for inner, term in loss.terms if isinstance(loss, Sum) else [(1.0, loss)]:
                factors[term] = _factor(factors.get(term, 0.0) + _factor(_factor(factor) * inner))
        if not 0 < len(factors) <= MOST_OPERATIONS:
            raise ValueError(f"a sum has 1 to {MOST_OPERATIONS:,} terms, not {len(factors):,}")
        if found := disagreement([(repr(term), term._description) for term in factors]):
            raise ValueError(f"{found}: a sum's terms must read their arrays alike")
        vars(self)["terms"] = tuple((factor, term) for term, factor in factors.items())
        self.__post_init__()

    def __repr__(self) -> str:
        alone = len(self.terms) == 1
        return " + ".join(
            f"{k!r} * {term!r}" if alone or k != 1 else repr(term) for k, term in self.terms
        )

    def _stored_parameters(self) -> dict[str, Any]:
        return {"terms": [{"factor": k} | write_loss(term) for k, term in self.terms]}

    @classmethod
    def _from_stored(cls, parameters: Mapping[str, Any]) -> Loss:
        terms = parameters.get("terms")
        if len(parameters) != 1 or not isinstance(terms, list) or len(terms) > MOST_OPERATIONS:
            raise ValueError(
                f"a sum lists up to {MOST_OPERATIONS:,} terms, not {reprlib.repr(parameters)}"
            )
        for term in terms:
            is_whole = isinstance(term, Mapping) and set(term) == {"factor", "class", "parameters"}
            if not is_whole or type(term["factor"]) not in (int, float) or term["class"] == "Sum":
                raise ValueError(f"a sum's term can't be {reprlib.repr(term)}")
        return cls((term["factor"], read_loss(term["class"], term["parameters"])) for term in terms)

    def _describe(self) -> Description:
        parts = [term._description for _, term in self.terms]
        terms = tuple((k, term._description.pooling.above) for k, term in self.terms)
        low, high = (sum(k * statistic.bounds[end] for k, statistic in terms) for end in (0, 1))
        described = Description(
            name=" + ".join(part.name for part in parts),
            pooling=Pooling(
                Statistic("sum", levels=parts[0].levels, bounds=(low, high), terms=terms)
            ),
            target=shared([part.target for part in parts]),
            predicted=shared_arguments(parts),
            ties_heads=any(part.ties_heads for part in parts),
            members=max((part.members for part in parts if part.members), default=None),
            estimates=_estimate_of(parts),
            curvature=parts[0].curvature if len(parts) == 1 else "measured",
            of_residual=all(part.of_residual for part in parts),
            accuracy="digits" if any(part.accuracy == "digits" for part in parts) else "ulp",
            rounds_exponential=any(part.rounds_exponential for part in parts),
            scaled_by="MAE" if all(part.scaled_by == "MAE" for part in parts) else None,
            nan_means=max((part.nan_means for part in parts), key=len),
        )
        is_linear = all(
            part.estimates and part.estimates.statistic in ("median", "quantile") for part in parts
        )
        return (
            _as_quantile(described)
            if is_linear and len(parts) > 1 and not described.last_axis
            else described
        )

    def _with_each(self, change: Callable[[Loss], Loss]) -> Loss:
        return Sum((factor, change(term)) for factor, term in self.terms)

    def _linked(self, link: Link) -> Loss:
        linked = self._with_each(lambda term: term._linked(link))
        pairs = zip(self._description.predicted, linked._description.predicted, strict=True)
        for k, (before, after) in enumerate(pairs):
            readers = (
                each for _, term in self.terms for each in term._description.predicted[k : k + 1]
            )
            if before.link != after.link and any(each.meaning == ANY_MEANING for each in readers):
                raise ValueError(f"{self!r} holds a formula, so write it for link={link!r}")
        return linked

    def _label(self) -> str:
        return "+".join(f"{factor!r}*{term._label()}" for factor, term in self.terms)

    def _everywhere(self) -> Loss:
        return self._with_each(lambda term: term._everywhere())

    def _each_head(self) -> tuple[Loss, ...]:
        factors, terms = zip(*self.terms, strict=True)
        heads = zip(*(term._each_head() for term in terms), strict=True)
        return tuple(Sum(zip(factors, head, strict=True)) for head in heads)

    def _stand_in(self) -> Loss:
        return self.terms[0][1]._stand_in() if len(self.terms) == 1 else self


def _as_formula(given: Any) -> Formula:
    if isinstance(given, Formula):
        return given
    if isinstance(given, Mapping):
        return _stored.read(given)
    if callable(given) and not isinstance(given, Loss):
        return trace(given)
    raise TypeError(
        f"formula must be a function, as in `lambda y, p: ...`, not {reprlib.repr(given)}"
    )


def _factor(given: Any) -> float:
    return as_number("a loss's factor", given, "a finite number > 0", lambda x: 0 < x < math.inf)


def _estimate_of(parts: list[Description]) -> Estimate | None:
    first = parts[0].estimates
    # Terms that are least at the same constant are least there together.
    if len(parts) == 1 or (first != CENTRE and all(part.estimates == first for part in parts)):
        return first
    # Each built-in loss of one argument is least at the target, so their sum is among the targets.
    meanings = {argument.meaning for part in parts for argument in part.predicted}
    return CENTRE if meanings == {PREDICTION.meaning} else _ANYWHERE


def _as_quantile(described: Description) -> Description:
    """A loss that is straight on each side of a perfect fit is a pinball loss, if both rise."""
    plan = Plan.of(described)
    try:
        call = plan.call(np.zeros(2), np.array([-1.0, 1.0]), (), {}, None)
        too_low, too_high = compute(plan, call, 0, "none", None, "raise").tolist()
    except ValueError:
        return described
    if not (min(too_low, too_high) > 0 and 0 < (level := too_low / (too_low + too_high)) < 1):
        return described
    estimates = MEDIAN if level == 0.5 else Estimate("quantile", (level,))
    return dataclasses.replace(described, estimates=estimates, curvature="kinked")
