"""A finite Markov chain with payoffs."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._results import last_iterate
from . import _inputs, _steps
from ._inputs import Integers
from ._results import Class, LinearFit, Solution

SOLVER: _native.mdp.SolverSettings = _native.mdp.SOLVER
_RESIDUAL_FIT = _native.mdp.RESIDUAL_FIT


class Chain:
    """A Markov chain, from a square matrix that is dense or sparse, or from `Model.chain`.

    Payoffs are given for each state or for each transition, and are zero if neither `rewards` nor
    `costs` is given. The states in `terminal` have the value zero. A row that is no distribution
    raises `InputError`.
    """

    # The sizes of a state's coordinates, if it has any.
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
    def _wrap(cls, native: _native.mdp.Chain, shape: tuple[int, ...] | None = None) -> Chain:
        chain = cls.__new__(cls)
        chain._native, chain._shape = native, shape
        return chain

    def __getstate__(self) -> Any:
        saved = self._native.save()
        return saved if self._shape is None else (saved, self._shape)

    def __setstate__(self, state: Any) -> None:
        saved, self._shape = state if isinstance(state, tuple) else (state, None)
        self._native = _native.mdp.Chain.load(saved)

    def __repr__(self) -> str:
        return f"Chain(states={self.states})"

    @property
    def states(self) -> int:
        """The number of states."""
        return self._native.states()

    @property
    def payoffs(self) -> Array:
        """Each state's expected payoff."""
        return self._shaped(self._native.payoffs())

    @property
    def transitions(self) -> Any:
        """The matrix, as a `scipy.sparse.csr_array`. A terminal state's row is empty."""
        from scipy.sparse import csr_array

        return csr_array(self._native.transitions(), shape=(self.states, self.states))

    def expectation(self, values: ArrayLike) -> Array:
        """The expectation of `values` one step on from each state: the operator Φ of 2.1."""
        return self._shaped(self._native.expectation(_steps.flat("values", values, self._shape)))

    def evaluate(self, discount: float, *, tol: float = SOLVER["tol"]) -> Solution:
        """The discounted sum of payoffs from each state (2.5), as by `Model.solve`."""
        with last_iterate(self._solution):
            return self._solution(self._native.evaluate(discount, {"tol": tol}))

    def series(self, discount: float, terms: int) -> Array:
        """The first `terms` terms of that sum (2.6)."""
        return self._shaped(self._native.series(discount, terms))

    def reach(self, goal: Any, *, avoid: Any = (), tol: float = SOLVER["tol"]) -> Solution:
        """Each state's chance of getting to `goal` before `avoid`, as by `Model.reach`."""
        goal = _inputs.chosen_states("goal", _steps.members("goal", goal, self._shape), self.states)
        avoid = _inputs.chosen_states(
            "avoid", _steps.members("avoid", avoid, self._shape), self.states
        )
        with last_iterate(self._solution):
            return self._solution(self._native.reach(goal, avoid, {"tol": tol}))

    def classes(self) -> list[Class]:
        """The communicating classes, in the order of their first states."""
        return [Class(**found) for found in self._native.classes()]

    def stationary(self, start: ArrayLike | None = None) -> Array:
        """The long-run share of time in each state, which a step leaves unchanged.

        `start` is the first state, or its distribution. Without it, a chain that has several
        recurrent classes raises `NoSolutionError`, with the cause "several_classes". Raises
        `ConvergenceError` if the chain is both too large to factor and too slow to mix.
        """
        start = None if start is None else self._start(start)
        return self._shaped(self._native.stationary(start))

    def stationary_distributions(self) -> Array:
        """The stationary distribution of each recurrent class, in a row for each."""
        return self._shaped(self._native.stationary_distributions())

    def visits(self, start: ArrayLike, discount: float = 1.0) -> Array:
        """The expected discounted visits to each state, from a first state or its distribution.

        With no discount, raises `NoSolutionError` unless the chain is sure to terminate.
        """
        return self._shaped(self._native.visits(self._start(start), discount))

    def advance(self, start: ArrayLike, steps: int = 1) -> Array:
        """The distribution after `steps` steps, from a first state or its distribution."""
        return self._shaped(self._native.advance(self._start(start), steps))

    def sample(self, start: ArrayLike, steps: int, *, seed: int = 0) -> Integers:
        """A path from the state `start`, or one from each of a list, which `draw` can make.

        A path lists its start and `steps` more states. A terminal state stays where it is.
        States that have several coordinates are given and listed by those, along a last axis.
        """
        first = _steps.numbered("start", start, self._shape)
        paths = self._native.sample(_inputs.whole("start", first), steps, seed)
        paths = paths.reshape(-1, steps + 1) if np.ndim(first) else paths
        return _steps.located(paths, self._shape)

    def draw(self, distribution: ArrayLike, paths: int, *, seed: int = 0) -> Integers:
        """`paths` states, drawn from `distribution`, for `sample` to start from."""
        chances = _inputs.distribution("distribution", distribution, self.states)
        return _steps.located(self._native.draw(chances, paths, seed), self._shape)

    def _start(self, start: ArrayLike) -> Array:
        return _steps.distribution("start", start, self._shape, self.states)

    def _shaped(self, values: Array) -> Array:
        return _steps.shaped(values, self._shape)

    def _solution(self, found: _native.mdp.SolutionFields) -> Solution:
        for name in ("values", "policy"):
            found[name] = _steps.shaped(found[name], self._shape)
        return Solution(**found)

    def fit(
        self,
        features: ArrayLike,
        discount: float,
        *,
        norm: Literal["least_squares", "minimax"] = _RESIDUAL_FIT["norm"],
        ridge: float = _RESIDUAL_FIT["ridge"],
    ) -> LinearFit:
        """The combination of `features`, a row for each state, of least residual (2.9).

        `norm` measures the residual, and `ridge` is the penalty on the squared weights. Raises
        `InputError` unless `discount` is below 1.
        """
        return LinearFit(**self._native.fit(features, discount, {"norm": norm, "ridge": ridge}))
