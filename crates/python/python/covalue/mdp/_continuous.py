"""Processes in continuous time, which jump at given rates and earn payoffs per unit of time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._results import Result, last_iterate
from . import _inputs
from ._chain import SOLVER, Chain
from ._inputs import Labels, Matrix
from ._model import Model
from ._results import AverageSolution, Solution


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousChain(Result):
    """A Markov chain in continuous time. Make one with `from_rates` or `ContinuousModel.chain`.

    `ticks` is the chain as it is seen at the ticks of a Poisson clock of this `rate`. It has the
    same classes, stationary distributions and chances of reaching a goal.
    """

    ticks: Chain
    rate: float

    @classmethod
    def from_rates(
        cls, rates: Any, *, rewards: Any = None, costs: Any = None, terminal: Any = None
    ) -> ContinuousChain:
        """From a square matrix of rates, or a generator. See `ContinuousModel.from_pairs`."""
        matrix = _inputs.matrix(rates)
        states, policy = np.arange(matrix.states), np.zeros(matrix.states, np.int64)
        return ContinuousModel._of(matrix, states, policy, rewards, costs, terminal).chain(policy)

    def evaluate(
        self,
        discount_rate: float,
        *,
        tol: float = SOLVER["tol"],
        max_sweeps: int = SOLVER["max_sweeps"],
    ) -> Solution:
        """The discounted total of payoffs from each state, as by `ContinuousModel.solve`."""
        with last_iterate(self.ticks._solution):
            found = _native.mdp.evaluate_in_time(
                self.ticks._native, self.rate, discount_rate, {"tol": tol, "max_sweeps": max_sweeps}
            )
        return self.ticks._solution(found)

    def stationary(self, start: ArrayLike | None = None) -> Array:
        """The long-run share of time in each state, as by `Chain.stationary`."""
        return self.ticks.stationary(start)

    def advance(self, start: ArrayLike, time: float) -> Array:
        """The distribution after some `time`, from a first state or its distribution."""
        native, start = self.ticks._native, self.ticks._start(start)
        return _native.mdp.advance_in_time(native, self.rate, start, time)


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousModel(Result):
    """A decision process in continuous time. Make one with a `from_` method.

    `ticks` is the model as it is seen at the ticks of a Poisson clock of this `rate`, with the
    payoffs of a tick. It has the same chances of reaching a goal.
    """

    ticks: Model
    rate: float

    @classmethod
    def _of(
        cls, rates: Matrix, states: Any, actions: Any, rewards: Any, costs: Any, terminal: Any
    ) -> ContinuousModel:
        (labels, codes), states = Labels.of(actions), _inputs.whole("states", states)
        if rewards is None and costs is None:
            rewards = np.zeros(len(states))
        payoffs = _inputs.payoffs(*_inputs.objective(rewards, costs), rates)
        ends = _inputs.terminal_states(terminal, rates.states)
        try:
            native, rate = _native.mdp.uniformized(rates, states, codes, payoffs, ends)
        except InputError as error:
            raise labels.reword(error) from None
        return cls(Model(native, labels, rates.states), rate)

    @classmethod
    def from_pairs(
        cls,
        rates: Any,
        states: ArrayLike,
        actions: ArrayLike,
        *,
        rewards: Any = None,
        costs: Any = None,
        terminal: Any = None,
    ) -> ContinuousModel:
        """As `Model.from_pairs`, with the rate of each jump, and a payoff per unit of time.

        A pair's entry for its own state is ignored, but if it is negative it must be minus the sum
        of the others, as in a generator. A fault raises `InputError`.
        """
        return cls._of(_inputs.matrix(rates), states, actions, rewards, costs, terminal)

    @classmethod
    def from_arrays(
        cls, rates: Any, *, rewards: Any = None, costs: Any = None, terminal: Any = None
    ) -> ContinuousModel:
        """As `from_pairs`, from `rates[s, a, next]`, with payoffs indexed `[s]` or `[s, a]`."""
        matrix, n, m = _inputs.by_state_and_action(rates)

        def flat(name: str, given: Any) -> Array | None:
            if given is None:
                return None
            if (table := real(name, given)).shape not in ((n,), (n, m)):
                raise InputError(
                    f"{name} has shape {table.shape}, but must have {(n,)} or {(n, m)}"
                )
            return table.repeat(m) if table.ndim == 1 else table.ravel()

        states, actions = np.divmod(np.arange(n * m), m)
        payoffs = flat("rewards", rewards), flat("costs", costs)
        model = cls._of(matrix, states, actions, *payoffs, terminal)
        model.ticks._q_shape = (n, m)
        return model

    def solve(
        self,
        discount_rate: float,
        *,
        tol: float = SOLVER["tol"],
        max_sweeps: int = SOLVER["max_sweeps"],
    ) -> Solution:
        """The best total of payoffs, discounted by exp(-discount_rate * time).

        A rate of 0 asks for the total until termination. Errors are as in `Model.solve`.
        """
        with last_iterate(self.ticks._solution):
            found = _native.mdp.solve_in_time(
                self.ticks._native, self.rate, discount_rate, {"tol": tol, "max_sweeps": max_sweeps}
            )
        return self.ticks._solution(found)

    def solve_average(
        self, *, tol: float = SOLVER["tol"], max_sweeps: int = SOLVER["max_sweeps"]
    ) -> AverageSolution:
        """The best long-run payoff per unit of time, as by `Model.solve_average`."""
        with last_iterate(self.ticks._last):
            found = _native.mdp.average_in_time(
                self.ticks._native, self.rate, {"tol": tol, "max_sweeps": max_sweeps}
            )
        return self.ticks._average(found)

    def chain(self, policy: ArrayLike) -> ContinuousChain:
        """The chain under `policy`. Raises `InputError` if a state does not allow its action."""
        return ContinuousChain(self.ticks.chain(policy), self.rate)
