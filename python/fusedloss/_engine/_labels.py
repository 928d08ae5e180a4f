"""Numbers the distinct labels of a column."""

from fusedloss import _core

factorise = _core.factorise
