"""Sparse plants and laws of least cost, against SciPy's dense solvers and long horizons."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import linalg

import covalue as cv
from covalue import riccati


def line(n, wind=0.0):
    return sp.diags_array([1.0 + wind, -2, 1 - wind], offsets=[-1, 0, 1], shape=(n, n)) * float(
        n * n
    )


def plate(n, wind=0.0):
    return sp.kronsum(line(n, wind), line(n))


def springs(n):
    return sp.block_array([[None, sp.eye_array(n)], [line(n), 1e-3 * line(n) - sp.eye_array(n)]])


MASS = sp.diags_array([1.0, 4, 1], offsets=[-1, 0, 1], shape=(64, 64)) / 6
PLANTS = {
    "heat": (plate(8), None),
    "wind": (plate(8, 3), None),
    "mass": (line(64), MASS),
    "lopsided mass": (line(64, 0.1), sp.triu(MASS)),
    "springs": (springs(32), None),
    "unstable": (plate(8) + 50 * sp.eye_array(64), None),
}


def assert_same(found, right, share=1e-7):
    assert_allclose(found, right, atol=share * abs(right).max(), rtol=0)


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize(("inputs", "price", "unit"), [(2, 1, 1), (3, 1e-4, 1e6)])
def test_a_regulator_agrees_with_the_dense_one(name, inputs, price, unit):
    (A, E), rng = PLANTS[name], np.random.default_rng(inputs)
    B, C = rng.normal(size=(64, inputs)), rng.normal(size=(2, 64))
    R, mass = price * (np.eye(inputs) + 0.3), np.eye(64) if E is None else E.toarray()
    X = linalg.solve_continuous_are(A.toarray(), B, C.T @ C, R, e=mass)
    found = riccati.low_rank_care(unit * A, unit * B, C, R, E)
    assert_same(unit * found.Z @ found.Z.T, X)
    assert_same(found.K, np.linalg.solve(R, B.T @ X @ mass))
    assert found.stable and found.residual < 1e-9


@pytest.mark.parametrize("name", sorted(PLANTS.keys() - {"unstable"}))
@pytest.mark.parametrize("discrete", [False, True])
def test_gramians_and_their_residuals(name, discrete):
    A, E = PLANTS[name]
    E = sp.eye_array(64) if E is None else E
    A, E = (E + A / 100, E - A / 100) if discrete else (A, E)
    B = np.random.default_rng(0).normal(size=(64, 2))
    a, e = A.toarray(), E.toarray()
    for found in (
        riccati.low_rank_covariance(A, B, E, discrete=discrete),
        riccati.low_rank_cost(A.T, B.T, E.T, discrete=discrete),
    ):
        X = found.Z @ found.Z.T
        left = a @ X @ a.T - e @ X @ e.T if discrete else a @ X @ e.T + e @ X @ a.T
        residual = np.linalg.norm(left + B @ B.T) / np.linalg.norm(B @ B.T)
        assert_allclose(found.residual, residual, rtol=0.1, atol=1e-12)
        assert residual < 1e-10


def test_a_small_output_is_solved_as_well_as_a_large_one():
    A, B = sp.block_diag([line(30), 1e-3 * line(30, 0.2)]), np.kron(np.eye(2), np.ones((30, 1)))
    Z = riccati.low_rank_covariance(A, B * [1e8, 1e-8]).Z[30:]
    right = linalg.solve_continuous_lyapunov(A.toarray()[30:, 30:], -np.ones((30, 30)))
    assert_same(1e16 * Z @ Z.T, right)


def test_a_large_plate_has_its_closed_form():
    n = 100
    angles = np.pi * np.arange(1, n + 1) / (n + 1)
    shares = 2 / (n + 1) * np.sin(np.outer(np.arange(1, n + 1), angles)).sum(axis=0) ** 2
    rates = 2 * n * n * (1 - np.cos(angles))
    right = np.sum(np.outer(shares, shares) / (2 * np.add.outer(rates, rates)))
    Z = riccati.low_rank_covariance(plate(n), np.ones(n * n)).Z
    assert_allclose(np.sum(Z**2), right, rtol=1e-9)
    assert Z.shape[1] < 80


def test_modes_that_do_not_decay_are_reported():
    A, first = sp.block_diag([line(20), [[0.5]]]), np.r_[np.ones(20), 0]
    assert not riccati.low_rank_care(A, np.ones(21), first).stable
    assert riccati.low_rank_care(A, np.ones(21), first, discount_rate=2).stable
    with pytest.raises(cv.ConvergenceError, match="decay"):
        riccati.low_rank_care(A, first, np.ones(21))
    with pytest.raises(cv.ConvergenceError, match="decay"):
        riccati.low_rank_cost(A, np.ones(21))
    with pytest.raises(cv.InputError, match=r"A\[20, 20\]"):
        riccati.low_rank_cost(sp.block_diag([line(20), [[np.nan]]]), first)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_least_cost_is_the_limit_of_long_horizons(seed, discrete):
    rng = np.random.default_rng(seed)
    free = [[0, 1], [-1, 0]] if seed % 2 else np.eye(2) * discrete + np.eye(2, k=1)
    A = np.block(
        [[rng.normal(size=(3, 3)), np.zeros((3, 2))], [rng.normal(size=(2, 3)), np.array(free)]]
    )
    B, Q = rng.normal(size=(5, 2)), np.diag([1.0, 2, 0, 0, 0])
    by_scipy = linalg.solve_discrete_are if discrete else linalg.solve_continuous_are
    right = linalg.block_diag(by_scipy(A[:3, :3], B[:3], Q[:3, :3], np.eye(2)), np.zeros((2, 2)))
    T = rng.normal(size=(5, 5)) * 10.0 ** rng.integers(-3, 4, 5)
    plant = np.linalg.solve(T, A @ T), np.linalg.solve(T, B), T.T @ Q @ T, 1
    solve, back = riccati.dare if discrete else riccati.care, np.linalg.inv(T)
    assert_same(back.T @ solve(*plant, least_cost=True).X @ back, right)
    with pytest.raises(cv.NoSolutionError, match="least_cost"):
        solve(A, B, Q, 1)


def test_a_constant_state_carries_a_target():
    plant = [[1, 0], [0, 1]], [1, 0], np.outer([1, -3], [1, -3]), 1
    gain = (5**0.5 - 1) / 2
    assert_allclose(riccati.dare(*plant, least_cost=True).K, [[gain, -3 * gain]])
    with pytest.raises(cv.NoSolutionError, match="least_cost"):
        riccati.dare(*plant)
    with pytest.raises(cv.NoSolutionError):  # holding the target takes an input for ever
        riccati.dare([[0.5, 0], [0, 1]], *plant[1:], least_cost=True)


@pytest.mark.parametrize("penalty", [1, 1e4, 1e10])
def test_a_fast_state_does_not_hide_the_slow_ones(penalty):
    n = 100
    A = sp.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(n, n)).tolil()
    A[0, 0] -= penalty
    B = penalty * np.eye(n)[0]
    modes, vectors = linalg.eigh_tridiagonal(A.diagonal(), A.diagonal(1), lapack_driver="stev")
    shares = vectors[n // 2] * (B @ vectors)
    variance = -shares @ (1 / np.add.outer(modes, modes)) @ shares
    middle = riccati.low_rank_covariance(A, B).Z[n // 2]
    assert middle @ middle == pytest.approx(variance, rel=1e-4)


def test_low_rank_laws_do_not_depend_on_the_units_of_the_states():
    n, rng = 40, np.random.default_rng(0)
    A = sp.diags_array([1.0, -2.1, 1], offsets=[-1, 0, 1], shape=(n, n))
    B, C, units = np.eye(n)[0], np.ones(n), 10 ** rng.uniform(-4, 4, n)
    scaled = sp.diags_array(1 / units) @ A @ sp.diags_array(units)
    found = riccati.low_rank_care(scaled, B / units, C * units)
    assert_allclose(found.K / units, riccati.care(A.toarray(), B, np.outer(C, C), 1).K, rtol=1e-7)


@pytest.mark.parametrize("n", [5, 12, 20])
def test_the_least_cost_leaves_alone_an_unstable_mode_in_any_basis(n):
    modes = np.r_[5, -np.logspace(-1, 2, n - 1)]
    V = np.linalg.qr(np.random.default_rng(n).normal(size=(n, n)))[0]
    seen, ones = V[:, 1:], np.ones(n - 1)
    C, K = seen @ ones, riccati.care(np.diag(modes[1:]), ones, np.outer(ones, ones), 1).K
    found = riccati.care(V * modes @ V.T, V.sum(1), np.outer(C, C), 1, least_cost=True)
    assert_allclose(found.K, K @ seen.T, atol=1e-10)


@pytest.mark.parametrize(("n", "pole"), [(25, 3), (60, 1.5)])
def test_the_least_cost_sees_an_unstable_mode_through_a_long_delay(n, pole):
    A, ends = np.eye(n, k=1), np.eye(n)
    A[-1, -1] = pole
    K = riccati.dare(A, ends[-1], np.diag(ends[0]), 1, least_cost=True).K
    assert K[0, -1] == pytest.approx(riccati.dare(pole, 1, 1, 1).K[0, 0])
