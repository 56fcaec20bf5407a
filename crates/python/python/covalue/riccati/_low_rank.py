"""Large sparse plants with few inputs and outputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._results import Result


@dataclass(frozen=True, eq=False, repr=False)
class LowRank(Result):
    """A solution `X = Z Z'`."""

    Z: Array
    """A row for each state, and few columns."""
    K: Array
    """The gain of the optimal law `u = -K x`. A Lyapunov equation's has no rows."""
    residual: float
    """The norm of the residual, computed anew from `Z`, over that of the constant term."""
    stable: bool
    """Whether every mode under the law was seen to decay. Those that the outputs see always do."""


def _entries(name: str, matrix: Any) -> tuple[tuple[int, ...], Array]:
    if hasattr(matrix, "tocoo") and matrix.ndim == 2:
        matrix = matrix.tocoo()
        return matrix.shape, np.array([matrix.row, matrix.col, real(name, matrix.data)])
    matrix = real(name, matrix, 2)
    return matrix.shape, np.array([*matrix.nonzero(), matrix[matrix != 0]])


def _plant(A: Any, E: Any) -> _native.riccati.Sparse:
    return _native.riccati.Sparse(_entries("A", A), None if E is None else _entries("E", E))


def low_rank_care(
    A: Any,
    B: ArrayLike,
    C: ArrayLike,
    R: ArrayLike = 1.0,
    E: Any = None,
    *,
    discount_rate: float = 0.0,
) -> LowRank:
    """The law of least cost `|Cx|^2 + u'Ru` for `E x' = A x + B u`, where `A` and `E` are sparse.

    The cost from `x` is `|Z'Ex|^2`. `R` is positive definite, and `E` nonsingular.

    Raises:
        ConvergenceError: no law makes the outputs decay, or `X` is not of low rank.
    """
    return LowRank(**_plant(A, E).regulator(B, C, R, discount_rate))


def low_rank_cost(A: Any, C: ArrayLike, E: Any = None, *, discrete: bool = False) -> LowRank:
    """Solve `A'XE + E'XA + C'C = 0`, or `A'XA - E'XE + C'C = 0`, for a stable sparse plant."""
    return LowRank(**_plant(A, E).cost(C, discrete))


def low_rank_covariance(A: Any, B: ArrayLike, E: Any = None, *, discrete: bool = False) -> LowRank:
    """Solve `AXE' + EXA' + BB' = 0`, or `AXA' - EXE' + BB' = 0`, for a stable sparse plant."""
    return LowRank(**_plant(A, E).covariance(B, discrete))
