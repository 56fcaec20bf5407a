"""Regression on further shapes and tasks, beside the quickest way to do each with the peers.

Each peer counts at the better of one thread and all, as threads can slow its small calls.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Array, Cases, Rows, at_most, best_time, faster
from scipy.linalg import cho_factor, cho_solve
from sklearn import datasets, kernel_ridge
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from threadpoolctl import threadpool_limits

from covalue.kernel import FeatureRidge, KernelRidge, KernelRidgeClassifier

RIDGE, BUDGET = 1e-2, 0.1


def regression(rows: int, inputs: int, seed: int) -> tuple[Array, Array, Array, Array]:
    """Noisy training rows, and 2,000 clean test rows."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows + 2000, inputs))
    y = np.sin(2 * x[:, 0] + x[:, 1]) + x[:, -1] * x[:, -2]
    return x[:rows], y[:rows] + 0.1 * rng.standard_normal(rows), x[rows:], y[rows:]


def given(inputs: int, kind: Any = KernelRidge, **settings: Any) -> Any:
    """The Gaussian kernel whose `gamma` is `1 / inputs`."""
    usual = {"length_scale": (inputs / 2) ** 0.5, "ridge": RIDGE, "fit_intercept": False}
    return kind(**usual | settings)


def gram(a: Array, b: Array) -> Array:
    gamma = 1 / a.shape[1]
    left = np.c_[2 * gamma * a, -gamma * (a * a).sum(1), np.ones(len(a))]
    matrix = left @ np.c_[b, np.ones(len(b)), -gamma * (b * b).sum(1)].T
    return np.exp(matrix, out=matrix)


def race(ours: Callable[[], Any], name: str, peer: Callable[[], Any]) -> tuple[Any, Any, Any]:
    """The row of the comparison, and both results."""
    seconds, found = best_time(ours, 2 * BUDGET)
    with threadpool_limits(1):
        alone, expected = best_time(peer, BUDGET)
    return faster(seconds, {name: min(alone, best_time(peer, BUDGET)[0])}, 2), found, expected


def alike(ours: Callable[[], Array], name: str, peer: Callable[[], Array]) -> Rows:
    row, found, expected = race(ours, name, peer)
    yield from (row, at_most("difference", abs(found - expected).max(), 1e-7))


def exact(rows: int, inputs: int, ridge: float, seed: int) -> Rows:
    x, y, test, _ = regression(rows, inputs, seed)

    def by_hand() -> Array:
        matrix = gram(x, x)
        matrix.flat[:: rows + 1] += ridge
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, y, check_finite=False)

    row, model, c = race(partial(given(inputs, ridge=ridge).fit, x, y), "SciPy", by_hand)
    difference = abs(model.predict(test[:200]) - gram(test[:200], x) @ c).max()
    yield from (row, at_most("difference", difference, 1e-7 + 1e-12 / ridge))


def predict(inputs: int, count: int, seed: int) -> Rows:
    x, y, test, _ = regression(2000, inputs, seed)
    peer = kernel_ridge.KernelRidge(RIDGE, kernel="rbf").fit(x, y)
    jobs = [partial(model.predict, test[:count]) for model in (given(inputs).fit(x, y), peer)]
    yield from alike(jobs[0], "scikit-learn", jobs[1])


def gradients(inputs: int, seed: int) -> Rows:
    x, y, test, _ = regression(1000, inputs, seed)
    model = given(inputs).fit(x, y)
    c = model.dual_coef_
    moments = np.c_[c[:, None] * x, c]

    def by_hand() -> Array:
        sums = gram(test, x) @ moments
        return 2 / inputs * (sums[:, :-1] - sums[:, -1:] * test)

    yield from alike(partial(model.predict_gradient, test), "NumPy", by_hand)


def deviations(seed: int) -> Rows:
    x, y, test, _ = regression(1500, 10, seed)
    model = given(10).fit(x, y)
    unit = model.diagnostics().signal_variance ** -0.5
    peer = GaussianProcessRegressor(RBF(5**0.5), alpha=RIDGE, optimizer=None).fit(x, y)
    yield from alike(
        lambda: unit * model.predict(test, return_std=True)[1],
        "GaussianProcessRegressor",
        lambda: peer.predict(test, return_std=True)[1],
    )


def classes(seed: int) -> Rows:
    x, y, test, _ = regression(2000, 10, seed)
    labels, peer = np.digitize(y, [-0.5, 0.5]), kernel_ridge.KernelRidge(RIDGE, kernel="rbf")
    ours = partial(given(10, KernelRidgeClassifier).fit, x, labels)
    row, model, _ = race(ours, "scikit-learn", partial(peer.fit, x, 2 * np.eye(3)[labels] - 1))
    difference = abs(model.decision_function(test) - peer.predict(test)).max()
    yield from (row, at_most("difference", difference, 1e-7))


def fit(rows: int, inputs: int, ours: Any, steps: list[Any], seed: int) -> Rows:
    x, y, test, truth = regression(rows, inputs, seed)
    name = " + ".join(type(step).__name__ for step in steps)
    row, *models = race(partial(ours.fit, x, y), name, partial(make_pipeline(*steps).fit, x, y))
    found, expected = (np.std(model.predict(test) - truth) for model in models)
    yield from (row, at_most("test error", found, 1.1 * expected))


def bundled(name: str, column: int | None, seed: int) -> Rows:
    """The defaults on scikit-learn's data, with a `column` of the inputs as the target if given."""
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    x, y = (x, y) if column is None else (np.delete(x, column, 1), x[:, column])
    x, y = x[:600], (y[:600] - y[:600].mean()) / y[:600].std()
    grid = {"alpha": np.logspace(-4, 1, 6), "gamma": np.logspace(-3, 2, 6) / x.shape[1]}
    search = GridSearchCV(
        kernel_ridge.KernelRidge(kernel="rbf"),
        grid,
        cv=ShuffleSplit(3, test_size=0.2, random_state=0),
    )
    splits = ShuffleSplit(3, test_size=0.25, random_state=seed)
    with threadpool_limits(1):
        ours, theirs = (
            cross_val_score(model, x, y, cv=splits, scoring="neg_root_mean_squared_error").mean()
            for model in (KernelRidge(), make_pipeline(StandardScaler(), search))
        )
    yield at_most("test error over a grid search's", ours / theirs, 1.1)


def cases(seed: int) -> Cases:
    for name, column in [
        ("diabetes", None),
        ("wine", 0),
        ("iris", 3),
        ("breast_cancer", 1),
        ("digits", 20),
    ]:
        yield f"kernel defaults on {name}", partial(bundled, name, column, seed)
    for rows, inputs, ridge in [(4000, 3, 1e-8), (4000, 10, 1e-9), (2000, 784, RIDGE)]:
        name = f"kernel fit {rows} rows, {inputs} inputs, ridge {ridge:g}"
        yield name, partial(exact, rows, inputs, ridge, seed)
    for inputs, count in [(10, 1), (100, 2000), (784, 2000)]:
        yield f"kernel predict {count} x {inputs}", partial(predict, inputs, count, seed)
    for inputs in (10, 100):
        yield f"kernel gradients, {inputs} inputs", partial(gradients, inputs, seed)
    yield "kernel deviations, 1500 rows", partial(deviations, seed)
    yield "kernel classifier, 2000 rows", partial(classes, seed)

    ridges = np.logspace(-4, 3, 29)
    grid = {"alpha": np.logspace(-3, 1, 5), "gamma": np.logspace(-2, 0, 5)}
    search = GridSearchCV(kernel_ridge.KernelRidge(kernel="rbf"), grid)
    sketch = [Nystroem(gamma=0.01, n_components=500, random_state=0), Ridge(RIDGE)]
    waves = [RBFSampler(gamma=0.1, n_components=500, random_state=0), Ridge(RIDGE)]
    cubic, linear = [PolynomialFeatures(3), Ridge(RIDGE)], [StandardScaler(), Ridge(RIDGE)]
    fits = {
        "every default": (400, 10, KernelRidge(), [StandardScaler(), search]),
        "500 centres": (10_000, 100, given(100, centers=500, fit_intercept=True), sketch),
        "500 Fourier features": (20_000, 10, given(10, FeatureRidge, features="fourier"), waves),
        "cubic features": (50_000, 10, FeatureRidge(ridge=RIDGE, degree=3), cubic),
        "cubic features, choosing the ridge": (
            2000,
            10,
            FeatureRidge(ridge=ridges, degree=3),
            [PolynomialFeatures(3), RidgeCV(ridges)],
        ),
        "linear features, narrow": (100_000, 20, FeatureRidge(ridge=RIDGE, degree=1), linear),
        "linear features, wide": (10_000, 500, FeatureRidge(ridge=RIDGE, degree=1), linear),
    }
    for name, case in fits.items():
        yield f"kernel {name}, {case[0]} x {case[1]}", partial(fit, *case, seed)
