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
]
