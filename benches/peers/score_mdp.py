"""Discounted MDPs to a true error of 1e-6 max|v|, beside each peer's best method for that model.

covalue and QuantEcon are timed from arrays to answer.
Storm's conversion and all compilation are free.
"""

from functools import partial
from typing import Any

import mdp_models as models
import numpy as np
import scipy.sparse as sp
from harness import Array, Cases, Row, Rows, at_most, best_time, faster
from quantecon.markov import DiscreteDP

import covalue as cv

TOL = 1e-6


def quantecon(m: models.MDP, scale: float, method: str, k: int = 20) -> tuple[str, Any]:
    def run(m: models.MDP, iterations: int) -> Array:
        problem = DiscreteDP(m.r, m.P, m.beta, m.s, m.a)
        return problem.solve(method, epsilon=2 * TOL * scale, max_iter=iterations, k=k).v

    run(models.garnet(10, 2, 2), 5)  # compiles
    return f"QuantEcon {method}" + (f" k={k}" if method == "mpi" else ""), lambda: run(m, 10**7)


def storm(m: models.MDP, scale: float, ends: Any = False, query: str = "Rmin") -> tuple[str, Any]:
    """Optimistic value iteration. Discounting becomes a jump to a sink; rewards become costs.

    The pairs that `ends` marks lead straight to the sink.
    """
    import stormpy as st

    (rows, n), top = m.P.shape, max(m.r.max(), 0)
    kept = np.where(ends, 0, np.full(rows, float(m.beta)))
    A = sp.bmat([[sp.diags(kept) @ m.P, 1 - kept[:, None]], [None, np.ones((1, 1))]], "csr").tocoo()
    builder = st.datastructures.SparseMatrixBuilder[float](
        rows + 1, n + 1, A.nnz, True, True, n + 1
    )
    builder.add_next_values(
        A.row.tolist(), A.col.tolist(), A.data.tolist(), [*np.flatnonzero(m.a == 0).tolist(), rows]
    )
    labels = st.models.StateLabeling(n + 1)
    for text, state in (("init", 0), ("sink", n)):
        labels.add_label(text)
        labels.add_label_to_state(text, state)
    cost = st.models.SparseRewardModel[float](
        optional_state_action_reward_vector=[*(top - m.r).tolist(), 0.0]
    )
    model = st.models.SparseMdp[float](
        st.models.SparseModelComponents[float](builder.build(), labels, {"": cost})
    )
    goal, env = st.parse_properties(f'{query}=? [F "sink"]')[0], st.Environment()
    env.solver().min_max().method = st.environments.MinMaxMethod.OPTIMISTIC_VALUE_ITERATION
    return "Storm", lambda: st.model_checking(model, goal, environment=env)


def optimal_values(m: models.MDP, v: Array) -> Array:
    """Values from any start, certified by MacQueen's bounds to 1e-9 max|v|."""
    first = np.flatnonzero(m.a == 0)
    for step in range(1, 10**6):
        q = m.r + m.beta * (m.P @ v)
        u = np.maximum.reduceat(q, first)
        low, high = (f(u - v) * m.beta / (1 - m.beta) for f in (np.min, np.max))
        if high - low <= 1e-9 * abs(u).max():
            return u + (low + high) / 2
        rows = np.maximum.reduceat(np.arange(q.size) * (q == u[m.s]), first)
        r, P, v = m.r[rows], m.beta * m.P[rows], u
        for _ in range(50):
            v = r + P @ v
        if step % 30 == 0:
            v = sp.linalg.spsolve((sp.identity(v.size) - P).tocsc(), r)


def race(make: Any, peers: list[Any], target: float, budget: float = 1.0) -> Rows:
    m = make()
    seconds, ours = best_time(
        lambda: cv.mdp.Model.from_pairs(m.P, m.s, m.a, rewards=m.r).solve(m.beta, tol=TOL), budget
    )
    truth = optimal_values(m, np.array(ours.values))
    scale, error = abs(truth).max(), abs(ours.values - truth).max()
    yield faster(
        seconds,
        {name: best_time(job, budget)[0] for name, job in (peer(m, scale) for peer in peers)},
        target,
    )
    yield at_most("relative error", error / scale, TOL)
    honest = error - 1e-9 * scale <= ours.error_bound <= 1.01 * TOL * scale
    yield Row(
        honest, f"bound {ours.error_bound:.2e}, between the error {error:.2e} and the tolerance"
    )
    chosen = m.a == np.asarray(ours.policy)[m.s]
    yield at_most(
        "policy's regret",
        (truth - m.r[chosen] - m.beta * (m.P[chosen] @ truth)).max() / scale,
        2.1 * TOL,
    )


PI = partial(quantecon, method="pi")


def mpi(k: int) -> Any:
    return partial(quantecon, method="mpi", k=k)


def cases(seed: int) -> Cases:
    yield (
        "mdp tiny",
        partial(race, partial(models.garnet, 100, 4, 5, 0.95, seed), [mpi(20), PI, storm], 4),
    )
    yield "mdp garnet", partial(race, partial(models.garnet, seed=seed), [mpi(5)], 3)
    yield "mdp inventory", partial(race, partial(models.inventory, seed=seed), [PI], 4)
    yield "mdp savings", partial(race, models.savings, [mpi(20)], 5)
    yield "mdp tandem", partial(race, models.tandem, [PI], 4)
    yield "mdp maze", partial(race, partial(models.maze, seed=seed), [storm], 3)
