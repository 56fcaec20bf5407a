"""Ensembles, moments, tuning and tracing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Solver

from covalue.sgd import ControlledSGD, Objective, Training, simulate

Job = Callable[[], object]
PATHS = (100, 20_000, 200_000)


def data(rows: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    a = rng.standard_normal((rows, d)) / d**0.5
    return a, a.sum(axis=1) + rng.logistic(size=rows) > 0


def logistic(rows: int = 500, d: int = 10) -> Objective:
    return Objective.logistic(*data(rows, d), batch_size=4)


def training(steps: int, d: int = 10) -> Training:
    return Training(logistic(d=d), np.zeros(d), steps)


def well(paths: int = 1000, d: int = 1, steps: int = 100) -> Job:
    def drift(x: np.ndarray) -> np.ndarray:
        return np.roll(x, 1) - x**3

    return partial(simulate, drift, 0.5, np.ones(d), horizon=0.01 * steps, steps=steps, paths=paths)


def dense(d: int) -> Job:
    a = data(d, d)[0]
    return partial(
        simulate, lambda x: a @ np.tanh(x), 0.5, np.ones(d), horizon=1e-3, steps=1, paths=1
    )


def poisson(d: int) -> Job:
    rows = data(1000, d)
    return partial(Objective, lambda w, a, y: np.exp(a @ w) - y * (a @ w), d, data=rows)


def moments(d: int) -> Job:
    return partial(Training(Objective.quadratic(np.arange(d) + 1, 1), np.ones(d), 50).moments, 1e-3)


def controlled(d: int) -> Job:
    step = partial(ControlledSGD(0.01, 1.0).step, np.zeros(d), np.ones(d))
    step()  # The first one allocates the state.
    return step


def descent(method: str, rows: int, steps: int) -> Job:
    return partial(getattr(logistic(rows), method), np.zeros(10), np.full(steps, 0.1))


def tuning(method: str, rate: float, steps: int) -> Job:
    return partial(getattr(training(steps), method), rate, paths=128)


def chosen_steps(paths: int, **options: Any) -> Job:
    return partial(
        simulate,
        lambda x: -(x**3),
        lambda x: 0.3 * np.cos(x),
        [1.0],
        horizon=1,
        paths=paths,
        **options,
    )


def mean_field(paths: int) -> Job:
    return partial(
        simulate, lambda x, mean: mean - x, 0.5, [1.0], horizon=1, paths=paths, mean_field=True
    )


def linear(name: str, unit: str, sizes: tuple[int, int, int], job: Callable[[int], Job]) -> Solver:
    return Solver(f"sgd.{name}", unit, sizes, job, time=1, memory=1)


SOLVERS = [
    linear("simulate", "paths", (1, 10**5, 10**6), well),
    linear("simulate", "entries", (1, 100, 1000), lambda d: well(d=d)),
    Solver("sgd.simulate", "steps", (1, 10**4, 10**5), lambda n: well(steps=n), time=1, memory=0),
    Solver("tracing a dense drift", "entries", (2, 50, 500), dense, time=2, memory=2),
    linear("Objective, traced", "features", (1, 200, 2000), poisson),
    linear(
        "Objective.gradient_descent",
        "rows",
        (10, 10**4, 10**5),
        lambda n: descent("gradient_descent", n, 100),
    ),
    linear("Objective.sgd", "steps", (1, 10**5, 10**6), partial(descent, "sgd", 500)),
    Solver(
        "sgd.Objective.noise_root",
        "features",
        (1, 50, 500),
        lambda d: partial(logistic(d=d).noise_root, np.ones(d)),
        time=3,
        memory=2,
    ),
    linear(
        "Training.simulate",
        "features",
        (1, 50, 500),
        lambda d: partial(training(100, d).simulate, 0.1, paths=1000),
    ),
    Solver("sgd.Training.moments", "entries", (1, 30, 300), moments, time=3, memory=2),
    linear("Training.sensitivity", "steps", (1, 500, 5000), partial(tuning, "sensitivity", 0.1)),
    linear(
        "Training.best_schedule", "steps", (1, 100, 1000), partial(tuning, "best_schedule", 5.0)
    ),
    linear("Training.best_feedback", "steps", (1, 50, 500), partial(tuning, "best_feedback", 5.0)),
    linear("ControlledSGD.step", "parameters", (1, 10**6, 10**7), controlled),
    linear("simulate, chosen steps", "paths", PATHS, chosen_steps),
    linear("simulate, Stratonovich", "paths", PATHS, partial(chosen_steps, stratonovich=True)),
    linear("simulate, quantiles", "paths", PATHS, partial(chosen_steps, keep=10, quantiles=[0.5])),
    linear("simulate, mean field", "paths", PATHS, mean_field),
]
