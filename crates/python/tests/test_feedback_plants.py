"""The default law on plants of different kinds, each of which rests at the origin.

The data file holds states, and the least cost that IPOPT found from each by Radau collocation on 80
intervals (from three first guesses, or from one beyond ten states).
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import covalue as cv


@dataclass
class Plant:
    dynamics: Callable
    cost: Callable
    controls: int
    half_widths: np.ndarray
    horizon: float
    discount_rate: float = 0.0
    control_limit: float = np.inf


def squares(v):
    return np.sum(v * v, axis=0)


def quadrotor():
    """Planar flight, with each rotor's thrust between zero and twice its share of the weight."""

    def dynamics(x, u):
        lift = 9.81 + u[0] + u[1]
        fall = lift * np.cos(x[2]) - 9.81
        return [x[3], x[4], x[5], -lift * np.sin(x[2]), fall, 12 * (u[0] - u[1])]

    def cost(x, u):
        return squares(x[:3]) + 0.1 * squares(x[3:]) + 0.05 * squares(u)

    return Plant(dynamics, cost, 2, np.array([2, 2, 1, 2, 2, 3.0]), 8.0, control_limit=4.905)


def lorenz():
    """Chaos, with one control and no discount."""

    def dynamics(x, u):
        return [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1] + u[0], x[0] * x[1] - 8 / 3 * x[2]]

    return Plant(dynamics, lambda x, u: squares(x) + 0.1 * u[0] ** 2, 1, np.full(3, 15.0), 4.0)


def crusader():
    """The usual F-8 aircraft model, near stall. The elevator enters as a cubic."""

    def dynamics(x, u):
        a, p, q, e = x[0], x[1], x[2], u[0]
        lift = -0.877 * a + q - 0.088 * a * q + 0.47 * a**2 - 0.019 * p**2 - a**2 * q + 3.846 * a**3
        moment = -4.208 * a - 0.396 * q - 0.47 * a**2 - 3.564 * a**3
        lift = lift - 0.215 * e + 0.28 * a**2 * e + 0.47 * a * e**2 + 0.63 * e**3
        return [lift, q, moment - 20.967 * e + 6.265 * a**2 * e + 46 * a * e**2 + 61.4 * e**3]

    def cost(x, u):
        return 0.125 * squares(x) + 0.5 * u[0] ** 2

    return Plant(dynamics, cost, 1, np.array([0.45, 0.3, 0.3]), 20.0, control_limit=0.25)


def springs():
    """Eight masses on hardening springs, in millimetres and kilometres a second."""
    pushed = np.eye(8)[:, ::2]

    def dynamics(x, u):
        position, speed = x[:8] / 1e3, x[8:] * 1e3
        stretch = (np.eye(9, 8) - np.eye(9, 8, -1)) @ position
        tension = stretch + 0.5 * stretch**3
        force = tension[1:] - tension[:-1] - 0.3 * speed + pushed @ u
        return [*(speed * 1e3), *(force / 1e3)]

    def cost(x, u):
        return squares(x[:8] / 1e3) + squares(x[8:] * 1e3) + squares(u)

    return Plant(dynamics, cost, 4, np.repeat([1500, 1.5e-3], 8), 20.0, 0.05)


def motor():
    """An arm held upright through a spring, by a motor whose current is 5,000 times faster."""

    def dynamics(x, u):
        twist = 8 * (x[2] - x[0])
        current = 5e3 * (u[0] - x[4] - 0.2 * x[3])
        return [x[1], 4 * np.sin(x[0]) + twist, x[3], 4 * x[4] - twist - x[3], current]

    def cost(x, u):
        return x[0] ** 2 + 0.1 * x[1] ** 2 + 0.5 * u[0] ** 2

    return Plant(dynamics, cost, 1, np.array([2, 1.5, 2, 1.5, 1]), 10.0, 0.1)


def burgers():
    """A viscous flow on 24 cells, which feeds on itself."""
    h = 1 / 25
    second = (np.eye(24, k=1) + np.eye(24, k=-1) - 2 * np.eye(24)) / h**2
    first = (np.eye(24, k=1) - np.eye(24, k=-1)) / (2 * h)
    heaters = np.kron(np.eye(4), np.ones((6, 1)))

    def dynamics(x, u):
        carried = (first @ (x * x) + x * (first @ x)) / 3
        return 0.02 * second @ x - carried + 1.5 * x * np.exp(-0.1 * x) + heaters @ u

    return Plant(
        dynamics, lambda x, u: h * squares(x) + 0.1 * squares(u), 4, np.full(24, 2.0), 10.0
    )


@pytest.mark.filterwarnings("ignore::covalue.hjb.LawWarning")
def test_a_chain_of_integrators_is_held_where_its_lqr_winds_up():
    chain = cv.hjb.Problem(
        lambda x, u: [*x[1:], u[0]],
        lambda x, u: x @ x + u @ u,
        controls=1,
        region=cv.hjb.Box([-0.9] * 4, 0.9),
        control_bounds=(-1, 1),
    )
    report = cv.hjb.solve(chain).report
    assert report.lqr.lost > 20 and report.law.lost == 0 and report.gap.median < 5e-3


@pytest.mark.parametrize("make", [quadrotor, lorenz, crusader, springs, motor, burgers])
def test_the_default_law_is_near_the_best_known(make):
    plant = make()
    known = json.loads(Path(__file__).with_suffix(".json").read_text())[make.__name__]
    problem = cv.hjb.Problem(
        plant.dynamics,
        plant.cost,
        controls=plant.controls,
        region=cv.hjb.Box(-plant.half_widths, plant.half_widths),
        discount_rate=plant.discount_rate,
        control_bounds=(-plant.control_limit, plant.control_limit),
    )
    law = cv.hjb.solve(problem)
    costs = law.simulate(problem, known["states"], horizon=2 * plant.horizon, steps=1).cost
    assert law.report.law.stabilized == 256 and law.report.cost_ratio < 1
    # IPOPT's optimum is local, so a law may beat it. That earns no credit.
    assert np.maximum(costs / known["optimal"] - 1, 0).mean() < 0.003


def test_a_quaternion_needs_no_discount():
    inertia = np.array([86.0, 85.0, 114.0])

    def dynamics(x, u):
        axis, spin = x[1:4], x[4:]
        turn = x[0] * spin + np.cross(axis, spin)
        return [-axis @ spin / 2, *(turn / 2), *((np.cross(inertia * spin, spin) + u) / inertia)]

    rows = np.random.default_rng(0).uniform(-1, 1, (1000, 7)) * [0, 1, 1, 1, 0.1, 0.1, 0.1]
    rows[:, 0] = 1
    rows[:, :4] /= np.linalg.norm(rows[:, :4], axis=1, keepdims=True)
    satellite = cv.hjb.Problem(
        dynamics,
        lambda x, u: squares(x[1:4]) + 10 * squares(x[4:]) + 0.1 * squares(u),
        controls=3,
        region=rows,
        control_bounds=(-2, 2),
    )
    report = cv.hjb.solve(satellite).report
    assert report.law.stabilized == report.states and report.gap.p90 < 1e-3
