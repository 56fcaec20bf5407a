"""More families of discounted MDPs, the other criteria, and learning; each beside its best peer."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import mdp_models as models
import numba
import numpy as np
import quantecon.markov as qe
import scipy.sparse as sp
from harness import Array, Cases, Row, Rows, at_most, best_time, faster
from mdp_models import MDP, jittered, renumbered, with_hub
from score_mdp import PI, TOL, mpi, race, storm

import covalue as cv

BUDGET = 0.1


def model(m: MDP, **options: Any) -> Any:
    return cv.mdp.Model.from_pairs(m.P, m.s, m.a, rewards=m.r, **options)


def versus(ours: Any, name: str, peer: Any, tolerance: float) -> Rows:
    """Times two jobs, whose answers must agree to a relative `tolerance`."""
    (seconds, found), (theirs, expected) = best_time(ours, 2 * BUDGET), best_time(peer, 2 * BUDGET)
    yield faster(seconds, {name: theirs}, 2)
    yield at_most("disagreement", np.max(abs(found - expected)) / np.max(abs(expected)), tolerance)


def greedy(m: MDP, first: Array, v: Array) -> tuple[Array, Array]:
    q = m.r + m.P @ v
    best = np.maximum.reduceat(q, first)
    return best, np.maximum.reduceat(np.arange(q.size) * (q == best[m.s]), first)


def average(m: MDP, factors: bool) -> Rows:
    """The peer is policy iteration, which evaluates by SuperLU or by 20 sweeps."""

    def peer() -> Any:
        first, v = np.flatnonzero(m.a == 0), np.zeros(m.P.shape[1])
        while True:
            image, rows = greedy(m, first, v)
            if np.ptp(image - v) <= 2 * TOL * abs(gain := np.mean(image - v)):
                return gain
            r, P, v = m.r[rows], m.P[rows], image
            if factors:
                A = sp.hstack([np.ones((v.size, 1)), (sp.identity(v.size) - P)[:, 1:]], "csc")
                v = np.r_[0, sp.linalg.spsolve(A, r)[1:]]
            for _ in range(0 if factors else 20):
                v = r + P @ v

    return versus(lambda: model(m).solve_average().gain, "SciPy policy iteration", peer, 3 * TOL)


def horizon(m: MDP, periods: int) -> Rows:
    def peer() -> Array:
        return qe.backward_induction(qe.DiscreteDP(m.r, m.P, m.beta, m.s, m.a), periods)[0]

    peer()  # compiles
    return versus(lambda: model(m).solve_horizon(periods, m.beta).values, "QuantEcon", peer, 1e-12)


def stationary(m: MDP, name: str) -> Rows:
    P = model(m).chain(model(m).solve(m.beta).policy).transitions
    n = P.shape[0]

    def by_lu() -> Array:
        A = (sp.identity(n) - P).T.tocsc()
        return np.r_[1, sp.linalg.spsolve(A[1:, 1:], -A[1:, [0]].toarray(), "MMD_AT_PLUS_A")]

    def by_arnoldi() -> Array:
        return sp.linalg.eigs(P.T, 1, v0=np.ones(n))[1][:, 0].real

    if name == "QuantEcon":
        P = P.toarray()
        qe.gth_solve(P)  # compiles
    solve = {"SuperLU": by_lu, "ARPACK": by_arnoldi, "QuantEcon": lambda: qe.gth_solve(P)}[name]
    return versus(
        lambda: cv.mdp.Chain(P).stationary(), name, lambda: (x := solve()) / x.sum(), 1e-8
    )


def shortest_path(m: MDP) -> Rows:
    """The maze with no discount. Storm's sink takes the goal's place."""
    goal = m.s[m.r == 0][0]
    seconds = best_time(lambda: model(m, terminal=[goal]).solve(1), BUDGET)[0]
    name, peer = storm(m._replace(beta=1.0), 0, m.r == 0)
    yield faster(seconds, {name: best_time(peer, BUDGET)[0]}, 2)


def reachability(m: MDP, ends: Array) -> Rows:
    seconds = best_time(lambda: model(m, terminal=ends).solve(1), BUDGET)[0]
    name, peer = storm(m, 0, m.s == ends[-1], "Pmax")
    yield faster(seconds, {name: best_time(peer, BUDGET)[0]}, 2)


def monte_carlo(states: int, paths: int) -> Rows:
    """Both spend their time in the same NumPy simulator."""

    def step(x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return 0.8 * x + 0.1 * rng.normal(size=x.shape), x**2

    def peer() -> Array:
        x, rng, totals = starts.repeat(paths), np.random.default_rng(0), np.zeros(states * paths)
        for t in range(132):
            x, payoffs = step(x, rng)
            totals += 0.9**t * payoffs
        return totals.reshape(states, paths).mean(1)

    starts = np.linspace(-3, 3, states)
    ours = partial(cv.mdp.monte_carlo, step, starts, 0.9, paths=paths)
    return versus(lambda: ours().values, "NumPy", peer, 0.03)


@numba.njit
def q_by_numba(
    offsets: Array, following: Array, p: Array, r: Array, n: int, rng: Any, steps: int
) -> Array:
    actions = r.size // n
    q, visits, state = np.zeros(r.size), np.zeros(r.size), 0
    for step in range(steps):
        state = int(n * rng.random()) if step % 100 == 0 else state
        own = q[state * actions : (state + 1) * actions]
        pair = state * actions + (
            int(actions * rng.random()) if rng.random() < 0.5 else own.argmax()
        )
        k, left = offsets[pair], rng.random()
        while k + 1 < offsets[pair + 1] and (left := left - p[k]) > 0:
            k += 1
        state = following[k]
        target = r[pair] + 0.9 * q[state * actions : (state + 1) * actions].max()
        q[pair] += (target - q[pair]) * 10 / (10 + visits[pair])
        visits[pair] += 1
    return q


def q_learning(m: MDP) -> Rows:
    peer = partial(
        q_by_numba, m.P.indptr, m.P.indices, m.P.data, m.r, m.P.shape[1], np.random.default_rng(0)
    )
    peer(1)  # compiles
    ours = partial(cv.mdp.q_learning, model(m), 0.9, steps=10**6)
    return versus(lambda: ours().q_values, "Numba", partial(peer, 10**6), 0.05)


@numba.njit(fastmath=True)
def td_by_numba(states: Array, payoffs: Array, following: Array, n: int, lam: float) -> Array:
    v, trace, visits = np.zeros(n), np.zeros(n), np.zeros(n)
    for t in range(states.size):
        kept = 0.9 * lam if t and following[t - 1] == states[t] else 0.0
        visits[states[t]] += 1
        rate = 1 / (1 / (1 - 0.9 * lam) + 0.2 * visits[states[t]])
        step = rate * (payoffs[t] + 0.9 * v[following[t]] - v[states[t]])
        if lam > 0:
            for k in range(n):
                trace[k] *= kept
                v[k] += step * trace[k]
            trace[states[t]] += 1
        v[states[t]] += step
    return v


def td(m: MDP, lam: float) -> Rows:
    n = m.P.shape[1]
    seen = cv.mdp.Experience.collect(model(m), np.zeros(n, int), 10**6)
    peer = partial(td_by_numba, seen.states, seen.payoffs, seen.next_states, n, lam)
    peer()  # compiles
    return versus(lambda: cv.mdp.td(seen, 0.9, n, lam=lam, passes=1).values, "Numba", peer, 0.2)


def resident(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])


def largest(n: int = 2_000_000, actions: int = 10, branch: int = 10) -> Rows:
    """200 million transitions."""
    rng, rows = np.random.default_rng(0), n * actions
    following = rng.integers(n, size=rows * branch, dtype=np.int32)
    offsets = np.arange(0, rows * branch + 1, branch, dtype=np.int32)
    P = sp.csr_array((np.full(rows * branch, 1 / branch), following, offsets), shape=(rows, n))
    (s, a), r = np.divmod(np.arange(rows), actions), rng.random(rows)
    size = sum(array.nbytes for array in (P.data, P.indices, P.indptr, s, a, r))
    before = resident("VmRSS:")
    Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    found = cv.mdp.Model.from_pairs(P, s, a, rewards=r).solve(0.99)
    seconds = time.perf_counter() - start
    peak = resident("VmHWM:") - before
    yield Row(peak < size, f"{seconds:.2f} s; working memory is {peak / size:.0%} of the model")
    residual = (r + 0.99 * (P @ found.values)).reshape(n, actions).max(1) - found.values
    yield at_most("relative error", abs(residual).max() / 0.01 / found.values.max(), 1e-6)


def cases(seed: int) -> Cases:
    yield "mdp, 200 million transitions", largest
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
        ("queue, renumbered, 0.99999", lambda: renumbered(models.queue(50_000, 0.99999)), PI),
        ("forest, hub, 0.96", lambda: models.forest(100_000, 0.96), mpi(5)),
        ("diffusion in 2-D, 0.9999", lambda: models.diffusion(150, 2, 0.9999), PI),
        ("diffusion in 3-D, 0.9999", lambda: models.diffusion(30, 3, 0.9999), mpi(20)),
        ("inventory, distinct rows, 0.999", lambda: jittered(models.inventory(2000, 60, 30)), PI),
        ("savings, distinct rows, 0.96", lambda: jittered(models.savings(300)), mpi(20)),
        ("pendulum on a grid, 0.99", lambda: models.pendulum(151, 9, 0.99), mpi(20)),
        ("pendulum on a grid, 0.95", lambda: models.pendulum(201, 5, 0.95), mpi(20)),
        ("dense, 0.95", lambda: models.dense(1000, 10, 0.95), mpi(5)),
    ]:
        yield f"mdp {name}", partial(race, make, [peer], 2, BUDGET)
    garnet = partial(models.garnet, beta=0.95, seed=seed)
    yield from (
        (f"mdp {name}", case)
        for name, case in [
            ("average, 100 random states", lambda: average(garnet(100, 4, 5), False)),
            ("average, garnet", lambda: average(garnet(50_000, 5, 5), False)),
            ("average, tandem", lambda: average(models.tandem(100), True)),
            ("horizon, 100 random states", lambda: horizon(garnet(100, 4, 5), 50)),
            ("horizon, tandem", lambda: horizon(models.tandem(), 50)),
            ("horizon, forest", lambda: horizon(models.forest(100_000, 0.96), 50)),
            ("horizon, inventory", lambda: horizon(models.inventory(1000, 60, 30), 50)),
            (
                "stationary, 10 dense states",
                lambda: stationary(models.dense(10, 1, 0.9), "QuantEcon"),
            ),
            (
                "stationary, 400 dense states",
                lambda: stationary(models.dense(400, 1, 0.9), "QuantEcon"),
            ),
            ("stationary, tandem", lambda: stationary(models.tandem(), "SuperLU")),
            ("stationary, garnet", lambda: stationary(garnet(50_000, 5, 5), "ARPACK")),
            ("total, maze", lambda: shortest_path(models.maze(200))),
            ("total, lake with many holes", lambda: reachability(*models.lake(32, 0.2, 2 / 3))),
            ("total, lake with few holes", lambda: reachability(*models.lake(32, 0.08, 2 / 3))),
            ("Monte Carlo, 100 states", partial(monte_carlo, 100, 1000)),
            ("Q-learning, 100 states", lambda: q_learning(garnet(100, 4, 5))),
            ("TD(0), 100 states", lambda: td(garnet(100, 1, 5), 0.0)),
            ("TD(0.8), 1,000 states", lambda: td(garnet(1000, 1, 5), 0.8)),
        ]
    )
