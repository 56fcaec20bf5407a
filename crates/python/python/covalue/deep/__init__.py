"""Neural networks as controlled systems.

A network is a list of stages. `train` fits one to data by the discrete adjoint or by the maximum
principle, and the four estimators do so behind scikit-learn's interface. `identify` fits the
constants of an equation to records.
"""

from typing import TYPE_CHECKING, Any

from ._identified import Identified
from ._identify import identify
from ._network import Network, ResNet
from ._objective import Inspection, Objective
from ._stages import Dense, Equation, Flow, Resize, Stage
from ._training import Fit, History, train

if TYPE_CHECKING:
    from ._estimators import NetworkClassifier, NetworkRegressor, ResNetClassifier, ResNetRegressor

__all__ = [
    "Dense",
    "Equation",
    "Fit",
    "Flow",
    "History",
    "Identified",
    "Inspection",
    "Network",
    "NetworkClassifier",
    "NetworkRegressor",
    "Objective",
    "ResNet",
    "ResNetClassifier",
    "ResNetRegressor",
    "Resize",
    "Stage",
    "identify",
    "train",
]


def __getattr__(name: str) -> Any:
    # Only the estimators need scikit-learn.
    if name in __all__:
        from . import _estimators

        return getattr(_estimators, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
