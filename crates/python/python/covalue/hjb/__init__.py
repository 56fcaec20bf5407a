"""Nonlinear optimal control, by the Hamilton-Jacobi-Bellman equation."""

from ._grid import GridSolution, solve_grid
from ._iteration import Gaussians, Iterate, Iteration, Polynomials
from ._problem import Box, Linearization, Problem
from ._splitting import SplittingSolution, Transport
from ._theorem import Certificate, certify

__all__ = [
    "Box",
    "Certificate",
    "Gaussians",
    "GridSolution",
    "Iterate",
    "Iteration",
    "Linearization",
    "Polynomials",
    "Problem",
    "SplittingSolution",
    "Transport",
    "certify",
    "solve_grid",
]
