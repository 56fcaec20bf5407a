"""The iterations of section 6.1 of Bensoussan et al., *Machine Learning and Control Theory*."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._checks import expect
from .._errors import InputError
from .._results import last_iterate
from .._trace import trace
from ._problem import Problem, domain, like

_ITERATION = _native.hjb.ITERATION


@dataclass(frozen=True)
class Polynomials:
    """Polynomials in the state. `degree` is that of the value's gradient.

    By default it is the highest up to 7 that has at most 150 terms.
    """

    degree: int | None = None


@dataclass(frozen=True)
class Gaussians:
    """A Gaussian kernel at each sample state. A `width` of 1 is smooth, and 0.3 is local."""

    width: float = _native.hjb.USUAL_WIDTH


class Iterate:
    """The gradient, law and value of one iteration.

    The methods take one state `x`, or rows. They raise `InputError` if it has the wrong length or
    the iterate is not finite there. Those that follow paths raise `ConvergenceError` if the law
    loses the state.

    Attributes:
        iterations: The iterations that led here.
        change: The relative change from the iterate before.
        gradient_error: For the result of `Iteration.solve`, the relative distance on fresh states
            between `gradient` and the gradient of `value`. It grows where the approximator is
            too poor.
    """

    iterations: int
    change: float

    def __init__(
        self, problem: Problem, native: _native.hjb.Iterate, gradient_error: float | None = None
    ) -> None:
        self._problem, self._native, self.gradient_error = problem, native, gradient_error
        self.iterations, self.change = native.iterations, native.change

    def __getstate__(self) -> Any:
        return self._problem, self._native.to_bytes(), self.gradient_error

    def __setstate__(self, state: Any) -> None:
        problem, saved, gradient_error = state
        native = _native.hjb.Iterate.from_bytes(problem._native, saved)
        Iterate.__init__(self, problem, native, gradient_error)

    def __repr__(self) -> str:
        return f"Iterate(iterations={self.iterations}, change={self.change:.2g})"

    def _evaluate(self, name: str, x: ArrayLike) -> Array:
        with last_iterate(partial(Iterate, self._problem)):
            return self._native.evaluate(name, x)

    def gradient(self, x: ArrayLike) -> Array:
        """The iterate's gradient of the value."""
        return like(x, self._evaluate("gradient", x))

    def control(self, x: ArrayLike) -> Array:
        """Its law."""
        return like(x, self._evaluate("control", x))

    def value(self, x: ArrayLike) -> Array:
        """The cost of that law, integrated along its paths."""
        return like(x, self._evaluate("value", x)[:, 0])

    def printed_value(self, x: ArrayLike) -> Array:
        """The value by equation 6.2, which magnifies the gradient's error. Prefer `value`."""
        return like(x, self._evaluate("printed_value", x)[:, 0])

    def mapped_gradient(self, x: ArrayLike) -> Array:
        """The map 7.14 of Theorem 2 applied to `gradient`, before any fit."""
        return like(x, self._evaluate("mapped_gradient", x))


@dataclass(frozen=True)
class Iteration:
    """An iteration that solves a linear equation along the law's paths, and fits the result.

    These methods are local: they need a start of finite cost and a smooth value.

    Attributes:
        method: "value_gradient" is equations 6.3 and 7.23, and needs a large discount rate.
            "policy" is 6.5 to 6.8. "policy_gradient" is that with a fit of the cost's gradient.
        control_update: "minimize" (6.8), or one "gradient_step" with a line search (6.10 to 6.12).
        approximator: `Polynomials`, `Gaussians`, or a NumPy function from a state to its features.
        damping: The share of the old iterate that is kept, from 0 to below 1.
        start: The first gradient: "regulator", "zero", or a NumPy function of the state.
        samples: The number of sample states. By default it suits the approximator.
        seed: The seed that draws them.
        tol: The relative change that ends `solve`.
        max_iterations: The most that `solve` makes.
    """

    method: Literal["policy_gradient", "policy", "value_gradient"] = _ITERATION["method"]
    control_update: Literal["minimize", "gradient_step"] = _ITERATION["control_update"]
    approximator: Polynomials | Gaussians | Callable[[Any], Any] = Polynomials()
    damping: float = _ITERATION["damping"]
    start: Literal["regulator", "zero"] | Callable[[Any], Any] = _ITERATION["start"]
    samples: int | None = None
    seed: int = _ITERATION["seed"]
    tol: float = _ITERATION["tol"]
    max_iterations: int = _ITERATION["max_iterations"]

    def _convert(self, problem: Problem) -> _native.hjb.Iteration:
        states, points = expect("problem", problem, Problem).states, [domain(problem.region)]
        settings: _native.hjb.IterationSettings = {
            "method": self.method,
            "control_update": self.control_update,
            "damping": self.damping,
            "samples": self.samples,
            "seed": self.seed,
            "tol": self.tol,
            "max_iterations": self.max_iterations,
        }
        start = None
        if callable(self.start):
            start = trace(self.start, states, name="start", shape=(states,), points=points).native
        else:
            settings["start"] = self.start
        if isinstance(self.approximator, Polynomials | Gaussians):
            return _native.hjb.Iteration(settings, self.approximator, start)
        if not callable(self.approximator):
            raise InputError("approximator must be Polynomials, Gaussians or a function")
        features = trace(self.approximator, states, name="approximator", points=points)
        return _native.hjb.Iteration(settings, features.native, start)

    def solve(self, problem: Problem) -> Iterate:
        """Iterates to a fixed point for `problem`.

        Raises:
            InputError: A setting is bad, or the problem has noise.
            NoSolutionError: The start is "regulator" and the problem has none.
            ConvergenceError: It diverged, ran out of iterations, or settled with a
                `gradient_error` above 0.5. `last` is an `Iterate`.
        """
        with last_iterate(partial(Iterate, problem)):
            return Iterate(problem, *self._convert(problem).solve(problem._native))

    def steps(self, problem: Problem) -> Iterator[Iterate]:
        """The start, and then each iterate for `problem`, without end. It fails as `solve` does."""
        steps = self._convert(problem).steps(problem._native)
        while True:
            yield Iterate(problem, steps.iterate())
            with last_iterate(partial(Iterate, problem)):
                steps.step()
