"""Lyapunov equations, the Kalman gain, and sampling."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._results import Result


@dataclass(frozen=True, eq=False, repr=False)
class LyapunovSolution(Result):
    """The unique solution of a Lyapunov or Sylvester equation."""

    X: Array
    """The solution. That of a Lyapunov equation is symmetric if `Q` is."""
    residual: float
    """The norm of the equation's residual over the sum of its terms' norms."""
    stable: bool
    """Whether `A`, and any `B`, is stable. Only then is `X` a cost or a covariance."""


def lyapunov_cost(
    A: ArrayLike, Q: ArrayLike, E: ArrayLike | None = None, *, discrete: bool = False
) -> LyapunovSolution:
    """Solve `A'X + XA + Q = 0`, or `A'XA - X + Q = 0`: `x'Xx` is the total of `x'Qx` from `x`.

    `discrete` picks the second equation. `A` need not be stable, nor `Q` symmetric. With a
    nonsingular descriptor `E`, they are `A'XE + E'XA + Q = 0` and `A'XA - E'XE + Q = 0`.

    Raises:
        NoSolutionError: with the cause "no_unique_solution", if two eigenvalues of `A` mirror each
            other in the stability boundary.
    """
    return LyapunovSolution._adopt(_native.riccati.lyapunov(discrete, A, Q, E, False))


def lyapunov_covariance(
    A: ArrayLike, Q: ArrayLike, E: ArrayLike | None = None, *, discrete: bool = False
) -> LyapunovSolution:
    """Solve `AX + XA' + Q = 0`, or `AXA' - X + Q = 0`: the state's covariance under the noise `Q`.

    Its arguments and errors are those of `lyapunov_cost`.
    """
    return LyapunovSolution._adopt(_native.riccati.lyapunov(discrete, A, Q, E, True))


def sylvester(
    A: ArrayLike, B: ArrayLike, Q: ArrayLike, *, discrete: bool = False
) -> LyapunovSolution:
    """Solve `AX + XB + Q = 0`, or if `discrete`, `AXB - X + Q = 0`.

    Raises:
        NoSolutionError: with the cause "no_unique_solution", if an eigenvalue of `A` mirrors one of
            `B` in the stability boundary.
    """
    return LyapunovSolution._adopt(_native.riccati.sylvester(discrete, A, B, Q))


@dataclass(frozen=True, eq=False, repr=False)
class KalmanGain(Result):
    """The stationary Kalman filter."""

    L: Array
    """The gain in the estimate's equation, whose right side is `A x + L (y - C x)`."""
    M: Array | None
    """In discrete time, `x + M (y - C x)` is the estimate given this step's measurement too."""
    P: Array
    """The covariance of the estimate's error; in discrete time, before the step's measurement."""
    residual: float
    """The relative residual of the Riccati equation."""


def kalman(
    A: ArrayLike,
    C: ArrayLike,
    W: ArrayLike,
    V: ArrayLike,
    N: ArrayLike | None = None,
    *,
    discrete: bool = False,
) -> KalmanGain:
    """The stationary filter for the plant `A x + w`, measured as `y = C x + v`.

    `W` and `V` are the covariances of the white noises `w` and `v`, and `N` is the mean of `w v'`.
    The plant steps if `discrete`. Otherwise it flows, the three are intensities, and `V` must be
    nonsingular.

    Raises:
        NoSolutionError: its `cause` is "not_detectable" or "unexcited_mode".
        ConvergenceError: the problem is too ill-conditioned for double precision.
    """
    return KalmanGain._adopt(_native.riccati.kalman(discrete, A, C, W, V, N))


class Sampled(NamedTuple):
    """The plant `x[k+1] = A x[k] + B u[k]`."""

    A: Array
    B: Array


def zero_order_hold(A: ArrayLike, B: ArrayLike, period: float) -> Sampled:
    """The plant `x' = A x + B u`, seen every `period` with the input held in between.

    It is exact for a singular or a stiff `A` too. The result unpacks as `A, B`.
    """
    return Sampled(*_native.riccati.zero_order_hold(A, B, period))
