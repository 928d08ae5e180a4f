"""Linear models that read X once for a value, a gradient and a Hessian."""

from fusedloss._engine._public import publish
from fusedloss.linear._objective import Objective

__all__ = ["Objective"]

publish(globals())
