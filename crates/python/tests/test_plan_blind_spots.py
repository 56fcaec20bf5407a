"""Problems in which a short plan or a coarse mesh looks right, and is not."""

import numpy as np
import pytest

import covalue as cv
from covalue.hjb import Box, Problem, plan

LINE = {"controls": 1, "region": Box([-1], [1])}
PLANE = {"controls": 1, "region": Box([-1, -1], [1, 1])}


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


PULSES = {
    "box": lambda s: cv.where((s > 0) & (s < 1), 1, 0),
    "bell": lambda s: np.exp(-s * s) / np.sqrt(np.pi),
    "tent": lambda s: cv.maximum(0, 1 - abs(s)),
}


@pytest.mark.parametrize("shape", PULSES)
@pytest.mark.parametrize("sample_time", [None, 3600])
@pytest.mark.parametrize("seconds", [1e-3, 10, 60])
def test_a_short_dose_in_a_long_day_is_felt(shape, sample_time, seconds):
    def dosed(x, u, t):
        return u + PULSES[shape]((t - 30_001.7) / seconds) / seconds

    day = {"horizon": 86_400, "sample_time": sample_time, "time_dependent": True, **LINE}
    problem = Problem(dosed, lambda x, u, t: u @ u, final_constraints=lambda x: x, **day)
    assert plan(problem, [1]).cost == pytest.approx(4 / 86_400, rel=1e-4)


def test_a_short_event_is_felt_when_a_state_keeps_the_time():
    problem = Problem(
        lambda x, u: [u[0] + 1e3 * PULSES["bell"](1e3 * (x[1] - 30_001.7)), 1],
        lambda x, u: u @ u,
        controls=1,
        region=Box([-1, 0], [1, 86_400]),
        horizon=86_400,
        final_constraints=lambda x: x[:1],
    )
    assert plan(problem, [1, 0]).cost == pytest.approx(4 / 86_400, rel=1e-5)


@pytest.mark.parametrize("sample_time", [None, 900])
def test_a_table_of_prices_needs_one_stage_for_each(sample_time):
    prices = np.random.default_rng(0).uniform(1, 3, 96)
    problem = Problem(
        lambda x, u, t: u,
        lambda x, u, t: cv.take(prices, cv.minimum(t // 900, 95)) * u[0] ** 2,
        horizon=86_400,
        sample_time=sample_time,
        time_dependent=True,
        final_constraints=lambda x: x,
        **LINE,
    )
    found = plan(problem, [1])
    assert found.cost * np.sum(900 / prices) == pytest.approx(1, rel=1e-9)
    assert len(found.times) <= 3 * 96 + 1


def test_a_path_does_not_step_over_a_thin_obstacle():
    radius, center = 0.003, 0.137
    problem = Problem(
        lambda x, u: u,
        lambda x, u: u @ u,
        controls=2,
        region=Box([-2, -2], [2, 2]),
        horizon=1,
        constraints=lambda x, u: [radius**2 - (x[0] - center) ** 2 - x[1] ** 2],
        final_constraints=lambda x: [x[0] - 2, x[1]],
    )
    along, aside = plan(problem, [-2, 0]).states.T
    assert abs(np.interp(center, along, aside)) == pytest.approx(radius, rel=0.05)


@pytest.mark.parametrize(
    ("dynamics", "toll", "horizon", "least"),
    [
        # Where time costs c, the best speed is sqrt(c), and a unit of the way costs 2 sqrt(c).
        (lambda x, u, t: u, lambda x, t: cv.where(x[0] > 0, 4, 1), (0, 50), 2 + 4),
        (lambda x, u, t: u, lambda x, t: 1 + 3 * np.floor(x[0] / 4 + 1), (0, 50), 2 + 4),
        # One speed serves the whole way, and the last price sets it.
        (lambda x, u, t: u, lambda x, t: cv.where(t > 0.5, 4, 1), (0, 50), 8 - 1.5),
        # In the higher gear, a unit of the way is as good as a half.
        (lambda x, u, t: cv.where(x[0] > 0, 2, 1) * u, lambda x, t: 0, 2, 1.5**2 / 2),
    ],
)
def test_a_plan_chooses_when_to_cross_a_jump(dynamics, toll, horizon, least):
    problem = Problem(
        dynamics,
        lambda x, u, t: u @ u + toll(x, t),
        horizon=horizon,
        time_dependent=True,
        final_constraints=lambda x: x - 1,
        **LINE,
    )
    assert plan(problem, [-1]).cost == pytest.approx(least, rel=2e-5)


def test_a_branch_need_not_be_defined_where_it_is_not_taken():
    guarded = Problem(
        lambda x, u: u - cv.where(x[0] > 0, np.sqrt(x[0]), 0),
        lambda x, u: (x[0] - 0.01) ** 2,
        controls=1,
        region=Box([0], [4]),
        control_bounds=(0, 3),
        horizon=9,
    )
    # The tank drains freely, as (2 - t / 2)^2, and is then held.
    free = np.polynomial.Polynomial([2, -0.5]) ** 2 - 0.01
    assert plan(guarded, [4]).cost == pytest.approx((free**2).integ()(3.8), rel=1e-5)


@pytest.mark.parametrize("slow", [0.1, 1e-3, 1e-7])
def test_controls_and_gains_are_right_however_far_apart_the_time_scales_are(slow):
    a, b = np.diag([1, -slow]), np.array([[1], [slow]])
    gain = cv.riccati.care(a, b, np.eye(2), np.eye(1)).K
    settings = {"controls": 1, "region": Box([-1, -1], [1, 1]), "horizon": 100 / slow}
    found = plan(
        Problem(lambda x, u: a @ x + b @ u, lambda x, u: x @ x + u @ u, **settings), [1, 1]
    )
    assert found.controls[0] == pytest.approx(-gain.sum(), rel=5e-3)
    assert abs(found.gains[found.times < 50 / slow] / gain - 1).max() < 0.03


@pytest.mark.parametrize(("way", "time"), [(1, 1), (1, 1e3), (1, 1e4), (1e-6, 1), (1e-8, 1)])
def test_a_cost_far_below_the_regions_is_still_accurate(way, time):
    problem = Problem(
        lambda x, u: [x[1], u[0]],
        lambda x, u: u @ u / 2,
        horizon=time,
        state_bounds=(None, [way / 9, None]),
        final_constraints=lambda x: [x[0], x[1] + way / time],
        **PLANE,
    )
    # Bryson and Denham's problem, in other units.
    assert plan(problem, [0, way / time]).cost * time**3 / way**2 == pytest.approx(4, rel=1e-3)


@pytest.mark.parametrize("latest", [1e5, np.inf])
@pytest.mark.parametrize("price", [1e-16, 1e-8, 1, 1e8])
def test_a_free_end_may_be_far_from_any_guess(price, latest):
    settings = {"horizon": (0, latest), "final_constraints": lambda x: x, **PLANE}
    found = plan(Problem(lambda x, u: [x[1], u[0]], lambda x, u: price + u @ u, **settings), [1, 0])
    assert found.times[-1] == pytest.approx((36 / price) ** 0.25, rel=0.01)


@pytest.mark.parametrize("rate", [1e-5, 0.05, 100])
def test_a_discount_does_not_hide_the_best_end(rate):
    settings = {"horizon": (0, np.inf), "discount_rate": rate, "final_cost": lambda x: -x[0]}
    growing = Problem(lambda x, u: [1], lambda x, u: u @ u, **settings, **LINE)
    assert plan(growing, [0]).times[-1] * rate == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("width", "start"), [(1e-3, 1), (1e6, 1), (1, 1e-6), (1, 0)])
def test_the_least_time_is_found_whatever_the_region(width, start):
    problem = Problem(
        lambda x, u: [x[1], u[0]],
        lambda x, u: 1,
        controls=1,
        region=Box([-width] * 2, width),
        horizon=(0, 1e6),
        control_bounds=(-1, 1),
        final_constraints=lambda x: x,
    )
    assert plan(problem, [start, 0]).cost == pytest.approx(2 * start**0.5, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("horizon", [1, (0.9, 1)])
def test_a_faint_drag_does_not_make_a_move_infeasible(horizon):
    settings = {"horizon": horizon, "final_constraints": lambda x: x, **PLANE}
    problem = Problem(lambda x, u: [x[1], u[0] - 1e-9 * x[1]], lambda x, u: u @ u, **settings)
    assert plan(problem, [1, 0]).cost == pytest.approx(12, rel=1e-5)


def test_a_cost_written_for_one_turn_holds_in_every_turn():
    problem = Problem(
        lambda x, u: u,
        lambda x, u: (x[0] - np.pi) ** 2 + u @ u,
        controls=1,
        region=Box([0], [2 * np.pi]),
        periodic={0: 2 * np.pi},
        horizon=3,
    )
    costs = plan(problem, np.pi + 1 + 2 * np.pi * np.arange(-1, 2)[:, None]).cost
    assert costs == pytest.approx(np.tanh(3), rel=1e-5)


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


@pytest.mark.parametrize("swings", [3, 7, 8, 10, 15])
def test_the_least_time_to_still_an_oscillator(swings):
    problem = Problem(
        lambda x, u: [x[1], u[0] - 100 * x[0]],
        lambda x, u: 1,
        controls=1,
        region=Box([-0.5, -5], [0.5, 5]),
        control_bounds=(-1, 1),
        final_constraints=lambda x: x,
        horizon=(0, 10),
    )
    assert plan(problem, [0.02 * swings, 0]).cost == pytest.approx(swings * np.pi / 10, rel=1e-3)


def test_an_end_that_is_unbounded_is_not_passed_over():
    problem = Problem(
        lambda x, u: [x[0] + x[1], x[1] + u[0]],
        lambda x, u: 1 + u @ u,
        final_cost=lambda x: -(x[0] ** 2) / 10,
        discrete=True,
        horizon=(1, 10),
        **PLANE,
    )
    with pytest.raises(cv.NoSolutionError, match="falls without end"):
        plan(problem, [1, 0])


TRANSIENTS = {
    "square": (lambda x, u: x @ x + u @ u, {}, 1),
    "kink": (lambda x, u: abs(x[0]) + u @ u, {}, 4 / 3),
    "bounded": (lambda x, u: x @ x + u @ u, {"control_bounds": (-0.5, 0.5)}, 13 / 12),
    "return": (lambda x, u: x @ x + u @ u, {"final_constraints": lambda x: x - 1}, 2),
}


@pytest.mark.parametrize("name", TRANSIENTS)
def test_a_long_rest_does_not_hide_the_cost_of_a_transient(name):
    cost, settings, optimum = TRANSIENTS[name]

    def solved(horizon):
        return plan(Problem(lambda x, u: u, cost, horizon=horizon, **LINE, **settings), [1])

    for horizon in (1e8, 1e12):
        assert solved(horizon).cost == pytest.approx(optimum, rel=1e-5)
    with pytest.raises(cv.ConvergenceError):
        solved(1e24)


@pytest.mark.parametrize("offset", [0, 0.01])
def test_a_car_that_is_nearly_in_lane_plans_alike_in_map_coordinates(offset):
    def cost(origin):
        problem = Problem(
            lambda x, u: [
                x[3] * np.cos(x[2]),
                x[3] * np.sin(x[2]),
                x[3] * np.tan(u[0]) / 2.7,
                u[1],
            ],
            lambda x, u: (x[1] - origin) ** 2 + (x[3] - 15) ** 2 + 10 * u[0] ** 2 + u[1] ** 2,
            controls=2,
            region=Box([origin, origin - 3, -0.3, 5], [origin + 200, origin + 3, 0.3, 20]),
            control_bounds=([-0.5, -6], [0.5, 2]),
            sample_time=0.1,
            horizon=3,
        )
        return plan(problem, [origin, origin + offset, 0, 15]).cost

    assert cost(5.4e6) == pytest.approx(cost(0), rel=1e-5, abs=1e-10)
