"""What the methods on finite models return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from .._arrays import Array
from .._plots import Quantity, over_states
from .._results import Result
from ._ranks import Shared

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Shared):
    """Optimal values and an action for each state, after `sweeps` Bellman sweeps.

    The optimal values, and those that `policy` earns, are within `error_bound` of `values`,
    rounding included.
    """

    values: Array
    policy: NDArray[Any]
    error_bound: float
    sweeps: int

    def plot(self) -> Figure:
        """Draws the values and the policy. Axes past the second are cut at their middle."""
        shown = [Quantity("value", self.values), Quantity("action", self.policy, is_held=True)]
        return over_states(shown)


@dataclass(frozen=True, eq=False, repr=False)
class AverageSolution(Shared):
    """The best long-run payoff per step, and a policy that earns it, both within `error_bound`.

    `bias` holds the relative values, with zero in state 0.
    """

    gain: float
    bias: Array
    policy: NDArray[Any]
    error_bound: float
    sweeps: int

    def plot(self) -> Figure:
        """Draws the bias and the policy. Axes past the second are cut at their middle."""
        shown = [Quantity("bias", self.bias), Quantity("action", self.policy, is_held=True)]
        return over_states(shown)


@dataclass(frozen=True, eq=False, repr=False)
class HorizonSolution(Shared):
    """`values[t, s]` and `policy[t, s]` for each period `t`. `values` has a last row for the end.

    `error_bound` is all rounding.
    """

    _state_axis = 1

    values: Array
    policy: NDArray[Any]
    error_bound: float

    def plot(self) -> Figure:
        """Draws the values and the policy. Axes past the second are cut at their middle."""
        shown = [Quantity("value", self.values[:-1]), Quantity("action", self.policy, is_held=True)]
        return over_states(shown, "period")


@dataclass(frozen=True, eq=False, repr=False)
class Backup(Result):
    """Each state's best Q-value, and the first action that attains it.

    The optimal values are within `error_bound` of `values`. It is infinite with no discount, and
    for a part of the states.
    """

    values: Array
    policy: NDArray[Any]
    error_bound: float


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(Result):
    """`values = features @ weights`, which are within `error_bound` of the chain's true values."""

    weights: Array
    values: Array
    error_bound: float


@dataclass(frozen=True, eq=False, repr=False)
class Class(Result):
    """A largest set of `states` that all lead to each other. It is `recurrent` if never left.

    `period` is the greatest common divisor of the times of return, or 0 if there is none. `phases`
    holds each state's cyclic class: a step within the class leads from one to the next.
    """

    states: NDArray[Any]
    recurrent: bool
    period: int
    phases: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class LogitDerivatives(Result):
    """The derivatives of a `LogitSolution`'s arrays, with a last axis for the parameters."""

    values: Array
    probabilities: Array
    log_probabilities: Array


@dataclass(frozen=True, eq=False, repr=False)
class LogitSolution(Result):
    """Values within `error_bound`, and the chance of each action, laid out as `q_values` are."""

    values: Array
    probabilities: Array
    log_probabilities: Array
    error_bound: float
    iterations: int
    derivatives: LogitDerivatives | None


@dataclass(frozen=True, eq=False, repr=False)
class Constrained(Result):
    """A randomised policy, with its `value` and what it has `used` of each limit.

    `probabilities` are laid out as `q_values` are. The best value improves by a limit's multiplier
    for each unit that it is raised. No policy within the limits beats `value` by `error_bound`.
    """

    value: float
    probabilities: Array
    used: Array
    multipliers: Array
    error_bound: float
    iterations: int
