"""Constants fitted to records, beside SciPy's least squares over LSODA; a grey box beside JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Cases, Rows, at_most, best_time, faster
from scipy.integrate import odeint
from scipy.optimize import least_squares

import covalue as cv
from covalue.deep import Dense, Equation, Network

jax.config.update("jax_enable_x64", True)


@dataclass
class Experiment:
    """A plant, of which the first `seen` states are logged with `noise`."""

    dynamics: Callable[[Any, Any, Any], Any]
    truth: list[float]
    guess: list[float]
    x0: list[float]
    times: Any
    seen: int
    noise: float

    def outputs(self, p: Any, x0: Any, tol: float = 1e-8) -> Any:
        def rates(x: Any, _: float) -> Any:
            return self.dynamics(x, (), p)

        return odeint(rates, x0, self.times, rtol=tol, atol=1e-6 * tol)[:, : self.seen]


def record(plant: Experiment, allowed: float, target: float | None, seed: int) -> Rows:
    """A fifth of the readings are lost. Where there is noise, the start is fitted too."""
    rng, count, fit_x0 = np.random.default_rng(seed), len(plant.truth), plant.noise > 0
    log = plant.outputs(plant.truth, plant.x0, 1e-12)
    log += plant.noise * rng.standard_normal(log.shape)
    log[rng.random(log.shape) < 0.2] = np.nan
    start = np.add(plant.x0, plant.noise)
    options: dict[str, Any] = {"fit_x0": fit_x0, "observe": lambda x, p: x[: plant.seen]}
    ours = partial(cv.deep.identify, plant.dynamics, plant.guess, plant.times, log, x0=start)
    seconds, fit = best_time(partial(ours, **options))
    yield at_most("relative error", abs(fit.parameters / plant.truth - 1).max(), allowed)
    if target is None:
        return

    def misses(z: Any) -> Any:
        return np.nan_to_num(plant.outputs(z[:count], z[count:] if fit_x0 else start) - log).ravel()

    first = np.r_[plant.guess, start if fit_x0 else []]
    theirs, _ = best_time(lambda: least_squares(misses, first, x_scale="jac", diff_step=1e-5))
    yield faster(seconds, {"SciPy over LSODA": theirs}, target)


def grey_box(width: int, samples: int, seed: int) -> Rows:
    """The gradient through 20 steps of RK4 on a pendulum with two hidden layers in its force."""
    force = Network(2, [Dense(width, "tanh"), Dense(width, "tanh"), Dense(1)], seed=seed)

    def field(x: Any, p: Any, t: Any, net: Any) -> list[Any]:
        return [x[1], net(x)[0] - p[0] * np.sin(x[0])]

    def loss(gravity: Any, layers: Any, x: Any, y: Any) -> Any:
        def change(z: Any) -> Any:
            out = z
            for depth, layer in enumerate(layers):
                out = layer["weight"] @ (jnp.tanh(out) if depth else out) + layer["bias"][:, None]
            return jnp.stack([z[1], out[0] - gravity * jnp.sin(z[0])]) / 20

        def step(z: Any, _: None) -> tuple[Any, None]:
            a = change(z)
            b = change(z + a / 2)
            c = change(z + b / 2)
            return z + (a + 2 * b + 2 * c + change(z + c)) / 6, None

        return jnp.mean((jax.lax.scan(step, x, length=20)[0] - y) ** 2)

    x, y = np.random.default_rng(seed).standard_normal((2, samples, 2))
    model = Network(2, [Equation(field, [2.0], network=force)])
    seconds, (_, gradient) = best_time(lambda: model.value_and_gradient(x, y))
    inputs = jax.device_put((2.0, force.split(), x.T, y.T))
    compiled = jax.jit(jax.grad(loss, (0, 1))).lower(*inputs).compile()
    theirs, (first, layers) = best_time(lambda: jax.block_until_ready(compiled(*inputs)))
    yield faster(seconds, {"JAX": theirs}, 2)
    right = np.hstack([first, *(np.r_[each["weight"].ravel(), each["bias"]] for each in layers)])
    yield at_most("difference", abs(gradient - right).max() / abs(right).max(), 1e-10)


def pendulum(x: Any, u: Any, p: Any) -> list[Any]:
    return [x[1], -p[0] * np.sin(x[0]) - p[1] * x[1]]


def robertson(x: Any, u: Any, p: Any) -> list[Any]:
    slow, quick = p[0] * x[0] - p[2] * x[1] * x[2], p[1] * x[1] ** 2
    return [-slow, slow - quick, quick]


def lorenz(x: Any, u: Any, p: Any) -> list[Any]:
    return [p[0] * (x[1] - x[0]), x[0] * (p[1] - x[2]) - x[1], x[0] * x[1] - p[2] * x[2]]


def cases(seed: int) -> Cases:
    swing = Experiment(pendulum, [9.81, 0.3], [8, 1], [1, 0], np.arange(2000) / 100, 1, 0.05)
    yield "identify pendulum", partial(record, swing, 0.06, 20, seed)
    times = np.r_[0, np.geomspace(1e-4, 1e3, 40)]
    stiff = Experiment(robertson, [0.04, 3e7, 1e4], [0.1, 1e7, 3e4], [1, 0, 0], times, 3, 0)
    yield "identify robertson", partial(record, stiff, 1e-3, 10, seed)
    chaos = Experiment(
        lorenz, [10, 28, 8 / 3], [5, 15, 1], [-8, 7, 27], np.arange(1000) / 50, 2, 0.5
    )
    yield "identify chaos", partial(record, chaos, 0.03, None, seed)
    for width, samples in ((16, 256), (32, 256), (64, 256), (64, 2000)):
        yield f"grey box {width} x {samples}", partial(grey_box, width, samples, seed)
