"""What a key's labels are like, and whether two batches' go together."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fusedloss._pipelines._keys import _times
from fusedloss._pipelines._keys._labels import EXACT_IN_FLOAT64, NUMBERS, Labels, label_array

UNNAMED = "group"


class Clock(NamedTuple):
    """What times or durations are like."""

    kind: str  # NumPy's letter.
    unit: str  # The finest that they came in.
    needed: str  # The coarsest that loses nothing.
    reach: int  # The largest distance from 0, in nanoseconds.
    zone: str | None

    def joined(self, new: "Clock") -> "Clock":
        unit, needed = _times.finest(self.unit, new.unit), _times.finest(self.needed, new.needed)
        reach = max(self.reach, new.reach)
        _times.fitting_unit(self.kind, unit, needed, reach)
        return Clock(self.kind, unit, needed, reach, self.zone if self.zone == new.zone else "UTC")

    def __repr__(self) -> str:
        if self.kind == "m":
            return "a duration"
        return "a date or time without a zone" if self.zone is None else f"a time in {self.zone}"


class KeyType(NamedTuple):
    """`like` is a `Clock`, a typical label (of integers, the farthest from 0), or None for none."""

    name: str | None
    like: Any

    @classmethod
    def of(cls, name: str | None, labels: Labels) -> "KeyType":
        values, kind = labels.values, labels.values.dtype.kind
        if not len(values):
            return cls(name, None)
        if kind in "Mm":
            units = _times.unit_of(values), _times.needed_unit(values)
            return cls(name, Clock(kind, *units, _times.reach_of(values), labels.zone))
        if type(first := values.item(0)) is int:
            return cls(name, max(int(values.min()), int(values.max()), key=abs))
        return cls(name, first)

    def labels(self, identities: Sequence[Any]) -> Labels:
        """The way back from `Labels.identities`, as one call on all the batches would give them."""
        like = self.like
        if isinstance(like, Clock):
            counts = label_array(identities)
            return Labels(_times.from_nanoseconds(counts, like.kind, like.unit), like.zone)
        if type(like) is float:
            return Labels(np.array(identities, np.float64))
        return Labels(label_array(list(map(int, identities)) if type(like) is int else identities))

    def concatenated(self, parts: Sequence[Labels]) -> Labels:
        """The labels of several batches, as one call on all of them would give them."""
        arrays = [part.values for part in parts if len(part.values)]
        like = self.like
        if not arrays:
            return parts[0]
        if isinstance(like, Clock):
            unit = _times.fitting_unit(like.kind, like.unit, like.needed, like.reach)
            return Labels(np.concatenate([_times.in_unit(own, unit) for own in arrays]), like.zone)
        if type(like) is float:
            return Labels(np.concatenate(arrays, dtype=np.float64))
        dtypes = {own.dtype for own in arrays}
        if type(like) is int and (len(dtypes) > 1 or np.dtype(np.bool_) in dtypes):
            return self.labels([label for own in arrays for label in own.tolist()])
        return Labels(np.concatenate(arrays) if len(arrays) > 1 else arrays[0])


KeyTypes = tuple[KeyType, ...]


def common_types(old: KeyTypes, new: KeyTypes) -> KeyTypes:
    """The types of two batches' keys together. Raises if no one table could hold both.

    An unnamed key takes the other's name, and times in different zones meet in UTC.
    """
    had, has = ([key.name for key in keys] for keys in (old, new))
    if had != has and not (len(had) == len(has) == 1 and None in had + has):
        a, b = ([UNNAMED if name is None else name for name in each] for each in (had, has))
        raise ValueError(
            f"the rows so far have the keys {a}, and the new ones have {b}: "
            "the keys must keep their names and their order"
        )
    names = has if None in had else had
    return tuple(
        KeyType(name, _common(name, a.like, b.like))
        for name, a, b in zip(names, old, new, strict=True)
    )


def _common(name: str | None, old: Any, new: Any) -> Any:
    if old is None or new is None:
        return new if old is None else old
    problem = "labels must be of one type"
    if type(old) in NUMBERS and type(new) in NUMBERS:
        narrow, wide = sorted((old, new), key=lambda x: (NUMBERS.index(type(x)), abs(x)))
        if not (type(narrow) is int and type(wide) is float and abs(narrow) > EXACT_IN_FLOAT64):
            return wide
        problem = "floats can't keep such large integers apart"
    elif isinstance(old, Clock) and isinstance(new, Clock):
        if old.kind == new.kind and (old.zone is None) == (new.zone is None):
            return old.joined(new)
    elif type(old) is type(new):
        with contextlib.suppress(TypeError):  # Objects of one type may yet have no order.
            if old == new or sorted((old, new)):
                return old
    key = "" if name is None else f" of {name!r}"
    raise TypeError(
        f"the labels{key} so far are like {old!r}, and the new ones are like {new!r}: {problem}"
    )
