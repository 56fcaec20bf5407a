"""The infinite horizon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array
from .._checks import flag
from .._errors import InputError
from .._results import Result

Sources: TypeAlias = Sequence[tuple[ArrayLike, ArrayLike | None]]


@dataclass(eq=False, repr=False)
class Solution(Result):
    """The stabilising solution of an algebraic Riccati equation."""

    X: Array
    """The symmetric solution. The optimal cost from `x` is `x'E'XEx`."""
    K: Array
    """The gain of the optimal law `u = -K x`."""
    closed_loop: Array
    """`inv(E) (A - BK)`."""
    residual: float
    """The norm of the equation's residual over the sum of its terms' norms."""

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        """The closed loop's eigenvalues, sorted. They are computed on first use."""
        return np.sort(np.linalg.eigvals(self.closed_loop).astype(np.complex128))


def _variant(
    problem: _native.riccati.Problem,
    guess: ArrayLike | None,
    noise: Sources | None,
    least_cost: bool,
) -> Solution:
    flag("least_cost", least_cost)
    if (guess is not None) + (noise is not None) + bool(least_cost) > 1:
        raise InputError("only one of guess, noise and least_cost can be given")
    if noise is not None:
        return Solution._adopt(_native.riccati.solve_with_noise(problem, noise))
    if least_cost:
        return Solution._adopt(_native.riccati.solve_least_cost(problem))
    return Solution._adopt(_native.riccati.solve(problem, guess))


def care(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    S: ArrayLike | None = None,
    E: ArrayLike | None = None,
    *,
    discount_rate: float = 0.0,
    guess: ArrayLike | None = None,
    noise: Sources | None = None,
    least_cost: bool = False,
) -> Solution:
    """Solve `A'XE + E'XA - (E'XB + S) inv(R) (B'XE + S') + Q = discount_rate E'XE`.

    Every pole of the solution has a real part below `discount_rate / 2`.

    Args:
        A: The plant's n x n matrix.
        B: Its n x m matrix of inputs.
        Q: The symmetric weight of the state. It need not be definite. Here and for `R` and `E`, a
            number is that multiple of the identity, and a vector is a diagonal.
        R: The symmetric, nonsingular weight of the input.
        S: The n x m weight of the two together. The default is zero.
        E: The nonsingular descriptor matrix. The default is the identity.
        discount_rate: Per unit time.
        guess: The `X` of a plant that differs slightly. It can save time, and never changes the
            answer.
        noise: A pair `(C, D)` for each independent source of noise `(C x + D u) dw`. `D` may be
            `None`. The equation gains `C'XC` in `Q`, `D'XD` in `R` and `C'XD` in `S`, and the law
            is stable in mean square.
        least_cost: Whether to leave alone the motions that cost nothing, such as a free position
            or a constant state. Their poles then stay where they are.

    Raises:
        NoSolutionError: its `cause` is "not_stabilizable", "boundary_mode" or "no_real_solution".
        ConvergenceError: the problem is too ill-conditioned for double precision.
    """
    problem = _native.riccati.Problem(False, A, B, Q, R, S, E, discount_rate)
    if noise is not None or least_cost is not False:
        return _variant(problem, guess, noise, least_cost)
    return Solution._adopt(_native.riccati.solve(problem, guess))


def dare(
    A: ArrayLike,
    B: ArrayLike,
    Q: ArrayLike,
    R: ArrayLike,
    S: ArrayLike | None = None,
    E: ArrayLike | None = None,
    *,
    discount: float = 1.0,
    guess: ArrayLike | None = None,
    noise: Sources | None = None,
    least_cost: bool = False,
) -> Solution:
    """Solve `d A'XA - (d A'XB + S) inv(R + d B'XB) (d B'XA + S') + Q = E'XE`, with `d = discount`.

    Every pole of the solution has a modulus below `1 / sqrt(discount)`. `discount` is a factor
    per step, above 0 and at most 1. `R` may be singular. The rest, and the errors, are as in
    `care`.
    """
    problem = _native.riccati.Problem(True, A, B, Q, R, S, E, discount)
    if noise is not None or least_cost is not False:
        return _variant(problem, guess, noise, least_cost)
    return Solution._adopt(_native.riccati.solve(problem, guess))
