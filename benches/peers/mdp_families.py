"""More MDP families, each beside the peer that is quickest on it; and the largest model.

python mdp_families.py [REGEX]
"""

import resource
import sys
import time
from functools import partial

import mdp_models as models
import numpy as np
import scipy.sparse as sp
from harness import Cases, Row, Rows, at_most, report
from mdp_models import MDP, pack
from score_mdp import PI, mpi, race, storm

import covalue as cv


def renumbered(m: MDP) -> MDP:
    names = np.random.default_rng(1).permutation(m.P.shape[1]).astype(np.int32)
    order = np.argsort(names[m.s], kind="stable")
    P = m.P[order]
    P = sp.csr_matrix((P.data, names[P.indices], P.indptr), shape=P.shape)
    P.sort_indices()
    return MDP(m.r[order], P, names[m.s][order].astype(np.int64), m.a[order], m.beta)


def with_hub(m: MDP, chance: float) -> MDP:
    """Every pair may also jump to one state."""
    rows, n = m.P.shape
    jumps = sp.csr_matrix((np.ones(rows), np.full(rows, n // 3), np.arange(rows + 1)), (rows, n))
    return m._replace(P=((1 - chance) * m.P + chance * jumps).tocsr())


def jittered(m: MDP) -> MDP:
    """No two pairs share a row."""
    P = m.P.copy()
    P.data *= np.random.default_rng(0).uniform(0.9, 1.1, P.nnz)
    P.data /= np.repeat(P @ np.ones(P.shape[1]), np.diff(P.indptr))
    return m._replace(P=P)


def queue(n: int, beta: float) -> MDP:
    s, u = np.divmod(np.arange(n * 3), 3)
    served = np.array([0.25, 0.35, 0.5])[u]
    following = np.stack([np.minimum(s + 1, n - 1), np.maximum(s - 1, 0), s], 1)
    chances = np.stack([np.full(s.size, 0.34), served, 0.66 - served], 1)
    return pack(n, s, -0.01 * s - 10 * served**2, following, chances, beta)


def forest(n: int, beta: float) -> MDP:
    s, cut = np.divmod(np.arange(n * 2), 2)
    rewards = np.where(s == n - 1, 4 - 2 * cut, cut * (s > 0))
    following = np.stack([np.minimum(s + 1, n - 1) * (1 - cut), 0 * s], 1)
    return pack(n, s, rewards, following, [0.9, 0.1], beta)


def diffusion(side: int, axes: int, beta: float) -> MDP:
    """A random walk over hills, which each action tilts one way."""
    shape, ways = (
        (side,) * axes,
        np.concatenate([np.eye(axes, dtype=int), -np.eye(axes, dtype=int)]),
    )
    s, u = np.divmod(np.arange(side**axes * len(ways)), len(ways))
    x = np.stack(np.unravel_index(s, shape), 1)
    following = np.stack([np.ravel_multi_index((x + way).T, shape, "clip") for way in ways], 1)
    chances = 0.9 / len(ways) + 0.1 * np.eye(len(ways))[u]
    # The roughness breaks ties, on which the peer's policy iteration would cycle.
    rewards = np.sin(9 * x / side).prod(1) + 0.1 * np.random.default_rng(0).random(side**axes)[s]
    return pack(side**axes, s, rewards, following, chances, beta)


def dense(n: int, actions: int, beta: float) -> MDP:
    rng = np.random.default_rng(0)
    P = rng.random((n * actions, n))
    s, a = np.divmod(np.arange(n * actions), actions)
    return MDP(rng.random(n * actions), P / P.sum(1, keepdims=True), s, a, beta)


def largest(n: int = 2_000_000, actions: int = 10, branch: int = 10) -> Rows:
    """200 million transitions. It needs a fresh process, to see the peak of memory."""
    rng, rows = np.random.default_rng(0), n * actions
    following = rng.integers(n, size=rows * branch, dtype=np.int32)
    offsets = np.arange(0, rows * branch + 1, branch, dtype=np.int32)
    P = sp.csr_array((np.full(rows * branch, 1 / branch), following, offsets), shape=(rows, n))
    (s, a), r = np.divmod(np.arange(rows), actions), rng.random(rows)
    size = sum(array.nbytes for array in (P.data, P.indices, P.indptr, s, a, r))
    start = time.perf_counter()
    found = cv.mdp.Model.from_pairs(P, s, a, rewards=r).solve(0.99)
    seconds = time.perf_counter() - start
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    yield Row(
        peak < 2 * size, f"{seconds:.2f} s; all else peaks at {peak / size - 1:.0%} of the model"
    )
    residual = (r + 0.99 * (P @ found.values)).reshape(n, actions).max(1) - found.values
    yield at_most("relative error", abs(residual).max() / 0.01 / found.values.max(), 1e-6)


def cases() -> Cases:
    yield "200 million transitions", largest
    for name, make, peer in [
        ("tandem, renumbered, 0.99999", lambda: renumbered(models.tandem(120, 0.9, 0.99999)), PI),
        ("tandem, hub, 0.9999", lambda: renumbered(with_hub(models.tandem(100), 1e-4)), PI),
        ("tandem, 0.99", lambda: models.tandem(beta=0.99), mpi(20)),
        ("tandem, 0.9", lambda: models.tandem(beta=0.9), mpi(20)),
        ("maze, renumbered, 0.9999", lambda: renumbered(models.maze(250, 0.3, 0.3, 0.9999)), storm),
        ("maze, hub, 0.999", lambda: with_hub(models.maze(200), 1e-3), mpi(5)),
        ("maze, 0.9", lambda: models.maze(200, beta=0.9), storm),
        ("maze, 0.5", lambda: models.maze(200, beta=0.5), storm),
        ("garnet, 0.5", lambda: models.garnet(50_000, 5, 5, 0.5), mpi(5)),
        ("garnet, two successors, 0.9999", lambda: models.garnet(50_000, 4, 2, 0.9999), mpi(20)),
        ("garnet, deterministic, 0.999", lambda: models.garnet(50_000, 4, 1, 0.999), PI),
        ("queue, renumbered, 0.99999", lambda: renumbered(queue(50_000, 0.99999)), PI),
        ("forest, hub, 0.96", lambda: forest(100_000, 0.96), mpi(5)),
        ("diffusion in 2-D, 0.9999", lambda: diffusion(150, 2, 0.9999), PI),
        ("diffusion in 3-D, 0.9999", lambda: diffusion(30, 3, 0.9999), mpi(20)),
        ("inventory, distinct rows, 0.999", lambda: jittered(models.inventory(2000, 60, 30)), PI),
        ("savings, distinct rows, 0.96", lambda: jittered(models.savings(300)), mpi(20)),
        ("dense, 0.95", lambda: dense(1000, 10, 0.95), mpi(20)),
    ]:
        yield name, partial(race, make, [peer], 2)


if __name__ == "__main__":
    sys.exit(report(cases(), *sys.argv[1:2]))
