"""A finite Markov chain with payoffs."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._results import last_iterate
from . import _inputs, _steps
from ._results import LinearFit, Solution


class Chain:
    """A Markov chain, from a square matrix that is dense or sparse, or from `Model.chain`.

    Payoffs are given for each state or for each transition, and are zero if neither `rewards` nor
    `costs` is given. The states in `terminal` have the value zero. A row that is no distribution
    raises `InputError`.
    """

    # The sizes of a state's coordinates, in the chain of a step.
    _shape: tuple[int, ...] | None = None

    def __init__(
        self, transitions: Any, *, rewards: Any = None, costs: Any = None, terminal: Any = None
    ) -> None:
        matrix = _inputs.matrix(transitions)
        if rewards is None and costs is None:
            rewards = np.zeros(matrix.states)
        payoffs = _inputs.payoffs(*_inputs.objective(rewards, costs), matrix)
        ends = _inputs.terminal_states(terminal, matrix.states)
        self._native = _native.mdp.Chain(matrix, payoffs, ends)

    @classmethod
    def _wrap(cls, native: Any, shape: tuple[int, ...] | None = None) -> "Chain":
        chain = cls.__new__(cls)
        chain._native, chain._shape = native, shape
        return chain

    def _shaped(self, values: Array) -> Array:
        return _steps.shaped(values, self._shape)

    def __getstate__(self) -> Any:
        saved = bytes(self._native.save())
        return saved if self._shape is None else (saved, self._shape)

    def __setstate__(self, saved: Any) -> None:
        if isinstance(saved, tuple):
            saved, self._shape = saved
        self._native = _native.mdp.Chain.load(saved)

    def __repr__(self) -> str:
        return f"Chain(states={self.payoffs.size})"

    @property
    def payoffs(self) -> Array:
        """Each state's expected payoff."""
        return self._shaped(self._native.payoffs())

    @property
    def transitions(self) -> Any:
        """The matrix, as a `scipy.sparse.csr_array`. A terminal state's row is empty."""
        from scipy.sparse import csr_array

        parts = self._native.transitions()
        return csr_array(parts, shape=(len(parts[2]) - 1,) * 2)

    def expectation(self, values: ArrayLike) -> Array:
        """The expectation of `values` one step on from each state: the operator Φ of 2.1."""
        return self._shaped(self._native.expectation(_steps.flat("values", values, self._shape)))

    def evaluate(self, discount: float, *, tol: float = 1e-6) -> Solution:
        """The discounted sum of payoffs from each state (2.5), as by `Model.solve`."""

        def solution(found: Any) -> Solution:
            return Solution(self._shaped(found[0]), self._shaped(found[1]), *found[2:])

        with last_iterate(solution):
            return solution(self._native.evaluate(discount, tol))

    def series(self, discount: float, terms: int) -> Array:
        """The first `terms` terms of that sum (2.6)."""
        return self._shaped(self._native.series(discount, terms))

    def stationary(self) -> Array:
        """The distribution that a step leaves unchanged.

        Raises `NoSolutionError`, with the cause "several_classes", if there is more than one,
        and `ConvergenceError` if the chain is both too large to factor and too slow to mix.
        """
        return self._shaped(self._native.stationary())

    def fit(
        self,
        features: ArrayLike,
        discount: float,
        *,
        norm: Literal["least_squares", "minimax"] = "least_squares",
        ridge: float = 0.0,
    ) -> LinearFit:
        """The combination of `features`, a row for each state, of least residual (2.9).

        `norm` measures the residual, and `ridge` is the penalty on the squared weights. Raises
        `InputError` unless `discount` is below 1.
        """
        return LinearFit(*self._native.fit(features, discount, str(norm), ridge))
