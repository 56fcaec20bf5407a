"""Plans."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Solver

from covalue import hjb

Job = Callable[[], object]


def tracking(steps: int) -> hjb.Problem:
    """A pendulum follows a wave that its motor cannot quite keep up with."""
    return hjb.Problem(
        lambda x, u, t: [x[0] + 0.05 * x[1], x[1] + 0.05 * (u[0] - np.sin(x[0]))],
        lambda x, u, t: (x[0] - np.sin(t / 40)) ** 2 + 0.01 * u[0] ** 2,
        controls=1,
        region=hjb.Box([-1, -1], 1),
        control_bounds=(-0.5, 0.5),
        discrete=True,
        time_dependent=True,
        horizon=steps,
    )


def horizon(steps: int) -> Job:
    return partial(hjb.plan, tracking(steps), [1, 0])


def starts(rows: int) -> Job:
    return partial(hjb.plan, tracking(100), np.random.default_rng(0).uniform(-1, 1, (rows, 2)))


def ring(states: int) -> Job:
    problem = hjb.Problem(
        lambda x, u: x + 0.1 * (np.sin(np.roll(x, 1)) - x**3 + u),
        lambda x, u: x @ x + u @ u,
        controls=states,
        region=hjb.Box([-1] * states, 1),
        control_bounds=(-1, 1),
        discrete=True,
        horizon=40,
    )
    return partial(hjb.plan, problem, np.cos(np.arange(states)))


def continuous(seconds: int) -> Job:
    """The mesh grows with the horizon, since the wave never settles."""
    problem = hjb.Problem(
        lambda x, u, t: [x[1], u[0] - np.sin(x[0])],
        lambda x, u, t: (x[0] - np.sin(t / 2)) ** 2 + 0.1 * u[0] ** 2,
        controls=1,
        region=hjb.Box([-1, -1], 1),
        time_dependent=True,
        horizon=seconds,
    )
    return partial(hjb.plan, problem, [1, 0])


def predictive(stages: int) -> Job:
    problem = tracking(stages)

    def ten_steps() -> None:
        controller, x = hjb.Predictive(problem), np.array([1.0, 0.0])
        for _ in range(10):
            x = controller.step(x).states[1]

    return ten_steps


SOLVERS = [
    Solver("hjb.plan", "stages", (100, 1_000, 10_000), horizon, 1, 1),
    Solver("hjb.plan", "starts", (1, 100, 1_000), starts, 1, 1),
    Solver("hjb.plan", "states", (2, 10, 100), ring, 3, 2),
    Solver("hjb.plan, continuous", "seconds", (2, 20, 200), continuous, 1, 1),
    Solver("hjb.Predictive.step", "stages", (10, 200, 2_000), predictive, 1, 1),
]
