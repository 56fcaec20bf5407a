"""Linear-quadratic control: Riccati and Lyapunov equations, and what is built on them.

The plant is `E x' = A x + B u`, or `E x[k+1] = A x[k] + B u[k]`. Its running cost is
`x'Qx + 2 x'Su + u'Ru`, and the optimal law is `u = -K x`. A scalar is a 1 x 1 matrix, and a vector
given as `B` or `S` is one column.

Every function raises `InputError` for a wrong shape, an entry that is not finite, or a weight that
is not symmetric, and `NoSolutionError` with the cause "overflow" for an answer beyond `float`.
"""

from ._algebraic import Solution, care, dare
from ._horizon import Schedule, over_steps, over_times
from ._low_rank import LowRank, low_rank_care, low_rank_cost, low_rank_covariance
from ._paper import Contraction, Iteration, contraction
from ._systems import (
    KalmanGain,
    LyapunovSolution,
    Sampled,
    kalman,
    lyapunov_cost,
    lyapunov_covariance,
    sylvester,
    zero_order_hold,
)

__all__ = [
    "Contraction",
    "Iteration",
    "KalmanGain",
    "LowRank",
    "LyapunovSolution",
    "Sampled",
    "Schedule",
    "Solution",
    "care",
    "contraction",
    "dare",
    "kalman",
    "low_rank_care",
    "low_rank_cost",
    "low_rank_covariance",
    "lyapunov_cost",
    "lyapunov_covariance",
    "over_steps",
    "over_times",
    "sylvester",
    "zero_order_hold",
]
