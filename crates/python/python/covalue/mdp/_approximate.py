"""Large and continuous state spaces, known through a simulator.

A simulator is a function `step(x, a, rng)`, or `step(x, rng)` for a chain without actions. It takes
one step from each of a batch of states, and returns `(next, payoffs)` or `(next, payoffs,
terminated)`. States and actions are scalars or vectors, as the caller gave them, along a first axis
for the batch. All randomness must come from the NumPy generator `rng`: actions are compared by
replaying it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._results import Result, last_iterate
from .._trace import check_signature
from ._approximators import Approximator, Policy, ValueFunction, native_space, rows
from ._simulator import Step, adapted, chain

_MONTE_CARLO = _native.mdp.MONTE_CARLO
_RESIDUAL_FIT = _native.mdp.RESIDUAL_FIT
_FITTED = _native.mdp.FITTED_ITERATION


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """The mean discounted payoff from each state. `values ± margins` is its confidence interval.

    A margin is Student's, widened for skewness, for a long tail and for what the cut left out. It
    is infinite if the chain is random, no two paths' totals differ, and no `spread` was given.
    """

    values: Array
    standard_errors: Array
    margins: Array


@dataclass(frozen=True, eq=False, repr=False)
class ResidualFit(Result):
    """A value function, and its largest sampled residual."""

    value: ValueFunction
    residual: float


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Result):
    """What fitted iteration found. Nothing bounds how far it is from optimal.

    `earned` is the policy's simulated return, averaged over the states. `action_errors` is the
    standard error of its action at each of them: how far that moves when all noise is drawn afresh.
    It leaves out the approximator's own error.
    """

    value: ValueFunction
    policy: Policy
    earned: float
    iterations: int
    action_errors: Array | None = None


def monte_carlo(
    step: Step,
    states: ArrayLike,
    discount: float,
    *,
    policy: Callable[[Array], Any] | None = None,
    paths: int = _MONTE_CARLO["paths"],
    confidence: float = _MONTE_CARLO["confidence"],
    cutoff: float = _MONTE_CARLO["cutoff"],
    spread: float | None = None,
    max_steps: int = _MONTE_CARLO["max_steps"],
    seed: int = _MONTE_CARLO["seed"],
) -> Estimate:
    """Estimates the value of each of `states` from simulated paths (2.10).

    `step` is `step(x, policy(x), rng)` with a policy, and `step(x, rng)` without. Paths are cut
    once the discount has fallen to `cutoff` and their discounted payoffs have faded with it; with a
    discount of 1 they must terminate.
    `paths` start from each state, and `confidence` is the chance that an interval holds the value.
    `spread` is the most that a path's total can differ from the value, if you know it. The
    intervals then allow for outcomes too rare to have been seen.

    Raises `ConvergenceError` if a path outlasts `max_steps`, and `InputError` if a step is not
    finite.
    """
    points, state = rows("states", states)
    settings: _native.mdp.MonteCarloSettings = {
        "paths": paths,
        "confidence": confidence,
        "cutoff": cutoff,
        "spread": spread,
        "max_steps": max_steps,
        "seed": seed,
    }
    simulator = chain(step, state, policy)
    return Estimate(**_native.mdp.monte_carlo(simulator, points, discount, settings))


def fit_residual(
    step: Step,
    states: ArrayLike,
    discount: float,
    *,
    policy: Callable[[Array], Any] | None = None,
    approximator: Approximator | None = None,
    norm: Literal["least_squares", "minimax"] = _RESIDUAL_FIT["norm"],
    ridge: float = _RESIDUAL_FIT["ridge"],
    draws: int = _RESIDUAL_FIT["draws"],
    seed: int = _RESIDUAL_FIT["seed"],
) -> ResidualFit:
    """The function whose residual in u = f + αΦu is least at `states` (2.7 to 2.9).

    `step` and `policy` are as in `monte_carlo`. `draws` steps from each state stand for Φ.
    `approximator` is the space, `Kernel()` by default, `norm` measures the residual, and `ridge`
    is the penalty on the squared weights.

    Raises `InputError` if a step is not finite, and `ConvergenceError` if a minimax fit stalls.
    """
    points, state = rows("states", states)
    settings: _native.mdp.ResidualSettings = {
        "norm": norm,
        "ridge": ridge,
        "draws": draws,
        "seed": seed,
    }
    simulator, space = chain(step, state, policy), native_space(approximator, points, state)
    value, residual = _native.mdp.fit_residual(simulator, points, discount, space, settings)
    return ResidualFit(ValueFunction(value, state), residual)


def fitted_iteration(
    step: Step,
    states: ArrayLike,
    discount: float,
    *,
    objective: Literal["maximize", "minimize"],
    actions: ArrayLike | None = None,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    approximator: Approximator | None = None,
    method: Literal["policy_iteration", "value_iteration", "gradient"] = _FITTED["method"],
    draws: int = _FITTED["draws"],
    tol: float = _FITTED["tol"],
    max_iterations: int | None = None,
    seed: int = _FITTED["seed"],
) -> Fitted:
    """Finds a policy for `step(x, a, rng)` by iterating at `states`, with a fit in between.

    `states` should cover where good policies go. Give either a list of `actions`, or the `bounds`
    `(low, high)` of a continuous one, which may be infinite. Continuous actions improve by gradient
    steps with a line search (2.23, 2.24); the method "gradient" takes one for each sweep (2.25).

    Policy iteration, the sturdiest, evaluates by simulation, and stops when three policies in a row
    earn no more than `tol` above the best. The others stop when the values are within `tol` of
    their limit, and raise `ConvergenceError` if simulation contradicts them. Any method raises it
    after `max_iterations`: by default 100 for policy iteration, and 5,000 otherwise.

    `objective` says whether payoffs are rewards or costs. `approximator` is the space of the values
    and the policy, `Kernel()` by default. `draws` steps from each state stand for an expectation;
    if their noise leaves a continuous action in doubt, the last steps take eight times as many.
    """
    points, state = rows("states", states)
    if (actions is None) == (bounds is None):
        raise InputError("give either a list of actions, or the bounds of a continuous action")
    if bounds is not None:
        try:
            low, high = bounds
            actions = np.broadcast_arrays(real("bounds", low), real("bounds", high))
        except (TypeError, ValueError) as error:
            raise InputError(f"bounds must be (low, high): {error}") from error
    choices, action = rows("actions", actions)

    def fitted(found: _native.mdp.FittedFields) -> Fitted:
        functions = ValueFunction(found["value"], state), Policy(found["policy"], state, action)
        errors = found["action_errors"].reshape(-1, *action)
        return Fitted(*functions, found["earned"], found["iterations"], errors)

    check_signature(step, "step", 3)
    simulator = adapted(step, state, lambda _, a: (a.reshape(-1, *action),))
    space = native_space(approximator, points, state)
    given: _native.mdp.Actions = {"rows": choices, "continuous": bounds is not None}
    settings: _native.mdp.FittedSettings = {
        "method": method,
        "draws": draws,
        "tol": tol,
        "max_iterations": max_iterations,
        "seed": seed,
    }
    with last_iterate(fitted):
        return fitted(
            _native.mdp.fitted_iteration(
                simulator, points, discount, objective, given, space, settings
            )
        )
