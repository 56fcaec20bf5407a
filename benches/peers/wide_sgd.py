"""Ensembles of many shapes beside loops in Numba, on one thread. The argument is a pattern."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
from harness import Array, best_time

import covalue as cv

Jobs = tuple[Callable[[], Any], Callable[[], Any]]
DT, RATE, ROWS = 0.01, 0.01, 1000
RNG = np.random.Generator(np.random.SFC64(0))


@numba.njit(fastmath=True)
def well_loop(rng: np.random.Generator, size: int, steps: int) -> Array:
    x = np.ones(size)
    for _ in range(steps):
        for i in range(size):
            x[i] += DT * (x[i] - x[i] ** 3) + 0.5 * DT**0.5 * rng.standard_normal()
    return x


@numba.njit(fastmath=True)
def logistic_loop(a: Array, y: Array, draws: Array) -> Array:
    steps, paths, batch = draws.shape
    w, slopes = np.zeros((paths, a.shape[1])), np.zeros(batch)
    for step in range(steps):
        for path in range(paths):
            rows = draws[step, path]
            for k in range(batch):
                fit = 0.0
                for j in range(a.shape[1]):
                    fit += a[rows[k], j] * w[path, j]
                slopes[k] = RATE / batch * (1 / (1 + np.exp(-fit)) - y[rows[k]])
            for k in range(batch):
                for j in range(a.shape[1]):
                    w[path, j] -= slopes[k] * a[rows[k], j]
    return w


def well(paths: int, d: int, steps: int) -> Jobs:
    run = {"horizon": DT * steps, "steps": steps, "paths": paths}
    ours = partial(cv.sgd.simulate, lambda x: x - x**3, 0.5, np.ones(d), **run)
    return ours, partial(well_loop, RNG, paths * d, steps)


def logistic(traced: bool, paths: int, d: int, batch: int, steps: int) -> Jobs:
    a = RNG.standard_normal((ROWS, d))
    y = (a.sum(axis=1) + RNG.logistic(size=ROWS) > 0).astype(float)
    objective = cv.sgd.Objective.logistic(a, y, batch_size=batch)
    if traced:
        objective = cv.sgd.Objective(
            lambda w, a, y: np.logaddexp(0, a @ w) - y * (a @ w), d, data=(a, y), batch_size=batch
        )
    ours = partial(cv.sgd.Training(objective, np.zeros(d), steps).simulate, RATE, paths=paths)
    return ours, lambda: logistic_loop(a, y, RNG.integers(ROWS, size=(steps, paths, batch)))


def cases() -> Iterator[tuple[str, Callable[[], Jobs]]]:
    wells = [(10_000, 1, 1000), (2_000_000, 1, 5), (100, 1000, 1000), (4, 1000, 1000)]
    for shape in [*wells, (100, 1, 10**5), (16, 1, 10**5), (4, 1, 10**5), (1, 1, 10**6)]:
        yield "well: {} paths of {} entries, {} steps".format(*shape), partial(well, *shape)
    fits = [(1000, 5, 1, 2000), (256, 200, 1, 2000), (256, 20, 16, 500), (64, 200, 16, 500)]
    for kind in ("logistic", "traced"):
        for fit in fits:
            name = "{}: {} paths of {} features, batches of {}, {} steps".format(kind, *fit)
            yield name, partial(logistic, kind == "traced", *fit)


if __name__ == "__main__":
    os.environ["RAYON_NUM_THREADS"] = "1"
    for name, case in cases():
        if re.search("".join(sys.argv[1:]), name):
            jobs = case()
            jobs[1]()  # compiles
            ours, theirs = (1e3 * best_time(job, 0.2)[0] for job in jobs)
            print(f"{name:64} {ours:7.1f} ms against {theirs:7.1f}: {theirs / ours:.1f}x")
