"""Kernel ridge regression beside scikit-learn, and beside the same fit written out in SciPy."""

from functools import partial
from typing import Any

import numpy as np
from harness import Array, Cases, Rows, at_most, best_time, faster
from scipy.linalg import cho_factor, cho_solve
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import covalue as cv

GAMMA, RIDGE = 0.1, 1e-2


def regression(n: int, seed: int, noise: float = 0.1) -> tuple[Array, Array, Array, Array]:
    """Ten inputs; noisy training labels and clean test labels."""

    def truth(x: Array) -> Array:
        return np.sin(2 * x[:, 0] + x[:, 1]) + x[:, 2] * x[:, 3] + np.cos(x[:, 4:].sum(1) / 2)

    rng = np.random.default_rng(seed)
    x, test = rng.uniform(-1, 1, (n, 10)), rng.uniform(-1, 1, (2000, 10))
    return x, truth(x) + noise * rng.standard_normal(n), test, truth(test)


def rmse(model: Any, x: Array, y: Array) -> float:
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


def ours(centers: int | None = None, **settings: Any) -> Any:
    return cv.kernel.KernelRidge(
        kernel="rbf",
        length_scale=(2 * GAMMA) ** -0.5,
        fit_intercept=False,
        centers=centers,
        **settings,
    )


def by_hand(x: Array, y: Array) -> Array:
    norms, ones = GAMMA * (x * x).sum(1), np.ones(len(x))
    gram = np.c_[2 * GAMMA * x, -norms, ones] @ np.c_[x, ones, -norms].T
    np.exp(gram, out=gram)
    gram.flat[:: len(x) + 1] += RIDGE
    return cho_solve(
        cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False), y, check_finite=False
    )


def exact(n: int, target: float, seed: int) -> Rows:
    x, y, test, _ = regression(n, seed)
    seconds, model = best_time(lambda: ours(ridge=RIDGE).fit(x, y))
    theirs, peer = best_time(lambda: KernelRidge(kernel="rbf", gamma=GAMMA, alpha=RIDGE).fit(x, y))
    yield faster(seconds, {"scikit-learn fit": theirs}, target)
    yield faster(seconds, {"SciPy fit": best_time(lambda: by_hand(x, y))[0]}, 1.3)
    seconds, predicted = best_time(lambda: model.predict(test), 0.3)
    theirs, expected = best_time(lambda: peer.predict(test), 0.3)
    yield faster(seconds, {"scikit-learn predict": theirs}, 5)
    yield at_most("difference", abs(predicted - expected).max(), 1e-7)


def versus(n: int, mine: Any, peer: Any, name: str, target: float, seed: int) -> Rows:
    x, y, test, truth = regression(n, seed)
    seconds, model = best_time(lambda: mine().fit(x, y))
    yield faster(seconds, {name: best_time(lambda: peer.fit(x, y))[0]}, target)
    yield at_most("test error", rmse(model, test, truth), 1.1 * rmse(peer, test, truth))


def follows_the_noise(ridges: Array, seed: int) -> Rows:
    for noise in (0.0, 2.0):
        x, y, test, truth = regression(1000, seed, noise)
        best = min(
            rmse(KernelRidge(kernel="rbf", gamma=GAMMA, alpha=ridge).fit(x, y), test, truth)
            for ridge in ridges
        )
        yield at_most(
            f"test error at noise {noise}",
            rmse(ours(ridge=ridges).fit(x, y), test, truth),
            1.15 * best,
        )


def cases(seed: int) -> Cases:
    for n, target in ((500, 4), (4000, 3), (10000, 4)):
        yield f"kernel n={n}", partial(exact, n, target, seed)
    ridges = np.logspace(-4, 1, 20)
    search = GridSearchCV(
        KernelRidge(kernel="rbf", gamma=GAMMA), {"alpha": ridges}, scoring="neg_mean_squared_error"
    )
    yield (
        "kernel choose ridge",
        partial(versus, 2000, partial(ours, ridge=ridges), search, "GridSearchCV", 10, seed),
    )
    yield "kernel chosen ridge", partial(follows_the_noise, ridges, seed)
    pipeline = make_pipeline(
        Nystroem(gamma=GAMMA, n_components=1000, random_state=0), Ridge(RIDGE, fit_intercept=False)
    )
    sketched = partial(ours, ridge=RIDGE, centers=1000, random_state=0)
    yield (
        "kernel 200k rows",
        partial(versus, 200_000, sketched, pipeline, "Nystroem + Ridge", 5, seed),
    )
