"""Feedback laws from default settings, simulated here and compared with the optimal cost."""

import json
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Cases, Row, Rows, at_most, best_time, faster
from hjb_baselines import OpenLoop, pendulum_grid
from hjb_problems import PROBLEMS, Problem

import covalue as cv

# name: (mean gap in percent, speed over the baseline, if there is one).
# rotated100 is open: 16 is LQR's level.
TARGETS = {
    "pendulum": (0.15, 3),
    "van_der_pol": (0.4, 2),
    "cart_pole": (0.3, 2),
    "attitude": (0.3, 2),
    "allen_cahn32": (0.1, 10),
    "allen_cahn64": (0.15, 10),
    "converse2": (0.02, None),
    "converse6": (0.15, None),
    "converse20": (0.4, None),
    "converse100": (1, None),
    "rotated20": (0.5, None),
    "rotated100": (16, None),
    "noisy20": (0.5, None),
    "noisy100": (1, None),
}


def describe(p: Problem) -> cv.hjb.Problem:
    """The problem in covalue's terms. A region that is not a box is given by samples."""
    half = np.diag(p.region)
    box = np.array_equal(p.region, np.diag(half))
    return cv.hjb.Problem(
        p.dynamics,
        p.cost,
        controls=p.controls,
        region=cv.hjb.Box(-half, half) if box else p.sample(8192, 1),
        discount_rate=p.discount_rate,
        noise=p.noise,
        periodic=None if p.angle is None else {p.angle: 2 * np.pi},
        control_bounds=(-p.control_limit, p.control_limit)
        if np.isfinite(p.control_limit)
        else None,
    )


def control(p: Problem, law: Any, x: Array) -> Array:
    """A path that has blown up keeps its infinities, but the law is never shown them."""
    u = law(np.nan_to_num(x.T).clip(-1e6, 1e6)).T
    if (abs(u) > p.control_limit).any():
        raise ValueError("the law exceeds its control bounds")
    return u


def closed_loop_cost(p: Problem, law: Any, states: Array, dt: float = 0.004) -> Array:
    """By RK4. Infinite for a path that does not settle at the origin."""

    def slope(t: float, y: Array) -> Array:
        u = control(p, law, y[:-1])
        return np.vstack([*p.dynamics(y[:-1], u), np.exp(-p.discount_rate * t) * p.cost(y[:-1], u)])

    y = np.vstack([states.T, np.zeros(len(states))])
    for t in np.arange(0, 2 * p.horizon, dt):
        a = slope(t, y)
        b = slope(t + dt / 2, y + dt / 2 * a)
        c = slope(t + dt / 2, y + dt / 2 * b)
        y += dt / 6 * (a + 2 * b + 2 * c + slope(t + dt, y + dt * c))
    if p.angle is not None:
        y[p.angle] = np.sin(y[p.angle] / 2)
    return np.where(abs(y[:-1]).max(0) < 0.02, y[-1], np.inf)


def noisy_cost(p: Problem, law: Any, states: Array, dt: float = 0.004) -> Array:
    """The optimal cost plus the exact excess along one noisy path from each state."""
    x, cost, rng = states.T.copy(), p.value(states.T), np.random.default_rng(0)
    for t in np.arange(0, 2 * p.horizon, dt):
        u = control(p, law, x)
        cost += dt * np.exp(-p.discount_rate * t) * 0.5 * ((u + p.gradient(x)) ** 2).sum(0)
        x += dt * p.dynamics(x, u) + p.noise * dt**0.5 * rng.standard_normal(x.shape)
    return cost


@cache
def grid_seconds() -> float:
    """The pendulum's baseline, and the yardstick where there is none: about a second."""
    pendulum_grid(5)  # compiles
    return best_time(lambda: pendulum_grid(201))[0]


def baseline(p: Problem) -> dict[str, float]:
    if p.angle is not None:
        return {"Numba grid": grid_seconds()}
    # Methods that learn a law from optimal paths must first solve a few hundred of them.
    solver, states = OpenLoop(p, 60 if len(p.region) < 10 else 30), p.sample(8, 5)
    return {"256 IPOPT solves": 32 * best_time(lambda: [solver.solve(x) for x in states], 0.5)[0]}


def judge(p: Problem, known: Any, gap_target: float, speed_target: float | None, seed: int) -> Rows:
    states = p.sample(64, seed + 2024) if p.value else np.array(known["states"])
    optimal = p.value(states.T) if p.value else np.array(known["optimal"])
    seconds, law = best_time(lambda: cv.hjb.solve(describe(p), seed=seed), 0.5)
    with np.errstate(all="ignore"):
        gap = 100 * (
            (noisy_cost if p.noise else closed_loop_cost)(p, law.control, states) / optimal - 1
        )
    held = np.isfinite(gap)
    yield Row(held.all(), f"{held.sum()} of {held.size} states held; solved in {seconds:.2f} s")
    yield at_most("mean gap %", gap[held].mean() if held.any() else np.inf, gap_target)
    if speed_target:
        yield faster(seconds, baseline(p), speed_target)
    else:
        yield at_most(
            "time in Numba grids", seconds / grid_seconds(), 4 if len(p.region) <= 20 else 30
        )


def cases(seed: int) -> Cases:
    known = json.loads((Path(__file__).with_name("hjb_optimal.json")).read_text())
    for name, targets in TARGETS.items():
        yield f"hjb {name}", partial(judge, PROBLEMS[name], known.get(name), *targets, seed)
