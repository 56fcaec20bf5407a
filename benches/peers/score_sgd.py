"""Path ensembles beside threaded Numba, and controlled SGD from any starting rate."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
from harness import Array, Cases, Rows, at_most, best_time, faster
from scipy.special import expit

import covalue as cv

STEPS, DT, NOISE = 1000, 0.01, 0.1


@numba.njit(nogil=True, fastmath=True)
def advance(rng: np.random.Generator, x: Array) -> None:
    for _ in range(STEPS):
        for i in range(x.size):
            x[i] += -DT * x[i] + NOISE * DT**0.5 * rng.standard_normal()


def ensemble(d: int, paths: int, seed: int) -> Rows:
    def by_numba() -> None:
        # The first and last of sixteen generators share no cache line.
        rngs = [
            np.random.Generator(np.random.SFC64(s)) for s in np.random.SeedSequence(seed).spawn(16)
        ]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(advance, rngs[::15], np.array_split(np.ones(paths * d), 2)))

    by_numba()  # compiles
    seconds, result = best_time(
        lambda: cv.sgd.simulate(
            lambda x: -x, NOISE, np.ones(d), horizon=STEPS * DT, steps=STEPS, paths=paths, seed=seed
        )
    )
    yield faster(seconds, {"Numba": best_time(by_numba)[0]}, 2.5)
    variance = NOISE**2 * DT * (1 - (1 - DT) ** (2 * STEPS)) / (1 - (1 - DT) ** 2)
    yield at_most("variance error", abs(result.final.var() / variance - 1), 0.02)


def controlled(seed: int) -> Rows:
    """Logistic regression, batches of 16. Plain SGD's best constant rate reaches about 6e-4."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((5000, 20))
    y = rng.random(5000) < expit(x @ rng.standard_normal(20) / 2)

    def loss(w: Array) -> float:
        return np.mean(np.logaddexp(0, x @ w) - y * (x @ w))

    best = np.zeros(20)
    for _ in range(20):
        p = expit(x @ best)
        best -= np.linalg.solve((x.T * p * (1 - p)) @ x, x.T @ (p - y))

    def excess(rate: float) -> float:
        w, optimizer = np.zeros(20), cv.sgd.ControlledSGD(initial_rate=rate, max_rate=1.0)
        for batch in rng.integers(5000, size=(5000, 16)):
            optimizer.step(w, (expit(x[batch] @ w) - y[batch]) @ x[batch] / 16)
        return loss(w) - loss(best)

    for rate in (1e-3, 1e-2, 1e-1, 1.0):
        yield at_most(
            f"excess loss from rate {rate}", np.median([excess(rate) for _ in range(5)]), 6e-4
        )


def cases(seed: int) -> Cases:
    yield "paths d=1", partial(ensemble, 1, 100_000, seed)
    yield "paths d=10", partial(ensemble, 10, 10_000, seed)
    yield "controlled sgd", partial(controlled, seed)
