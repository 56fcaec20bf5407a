"""Plans, from Python."""

import pickle

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import linprog

import covalue as cv
from covalue.hjb import Box, Predictive, Problem, plan


def mass(**settings):
    settings = {"controls": 1, "region": Box([-2, -2], 2), "control_bounds": (-1, 1)} | settings
    return Problem(lambda x, u: [x[1], u[0]], lambda x, u: x @ x + u @ u, **settings)


def test_goddards_rocket_reaches_its_published_height_on_a_smooth_singular_arc():
    def rocket(x, u):
        drag = 310 * x[1] ** 2 * np.exp(-500 * (x[0] - 1))
        return [x[1], (u[0] - drag) / x[2] - 1 / x[0] ** 2, -2 * u[0]]

    problem = Problem(
        rocket,
        lambda x, u: x[1],
        objective="maximize",
        controls=1,
        region=[[1, 0, 1]],
        horizon=(0.01, 1),
        control_bounds=(0, 3.5),
        state_bounds=([1, 0, 0.6], None),
    )
    found = plan(problem, [1, 0, 1])
    assert found.cost == pytest.approx(0.012837, rel=1e-4)
    arc = found.controls[(found.times > 0.035) & (found.times < 0.06), 0]
    assert abs(np.diff(arc)).max() < 0.3 < arc.min()


def test_a_sampled_plan_is_what_another_integrator_makes_of_its_controls():
    def swing(x, u):
        return [x[1], 9 * np.sin(x[0]) - 0.2 * x[1] + u[0]]

    def cost(x, u):
        return x[0] ** 2 + 0.01 * u[0] ** 2

    problem = Problem(swing, cost, controls=1, region=Box([-2, -2], 2), sample_time=0.25, horizon=2)
    found, total = plan(problem, [2, 0]), 0
    for x, u, after in zip(found.states, found.controls, found.states[1:], strict=False):
        rates = lambda t, y, u=u: [*swing(y, u), cost(y, u)]  # noqa: E731
        end = solve_ivp(rates, (0, 0.25), [*x, 0], rtol=1e-11, atol=1e-12).y[:, -1]
        np.testing.assert_allclose(end[:2], after, atol=1e-5)
        total += end[2]
    assert found.cost == pytest.approx(total, rel=1e-5)


def test_a_lossy_battery_costs_what_its_linear_program_does():
    def price(t):
        return 0.2 + 0.1 * np.sin(t / 3.8)

    problem = Problem(
        lambda x, u, t: x + 0.9 * cv.maximum(u, 0) + cv.minimum(u, 0) / 0.9,
        lambda x, u, t: price(t) * cv.maximum(0, u[0] + 2e3),
        controls=1,
        region=[[5e3]],
        control_bounds=(-3e3, 3e3),
        state_bounds=(0, 1e4),
        discrete=True,
        time_dependent=True,
        horizon=48,
    )
    # The variables are the charge, the discharge and the purchase of each hour.
    one, sums = np.eye(48), np.tri(48)
    stored = np.c_[0.9 * sums, -sums / 0.9, 0 * one]
    right = linprog(
        np.r_[np.zeros(96), price(np.arange(48))],
        np.r_[stored, -stored, np.c_[one, -one, -one]],
        np.repeat([5e3, 5e3, -2e3], 48),
        bounds=[(0, 3e3)] * 96 + [(0, None)] * 48,
    )
    assert plan(problem, [5e3]).cost == pytest.approx(right.fun, rel=1e-5)


def test_shapes_follow_the_clock_and_the_rows():
    sampled = plan(mass(sample_time=0.5, horizon=3, constraints=lambda x, u: [-x[1] - 1]), [1, 0])
    assert sampled.times.tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3]
    shapes = [
        getattr(sampled, name).shape for name in ("states", "controls", "gains", "multipliers")
    ]
    assert shapes == [(7, 2), (6, 1), (6, 1, 2), (7, 1)]
    assert isinstance(sampled.cost, float) and sampled.solved is True

    problem, starts = mass(horizon=6), [[2, 2], [0.1, 0]]
    rows = plan(problem, starts)
    assert rows.controls.shape[:2] == rows.states.shape[:2] == rows.times.shape
    for i, (row, start) in enumerate(zip(rows, starts, strict=True)):
        alone = plan(problem, start)
        assert row.cost == alone.cost == rows.cost[i]
        np.testing.assert_array_equal(rows.states[i, : len(alone.times)], alone.states)
        np.testing.assert_array_equal(rows.states[i, -1], alone.states[-1])


def test_an_infeasible_start_names_the_limit_and_the_time_and_loses_no_other_row():
    problem = mass(sample_time=0.5, horizon=5, constraints=lambda x, u: [-x[0] - 9, x[0] - 2])
    with pytest.raises(cv.NoSolutionError, match=r"constraints\[1\] by 2.5.* at time 3") as raised:
        plan(problem, [0, 3])
    assert raised.value.cause == "infeasible"
    rows = plan(problem, [[0, 3], [0, 1]])
    assert rows.solved.tolist() == [False, True] and rows.status[1] == "solved"


def test_a_search_that_stops_short_holds_its_last_path():
    with pytest.raises(cv.ConvergenceError) as raised:
        plan(mass(sample_time=0.5, horizon=5), [2, 1], max_iterations=1)
    assert not raised.value.last.solved and raised.value.last.states.shape == (11, 2)


@pytest.mark.parametrize(("objective", "sign"), [("minimize", 1), ("maximize", -1)])
def test_an_endless_cost_is_counted_beyond_rest(objective, sign):
    def cost(x, u):
        return sign * ((x[0] - 2) ** 2 + u[0] ** 2)

    problem = Problem(lambda x, u: u - x, cost, objective=objective, controls=1, region=Box(-1, 3))
    # Rest is at x = u = 1, where it costs 2 and the costate is -2.
    found = plan(problem, [-1])
    offsets = found.states[:, 0] - 1
    values = sign * ((np.sqrt(2) - 1) * offsets**2 - 2 * offsets)
    assert found.cost == pytest.approx(values[0], rel=1e-6)
    assert found.costs_to_go == pytest.approx(values, abs=1e-3)


def test_a_cost_that_never_falls_to_that_of_rest_is_no_plan():
    # The state can rest at 0 for a cost of 1, but cannot get there from beyond 1.
    problem = Problem(
        lambda x, u: x * (x - 1) * (3 - x) + u,
        lambda x, u: 1 + x @ x + u @ u,
        controls=1,
        region=Box(-1, 3),
        control_bounds=(-0.1, 0.1),
    )
    with pytest.raises(cv.ConvergenceError, match="discount"):
        plan(problem, [3])


@pytest.mark.parametrize("side", [-1, 1])
def test_a_guess_picks_the_route(side):
    problem = Problem(
        lambda x, u: u,
        lambda x, u: u @ u,
        controls=2,
        region=Box([-2, -2], 2),
        horizon=1,
        constraints=lambda x, u: [1 - x @ x],
        final_constraints=lambda x: x - [2, 0],
    )
    states = [[-2, 0], [0, 1.5 * side], [2, 0]]
    for guess in [
        (states, None),
        ([0, 0.5, 1], states, None),
        (None, [[4, 8 * side], [4, -8 * side]]),
    ]:
        found = plan(problem, [-2, 0], guess=guess)
        assert found.cost == pytest.approx((2 * 3**0.5 + np.pi / 3) ** 2, rel=1e-5)
        assert (side * found.states[:, 1]).max() > 0.99


def test_a_plan_is_its_own_best_guess_after_pickling():
    problem = mass(sample_time=0.1, horizon=5)
    cold = pickle.loads(pickle.dumps(plan(problem, [2, 1])))
    warm = plan(problem, [2, 1], guess=cold)
    assert 2 * warm.iterations <= cold.iterations
    assert warm.cost == pytest.approx(cold.cost, rel=1e-6)


def test_predictive_control_keeps_time_and_settles():
    controller, x = Predictive(mass(sample_time=0.5, horizon=5)), [2, 1]
    for step in range(30):
        found = controller.step(x)
        assert found.times[[0, -1]].tolist() == [step / 2, step / 2 + 5]
        x = found.states[1]
    assert abs(x).max() < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x0": [[0, 0], [np.nan, 0]]}, "x0 of row 1"),
        ({"x0": [0, 0, 0]}, "x0 has length 3"),
        ({"x0": [0, 0], "parameters": [1]}, "parameters has length 1"),
        ({"x0": [0, 0], "time": 0.2}, "whole number of steps"),
        ({"x0": np.zeros((3, 2)), "time": [0, 1]}, "time has 2 rows"),
        ({"x0": [0, 0], "guess": (np.zeros((4, 3)), None)}, "rows of length 2"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cv.InputError, match=message):
        plan(mass(sample_time=0.5, horizon=5), **arguments)
