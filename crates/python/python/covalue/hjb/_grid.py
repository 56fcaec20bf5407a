"""The grid solver."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._checks import expect
from .._results import last_iterate
from ._law import LawWarning
from ._problem import Problem, like


class GridSolution:
    """A value function on a grid, its law, and the evidence for it.

    The methods take one state `x`, or rows, and raise `InputError` if it has the wrong length or is
    not finite. Relative changes are means over the region.

    Attributes:
        axes: The nodes along each state. Far outliers of the region have wider grids, not shown.
        values: The value at each node.
        refinement_change: The value's relative change from the grid before, which estimates its
            error. States whose paths escape are left out.
        iteration_change: Its relative change in the last policy iteration.
        escaped: The share of the paths from the region that no grid could hold. The value is
            unreliable where they start.
        iterations: The policy iterations on the last grid.
        sweeps: The sweeps over it.
    """

    refinement_change: float
    iteration_change: float
    escaped: float
    iterations: int
    sweeps: int

    def __init__(self, problem: Problem, native: Any) -> None:
        self._problem, self._native = problem, native
        self.axes: list[Array] = [np.linspace(*axis) for axis in native.axes()]
        self.values: Array = native.values().reshape([len(axis) for axis in self.axes])
        self.refinement_change, self.iteration_change, self.escaped, *counts = native.evidence()
        self.iterations, self.sweeps = counts

    def __getstate__(self) -> Any:
        return self._problem, self._native.to_bytes()

    def __setstate__(self, state: Any) -> None:
        GridSolution.__init__(self, state[0], _native.hjb.Grid.from_bytes(state[1]))

    def __repr__(self) -> str:
        evidence = f"refinement_change={self.refinement_change:.2g}, escaped={self.escaped:.2g}"
        return f"GridSolution(shape={self.values.shape}, {evidence})"

    def value(self, x: ArrayLike) -> Array:
        """The optimal cost."""
        return like(x, self._native.value(x))

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient of the optimal cost."""
        return like(x, self._native.gradient(x))

    def control(self, x: ArrayLike) -> Array:
        """The optimal control."""
        return self._problem.best_control(x, self.gradient(x))


def solve_grid(problem: Problem, *, effort: float = 1.0, second_order: bool = True) -> GridSolution:
    """Solves a problem of up to four states on a grid, and finds the global optimum.

    `solve` calls this where it is the best method, and adds a report, saving and export.

    Args:
        problem: The problem.
        effort: Scales the most nodes that may be used, and the accuracy sought.
        second_order: Whether to correct the interpolation. Without, the scheme is strictly
            monotone but of first order.

    Raises:
        InputError: The problem has more than four states, or the grid would not fit in memory.
        NoSolutionError: Resting has a cost and there is no discount (`cause` is "infinite_cost"),
            or no control is best at some state ("no_minimum").
        ConvergenceError: The value kept changing, or no grid holds the paths from the region.
            `last` is a `GridSolution`.

    Warns:
        LawWarning: Some paths escape, so the value is unreliable where they start.
    """
    native = expect("problem", problem, Problem)._native
    with last_iterate(lambda last: GridSolution(problem, last)):
        grid = GridSolution(problem, _native.hjb.Grid(native, effort, second_order))
    if grid.escaped > 0:
        lost = f"no grid holds {grid.escaped:.1%} of the paths from the region"
        warnings.warn(f"{lost}: the value is unreliable where they start", LawWarning, stacklevel=2)
    return grid
