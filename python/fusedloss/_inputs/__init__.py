"""Turns what users hold into arrays that the kernels read, without a copy where there is a view.

No other library is imported here: whoever holds one of its objects has imported it already.
"""

from fusedloss._inputs._arrays import Floats, Input, Masked, as_float64, is_single, repeated
from fusedloss._inputs._convert import as_input
from fusedloss._inputs._dimensions import Dimensions, dimensions_of, leader_of
from fusedloss._inputs._errors import Element, InputError, require, require_weights
from fusedloss._inputs._labels import align_by_name, check_labels, columns_of
from fusedloss._inputs._units import check_units
from fusedloss._inputs._views import plain_views

__all__ = [
    "Dimensions",
    "Element",
    "Floats",
    "Input",
    "InputError",
    "Masked",
    "align_by_name",
    "as_float64",
    "as_input",
    "check_labels",
    "check_units",
    "columns_of",
    "dimensions_of",
    "is_single",
    "leader_of",
    "plain_views",
    "repeated",
    "require",
    "require_weights",
]
