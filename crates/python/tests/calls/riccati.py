import numpy as np

import covalue as cv

from . import Call

A, B, Q, R = np.array([[0.0, 1.0], [-1.0, 0.5]]), np.array([[0.0], [1.0]]), np.eye(2), np.eye(1)

CALLS = [
    Call(cv.riccati.care, A, B, Q, R, 0.1 * B, 2 * Q, guess=Q),
    Call(cv.riccati.Iteration.fixed_point, A, B, Q, R, discount_rate=9.0).then("solve"),
]
