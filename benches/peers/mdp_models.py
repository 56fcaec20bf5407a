"""Seeded MDP families in state-action-pair form. Rewards are MAXIMISED (costs are negated).

Row i is the pair (s[i], a[i]); rows are sorted by state, a counts 0,1,.. within a state.
"""

from collections import namedtuple
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness import Array
from scipy.special import ndtr

MDP = namedtuple("MDP", "r P s a beta")


def pack(n: int, s: Array, r: Array, nxt: Array, prob: Any, beta: float) -> MDP:
    """nxt: (rows, k) successors; prob broadcasts to it. Duplicates are summed, zeros dropped."""
    m, k = nxt.shape
    P = sp.csr_matrix(
        (np.broadcast_to(prob, nxt.shape).astype(float).ravel(), nxt.ravel(), np.arange(m + 1) * k),
        shape=(m, n),
    )
    P.sum_duplicates()
    P.eliminate_zeros()
    return MDP(np.asarray(r, float), P, s, np.arange(m) - np.searchsorted(s, s), beta)


def garnet(
    n: int = 200_000, actions: int = 10, branch: int = 10, beta: float = 0.99, seed: int = 0
) -> MDP:
    """Random successors, random weights: mixes in a few steps."""
    g, m = np.random.default_rng(seed), n * actions
    return pack(
        n,
        np.arange(m) // actions,
        g.random(m),
        g.integers(n, size=(m, branch)),
        g.dirichlet(np.ones(branch), m),
        beta,
    )


def inventory(
    n: int = 4000, max_order: int = 150, max_demand: int = 40, beta: float = 0.999, seed: int = 0
) -> MDP:
    """Stock 0..n-1, fixed plus unit order cost, holding cost, lost sales, random demand law."""
    d = np.arange(max_demand + 1)
    p = np.exp(-d / (max_demand / 3)) * np.random.default_rng(seed).uniform(0.5, 1.5, d.size)
    p /= p.sum()
    s, q = np.nonzero(np.add.outer(np.arange(n), np.arange(max_order + 1)) < n)
    left = np.maximum((s + q)[:, None] - d, 0)
    end = left @ p
    return pack(n, s, 5 * (s + q - end) - 2 * q - 30 * (q > 0) - 0.05 * end, left, p, beta)


def tandem(cap: int = 150, load: float = 0.95, beta: float = 0.9999) -> MDP:
    """Two queues in series, uniformised; each server runs slow, normal or fast at a price."""
    k = cap + 1
    s, u = np.divmod(np.arange(k * k * 9), 9)
    x, y = np.divmod(s, k)
    m1, m2 = (np.array([0.6, 0.8, 1.0])[i] for i in np.divmod(u, 3))
    nxt = np.stack([s + k * (x < cap), s + (1 - k) * ((x > 0) & (y < cap)), s - (y > 0), s], 1)
    prob = np.stack([np.full(s.size, load), m1, m2, 2 - m1 - m2], 1) / (load + 2)
    cost = x + 1.5 * y + 40 * (m1**2 + m2**2) + 500 * load * (x == cap)
    return pack(k * k, s, -cost, nxt, prob, beta)


def maze(
    side: int = 400, walls: float = 0.25, slip: float = 0.2, beta: float = 0.999, seed: int = 0
) -> MDP:
    """Grid with random walls, unit step cost, sideways slips, an absorbing goal near the centre."""
    from scipy.ndimage import label

    lab, _ = label(np.pad(np.random.default_rng(seed).random((side, side)) > walls, 1))
    free = (lab == np.bincount(lab.ravel())[1:].argmax() + 1).ravel()  # largest open region
    cell, idx, w = np.flatnonzero(free), np.cumsum(free) - 1, side + 2
    goal = np.abs(cell - (w // 2) * (w + 1)).argmin()
    s, u = np.divmod(np.arange(cell.size * 4), 4)
    to = cell[s, None] + np.array([-w, 1, w, -1])[(u[:, None] + [0, 1, 3]) % 4]
    nxt = np.where(free[to] & (s != goal)[:, None], idx[to], s[:, None])
    return pack(cell.size, s, -1.0 * (s != goal), nxt, [1 - slip, slip / 2, slip / 2], beta)


def savings(
    assets: int = 700,
    incomes: int = 7,
    beta: float = 0.96,
    gross: float = 1.03,
    rho: float = 0.9,
    sd: float = 0.15,
) -> MDP:
    """Choose next assets on a grid; CRRA(2) utility; log income is a discretised AR(1)."""
    z = np.linspace(-3, 3, incomes) * sd / np.sqrt(1 - rho**2)
    edge = np.r_[-np.inf, (z[1:] + z[:-1]) / 2, np.inf]
    Q = np.diff(ndtr((edge - rho * z[:, None]) / sd), axis=1)
    grid = np.linspace(0, 20, assets)
    c = (gross * grid[:, None] + np.exp(z)).ravel()[:, None] - grid
    s, j = np.nonzero(c > 1e-3)
    return pack(
        assets * incomes,
        s,
        -1 / c[s, j],
        j[:, None] * incomes + np.arange(incomes),
        Q[s % incomes],
        beta,
    )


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


def pendulum(side: int, torques: int, beta: float) -> MDP:
    """Gymnasium's pendulum on a grid of angles and speeds, by bilinear interpolation."""
    s, u = np.divmod(np.arange(side * side * torques), torques)
    angle, speed = np.pi * (2 * (s // side) / side - 1), 16 * (s % side) / (side - 1) - 8
    torque = np.linspace(-2, 2, torques)[u]
    faster = np.clip(speed + 0.75 * np.sin(angle) + 0.15 * torque, -8, 8 - 1e-9)
    i, x = np.divmod((angle + 0.05 * faster + np.pi) / (2 * np.pi) * side, 1)
    j, y = np.divmod((faster + 8) / 16 * (side - 1), 1)
    corners = [((i + a) % side * side + j + b).astype(int) for a in (0, 1) for b in (0, 1)]
    chances = np.stack([p * q for p in (1 - x, x) for q in (1 - y, y)], 1)
    cost = angle**2 + 0.1 * speed**2 + 0.001 * torque**2
    return pack(side * side, s, -cost, np.stack(corners, 1), chances, beta)


def lake(side: int, holes: float, slip: float) -> tuple[MDP, Array]:
    """FrozenLake with random holes; and its terminal states, of which the last is the goal."""
    n = side * side
    ends = np.random.default_rng(0).random(n) < holes
    ends[[0, -1]] = False, True
    s, u = np.divmod(np.arange(4 * n), 4)
    ways = np.array([[0, 1, 0, -1], [-1, 0, 1, 0]])[:, (u[:, None] + [0, 1, 3]) % 4]
    places = np.array(np.divmod(s, side))[..., None] + ways
    following = np.where(
        ends[s, None], s[:, None], np.ravel_multi_index(places, (side, side), "clip")
    )
    chances = np.array([1 - slip, slip / 2, slip / 2])
    return pack(
        n, s, (following == n - 1) @ chances * ~ends[s], following, chances, 1
    ), np.flatnonzero(ends)
