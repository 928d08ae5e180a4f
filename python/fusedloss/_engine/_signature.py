"""How some losses read a call's arguments, on which they must agree."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from fusedloss._engine._description import ANY_MEANING, Argument, Measure, Members

_ORDINALS = ("the prediction", "the third array", "the fourth array")


class Signature:
    """`names` are those of the target, the predicted arguments and the weights."""

    def __init__(self, measures: Mapping[str, Measure]) -> None:
        if found := disagreement([(f"{n!r}, {m.name},", m) for n, m in measures.items()]):
            raise ValueError(f"{found}: evaluate them in separate calls")
        first = next(iter(measures.values()))
        predicted = shared_arguments(measures.values())
        self.heads = next((each.heads for each in measures.values() if each.heads), None)
        members = (each.members for each in measures.values() if each.members)
        self.members = max(members, default=None)
        self.has_last_axis = bool(self.heads or self.members)
        self.takes_any_shape = all(each.follows_others for each in measures.values())
        self.ties_heads = any(each.ties_heads for each in measures.values())
        self.count = len(predicted)
        self.names = (first.target.name, *(each.name for each in predicted), "sample_weight")
        powers = (0 if each.link == "log" else each.power for each in predicted)
        # Units are compared up to the first that is unknown.
        self.powers = cast(
            "tuple[int, ...]", (1, *itertools.takewhile(lambda n: n is not None, powers))
        )
        self._positions = {"third": 1}
        for each in measures.values():
            for k, argument in enumerate(each.predicted[1:], 1):
                if self._positions.setdefault(argument.name, k) != k:
                    raise ValueError(
                        f"the losses take {argument.name} in different places: rename it in one"
                    )

    def members_in(self, target: tuple[int, ...], prediction: tuple[int, ...]) -> Members | None:
        """What the last axis of a prediction of this shape holds, if its numbers are members."""
        if self.takes_any_shape and not self.heads:
            is_longer = len(prediction) > len(target) and prediction != (*target, 1)
            return Members("ensemble", 1) if is_longer else None
        return self.members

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


def _form(measure: Measure) -> str:
    if measure.members:
        return f"an {measure.members.kind}"
    return f"{measure.heads} heads" if measure.heads else "one head"


def _reading(argument: Argument) -> str:
    return ("the logarithm of " if argument.link == "log" else "") + argument.meaning


def shared_arguments(measures: Iterable[Measure]) -> tuple[Argument, ...]:
    """The predicted arguments of measures that agree, each inside the domains of them all."""
    columns = itertools.zip_longest(*(each.predicted for each in measures))
    return tuple(shared([argument for argument in column if argument]) for column in columns)


def shared(readers: list[Argument]) -> Argument:
    first = next((each for each in readers if each.meaning != ANY_MEANING), readers[0])
    unrestricted = Argument(first.name).needs
    needs = dict.fromkeys(each.needs for each in readers if each.needs != unrestricted)
    return first._replace(
        needs=", and ".join(needs) or unrestricted, lowest=max(each.lowest for each in readers)
    )


def disagreement(labelled: Sequence[tuple[str, Measure]]) -> str | None:
    """How two of the measures read an array differently, if any do."""
    readings = [("y_pred", {_form(m): label for label, m in labelled if not m.follows_others})]
    for k, ordinal in enumerate(_ORDINALS):
        readers = [(label, m.predicted[k]) for label, m in labelled if len(m.predicted) > k]
        readings.append(
            (ordinal, {_reading(a): label for label, a in readers if a.meaning != ANY_MEANING})
        )
    for what, labels in readings:
        if len(labels) > 1:
            first, second, *_ = (f"{label} reads {what} as {way}" for way, label in labels.items())
            return f"{first}, but {second}"
    return None
