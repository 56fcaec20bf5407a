"""Learning from trials, when the chain is unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array
from .._checks import expect
from .._errors import InputError
from .._results import Result, last_iterate
from . import _inputs
from ._approximators import Approximator, ValueFunction, native_space, rows
from ._inputs import Integers
from ._model import Model
from ._results import Solution

_LAM, _Q_LEARNING = _native.mdp.TEMPORAL_DIFFERENCE["lam"], _native.mdp.Q_LEARNING


class _Gymnasium:
    """An environment with discrete spaces, as the native module calls it."""

    def __init__(self, env: Any) -> None:
        try:
            seen, taken = env.observation_space, env.action_space
            self.states, self._first = int(seen.n), int(seen.start)
            self.actions = list(range(int(taken.start), int(taken.start + taken.n)))
        except (AttributeError, TypeError) as error:
            expected = "a Model, or a Gymnasium environment with Discrete spaces"
            raise InputError(f"env must be {expected}") from error
        self._env, self._seeded = env, False

    def reset(self, seed: int) -> int:
        state, _ = self._env.reset(seed=None if self._seeded else seed)
        self._seeded = True
        return int(state) - self._first

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        state, reward, terminated, truncated, _ = self._env.step(action)
        return int(state) - self._first, float(reward), bool(terminated), bool(truncated)


def _source(env: Any, episode_length: int) -> tuple[_native.mdp.Model, int] | _Gymnasium:
    return (env._native, episode_length) if isinstance(env, Model) else _Gymnasium(env)


@dataclass(frozen=True, eq=False, repr=False)
class Experience(Result):
    """Steps of a chain, in the order seen. States are numbers from zero, scalars or vectors.

    A step continues an episode if it starts where the one before ended. `terminated` marks the
    steps after which nothing more accrues.
    """

    states: ArrayLike
    payoffs: ArrayLike
    next_states: ArrayLike
    terminated: ArrayLike | None = None

    @classmethod
    def collect(
        cls,
        env: Any,
        policy: ArrayLike,
        steps: int,
        *,
        episode_length: int = _native.mdp.USUAL_EPISODE_LENGTH,
        seed: int = 0,
    ) -> Experience:
        """Follows `policy`, an action for each state, for `steps` steps.

        `env` and `episode_length` are as in `q_learning`. An unknown action raises `InputError`.
        """
        codes = env._encoded(policy) if isinstance(env, Model) else _inputs.whole("policy", policy)
        seen = _native.mdp.collect(_source(env, episode_length), codes, steps, seed)
        states = seen["states"][:, 0].astype(np.int64)
        following = seen["next_states"][:, 0].astype(np.int64)
        if isinstance(env, Model):
            # A model from Gymnasium has an extra state for termination, which stays hidden.
            following = np.where(following < env.states, following, states)
        return cls(states, seen["payoffs"], following, seen["terminated"])


@dataclass(frozen=True, eq=False, repr=False)
class Table(Result):
    """Each state's learned value. It is zero, and unknown, where there are no `visits`."""

    values: Array
    visits: Integers


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Result):
    """Each state's best Q-value among the actions tried, and the action that has it.

    The other arrays have an entry for each pair. There is no bound: `visits` shows how much each
    estimate rests on.
    """

    values: Array
    policy: NDArray[Any]
    states: Integers
    actions: NDArray[Any]
    q_values: Array
    visits: Integers


def _learn(
    seen: Experience,
    discount: float,
    space: int | Approximator,
    settings: _native.mdp.TemporalSettings,
) -> Table | ValueFunction:
    ends: list[Any] = [expect("experience", seen, Experience).states, seen.next_states]
    state: tuple[int, ...] = ()
    if isinstance(space, Approximator) or not all(map(_inputs.is_whole_vector, ends)):
        (ends[0], state), (ends[1], _) = rows("states", ends[0]), rows("next_states", ends[1])
    states, following = ends
    ended = np.zeros(len(states), bool) if seen.terminated is None else seen.terminated
    steps: _native.mdp.Experience = {
        "states": states,
        "payoffs": seen.payoffs,
        "next_states": following,
        "terminated": _inputs.flags("terminated", ended),
    }
    if isinstance(space, Approximator):
        approximator = native_space(space, states, state)
        return ValueFunction(
            _native.mdp.learn_function(steps, discount, approximator, settings), state
        )
    with last_iterate(lambda last: Solution(**last)):
        return Table(**_native.mdp.learn_table(steps, discount, space, settings))


@overload
def lstd(experience: Experience, discount: float, space: int, *, lam: float = ...) -> Table: ...
@overload
def lstd(
    experience: Experience, discount: float, space: Approximator, *, lam: float = ...
) -> ValueFunction: ...
def lstd(experience: Experience, discount: float, space: Any, *, lam: float = _LAM) -> Any:
    """A chain's values by LSTD(λ), which solves the temporal-difference equations exactly.

    `space` is the number of states, for a table, or an approximator. `lam` is from 0, which trusts
    the next state's value, to 1, which waits for the payoffs.

    Raises `InputError` if a state is outside the table, or if `discount` is 1 and no step ends.
    """
    return _learn(experience, discount, space, {"lam": lam})


@overload
def td(
    experience: Experience, discount: float, space: int, *, lam: float = ..., passes: int = ...
) -> Table: ...
@overload
def td(
    experience: Experience,
    discount: float,
    space: Approximator,
    *,
    lam: float = ...,
    passes: int = ...,
) -> ValueFunction: ...
def td(
    experience: Experience,
    discount: float,
    space: Any,
    *,
    lam: float = _LAM,
    passes: int = _native.mdp.USUAL_PASSES,
) -> Any:
    """As `lstd`, by TD(λ): an update after each step, over `passes` replays of the experience."""
    settings: _native.mdp.IncrementalSettings = {"lam": lam, "passes": passes}
    return _learn(experience, discount, space, settings)


def q_learning(
    env: Any,
    discount: float,
    *,
    steps: int = _Q_LEARNING["steps"],
    exploration: float = _Q_LEARNING["exploration"],
    episode_length: int = _native.mdp.USUAL_EPISODE_LENGTH,
    seed: int = _Q_LEARNING["seed"],
) -> Learned:
    """Learns Q-values by acting, at random with the chance `exploration`.

    `env` is a Gymnasium environment with discrete spaces, or a `Model`, whose episodes start in a
    random state and last at most `episode_length` steps. All `steps` are taken.

    Raises `InputError` if `env` gives a state outside its space, or a payoff that is not finite.
    """
    settings: _native.mdp.QLearningSettings = {
        "steps": steps,
        "exploration": exploration,
        "seed": seed,
    }
    found = _native.mdp.q_learning(_source(env, episode_length), discount, settings)
    if isinstance(env, Model):
        found["values"], found["policy"] = env._for_caller(found["values"], found["policy"])
        found["actions"] = env._labels.decode(found["actions"])
    return Learned(**found)
