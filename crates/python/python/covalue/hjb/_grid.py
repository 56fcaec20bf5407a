"""The grid solver."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array
from .._checks import expect
from .._results import last_iterate
from . import _pictures
from ._law import LawWarning
from ._problem import Problem, like

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SOLVER = _native.hjb.GRID_SOLVER

# A value with a kink often misses the tolerance but is still good, so only a larger miss warns.
_ROUGH = 0.01


class GridSolution:
    """A value function on a grid, its law, and the evidence for it.

    The methods take one state `x`, or rows. They need `time` if the horizon is finite, and the
    `parameters` of a regime if there are regimes: for all rows, or for each. A wrong length or a
    NaN raises `InputError`. Relative changes are means over the region.

    Attributes:
        axes: The nodes along each state. They are closest where the paths go, and near bounds.
        values: The value at each node, at time zero. Several regimes add a first axis.
        refinement_change: The value's relative change from the grid before, which estimates its
            error. With a horizon it is that at time zero or over a sixteenth of the horizon,
            whichever is worst. States whose paths escape are left out.
        tolerance: The change that was sought.
        meets_tolerance: Whether that was reached before the nodes ran out, with no path lost.
        iteration_change: The value's relative change in the last policy iteration.
        escaped: The share of the paths from the region, at any time, that no grid could hold. The
            value is unreliable where they start.
        iterations: The policy iterations on the last grid.
        sweeps: The sweeps over it.
    """

    refinement_change: float
    tolerance: float
    meets_tolerance: bool
    iteration_change: float
    escaped: float
    iterations: int
    sweeps: int

    def __init__(self, problem: Problem, native: _native.hjb.Grid) -> None:
        self._problem, self._native = problem, native
        self.axes: list[Array] = native.axes()
        self.values = self._shaped(native.values())
        vars(self).update(native.evidence())

    def __getstate__(self) -> Any:
        return self._problem, self._native.to_bytes()

    def __setstate__(self, state: Any) -> None:
        GridSolution.__init__(self, state[0], _native.hjb.Grid.from_bytes(state[1]))

    def __repr__(self) -> str:
        reached = f"refinement_change={self.refinement_change:.2g}, tolerance={self.tolerance:.2g}"
        verdict = f"meets_tolerance={self.meets_tolerance}, escaped={self.escaped:.2g}"
        return f"GridSolution(shape={self.values.shape}, {reached}, {verdict})"

    def _shaped(self, nodes: Array) -> Array:
        regimes = nodes.reshape(-1, *map(len, self.axes))
        return regimes if len(regimes) > 1 else regimes.reshape(regimes.shape[1:])

    def value(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The optimal cost, or reward."""
        return like(x, self._native.value(x, parameters, time))

    def gradient(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The gradient of the value."""
        return like(x, self._native.gradient(x, parameters, time))

    def control(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The optimal control."""
        return like(x, self._native.control(self._problem._native, x, parameters, time))

    def stops(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> NDArray[np.bool_]:
        """Whether it is best to stop, for the problem's `stopping_cost`."""
        return np.asarray(like(x, self._native.stops(x, parameters, time)))

    def plot(
        self,
        plane: _pictures.Plane | None = None,
        *,
        at: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
        time: float | None = None,
    ) -> Figure:
        """Draws each control and the value over the problem's region, with its bounds.

        The arguments are those of `Law.plot`. Over one state, each regime has its own curve.
        """
        return _pictures.over_region(self, self._problem, plane, at, parameters, time)

    def distribution(self) -> Array:
        """The share of the paths from the region at each node in the long run, shaped as `values`.

        The shares add up to one: divide by the cells' sizes for a density. Stopped paths stay.

        Raises:
            InputError: The horizon is finite, or the paths drift off the grid.
        """
        return self._shaped(self._native.distribution(self._problem._native))


def solve_grid(
    problem: Problem,
    *,
    effort: float = _SOLVER["effort"],
    second_order: bool = _SOLVER["second_order"],
    start: GridSolution | None = None,
) -> GridSolution:
    """Solves a problem of up to four states on a grid, and finds the global optimum.

    `solve` calls this where it is the best method, and adds a report, saving and export.

    Args:
        problem: The problem. It may have anything but constraints, a free horizon, a sample time,
            and parameters that are not regimes.
        effort: Scales the most nodes that may be used, and the accuracy sought.
        second_order: Whether to correct the interpolation. Without, the scheme is strictly
            monotone but of first order.
        start: The solution of a similar problem, whose grid and value to start from.

    Raises:
        InputError: The grid cannot take the problem, noise crosses a bound that does not reflect
            it, or the grid would not fit in memory.
        NoSolutionError: Resting has a cost and there is no discount (`cause` is "infinite_cost"),
            or no control is best at some state ("no_minimum").
        ConvergenceError: The value kept changing, or no grid holds the paths from the region.
            `last` is a `GridSolution`.

    Warns:
        LawWarning: Some paths escape, so the value is unreliable where they start. Or the nodes ran
            out while the value still changed by over 1%.
    """
    native = expect("problem", problem, Problem)._native
    earlier = None if start is None else expect("start", start, GridSolution)._native
    settings: _native.hjb.GridSettings = {"effort": effort, "second_order": second_order}
    with last_iterate(lambda last: GridSolution(problem, last)):
        grid = GridSolution(problem, _native.hjb.Grid(native, settings, earlier))
    if grid.escaped > 0:
        lost = f"no grid holds {grid.escaped:.1%} of the paths from the region"
        warnings.warn(f"{lost}: the value is unreliable where they start", LawWarning, stacklevel=2)
    if grid.refinement_change > max(_ROUGH, grid.tolerance):
        warnings.warn(
            f"the value changed by {grid.refinement_change:.1%} from the grid before, and may be "
            "as far off: raise the effort, or shrink the region",
            LawWarning,
            stacklevel=2,
        )
    return grid
