"""How some losses read a call's arguments, on which they must agree."""

from collections.abc import Mapping
from typing import Any

from fusedloss._engine._description import Argument, Measure

_ORDINALS = ("the prediction", "the third array", "the fourth array")


class Signature:
    """`names` are those of the target, the predicted arguments and the weights."""

    def __init__(self, measures: Mapping[str, Measure]) -> None:
        heads = {n: f"{m.heads} heads" if m.heads else "one head" for n, m in measures.items()}
        _agreed(measures, "y_pred", heads)
        first = next(iter(measures.values()))
        predicted = max((each.predicted for each in measures.values()), key=len)
        for k, ordinal in enumerate(_ORDINALS[: len(predicted)]):
            readers = {n: m.predicted[k] for n, m in measures.items() if len(m.predicted) > k}
            _agreed(
                measures, ordinal, {name: _reading(argument) for name, argument in readers.items()}
            )
        self.heads = first.heads
        self.ties_heads = any(each.ties_heads for each in measures.values())
        self.count = len(predicted)
        self.names = (first.target.name, *(each.name for each in predicted), "sample_weight")
        self.powers = (1, *(0 if each.link == "log" else each.power for each in predicted))
        self._positions = {"third": 1} | {
            argument.name: k
            for each in measures.values()
            for k, argument in enumerate(each.predicted)
            if k
        }

    def gather(
        self, y_pred: Any, further: tuple[Any, ...], named: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        """The predicted arguments in order, whether they came by position or by name."""
        if not (further or named) and self.count == 1:
            return (y_pred,)
        given = {k: each for k, each in enumerate(further, 1) if each is not None}
        for name, each in named.items():
            if name not in self._positions:
                raise TypeError(
                    f"unexpected keyword argument {name!r}: the arrays are {', '.join(self.names)}"
                )
            if each is None:
                continue
            if self._positions[name] in given:
                raise TypeError(f"{name} was given twice, by position or by another name too")
            given[self._positions[name]] = each
        if given and max(given) >= self.count:
            raise TypeError(
                f"the arrays before the keywords are {', '.join(self.names[:-1])}, and there is "
                f"no place for {_ORDINALS[self.count] if self.count < len(_ORDINALS) else 'more'}; "
                "pass weights as sample_weight=..."
            )
        if len(given) < self.count - 1:
            k = next(k for k in range(1, self.count) if k not in given)
            raise TypeError(
                f"{self.names[k + 1]} is missing: it is {_ORDINALS[k]}, "
                f"after {' and '.join(self.names[: k + 1])}"
            )
        return (y_pred, *map(given.get, range(1, self.count)))


def _reading(argument: Argument) -> str:
    return ("the logarithm of " if argument.link == "log" else "") + argument.meaning


def _agreed(measures: Mapping[str, Measure], what: str, readings: Mapping[str, str]) -> None:
    readers = {reading: name for name, reading in readings.items()}
    if len(readers) > 1:
        first, second, *_ = (
            f"{name!r}, {measures[name].name}, reads {what} as {way}"
            for way, name in readers.items()
        )
        raise ValueError(f"{first}, but {second}: evaluate them in separate calls")
