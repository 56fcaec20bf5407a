"""Networks on shapes and data that nothing was tuned to, beside JAX, scikit-learn and SciPy."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import jax
import numpy as np
import optax
from harness import Array, Cases, Rows, at_most, best_time, faster
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from score_deep import gradient
from sklearn import datasets
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import covalue as cv

BUDGET = 0.1
TARGET = 2


def peer_time(job: Callable[[], Any], threaded: bool = True) -> tuple[float, Any]:
    """The better of one thread and all, since threads slow BLAS down on small products."""
    with threadpool_limits(1):
        alone = best_time(job, BUDGET)
    return min(alone, best_time(job, BUDGET), key=lambda run: run[0]) if threaded else alone


def classes(samples: int, inputs: int, seed: int) -> tuple[Array, Array]:
    """Five classes that depend on ten hidden factors."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((samples, 10))
    x = factors @ rng.standard_normal((10, inputs)) + rng.standard_normal((samples, inputs))
    return scale(x), np.abs(factors[:, :5]).argmax(axis=1)


def epochs(inputs: int, hidden: tuple[int, ...], batch: int, dtype: str, seed: int) -> Rows:
    x, y = classes(7000, inputs, seed)
    x, y, test, truth = x[:5000].astype(dtype), y[:5000], x[5000:], y[5000:]
    shared = {"activation": "relu", "batch_size": batch, "random_state": seed}
    ours = cv.deep.NetworkClassifier(hidden, optimizer="adam", epochs=4, dtype=dtype, **shared)
    theirs = MLPClassifier(hidden, max_iter=4, **shared)
    seconds, _ = best_time(lambda: ours.fit(x, y), BUDGET)
    yield faster(seconds, {"MLPClassifier": peer_time(lambda: theirs.fit(x, y))[0]}, TARGET)
    errors = [1 - model.score(test, truth) for model in (ours, theirs)]
    yield at_most("test error", errors[0], 1.25 * errors[1])


def single(inputs: int, hidden: tuple[int, ...], batch: int, seed: int) -> Rows:
    """Four epochs in f32. Optax compiles a whole epoch or one step, whichever is quicker."""
    x, y = classes(8400, inputs, seed)
    x, y, test, truth = x[:6400].astype("f4"), y[:6400], x[6400:], y[6400:]
    ours = cv.deep.NetworkClassifier(
        hidden, "relu", optimizer="adam", epochs=4, batch_size=batch, dtype="float32"
    )
    rng, adam = np.random.default_rng(seed), optax.adam(1e-3)
    first = [
        (rng.normal(0, (2 / a) ** 0.5, (a, b)).astype("f4"), np.zeros(b, "f4"))
        for a, b in pairwise([inputs, *hidden, 5])
    ]

    def logits(layers: Any, x: Any) -> Any:
        for weights, bias in layers[:-1]:
            x = jax.nn.relu(x @ weights + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def loss(layers: Any, x: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(logits(layers, x), y).mean()

    @jax.jit
    def step(state: Any, rows: Any) -> tuple[Any, None]:
        moves, moments = adam.update(jax.grad(loss)(state[0], *rows), state[1])
        return (optax.apply_updates(state[0], moves), moments), None

    def stepwise(state: Any, batches: Any) -> Any:
        return reduce(lambda state, rows: step(state, rows)[0], zip(*batches, strict=True), state)

    def train(epoch: Callable[[Any, Any], Any]) -> Any:
        state = first, adam.init(first)
        for _ in range(4):
            order = rng.permutation(len(x)).reshape(-1, batch)
            state = epoch(state, (x[order], y[order]))
        return jax.block_until_ready(state[0])

    scanned = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches)[0])
    layers, _ = train(scanned), train(stepwise)
    theirs = min(best_time(partial(train, epoch), 0.5)[0] for epoch in (scanned, stepwise))
    yield faster(best_time(lambda: ours.fit(x, y), 0.5)[0], {"Optax": theirs}, TARGET)
    their_error = np.mean(logits(layers, test).argmax(axis=1) != truth)
    yield at_most("test error", 1 - ours.score(test, truth), 1.25 * float(their_error))


def prediction(rows: int, inputs: int, hidden: tuple[int, ...], seed: int) -> Rows:
    x, y = classes(max(rows, 200), inputs, seed)
    ours = cv.deep.NetworkClassifier(hidden, "relu", epochs=1).fit(x[:200], y[:200])
    theirs = MLPClassifier(hidden, max_iter=1).fit(x[:200], y[:200])
    seconds, _ = best_time(lambda: ours.predict_proba(x[:rows]), BUDGET)
    their_seconds, _ = peer_time(lambda: theirs.predict_proba(x[:rows]))
    yield faster(seconds, {"MLPClassifier": their_seconds}, TARGET)


def defaults(family: str, load: Callable[[], tuple[Array, Array]], seed: int) -> Rows:
    """Every default on both sides. The data are standardised, which only the peer needs."""
    x, y = load()
    order = np.random.default_rng(seed).permutation(len(x))
    x, y, half = scale(x[order]), y[order], len(x) // 2
    if y.dtype.kind == "f":
        y, kinds = scale(y), (getattr(cv.deep, f"{family}Regressor"), MLPRegressor)
    else:
        kinds = getattr(cv.deep, f"{family}Classifier"), MLPClassifier
    ours, theirs = (kind(random_state=seed) for kind in kinds)
    seconds, _ = best_time(lambda: ours.fit(x[:half], y[:half]), BUDGET)
    their_seconds, _ = peer_time(lambda: theirs.fit(x[:half], y[:half]), threaded=False)
    yield faster(seconds, {type(theirs).__name__: their_seconds}, TARGET)
    errors = [1 - model.score(x[half:], y[half:]) for model in (ours, theirs)]
    yield at_most("test error", errors[0], 1.1 * errors[1] + 0.01)


def predators(x: Any, theta: Any, t: Any) -> list[Any]:
    return [x[0] * (theta[0] - theta[1] * x[1]), x[1] * (theta[2] * x[0] - theta[3])]


def equation(samples: int, seed: int) -> Rows:
    """Lotka and Volterra's four constants. SciPy integrates all samples as one system."""
    starts = np.random.default_rng(seed).uniform(5, 60, (samples, 2))
    truth, guess = np.array([0.55, 0.028, 0.024, 0.8]), [1, 0.05, 0.05, 1]

    def flow(theta: Any, tol: float = 1e-7) -> Array:
        def slope(t: float, x: Array) -> Array:
            return np.concatenate(predators(x.reshape(2, -1), theta, t))

        path = solve_ivp(slope, (0, 1), starts.T.ravel(), "DOP853", rtol=tol, atol=tol)
        return path.y[:, -1].reshape(2, -1).T

    ends, stages = flow(truth, 1e-12), [cv.deep.Equation(predators, guess)]
    seconds, fit = best_time(lambda: cv.deep.train(stages, starts, ends), BUDGET)
    theirs, _ = peer_time(
        lambda: least_squares(lambda theta: (flow(theta) - ends).ravel(), guess, method="lm"),
        threaded=False,
    )
    yield faster(seconds, {"least_squares": theirs}, TARGET)
    yield at_most("relative error", abs(fit.network.parameters / truth - 1).max(), 1e-6)


def cases(seed: int) -> Cases:
    shapes = (1, 1000), (5, 999), (16, 16), (33, 251), (64, 1), (64, 4096), (100, 50)
    for width, samples in (*shapes, (256, 1), (256, 33), (513, 70)):
        case = partial(gradient, width, samples, "euler", TARGET, seed, BUDGET)
        yield f"ResNet gradient, width {width}, {samples} samples", case
    for inputs, hidden, batch, dtype in (
        (20, (64, 64), 32, "float64"),
        (784, (100,), 200, "float64"),
        (784, (100,), 200, "float32"),
        (50, (300, 300), 64, "float64"),
    ):
        name = f"Adam, {inputs} inputs, hidden {hidden}, batches of {batch}, {dtype}"
        yield name, partial(epochs, inputs, hidden, batch, dtype, seed)
    for inputs, hidden, batch in (
        (20, (64, 64), 32),
        (784, (128,), 128),
        (50, (256, 256), 64),
        (100, (512, 512), 256),
    ):
        name = f"Adam in f32, {inputs} inputs, hidden {hidden}, batches of {batch}"
        yield name, partial(single, inputs, hidden, batch, seed)
    for rows, inputs, hidden in ((1, 20, (100,)), (20_000, 20, (64, 64)), (5000, 784, (100,))):
        name = f"prediction, {rows} rows of {inputs} inputs, hidden {hidden}"
        yield name, partial(prediction, rows, inputs, hidden, seed)
    for name, load in {
        "breast cancer": partial(datasets.load_breast_cancer, return_X_y=True),
        "digits": partial(datasets.load_digits, return_X_y=True),
        "diabetes": partial(datasets.load_diabetes, return_X_y=True),
        "Friedman 1, 2000 rows": partial(datasets.make_friedman1, 4000, noise=1, random_state=seed),
        "Friedman 1, 10000 rows": partial(
            datasets.make_friedman1, 20_000, noise=1, random_state=seed
        ),
        "Friedman 3, no noise": partial(datasets.make_friedman3, 2000, random_state=seed),
        "500 rows of 200 inputs": partial(classes, 1000, 200, seed),
    }.items():
        for family in "Network", "ResNet":
            yield f"default {family}, {name}", partial(defaults, family, load, seed)
    for samples in 20, 2000:
        yield f"constants of an equation, {samples} samples", partial(equation, samples, seed)
