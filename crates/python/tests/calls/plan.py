import numpy as np

import covalue as cv

from . import Call, closed

PROBLEM = cv.hjb.Problem(
    lambda x, u, p: [x[0] + 0.2 * x[1], x[1] + 0.2 * u[0]],
    lambda x, u, p: (x[0] - p[0]) ** 2 + u @ u,
    controls=1,
    region=cv.hjb.Box([-1, -1], [1, 1]),
    parameters=cv.hjb.Box([0], [1]),
    control_bounds=(-1, 1),
    discrete=True,
    horizon=6,
)
ROWS, SETPOINT = np.array([[0.5, -0.2], [0.1, 0.9]]), np.array([0.5])
PLAN = cv.hjb.plan(PROBLEM, ROWS[0], parameters=SETPOINT)


def arrays(plan):
    return [array[plan.solved] for array in (plan.states, plan.controls, plan.gains)]


CALLS = [
    Call(PLAN.plot, (0, 1)).then(closed),
    Call(cv.hjb.plan, PROBLEM, ROWS, parameters=SETPOINT, time=1.0, tol=1e-4).then(arrays),
    Call(cv.hjb.plan, PROBLEM, ROWS[1], parameters=SETPOINT, guess=PLAN).then(arrays),
    Call(cv.hjb.Predictive, PROBLEM, tol=1e-4, max_iterations=50)
    .then("step", ROWS[0], parameters=SETPOINT, time=2.0)
    .then(arrays),
]
