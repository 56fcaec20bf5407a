"""covalue.riccati against SciPy, the CAREX and DAREX collections, and known answers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg as sl
import scipy.signal
from numpy.linalg import norm, solve
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg.tests import test_solvers as shipped

import covalue as cv

KNOWN = json.loads(Path(__file__).with_name("riccati_cases.json").read_text())
CAUSES = {
    "not stabilisable": "not_stabilizable",
    "no real solution": "no_real_solution",
    "undamped mode that the cost ignores": "boundary_mode",
}
# Benner, Laub and Mehrmann's collections, as SciPy ships them. CAREX[10] has poles at +-i.
CAREX = shipped.TestSolveContinuousAre.cases
DAREX = shipped.TestSolveDiscreteAre.cases[4:]
BOTH = [(cv.riccati.care, sl.solve_continuous_are), (cv.riccati.dare, sl.solve_discrete_are)]


def plant(n=5, m=2, seed=0):
    rng = np.random.default_rng(seed)
    A, B, C = rng.standard_normal((n, n)), rng.standard_normal((n, m)), rng.standard_normal((n, n))
    return 1.2 * A / n**0.5, B, C.T @ C + np.eye(n), np.eye(m) + 0.2


@pytest.mark.parametrize("case", KNOWN, ids=lambda case: case["name"])
def test_known_answers(case):
    equation = getattr(cv.riccati, case["equation"])
    if "X" in case:
        assert norm(equation(**case["input"]).X - case["X"]) <= 1e-9 * norm(case["X"])
    else:
        with pytest.raises(cv.NoSolutionError) as caught:
            equation(**case["input"])
        assert caught.value.cause == CAUSES[case["name"]]


@pytest.mark.parametrize("index", range(len(CAREX)))
def test_carex(index):
    A, B, Q, R = map(np.atleast_2d, CAREX[index][:4])
    if index == 10:
        with pytest.raises(cv.NoSolutionError, match=r"boundary, at 0.0 ± (1.0|0.99999\d)i"):
            cv.riccati.care(A, B, Q, R)
        return
    solution = cv.riccati.care(A, B, Q, R)
    X = solution.X
    terms = [A.T @ X, X @ A, -X @ B @ solve(R, B.T @ X), Q]
    assert norm(sum(terms)) <= 1e-10 * sum(map(norm, terms))
    assert solution.poles.real.max() < 0


@pytest.mark.parametrize("index", range(len(DAREX)))
def test_darex(index):
    A, B, Q, R = map(np.atleast_2d, DAREX[index][:4])
    solution = cv.riccati.dare(A, B, Q, R)
    X = solution.X
    terms = [A.T @ X @ A, -X, -A.T @ X @ B @ solve(R + B.T @ X @ B, B.T @ X @ A), Q]
    assert norm(sum(terms)) <= 1e-10 * sum(map(norm, terms))
    assert abs(solution.poles).max() < 1


@pytest.mark.parametrize(("ours", "theirs"), BOTH)
def test_cross_term_and_descriptor_follow_scipy(ours, theirs):
    A, B, Q, R = plant()
    S, E = 0.2 * plant(seed=1)[1], np.eye(5) + 0.3 * plant(seed=2)[0]
    solution = ours(A, B, Q, R, S, E)
    assert_allclose(solution.X, theirs(A, B, Q, R, e=E, s=S, balanced=False), rtol=1e-8)
    assert_allclose(np.poly(solution.poles), np.poly(sl.eigvals(A - B @ solution.K, E)), atol=1e-9)
    assert_allclose(ours(A, B, Q, R, S, E, guess=solution.X * (1 + 1e-6)).K, solution.K, rtol=1e-9)


def test_discounts():
    A, B, Q, R = plant()
    shifted = sl.solve_continuous_are(A - 0.4 * np.eye(5), B, Q, R)
    assert_allclose(cv.riccati.care(A, B, Q, R, discount_rate=0.8).X, shifted, rtol=1e-9)
    scaled = sl.solve_discrete_are(0.9 * A, 0.9 * B, Q, R)
    assert_allclose(cv.riccati.dare(A, B, Q, R, discount=0.81).X, scaled, rtol=1e-9)


def read_only(M):
    return np.broadcast_to(M.astype(float), M.shape)


def misaligned(M):
    return np.frombuffer(b"\0" + M.astype(float).tobytes(), offset=1).reshape(M.shape)


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.float32,
        pd.DataFrame,
        scipy.sparse.csr_array,
        read_only,
        misaligned,
        lambda M: np.asfortranarray(M, float),
        lambda M: M.astype(">f8"),
        lambda M: np.repeat(M[::-1].astype(float), 2, axis=1)[::-1, ::2],
    ],
)
def test_data_as_users_hold_it(hold):
    whole = [np.array(M) for M in ([[1, 2], [-3, 4]], [[0], [1]], [[2, 1], [1, 3]], [[1]])]
    expected = cv.riccati.care(*(M.astype(float) for M in whole)).X
    assert np.array_equal(cv.riccati.care(*map(hold, whole)).X, expected)


def test_scalars_and_vectors():
    assert_allclose(cv.riccati.care(1, 1, 0, 1).X, [[2]])
    assert_allclose(cv.riccati.care([[0, 1], [0, 0]], [0, 1], np.diag([1, 2]), 1).K, [[1, 2]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": [[0, 1], [np.nan, 0]]}, r"A holds NaN at \[1, 0\]"),
        ({"A": [[0, 1], [0]]}, "A must be an array of real numbers"),
        ({"A": 1j * np.eye(2)}, "A must be an array of real numbers"),
        ({"A": np.zeros((0, 0))}, "A is empty"),
        ({"A": np.zeros((2, 2, 2))}, "A has shape"),
        ({"A": None}, "A holds NaN"),
        ({"B": [[0, 1]]}, "B is 1 x 2"),
        ({"Q": [[1, 0.5], [0, 1]]}, "Q must be symmetric"),
        ({"R": 0}, "R is singular"),
        ({"E": np.ones((2, 2))}, "E is singular"),
        ({"discount_rate": -1}, "discount_rate is -1"),
        ({"discount_rate": "high"}, "discount_rate is 'high'"),
    ],
)
def test_bad_input(change, message):
    given = {"A": [[0, 1], [0, 0]], "B": [[0], [1]], "Q": np.eye(2), "R": 1} | change
    with pytest.raises(ValueError, match=message) as caught:
        cv.riccati.care(**given)
    assert isinstance(caught.value, cv.Error)


def test_a_hopeless_problem_keeps_its_last_iterate():
    A, B, Q, R = plant(80, 1)
    with pytest.raises(cv.ConvergenceError, match="ill-conditioned") as caught:
        cv.riccati.care(A, B, Q, R)
    assert caught.value.last.shape == (80, 80)


@pytest.mark.parametrize("shift", [0, -3])
def test_lyapunov(shift):
    A, _, Q, _ = plant(9)
    A = A + shift * np.eye(9)
    cost = cv.riccati.lyapunov_cost(A, Q)
    assert_allclose(cost.X, sl.solve_continuous_lyapunov(A.T, -Q), rtol=1e-8)
    assert cost.stable == (shift < 0)
    covariance = cv.riccati.lyapunov_covariance(A, Q, discrete=True)
    assert_allclose(covariance.X, sl.solve_discrete_lyapunov(A, Q), rtol=1e-8)


def test_kalman_and_hold():
    A, B, W, V = plant()
    sampled = cv.riccati.zero_order_hold(A, B, 0.7)
    expected = scipy.signal.cont2discrete((A, B, B.T, V), 0.7)
    assert_allclose(np.hstack(sampled), np.hstack(expected[:2]), rtol=1e-11)
    estimator = cv.riccati.kalman(sampled.A, B.T, W, V, discrete=True)
    assert_allclose(estimator.P, sl.solve_discrete_are(sampled.A.T, B, W, V), rtol=1e-9)
    assert_allclose(estimator.L, sampled.A @ estimator.M, rtol=1e-9)
    assert cv.riccati.kalman(A, B.T, W, V, 0.1 * B).M is None


def test_continuous_horizon():
    A, B, Q, R = plant()

    def slope(_, x):
        X = x.reshape(5, 5)
        return -(A.T @ X + X @ A - X @ B @ solve(R, B.T @ X) + Q - 0.3 * X).ravel()

    times = np.linspace(0, 2, 21)
    path = solve_ivp(slope, (2, 0), Q.ravel(), t_eval=times[::-1], rtol=1e-11, atol=1e-11).y
    schedule = cv.riccati.over_times(A, B, Q, R, times=times, terminal=Q, discount_rate=0.3)
    assert_allclose(schedule.X, path.T[::-1].reshape(-1, 5, 5), atol=1e-7)
    assert_allclose(schedule.K, solve(R, B.T @ schedule.X), atol=1e-11)


def test_time_varying_horizon():
    A, B, Q, R = plant()
    stack = np.array([A * (1 + k / 10) for k in range(4)])
    schedule, X = cv.riccati.over_steps(stack, B, Q, R, terminal=Q), Q
    for k in reversed(range(4)):
        K = solve(R + B.T @ X @ B, B.T @ X @ stack[k])
        X = Q + stack[k].T @ X @ (stack[k] - B @ K)
        assert_allclose(schedule.K[k], K, rtol=1e-10)
    assert_allclose(schedule.X[0], X, rtol=1e-10)
    assert cv.riccati.over_steps(A, B, Q, R, steps=0).K.shape == (0, 2, 5)
    with pytest.raises(cv.InputError, match="A has 4 layers, but there are 3 steps"):
        cv.riccati.over_steps(stack, B, Q, R, steps=3)
    stack[2, 0, 1] = np.inf
    with pytest.raises(cv.InputError, match=r"A at step 2 holds inf at \[0, 1\]"):
        cv.riccati.over_steps(stack, B, Q, R)


def test_the_surveys_iterations():
    problem, Iteration = plant(), cv.riccati.Iteration
    rate = 1.1 * cv.riccati.contraction(*problem).threshold
    bounds = cv.riccati.contraction(*problem, discount_rate=rate)
    iteration = Iteration.fixed_point(*problem, discount_rate=rate)
    assert iteration.step() > iteration.step() and norm(iteration.X, 2) <= bounds.radius
    assert iteration.predicted_rate() <= bounds.factor < 1
    expected = cv.riccati.care(*problem, discount_rate=rate).X
    assert_allclose(iteration.solve().X, expected, rtol=1e-9)
    newton = Iteration.newton_kleinman(*problem, discount_rate=rate)
    assert_allclose(newton.solve().X, expected, rtol=1e-9)
    shifted = Iteration.fixed_point(*problem, shift=None)
    assert_allclose(shifted.solve().X, cv.riccati.care(*problem).X, rtol=1e-9)
    with pytest.raises(cv.ConvergenceError):
        Iteration.fixed_point(*problem).solve(max_iterations=100)


@pytest.mark.parametrize(
    "make", [cv.riccati.Iteration.fixed_point, cv.riccati.Iteration.newton_kleinman]
)
def test_a_pickled_iteration_goes_on_where_it_was(make):
    iteration = make(*plant(3, 2, 0), discount_rate=20)
    iteration.step()
    loaded = pickle.loads(pickle.dumps(iteration))
    assert loaded.step() == iteration.step() > 0


ENTRY_POINTS = [
    cv.riccati.care,
    cv.riccati.dare,
    cv.riccati.contraction,
    lambda A, B, Q, R: cv.riccati.care(A, B, Q, R, B, A, guess=Q),
    lambda A, B, Q, R: cv.riccati.dare(A, B, Q, R, B, A, guess=Q),
    lambda A, B, Q, R: cv.riccati.over_steps(A, B, Q, R, steps=4, terminal=Q),
    lambda A, B, Q, R: cv.riccati.over_times(A, B, Q, R, times=[0, 1], terminal=Q),
    lambda A, B, Q, R: cv.riccati.kalman(A, B.T, Q, R, discrete=True),
    lambda A, B, Q, R: cv.riccati.lyapunov_cost(A, Q),
    lambda A, B, Q, R: cv.riccati.lyapunov_cost(A, Q, discrete=True),
    lambda A, B, Q, R: cv.riccati.zero_order_hold(A, B, 1),
    lambda *problem: cv.riccati.Iteration.fixed_point(*problem, shift=None).solve(
        max_iterations=50
    ),
    lambda *problem: cv.riccati.Iteration.newton_kleinman(*problem).solve(max_iterations=50),
]


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_awkward_input_gives_finite_numbers_or_our_error(entry_point):
    rng, answered = np.random.default_rng(0), 0
    scales = [1, 1, 1, 1, 1, 1, 0, -1, 1e-320, 1e-160, 1e-30, 1e30, 1e160, 1e305]
    for seed in range(150):
        matrices = [M * rng.choice(scales) for M in plant(*rng.integers(1, 5, 2), seed)]
        if seed % 3 == 0:
            matrices[0] = np.triu(matrices[0]).round() if seed % 2 else matrices[0] * 0
        try:
            result = entry_point(*matrices)
        except cv.Error:
            continue
        fields = result if isinstance(result, tuple) else vars(result).values()
        assert all(np.isfinite(field).all() for field in fields if field is not None), seed
        answered += 1
    assert answered > 10
