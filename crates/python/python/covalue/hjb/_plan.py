"""Optimal paths, and model predictive control."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import expect
from .._errors import InputError
from .._results import last_iterate
from . import _pictures
from ._problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PATHS = (
    "times",
    "states",
    "controls",
    "costates",
    "multipliers",
    "state_multipliers",
    "control_multipliers",
    "final_multipliers",
    "costs_to_go",
    "gains",
)
_NUMBERS = ("solved", "iterations", "cost", "residual", "breach", "mesh_error")


class Plan:
    """An optimal path, and the evidence for it.

    Arrays have a row for each time, except that a discrete or sampled plan has no control or gain
    at its last. Costs to go, costates and multipliers are in the value of their own time.

    Plans from rows of starts add a first axis to every attribute, and `plans[i]` is one of them.
    Where they differ in length, the short ones repeat their last row.

    Attributes:
        times: The steps or the samples. In continuous time, the points of the mesh.
        states: Periodic ones are not wrapped.
        controls: They are within their bounds exactly.
        cost: The cost, or the reward, discounted to the start.
        costs_to_go: The same from each time on.
        costates: The gradient of the cost to go in the state.
        gains: Near the path, the optimal control is `controls[k] - gains[k] @ (x - states[k])`.
        multipliers: What easing each constraint by one would gain: in continuous time, per unit
            of time.
        state_multipliers: The same for the state bounds, and negative at a lower bound.
        control_multipliers: The same for the control bounds.
        final_multipliers: What each final constraint would gain by being one in place of zero.
        solved: Whether this is a local minimum, within the tolerance. If not, the arrays hold the
            last iterate.
        status: "solved", or what went wrong.
        residual: The relative error in the conditions of optimality.
        breach: The worst breach of the dynamics or of a limit, relative to the variables' sizes.
        mesh_error: The estimated relative error of the mesh. It is zero in discrete time.
        iterations: The Newton steps that were taken in all.
        ignores_noise: Whether the problem has noise, which the plan leaves out.
    """

    times: Array
    states: Array
    controls: Array
    costs_to_go: Array
    costates: Array
    gains: Array
    multipliers: Array
    state_multipliers: Array
    control_multipliers: Array
    final_multipliers: Array
    cost: Any
    solved: Any
    residual: Any
    breach: Any
    mesh_error: Any
    iterations: Any

    def __init__(self, native: _native.hjb.Plans, problem: Problem, is_single: bool) -> None:
        self._native, self._problem, self._is_single = native, problem, is_single

    def __getattr__(self, name: str) -> Any:
        """Converts each array when it is first asked for."""
        if name in _NUMBERS:
            value = self._native.summary()[name]
            self.__dict__[name] = value.item() if self._is_single else value
        elif name in _PATHS:
            value = self._native.field(name)
            if name in ("times", "costs_to_go", "final_multipliers"):
                value = value[..., 0]
            elif name == "gains":
                value = value.reshape(*value.shape[:2], -1, self.states.shape[-1])
            self.__dict__[name] = value[0] if self._is_single else value
        else:
            raise AttributeError(f"'Plan' object has no attribute {name!r}")
        return self.__dict__[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_PATHS, *_NUMBERS})

    @cached_property
    def status(self) -> Any:
        """The word "solved", or what went wrong."""
        return self._native.status()[0] if self._is_single else self._native.status()

    @cached_property
    def ignores_noise(self) -> bool:
        """Whether the problem has noise, which the plan leaves out."""
        return self._native.ignores_noise()

    def plot(self, plane: _pictures.Plane | None = None) -> Figure:
        """Draws each state and control in time, with its bounds.

        `plane` gives two states, by index or by name, to draw against each other instead. Where
        constraints on those two alone are broken, it is shaded.
        """
        return _pictures.paths(self, plane)

    def __getstate__(self) -> Any:
        return self._native.to_bytes(), self._problem, self._is_single

    def __setstate__(self, state: Any) -> None:
        Plan.__init__(self, _native.hjb.Plans.from_bytes(state[0]), *state[1:])

    def __getitem__(self, row: int) -> Plan:
        if self._is_single:
            raise TypeError("a plan from one start has no rows")
        return Plan(self._native.row(range(len(self.cost))[row]), self._problem, True)

    def __iter__(self) -> Iterator[Plan]:
        return (self[row] for row in range(np.size(self.cost)))

    def __repr__(self) -> str:
        noise = ", without the noise" if self.ignores_noise else ""
        if not self._is_single:
            return f"Plan({self.solved.sum()} of {self.solved.size} solved{noise})"
        evidence = f"residual={self.residual:.1g}, breach={self.breach:.1g}"
        mesh = f", mesh_error={self.mesh_error:.1g}" if self.mesh_error else ""
        failure = "" if self.solved else f"; {self.status}"
        kind = "reward" if self._problem._settings["objective"] == "maximize" else "cost"
        return f"Plan({kind}={self.cost:.6g}, {evidence}{mesh}{noise}{failure})"


Path: TypeAlias = tuple[ArrayLike | None, ArrayLike | None, ArrayLike | None]


def _guess(problem: Problem, guess: Any) -> _native.hjb.Plans | _native.hjb.Path | None:
    """The native plans, or the flat times, states and controls of one path."""
    if guess is None or isinstance(guess, Plan):
        return None if guess is None else guess._native
    if not isinstance(guess, tuple) or len(guess) not in (2, 3):
        raise InputError("guess must be a Plan, (states, controls), or (times, states, controls)")
    times, states, controls = (None, *guess)[-3:]
    return {
        "times": np.empty(0) if times is None else real("the guess's times", times, 1),
        "states": _flat_rows("states", states, problem.states),
        "controls": _flat_rows("controls", controls, problem.controls),
    }


def _flat_rows(name: str, rows: ArrayLike | None, width: int) -> Array:
    array = np.empty((0, width)) if rows is None else real(f"the guess's {name}", rows)
    array = array.reshape(-1, 1) if width == 1 and array.ndim < 2 else np.atleast_2d(array)
    if array.shape[1:] != (width,):
        raise InputError(
            f"the guess's {name} have shape {array.shape}, but must be rows of length {width}"
        )
    return array.ravel()


# Tracing a problem's derivatives takes longer than a plan, so it is done once.
_PLANNERS: WeakKeyDictionary[Problem, _native.hjb.Planner] = WeakKeyDictionary()


def _planner(
    problem: Problem, tol: float | None, max_iterations: int | None
) -> _native.hjb.Planner:
    if expect("problem", problem, Problem) not in _PLANNERS:
        _PLANNERS[problem] = _native.hjb.Planner(problem._native)
    return _PLANNERS[problem].with_settings(tol, max_iterations)


def plan(
    problem: Problem,
    x0: ArrayLike,
    *,
    parameters: ArrayLike | None = None,
    time: ArrayLike | None = None,
    guess: Plan | Path | tuple[ArrayLike | None, ArrayLike | None] | None = None,
    tol: float | None = None,
    max_iterations: int | None = None,
) -> Plan:
    """The optimal path from `x0`: a local minimum that keeps every limit. Noise is left out.

    Args:
        problem: The problem.
        x0: The first state, or rows of them. Among rows, a failure raises nothing: see `solved`.
        parameters: The problem's parameters, for all rows or for each.
        time: When the plan starts, for all rows or for each. It is zero by default, and the plan
            runs from there to the problem's horizon.
        guess: A path near which to search first: an earlier `Plan`, `(states, controls)`, or
            `(times, states, controls)`. Either may be `None` or a single row.
        tol: The relative accuracy, from 1e-10 to 0.1. It is 1e-6 by default.
        max_iterations: The most Newton steps on one mesh, 1000 by default.

    Raises:
        InputError: An argument is bad.
        NoSolutionError: No path was found that keeps the limits (`cause` is "infeasible"), and the
            message names the limit and the time; or the cost falls without end ("unbounded").
            `last` is the `Plan` that came nearest.
        ConvergenceError: The search stopped short. `last` is a `Plan`.
    """
    planner, x0 = _planner(problem, tol, max_iterations), real("x0", x0)
    near, is_single = _guess(problem, guess), x0.ndim < 2
    with last_iterate(lambda last: Plan(last, problem, True)):
        return Plan(planner.plans(x0, parameters, time, near, is_single), problem, is_single)


class Predictive:
    """Model predictive control: plans again at each step, starting from its last plan.

    A fixed horizon recedes, so that each plan lasts that long from its own start. The settings are
    those of `plan`.
    """

    def __init__(
        self, problem: Problem, *, tol: float | None = None, max_iterations: int | None = None
    ) -> None:
        self._arguments = problem, tol, max_iterations
        self._native = _planner(problem, tol, max_iterations).predictive(0.0)

    def __getstate__(self) -> Any:
        return self._arguments, self._native.next_time()

    def __setstate__(self, state: Any) -> None:
        self._arguments, time = state
        self._native = _planner(*self._arguments).predictive(time)

    def step(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: float | None = None
    ) -> Plan:
        """The plan from `x`, whose first control is the one to apply.

        `time` is by default one step or sample after the last. It raises what `plan` does, and
        then keeps the last good plan for the next step.
        """
        problem, state = self._arguments[0], real("x", x, 1)
        with last_iterate(lambda last: Plan(last, problem, True)):
            return Plan(self._native.step(state, parameters, time), problem, True)
