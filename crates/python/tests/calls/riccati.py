import numpy as np
import scipy.sparse as sp

from covalue import riccati

from . import Call

A, B, Q, R = np.array([[0.0, 1.0], [-1.0, 0.5]]), np.array([[0.0], [1.0]]), np.eye(2), np.eye(1)
PLANT, OPTIONS = (A, B, Q, R), (0.1 * B, 2 * Q)
FIXED_POINT = Call(riccati.Iteration.fixed_point, *PLANT, discount_rate=9.0, start=0.1 * Q)


def gram(found):
    return found.Z @ found.Z.T, found.K


CALLS = [
    Call(riccati.care, *PLANT, *OPTIONS, guess=Q),
    Call(riccati.dare, *PLANT, *OPTIONS).then(lambda design: (design.K, design.poles)),
    Call(riccati.over_steps, *PLANT, *OPTIONS, steps=3, terminal=Q),
    Call(riccati.over_steps, np.stack([A, A.T]), B, Q, np.stack([R, 2 * R])),
    Call(riccati.over_times, *PLANT, *OPTIONS, times=np.array([0.0, 0.5, 2.0]), terminal=Q),
    Call(riccati.care, *PLANT, noise=[(0.1 * Q, 0.1 * B)]),
    Call(riccati.dare, *PLANT, least_cost=True),
    Call(riccati.low_rank_care, A, B, Q, R, 2 * Q, discount_rate=0.1).then(gram),
    Call(riccati.low_rank_cost, A - Q, B.T, 2 * Q).then(gram),
    Call(riccati.low_rank_covariance, 0.5 * A, B, discrete=True).then(gram),
    Call(riccati.lyapunov_cost, A, Q),
    Call(riccati.lyapunov_cost, A, A, 2 * Q),
    Call(riccati.sylvester, A, R, B),
    Call(riccati.lyapunov_covariance, 0.5 * A, Q, discrete=True),
    Call(riccati.kalman, A, B.T, Q, R, 0.1 * B, discrete=True),
    Call(riccati.zero_order_hold, A, B, 0.1),
    Call(riccati.contraction, *PLANT, discount_rate=9.0),
    FIXED_POINT.then("solve"),
    FIXED_POINT.then(lambda iteration: (iteration.step(), iteration.predicted_rate(), iteration.X)),
    Call(riccati.Iteration.newton_kleinman, *PLANT, gain=np.array([[0.0, 2.0]])).then("solve"),
    Call(riccati.dare, *PLANT, noise=[(0.1 * Q, None)]),
    Call(riccati.low_rank_care, sp.csr_array(A), B, Q, E=sp.csr_array(Q)).then(gram),
    Call(riccati.sylvester, 0.5 * A, R, B, discrete=True),
]
