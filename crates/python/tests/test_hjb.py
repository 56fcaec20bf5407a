import itertools
import pickle

import numpy as np
import pytest
from scipy.linalg import solve_continuous_are

import covalue as cv
from covalue.hjb import Box, Gaussians, Iteration, Polynomials, Problem, Transport

A, B = np.array([[0.0, 1.0], [0.5, -0.2]]), np.array([[0.0], [1.0]])
STATES = np.random.default_rng(0).uniform(-1, 1, (20, 2))


def linear(dynamics=lambda x, u: A @ x + B @ u, cost=lambda x, u: (x @ x + u @ u) / 2, **settings):
    return Problem(dynamics, cost, **{"controls": 1, "region": Box(-1, [1, 1]), **settings})


def riccati(discount_rate):
    return solve_continuous_are(A - discount_rate / 2 * np.eye(2), B, np.eye(2), np.eye(1))


def test_the_linearization_is_about_the_equilibrium_that_the_cost_asks_for():
    problem = linear(cost=lambda x, u: ((x[0] - 0.4) ** 2 + x[1] ** 2 + (u[0] + 0.2) ** 2) / 2)
    at = problem.linearization()
    np.testing.assert_allclose([*at.state, *at.control], [0.4, 0, -0.2], atol=1e-10)
    np.testing.assert_allclose(at.X, riccati(0), rtol=1e-8)
    np.testing.assert_allclose(at.K, B.T @ riccati(0), rtol=1e-8)


def test_a_problem_evaluates_one_state_or_rows_and_pickles():
    problem = pickle.loads(pickle.dumps(linear(control_bounds=(None, 0.25), discount_rate=2)))
    assert (problem.states, problem.controls, problem.discount_rate) == (2, 1, 2.0)
    np.testing.assert_allclose(problem.dynamics([1, 2], 3), [2, 3.1])
    np.testing.assert_allclose(problem.cost(STATES, np.zeros((20, 1))), (STATES**2).sum(1) / 2)
    best = problem.best_control(STATES, STATES)
    np.testing.assert_allclose(best, np.minimum(-STATES[:, 1:], 0.25))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dynamics": lambda x, u: [x[0]]}, "dynamics"),
        ({"dynamics": lambda x, u: [x[1], u[0] if x[0] > 0 else 0]}, "where"),
        ({"dynamics": lambda x, u: [np.log(x[0]), u[0]]}, r"dynamics\[0\] is NaN at state \[-"),
        ({"cost": lambda x, u: x @ x}, "no minimum"),
        ({"cost": lambda x, u: x}, "cost"),
        ({"controls": 0}, "controls"),
        ({"controls": 1.5}, "controls"),
        ({"region": [1.0, 2.0]}, "region"),
        ({"region": np.zeros((0, 2))}, "region is empty"),
        ({"region": [[0, np.nan]]}, "region holds NaN"),
        ({"discount_rate": "high"}, "discount_rate"),
        ({"noise": 0.1}, "discount_rate"),
        ({"noise": [1, 2, 3], "discount_rate": 1}, "noise has length 3"),
        ({"control_bounds": 1}, "pair"),
        ({"controls": 2, "control_bounds": [(-1, 1), (0, 5)]}, "a pair for each"),
        ({"control_bounds": (1, -1)}, "high bound"),
        ({"periodic": [0]}, "periodic"),
        ({"periodic": {2: 1.0}}, "periodic state"),
        ({"periodic": {0: 1.0}}, "repeat"),
        ({"equilibrium": [0]}, "equilibrium has length 1"),
    ],
)
def test_a_bad_problem_names_its_fault(settings, words):
    with pytest.raises(cv.InputError, match=words):
        linear(**settings)


def test_a_box_is_checked_and_keeps_its_own_copy():
    high = np.ones(2, np.float32)
    box = Box(0, high)
    high[0] = 5
    assert box.high.tolist() == [1, 1] and box.low.tolist() == [0, 0]
    for low, high in [(1, 0), ([0, 0], [1, 1, 1]), ([], []), (0, np.inf)]:
        with pytest.raises(cv.InputError):
            Box(low, high)


@pytest.mark.parametrize("region", [Box(-1, [1, 1]), STATES])
def test_the_grid_recovers_the_riccati_solution(region):
    grid, X = cv.hjb.solve_grid(linear(region=region, discount_rate=0.3)), riccati(0.3)
    np.testing.assert_allclose(grid.value(STATES), (STATES @ X * STATES).sum(1) / 2, atol=2e-3)
    np.testing.assert_allclose(grid.control(STATES), -STATES @ X @ B, atol=5e-3)
    assert grid.gradient(STATES[0]).tolist() == grid.gradient(STATES)[0].tolist()
    assert grid.value([axis[3] for axis in grid.axes]) == pytest.approx(grid.values[3, 3])
    assert grid.escaped == 0 and grid.refinement_change < 2e-3
    assert grid.control(np.zeros((0, 2))).shape == (0, 1)
    with pytest.raises(cv.InputError, match="x holds NaN"):
        grid.control([0, np.nan])


def test_a_grid_pickles_and_refuses_a_state_at_which_it_overflows():
    grid = cv.hjb.solve_grid(linear(control_bounds=([None], [0.5]), discount_rate=2), effort=0.1)
    copy = pickle.loads(pickle.dumps(grid))
    assert repr(copy) == repr(grid) and (copy.control(STATES) == grid.control(STATES)).all()
    steep = cv.hjb.solve_grid(linear(cost=lambda x, u: 100 * x @ x + u @ u), effort=0.1)
    for method in (steep.value, steep.gradient, steep.control):
        with pytest.raises(cv.InputError, match="not defined"):
            method([1e308, 1e308])


def test_a_grid_warns_of_lost_states():
    problem = linear(lambda x, u: x + u, region=Box(-2, 2), control_bounds=(-1, 1))
    with pytest.warns(cv.hjb.LawWarning, match="no grid holds"):
        assert cv.hjb.solve_grid(problem).escaped == pytest.approx(0.5, abs=0.1)


def test_a_grid_that_cannot_resolve_the_value_is_an_error():
    pendulum = linear(
        lambda x, u: [x[1], np.sin(x[0]) + u[0]],
        lambda x, u: 1 - np.cos(x[0]) + u @ u,
        region=Box([-np.pi, -3], [np.pi, 3]),
        control_bounds=(-0.2, 0.2),
        periodic={0: 2 * np.pi},
    )
    with pytest.raises(cv.ConvergenceError, match="raise the effort") as caught:
        cv.hjb.solve_grid(pendulum, effort=0.001)
    assert caught.value.last.values.size < 400


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "value_gradient", "start": "zero", "damping": 0.2},
        {"method": "policy", "approximator": Polynomials(2), "start": lambda x: 0.1 * x},
        {"approximator": lambda x: [x[0], x[1], np.sin(x[0])], "control_update": "gradient_step"},
        {"method": "value_gradient", "approximator": Gaussians(1.0)},
    ],
)
def test_the_iterations_recover_the_riccati_solution(settings):
    found, X = Iteration(**settings).solve(linear(discount_rate=5)), riccati(5)
    np.testing.assert_allclose(found.gradient(STATES), STATES @ X, atol=3e-4)
    np.testing.assert_allclose(found.mapped_gradient(STATES), STATES @ X, atol=3e-4)
    np.testing.assert_allclose(found.control(STATES), -STATES @ X @ B, atol=3e-4)
    for value in (found.value, found.printed_value):
        assert value(STATES[0]) == pytest.approx(STATES[0] @ X @ STATES[0] / 2, abs=3e-4)
    assert found.gradient_error < 3e-3


def test_value_gradient_steps_follow_equation_7_29():
    method = Iteration("value_gradient", approximator=Polynomials(1), start="zero")
    P = np.zeros((2, 2))
    for number, iterate in enumerate(itertools.islice(method.steps(linear(discount_rate=4)), 4)):
        assert iterate.iterations == number
        np.testing.assert_allclose(iterate.gradient(np.eye(2)).T, P, atol=1e-5)
        P = (np.eye(2) + A.T @ P) @ np.linalg.inv(4 * np.eye(2) - A + B @ B.T @ P)


def test_a_divergent_iteration_hands_back_its_last_iterate():
    with pytest.raises(cv.ConvergenceError) as caught:
        Iteration("policy", start="zero").solve(linear(discount_rate=0.1))
    assert caught.value.last.control([1, 1]) == 0
    with pytest.raises(cv.InputError, match="value_gradient"):
        Iteration("newton").solve(linear())


def test_splitting_solves_a_linear_flow_and_diverges_as_printed():
    x = np.stack(np.meshgrid(np.linspace(-1, 1, 41), np.linspace(-1, 1, 31), indexing="ij"), -1)
    flow, slope = np.array([[-1, 0.9], [-0.9, -1]]), np.array([1.0, 2.0])
    source = 0.5 * x @ slope - x @ flow.T @ slope
    equation = Transport(Box(-1, [1, 1]), x @ flow.T, np.asfortranarray(source), discount_rate=0.5)
    for method in ("sweeping", "repaired", "sequential"):
        solution = equation.solve(method)
        assert abs(solution.values - x @ slope).max() <= solution.error_bound < 1e-7
    assert next(equation.steps()).iterations == 1
    with pytest.raises(cv.ConvergenceError) as caught:
        equation.solve("printed")
    assert caught.value.last.values.shape == (41, 31)
    with pytest.raises(cv.InputError, match="velocity has shape"):
        Transport(Box(-1, [1, 1]), source, source, discount_rate=1)


def test_the_certificate_or_the_hypothesis_that_fails():
    bounds = {"drift_slope": 1, "cost_curvature": 1, "authority": 1}
    certificate = cv.hjb.certify(discount_rate=4.5, drift_curvature=0, tol=1e-3, **bounds)
    assert certificate == cv.hjb.Certificate(
        *map(pytest.approx, (0.5, 0.5, 0.5)), 9, pytest.approx(4)
    )
    for rate, cause in [(4, "discount"), (4.5, "curvature")]:
        with pytest.raises(cv.NoSolutionError) as caught:
            cv.hjb.certify(discount_rate=rate, drift_curvature=2, **bounds)
        assert caught.value.cause == cause


def test_iterates_and_transport_equations_pickle():
    for approximator in [Polynomials(2), Gaussians()]:
        method = Iteration(control_update="gradient_step", approximator=approximator, tol=1e-3)
        iterate = method.solve(linear(discount_rate=5))
        loaded = pickle.loads(pickle.dumps(iterate))
        assert (loaded.control(STATES) == iterate.control(STATES)).all()
        assert (loaded.iterations, loaded.gradient_error) == (
            iterate.iterations,
            iterate.gradient_error,
        )
    x = np.linspace(-1, 1, 5)
    equation = pickle.loads(pickle.dumps(Transport(Box(-1, 1), -x[:, None], x, discount_rate=1)))
    assert np.allclose(equation.solve().values, x / 2)
