"""Turns what users hold into arrays that the kernels read, without a copy where there is a view.

No other library is imported here: whoever holds one of its objects has imported it already.
"""

from fusedloss._inputs._arrays import Input, Masked, as_float64
from fusedloss._inputs._convert import as_input
from fusedloss._inputs._labels import check_labels

__all__ = ["Input", "Masked", "as_float64", "as_input", "check_labels"]
