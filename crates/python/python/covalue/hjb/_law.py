"""`solve`, and the law that it returns."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import expect
from .._errors import InputError
from .._results import last_iterate
from .._trace import Traced, has_symbols
from . import _pictures
from ._problem import Problem, like
from ._report import Gap, Report, Tally, Trajectory, report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Pickles name these classes by this module.
__all__ = ["Gap", "Law", "LawWarning", "Report", "Tally", "Trajectory", "solve"]

_SOLVER = _native.hjb.SOLVER


class LawWarning(UserWarning):
    """The law does not hold all of its region, or is far from optimal. Its report says more."""


def _states(x: ArrayLike) -> Array:
    return x if type(x) is np.ndarray else real("x", x)


class Law:
    """A feedback law, from `solve` or `Law.load`. It pickles.

    Its methods take one state or rows. They need `parameters` if the problem has any, and `time`
    if it has a horizon: one for all rows, or one for each. A state that is not finite is an
    `InputError`, and so is one at which the law has no finite answer.

    `value` and `gradient` also take symbols, so a problem's functions may call them. So does
    `control`, for an LQR, and for a law learned from plans that has no limits to keep.

    Attributes:
        states: The length of a state.
        controls: The length of a control.
        parameters: The number of parameters that it reads.
        time_dependent: Whether it reads the time.
        report: How it did from fresh states.
    """

    states: int
    controls: int

    def __init__(self, native: _native.hjb.Law) -> None:
        self._native = native
        self.states, self.controls = native.states, native.controls
        self.parameters: int = native.parameters
        self.time_dependent: bool = native.is_time_dependent
        self.report = report(native.report())

    def __repr__(self) -> str:
        return f"Law(states={self.states}, controls={self.controls}): {self.report}"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def __reduce__(self) -> Any:
        return Law.from_bytes, (self.to_bytes(),)

    def _on_symbols(self, quantity: str, x: Any, parameters: Any, time: Any) -> Array:
        if time is None and self.time_dependent:
            raise InputError("time is missing: the law depends on it")
        shape = {"control": (self.controls,), "value": (), "gradient": (self.states,)}[quantity]
        sizes = (self.states,), (1,), (self.parameters,)
        result: Array = Traced(self._native.traced(quantity), sizes, shape).apply(
            x=x,
            time=0.0 if time is None else time,
            parameters=[] if parameters is None else parameters,
        )
        return result

    def control(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The control, always within its bounds."""
        if has_symbols(x, parameters, time):
            return self._on_symbols("control", x, parameters, time)
        return self._native.control(_states(x), parameters, time)

    def value(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The estimated cost from the state on."""
        if has_symbols(x, parameters, time):
            return self._on_symbols("value", x, parameters, time)
        value: Array = self._native.value(_states(x), parameters, time).T[0]
        return value

    def gradient(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The gradient of the value."""
        if has_symbols(x, parameters, time):
            return self._on_symbols("gradient", x, parameters, time)
        return self._native.gradient(_states(x), parameters, time)

    def covers(self, x: ArrayLike, *, parameters: ArrayLike | None = None) -> Any:
        """Whether the state, or each row, is in the box around the report's stabilised paths."""
        covered = self._native.covers(x, parameters)
        return np.array(covered, bool) if np.ndim(x) == 2 else covered[0]

    def simulate(
        self,
        problem: Problem,
        x0: ArrayLike,
        *,
        horizon: float | None = None,
        parameters: ArrayLike | None = None,
        steps: int | None = None,
        seed: int = 0,
    ) -> Trajectory:
        """The closed loop from one state or from each row, on the problem's own clock.

        Args:
            problem: The plant. It need not be the one that the law was made for.
            x0: The initial state, or rows of them.
            horizon: The time at which to stop. By default, the problem's.
            parameters: Those of the plant and the law: one row for all paths, or one for each.
            steps: The intervals at whose ends the path is recorded: by default 200, or each step
                in discrete time. The integrator chooses its own steps between them.
            seed: The seed of the noise, if the problem has any.

        Raises:
            InputError: An argument is bad, or the problem's sizes are not the law's.
            NoSolutionError: A path blew up (`cause` is "diverged"). The message says when.
        """
        native = expect("problem", problem, Problem)._native
        paths = self._native.simulate(native, x0, parameters, horizon, steps, seed)
        for name in ("states", "controls", "cost", "breach"):
            paths[name] = like(x0, paths[name])
        return Trajectory(**paths, _problem=problem)

    def test(
        self,
        problem: Problem,
        *,
        states: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
        sample_time: float | None = None,
        seed: int = 0,
    ) -> Report:
        """The report on this law as the controller of `problem`, which may be another plant.

        Args:
            problem: The plant.
            states: The rows to test from. By default they are drawn from the plant's region.
            parameters: One row for all states, or one for each. By default they are drawn from
                the plant's range.
            sample_time: How long the control is held, in place of the plant's own clock.
            seed: The seed of the states and the noise.
        """
        native = expect("problem", problem, Problem)._native
        return report(self._native.test(native, states, parameters, sample_time, seed))

    def plot(
        self,
        problem: Problem,
        plane: _pictures.Plane | None = None,
        *,
        at: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
        time: float | None = None,
    ) -> Figure:
        """Draws each control and the value over the problem's region, with its bounds.

        Args:
            problem: The source of the region, the names and the bounds.
            plane: The one or two states that vary, by index or by name. By default, the first.
            at: A state that gives the others. By default, the region's centre.
            parameters: By default the centre of their box, or their first rows.
            time: By default zero.
        """
        return _pictures.over_region(
            self, expect("problem", problem, Problem), plane, at, parameters, time
        )

    def to_c(self, name: str = "control", *, precision: str = "double") -> str:
        """A C99 file that defines `int name(const double *state, double *control)`.

        If the law reads them, `const double *parameters` and `double time` follow `state`. It needs
        only `<math.h>`, and neither a heap nor mutable statics. It returns 0, or 1 if an input or
        the control is not finite, or the time is outside the horizon.

        Args:
            name: The function's name. One that C does not allow is an `InputError`.
            precision: "double", or "float" for a file in which every number is one.
        """
        return self._native.to_c(expect("name", name, str), precision)

    def to_bytes(self) -> bytes:
        """The law and its report, under a format version and a checksum."""
        return self._native.to_bytes()

    @staticmethod
    def from_bytes(data: bytes) -> Law:
        """The law that `to_bytes` wrote. Damaged data is an `InputError`."""
        return Law(_native.hjb.Law.from_bytes(expect("data", data, bytes)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `to_bytes` to `path`. A `FileError` leaves a file already there as it was."""
        self._native.save(path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Law:
        """The law that `save` wrote at `path`, in Python or in Rust.

        Raises:
            FileError: The file cannot be read.
            InputError: It is damaged, or holds something else.
        """
        return Law(_native.hjb.Law.load(path))


def solve(
    problem: Problem,
    *,
    seed: int = _SOLVER["seed"],
    effort: float = _SOLVER["effort"],
    method: str = "auto",
    max_size: int | None = None,
) -> Law:
    """Finds a near-optimal feedback law, and tests it from fresh states of the region.

    Args:
        problem: The problem.
        seed: The same seed gives the same law, on any number of threads.
        effort: Trades time for accuracy, from 0.01 to 100.
        method: "auto" tries the methods that suit the problem, and keeps the law that costs least.
            "plans", "paths", "network", "grid" and "lqr" insist on one.
        max_size: The most bytes that the exported law may take, as `report.size` counts them.

    Warns:
        LawWarning: For each of the report's `warnings`: states were lost or not stabilised, a
            limit was broken, or the law is far from optimal.

    Raises:
        ConvergenceError: The law loses every state tested. `last` is that law.
        NoSolutionError: There are more than four states, and no equilibrium or steady motion that
            the controls can hold. `cause` is that of `problem.linearization()`.
        InputError: A setting is bad, or the method does not suit the problem.
    """
    native = expect("problem", problem, Problem)._native
    settings: _native.hjb.SolverSettings = {"effort": effort, "seed": seed, "max_size": max_size}
    with last_iterate(Law):
        law = Law(_native.hjb.Law(native, settings, method))
    for warning in law.report.warnings:
        warnings.warn(warning, LawWarning, stacklevel=2)
    return law
