"""Stochastic control with known answers: varying noise, walls, deadlines and discrete time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness import Array, Cases, Row, Rows, at_most, best_time, faster
from scipy import integrate, linalg, stats
from scipy.interpolate import RegularGridInterpolator
from score_hjb import grid_seconds

import covalue as cv


def solved(limit: float, *arguments: Any, **settings: Any) -> tuple[cv.hjb.Law, Row]:
    """The law, and the row for its time in the pendulum's Numba grids, of about a second each."""
    seconds, law = best_time(lambda: cv.hjb.solve(cv.hjb.Problem(*arguments, **settings)), 0.1)
    return law, at_most("time in Numba grids", seconds / grid_seconds(), limit)


def worst(found: Any, right: Any) -> float:
    return float(np.max(abs(found / right - 1)))


def merton(gamma: float, rho: float = 0.05, r: float = 0.03) -> Rows:
    """Wealth in levels. The controls are consumption and the sums in three correlated assets."""
    excess, root = (
        np.array([0.03, 0.04, 0.06]),
        np.array([[0.15, 0, 0], [0.08, 0.18, 0], [0.1, 0.05, 0.25]]),
    )
    shares = np.linalg.solve(root @ root.T, excess) / gamma
    eaten = (rho - (1 - gamma) * (r + excess @ shares / 2)) / gamma
    law, row = solved(
        1,
        lambda w, u: [r * w[0] + excess @ u[1:] - u[0]],
        lambda w, u: u[0] ** (1 - gamma) / (gamma - 1),
        noise=lambda w, u: [u[1:] @ root],
        controls=4,
        region=cv.hjb.Box(0.5, 5),
        discount_rate=rho,
        control_bounds=([0] + 3 * [-np.inf], None),
        state_bounds=(0, None),
    )
    wealth = np.linspace(0.5, 5, 10)[:, None]
    yield at_most(
        "worst relative error of a control",
        worst(law.control(wealth), wealth * np.r_[eaten, shares]),
        0.01,
    )
    yield row


def multiplicative(n: int, seed: int) -> Rows:
    """dx = (Ax + Bu) dt + (Cx + Du) dw. Policy iteration gives the optimum here."""
    rng, m = np.random.default_rng(seed), n // 3
    A, B, C, D = (
        scale * rng.standard_normal((n, k)) / n**0.5
        for scale, k in ((0.7, n), (2, m), (0.5, n), (0.6, m))
    )
    A, eye, K = A - 0.8 * np.eye(n), np.eye(n), np.zeros((m, n))

    def value(K: Array) -> Any:
        drift, spread = (A - B @ K - 0.25 * eye).T, (C - D @ K).T
        return -linalg.solve(
            np.kron(drift, eye) + np.kron(eye, drift) + np.kron(spread, spread),
            (eye + 0.1 * K.T @ K).ravel(),
        ).reshape(n, n)

    for _ in range(15):
        X = value(K)
        K = linalg.solve(0.1 * np.eye(m) + D.T @ X @ D, B.T @ X + D.T @ X @ C)
    law, row = solved(
        2,
        lambda x, u: A @ x + B @ u,
        lambda x, u: x @ x + 0.1 * u @ u,
        noise=lambda x, u: (C @ x + D @ u)[:, None],
        controls=m,
        region=cv.hjb.Box(-np.ones(n), np.ones(n)),
        discount_rate=0.5,
    )
    x = rng.uniform(-1, 1, (64, n))
    yield at_most(
        "relative error of the controls",
        linalg.norm(law.control(x) + x @ K.T) / linalg.norm(x @ K.T),
        1e-3,
    )
    yield row


def upwind(assets: int, incomes: int) -> Callable[[Array], Array]:
    """Consumption at (a, z), by the implicit scheme of Achdou, Han, Lasry, Lions and Moll."""
    a, z = 30 * np.linspace(0, 1, assets) ** 2, np.linspace(-1.3, 1.3, incomes)
    da, dz, y = np.diff(a), z[1] - z[0], np.exp(z)[:, None] + 0.03 * a
    up, down = 0.02 / dz**2 - 0.15 * z / dz, 0.02 / dz**2 + 0.15 * z / dz
    up[-1] = down[0] = 0
    shocks, V = (
        sp.kron(sp.diags([down[1:], -up - down, up[:-1]], [-1, 0, 1]), sp.eye(assets)),
        -20 / (y + 0.02 * a),
    )
    for _ in range(100):
        c = np.maximum(np.diff(V) / da, 1e-12) ** -0.5
        saved = np.maximum(y - np.c_[c, y[:, -1]], 0)
        spent = np.maximum(np.c_[y[:, 0], c] - y, 0) * (saved == 0)
        right, left, c = (
            (saved / np.r_[da, 1]).ravel(),
            (spent / np.r_[1, da]).ravel(),
            y - saved + spent,
        )
        generator = sp.diags([left[1:], -left - right, right[:-1]], [-1, 0, 1]) + shocks
        V, old = (
            sp.linalg.spsolve(
                (0.051 * sp.eye(V.size) - generator).tocsc(), (0.001 * V - 1 / c).ravel()
            ).reshape(V.shape),
            V,
        )
        if worst(V, old) < 1e-6:
            break
    return RegularGridInterpolator((a, z), c.T)


def huggett() -> Rows:
    """A household that cannot borrow, with log income following an Ornstein-Uhlenbeck process."""
    seconds, law = best_time(
        lambda: cv.hjb.solve(
            cv.hjb.Problem(
                lambda x, c: [np.exp(x[1]) + 0.03 * x[0] - c[0], -0.3 * x[1]],
                lambda x, c: 1 / c[0],
                noise=[0, 0.2],
                controls=1,
                region=cv.hjb.Box([0, -0.5], [10, 0.5]),
                discount_rate=0.05,
                control_bounds=(0, None),
                state_bounds=([0, -np.inf], None),
            )
        ),
        0.1,
    )
    x = np.array([[0, -0.5]] + [[a, z] for a in (0.1, 1, 5, 10) for z in (-0.5, 0, 0.5)])
    right, (peer_seconds, peer) = upwind(1200, 105)(x), best_time(partial(upwind, 400, 53), 0.1)
    yield at_most(
        f"worst relative error of consumption (the peer's is {worst(peer(x), right):.2g})",
        worst(law.control(x)[:, 0], right),
        0.002,
    )
    yield faster(seconds, {"upwind scheme in SciPy": peer_seconds}, 2)


def brock_mirman(alpha: float = 0.36, beta: float = 0.96) -> Rows:
    """Stochastic growth in discrete time, in levels. Consumption is (1 - alpha beta) of output."""

    def output(x: Any) -> Any:
        return np.exp(x[1]) * x[0] ** alpha

    law, row = solved(
        1,
        lambda x, c: [output(x) - c[0], 0.9 * x[1]],
        lambda x, c: -np.log(c[0]),
        noise=[0, 0.05],
        discrete=True,
        discount=beta,
        controls=1,
        region=cv.hjb.Box([0.02, -0.3], [0.6, 0.3]),
        control_bounds=(0, None),
        state_bounds=([0, -np.inf], None),
    )
    x = np.array([[k, z] for k in (0.02, 0.1, 0.6) for z in (-0.3, 0, 0.3)])
    yield at_most(
        "worst relative error of consumption",
        worst(law.control(x)[:, 0], (1 - alpha * beta) * output(x.T)),
        0.002,
    )
    yield row


def hundred_states(strength: float) -> Rows:
    """Han, Jentzen and E's problem, whose value the Cole-Hopf transform gives."""

    def final(x: Any) -> Any:
        return np.log((1 + np.sum(x * x, axis=0)) / 2)

    exact = (
        np.log(50)
        - np.log(
            integrate.quad(
                lambda s: stats.chi2.pdf(s, 100) * ((0.5 + s) / 50) ** -strength, 10, 300
            )[0]
        )
        / strength
    )
    law, row = solved(
        10,
        lambda x, u: 2 * strength**0.5 * u,
        lambda x, u: u @ u,
        noise=2**0.5,
        horizon=1,
        final_cost=final,
        controls=100,
        region=np.zeros((1, 100)),
    )
    rng, x, free, cost = np.random.default_rng(0), np.zeros((4000, 100)), 0, 0
    for t in np.arange(100) / 100:
        u, shock = law.control(x, time=t), 0.02**0.5 * rng.standard_normal(x.shape)
        x, free, cost = (
            x + 0.02 * strength**0.5 * u + shock,
            free + shock,
            cost + 0.01 * np.sum(u * u, axis=1),
        )
    idle = integrate.quad(lambda s: stats.chi2.pdf(s, 100) * np.log(0.5 + s), 10, 300)[
        0
    ]  # a control variate
    yield at_most(
        f"relative error of the value {exact:.4f}",
        worst(law.value(np.zeros(100), time=0), exact),
        1e-3,
    )
    yield at_most(
        "share of the possible saving that is missed",
        (np.mean(cost + final(x.T) - final(free.T)) + idle - exact) / (idle - exact),
        0.05,
    )
    yield row


def cases(seed: int) -> Cases:
    yield "noise merton 3", partial(merton, 3)
    yield "noise merton 6", partial(merton, 6)
    yield "noise multiplicative", partial(multiplicative, 24, seed)
    yield "noise huggett", huggett
    yield "noise brock-mirman", brock_mirman
    yield "noise hundred 1", partial(hundred_states, 1)
    yield "noise hundred 20", partial(hundred_states, 20)
