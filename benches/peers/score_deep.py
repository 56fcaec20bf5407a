"""ResNet gradients beside compiled JAX, training beside scikit-learn, and default accuracy."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Cases, Row, Rows, at_most, best_time, faster
from score_kernel import regression, rmse
from sklearn.neural_network import MLPRegressor

import covalue as cv

jax.config.update("jax_enable_x64", True)
warnings.filterwarnings("ignore", module="sklearn")
LAYERS = 20


def jax_loss(scheme: str, parameters: Any, x: jax.Array, y: jax.Array) -> jax.Array:
    """Samples are columns, which is JAX's faster layout."""

    def layer(z: jax.Array, ab: Any) -> tuple[jax.Array, None]:
        def f(v: jax.Array) -> jax.Array:
            return jnp.tanh(ab[0] @ v + ab[1][:, None]) / LAYERS

        a = f(z)
        if scheme == "euler":
            return z + a, None
        b = f(z + a / 2)
        c = f(z + b / 2)
        return z + (a + 2 * b + 2 * c + f(z + c)) / 6, None

    return jnp.mean((jax.lax.scan(layer, x, parameters)[0] - y) ** 2)


def gradient(
    width: int, batch: int, scheme: str, target: float, seed: int, budget: float = 1.0
) -> Rows:
    rng = np.random.default_rng(seed)
    weights, biases = (
        rng.standard_normal((LAYERS, width, width)) / width**0.5,
        0.1 * rng.standard_normal((LAYERS, width)),
    )
    x, y = rng.standard_normal((2, batch, width))
    net = cv.deep.ResNet(weights, biases, horizon=1.0, scheme=scheme, activation="tanh")
    seconds, (loss, *slopes) = best_time(lambda: net.loss_and_gradient(x, y), budget)
    inputs = jax.device_put(((weights, biases), x.T, y.T))
    compiled = jax.jit(jax.value_and_grad(partial(jax_loss, scheme))).lower(*inputs).compile()
    theirs, (their_loss, their_slopes) = best_time(
        lambda: jax.block_until_ready(compiled(*inputs)), budget
    )
    yield faster(seconds, {"JAX": theirs}, target)
    pairs = zip((loss, *slopes), (their_loss, *their_slopes), strict=True)
    yield at_most(
        "difference", max(float(abs(a - b).max() / abs(b).max()) for a, b in pairs), 1e-10
    )


def training(width: int, target: float, seed: int) -> Rows:
    """Ten epochs of Adam. One run's error varies by half with its seed, so medians are compared."""
    x, y, test, truth = regression(20_000, seed)

    def runs(make: Any) -> tuple[float, float, Any]:
        fits = [
            best_time(
                lambda i=i: make(activation="tanh", batch_size=200, random_state=i).fit(x, y), 0.1
            )
            for i in range(7)
        ]
        return (
            min(t for t, _ in fits),
            np.median([rmse(model, test, truth) for _, model in fits]),
            fits[0][1],
        )

    seconds, error, model = runs(
        partial(cv.deep.NetworkRegressor, hidden=(width, width), optimizer="adam", epochs=10)
    )
    theirs, their_error, _ = runs(
        partial(MLPRegressor, hidden_layer_sizes=(width, width), max_iter=10)
    )
    yield faster(seconds, {"MLPRegressor": theirs}, target)
    yield at_most("median test error", error, 1.25 * their_error)
    yield Row(model.n_iter_ == 10, f"{model.n_iter_} epochs run")


def defaults(seed: int) -> Rows:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-np.pi, np.pi, (1200, 1))
    model = cv.deep.ResNetRegressor(random_state=seed).fit(x[:200], np.sin(x[:200, 0]))
    yield at_most(
        "sine test MSE", np.mean((model.predict(x[200:]) - np.sin(x[200:, 0])) ** 2), 1e-5
    )
    t, label = rng.uniform(0.1, 1, 1400), rng.choice([-1, 1], 1400)
    x = (2 * label * t)[:, None] * np.c_[np.cos(3 * np.pi * t), np.sin(3 * np.pi * t)]
    model = cv.deep.ResNetClassifier(random_state=seed).fit(x[:400], label[:400])
    yield at_most("spirals test error", np.mean(model.predict(x[400:]) != label[400:]), 0.01)


def cases(seed: int) -> Cases:
    for width, batch, target in ((4, 1000, 6), (32, 256, 3), (256, 256, 2)):
        for scheme in ("euler", "rk4"):
            yield (
                f"resnet {scheme} width {width}",
                partial(gradient, width, batch, scheme, target, seed),
            )
    for width, target in ((32, 5), (256, 2)):
        yield f"network width {width}", partial(training, width, target, seed)
    yield "deep defaults", partial(defaults, seed)
