"""Hard plants, and the other linear-quadratic tasks, beside SciPy, SLICOT and pyMOR."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.sparse as sp
import slycot
from harness import Array, Cases, Rows, at_most, best_time, faster
from numpy.linalg import norm, solve
from score_riccati import check, plant
from threadpoolctl import threadpool_limits

import covalue as cv

Plant = tuple[Array, Array, Array]


def laplacian(n: int) -> Array:
    return np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n)


def springs(n: int, rng: np.random.Generator) -> Plant:
    """A lightly damped chain, with a force on every third mass."""
    one, stiffness = np.eye(n // 2), laplacian(n // 2)
    A = np.block([[0 * one, one], [stiffness, 0.01 * stiffness]])
    return A, np.vstack([0 * one, one])[:, ::3], np.eye(n)


def heat(n: int, rng: np.random.Generator) -> Plant:
    return n**2 * laplacian(n), n * np.eye(n)[:, [n // 4, n // 2]], np.eye(n) / n


def rank_two(n: int, rng: np.random.Generator) -> Plant:
    A, C = rng.standard_normal((n, n)) / n**0.5 - np.eye(n), rng.standard_normal((2, n))
    return A, rng.standard_normal((n, 2)), C.T @ C


def few_inputs(n: int, rng: np.random.Generator) -> Plant:
    """One input for twelve states, half of which are unstable."""
    return rng.standard_normal((n, n)) / n**0.5, rng.standard_normal((n, n // 12)), np.eye(n)


def race(ours: Callable[[], Array], peers: dict[str, Callable[[], Array]], tol: float) -> Rows:
    with threadpool_limits(1):
        timed = {name: best_time(peer, 0.05) for name, peer in peers.items()}
    seconds, found = best_time(ours, 0.1)
    yield faster(seconds, {name: best for name, (best, _) in timed.items()}, 2)
    apart = min(norm(found - theirs) for _, theirs in timed.values())
    yield at_most("distance from a peer's answer", apart / norm(found), tol)


def algebraic(kind: str, A: Array, B: Array, Q: Array) -> Rows:
    n, R = len(A), np.eye(B.shape[1])
    if kind == "dare":
        A, B = cv.riccati.zero_order_hold(A, B, min(0.5, 4 / norm(A, 1)))
    with threadpool_limits(1):
        theirs, (Y, *_) = best_time(
            lambda: slycot.sb02md(
                n, A.copy(), B @ B.T, Q.copy(), kind[0].upper(), hinv="I", ldwork=200 * n + 5000
            ),
            0.05,
        )
    ours, X = best_time(lambda: getattr(cv.riccati, kind)(A, B, Q, R).X, 0.1)
    residual, margin = check(kind, A, B, Q, R, X)
    yield faster(ours, {"SLICOT sb02md": theirs}, 2)
    limit = max(check(kind, A, B, Q, R, Y)[0], 1e-13)
    yield at_most("residual", residual if margin > 0 else np.inf, limit)


def lyapunov(n: int, seed: int, *, discrete: bool, stable: bool) -> Rows:
    A, _, Q, _ = plant(n, seed)
    if stable:
        A = 0.6 * A if discrete else A - 1.6 * np.eye(n)
    by_scipy = (
        scipy.linalg.solve_discrete_lyapunov if discrete else scipy.linalg.solve_continuous_lyapunov
    )
    mode = "D" if discrete else "C"
    peers = {
        "SciPy": lambda: by_scipy(A, Q if discrete else -Q),
        "SLICOT sb03md": lambda: slycot.sb03md57(A.T.copy(), C=-Q, dico=mode)[2],
    }
    return race(lambda: cv.riccati.lyapunov_covariance(A, Q, discrete=discrete).X, peers, 1e-8)


def descriptor(n: int, seed: int) -> Rows:
    A, _, Q, _ = plant(n, seed)
    E = np.eye(n) + 0.3 * plant(n, seed + 1)[0]
    A = E @ (A - 1.6 * np.eye(n))

    def by_scipy() -> Array:
        return scipy.linalg.solve_continuous_lyapunov(solve(E, A), -solve(E, solve(E, Q).T))

    return race(lambda: cv.riccati.lyapunov_covariance(A, Q, E).X, {"SciPy": by_scipy}, 1e-8)


def sylvester(n: int, seed: int) -> Rows:
    A, B = (plant(n, seed + k)[0] - 1.6 * np.eye(n) for k in range(2))
    Q = plant(n, seed + 2)[0]
    peers = {
        "SciPy": lambda: scipy.linalg.solve_sylvester(A, B, -Q),
        "SLICOT sb04md": lambda: slycot.sb04md(n, n, A.copy(), B.copy(), -Q),
    }
    return race(lambda: cv.riccati.sylvester(A, B, Q).X, peers, 1e-8)


def least_cost(n: int, seed: int) -> Rows:
    """A free position that costs nothing. The peer is told to leave it out."""
    A, B, Q, R = plant(n, seed)
    A[:, 0] = Q[0] = Q[:, 0] = 0
    peers = {"SciPy": lambda: scipy.linalg.solve_continuous_are(A[1:, 1:], B[1:], Q[1:, 1:], R)}
    return race(lambda: cv.riccati.care(A, B, Q, R, least_cost=True).X[1:, 1:], peers, 1e-8)


def plate(side: int, wind: float, *, controlled: bool) -> Rows:
    """Heat on a square, with two heaters and two sensors, to a residual of 1e-10."""
    from pymor.core.logger import set_log_levels
    from pymor.operators.numpy import NumpyMatrixOperator
    from pymor.solvers.matrix_equations import adi, equations, radi

    set_log_levels({"pymor": "ERROR"})
    rod = side**2 * sp.csc_array(laplacian(side))
    A = sp.csc_matrix(
        sp.kronsum(rod + wind * side * sp.eye(side, k=1), rod) - wind * side * sp.eye(side**2)
    )
    strips = np.arange(side**2) * 10 // side**2
    B, C = 100.0 * (strips[:, None] == [1, 6]), (strips == np.c_[[3, 8]]) * 10 / side**2
    operator = NumpyMatrixOperator(A)
    heaters, sensors = operator.source.from_numpy(B), operator.source.from_numpy(C.T)
    if controlled:
        ours = partial(cv.riccati.low_rank_care, A, B, C)
        equation = equations.RiccatiEquation(operator, None, heaters, sensors, trans=True)
        solver = radi.RADIRiccatiSolver(radi_tol=1e-10)
    else:
        ours = partial(cv.riccati.low_rank_cost, A, C)
        equation = equations.LyapunovEquation(operator, None, sensors, trans=True)
        solver = adi.ADILyapunovSolver(adi_tol=1e-10)
    theirs, Y = best_time(lambda: solver.solve(equation).to_numpy(), 0.3)
    seconds, Z = best_time(lambda: ours().Z, 0.3)
    yield faster(seconds, {"pyMOR": theirs}, 3)
    found = Z @ (Z.T @ B)
    yield at_most("distance from the peer's gain", norm(found - Y @ (Y.T @ B)) / norm(found), 1e-6)


def hold(n: int, seed: int) -> Rows:
    A, B, _, _ = plant(n, seed)

    def by_scipy() -> Array:
        whole = np.zeros((n + B.shape[1],) * 2)
        whole[:n, :n], whole[:n, n:] = A, B
        return scipy.linalg.expm(0.5 * whole)[:n, n:]

    return race(lambda: cv.riccati.zero_order_hold(A, B, 0.5).B, {"SciPy": by_scipy}, 1e-12)


def steps(n: int, seed: int, *, varying: bool) -> Rows:
    A, B, Q, R = plant(n, seed)
    stack = A * (1 + 0.1 * varying * np.sin(np.arange(200)))[:, None, None]

    def by_numpy() -> Array:
        X = [np.zeros((n, n))]
        for A in stack[::-1]:
            XA = X[-1] @ A
            pull = B.T @ XA
            following = Q + A.T @ XA - pull.T @ solve(R + B.T @ X[-1] @ B, pull)
            X.append((following + following.T) / 2)
        return X[-1]

    return race(
        lambda: cv.riccati.over_steps(stack if varying else A, B, Q, R, steps=200).X[0],
        {"a NumPy loop": by_numpy},
        1e-10,
    )


def times(n: int, seed: int) -> Rows:
    A, B, Q, R = plant(n, seed)
    G, grid = B @ solve(R, B.T), np.linspace(0, 5, 51)

    def slope(t: float, entries: Array) -> Array:
        X = entries.reshape(n, n)
        return (A.T @ X + X @ A - X @ G @ X + Q).ravel()

    def by_scipy() -> Array:
        path = scipy.integrate.solve_ivp(
            slope, (0, 5), np.zeros(n * n), "DOP853", grid, rtol=1e-9, atol=1e-9
        )
        return path.y[:, -1].reshape(n, n)

    return race(
        lambda: cv.riccati.over_times(A, B, Q, R, times=grid).X[0], {"SciPy": by_scipy}, 1e-7
    )


def cases(seed: int) -> Cases:
    for kind in ["care", "dare"]:
        for n in [2, 6, 10]:
            yield f"{kind}, Gaussian, n={n}", partial(algebraic, kind, *plant(n, seed)[:3])
        for family in [springs, heat, rank_two, few_inputs]:
            for n in [30, 250]:
                name = f"{kind}, {family.__name__.replace('_', ' ')}, n={n}"
                yield name, partial(algebraic, kind, *family(n, np.random.default_rng(seed)))
    for n in [4, 30, 200]:
        for stable, discrete in np.ndindex(2, 2):
            kind = f"{['unstable', 'stable'][stable]} {['continuous', 'discrete'][discrete]}"
            case = partial(lyapunov, n, seed, discrete=bool(discrete), stable=bool(stable))
            yield f"Lyapunov, {kind}, n={n}", case
        yield f"Lyapunov, descriptor, n={n}", partial(descriptor, n, seed)
        yield f"Sylvester, n={n}", partial(sylvester, n, seed)
        yield f"least cost, n={n}", partial(least_cost, n, seed)
        yield f"zero-order hold, n={n}", partial(hold, n, seed)
        yield f"200 steps, n={n}", partial(steps, n, seed, varying=False)
        yield f"51 times, n={n}", partial(times, n, seed)
    yield "200 varying steps, n=4", partial(steps, 4, seed, varying=True)
    for side, wind in [(45, 0), (140, 0), (100, 30)]:
        for kind in ["care", "Lyapunov"]:
            case = partial(plate, side, wind, controlled=kind == "care")
            yield f"low-rank {kind}, wind {wind}, n={side**2}", case
