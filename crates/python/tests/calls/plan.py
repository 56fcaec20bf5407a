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


def cart(**settings):
    return Call(
        cv.hjb.Problem,
        lambda x, u: [x[1], u[0]],
        lambda x, u: 1 + u @ u,
        controls=1,
        region=cv.hjb.Box([-1, -1], [1, 1]),
        final_constraints=lambda x: x,
        **settings,
    )


FREE, SAMPLED = cart(horizon=(0.5, 9.0)), cart(horizon=2.0, sample_time=0.5)
PATH = np.array([0.0, 2.0]), ROWS, np.zeros((2, 1))


def from_path(times, states, controls):
    return cv.hjb.plan(PROBLEM, ROWS[0], parameters=SETPOINT, guess=(times, states, controls))


CALLS = [
    Call(PLAN.plot, (0, 1)).then(closed),
    Call(cv.hjb.plan, PROBLEM, ROWS, parameters=SETPOINT, time=1.0, tol=1e-4).then(arrays),
    Call(cv.hjb.plan, PROBLEM, ROWS[1], parameters=SETPOINT, guess=PLAN).then(arrays),
    Call(cv.hjb.Predictive, PROBLEM, tol=1e-4, max_iterations=50)
    .then("step", ROWS[0], parameters=SETPOINT, time=2.0)
    .then(arrays),
    Call(PLAN.plot).then(closed),
    Call(from_path, *PATH).then(arrays),
    Call(cv.hjb.plan, FREE.run(), ROWS[0], tol=1e-2).then(arrays),
    Call(cv.hjb.plan, SAMPLED, ROWS[0]).then(arrays),
    Call(cv.hjb.Predictive, SAMPLED.run()).then("step", ROWS[0]).then(arrays),
    FREE.then("dynamics", ROWS, PATH[2]),
]
