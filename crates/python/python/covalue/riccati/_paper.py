"""Section 7.5 of Bensoussan et al., *Machine Learning and Control Theory*, for study.

In its symbols M is `Q`, N is `R`, P is `X` and alpha is `discount_rate`.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from ._algebraic import Solution


@dataclass(frozen=True)
class Contraction:
    """When iteration 7.29 is certain to converge."""

    threshold: float
    """The right side of 7.27, which the discount rate must exceed."""
    radius: float | None
    """If it does, the bound 7.28: iterates that start within this spectral norm stay within it."""
    factor: float | None
    """If it does, the factor 7.20, by which every step shrinks the distance between iterates."""


def contraction(
    A: ArrayLike, B: ArrayLike, Q: ArrayLike, R: ArrayLike, *, discount_rate: float = 0.0
) -> Contraction:
    """The constants of the convergence theorem for the problem that `care` would be given."""
    problem = _native.riccati.Problem(False, A, B, Q, R, None, None, discount_rate)
    return Contraction(**_native.riccati.contraction(problem))


class Iteration:
    """One of the survey's iterations, a step at a time.

    Make it with `fixed_point` or `newton_kleinman`. Steps check nothing but finiteness, so that
    divergence can be watched; `solve` checks the limit.
    """

    def __init__(self, native: _native.riccati.Iteration, recipe: tuple[Any, ...]) -> None:
        self._native, self._recipe = native, deepcopy(recipe)

    @classmethod
    def _make(cls, maker: str, problem: tuple[Any, ...], *rest: Any) -> Self:
        """Pickles hold these arguments, of which `problem` has those of the native `Problem`."""
        native = getattr(_native.riccati.Iteration, maker)(_native.riccati.Problem(*problem), *rest)
        return cls(native, (maker, problem, *rest))

    def __reduce__(self) -> Any:
        return self._make, self._recipe, self.X

    def __setstate__(self, iterate: Array) -> None:
        self._native.restart(iterate)

    def __repr__(self) -> str:
        name = "fixed_point" if self._recipe[0] == "shifted" else self._recipe[0]
        return f"Iteration.{name}(states={len(self.X)})"

    @classmethod
    def fixed_point(
        cls,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        *,
        discount_rate: float = 0.0,
        start: ArrayLike | None = None,
        shift: float | None = 0.0,
    ) -> Self:
        """Iteration 7.29 from `start`, or from zero, for the problem that `care` would be given.

        As printed, with no `shift`, it needs a large discount. A positive `shift` is added to both
        sides, and the stabilising solution then attracts it at any discount; `None` takes the
        threshold 7.27 as the shift.
        """
        problem = (False, A, B, Q, R, None, None, discount_rate)
        return cls._make("shifted", problem, start, shift)

    @classmethod
    def newton_kleinman(
        cls,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        *,
        discount_rate: float = 0.0,
        gain: ArrayLike | None = None,
    ) -> Self:
        """Policy iteration 6.6 from a stabilising `gain`, or from zero. It is Newton's method.

        The other arguments are those of `care`.

        Raises:
            InputError: `gain` does not stabilise the plant.
        """
        problem = (False, A, B, Q, R, None, None, discount_rate)
        return cls._make("newton_kleinman", problem, gain)

    @property
    def X(self) -> Array:
        """The latest iterate. Those of 7.29 are not symmetric."""
        return self._native.current()

    def step(self) -> float:
        """Take a step, and return its Frobenius norm.

        Raises:
            ConvergenceError: the next iterate is not finite. The present one is kept.
        """
        return self._native.step()

    def predicted_rate(self) -> float:
        """The factor by which the error shrinks per step near the stabilising solution."""
        return self._native.predicted_rate()

    def solve(
        self,
        *,
        tol: float = _native.riccati.USUAL_TOLERANCE,
        max_iterations: int = _native.riccati.USUAL_MAX_ITERATIONS,
    ) -> Solution:
        """Step until the relative residual is at most `tol`, at most `max_iterations` times.

        Raises:
            ConvergenceError: the steps ran out, or led to a root that is not the stabilising one.
        """
        return Solution._adopt(self._native.solve(tol, max_iterations))
