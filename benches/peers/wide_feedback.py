"""Feedback laws for plants of other kinds, against open-loop solves by IPOPT."""

import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import Array, Cases, Row, Rows, at_most, best_time, faster
from hjb_baselines import OpenLoop
from hjb_problems import PROBLEMS, Problem, squares
from scipy.integrate import solve_ivp
from score_hjb import closed_loop_cost, describe, noisy_cost

import covalue as cv


def ball_and_beam() -> Problem:
    def dynamics(x: Array, u: Array) -> list:
        torque = u[0] - 0.5 * x[0] * (2 * x[1] * x[3] + 9.81 * np.cos(x[2]))
        roll = 5 / 7 * (x[0] * x[3] ** 2 - 9.81 * np.sin(x[2]))
        return [x[1], roll, x[3], torque / (0.5 * x[0] ** 2 + 0.2)]

    return Problem(
        dynamics, lambda x, u: squares(x) + squares(u), 1, np.diag([1.5, 1, 0.4, 0.5]), 12.0
    )


def double_pendulum() -> Problem:
    """Two links upright on a cart, whose acceleration is the control."""

    def dynamics(x: Array, u: Array) -> list:
        cos, sin = np.cos(x[1] - x[2]), np.sin(x[1] - x[2])
        lower = 4 * (9.81 * np.sin(x[1]) - u[0] * np.cos(x[1])) - sin * x[5] ** 2
        upper = 2 * (9.81 * np.sin(x[2]) - u[0] * np.cos(x[2])) + sin * x[4] ** 2
        inertia = 2 - cos**2
        return [*x[3:], u[0], (lower - cos * upper) / inertia, (2 * upper - cos * lower) / inertia]

    def cost(x: Array, u: Array) -> Array:
        return x[0] ** 2 + 10 * squares(x[1:3]) + 0.1 * squares(x[3:]) + 0.05 * squares(u)

    return Problem(dynamics, cost, 1, np.diag([1, 0.25, 0.25, 0.5, 0.5, 0.5]), 10.0)


def crane() -> Problem:
    """A gantry with bounded accelerations, and a rope of about six metres."""

    def dynamics(x: Array, u: Array) -> list:
        sway = 9.81 * np.sin(x[2]) + np.cos(x[2]) * u[0] + 2 * x[4] * x[5]
        return [*x[3:], u[0], u[1], -sway / (6 + x[1])]

    def cost(x: Array, u: Array) -> Array:
        return squares(x) + 49 * x[2] ** 2 + squares(u)

    return Problem(dynamics, cost, 2, np.diag([10, 3, 0.2, 1, 0.5, 0.2]), 30.0, control_limit=1.0)


def lorenz96() -> Problem:
    """Twenty sites of a chaotic ring, with a control on every other."""
    pushed = np.eye(20)[:, ::2]

    def dynamics(x: Array, u: Array) -> Array:
        return (np.roll(x, -1) - np.roll(x, 2)) * (np.roll(x, 1) + 4) - x + pushed @ u

    return Problem(dynamics, lambda x, u: squares(x) + squares(u), 10, 3 * np.eye(20), 6.0)


def dense_cubic() -> Problem:
    """A random unstable plant with cubic damping, whose value has no structure to find."""
    rng = np.random.default_rng(1)
    A, B = rng.normal(size=(16, 16)) / 4, rng.normal(size=(16, 4)) / 4
    return Problem(
        lambda x, u: A @ x - x**3 + B @ u, lambda x, u: squares(x) + squares(u), 4, np.eye(16), 25.0
    )


PLANTS = {
    "ball and beam, 4 states": ball_and_beam(),
    "double pendulum, 6 states": double_pendulum(),
    "bounded crane, 6 states": crane(),
    "dense cubic plant, 16 states": dense_cubic(),
    "Lorenz 96, 20 states": lorenz96(),
}


def law_against_ipopt(plant: Problem, seed: int) -> Rows:
    with warnings.catch_warnings(action="ignore", category=cv.hjb.LawWarning):
        seconds, law = best_time(lambda: cv.hjb.solve(describe(plant), seed=seed), 0.3)
    is_small = len(plant.region) < 10
    solver, states = (
        OpenLoop(plant, 60 if is_small else 30),
        plant.sample(16 if is_small else 4, seed),
    )
    start = time.perf_counter()
    optimal = np.array([solver.solve(x) for x in states])
    each = (time.perf_counter() - start) / len(states)
    costs = law.simulate(describe(plant), states, horizon=3 * plant.horizon).cost
    report = law.report
    yield Row(report.law.lost == 0, f"{report.law.stabilized} of {report.states} states held")
    # IPOPT's optimum is local, so a law may beat it. That earns no credit.
    yield at_most("mean gap %", 100 * np.maximum(costs / optimal - 1, 0).mean(), 1)
    yield faster(seconds, {"256 IPOPT solves": 256 * each}, 2)


def simulation_against_scipy(paths: int, seed: int) -> Rows:
    plant = double_pendulum()
    problem, states = describe(plant), plant.sample(paths, seed)
    law, times = cv.hjb.solve(problem), np.linspace(0, plant.horizon, 201)

    def slope(_: float, y: Array) -> Array:
        x = y.reshape(6, paths)
        return np.ravel(plant.dynamics(x, law.control(x.T).T))

    def by_scipy() -> Array:
        settings = {"method": "RK45", "t_eval": times, "rtol": 1e-6, "atol": 1e-8}
        return solve_ivp(slope, times[[0, -1]], states.T.ravel(), **settings).y

    seconds, ours = best_time(lambda: law.simulate(problem, states, horizon=plant.horizon), 0.3)
    peer, theirs = best_time(by_scipy, 0.3)
    difference = ours.states - theirs.reshape(6, paths, -1).transpose(1, 2, 0)
    yield at_most("difference", abs(difference).max() / abs(theirs).max(), 1e-4)
    yield faster(seconds, {"SciPy, all paths as one system": peer}, 2)


def estimate_against_truth(name: str, seed: int) -> Rows:
    """The report's median gap, beside the true one from other states."""
    plant = PROBLEMS[name]
    if plant.value:
        states = plant.sample(64, seed + 2024)
        optimal = plant.value(states.T)
    else:
        known = json.loads(Path(__file__).with_name("hjb_optimal.json").read_text())[name]
        states, optimal = np.array(known["states"]), np.array(known["optimal"])
    law = cv.hjb.solve(describe(plant), seed=seed)
    costs = (noisy_cost if plant.noise else closed_loop_cost)(plant, law.control, states)
    true, estimated = 100 * np.median(costs / optimal - 1), 100 * law.report.gap.median
    text = f"median gap {true:.2g}%, estimated as {estimated:.2g}% (within a factor of two)"
    yield Row(0.5 <= estimated / true <= 2, text)


def cases(seed: int) -> Cases:
    for name in ("cart_pole", "attitude", "allen_cahn32", "converse20", "rotated100", "noisy20"):
        yield f"report for {name}", partial(estimate_against_truth, name, seed)
    for name, plant in PLANTS.items():
        yield f"law for {name}", partial(law_against_ipopt, plant, seed)
    for paths in (1, 256):
        yield f"closed loop from {paths} states", partial(simulation_against_scipy, paths, seed)
