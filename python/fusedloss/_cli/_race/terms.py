"""Records a formula as source text, so that it is written once for every rival.

Each rival then runs only the steps that the wanted results need, with no branch on a parameter, and
with constants in the arrays' own precision, which Numba would otherwise widen.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

_SCALED, _SHIFTED = "({} * {})", "({} + {})"


def _operator(template: str) -> Callable[..., "Term"]:
    return lambda *operands: Term(template, *operands)


class Term:
    """An expression. Its operands are terms and constants."""

    def __init__(self, template: str, *operands: Any) -> None:
        self.template, self.operands = template, operands

    def __mul__(self, other: Any) -> "Term":
        if not isinstance(other, float | int):
            return Term(_SCALED, self, other)
        base, factor = self.factored()
        return base if factor * other == 1 else Term(_SCALED, base, factor * other)

    def __truediv__(self, other: Any) -> "Term":
        return Term("({} / {})", self, other) if isinstance(other, Term) else self * (1 / other)

    def __neg__(self) -> "Term":
        return self * -1

    def __sub__(self, other: Any) -> "Term":
        return Term("({} - {})", self, other) if isinstance(other, Term) else self + -other

    def __add__(self, other: Any) -> "Term":
        return Term(_SHIFTED, self, other)

    def __getitem__(self, index: str) -> "Term":
        return Term(f"{{}}[{index}]", self)

    __rmul__, __radd__ = __mul__, __add__
    __rsub__, __rtruediv__ = _operator("({1} - {0})"), _operator("({1} / {0})")
    __abs__ = _operator("abs({})")

    def factored(self) -> tuple["Term", float]:
        """Without its constant factor, and that factor."""
        return self.operands if self._has_constant(_SCALED) else (self, 1)

    def averaged(self, mean: Callable[["Term"], "Term"]) -> "Term":
        """A constant factor or term is applied once, to the mean."""
        if self._has_constant(_SCALED) or self._has_constant(_SHIFTED):
            return Term(self.template, self.operands[0].averaged(mean), self.operands[1])
        return mean(self)

    def _has_constant(self, template: str) -> bool:
        return self.template == template and isinstance(self.operands[1], float | int)


def function(name: str) -> Callable[..., Term]:
    """One that each rival must supply under this name."""

    def call(*operands: Any) -> Term:
        return Term(f"{name}({', '.join(['{}'] * len(operands))})", *operands)

    return call


class Program(NamedTuple):
    assignments: list[str]
    results: list[str]
    constants: dict[str, Any]


def written(results: Sequence[Term]) -> Program:
    """A term that is used once stays unnamed, so that NumPy can reuse its memory."""
    uses = Counter(_each_use(results, set()))
    program, names = Program([], [], {}), dict[Term, str]()

    def text(term: Any) -> str:
        if not isinstance(term, Term):
            program.constants[name := f"c{len(program.constants)}"] = term
            return name
        if term in names:
            return names[term]
        expression = term.template.format(*map(text, term.operands))
        if uses[term] == 1 or not term.operands:
            return expression
        names[term] = f"t{len(names)}"
        program.assignments.append(f"{names[term]} = {expression}")
        return names[term]

    program.results.extend(map(text, results))
    return program


def _each_use(operands: Sequence[Any], seen: set[Term]) -> Iterator[Term]:
    for term in operands:
        if isinstance(term, Term):
            yield term
            if term not in seen:
                seen.add(term)
                yield from _each_use(term.operands, seen)
