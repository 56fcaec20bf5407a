"""Feedback laws: finding them and using them, and the survey's methods for noise."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from harness import Solver

import covalue as cv

Job = Callable[[], object]


def ring(states: int, noise: float = 0.0, **limits: Any) -> cv.hjb.Problem:
    """Unstable cubic cells, each with its own control."""
    return cv.hjb.Problem(
        lambda x, u: 0.5 * x**3 + 0.5 * np.sin(np.roll(x, 1)) + u,
        lambda x, u: x @ x + u @ u,
        controls=states,
        region=cv.hjb.Box([-1] * states, 1),
        discount_rate=0.5,
        noise=noise,
        **limits,
    )


@cache
def law() -> cv.hjb.Law:
    return cv.hjb.solve(ring(6))


def rows(count: int) -> np.ndarray:
    return np.random.default_rng(count).uniform(-1, 1, (count, 6))


def solve(noise: float, states: int) -> Job:
    return partial(cv.hjb.solve, ring(states, noise))


def learn(states: int) -> Job:
    return partial(cv.hjb.solve, ring(states), method="plans", effort=0.25)


def descend(states: int) -> Job:
    return partial(cv.hjb.solve, ring(states, 0.2), method="paths", effort=0.25)


def evaluate(method: str, count: int) -> Job:
    return partial(getattr(law(), method), rows(count))


def simulate(paths: int) -> Job:
    return partial(law().simulate, ring(6), rows(paths), horizon=10)


def value_gradient(points: int) -> Job:
    return partial(cv.hjb.solve_value_gradient, ring(2, 0.2), points=points)


def parametric(paths: int) -> Job:
    problem, gains = ring(2, 0.2), np.array([2.0, 1.0])
    return partial(
        cv.hjb.solve_parametric, problem, lambda x, k: -k[0] * x - k[1] * x**3, gains, paths=paths
    )


def limited(states: int) -> Job:
    problem = ring(states, control_bounds=(-2, 2), state_bounds=(-1.02, 1.02), sample_time=0.1)
    return partial(cv.hjb.solve, problem, effort=0.25)


def test(states: int) -> Job:
    return partial(law().test, ring(6), states=rows(states))


SOLVERS = [
    Solver("hjb.solve", "states", (1, 10, 100), partial(solve, 0.0), time=3, memory=2),
    Solver("hjb.solve, with noise", "states", (1, 6, 60), partial(solve, 0.2), time=3, memory=2),
    Solver("hjb.solve, from plans", "states", (1, 3, 30), learn, time=3, memory=2),
    Solver("hjb.solve, from paths", "states", (1, 6, 60), descend, time=3, memory=2),
    *(
        Solver(
            f"hjb.Law.{name}", "rows", (1, 10**5, 10**6), partial(evaluate, name), time=1, memory=1
        )
        for name in ("control", "value", "gradient", "covers")
    ),
    Solver("hjb.Law.simulate", "paths", (1, 256, 2560), simulate, time=1, memory=1),
    Solver("hjb.solve_value_gradient", "points", (8, 64, 640), value_gradient, time=2, memory=2),
    Solver("hjb.solve_parametric", "paths", (64, 1024, 10240), parametric, time=1, memory=1),
    Solver("hjb.solve, with limits", "states", (1, 2, 20), limited, time=3, memory=2),
    Solver("hjb.Law.test", "rows", (1, 256, 2560), test, time=1, memory=1),
]
