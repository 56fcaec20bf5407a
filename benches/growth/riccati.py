"""Linear-quadratic solvers."""

from collections.abc import Callable

import numpy as np
from harness import Solver

import covalue as cv


def care(n: int) -> Callable[[], object]:
    rng = np.random.default_rng(n)
    A, B = rng.standard_normal((n, n)) / n**0.5, rng.standard_normal((n, max(1, n // 4)))
    Q, R = np.eye(n), np.eye(B.shape[1])
    return lambda: cv.riccati.care(A, B, Q, R)


SOLVERS = [Solver("riccati.care", "states", (2, 50, 500), care, time=3, memory=2)]
