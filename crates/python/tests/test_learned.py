"""Laws learned from plans, against closed forms and plans; and their deployment."""

import ctypes
import pickle
import subprocess
import warnings
from functools import cache

import numpy as np
import pytest
from scipy import linalg, optimize

import covalue as cv

Box, Problem = cv.hjb.Box, cv.hjb.Problem
A, B = np.array([[1, 0.2], [0, 1]]), np.array([[0.02], [0.2]])
STARTS = np.random.default_rng(5).uniform([-2, -0.4], [2, 0.4], (24, 2))
TARGETS = np.random.default_rng(6).uniform(-1, 1, (24, 1))

pytestmark = pytest.mark.filterwarnings("ignore::covalue.hjb.LawWarning")


def learn(problem, **settings):
    return cv.hjb.solve(problem, method="plans", effort=0.2, **settings)


def follow(law, step, x, p, steps):
    """The states and controls at each step."""
    states, controls = [x], []
    for k in range(steps):
        controls.append(law.control(states[-1], parameters=p, time=k))
        states.append(step(states[-1], controls[-1]))
    return np.array(states), np.array(controls)


def roll(x, u):
    return x @ A.T + u @ B.T


@cache
def deadline():
    """A cart has 25 steps to reach a target, under a speed limit."""
    problem = Problem(
        lambda x, u, p: roll(x, u),
        lambda x, u, p: (x[0] - p[0]) ** 2 + 0.1 * u[0] ** 2,
        discrete=True,
        controls=1,
        region=Box([-2, -0.4], [2, 0.4]),
        parameters=Box(-1, 1),
        horizon=25,
        final_cost=lambda x, p: 5 * x[1] ** 2,
        control_bounds=(-1, 1),
        state_bounds=([-np.inf, -0.6], [np.inf, 0.6]),
    )
    return problem, learn(problem)


@cache
def regulator():
    problem = Problem(
        roll, lambda x, u: x @ x + u @ u, discrete=True, controls=1, region=Box([-2, -1], [2, 1])
    )
    return problem, learn(problem)


def test_the_law_of_a_linear_plant_is_its_regulator():
    law, X = regulator()[1], linalg.solve_discrete_are(A, B, np.eye(2), 1)
    states, controls = follow(law, roll, STARTS, None, 250)
    optimum = np.sum(STARTS @ X * STARTS, axis=1)
    costs = np.sum(states**2, axis=(0, 2)) + np.sum(controls**2, axis=(0, 2))
    assert np.mean(costs / optimum) < 1.002
    assert abs(states[-1]).max() < 1e-10
    assert np.median(abs(law.value(STARTS) / optimum - 1)) < 0.02
    assert linalg.norm(law.gradient(STARTS) - 2 * STARTS @ X) < 0.1 * linalg.norm(2 * STARTS @ X)


def test_a_law_keeps_its_limits_and_costs_little_more_than_plans():
    problem, law = deadline()
    states, controls = follow(law, roll, STARTS, TARGETS, 25)
    assert 0.59 < abs(states[..., 1]).max() < 0.6001
    assert abs(controls).max() == 1
    running = (states[:-1, :, 0] - TARGETS.T) ** 2 + 0.1 * controls[..., 0] ** 2
    costs = running.sum(0) + 5 * states[-1, :, 1] ** 2
    assert 0.9999 < costs.sum() / cv.hjb.plan(problem, STARTS, parameters=TARGETS).cost.sum() < 1.01


def test_a_law_rests_at_the_best_steady_state_even_with_its_input_on_a_bound():
    def step(x, u):
        return x + 0.3 * (u - np.sinh(x))

    law = learn(
        Problem(
            lambda x, u, p: step(x, u),
            lambda x, u, p: (x[0] - p[0]) ** 2 + 0.1 * u[0] ** 2,
            discrete=True,
            discount=0.9,
            controls=1,
            region=Box(-1, 1),
            parameters=Box(0, 1.5),
            control_bounds=(-1, 1),
        )
    )

    def rest(p):
        # The price of the state balances the control's marginal cost.
        def imbalance(x):
            return 0.9 * 2 * (x - p) + 0.2 * np.sinh(x) / 0.3 * (1 - 0.9 * (1 - 0.3 * np.cosh(x)))

        return min(optimize.brentq(imbalance, -1, 2, xtol=1e-14), np.arcsinh(1))

    p = np.array([[0.1], [0.5], [0.8], [1.4]])
    ends = follow(law, step, np.zeros((4, 1)), p, 150)[0][-1, :, 0]
    assert ends == pytest.approx([rest(each) for each in p[:, 0]], abs=1e-8)


def house(x, u, p):
    """The air follows the heater in half an hour, and the wall takes two days."""
    flow = (x[1] - x[0]) / 1.5e-3
    return [(flow + u[0]) / 1.2e6, ((p[1] - x[1]) / 7e-3 - flow) / 2e7]


def test_a_thermostat_rests_at_its_setpoint_up_to_full_power_and_falls_short_beyond():
    problem = Problem(
        house,
        lambda x, u, p: (x[0] - p[0]) ** 2,
        controls=1,
        region=Box([14, 12], [24, 22]),
        parameters=Box([18, -15], [22, 15]),
        control_bounds=(0, 4000),
        sample_time=300,
    )
    law = learn(problem)
    assert law.report.law.lost == 0

    # Full power holds the air 34 degrees above the outside.
    p = np.array([[21, 21 - rise] for rise in (20, 33, 33.4, 33.7, 33.95, 34.2, 35.5)])
    starts, days = np.tile([16.5, 14], (len(p), 1)), 60 * 86400
    paths, rest = law.simulate(problem, starts, horizon=days, parameters=p), p[:, 1] + 34
    assert paths.states[:, -1, 0] == pytest.approx(np.minimum(21, rest), abs=1e-6)
    best = cv.hjb.plan(problem, starts, parameters=p).cost
    assert paths.cost - np.maximum(21 - rest, 0) ** 2 * days == pytest.approx(best, rel=0.01)
    # The value is steep where full power is just enough, and is right only in its size there.
    values = law.value(starts, parameters=p)
    assert values[0] == pytest.approx(best[0], rel=0.15)
    assert values == pytest.approx(best, abs=2 * abs(best).max())


def compiled(law, folder, precision):
    (folder / "law.c").write_text(law.to_c("law", precision=precision))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]
    command = ["cc", *strict, "-O1", "-shared", "-fPIC", "law.c", "-o", "law.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "law.so")).law


@pytest.mark.parametrize(("precision", "error"), [("double", 1e-9), ("float", 2e-3)])
def test_the_exported_c_keeps_the_limits_as_the_law_does(tmp_path, precision, error):
    law, number = deadline()[1], getattr(ctypes, f"c_{precision}")
    function, control = compiled(law, tmp_path, precision), (number * 1)()

    def call(x, p, time):
        return function((number * 2)(*x), (number * 1)(*p), number(time), control)

    states, controls = follow(law, roll, STARTS, TARGETS, 25)
    for k, s in np.ndindex(25, len(STARTS)):
        assert call(states[k, s], TARGETS[s], k) == 0
        assert control[0] == pytest.approx(controls[k, s, 0], abs=error)
    assert call([0, np.nan], [0], 0) == call([0, 0], [np.inf], 0) == call([0, 0], [0], 26) == 1
    assert precision == "double" or "double" not in law.to_c(precision=precision)


@pytest.mark.parametrize("method", ["lqr", "network", "grid"])
def test_every_kind_of_law_is_exported_in_float_and_traced(tmp_path, method):
    def swing(x, u):
        return [x[1], np.sin(x[0]) + u[0]]

    plant = {"controls": 1, "region": Box([-1, -1], [1, 1])}
    law = cv.hjb.solve(
        Problem(swing, lambda x, u: x @ x + u @ u, **plant), method=method, effort=0.02
    )
    function, control = compiled(law, tmp_path, "float"), (ctypes.c_float * 1)()
    for x in STARTS:
        assert function((ctypes.c_float * 2)(*x), control) == 0
        assert control[0] == pytest.approx(law.control(x)[0], abs=1e-3)
    priced = Problem(swing, lambda x, u: law.value(x) + u @ u, **plant)
    assert priced.cost(STARTS, np.zeros((24, 1))) == pytest.approx(law.value(STARTS))


def test_a_rollout_brings_many_coupled_states_near_their_plans(tmp_path):
    rng, n = np.random.default_rng(3), 13
    A, B = rng.normal(size=(n, n)) / 3, rng.normal(size=(n, 5)) / 3
    plant = Problem(
        lambda x, u: A @ (x - 2) - (x - 2) ** 3 + B @ u,
        lambda x, u: (x - 2) @ (x - 2) + u @ u + 0.2 * x[0],
        controls=5,
        region=Box(np.ones(n), np.full(n, 3)),
        discount_rate=0.2,
    )
    starts = rng.uniform(1, 3, (8, n))
    best = np.array([cv.hjb.plan(plant, x).cost for x in starts])
    with warnings.catch_warnings(action="ignore", category=cv.hjb.LawWarning):
        law, network = cv.hjb.solve(plant), cv.hjb.solve(plant, method="network")
    paths = [each.simulate(plant, starts, horizon=80) for each in (law, network)]
    gaps = [np.median(path.cost / best - 1) for path in paths]
    assert gaps[0] < min(0.005, gaps[1] / 2)
    assert paths[0].states[:, -1] == pytest.approx(paths[1].states[:, -1], abs=1e-5)

    # Far from the region the rollout's steps are unstable, and the network acts alone.
    assert law.control(starts[0] + 50) == pytest.approx(network.control(starts[0] + 50))
    controls = pickle.loads(pickle.dumps(law)).control(starts)
    assert controls == pytest.approx(np.array([law.control(x) for x in starts]), abs=1e-9)
    for precision, error in [("double", 1e-9), ("float", 1e-2)]:
        (folder := tmp_path / precision).mkdir()
        function, number = compiled(law, folder, precision), getattr(ctypes, f"c_{precision}")
        for x, expected in zip(starts, controls, strict=True):
            assert function((number * n)(*x), control := (number * 5)()) == 0
            assert list(control) == pytest.approx(expected, abs=error)


def test_the_value_closes_a_short_plan():
    problem, law = regulator()
    short = Problem(
        roll,
        lambda x, u: x @ x + u @ u,
        discrete=True,
        controls=1,
        region=Box([-2, -1], [2, 1]),
        horizon=5,
        final_cost=law.value,
    )
    endless, closed = (cv.hjb.plan(each, [1.5, 0.3]) for each in (problem, short))
    assert closed.cost == pytest.approx(endless.cost, rel=0.02)
    assert closed.controls[0] == pytest.approx(endless.controls[0], rel=0.05)


def test_a_control_is_traced_unless_it_searches():
    plant = {"discrete": True, "controls": 1, "region": Box([-2, -1], [2, 1])}
    law, keeper = regulator()[1], deadline()[1]
    inner = Problem(lambda x, u: roll(x, u + law.control(x)), lambda x, u: x @ x + u @ u, **plant)
    assert inner.dynamics(STARTS, np.zeros((24, 1))) == pytest.approx(
        roll(STARTS, law.control(STARTS))
    )
    with pytest.raises(cv.InputError, match="search"):
        Problem(roll, lambda x, u: u @ u + keeper.control(x, parameters=[0], time=0)[0], **plant)


def test_a_learned_law_pickles():
    law = deadline()[1]
    copy, inputs = pickle.loads(pickle.dumps(law)), {"parameters": TARGETS, "time": np.arange(24)}
    for name in ("control", "value", "gradient"):
        assert (getattr(copy, name)(STARTS, **inputs) == getattr(law, name)(STARTS, **inputs)).all()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"time": 0}, "parameters"),
        ({"parameters": [0]}, "time"),
        ({"parameters": [0, 0], "time": 0}, "parameters"),
        ({"parameters": [np.nan], "time": 0}, "parameters"),
        ({"parameters": [0], "time": 26}, "horizon"),
        ({"parameters": [0], "time": -1}, "horizon"),
    ],
)
@pytest.mark.parametrize("x", [STARTS, STARTS[0]])
def test_missing_or_bad_inputs_are_named(x, inputs, cause):
    with pytest.raises(cv.InputError, match=cause):
        deadline()[1].control(x, **inputs)


def test_a_law_knows_what_it_was_tested_on():
    law = deadline()[1]
    assert law.covers([0.5, 0.1], parameters=[0.2]) is True
    assert not law.covers([0.5, 0.1], parameters=[1.5])
    assert law.covers([[0, 0.55], [0, 0.7], [9, 0]], parameters=[0]).tolist() == [
        True,
        False,
        False,
    ]


def test_a_size_can_be_asked_for():
    problem, large = regulator()
    assert learn(problem, max_size=5000).report.size <= 5000 < large.report.size
    with pytest.raises(cv.InputError, match="max_size"):
        learn(problem, max_size=100)
