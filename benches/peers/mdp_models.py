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
