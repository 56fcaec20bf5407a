"""The grid solver and splitting, beside the upwind schemes that users write with SciPy."""

from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from harness import Array, Cases, Rows, at_most, best_time, faster
from scipy.sparse.linalg import bicgstab, spsolve
from threadpoolctl import threadpool_limits

import covalue as cv


def generator(up: Array, down: Array) -> sparse.csr_array:
    """The chain on a grid that moves at these rates, which have an entry for each axis."""
    shape, size = up.shape[:-1], up[..., 0].size
    bands, offsets = [], []
    for axis, index in enumerate(np.indices(shape)):
        stride = int(np.prod(shape[axis + 1 :]))
        bands.append((up[..., axis] * (index < shape[axis] - 1)).ravel()[:-stride])
        bands.append((down[..., axis] * (index > 0)).ravel()[stride:])
        offsets += [stride, -stride]
    moves = sparse.diags_array(bands, offsets=offsets, shape=(size, size), format="csr")
    return moves - sparse.diags_array(moves.sum(axis=1))


def lattice(half: float, nodes: int, states: int) -> Array:
    return np.stack(np.meshgrid(*[np.linspace(-half, half, nodes)] * states, indexing="ij"), -1)


def splitting(states: int, nodes: int, pull: float, discount_rate: float) -> Rows:
    """A flow that turns, and is drawn to the centre at the rate `pull`."""
    x = lattice(1, nodes, states)
    turn = 2 * (np.eye(states, k=1) - np.eye(states, k=-1))
    velocity, source = x @ turn.T - pull * x, np.sin(x.sum(-1)) + x[..., 0] ** 2
    rates, box = velocity * (nodes - 1) / 2, cv.hjb.Box([-1] * states, 1)

    def system() -> sparse.csr_array:
        moves = generator(rates.clip(min=0), (-rates).clip(min=0))
        return discount_rate * sparse.eye_array(source.size) - moves

    def iterative() -> Array:
        A = system()
        jacobi = sparse.diags_array(1 / A.diagonal())
        return bicgstab(A, source.ravel(), rtol=1e-9, maxiter=2000, M=jacobi)[0]

    def direct() -> Array:
        return spsolve(system().tocsc(), source.ravel())

    # In two states bicgstab breaks down on fine grids, and beyond them spsolve is far behind.
    peers = {"SciPy spsolve": direct} if states <= 2 else {"SciPy bicgstab": iterative}
    with threadpool_limits(1):
        timed = {name: best_time(peer, 0.1) for name, peer in peers.items()}
    seconds, found = best_time(
        lambda: cv.hjb.Transport(box, velocity, source, discount_rate=discount_rate).solve(), 0.2
    )
    yield faster(seconds, {name: best for name, (best, _) in timed.items()}, 2)
    apart = min(abs(found.values.ravel() - theirs).max() for _, theirs in timed.values())
    yield at_most("distance from a peer's answer", apart / abs(found.values).max(), 1e-7)


def noisy(noise: list[float], nodes: int) -> Rows:
    """A chain of integrators, whose value is known, beside implicit upwind policy iteration."""
    states, alpha, sigma = len(noise), 0.1, np.array(noise)
    A, B, one = np.eye(states, k=1), np.eye(states)[:, -1:], np.eye(states)
    X = scipy.linalg.solve_continuous_are(A - alpha / 2 * one, B, one, 1)
    x, h = lattice(4, nodes, states), 8 / (nodes - 1)
    inside = (abs(x) <= 2).all(-1)
    exact = ((x @ X) * x).sum(-1)[inside] + sigma**2 @ np.diag(X) / alpha

    def by_scipy() -> Array:
        value = ((x @ X) * x).sum(-1)
        for _ in range(4):
            u = -np.gradient(value, h, axis=-1) / 2
            rates, spread = (x @ A.T + u[..., None] * B.T) / h, sigma**2 / (2 * h * h)
            moves = generator(rates.clip(min=0) + spread, (-rates).clip(min=0) + spread)
            system, cost = alpha * sparse.eye_array(u.size) - moves, (x * x).sum(-1) + u * u
            value = spsolve(system.tocsc(), cost.ravel()).reshape(u.shape)
        return value

    def ours() -> cv.hjb.GridSolution:
        problem = cv.hjb.Problem(
            lambda x, u: A @ x + B @ u,
            lambda x, u: x @ x + u @ u,
            controls=1,
            region=cv.hjb.Box([-2] * states, 2),
            discount_rate=alpha,
            noise=sigma,
        )
        return cv.hjb.solve_grid(problem)

    with threadpool_limits(1):
        theirs, value = best_time(by_scipy, 0.1)
    seconds, grid = best_time(ours, 0.2)
    yield faster(seconds, {f"SciPy on {nodes} nodes an axis": theirs}, 2)
    errors = [abs(found / exact - 1).mean() for found in (grid.value(x[inside]), value[inside])]
    yield at_most("mean error of the value", *errors)


def cases(seed: int) -> Cases:
    for states, nodes in [(1, 100_001), (2, 33), (2, 257), (3, 33), (4, 17)]:
        yield f"splitting, sink, {nodes}^{states}", partial(splitting, states, nodes, 1, 1)
    for states, nodes in [(2, 129), (3, 33)]:
        yield f"splitting, vortex, {nodes}^{states}", partial(splitting, states, nodes, 0, 0.1)
    yield "grid, 1 noisy state", partial(noisy, [1.0], 8001)
    yield "grid, 1 of 2 states noisy", partial(noisy, [0.0, 1.0], 257)
    yield "grid, 2 noisy states", partial(noisy, [0.5, 0.5], 257)
