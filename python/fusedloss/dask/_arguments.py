"""One call's arguments as a flat list of arrays, in which each model and each key has an entry."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fusedloss._engine._signature import Signature
from fusedloss._inputs import Dimensions, align_by_name, as_input, dimensions_of, leader_of
from fusedloss.dask._blocks import Blocks, entry_name, role_of
from fusedloss.dask._sources import first_rows, has_rows, is_lazy, is_lazy_array, unwrapped


class Nesting(NamedTuple):
    """The arguments that were mappings, with the flat name of each of their entries."""

    entries: Mapping[str, Mapping[Any, str]]

    def call(self, work: Callable[..., Any], /, **flat: Any) -> Any:
        """Call `work` with the mappings put together again."""
        for argument, names in self.entries.items():
            flat[argument] = {key: flat.pop(name) for key, name in names.items()}
        return work(**flat)


class Arguments:
    """`flat` has the arrays by the names that errors give them, in the prediction's order of axes.

    `dims` names those axes, if xarray does.
    """

    def __init__(
        self,
        signature: Signature,
        y_true: Any,
        predicted: tuple[Any, ...],
        weight: Any,
        **more: Any,
    ) -> None:
        self._signature = signature
        self._samples: dict[str, Any] = {}
        nested = dict(zip(signature.names, (y_true, *predicted, weight), strict=True)) | more
        may_nest = (*signature.names[1:-1], "groups")
        given: dict[str, Any] = {}
        entries = {}
        for argument, each in nested.items():
            if argument in may_nest and isinstance(each, Mapping):
                entries[argument] = {key: entry_name(argument, key) for key in each}
                given.update(zip(entries[argument].values(), each.values(), strict=True))
            else:
                given[argument] = each
        self.nesting = Nesting(entries)

        arrays = {name: each for name, each in given.items() if role_of(name) != "groups"}
        aligned = dict(align_by_name(arrays))
        for name in [name for name in given if name not in arrays]:
            aligned[name] = align_by_name(arrays | {"groups": given[name]})["groups"]
        self.flat = {name: unwrapped(each) for name, each in aligned.items()}
        if dimensions_of(weight) and self._ndim_of("y_pred") > self.flat["sample_weight"].ndim:
            self.flat["sample_weight"] = self.flat["sample_weight"][..., None]  # Unnamed heads.

        self.dims: Dimensions | None = dimensions_of(arrays.get(leader_of(arrays) or ""))
        order = self.dims or ()
        self._own_axes = {
            name: [order.index(dim) if dim in order else None for dim in own]
            for name, each in arrays.items()
            if (own := dimensions_of(each))
        }

    @property
    def ndim(self) -> int:
        """How many axes `axis` counts among."""
        signature, own, target = self._signature, self._ndim_of("y_pred"), self._ndim_of("y_true")
        if own and (signature.members or (signature.takes_any_shape and own > target)):
            return own - 1
        return own or target + bool(signature.heads)

    def blocks(self) -> Blocks:
        return Blocks(self.flat, self._own_axes, heads=self._signature.has_last_axis)

    def _ndim_of(self, role: str) -> int:
        shown = self.flat | self._samples
        arrays = (each for name, each in shown.items() if role_of(name) == role)
        return max((_ndim(role, each) for each in arrays if has_rows(each)), default=0)

    def count_hidden_axes(self) -> None:
        """Compute a row of each series that may hold lists, which its type doesn't show."""
        for name, each in self.flat.items():
            is_series = is_lazy(each) and hasattr(type(each), "to_frame")
            if is_series and role_of(name) in ("y_true", "y_pred") and each.dtype.kind == "O":
                self._samples[name] = each.head(1, npartitions=-1)


def _ndim(name: str, given: Any) -> int:
    if is_lazy_array(given):
        return int(given.ndim)
    return len(as_input(name, first_rows(given)).shape)
