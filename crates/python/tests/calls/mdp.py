import gymnasium
import numpy as np
import scipy.sparse as sp

import covalue as cv

from . import Call

mdp = cv.mdp
P = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0.25, 0, 0.75], [1, 0, 0]], [[0.5, 0, 0.5], [0, 1, 0]]])
R, V, POLICY = np.array([[1.0, 2], [3, 0.5], [4, 2]]), np.array([1.0, 2, 4]), np.array([0, 1, 0])
STATES, ACTIONS = np.divmod(np.arange(6), 2)
X = np.linspace(-2, 2, 9)
PLANE = np.random.default_rng(0).uniform(-1, 1, (8, 2))

MODEL = mdp.Model.from_arrays(P, rewards=R)
ENDING = mdp.Model.from_arrays(P, costs=R, terminal=[2])
CHAIN = MODEL.chain(POLICY)
JUMPS = mdp.ContinuousModel.from_arrays(P, rewards=R)
LAKE = mdp.Model.from_gymnasium(gymnasium.make("FrozenLake-v1"))
SEEN = mdp.Experience.collect(MODEL, POLICY, 40)
EXPERIENCE = Call(mdp.Experience, SEEN.states, SEEN.payoffs, SEEN.next_states, np.arange(40) // 39)


class Table:
    P = ((((1.0, 1, 1.0, False),),), (((0.5, 0, 2.0, False), (0.5, 1, 0.0, True)),))


class OneRank:
    """As much of mpi4py's communicator as one rank needs."""

    def Get_rank(self):
        return 0

    def Get_size(self):
        return 1

    def allgather(self, item):
        return [item]


def decay(x, rng):
    return 0.5 * x + 0.1 * rng.normal(size=x.shape), x**2


def steer(x, a, rng):
    """It takes states and actions of any shape, so that no spoiled call fails inside it."""
    push, cost = a.reshape(len(a), -1).sum(axis=1), (x**2).reshape(len(x), -1).sum(axis=1)
    return (0.5 * x.T + push + 0.1 * rng.normal(size=len(x))).T, cost + push**2, cost > 3


def restock(s, a, w):
    return a, (s.sum() - w.sum()) ** 2 + a.sum(), 0.5


def on(thing):
    return Call(lambda: thing)


def fitted(*args, **kwargs):
    settings = dict(objective="minimize", draws=4, tol=0.1) | kwargs
    return Call(mdp.fitted_iteration, *args, **settings)


def drift(s, a, w, t):
    return [a[0], w[0]], (s[0] - a[0]) ** 2 + t * s[1], 0.5


def plane(step, **settings):
    sizes = dict(states=[3, 2], actions=[3], events=[2], objective="minimize")
    return Call(mdp.Model.from_step, step, **sizes, **settings)


PLANAR = plane(lambda s, a, w: drift(s, a, w, 1)).run()
WANDER, CORNER = PLANAR.chain(np.ones((3, 2), int)), np.array([[1, 1]])


CALLS = [
    Call(mdp.Model.from_arrays, P, costs=R, terminal=[2]).then("solve", 1.0),
    Call(mdp.Model.from_arrays, P, rewards=P + 1).then("solve_average"),
    Call(mdp.Model.from_arrays, [sp.csr_array(P[:, a]) for a in (0, 1)], rewards=V),
    Call(mdp.Model.from_pairs, P.reshape(6, 3), STATES, ACTIONS, rewards=R.ravel()).then(
        "solve", 0.9, start=V
    ),
    Call(
        mdp.Model.from_pairs,
        sp.csr_array(P.reshape(6, 3)),
        STATES,
        list("ababab"),
        costs=P.reshape(6, 3),
    ).then("chain", list("aba")),
    Call(mdp.Model.from_pairs, P.reshape(6, 3), STATES, ACTIONS, costs=R.ravel(), comm=OneRank())
    .then("solve_horizon", 2, final_values=V)
    .then("gather")
    .then(lambda found: found.values),  # an infinite label is a label
    Call(mdp.Model.from_gymnasium, Table()).then("solve", 1.0, start=V[:2]),
    Call(mdp.Builder, 2)
    .then("add", 0, "go", [(0, 0.5), (1, 0.5)], cost=1.0)
    .then("build", terminal=[1])
    .then("solve", 1.0)
    .then(lambda found: found.values),
    *(
        on(MODEL).then("solve", 0.9, method=method)
        for method in [
            "value_iteration",
            "q_iteration",
            "policy_iteration",
            "modified_policy_iteration",
        ]
    ),
    Call(
        mdp.Model.from_step,
        restock,
        states=[4],
        actions=[4],
        events=[2],
        objective="minimize",
        terminal=[3],
    ).then("solve", 0.9),
    on(MODEL).then("with_payoffs", costs=R).then("solve_average", start=V),
    on(ENDING).then("solve_horizon", 3, 0.9, final_values=V),
    on(MODEL).then("backup", V, 0.9, states=range(1, 3)).then(lambda found: found.values),
    on(LAKE).then("q_values", np.linspace(0, 1, 16), 0.9),
    on(MODEL).then("chain", POLICY).then("evaluate", 0.9),
    Call(mdp.Chain, P[:, 0], rewards=V).then("stationary"),
    on(MODEL).then("reach", [1], avoid=[2], objective="minimize"),
    on(ENDING).then("solve_gains"),
    on(MODEL).then("solve_logit", 0.9, scale=0.5, features=P[..., :2], start=V),
    on(MODEL).then("solve_constrained", 0.9, uses=P[..., :2], limits=[5.0, 3.0], start=P[0, 0]),
    on(MODEL).then("randomized_chain", np.full((3, 2), 0.5)).then("stationary", P[0, 0]),
    Call(mdp.ContinuousModel.from_arrays, P, costs=R, terminal=[2]).then("solve", 0.1),
    Call(mdp.ContinuousModel.from_pairs, P.reshape(6, 3), STATES, ACTIONS).then("chain", POLICY),
    on(JUMPS).then("solve_average"),
    Call(mdp.ContinuousChain.from_rates, P[:, 0], rewards=V).then("evaluate", 0.1),
    on(JUMPS.chain(POLICY)).then("advance", P[0, 0], 2.0),
    on(JUMPS.chain(POLICY)).then("stationary"),
    on(CHAIN).then("reach", [1], avoid=[2]),
    Call(mdp.Chain, P[:, 1]).then("classes"),
    Call(mdp.Chain, P[:, 1]).then("stationary_distributions"),
    on(CHAIN).then("visits", P[0, 0], 0.9),
    on(CHAIN).then("advance", P[0, 0], 3),
    on(CHAIN).then("sample", POLICY, 4),
    on(CHAIN).then("draw", P[0, 0], 4),
    on(CHAIN).then("expectation", V),
    on(CHAIN).then("series", 0.9, 5),
    on(CHAIN).then("fit", P[:, 0, :2], 0.9),
    on(CHAIN).then("fit", P[:, 0, :2], 0.9, norm="minimax", ridge=0.1),
    Call(mdp.Polynomial, 2).then("fit", X, X**2).then("__call__", X),
    Call(mdp.Kernel, 5).then("fit", PLANE, PLANE[:, 0]).then("__call__", PLANE),
    Call(mdp.GaussianKernel, 1.0, 0.1).then("fit", X, X**2).then("__call__", X),
    Call(mdp.Features, np.square).then("fit", X, X**2).then("__call__", X),
    Call(mdp.monte_carlo, steer, X, 0.5, policy=np.negative, paths=4, cutoff=0.01, spread=9.0),
    Call(mdp.fit_residual, decay, X, 0.9, approximator=mdp.Polynomial(2), draws=4),
    fitted(steer, X, 0.3, bounds=(-1.0, 1.0), approximator=mdp.Polynomial(2), method="gradient"),
    fitted(steer, PLANE, 0.3, actions=np.array([-1.0, 1.0]), approximator=mdp.Kernel(4))
    .then(lambda found: found.policy)
    .then("__call__", PLANE),
    Call(mdp.Experience.collect, ENDING, POLICY, 20),
    Call(mdp.td, EXPERIENCE, 0.9, 3, lam=0.5, passes=2),
    Call(mdp.lstd, EXPERIENCE, 0.9, 3),
    Call(mdp.lstd, SEEN, 0.9, 3, lam=0.5),
    Call(mdp.td, SEEN, 0.9, mdp.Polynomial(1), lam=0.5, passes=2),
    Call(mdp.lstd, EXPERIENCE, 0.9, mdp.Polynomial(1), lam=0.5),
    Call(mdp.q_learning, LAKE, 0.9, steps=100),
    plane(drift, time_dependent=True).then("solve_horizon", 2, final_values=R),
    on(PLANAR).then("reach", CORNER, objective="maximize"),
    on(WANDER).then("sample", CORNER, 3),
    on(WANDER).then("advance", CORNER[0]),
    on(MODEL).then("solve_constrained", None, uses=P[..., 0], limits=0.4, start=0),
]
