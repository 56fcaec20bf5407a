"""A finite Markov decision process."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array, real
from .._checks import flag
from .._errors import InputError
from .._results import last_iterate
from . import _inputs, _steps
from ._chain import SOLVER, Chain
from ._inputs import Integers, Labels, Matrix
from ._ranks import Part, together
from ._results import AverageSolution, Backup, HorizonSolution, Solution
from ._variants import Variants

Method = Literal[
    "auto", "value_iteration", "q_iteration", "policy_iteration", "modified_policy_iteration"
]


class Model(Variants):
    """A finite Markov decision process. Make one with a `from_` method or a `Builder`.

    Give `rewards` to maximise, `costs` to minimise, or neither if only chances matter. A reward of
    -inf, or a cost of inf, forbids the action. `terminal` lists the states whose value is zero;
    their rows are ignored.
    A row whose sum is within single-precision rounding of one counts as divided by that sum.

    A model never changes. It borrows a large matrix instead of copying it. If that has changed
    since, a call gives the original model's answer or raises `InputError`.
    """

    __slots__ = ("_labels", "_native", "_part", "_q_shape", "_shape", "_size", "_states")

    def __init__(self, native: _native.mdp.Model, labels: Labels, size: int) -> None:
        self._native, self._labels = native, labels
        # The caller's states, and the model's, which may have one more to stand for termination.
        self._states = self._size = size
        self._q_shape: tuple[int, ...] = (-1,)
        # The sizes of a state's coordinates, if it has any.
        self._shape: tuple[int, ...] | None = None
        self._part: Part | None = None

    @classmethod
    def _of(
        cls,
        matrix: Matrix,
        states: Any,
        actions: Any,
        payoffs: _native.mdp.Payoffs,
        terminal: Any,
        ranks: _native.mdp.Ranks | None = None,
    ) -> Model:
        labels, codes = Labels.of(actions)
        states = _inputs.whole("states", states)
        ends = _inputs.terminal_states(terminal, matrix.states)
        try:
            native = _native.mdp.Model(matrix, states, codes, payoffs, ends, ranks)
        except InputError as error:
            raise labels.reword(error) from None
        return cls(native, labels, matrix.states)

    @classmethod
    def from_pairs(
        cls,
        transitions: Any,
        states: ArrayLike,
        actions: ArrayLike,
        *,
        rewards: Any = None,
        costs: Any = None,
        terminal: Any = None,
        comm: Any = None,
    ) -> Model:
        """Row `i` of `transitions`, dense or sparse, is the pair of `states[i]` and `actions[i]`.

        Pairs may come in any order, and actions are any labels that can be sorted. Payoffs are one
        for each pair, or one for each transition, in a matrix of the transitions' shape. A fault
        raises `InputError`, which names the state and the action.

        With an mpi4py communicator `comm`, each rank gives the pairs of its own states, or none,
        with a column for every state. Its states must all come before those of the next rank.
        """
        ranks = None if comm is None else _native.mdp.Ranks(comm)

        def make() -> Model:
            matrix, given = _inputs.matrix(transitions), rewards
            matrix = matrix if ranks is None else _inputs.sparse(matrix)
            if rewards is None and costs is None:
                given = np.zeros(matrix.rows)
            payoffs = _inputs.payoffs(*_inputs.objective(given, costs), matrix)
            model = cls._of(matrix, states, actions, payoffs, terminal, ranks)
            if ranks is not None:
                model._part = Part(comm, ranks, model.own_states, (matrix.states,), model._labels)
            return model

        return together(ranks, make)

    @classmethod
    def from_arrays(
        cls, transitions: Any, *, rewards: Any = None, costs: Any = None, terminal: Any = None
    ) -> Model:
        """`transitions[s, a, next]`, with payoffs indexed `[s]`, `[s, a]` or `[s, a, next]`.

        `transitions` may also list a sparse matrix `[s, next]` for each action, and payoffs are
        then `[s]` or `[s, a]`. A fault raises `InputError`, which names its state and action.
        """
        matrix, n, m = _inputs.by_state_and_action(transitions)
        if rewards is None and costs is None:
            rewards = np.zeros(n)
        name, given = _inputs.objective(rewards, costs)
        values, shapes = real(name, given), [(n,), (n, m), (n, m, n)][: 2 if matrix.pattern else 3]
        if values.shape not in shapes:
            expected = " or ".join(map(str, shapes))
            raise InputError(f"{name} has shape {values.shape}, but must have shape {expected}")
        flat = values.repeat(m) if values.ndim == 1 else values.ravel()
        states, actions = np.divmod(np.arange(n * m), m)
        payoffs = _inputs.flat_payoffs(name, flat, per_transition=values.ndim == 3)
        model = cls._of(matrix, states, actions, payoffs, terminal)
        model._q_shape = (n, m)
        return model

    @classmethod
    def from_gymnasium(cls, env: Any) -> Model:
        """The table `env.unwrapped.P` of a Gymnasium environment such as FrozenLake or Taxi.

        Nothing accrues after a step that terminates. A time limit is no part of the table.
        Raises `InputError` if `env` has no such table.
        """
        table = getattr(getattr(env, "unwrapped", env), "P", None)
        if table is None:
            raise InputError("env has no table of transitions, `P`: use q_learning on it")
        try:
            keys = _keys(table)
            number, end = {key: state for state, key in enumerate(keys)}, len(keys)
            pairs = [(number[key], a, table[key][a]) for key in keys for a in _keys(table[key])]
            steps = [
                (p, end if ended else number[to], reward)
                for *_, outcomes in pairs
                for p, to, reward, ended in outcomes
            ]
            states, actions, rows = zip(*pairs, strict=True)
            probabilities, following, rewards = real("env.P", steps).T.copy()
        except (KeyError, TypeError, ValueError) as error:
            form = "(probability, next state, reward, terminated)"
            raise InputError(f"env.P[state][action] must list {form}: {error!r}") from error
        pattern = (np.cumsum([0, *map(len, rows)]), following.astype(np.int64))
        matrix = Matrix(end + 1, probabilities, pattern)
        payoffs = _inputs.flat_payoffs("rewards", rewards, per_transition=True)
        model = cls._of(matrix, states, actions, payoffs, [end])
        model._states = end
        if all(_keys(table[key]) == _keys(table[keys[0]]) for key in keys):
            model._q_shape = (end, -1)
        return model

    @classmethod
    def from_step(
        cls,
        step: Callable[..., Any],
        *,
        states: int | Sequence[int],
        actions: int | Sequence[int],
        events: int | Sequence[int],
        objective: Literal["maximize", "minimize"],
        time_dependent: bool = False,
        terminal: Any = None,
        comm: Any = None,
    ) -> Model:
        """The model of `step(s, a, w)`, which gives the next state, the payoff and `w`'s chance.

        `s`, `a` and `w` are vectors of whole numbers below the sizes `states`, `actions` and
        `events`. The step is traced: write it with NumPy, and look up tables with `covalue.take`.
        An infinite payoff forbids the action. With `time_dependent` the step also takes the period,
        and the model is for `solve_horizon`. `terminal` is a boolean mask, or lists states.

        Values have the shape `states`. So have policies, with a last axis if an action has several
        coordinates. A fault raises `InputError`, which names the state, the action and the event.

        With an mpi4py communicator `comm`, each rank takes an equal run of the flattened states.
        """
        ranks = None if comm is None else _native.mdp.Ranks(comm)

        def make() -> Model:
            shapes = _steps.sizes(states=states, actions=actions, events=events)
            function = _steps.traced(step, shapes, flag("time_dependent", time_dependent))
            shape, count = shapes[0], math.prod(shapes[0])
            ends = _inputs.terminal_states(_steps.members("terminal", terminal, shape), count)
            native = _native.mdp.Model.from_step(function, shapes, objective, ends, ranks)
            model = cls(native, _steps.Coordinates(shape, shapes[1]), count)
            model._shape, model._q_shape = shape, shape + shapes[1]
            if ranks is not None:
                labels = _steps.Coordinates((len(model.own_states),), shapes[1])
                model._part = Part(comm, ranks, model.own_states, shape, labels)
            return model

        return together(ranks, make)

    def with_payoffs(self, *, rewards: Any = None, costs: Any = None) -> Model:
        """The same transitions, neither copied nor checked again, with a new payoff for each pair.

        The payoffs are laid out as `q_values` are. They may forbid more actions, but must forbid
        those that the old ones did, or this raises `InputError`.
        """
        name, given = _inputs.objective(rewards, costs)
        values, shape = real(name, given), self._q_shape
        if values.ndim != len(shape) or any(
            n not in (-1, m) for n, m in zip(shape, values.shape, strict=True)
        ):
            wanted = "an entry for each pair" if -1 in shape else f"shape {shape}"
            raise InputError(f"{name} has shape {values.shape}, but must have {wanted}")
        try:
            native = self._native.with_payoffs(_inputs.flat_payoffs(name, values.ravel()))
        except InputError as error:
            raise self._labels.reword(error) from None
        model = Model(native, self._labels, self._size)
        model._states, model._shape, model._q_shape = self._states, self._shape, shape
        return model

    @property
    def states(self) -> int:
        """The number of states."""
        return self._states

    @property
    def own_states(self) -> range:
        """The states whose values this rank's solutions hold. With no ranks that is all of them."""
        start, stop = self._native.own_states()
        return range(start, min(stop, self._states))

    def solve(
        self,
        discount: float,
        *,
        tol: float = SOLVER["tol"],
        method: Method = "auto",
        start: ArrayLike | None = None,
        max_sweeps: int = SOLVER["max_sweeps"],
        evaluation_sweeps: int = _native.mdp.USUAL_SWEEPS,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = _native.mdp.USUAL_INTERVAL,
    ) -> Solution:
        """The optimal values, and a policy that earns them.

        Each value is within `tol` of its own size, which is the state's expected sum of absolute
        payoffs, and within `tol` of the largest value.

        A discount of 1 asks for the total until termination, over the policies that terminate;
        a state that has none gets an infinite cost.
        `start` is a guess at the values. `evaluation_sweeps` is for modified policy iteration.
        Any `method` but the default needs a discount below 1. `max_sweeps` caps the Bellman sweeps.
        `checkpoint` is a folder in which to save the values every `checkpoint_every` seconds. If it
        holds some already, from any number of ranks, the solve goes on from those.

        Raises `ConvergenceError` if the tolerance is not met, and with no discount may raise
        `NoSolutionError`, whose cause is "cannot_terminate", "unbounded" or "balanced_cycle".
        """

        def solve() -> Solution:
            guess = None if start is None else self._padded("start", start)
            with last_iterate(self._solution):
                found = self._native.solve(
                    discount,
                    {"tol": tol, "max_sweeps": max_sweeps},
                    method,
                    evaluation_sweeps,
                    guess,
                    {"folder": checkpoint, "every": checkpoint_every},
                )
            return self._solution(found)

        return self._together(solve)

    def solve_average(
        self,
        *,
        tol: float = SOLVER["tol"],
        start: ArrayLike | None = None,
        max_sweeps: int = SOLVER["max_sweeps"],
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = _native.mdp.USUAL_INTERVAL,
    ) -> AverageSolution:
        """The best long-run payoff per step, to a relative error of `tol`.

        `start` is a guess at the bias, such as that of a similar model. Checkpoints are as in
        `solve`.

        Raises `NoSolutionError`, with the cause "gain_differs", if it depends on the first state,
        and `ConvergenceError` if `max_sweeps` Bellman sweeps do not meet the tolerance.
        """

        def solve() -> AverageSolution:
            guess = None if start is None else self._padded("start", start)
            with last_iterate(self._last):
                found = self._native.solve_average(
                    {"tol": tol, "max_sweeps": max_sweeps},
                    guess,
                    {"folder": checkpoint, "every": checkpoint_every},
                )
            return self._average(found)

        return self._together(solve)

    def solve_horizon(
        self, periods: int, discount: float = 1.0, *, final_values: ArrayLike | None = None
    ) -> HorizonSolution:
        """Solves `periods` periods, after which the process stops with `final_values`, or zero.

        The discount may be above 1. Raises `InputError` if the tables would not fit in memory.
        """

        def solve() -> HorizonSolution:
            last = None if final_values is None else self._padded("final_values", final_values)
            found = self._native.solve_horizon(periods, discount, last)
            values, policy = self._for_caller(found["values"], found["policy"])
            return HorizonSolution(values, policy, found["error_bound"])._of(self._part)

        return self._together(solve)

    def backup(self, values: ArrayLike, discount: float, *, states: range | None = None) -> Backup:
        """The Bellman operator (2.19) applied to `values`, in every state or in a range of them."""
        is_range = isinstance(states, range) and states.step == 1
        if states is not None and not (
            is_range and 0 <= states.start <= states.stop <= self._states
        ):
            raise InputError(f"states is {states!r}, but must be a part of range({self._states})")
        part = None if states is None else (states.start, states.stop)
        found = self._native.backup(self._padded("values", values), discount, part)
        return Backup(*self._for_caller(found["values"], found["policy"]), found["error_bound"])

    def q_values(self, values: ArrayLike, discount: float) -> Array:
        """The Q-values (2.16) given `values`: one for each pair as listed, or else `[s, a]`."""
        q = self._native.q_values(self._padded("values", values), discount)
        return q.reshape(self._q_shape)

    def chain(self, policy: ArrayLike) -> Chain:
        """The chain under `policy`. A Gymnasium model's has a last state, for termination.

        Raises `InputError` if a state does not allow its action.
        """
        try:
            return Chain._wrap(self._native.chain(self._encoded(policy)), self._shape)
        except InputError as error:
            raise self._labels.reword(error) from None

    def __getstate__(self) -> tuple[Any, ...]:
        return (
            self._native.save(),
            self._labels,
            self._q_shape,
            self._size,
            self._states,
            self._shape,
        )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, self._labels, self._q_shape, self._size, self._states, *shape = state
        self._shape, self._part = shape[0] if shape else None, None
        self._native = _native.mdp.Model.load(saved)

    def __repr__(self) -> str:
        return f"Model(states={self._states})"

    def _padded(self, name: str, values: Any) -> Any:
        if self._part is not None and name != "policy":
            return self._part.cut(name, values)
        if self._size == self._states:
            return _steps.flat(name, values, self._shape)
        if (shape := real(name, values).shape) != (self._states,):
            raise InputError(f"{name} has shape {shape}, but must have length {self._states}")
        return np.append(values, 0)

    def _shaped(self, values: Array) -> Array:
        return _steps.shaped(values, self._shape)

    def _encoded(self, policy: Any) -> Integers:
        return np.asarray(self._padded("policy", self._labels.encode(policy)))

    def _for_caller(self, values: Array, policy: Integers) -> tuple[Array, NDArray[Any]]:
        if self._part is not None:
            return values, self._part.labels.decode(policy)
        if self._size != self._states:
            values, policy = values[..., : self._states], policy[..., : self._states]
        return self._shaped(values), self._labels.decode(policy)


def _keys(table: Any) -> list[Any]:
    return sorted(table) if hasattr(table, "keys") else list(range(len(table)))
