"""Algebraic Riccati equations beside SciPy and SLICOT."""

from functools import partial

import numpy as np
import scipy.linalg
import slycot
from harness import Array, Cases, Rows, at_most, best_time, faster
from numpy.linalg import eigvals, norm, solve
from threadpoolctl import threadpool_limits

import covalue as cv

TARGETS = {"care": {4: 2, 30: 4, 100: 4, 400: 3}, "dare": {4: 2, 30: 4, 100: 4, 400: 4}}


def plant(n: int, seed: int) -> tuple[Array, Array, Array, Array]:
    """Unstable in both senses, with a third as many inputs as states."""
    rng, m = np.random.default_rng([seed, n]), max(1, n // 3)
    A, B = 1.2 * rng.standard_normal((n, n)) / n**0.5, rng.standard_normal((n, m)) / m**0.5
    C, D = rng.standard_normal((n, n)), rng.standard_normal((m, m))
    return A, B, C.T @ C / n + 0.1 * np.eye(n), D.T @ D / m + np.eye(m)


def check(kind: str, A: Array, B: Array, Q: Array, R: Array, X: Array) -> tuple[float, float]:
    """The relative residual, and a margin that is positive when X is stabilising."""
    if kind == "care":
        K = solve(R, B.T @ X)
        terms, margin = [A.T @ X, X @ A, -X @ B @ K, Q], -eigvals(A - B @ K).real.max()
    else:
        K = solve(R + B.T @ X @ B, B.T @ X @ A)
        terms, margin = [A.T @ X @ A, -X, -A.T @ X @ B @ K, Q], 1 - abs(eigvals(A - B @ K)).max()
    return norm(sum(terms)) / max(sum(map(norm, terms)), 1e-300), margin


def speed(kind: str, n: int, seed: int) -> Rows:
    A, B, Q, R = plant(n, seed)
    mode, work = kind[0].upper(), 200 * n + 5000
    peers = {
        "SLICOT sb02md": lambda: slycot.sb02md(
            n, A.copy(), B @ solve(R, B.T), Q.copy(), mode, hinv="I", ldwork=work
        )
    }
    if n <= 100:  # both are far behind on larger problems
        by_scipy = (
            scipy.linalg.solve_continuous_are if kind == "care" else scipy.linalg.solve_discrete_are
        )
        peers["SLICOT sb02od"] = lambda: slycot.sb02od(n, B.shape[1], A, B, Q, R, mode, ldwork=work)
        peers["SciPy"] = lambda: by_scipy(A, B, Q, R)
    times = {name: best_time(peer, 0.2)[0] for name, peer in peers.items()}
    with threadpool_limits(1):
        times |= {f"{name}, 1 thread": best_time(peer, 0.2)[0] for name, peer in peers.items()}
    seconds, X = best_time(lambda: getattr(cv.riccati, kind)(A, B, Q, R).X, 0.5)
    residual, margin = check(kind, A, B, Q, R, X)
    yield faster(seconds, times, TARGETS[kind][n])
    yield at_most("residual", residual if margin > 0 else np.inf, 1e-13)


def cases(seed: int) -> Cases:
    for kind, sizes in TARGETS.items():
        for n in sizes:
            yield f"{kind} n={n}", partial(speed, kind, n, seed)
