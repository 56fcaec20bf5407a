"""Markov decision processes: exact solution with error bounds, approximation and learning.

Equation numbers are those of Bensoussan, Li, Nguyen, Tran, Yam and Zhou, *Machine Learning and
Control Theory*.
"""

from ._approximate import (
    Estimate,
    Fitted,
    ResidualFit,
    fit_residual,
    fitted_iteration,
    monte_carlo,
)
from ._approximators import (
    Approximator,
    Features,
    GaussianKernel,
    Kernel,
    Policy,
    Polynomial,
    ValueFunction,
)
from ._builder import Builder
from ._chain import Chain
from ._continuous import ContinuousChain, ContinuousModel
from ._learning import Experience, Learned, Table, lstd, q_learning, td
from ._model import Model
from ._results import (
    AverageSolution,
    Backup,
    Class,
    Constrained,
    HorizonSolution,
    LinearFit,
    LogitDerivatives,
    LogitSolution,
    Solution,
)

__all__ = [
    "Approximator",
    "AverageSolution",
    "Backup",
    "Builder",
    "Chain",
    "Class",
    "Constrained",
    "ContinuousChain",
    "ContinuousModel",
    "Estimate",
    "Experience",
    "Features",
    "Fitted",
    "GaussianKernel",
    "HorizonSolution",
    "Kernel",
    "Learned",
    "LinearFit",
    "LogitDerivatives",
    "LogitSolution",
    "Model",
    "Policy",
    "Polynomial",
    "ResidualFit",
    "Solution",
    "Table",
    "ValueFunction",
    "fit_residual",
    "fitted_iteration",
    "lstd",
    "monte_carlo",
    "q_learning",
    "td",
]
