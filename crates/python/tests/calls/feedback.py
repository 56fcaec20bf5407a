import numpy as np

import covalue as cv

from . import Call, closed


def cubic(**settings):
    return cv.hjb.Problem(
        lambda x, u: [x[1], 0.1 * x[0] ** 3 - x[1] + u[0]],
        lambda x, u: x @ x + u @ u,
        controls=1,
        region=cv.hjb.Box([-1, -1], [1, 1]),
        **settings,
    )


PLAIN, NOISY = cubic(), cubic(discount_rate=4.0, noise=0.2)
ROWS = np.array([[0.5, -0.2], [0.1, 0.9], [-1.0, 0.3]])
LAW = cv.hjb.solve(PLAIN, effort=0.01, method="network")
FIELD = cv.hjb.solve_value_gradient(NOISY, points=16, paths=2, shift=0.0)


# A law that reads parameters and the time, and keeps a limit.
LIMITED = cv.hjb.Problem(
    lambda x, u, p: x + u,
    lambda x, u, p: (x - p) @ (x - p) + u @ u,
    controls=1,
    region=cv.hjb.Box(-1, 1),
    parameters=cv.hjb.Box(0, 1),
    state_bounds=(-1.0, 1.0),
    discrete=True,
    horizon=2,
)
KEEPER = cv.hjb.solve(LIMITED, effort=0.01, method="plans")
X, SETPOINTS = ROWS[:, :1], abs(ROWS[:, 1:])
WALK = cv.hjb.Problem(
    lambda x, u: x + u,
    lambda x, u: x @ x + u @ u,
    controls=1,
    region=cv.hjb.Box(-1, 1),
    noise=0.1,
    discrete=True,
    horizon=2,
)


def size(law):
    return law.report.size


CALLS = [
    Call(cv.hjb.solve, PLAIN, effort=0.01, method="network").then("control", ROWS),
    *(
        Call(getattr(holder, name), x)
        for holder in (LAW, FIELD)
        for name in ("control", "value", "gradient")
        for x in (ROWS, ROWS[0])
    ),
    Call(LAW.simulate, NOISY, ROWS, horizon=1.0, steps=4),
    Call(LAW.plot, PLAIN, (1,), at=ROWS[0]).then(closed),
    Call(LAW.simulate(PLAIN, ROWS, horizon=1.0).plot, (0, 1)).then(closed),
    Call(LAW.test, PLAIN, states=ROWS, sample_time=0.1).then(
        lambda report: (report.law.stabilized, report.law.lost)  # a lost path's cost is infinite
    ),
    Call(LAW.to_c, precision="float"),
    Call(LAW.covers, ROWS),
    Call(cv.hjb.Law.from_bytes, LAW.to_bytes()).then("control", ROWS),
    Call(LAW.save, "law").then(lambda _: cv.hjb.Law).then("load", "law").then("control", ROWS),
    Call(cv.hjb.solve_value_gradient, NOISY, points=16, paths=2, shift=0.0).then("control", ROWS),
    Call(cv.hjb.solve_parametric, NOISY, lambda x, k: [-k @ x], np.ones(2), paths=64, tol=1e-3),
    Call(cv.hjb.solve, LIMITED, effort=0.01, method="plans", max_size=10**5).then(size),
    Call(cv.hjb.solve, WALK, effort=0.01, method="paths").then(size),
    *(
        Call(getattr(KEEPER, name), x, parameters=p, time=1.0)
        for name in ("control", "value", "gradient")
        for x, p in [(X, SETPOINTS), (X[0], SETPOINTS[0])]
    ),
    Call(KEEPER.simulate, LIMITED, X, parameters=SETPOINTS),
    Call(KEEPER.covers, X, parameters=SETPOINTS),
    Call(KEEPER.test, LIMITED, states=X, parameters=SETPOINTS).then(lambda report: report.states),
    Call(KEEPER.plot, LIMITED, parameters=SETPOINTS[0], time=1.0).then(closed),
]
