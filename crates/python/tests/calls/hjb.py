import numpy as np

from covalue import hjb

from . import Call, closed


def dynamics(x, u):
    return u[0] - np.sin(x)


def cost(x, u):
    return x @ x + u @ u


def second(steps):
    next(steps)
    return next(steps)


X, U = np.array([[0.5], [-0.2]]), np.array([[0.1], [0.3]])
BOX = Call(hjb.Box, np.array([-1.0]), np.array([1.0]))
PLAIN = hjb.Problem(dynamics, cost, controls=1, region=hjb.Box(-1, 1), discount_rate=4)
GRID = hjb.solve_grid(PLAIN, effort=0.01)
ITERATE = hjb.Iteration(approximator=hjb.Polynomials(3), samples=16).solve(PLAIN)
TRANSPORT = Call(
    hjb.Transport, BOX, np.array([[1.0], [0.5], [-1.0]]), np.ones(3), discount_rate=1.0
)


def iteration(approximator, **settings):
    return Call(hjb.Iteration, approximator=approximator, samples=12, tol=0.05, **settings)


def household():
    return Call(
        hjb.Problem,
        lambda a, c, y: y - c,
        lambda a, c, y: (c[0] - 1.5) ** 2,
        controls=1,
        region=hjb.Box(0, 1),
        discount_rate=0.1,
        state_bounds=(0.0, 2.0),
        parameters=np.array([[0.5], [1.0]]),
        switching=np.array([[0.0, 1.0], [2.0, 0.0]]),
        stopping_cost=lambda a, y: 9 - a[0],
    )


CALLS = [
    Call(
        hjb.Problem,
        dynamics,
        cost,
        controls=1,
        region=BOX,
        discount_rate=4.0,
        noise=np.array([0.1]),
        control_bounds=(-1.0, 1.0),
        periodic={0: 2 * np.pi},
        equilibrium=np.array([0.1]),
        equilibrium_control=np.array([0.1]),
        state_names=["angle"],
        control_names=["torque"],
    ).then("linearization"),
    Call(
        hjb.Problem,
        lambda x, u, t, p: p * x + t * u,
        lambda x, u, t, p: u @ u,
        controls=1,
        region=X,
        noise=lambda x, u, t, p: x,
        state_bounds=(-2.0, 2.0),
        constraints=lambda x, u, t, p: u - p,
        parameters=U,
        horizon=3.0,
        final_cost=lambda x, p: x @ x,
        final_constraints=lambda x, p: x - p,
        time_dependent=True,
        discrete=True,
        discount=0.9,
    ).then("constraints", X, U, parameters=U, time=1.0),
    *(Call(getattr(PLAIN, name), X, U) for name in ["dynamics", "cost", "best_control"]),
    Call(
        hjb.solve_grid,
        Call(hjb.Problem, dynamics, cost, controls=1, region=X, discount_rate=4.0),
        effort=0.01,
    ).then("control", X),
    *(Call(getattr(GRID, name), X) for name in ["value", "gradient", "stops"]),
    Call(GRID.plot, (0,), at=X[0]).then(closed),
    Call(hjb.solve_grid, household(), effort=0.01).then(
        "control", X, parameters=np.array([0.5]), time=0.0
    ),
    Call(hjb.solve_grid, PLAIN, effort=0.01, start=GRID).then("distribution"),
    iteration(Call(hjb.Polynomials, 3)).then("solve", PLAIN).then("value", X),
    iteration(Call(hjb.Gaussians), method="policy", control_update="gradient_step")
    .then("solve", PLAIN)
    .then("control", X),
    iteration(lambda x: [x[0], x[0] ** 3], start=lambda x: 0.3 * x)
    .then("steps", PLAIN)
    .then(second),
    *(Call(getattr(ITERATE, name), X) for name in ["gradient", "printed_value", "mapped_gradient"]),
    TRANSPORT.then("solve"),
    # Steps are there to watch divergence, so their values need not be finite.
    TRANSPORT.then("steps").then(lambda steps: next(steps).iterations),
    Call(
        hjb.certify,
        discount_rate=6.0,
        drift_slope=1.0,
        drift_curvature=0.5,
        cost_curvature=1.0,
        authority=1.0,
    ),
]
