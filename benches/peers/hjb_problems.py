"""The nonlinear control benchmarks, written as a NumPy user would write them.

Each function takes x and u as vectors, of numbers or of symbols, or with a trailing batch axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from harness import Array


@dataclass
class Problem:
    dynamics: Callable
    cost: Callable
    controls: int
    region: np.ndarray  # d x k: initial states are region @ s, with s uniform on [-1, 1]^k
    horizon: float  # by when an optimal path has come close to the origin
    discount_rate: float = 0.1
    control_limit: float = np.inf
    noise: float = 0.0
    angle: int | None = None  # the index of a 2 pi-periodic state
    value: Callable | None = None  # where known in closed form
    gradient: Callable | None = None

    def sample(self, count: int, seed: int) -> Array:
        return (
            np.random.default_rng(seed).uniform(-1, 1, (count, self.region.shape[1]))
            @ self.region.T
        )


def squares(v: Array) -> Any:
    return np.sum(v * v, axis=0)


def converse(d: int, noise: float = 0.0, rotated: bool = False) -> Problem:
    rate, k, j = (0.5 if noise else 0.1), 1.5, np.arange(d) + 0.5
    Q = np.sqrt(2 / d) * np.cos(np.pi / d * np.outer(j, j))

    def turn(x: Array) -> Array:
        return Q @ x if rotated else x

    def drift(z: Array) -> Array:
        return 0.5 * z**3 + 0.5 * np.sin(np.roll(z, -1, axis=0))

    def value(z: Array) -> Any:
        terms = 2 * (np.cosh(k * z) - 1) / k**2 + 0.5 * np.log(np.cosh(z - np.roll(z, -1, axis=0)))
        return 1.5 * noise**2 * d / rate + np.sum(terms, axis=0)

    def gradient(z: Array) -> Array:
        t = 0.5 * np.tanh(z - np.roll(z, -1, axis=0))
        return 2 * np.sinh(k * z) / k + t - np.roll(t, 1, axis=0)

    def cost(x: Array, u: Array) -> Any:
        z = turn(x)
        p = gradient(z)
        laplacian = np.sum(
            2 * np.cosh(k * z) + 1 / np.cosh(z - np.roll(z, -1, axis=0)) ** 2, axis=0
        )
        return (
            rate * value(z)
            + np.sum(p * (0.5 * p - drift(z)), axis=0)
            - 0.5 * noise**2 * laplacian
            + 0.5 * squares(u)
        )

    return Problem(
        lambda x, u: turn(drift(turn(x))) + u,
        cost,
        d,
        2 * turn(np.eye(d)),
        6.0,
        rate,
        noise=noise,
        value=lambda x: value(turn(x)),
        gradient=lambda x: turn(gradient(turn(x))),
    )


def van_der_pol() -> Problem:
    return Problem(
        lambda x, u: [x[1], -x[0] + 2 * (1 - x[0] ** 2) * x[1] + u[0]],
        lambda x, u: 0.5 * (squares(x) + squares(u)),
        1,
        3 * np.eye(2),
        20.0,
    )


def pendulum() -> Problem:
    return Problem(
        lambda x, u: [x[1], np.sin(x[0]) - 0.1 * x[1] + u[0]],
        lambda x, u: 1 - np.cos(x[0]) + 0.05 * x[1] ** 2 + 0.5 * u[0] ** 2,
        1,
        np.diag([np.pi, 3.0]),
        30.0,
        control_limit=0.5,
        angle=0,
    )


def cart_pole() -> Problem:
    def dynamics(x: Array, u: Array) -> list[Any]:
        s, c = np.sin(x[1]), np.cos(x[1])
        push = (u[0] + 0.3 * s * (0.5 * x[3] ** 2 - 9.81 * c)) / (1 + 0.3 * s * s)
        return [x[2], x[3], push, (9.81 * s - c * push) / 0.5]

    def cost(x: Array, u: Array) -> Any:
        return 0.5 * (10 * x[0] ** 2 + 100 * x[1] ** 2 + x[2] ** 2 + x[3] ** 2 + 0.1 * u[0] ** 2)

    return Problem(dynamics, cost, 1, np.diag([2.0, 1, 2, 2]), 10.0)


def attitude() -> Problem:
    def dynamics(x: Array, u: Array) -> list[Any]:
        p, q, r, a, b, c = x
        s = p * a + q * b + r * c
        return [
            (a + q * c - r * b + p * s) / 2,
            (b + r * a - p * c + q * s) / 2,
            (c + p * b - q * a + r * s) / 2,
            (u[0] - b * c) / 2,
            (u[1] + 2 * c * a) / 3,
            (u[2] - a * b) / 4,
        ]

    return Problem(
        dynamics,
        lambda x, u: 0.5 * (squares(x) + squares(u)),
        3,
        np.diag([1.0, 1, 1, 2, 2, 2]),
        25.0,
    )


def allen_cahn(d: int) -> Problem:
    h, k = 2 / d, np.arange(8)
    cells = -1 + h * (np.arange(d) + 0.5)
    L = np.eye(d, k=1) + np.eye(d, k=-1) - 2 * np.eye(d)
    L[0, 0] = L[-1, -1] = -1
    B = np.stack([abs(cells - c) < 0.125 for c in (-0.625, 0.125, 0.625)], 1).astype(float)
    return Problem(
        lambda x, u: (0.1 / h**2 * L) @ x + x - x**3 + B @ u,
        lambda x, u: 0.5 * (h * squares(x) + 0.1 * squares(u)),
        3,
        2 * np.cos(np.pi / 2 * np.outer(cells + 1, k)) / (1 + k),
        8.0,
    )


PROBLEMS = {
    "pendulum": pendulum(),
    "van_der_pol": van_der_pol(),
    "cart_pole": cart_pole(),
    "attitude": attitude(),
    **{f"allen_cahn{d}": allen_cahn(d) for d in (32, 64)},
    **{f"converse{d}": converse(d) for d in (2, 6, 20, 100)},
    **{f"rotated{d}": converse(d, rotated=True) for d in (20, 100)},
    **{f"noisy{d}": converse(d, noise=1.0) for d in (20, 100)},
}
