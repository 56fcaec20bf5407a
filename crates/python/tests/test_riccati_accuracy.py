"""Equations on which a small residual is not enough, against exact or independent answers."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal

import covalue as cv
from covalue import riccati


def exact_covariance(A, B):
    """Of a discrete companion form, by Yule and Walker's equations in rational arithmetic."""
    a, n = [Fraction(entry) for entry in A[0]], len(A)
    rows = [[Fraction(k == j) for j in range(n + 1)] + [Fraction(k == 0)] for k in range(n + 1)]
    for k, row in enumerate(rows):
        for i, entry in enumerate(a, 1):
            row[abs(k - i)] -= entry
    for k in range(n + 1):
        pivot = [entry / rows[k][k] for entry in rows[k]]
        rows = [[x - row[k] * p for x, p in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return linalg.toeplitz([float(row[-1]) for row in rows[:n]])


@pytest.mark.parametrize(
    ("order", "cutoff"),
    [(4, 0.01), (5, 0.05), (6, 0.02), (7, 0.05), (8, 0.05), (10, 0.1), (12, 0.1)],
)
def test_a_filter_in_companion_form_has_its_exact_covariance(order, cutoff):
    A, B, C, _ = signal.tf2ss(*signal.butter(order, cutoff))
    right = exact_covariance(A, B)
    found = riccati.lyapunov_covariance(A, B @ B.T, discrete=True)
    assert found.stable
    assert_allclose(found.X, right, rtol=1e-7)
    assert_allclose(riccati.sylvester(A, A.T, B @ B.T, discrete=True).X, right, rtol=1e-7)
    energy = riccati.lyapunov_cost(A, C.T @ C, discrete=True).X[0, 0]
    assert_allclose(energy, (C @ right @ C.T).item(), rtol=1e-7)


@pytest.mark.parametrize("price", [1, 1e-6, 1e-10, 1e-14, 1e-18])
def test_cheap_control_keeps_its_digits(price):
    """In the states T x, the plant is two scalar ones, of which only the first has an input."""
    T, times = np.array([[1.0, 0.5], [-0.5, 0.75]]), np.array([0, 0.5, 1, 1 + 2**-30, 1 + 2**-29])
    plant = linalg.solve(T, np.diag([0.0, -1.0]) @ T), linalg.solve(T, [1.0, 0.0]), T.T @ T, price
    found, left = riccati.over_times(*plant, times=times), times[-1] - times
    first, second = price**0.5 * np.tanh(left / price**0.5), -np.expm1(-2 * left) / 2
    right = np.array([T.T @ np.diag(pair) @ T for pair in zip(first, second, strict=True)])
    assert_allclose(found.X, right, rtol=1e-8, atol=1e-18)
    assert_allclose(found.K[:, 0], first[:, None] / price * T[0], rtol=1e-7)
    assert found.error < 1e-7


@pytest.mark.parametrize("discrete", [False, True])
def test_any_right_side_and_a_descriptor(discrete):
    A, E, Q = np.random.default_rng(0).normal(size=(3, 20, 20))
    for side in (Q, Q + Q.T):
        for solve, a, e in [(riccati.lyapunov_covariance, A, E), (riccati.lyapunov_cost, A.T, E.T)]:
            X = solve(A, side, E, discrete=discrete).X
            change = a @ X @ a.T - e @ X @ e.T if discrete else a @ X @ e.T + e @ X @ a.T
            assert_allclose(change, -side, atol=1e-8)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 1), (5, 30), (40, 17)])
def test_sylvester_equations_in_any_units(rows, columns):
    rng = np.random.default_rng(rows)
    A, B, X = (rng.normal(size=shape) for shape in [(rows, rows), (columns,) * 2, (rows, columns)])
    left, right = 10 ** rng.uniform(-5, 5, (rows, 1)), 10 ** rng.uniform(-5, 5, (1, columns))
    A, B, X = A * left / left.T, B * right / right.T, X * left * right
    assert_allclose(riccati.sylvester(A, B, -A @ X - X @ B).X, X, rtol=1e-7)
    assert_allclose(riccati.sylvester(A, B, X - A @ X @ B, discrete=True).X, X, rtol=1e-7)
    with pytest.raises(cv.NoSolutionError, match="no unique solution"):
        riccati.sylvester(A, -A, np.eye(rows))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 5), (40, 7)])
@pytest.mark.parametrize("speed", [1, 1e-6, 1e4])
def test_sylvester_equations_of_stable_systems_of_any_speeds(rows, columns, speed):
    rng = np.random.default_rng(rows)
    A, B = (rng.normal(size=(n, n)) / n**0.5 / 3 for n in (rows, columns))
    X = rng.normal(size=(rows, columns))
    found = riccati.sylvester(A, B, X - A @ X @ B, discrete=True)
    assert found.stable and abs(found.X - X).max() < 1e-12
    A, B = A - np.eye(rows), speed * (B - np.eye(columns))
    found = riccati.sylvester(A, B, -A @ X - X @ B)
    assert found.stable and abs(found.X - X).max() < 1e-12
    assert not riccati.sylvester(A, -10 * B, X).stable


def test_a_sparse_system_that_is_too_large_is_refused_before_it_is_made_dense():
    class Sparse:
        shape = (10**6, 10**6)

        def toarray(self):
            pytest.fail("it was made dense")

    for solve in (riccati.sylvester, lambda A, B, Q: riccati.care(A, B, Q, 1)):
        with pytest.raises(cv.InputError, match="the problem"):
            solve(Sparse(), 1, 1)


def test_a_number_or_a_vector_is_a_diagonal_weight():
    A, B = np.random.default_rng(0).normal(size=(2, 3, 3))
    Q, R = np.diag([1.0, 2, 3]), 2 * np.eye(3)
    for solve in (riccati.care, riccati.dare):
        assert_allclose(solve(A, B, [1, 2, 3], 2).X, solve(A, B, Q, R).X)
    assert_allclose(riccati.kalman(A, B, [1, 2, 3], 2).P, riccati.kalman(A, B, Q, R).P)
    assert_allclose(riccati.lyapunov_cost(A, 2).X, riccati.lyapunov_cost(A, R).X)
    short, full = (
        riccati.over_steps(A, B, q, r, steps=3, terminal=r) for q, r in [([1, 2, 3], 2), (Q, R)]
    )
    assert_allclose(short.X, full.X)
    with pytest.raises(cv.InputError, match="Q has length 2"):
        riccati.care(A, B, [1, 2], R)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_noise_that_grows_with_state_and_input(discrete, seed):
    """The law's cost comes from Kronecker products, and no nearby law has a lower one."""
    rng, n, eye = np.random.default_rng(seed), 6, np.eye(6)
    A, B = rng.normal(size=(n, n)) / 2.5, rng.normal(size=(n, 3))
    noise = [(rng.normal(size=(n, n)) / 9, rng.normal(size=(n, 3)) / 9) for _ in range(2)]

    def cost(K):
        loop, shaken = (A - B @ K).T, sum(np.kron(*[(C - D @ K).T] * 2) for C, D in noise)
        change = np.kron(loop, eye) + np.kron(eye, loop) + shaken - 0.1 * np.eye(n * n)
        change = 0.9 * (np.kron(loop, loop) + shaken) - np.eye(n * n) if discrete else change
        assert linalg.eigvals(change).real.max() < 0
        return -linalg.solve(change, (eye + 0.5 * K.T @ K).ravel()).reshape(n, n)

    solve, discount = (
        (riccati.dare, {"discount": 0.9}) if discrete else (riccati.care, {"discount_rate": 0.1})
    )
    found = solve(A, B, 1, 0.5, noise=noise, **discount)
    assert_allclose(found.X, cost(found.K), atol=1e-10)
    step = 1e-4 * rng.normal(size=found.K.shape)
    assert min(cost(found.K + step).trace(), cost(found.K - step).trace()) > found.X.trace()


def test_a_plant_can_be_too_noisy():
    # With x' = x + u and the noise d u, some gain stabilises the mean square if d^2 < 1/2.
    assert_allclose(riccati.care(1, 1, 0, 1, noise=[(0, 0.7)]).X, 2 / (1 - 2 * 0.49))
    with pytest.raises(cv.NoSolutionError, match="mean square"):
        riccati.care(1, 1, 1, 1, noise=[(0, 0.72)])


@pytest.mark.parametrize(("c", "d"), [(-0.9, 0.3), (-0.7, 0.3), (-1.1, 0.3), (-0.7, 0.1)])
def test_an_output_that_the_input_can_cancel_costs_nothing(c, d):
    found = riccati.over_times(-1, 1, c * c, d * d, c * d, times=[0, 20])
    assert found.X[0] == 0
    assert_allclose(found.K[0], c / d)


def test_times_far_from_zero_keep_their_own_intervals():
    times = 1.7e9 + np.array([0, 1e-6, 3e-6, 4e-6, 6e-6])
    found = riccati.over_times(0, 1, 0, 1, times=times, terminal=1e20)
    assert_allclose(found.X[:, 0, 0], 1 / (1e-20 + (times[-1] - times)))
