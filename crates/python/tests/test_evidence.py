"""The simulator and the report, against closed forms and loops written here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import covalue as cv

Problem, Box = cv.hjb.Problem, cv.hjb.Box
pytestmark = pytest.mark.filterwarnings("ignore::covalue.hjb.LawWarning")


def integrator(extra=lambda x: 0, **settings):
    """Without `extra` its optimal law is u = -x, and its value is the square."""
    settings.setdefault("region", Box(-2, 2))
    return Problem(lambda x, u: u, lambda x, u: x @ x + u @ u + extra(x[0]), controls=1, **settings)


@pytest.fixture(scope="module")
def law():
    return cv.hjb.solve(integrator(), method="lqr")


@pytest.mark.parametrize("width", [1e-2, 1e-4])
@pytest.mark.parametrize(
    "shape",
    [
        lambda z: np.exp(-z * z),
        lambda z: np.where(abs(z) < 1, 1.0, 0.0),
        lambda z: np.maximum(1 - z * z, 0),
        lambda z: np.tanh(z + 1) - np.tanh(z - 1),
        lambda z: 1 / (1 + z * z) ** 4,
    ],
)
def test_a_narrow_feature_is_not_stepped_over(law, shape, width):
    starts = np.linspace(1.3, 2, 20)
    plant = integrator(lambda x: shape((x - 1) / width) / width)
    area = integrate.quad(lambda z: shape(z) / (1 + width * z), -20, 20, points=[-1, 0, 1])[0]
    costs = law.simulate(plant, starts[:, None], horizon=100, steps=1).cost
    assert_allclose(costs, starts**2 + area, rtol=2e-4)


def test_a_brief_pulse_moves_a_plant_at_rest(law):
    plant = Problem(
        lambda x, u, t: u + np.where(abs(t - 7) < 1e-3, 500.0, 0.0),
        lambda x, u, t: x @ x + u @ u,
        controls=1,
        region=Box(-2, 2),
        time_dependent=True,
    )
    path = law.simulate(plant, [0.0], horizon=8, steps=1)
    assert_allclose(path.states[-1], np.exp(-1), rtol=1e-4)


def test_a_positive_cost_is_never_negative(law):
    plant = Problem(
        lambda x, u: u,
        lambda x, u: 1e6 * np.maximum(x[0] - 1, 0) ** 8,
        controls=1,
        region=Box(-2, 2),
        control_bounds=(-3, 3),
    )
    assert (law.simulate(plant, np.linspace(0.9, 1.1, 300)[:, None], horizon=9).cost >= 0).all()


def test_friction_holds_a_path_that_slides_along_its_switch(law):
    plant = Problem(
        lambda x, u: u - np.sign(x), lambda x, u: x @ x + u @ u, controls=1, region=Box(-2, 2)
    )
    path = law.simulate(plant, [1.0], horizon=3)
    assert_allclose(path.cost, 2 * integrate.quad(lambda x: x * x / (1 + x), 0, 1)[0], rtol=1e-4)
    assert abs(path.states[-1, 0]) < 2e-3


def test_a_held_control_is_constant_over_its_period(law):
    path = law.simulate(integrator(sample_time=0.5), [1.0], horizon=2, steps=8)
    assert_allclose(path.controls[:, 0], -(0.5 ** (np.arange(9) // 2)), atol=1e-9)
    assert_allclose(path.cost, (0.5 - 0.25 + 0.125 / 3 + 0.5) * (1 - 0.25**4) / 0.75)


def test_a_map_with_time_parameters_limits_and_an_end_is_followed_exactly(law):
    plant = Problem(
        lambda x, u, t, p: x + p * u + 0.1 * t,
        lambda x, u, t, p: -(x @ x) - t * (u @ u),
        final_cost=lambda x, p: -p[0] * x[0],
        controls=1,
        region=Box(-2, 2),
        parameters=Box(0.2, 0.8),
        state_bounds=(None, 1),
        time_dependent=True,
        discrete=True,
        discount=0.9,
        horizon=6,
        objective="maximize",
    )
    p, x, reward = np.array([0.3, 0.7]), [np.array([2.0, -1.0])], 0
    for t in range(6):
        reward -= 0.9**t * (1 + t) * x[-1] ** 2
        x.append(x[-1] * (1 - p) + 0.1 * t)
    paths = law.simulate(plant, x[0][:, None], parameters=p[:, None])
    assert_allclose(paths.states[..., 0], np.transpose(x), atol=1e-9)
    assert_allclose(paths.cost, reward - 0.9**6 * p * x[-1])
    assert_allclose(paths.breach, np.maximum(np.max(x[1:], axis=0) - 1, 0) / 2, atol=1e-9)
    with pytest.raises(cv.InputError, match="parameters"):
        law.simulate(plant, [1.0])
    with pytest.raises(cv.InputError, match="horizon"):
        law.simulate(plant, [1.0], parameters=[0.5], horizon=7)


def test_noise_that_grows_with_the_control_has_its_second_moment(law):
    plant = integrator(noise=lambda x, u: 0.6 * u, discount_rate=0.1)
    ends = law.simulate(plant, np.ones((20_000, 1)), horizon=1, steps=1).states[:, -1, 0]
    assert_allclose([ends.mean(), np.mean(ends**2)], np.exp([-1, -2 + 0.36]), rtol=0.04)


def test_reflected_noise_stays_within_its_bounds(law):
    plant = integrator(
        noise=1, discount_rate=0.1, region=Box(0, 2), state_bounds=(0, None), reflect=True
    )
    paths = law.simulate(plant, np.ones((4000, 1)), horizon=6, steps=2)
    assert paths.states.min() >= 0 and paths.breach.max() < 1e-3
    assert_allclose(np.mean(paths.states[:, -1] ** 2), 0.5, rtol=0.08)


def test_the_gap_is_the_true_one_on_another_plant(law):
    # With the cost 4 x^2 + u^2 the law costs 2.5 x^2, and the optimum 2 x^2.
    report = law.test(integrator(lambda x: 3 * x * x))
    assert report.gap.basis == "plans"
    assert_allclose([report.gap.median, report.gap.p99], 0.25, rtol=1e-3)


def test_a_law_that_is_sampled_too_slowly_is_lost(law):
    assert law.test(integrator(), sample_time=2.1).law.lost == 256
    report = law.test(integrator(), sample_time=0.5, states=[[1.0], [-2.0]])
    assert report.states == report.law.stabilized == 2
    assert_allclose(report.gap.median, (19 / 18) / np.sqrt(1 + 0.25 / 12) - 1, rtol=5e-3)


def test_the_nearer_of_two_wells_shows_in_the_gap():
    wells = Problem(
        lambda x, u: u,
        lambda x, u: (x[0] ** 2 - 1) ** 2 + x[1:] @ x[1:] + u @ u,
        controls=3,
        region=Box(-1.5 * np.ones(3), 1.5),
        equilibrium=[1, 0, 0],
    )
    law, start = cv.hjb.solve(wells, method="lqr"), [-0.8, 0, 0]
    true = law.simulate(wells, start, horizon=30).cost / (2 * (0.2 - (1 - 0.8**3) / 3)) - 1
    assert_allclose(law.test(wells, states=[start]).gap.median, true, rtol=0.01)


def test_breaches_are_measured_and_hopeless_states_listed_apart():
    # Braking by one, it passes the wall if its squared speed is over twice its distance.
    def make(**settings):
        return Problem(
            lambda x, u: [x[1], u[0]],
            lambda x, u: (x[0] - 0.9) ** 2 + 0.01 * u @ u,
            controls=1,
            region=Box([-1, 0], [0.9, 1.5]),
            control_bounds=(-1, 1),
            **settings,
        )

    law, walled = cv.hjb.solve(make(), method="lqr"), make(state_bounds=(None, [1, np.inf]))
    states = np.array([[-1, 1.0], [0, 1.2], [0.8, 0], [0.5, 1.2], [0.8, 1]])
    report = law.test(walled, states=states)
    assert_allclose(report.infeasible_states, states[3:])
    assert_allclose(report.breaching_states, states[:2])
    peak = law.simulate(make(), states[:2], horizon=6, steps=6000).states[..., 0].max()
    assert_allclose(report.breaches[0].worst, peak - 1, rtol=0.01)
    assert report.law.stabilized == 3 and len(report.warnings) >= 2


def test_rest_anywhere_is_stabilised_and_a_finite_cost_is_not_lost(law):
    def test(drift, cost, **settings):
        plant = Problem(
            lambda x, u: drift(x) + u,
            lambda x, u: cost(x[0]) + u @ u * 0 + 1e-30 * np.tanh(u[0]) ** 2,
            controls=1,
            region=Box(-2, 2),
            control_bounds=(-0.5, 0.5),
            **settings,
        )
        return law.test(plant, states=[[1.5], [-1.2]]).law

    assert test(lambda x: 3 * x - x**3, lambda x: x * x, discount_rate=0.01).stabilized == 2
    assert test(lambda x: x, lambda x: 1 - np.exp(-x * x), discount_rate=0.05).drifting == 2
    assert test(lambda x: x, lambda x: x * x * np.exp(-x * x)).drifting == 2
    assert test(lambda x: x, lambda x: x * x, discount_rate=1).lost == 2


def test_a_setpoint_that_takes_effort_to_hold_is_counted_beyond_its_rest():
    # Any constant law rests somewhere, but only at p / 2 is that the cheapest rest.
    def make(target, **settings):
        return Problem(
            lambda x, u, *p: u - x,
            lambda x, u, *p: (x[0] - target(p)) ** 2 + u @ u,
            controls=1,
            region=Box(-2, 2),
            **settings,
        )

    law, moving = (
        cv.hjb.solve(make(lambda p: 1), method="lqr"),
        make(lambda p: p[0][0], parameters=Box(0, 2)),
    )
    right, wrong = (law.test(moving, states=[[2.0]], parameters=[p]) for p in (1, 1.5))
    assert right.law.stabilized == 1 and right.gap.median < 1e-3 and wrong.law.lost == 1
    assert_allclose(right.law.mean_cost, law.value([2.0]), rtol=1e-3)
