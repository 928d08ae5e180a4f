"""Linear models that read X once for a value, a gradient and a Hessian."""

from typing import TYPE_CHECKING, Any

from fusedloss._engine._public import publish
from fusedloss.linear._objective import Objective

if TYPE_CHECKING:
    from fusedloss.linear._regressor import Regressor

__all__ = ["Objective", "Regressor"]


def __getattr__(name: str) -> Any:
    """`Regressor` needs scikit-learn, which `Objective` must not."""
    if name != "Regressor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fusedloss.linear._regressor import Regressor

    return Regressor


publish(globals() | {"__all__": ["Objective"]})
