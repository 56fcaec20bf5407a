"""`solve`, and the law that it returns."""

import os
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import expect
from .._errors import ConvergenceError
from .._results import Result
from ._problem import Problem, like


class LawWarning(UserWarning):
    """The law does not hold all of its region, or is far from optimal. Its report says more."""


@dataclass(frozen=True)
class Tally:
    """The fates of the tested states under one law.

    Attributes:
        stabilized: Paths that came to the equilibrium or, under noise, stayed near it. Without a
            discount, rest at any state that costs nothing counts too.
        drifting: Paths that did not, but whose discounted cost is finite.
        lost: Paths that blew up, left the model's domain, or never stopped paying.
        mean_cost: Infinite if any path is lost.
    """

    stabilized: int
    drifting: int
    lost: int
    mean_cost: float


@dataclass(frozen=True)
class Gap:
    """Quantiles of the estimated `cost / optimal cost - 1`, in which a lost path is infinite.

    The estimate is what one more step of policy iteration would save. It is no bound: it cannot see
    a better route that lies far from the law's own.
    """

    median: float
    p90: float
    p99: float


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The evidence for a law, by simulation from states that played no part in finding it.

    Attributes:
        method: "network", "grid" or "lqr".
        states: The number of states tested.
        law: How the law did.
        lqr: How the linearisation's LQR did, clipped to the bounds, if there is one.
        cost_ratio: The geometric mean of the law's cost over the LQR's, where neither is lost.
        gap: The estimated gap to optimal, as fractions.
        value_error: The mean relative difference between the value and the simulated cost, on the
            states that are held, if any. Under noise it is the root mean square.
        equilibrium_attracts: Whether the optimal law draws nearby states to an equilibrium. If not,
            drift is expected.
        lost_states: The tested states that the law lost, as rows.
        drifting_states: Those from which it drifted.
        warnings: What the user of the law must know. Usually there is nothing.
        smoothed: Whether the law was found for the cost plus a small square, because the cost is
            linear in a control or flat at the equilibrium. The gap is then to the optimum of that
            smoothed cost. All costs are the problem's own.
    """

    method: str
    states: int
    law: Tally
    lqr: Tally | None
    cost_ratio: float | None
    gap: Gap
    value_error: float | None
    equilibrium_attracts: bool
    lost_states: Array
    drifting_states: Array
    warnings: tuple[str, ...]
    _text: str = field(default="")
    smoothed: bool = False

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Result):
    """Closed-loop paths. From rows of states, all but `times` gain a first axis for the path.

    Attributes:
        times: From zero to the horizon.
        states: A row for each time. Periodic states are not wrapped.
        controls: A row for each time.
        cost: The discounted cost up to the horizon.
    """

    times: Array
    states: Array
    controls: Array
    cost: Array


def _states(x: ArrayLike) -> Any:
    return x if type(x) is np.ndarray else real("x", x)


class Law:
    """A feedback law, from `solve` or `Law.load`. It pickles.

    Its methods take one state or rows. They need `parameters` if the problem has any, and `time`
    if it has a horizon: one for all rows, or one for each. A state that is not finite is an
    `InputError`, and so is one at which the law has no finite answer.

    Attributes:
        states: The length of a state.
        controls: The length of a control.
        report: How it did from fresh states.
    """

    states: int
    controls: int

    def __init__(self, native: Any) -> None:
        self._native = native
        self.states, self.controls = native.sizes()
        method, states, law, lqr, ratio, gap, error, attracts, lost, drifting, notes, rest = (
            native.report()
        )
        self.report = Report(
            method,
            states,
            Tally(*law),
            Tally(*lqr) if lqr else None,
            ratio,
            Gap(*gap),
            error,
            attracts,
            np.reshape(lost, (-1, self.states)),
            np.reshape(drifting, (-1, self.states)),
            tuple(notes),
            *rest,
        )

    def __repr__(self) -> str:
        return f"Law(states={self.states}, controls={self.controls}): {self.report}"

    def __reduce__(self) -> Any:
        return Law.from_bytes, (self.to_bytes(),)

    def control(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The control, always within its bounds."""
        control: Array = self._native.control(_states(x), parameters, time)
        return control

    def value(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The estimated cost from the state on."""
        value: Array = self._native.value(_states(x), parameters, time).T[0]
        return value

    def gradient(
        self, x: ArrayLike, *, parameters: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> Array:
        """The gradient of the value."""
        gradient: Array = self._native.gradient(_states(x), parameters, time)
        return gradient

    def simulate(
        self, problem: Problem, x0: ArrayLike, *, horizon: float, steps: int = 200, seed: int = 0
    ) -> Trajectory:
        """The closed loop from one state or from each row.

        Args:
            problem: The plant. It need not be the one that the law was made for.
            x0: The initial state, or rows of them.
            horizon: The time at which to stop.
            steps: The intervals at whose ends the path is recorded. The integrator chooses its own
                steps between them.
            seed: The seed of the noise, if the problem has any.

        Raises:
            InputError: An argument is bad, or the problem's sizes are not the law's.
            NoSolutionError: A path blew up (`cause` is "diverged"). The message says when.
        """
        native = expect("problem", problem, Problem)._native
        times, *paths = self._native.simulate(native, x0, horizon, steps, seed)
        return Trajectory(times, *(like(x0, part) for part in paths))

    def to_c(self, name: str = "control") -> str:
        """A C99 file that defines `int name(const double *state, double *control)`.

        It needs only `<math.h>`, and neither a heap nor mutable statics. It returns 0, or 1 if the
        state or the control is not finite. A `name` that C does not allow is an `InputError`.
        """
        return str(self._native.to_c(expect("name", name, str)))

    def to_bytes(self) -> bytes:
        """The law and its report, under a format version and a checksum."""
        return bytes(self._native.to_bytes())

    @staticmethod
    def from_bytes(data: bytes) -> "Law":
        """The law that `to_bytes` wrote. Damaged data is an `InputError`."""
        return Law(_native.hjb.Law.from_bytes(expect("data", data, bytes)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `to_bytes` to `path`. A `FileError` leaves a file already there as it was."""
        self._native.save(path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Law":
        """The law that `save` wrote at `path`, in Python or in Rust.

        Raises:
            FileError: The file cannot be read.
            InputError: It is damaged, or holds something else.
        """
        return Law(_native.hjb.Law.load(path))


def solve(problem: Problem, *, seed: int = 0, effort: float = 1.0, method: str = "auto") -> Law:
    """Finds a near-optimal feedback law, and tests it from fresh states of the region.

    Args:
        problem: The problem.
        seed: The same seed gives the same law, on any number of threads.
        effort: Trades time for accuracy, from 0.01 to 100.
        method: "auto" tries the methods that suit the problem, and keeps the law that costs least.
            "network", "grid" and "lqr" insist on one.

    Warns:
        LawWarning: For each of the report's `warnings`: states were lost or not stabilised, or the
            law is far from optimal.

    Raises:
        ConvergenceError: The law loses every state tested. `last` is that law.
        NoSolutionError: There are more than four states, and no equilibrium or steady motion that
            the controls can hold. `cause` is that of `problem.linearization()`.
        InputError: A setting is bad, or the method does not suit the problem.
    """
    native = expect("problem", problem, Problem)._native
    law = Law(_native.hjb.Law(native, effort, seed, method))
    if law.report.law.lost == law.report.states:
        raise ConvergenceError(law.report.warnings[0], law)
    for warning in law.report.warnings:
        warnings.warn(warning, LawWarning, stacklevel=2)
    return law
