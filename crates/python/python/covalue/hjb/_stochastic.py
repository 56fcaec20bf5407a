"""The survey's two methods for controlled diffusions (section 5)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import expect
from .._errors import InputError
from .._points import around
from .._results import Result, last_iterate
from .._trace import trace
from ._problem import Problem, domain, like

_VALUE_GRADIENT, _PARAMETRIC = _native.hjb.VALUE_GRADIENT, _native.hjb.PARAMETRIC


class GradientField:
    """The value's gradient as a linear trend plus a kernel expansion.

    The methods take one state or rows. A state that is not finite is an `InputError`. It pickles.

    Attributes:
        changes: The relative change at the sample points in each iteration.
    """

    def __init__(self, problem: Problem, native: _native.hjb.GradientField) -> None:
        self._problem, self._native = problem, native
        self.changes: Array = native.changes()

    def __getstate__(self) -> Any:
        return self._problem, self._native.to_bytes()

    def __setstate__(self, state: Any) -> None:
        problem, saved = state
        native = _native.hjb.GradientField.from_bytes(problem._native, saved)
        GradientField.__init__(self, problem, native)

    def __repr__(self) -> str:
        return f"GradientField(states={self._problem.states}, iterations={len(self.changes)})"

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient of the value."""
        return like(x, self._native.gradient(x))

    def control(self, x: ArrayLike) -> Array:
        """The control that minimises the Hamiltonian."""
        return like(x, self._native.control(x))

    def value(self, x: ArrayLike) -> Array:
        """The value by the first equation of 5.9, which needs a positive discount rate."""
        return like(x, self._native.value(x))


def solve_value_gradient(
    problem: Problem,
    *,
    points: int = _VALUE_GRADIENT["points"],
    paths: int = _VALUE_GRADIENT["paths"],
    shift: float | None = None,
    start: str = _VALUE_GRADIENT["start"],
    tol: float = _VALUE_GRADIENT["tol"],
    max_iterations: int = _VALUE_GRADIENT["max_iterations"],
    seed: int = _VALUE_GRADIENT["seed"],
) -> GradientField:
    """Solves 5.9 by the iteration 5.10: simulation at sample points, and kernel extrapolation.

    Args:
        problem: The problem, with or without noise, and with no periodic state.
        points: The sample points.
        paths: The paths from each.
        shift: A multiple of the gradient that is added to both sides of 5.10. Zero gives the
            printed form, which converges only under a heavy discount. By default it is large enough
            for the linearised iteration to contract.
        start: "regulator" for the linearised problem's gradient, or "zero".
        tol: The estimated relative distance to the fixed point at which to stop.
        max_iterations: The most iterations.
        seed: The seed of the points and the noise.

    Raises:
        ConvergenceError: It diverged or ran out of iterations. `last` is a `GradientField`.
        NoSolutionError: `start` is "regulator", and the problem has none.
        InputError: A setting is bad, or a state is periodic.
    """
    native = expect("problem", problem, Problem)._native
    settings: _native.hjb.ValueGradientSettings = {
        "points": points,
        "paths": paths,
        "shift": shift,
        "start": start,
        "tol": tol,
        "max_iterations": max_iterations,
        "seed": seed,
    }
    with last_iterate(partial(GradientField, problem)):
        return GradientField(problem, _native.hjb.GradientField(native, settings))


@dataclass(frozen=True, eq=False, repr=False)
class ParametricFeedback(Result):
    """The best parameters of a family of laws.

    Attributes:
        times: The time from which each set of parameters applies.
        theta: Shaped like the starting parameters. A varying schedule adds a first axis, for time.
        cost: The mean cost up to the horizon, on fresh initial states and noise.
        standard_error: The standard error of that mean.
        history: The cost on the training paths, at the start and after each iteration.
    """

    times: Array
    theta: Array
    cost: float
    standard_error: float
    history: Array


def solve_parametric(
    problem: Problem,
    family: Callable[[Any, Any], Any],
    theta: ArrayLike,
    *,
    schedule: str = _PARAMETRIC["schedule"],
    paths: int = _PARAMETRIC["paths"],
    horizon: float | None = None,
    steps: int | None = None,
    tol: float = _PARAMETRIC["tol"],
    max_iterations: int = _PARAMETRIC["max_iterations"],
    seed: int = _PARAMETRIC["seed"],
) -> ParametricFeedback:
    """Minimises the expected cost over a family of laws, by the maximum principle (5.4 to 5.8).

    Args:
        problem: The problem. Paths start from its region.
        family: `family(x, theta)` returns the controls, which are then clipped to their bounds.
            It is traced.
        theta: The starting parameters, of any shape. Their law must have a finite cost.
        schedule: "constant" for one `theta`, or "varying" for a deterministic `theta(t)` as in 5.5,
            which is meant for a region of one state.
        paths: The paths that the expectation is taken over.
        horizon: Where the cost is cut off. By default, where the discount reaches 1e-4 or, without
            noise, where optimal paths have long settled.
        steps: The time steps. By default, ten for the closed loop's fastest time constant.
        tol: The relative fall of the cost in three iterations that ends the search.
        max_iterations: The most iterations.
        seed: The seed of the initial states and the noise.

    Raises:
        ConvergenceError: The iterations ran out. `last` is a `ParametricFeedback`.
        NoSolutionError: A path blows up under the starting parameters (`cause` is "diverged").
        InputError: A setting is bad, or `steps` are too few to follow the closed loop.
    """
    native, first = expect("problem", problem, Problem)._native, real("theta", theta)
    if first.size == 0:
        raise InputError("theta is empty")
    points, shape = [domain(problem.region), around(first)], (problem.controls,)
    traced = trace(family, problem.states, first.shape, name="family", shape=shape, points=points)
    settings: _native.hjb.ParametricSettings = {
        "schedule": schedule,
        "paths": paths,
        "horizon": horizon,
        "steps": steps,
        "tol": tol,
        "max_iterations": max_iterations,
        "seed": seed,
    }

    def result(found: _native.hjb.ParametricFields) -> ParametricFeedback:
        found["theta"] = found["theta"].reshape(
            first.shape if schedule == "constant" else (-1, *first.shape)
        )
        return ParametricFeedback(**found)

    with last_iterate(result):
        return result(_native.hjb.solve_parametric(native, traced.native, first.ravel(), settings))
