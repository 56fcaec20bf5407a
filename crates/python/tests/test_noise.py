"""Noise beyond the grid, and the bound from hindsight, against closed forms."""

import ctypes
import pickle
import subprocess
from functools import cache

import numpy as np
import pytest
from scipy import integrate, linalg, stats
from scipy.optimize import brentq

import covalue as cv
from covalue.hjb import Box, Problem, solve

N, M = 6, 2
RNG = np.random.default_rng(0)
A, B, C, D = (
    scale * RNG.standard_normal((N, k)) / N**0.5
    for scale, k in ((1, N), (2, M), (0.5, N), (0.6, M))
)
A -= 0.8 * np.eye(N)
STATES = RNG.uniform(-1, 1, (500, N))


def shaken(price=0.1, **settings):
    """dx = (Ax + Bu) dt + (Cx + Du) dw."""
    return Problem(
        lambda x, u: A @ x + B @ u,
        lambda x, u: x @ x + price * u @ u,
        noise=lambda x, u: (C @ x + D @ u)[:, None],
        controls=M,
        region=Box(-np.ones(N), np.ones(N)),
        **settings,
    )


def riccati(time, rate=0.0, gain=None):
    """The value's matrix and the gain so long before a final cost of |x|², optimal unless given."""

    def best(value):
        return linalg.solve(0.1 * np.eye(M) + D.T @ value @ D, B.T @ value + D.T @ value @ C)

    def flow(_, entries):
        value = entries.reshape(N, N)
        used = best(value) if gain is None else gain
        drift, spread = value @ (A - B @ used), C - D @ used
        cost = np.eye(N) + 0.1 * used.T @ used
        return (drift + drift.T + spread.T @ value @ spread + cost - rate * value).ravel()

    value = integrate.solve_ivp(flow, [0, time], np.eye(N).ravel(), rtol=1e-8).y[:, -1]
    return value.reshape(N, N), best(value.reshape(N, N))


def error(found, right):
    return linalg.norm(found - right) / linalg.norm(right)


@cache
def deadline():
    return solve(shaken(horizon=1, final_cost=lambda x: x @ x), effort=0.5)


def test_a_deadline_under_noise_that_the_control_changes_gives_the_riccati_flow():
    law = deadline()
    assert law.report.method == "paths" and law.report.gap.bound < 0.02
    for time in (0, 0.5):
        value, gain = riccati(1 - time)
        assert error(law.control(STATES, time=time), -STATES @ gain.T) < 0.2
        assert error(law.value(STATES, time=time), np.sum(STATES @ value * STATES, 1)) < 0.06
        assert error(law.gradient(STATES, time=time), 2 * STATES @ value) < 0.08
    assert law.value(STATES, time=1) == pytest.approx(np.sum(STATES**2, 1))


def test_a_law_from_paths_is_saved_and_exported(tmp_path):
    law, control = deadline(), (ctypes.c_double * M)()
    wanted = law.control(STATES[:5], time=0.3)
    assert (pickle.loads(pickle.dumps(law)).control(STATES[:5], time=0.3) == wanted).all()
    (tmp_path / "law.c").write_text(law.to_c("law"))
    command = ["cc", "-std=c99", "-shared", "-fPIC", "law.c", "-o", "law.so", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    function = ctypes.CDLL(str(tmp_path / "law.so")).law
    for x, right in zip(STATES[:5], wanted, strict=True):
        assert function((ctypes.c_double * N)(*x), ctypes.c_double(0.3), control) == 0
        assert control[:] == pytest.approx(right, abs=1e-9)


def test_a_final_cost_that_is_not_convex_matches_the_cole_hopf_transform():
    states, strength = 10, 3
    problem = Problem(
        lambda x, u: 2 * strength**0.5 * u,
        lambda x, u: u @ u,
        final_cost=lambda x: np.log((1 + x @ x) / 2),
        noise=2**0.5,
        horizon=1,
        controls=states,
        region=np.zeros((1, states)),
    )
    exact = -np.log(stats.chi2(states).expect(lambda s: (0.5 + s) ** -strength)) / strength
    law = solve(problem, effort=0.5)
    assert law.value(np.zeros(states), time=0) == pytest.approx(exact, rel=0.02)
    assert law.report.gap.bound is None


def test_hindsight_finds_nothing_to_gain_on_the_optimal_law():
    gap = solve(shaken(discount_rate=0.5)).report.gap
    assert gap.basis == "hindsight" and 0 <= gap.bound < 1e-3 and gap.standard_error < 1e-3


@pytest.mark.filterwarnings("ignore::covalue.hjb.LawWarning")
@pytest.mark.parametrize("price", [0.02, 0.3, 2.0])
def test_hindsight_bounds_the_gap_of_a_law_made_for_another_cost(price):
    law = solve(shaken(price, discount_rate=0.5), method="lqr")
    costs = [np.trace(riccati(30, 0.5, gain)[0]) for gain in (-law.control(np.eye(N)).T, None)]
    true, gap = costs[0] / costs[1] - 1, law.test(shaken(discount_rate=0.5)).gap
    assert true > 0.005 and true - 3 * gap.standard_error < gap.bound < 5 * true


def test_a_borrowing_limit_holds_beyond_the_grid():
    def income(x):
        return 1 + 0.1 * np.sum(np.tanh(x[1:]), axis=0)

    problem = Problem(
        lambda x, c: [income(x) - c[0], *(-x[1:])],
        lambda x, c: np.log(c[0]),
        noise=[0, 1, 1, 1, 1],
        objective="maximize",
        discount_rate=0.3,
        controls=1,
        control_bounds=(0, None),
        region=Box([0, -1, -1, -1, -1], [2, 1, 1, 1, 1]),
        state_bounds=([0, None, None, None, None], None),
    )
    law, broke = solve(problem, effort=0.3), np.c_[np.zeros(500), STATES[:, :4]]
    assert law.report.method == "paths" and not len(law.report.breaching_states)
    assert (law.control(broke)[:, 0] <= income(broke.T) + 1e-12).all()
    # With a sure income of one, c - 1 - ln c = 0.3 a.
    assert law.control([2, 0, 0, 0, 0]) == pytest.approx(2.53, rel=0.15)


def test_descent_on_paths_names_what_it_cannot_take():
    plant = {"controls": 1, "region": Box(0, 1), "discount_rate": 1}
    for settings, cause in [
        ({}, "needs noise"),
        ({"noise": 1, "state_bounds": (0, 1), "reflect": True}, "reflection"),
    ]:
        with pytest.raises(cv.InputError, match=cause):
            solve(Problem(lambda x, u: u, lambda x, u: u @ u, **plant, **settings), method="paths")


@pytest.mark.filterwarnings("ignore::covalue.hjb.LawWarning")
@pytest.mark.parametrize("effort", [0.3, 1])
def test_the_reported_error_of_a_value_under_noise_is_the_true_one(effort):
    problem = Problem(
        lambda x, u: u,
        lambda x, u: u @ u,
        noise=lambda x, u: 0.5 * u,
        final_cost=lambda x: x @ x,
        horizon=1,
        controls=8,
        region=Box(-np.ones(8), np.ones(8)),
    )
    # The value is P |x|², where P' = P² / (1 + P / 4) and P(1) = 1.
    curvature = brentq(lambda p: 1 / p - np.log(p) / 4 - 2, 0.1, 1)
    law, x = solve(problem, effort=effort), np.random.default_rng(0).uniform(-1, 1, (500, 8))
    errors = law.value(x, time=0) / (curvature * np.sum(x * x, axis=1)) - 1
    assert law.report.value_error == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.3)
