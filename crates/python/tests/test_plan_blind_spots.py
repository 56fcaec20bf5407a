"""Problems in which a short plan or a coarse mesh looks right, and is not."""

import numpy as np
import pytest

import covalue as cv
from covalue.hjb import Box, Problem, plan

LINE = {"controls": 1, "region": Box([-1], [1])}


def test_an_endless_plan_sees_the_wall_towards_which_it_coasts():
    problem = Problem(
        lambda x, u: [x[1], u[0]],
        lambda x, u: cv.maximum(abs(x[0]) - 10, 0) ** 2 + u[0] ** 2,
        controls=1,
        region=Box([-20, -1], [20, 1]),
    )
    # Stopping at a hard wall costs 4 v^3 / (9 d), and a soft one saves next to nothing.
    assert plan(problem, [0, 1]).cost == pytest.approx(4 / 90, rel=1e-3)


@pytest.mark.parametrize("clock", ["time", "state"])
def test_an_endless_plan_sees_a_setpoint_that_changes_late(clock):
    def cost(x, u, t):
        now = t if clock == "time" else x[1]
        return u[0] ** 2 + (x[0] - cv.where(now > 300, 1, 0)) ** 2

    def solved(horizon):
        settings = {"controls": 1, "region": Box([-1, 0], [1, 400]), "discount": 0.995}
        settings |= {"time_dependent": True, "discrete": True, "horizon": horizon}
        return plan(Problem(lambda x, u, t: [x[0] + u[0], x[1] + 1], cost, **settings), [0, 0])

    assert solved(None).cost == pytest.approx(solved(400).cost, rel=1e-5)


def test_a_problem_that_changes_for_ever_needs_a_discount():
    def cost(x, u, t):
        return u[0] ** 2 + (x[0] - cv.where(t > 5, 1, 0)) ** 2

    with pytest.raises(cv.ConvergenceError, match="discount"):
        plan(Problem(lambda x, u, t: u, cost, time_dependent=True, **LINE), [0])


def test_a_cost_that_grows_is_not_said_to_fall():
    settings = {"discrete": True, "discount": 0.95, **LINE}
    with pytest.raises(cv.ConvergenceError, match="lengthened"):
        plan(Problem(lambda x, u: 1.06 * x, lambda x, u: x[0] + u[0] ** 2, **settings), [1])


@pytest.mark.parametrize("sample_time", [None, 3600])
@pytest.mark.parametrize("seconds", [10, 60])
def test_a_short_dose_in_a_long_day_is_felt(sample_time, seconds):
    def dosed(x, u, t):
        return u + cv.where((t > 30_000) & (t < 30_000 + seconds), 1 / seconds, 0)

    day = {"horizon": 86_400, "sample_time": sample_time, "time_dependent": True, **LINE}
    problem = Problem(dosed, lambda x, u, t: u @ u, final_constraints=lambda x: x, **day)
    assert plan(problem, [1]).cost == pytest.approx(4 / 86_400, rel=1e-3)


def test_a_short_burn_is_not_smeared_over_a_long_stage():
    problem = Problem(
        lambda x, u: 1e-3 * x + u, lambda x, u: abs(u[0]), control_bounds=(-1, 1), **LINE
    )
    assert plan(problem, [1]).cost == pytest.approx(-1e3 * np.log1p(-1e-3), rel=1e-4)


@pytest.mark.parametrize(("mass", "way", "time"), [(1e-9, 2e-6, 1e-4), (1, 1e-3, 100), (1e8, 1, 9)])
def test_a_force_that_only_the_end_calls_for_may_have_any_size(mass, way, time):
    problem = Problem(
        lambda x, u: [x[1], u[0] / mass],
        lambda x, u: u @ u,
        controls=1,
        region=Box([0, -way / time], [way, way / time]),
        final_constraints=lambda x: [x[0] - way, x[1]],
        horizon=time,
    )
    assert plan(problem, [0, 0]).cost / (12 * (mass * way) ** 2 / time**3) == pytest.approx(1)


def test_a_period_is_judged_from_a_region_of_one_row():
    def poles(count):
        def motor(x, u):
            return [x[1], np.sin(count * x[0]) + u[0]]

        settings = {"controls": 1, "region": [[0, 0]], "periodic": {0: 2 * np.pi}, "horizon": 5}
        return Problem(motor, lambda x, u: u @ u, **settings)

    assert poles(5).states == 2
    with pytest.raises(cv.InputError, match="repeat"):
        poles(2.5)
