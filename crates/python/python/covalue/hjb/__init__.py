"""Nonlinear optimal control, by the Hamilton-Jacobi-Bellman equation."""

from ._grid import GridSolution, solve_grid
from ._iteration import Gaussians, Iterate, Iteration, Polynomials
from ._law import Law, LawWarning, solve
from ._plan import Plan, Predictive, plan
from ._problem import Box, Linearization, Problem
from ._report import Breach, Gap, Report, Tally, Trajectory
from ._splitting import SplittingSolution, Transport
from ._stochastic import GradientField, ParametricFeedback, solve_parametric, solve_value_gradient
from ._theorem import Certificate, certify

__all__ = [
    "Box",
    "Breach",
    "Certificate",
    "Gap",
    "Gaussians",
    "GradientField",
    "GridSolution",
    "Iterate",
    "Iteration",
    "Law",
    "LawWarning",
    "Linearization",
    "ParametricFeedback",
    "Plan",
    "Polynomials",
    "Predictive",
    "Problem",
    "Report",
    "SplittingSolution",
    "Tally",
    "Trajectory",
    "Transport",
    "certify",
    "plan",
    "solve",
    "solve_grid",
    "solve_parametric",
    "solve_value_gradient",
]
