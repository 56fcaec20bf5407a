"""Decision processes: construction, exact methods, simulation and learning."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness import Solver

import covalue as cv

Job = Callable[[], object]
mdp = cv.mdp


def arrays(n: int, local: bool = False) -> tuple[Any, Any, Any, Any]:
    """Four actions with five successors each: anywhere, or along a line, which mixes slowly."""
    rng, (s, a) = np.random.default_rng(n), np.divmod(np.arange(4 * n), 4)
    near = np.clip(s[:, None] + np.arange(-2, 3), 0, n - 1)
    following = near if local else rng.integers(n, size=(4 * n, 5))
    chances = rng.dirichlet(np.full(5, 50 if local else 1), 4 * n)
    P = sp.csr_matrix((chances.ravel(), following.ravel(), 5 * np.arange(4 * n + 1)), (4 * n, n))
    return P, s, a, -rng.random(4 * n) - local * s / n


def model(n: int, local: bool = False, **options: Any) -> Any:
    *pairs, r = arrays(n, local)
    return mdp.Model.from_pairs(*pairs, rewards=r, **options)


def chain(n: int, local: bool = False) -> Any:
    return model(n, local).chain(np.zeros(n, int))


def from_pairs(n: int, shuffled: bool) -> Job:
    order = np.random.default_rng(0).permutation(4 * n) if shuffled else slice(None)
    *pairs, r = (part[order] for part in arrays(n))
    return partial(mdp.Model.from_pairs, *pairs, rewards=r)


def from_arrays(n: int) -> Job:
    return partial(mdp.Model.from_arrays, np.full((n, 4, n), 1 / n), rewards=np.ones((n, 4)))


def builder(n: int) -> Job:
    def job() -> object:
        pairs = mdp.Builder(n)
        for s in range(n):
            pairs.add(s, "keep", {s: 0.5, (s + 1) % n: 0.5}, cost=s).add(s, "renew", {0: 1}, cost=9)
        return pairs.build()

    return job


def from_gymnasium(n: int) -> Job:
    steps = ([(0.5, s, 0.0, False), (0.5, (s + 1) % n, 1.0, s == 0)] for s in range(n))
    table = {s: dict.fromkeys(range(4), outcomes) for s, outcomes in enumerate(steps)}
    return partial(mdp.Model.from_gymnasium, SimpleNamespace(P=table))


def dawdling(n: int) -> Job:
    """A prize at the far end of a line, against a drift; and a larger one that is out of reach."""
    s, quits = np.divmod(np.arange(2 * n + 2), 2)
    steps = np.stack([np.maximum(s - 1, 0), s + 1 + (s == n - 1)], 1)
    following = np.where(quits[:, None], n + 1, steps).ravel()
    P = sp.csr_matrix((np.tile([0.75, 0.25], s.size), following, 2 * np.arange(s.size + 1)))
    rewards = np.where(quits, 0.5 + 2 * (s == n), 0.25 * (s == n - 1))
    return partial(mdp.Model.from_pairs(P, s, quits, rewards=rewards, terminal=[n + 1]).solve, 1)


def saver(n: int) -> Job:
    """As many actions as levels of wealth, so that the pairs grow as the square of the states."""
    grid = np.linspace(0, 20, max(2, n // 5))

    def step(s: Any, a: Any, w: Any) -> Any:
        c = 1.02 * cv.take(grid, s[0]) + 0.5 + 0.25 * s[1] - cv.take(grid, a[0])
        return [a[0], w[0]], np.where(c > 0, -1 / c, -np.inf), np.where(w[0] == s[1], 0.6, 0.1)

    sizes = dict(states=(grid.size, 5), actions=grid.size, events=5, objective="maximize")
    return lambda: mdp.Model.from_step(step, **sizes).solve(0.96)


def walk(n: int) -> Any:
    """A fair walk between two ends."""
    s = np.arange(n)
    following = np.clip(s[:, None] + [-1, 1], 0, n - 1).ravel()
    P = sp.csr_matrix((np.full(2 * n, 0.5), following, 2 * np.arange(n + 1)))
    return mdp.Model.from_pairs(P, s, 0 * s, costs=np.ones(n), terminal=[0, n - 1])


def constrained(n: int) -> Job:
    uses = np.tile([0.0, 1, 2, 3], n)
    return partial(model(n).solve_constrained, 0.9, uses=uses, limits=5, start=np.full(n, 1 / n))


def decay(x: Any, rng: Any) -> Any:
    return 0.5 * x + 0.1 * rng.normal(size=x.shape), x**2


def steer(x: Any, a: Any, rng: Any) -> Any:
    return 1.1 * x + a + 0.2 * rng.normal(size=x.shape), x**2 + a**2


def line(n: int) -> Any:
    return np.linspace(-3, 3, n)


def fitted(n: int, **options: Any) -> Job:
    space = mdp.Kernel(50)
    return partial(
        mdp.fitted_iteration,
        steer,
        line(n),
        0.9,
        objective="minimize",
        approximator=space,
        **options,
    )


def table(learn: Any, lam: float, steps: int) -> Job:
    n = max(3, steps // 100)
    seen = mdp.Experience.collect(model(n), np.zeros(n, int), steps)
    return partial(learn, seen, 0.9, n, lam=lam)


def function(learn: Any, steps: int) -> Job:
    x = np.random.default_rng(0).normal(size=(steps + 1, 2))
    return partial(
        learn, mdp.Experience(x[:-1], x[:-1, 0] ** 2, x[1:]), 0.9, mdp.Polynomial(3), lam=0.5
    )


def features(n: int) -> Any:
    return np.random.default_rng(0).random((n, min(n // 2, 20)))


def jumps(n: int) -> Any:
    *pairs, r = arrays(n)
    return mdp.ContinuousModel.from_pairs(*pairs, rewards=r)


def jump_chain(n: int) -> Any:
    return jumps(n).chain(np.zeros(n, int))


def seasonal(periods: int) -> Job:
    def step(s: Any, a: Any, w: Any, t: Any) -> Any:
        stock = np.minimum(s[0] + a[0], 99) - w[0]
        return np.maximum(stock, 0), abs(stock) + (2 + np.sin(t)) * a[0], 0.1

    sizes = dict(states=100, actions=10, events=10, objective="minimize")
    return partial(mdp.Model.from_step(step, **sizes, time_dependent=True).solve_horizon, periods)


def linear(name: str, prepare: Callable[[int], Job], usual: int, unit: str = "states") -> Solver:
    return Solver(f"mdp.{name}", unit, (10, usual, 10 * usual), prepare, time=1, memory=1)


METHODS = [
    "auto",
    "value_iteration",
    "q_iteration",
    "policy_iteration",
    "modified_policy_iteration",
]

SOLVERS = [
    linear("from_pairs", partial(from_pairs, shuffled=False), 20_000),
    linear("from_pairs, shuffled", partial(from_pairs, shuffled=True), 20_000),
    Solver("mdp.from_arrays", "states", (3, 300, 3000), from_arrays, time=2, memory=1),
    linear("from_gymnasium", from_gymnasium, 2000),
    Solver("mdp.from_step", "states", (10, 5000, 50_000), saver, time=1.5, memory=1),
    linear("Builder", builder, 5000),
    *(
        linear(
            f"solve, {name}",
            lambda n, name=name: partial(model(n).solve, 0.99, method=name),
            20_000,
        )
        for name in METHODS
    ),
    linear("solve, slow mixing", lambda n: partial(model(n, True).solve, 0.9999), 10_000),
    linear("solve, total", lambda n: partial(model(n, terminal=range(0, n, 50)).solve, 1), 10_000),
    linear("solve, total with dawdling", dawdling, 2000),
    linear("solve, total on a walk", lambda n: partial(walk(n).solve, 1), 10_000),
    linear("reach", lambda n: partial(walk(n).reach, [n - 1], objective="maximize"), 10_000),
    linear("solve_gains", lambda n: model(n).solve_gains, 5000),
    linear(
        "solve_logit", lambda n: partial(model(n).solve_logit, 0.99, features=arrays(n)[3]), 5000
    ),
    linear("solve_constrained", constrained, 1000),
    linear("Chain.classes", lambda n: chain(n).classes, 20_000),
    linear("Chain.visits", lambda n: partial(chain(n).visits, 0, 0.9), 20_000),
    linear("Chain.advance", lambda n: partial(chain(n).advance, 0, 30), 20_000),
    linear("Chain.sample", lambda k: partial(chain(100).sample, 0, k), 10**5, "steps"),
    linear("solve_average", lambda n: model(n).solve_average, 20_000),
    linear("solve_horizon", lambda n: partial(model(n).solve_horizon, 20), 20_000),
    linear("backup", lambda n: partial(model(n).backup, line(n), 0.9), 20_000),
    linear("q_values", lambda n: partial(model(n).q_values, line(n), 0.9), 20_000),
    linear("chain", lambda n: partial(model(n).chain, np.zeros(n, int)), 20_000),
    linear("Chain.evaluate", lambda n: partial(chain(n).evaluate, 0.99), 20_000),
    linear("Chain.series", lambda n: partial(chain(n).series, 0.99, 20), 20_000),
    linear("Chain.stationary", lambda n: chain(n).stationary, 20_000),
    linear("Chain.stationary, slow mixing", lambda n: chain(n, True).stationary, 20_000),
    linear("Chain.fit", lambda n: partial(chain(n).fit, features(n), 0.9), 5000),
    linear(
        "Chain.fit, minimax",
        lambda n: partial(chain(n).fit, features(n), 0.9, norm="minimax"),
        2000,
    ),
    linear("monte_carlo", lambda n: partial(mdp.monte_carlo, decay, line(n), 0.9, paths=100), 100),
    linear("Kernel.fit", lambda n: partial(mdp.Kernel().fit, line(n), line(n) ** 2), 2000),
    linear("fit_residual", lambda n: partial(mdp.fit_residual, decay, line(n), 0.9), 300),
    linear("fitted_iteration, bounds", partial(fitted, bounds=(-3, 3)), 200),
    linear("fitted_iteration, actions", partial(fitted, actions=line(7)), 200),
    linear(
        "collect",
        lambda k: partial(mdp.Experience.collect, model(100), np.zeros(100, int), k),
        10**5,
        "steps",
    ),
    linear(
        "q_learning",
        lambda k: partial(mdp.q_learning, model(max(3, k // 100)), 0.9, steps=k),
        10**5,
        "steps",
    ),
    *(
        linear(f"{learn.__name__}({lam}), table", partial(table, learn, lam), 10**5, "steps")
        for learn in (mdp.td, mdp.lstd)
        for lam in (0, 0.8)
    ),
    linear("td, polynomial", partial(function, mdp.td), 20_000, "steps"),
    linear("lstd, polynomial", partial(function, mdp.lstd), 20_000, "steps"),
    linear("from_step, time-dependent", seasonal, 100, "periods"),
    linear("with_payoffs", lambda n: partial(model(n).with_payoffs, costs=line(4 * n)), 20_000),
    linear(
        "randomized_chain",
        lambda n: partial(model(n).randomized_chain, np.full(4 * n, 0.25)),
        20_000,
    ),
    linear(
        "Chain.reach", lambda n: partial(walk(n).chain(np.zeros(n, int)).reach, [n - 1]), 10_000
    ),
    linear("Chain.stationary_distributions", lambda n: chain(n).stationary_distributions, 20_000),
    linear("Chain.draw", lambda n: partial(chain(n).draw, np.full(n, 1 / n), n), 20_000),
    linear(
        "ContinuousModel.from_pairs",
        lambda n: partial(mdp.ContinuousModel.from_pairs, *arrays(n)[:3]),
        20_000,
    ),
    linear("ContinuousModel.solve", lambda n: partial(jumps(n).solve, 0.01), 5000),
    linear("ContinuousModel.solve_average", lambda n: jumps(n).solve_average, 5000),
    linear("ContinuousChain.evaluate", lambda n: partial(jump_chain(n).evaluate, 0.01), 5000),
    linear("ContinuousChain.advance", lambda n: partial(jump_chain(n).advance, 0, 10), 5000),
]
