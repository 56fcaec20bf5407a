"""Linear-quadratic solvers."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from harness import Solver

from covalue import riccati

Job = Callable[[], object]
Array = np.ndarray


def plant(n: int) -> tuple[Array, Array, Array, Array]:
    """Unstable in both times, with a quarter as many inputs as states."""
    rng, m = np.random.default_rng(n), max(1, n // 4)
    A, B = 1.1 * rng.standard_normal((n, n)) / n**0.5, rng.standard_normal((n, m)) / m**0.5
    return A, B, np.eye(n), np.eye(m)


def warm(n: int) -> Job:
    A, *rest = plant(n)
    return partial(riccati.care, A * (1 + 1e-6), *rest, guess=riccati.care(A, *rest).X)


def kalman(n: int) -> Job:
    A, B, Q, R = plant(n)
    return partial(riccati.kalman, A, B.T, Q, R, discrete=True)


def lyapunov(damping: float, n: int) -> Job:
    A, _, Q, _ = plant(n)
    return partial(riccati.lyapunov_cost, A - damping * Q, Q)


def sylvester(n: int) -> Job:
    A, _, Q, _ = plant(n)
    return partial(riccati.sylvester, A - 2 * Q, A.T, Q)


def least_cost(n: int) -> Job:
    A, B, Q, R = plant(n)
    A[:, 0] = Q[0, 0] = 0
    return partial(riccati.care, A, B, Q, R, least_cost=True)


def noisy(n: int) -> Job:
    A, B, Q, R = plant(n)
    return partial(riccati.care, A - Q, B, Q, R, noise=[(0.1 * A, 0.1 * B)])


def descriptor(n: int) -> Job:
    A, _, Q, _ = plant(n)
    return partial(riccati.lyapunov_covariance, A - 2 * Q, Q, Q + 0.1 * A.T)


def plate(n: int) -> tuple[sp.sparray, Array]:
    """Heat on a square of about `n` cells, and a strip along one edge."""
    side = round(n**0.5)
    rod = side**2 * sp.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kronsum(rod, rod), 1.0 * (np.arange(side**2) < 0.1 * side**2)


def low_rank_care(n: int) -> Job:
    A, strip = plate(n)
    return partial(riccati.low_rank_care, A, 100 * strip, strip[::-1] / strip.sum())


def varying(steps: int) -> Job:
    A, *rest = plant(4)
    return partial(riccati.over_steps, A * np.linspace(0.9, 1, steps)[:, None, None], *rest)


def fixed_point(n: int) -> Job:
    problem = plant(n)
    return lambda: riccati.Iteration.fixed_point(*problem, discount_rate=20).solve()


def newton_kleinman(n: int) -> Job:
    A, B, Q, R = plant(n)
    return lambda: riccati.Iteration.newton_kleinman(A - 2 * Q, B, Q, R).solve()


BY_STATES: dict[str, Callable[[int], Job]] = {
    "care": lambda n: partial(riccati.care, *plant(n)),
    "care, from a guess": warm,
    "dare": lambda n: partial(riccati.dare, *plant(n)),
    "kalman": kalman,
    "lyapunov_cost, stable": partial(lyapunov, 2),
    "lyapunov_cost, unstable": partial(lyapunov, 0),
    "sylvester": sylvester,
    "care, of least cost": least_cost,
    "care, with noise": noisy,
    "lyapunov_covariance, descriptor": descriptor,
    "zero_order_hold": lambda n: partial(riccati.zero_order_hold, *plant(n)[:2], 0.1),
    "over_steps": lambda n: partial(riccati.over_steps, *plant(n), steps=10),
    "over_times": lambda n: partial(riccati.over_times, *plant(n), times=np.arange(10)),
    "contraction": lambda n: partial(riccati.contraction, *plant(n)),
    "Iteration.fixed_point": fixed_point,
    "Iteration.newton_kleinman": newton_kleinman,
}

SOLVERS = [
    *(
        Solver(f"riccati.{name}", "states", (2, 50, 500), job, 3, 2)
        for name, job in BY_STATES.items()
    ),
    Solver("riccati.over_steps, varying", "steps", (10, 2_000, 20_000), varying, 1, 1),
    # Nested dissection of a square takes the power 1.5 in time, and n log n in memory.
    *(
        Solver(f"riccati.{name}", "states", (16, 25_000, 250_000), job, 1.5, 1.1)
        for name, job in {
            "low_rank_care": low_rank_care,
            "low_rank_cost": lambda n: partial(riccati.low_rank_cost, *plate(n)),
            "low_rank_covariance": lambda n: partial(riccati.low_rank_covariance, *plate(n)),
        }.items()
    ),
]
