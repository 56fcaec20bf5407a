"""Finite horizons."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._results import Result


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Result):
    """The optimal law over a finite horizon. The first axis of each array is time."""

    X: Array
    """The cost still to come from `x` at point `k` is `x' X[k] x`, discounted from that point."""
    K: Array
    """The law at point `k` is `u = -K[k] x`. The end of a discrete horizon has none."""
    error: float | None = None
    """From `over_times`, the estimated relative error of `X` and `K`."""


def over_steps(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    S: ArrayLike | None = None,
    E: ArrayLike | None = None,
    *,
    steps: int | None = None,
    terminal: ArrayLike | None = None,
    discount: float = 1.0,
) -> Schedule:
    """The optimal law for `steps` steps of a discrete plant, with the final cost `x' terminal x`.

    The matrices and `discount` are those of `dare`, and `terminal` is zero by default. A matrix
    that varies in time is a stack with one layer a step; `steps` may then be left out.

    Raises:
        NoSolutionError: with the cause "no_minimum", if an input has no unique best value.
    """
    given: dict[str, Any] = dict(zip("ABQRSE", (A, B, Q, R, S, E), strict=True))
    arrays = {name: real(name, value) for name, value in given.items() if value is not None}
    stacks = {name: array for name, array in arrays.items() if array.ndim == 3}
    if not stacks:
        problem = _native.riccati.Problem(True, A, B, Q, R, S, E, discount)
        return Schedule(**_native.riccati.over_steps(problem, steps, terminal))
    for name, stack in stacks.items():
        layers, rows, columns = stack.shape
        steps = layers if steps is None else steps
        if not isinstance(steps, Integral) or layers != steps:
            raise InputError(f"{name} has {layers} layers, but there are {steps} steps")
        given[name] = stack.reshape(layers * rows, columns)
    A, B, Q, R, S, E = given.values()
    problem = _native.riccati.Problem(True, A, B, Q, R, S, E, discount)
    varying = [name in stacks for name in given]
    return Schedule(**_native.riccati.time_varying(problem, layers, varying, terminal))


def over_times(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    S: ArrayLike | None = None,
    E: ArrayLike | None = None,
    *,
    times: ArrayLike,
    terminal: ArrayLike | None = None,
    discount_rate: float = 0.0,
) -> Schedule:
    """The optimal law of a continuous plant at each of `times`, which increase.

    The horizon ends at the last, with the cost `x' terminal x`. There is no step size: the values
    are exact up to rounding, however far apart the times are. The matrices and `discount_rate` are
    those of `care`, but `R` must be positive definite.

    Raises:
        NoSolutionError: with the cause "no_minimum", if an indefinite cost escapes to infinity.
        ConvergenceError: if rounding spoils the answer even at twice the precision.
    """
    problem = _native.riccati.Problem(False, A, B, Q, R, S, E, discount_rate)
    return Schedule(**_native.riccati.over_times(problem, times, terminal))
