"""Nonlinear problems, the grid solver, the survey's iterations, and splitting."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Solver

from covalue import hjb

Job = Callable[[], object]


def pendulum(noise: float = 0.0) -> hjb.Problem:
    return hjb.Problem(
        lambda x, u: [x[1], np.sin(x[0]) - 0.1 * x[1] + u[0]],
        lambda x, u: 1 - np.cos(x[0]) + 0.05 * x[1] ** 2 + 0.5 * u[0] ** 2,
        controls=1,
        region=hjb.Box([-np.pi, -3], [np.pi, 3]),
        discount_rate=0.1,
        control_bounds=(-0.5, 0.5),
        periodic={0: 2 * np.pi},
        noise=[0, noise],
    )


def ring(states: int, discount_rate: float = 0.1) -> hjb.Problem:
    return hjb.Problem(
        lambda x, u: np.sin(np.roll(x, 1)) - x**3 + u,
        lambda x, u: x @ x + u @ u,
        controls=states,
        region=hjb.Box([-1] * states, 1),
        discount_rate=discount_rate,
    )


def grid(noise: float, nodes: int) -> Callable[[], hjb.GridSolution]:
    return partial(hjb.solve_grid, pendulum(noise), effort=nodes / 256**2)


def control(rows: int) -> Job:
    states = np.random.default_rng(0).uniform(-3, 3, (rows, 2))
    return partial(hjb.solve_grid(pendulum()).control, states)


def iteration(method: str, samples: int) -> Job:
    return partial(hjb.Iteration(method, samples=samples).solve, ring(2, 8))


def splitting(method: str, nodes: int) -> Job:
    x = np.stack(np.meshgrid(*[np.linspace(-1, 1, round(nodes**0.5))] * 2, indexing="ij"), -1)
    velocity, box = x @ [[-1, -2], [2, -1]], hjb.Box([-1, -1], 1)
    return lambda: hjb.Transport(box, velocity, np.sin(x[..., 0]), discount_rate=1).solve(method)


def household(regimes: int) -> Job:
    """Saving under an income that switches between neighbouring levels."""
    problem = hjb.Problem(
        lambda a, c, y: 0.03 * a + y - c,
        lambda a, c, y: np.log(c[0]),
        controls=1,
        region=hjb.Box(0, 5),
        objective="maximize",
        discount_rate=0.05,
        control_bounds=(0.01, None),
        state_bounds=(0, 10),
        parameters=np.linspace(0.5, 1.5, regimes)[:, None],
        switching=np.eye(regimes, k=1) + np.eye(regimes, k=-1),
    )
    return partial(hjb.solve_grid, problem)


def stopping(periods: int) -> Job:
    """A noisy walk over a finite horizon, which may stop at any step."""
    problem = hjb.Problem(
        lambda x, u: 0.9 * x + u,
        lambda x, u: x @ x + u @ u,
        controls=1,
        region=hjb.Box(-1, 1),
        noise=0.1,
        discrete=True,
        horizon=periods,
        stopping_cost=lambda x: 1 + 0 * x[0],
    )
    return partial(hjb.solve_grid, problem, effort=0.1)


def distribution(nodes: int) -> Job:
    return grid(0.3, nodes)().distribution


NODES = (4_096, 65_536, 655_360)

SOLVERS = [
    Solver(
        "hjb.Problem.linearization",
        "states",
        (2, 20, 200),
        lambda n: lambda: ring(n).linearization(),
        3,
        2,
    ),
    Solver("hjb.solve_grid", "nodes", NODES, partial(grid, 0.0), 1, 1),
    Solver("hjb.solve_grid, with noise", "nodes", NODES, partial(grid, 0.3), 1, 1),
    Solver("hjb.GridSolution.control", "rows", (1, 100_000, 1_000_000), control, 1, 1),
    *(
        Solver(
            f"hjb.Iteration, {method}",
            "samples",
            (64, 256, 2_560),
            partial(iteration, method),
            1,
            1,
        )
        for method in ["value_gradient", "policy", "policy_gradient"]
    ),
    *(
        Solver(
            f"hjb.Transport, {method}",
            "nodes",
            (81, 16_641, 166_464),
            partial(splitting, method),
            1.5,
            1,
        )
        for method in ["sweeping", "sequential", "repaired"]
    ),
    Solver("hjb.solve_grid, with regimes", "regimes", (2, 3, 30), household, 1, 1),
    Solver("hjb.solve_grid, with stopping", "periods", (2, 20, 200), stopping, 1, 1),
    Solver(
        "hjb.GridSolution.distribution", "nodes", (4_096, 16_384, 163_840), distribution, 1.5, 1.1
    ),
]
