"""Ensembles, single runs and exact moments of many shapes, beside loops in Numba and NumPy."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from harness import Array, Cases, Rows, best_time, faster

import covalue as cv

DT, RATE, BUDGET = 0.01, 0.01, 0.15
Generator = np.random.Generator
compiled = numba.njit(nogil=True, fastmath=True)


def beside_numba(ours: Callable[[], Any], loop: Callable[..., Any], paths: int, *rest: Any) -> Rows:
    """`loop(generator, paths, *rest)` runs on one thread and on two, and the better counts."""
    # The first and last of sixteen generators share no cache line.
    generators = [Generator(np.random.SFC64(seed)) for seed in range(16)][::15]
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            lambda: loop(generators[0], paths, *rest),
            lambda: list(pool.map(lambda rng: loop(rng, paths // 2, *rest), generators)),
        ]
        loop(generators[0], 1, *rest)  # compiles
        theirs = min(best_time(job, BUDGET)[0] for job in jobs[:paths])
    yield faster(best_time(ours, BUDGET)[0], {"Numba": theirs}, 2)


@compiled
def well_loop(rng: Generator, paths: int, d: int, steps: int) -> Array:
    x = np.ones(paths * d)
    for _ in range(steps):
        for i in range(x.size):
            x[i] += DT * (x[i] - x[i] ** 3) + 0.5 * DT**0.5 * rng.standard_normal()
    return x


def well(paths: int, d: int, steps: int) -> Rows:
    run = {"horizon": DT * steps, "steps": steps, "paths": paths}
    ours = partial(cv.sgd.simulate, lambda x: x - x**3, 0.5, np.ones(d), **run)
    return beside_numba(ours, well_loop, paths, d, steps)


@compiled
def heston_loop(rng: Generator, paths: int, steps: int) -> Array:
    price, variance = np.ones(paths), np.full(paths, 0.04)
    for _ in range(steps):
        for i in range(paths):
            size = np.sqrt(DT * max(variance[i], 0))
            a, b = rng.standard_normal(), rng.standard_normal()
            price[i] += price[i] * (0.03 * DT + size * a)
            variance[i] += 2 * DT * (0.04 - variance[i]) + 0.2 * size * (b - a)
    return price


def heston(paths: int, steps: int) -> Rows:
    ours = partial(
        cv.sgd.simulate,
        lambda x: [0.03 * x[0], 2 * (0.04 - x[1])],
        lambda x: np.sqrt(np.maximum(x[1], 0)) * np.array([[x[0], 0], [-0.2, 0.2]]),
        [1, 0.04],
        horizon=DT * steps,
        steps=steps,
        paths=paths,
    )
    return beside_numba(ours, heston_loop, paths, steps)


@compiled
def network_loop(rng: Generator, paths: int, weights: Array, steps: int) -> Array:
    x = np.ones((paths, len(weights)))
    for _ in range(steps):
        x += DT * (np.tanh(x) @ weights.T - x) + 0.5 * DT**0.5 * rng.standard_normal(x.shape)
    return x


def network(paths: int, d: int, steps: int, seed: int) -> Rows:
    weights = np.random.default_rng(seed).standard_normal((d, d)) / d**0.5
    run = {"horizon": DT * steps, "steps": steps, "paths": paths}
    ours = partial(cv.sgd.simulate, lambda x: weights @ np.tanh(x) - x, 0.5, np.ones(d), **run)
    return beside_numba(ours, network_loop, paths, weights, steps)


def data(rows: int, d: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    a = rng.standard_normal((rows, d))
    return a, (a.sum(axis=1) + rng.logistic(size=rows) > 0).astype(float)


@compiled
def logistic_loop(rng: Generator, paths: int, a: Array, y: Array, batch: int, steps: int) -> Array:
    w, slopes = np.zeros((paths, a.shape[1])), np.zeros(batch)
    draws = rng.integers(0, len(a), size=(steps, paths, batch))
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


def logistic(
    traced: bool, rows: int, paths: int, d: int, batch: int, steps: int, seed: int
) -> Rows:
    a, y = data(rows, d, seed)
    objective = cv.sgd.Objective.logistic(a, y, batch_size=batch)
    if traced:
        objective = cv.sgd.Objective(
            lambda w, a, y: np.logaddexp(0, a @ w) - y * (a @ w), d, data=(a, y), batch_size=batch
        )
    ours = partial(cv.sgd.Training(objective, np.zeros(d), steps).simulate, RATE, paths=paths)
    once = partial(objective.sgd, np.zeros(d), np.full(steps, RATE))
    return beside_numba(ours if paths > 1 else once, logistic_loop, paths, a, y, batch, steps)


@compiled
def layers_loop(rng: Generator, paths: int, a: Array, y: Array, start: Array, steps: int) -> float:
    (units, d), total = (len(start), a.shape[1]), 0.0
    for _ in range(paths):
        w, hidden = start.copy(), np.zeros(units)
        for row in rng.integers(0, len(a), size=steps):
            error = -y[row]
            for i in range(units):
                fit = 0.0
                for j in range(d):
                    fit += w[i, j] * a[row, j]
                hidden[i] = np.tanh(fit)
                error += w[i, d] * hidden[i]
            for i in range(units):
                slope = RATE * error * w[i, d] * (1 - hidden[i] ** 2)
                w[i, d] -= RATE * error * hidden[i]
                for j in range(d):
                    w[i, j] -= slope * a[row, j]
        total += w[0, 0]
    return total


def layers(paths: int, d: int, units: int, steps: int, seed: int) -> Rows:
    def loss(w: Array, a: Array, y: Array) -> Array:
        w = w.reshape(units, d + 1)
        return (w[:, d] @ np.tanh(w[:, :d] @ a) - y) ** 2 / 2

    (a, y), start = data(200, d, seed), 0.3 * data(units, d + 1, seed)[0]
    training = cv.sgd.Training(
        cv.sgd.Objective(loss, start.size, data=(a, y)), start.ravel(), steps
    )
    ours = partial(training.simulate, RATE, paths=paths)
    return beside_numba(ours, layers_loop, paths, a, y, start, steps)


def moments(rows: int, d: int, steps: int, seed: int) -> Rows:
    a, y = data(rows, d, seed)

    def by_numpy() -> Array:
        mean, spread, hessian = np.zeros(d), np.zeros((d, d)), a.T @ a / rows
        for _ in range(steps):
            errors, pull = a @ mean - y, hessian @ spread
            slope, squares = errors @ a / rows, errors**2 + np.einsum("ij,ij->i", a @ spread, a)
            noise = (a.T * squares) @ a / rows - np.outer(slope, slope)
            mean, spread = mean - RATE * slope, spread + RATE * (RATE * noise - pull - pull.T)
        return spread

    training = cv.sgd.Training(cv.sgd.Objective.least_squares(a, y), np.zeros(d), steps)
    (ours, found), (theirs, expected) = (
        best_time(job, BUDGET) for job in (partial(training.moments, RATE), by_numpy)
    )
    np.testing.assert_allclose(found.covariance, expected, atol=1e-12)
    yield faster(ours, {"NumPy": theirs}, 2)


def cases(seed: int) -> Cases:
    wells = [(10_000, 1, 1000), (2_000_000, 1, 5), (100, 1000, 300), (4, 1000, 1000)]
    for shape in [*wells, (100, 1, 10**5), (16, 1, 10**5), (4, 1, 10**5), (1, 1, 10**6)]:
        yield "double well: {} paths of {} entries, {} steps".format(*shape), partial(well, *shape)
    yield "Heston: 20000 paths, 250 steps", partial(heston, 20_000, 250)
    for size in [(256, 100, 200), (1, 100, 20_000)]:
        yield (
            "dense drift: {} paths of {} entries, {} steps".format(*size),
            partial(network, *size, seed),
        )
    fits = [(1000, 1000, 5, 1, 2000), (1000, 256, 200, 1, 2000), (1000, 256, 20, 16, 500)]
    for kind in ("logistic", "traced logistic"):
        for fit in [*fits, (1000, 1, 20, 1, 10**6), (200_000, 1, 100, 32, 10_000)]:
            name = "{}: {} rows, {} paths of {} features, batches of {}".format(kind, *fit)
            yield name, partial(logistic, kind != "logistic", *fit, seed)
    yield (
        "traced network of 8 units: 256 paths of 10 features",
        partial(layers, 256, 10, 8, 1000, seed),
    )
    for size in [(5000, 10, 500), (2000, 80, 50)]:
        yield (
            "exact moments: {} rows of {} features, {} steps".format(*size),
            partial(moments, *size, seed),
        )
