"""Decision processes written as one step function, from that function to the answer.

No library takes them at this size, so the peer is what an expert writes by hand for that one model,
using all that is known of it. The perishable stock's peer is value iteration in JAX, as mdpax does
it. Compilation is free for the peers.
"""

import subprocess
import sys
from functools import partial

import numba
import numpy as np
from harness import at_most, best_time, faster
from scipy import stats

import covalue as cv

TOL = 1e-6


def household(assets, incomes, rho=0.9, deviation=0.4):
    """A grid of assets, and income as a Rouwenhorst chain."""
    stay, k = (1 + rho) / 2, incomes - 1
    chain = np.array(
        [
            np.convolve(
                stats.binom.pmf(range(i + 1), i, stay),
                stats.binom.pmf(range(k - i + 1), k - i, 1 - stay),
            )
            for i in range(incomes)
        ]
    )
    return (
        100 * np.linspace(0, 1, assets) ** 2,
        np.exp(np.linspace(-1, 1, incomes) * deviation * k**0.5),
        chain,
    )


@numba.njit(fastmath=True)
def monotone_search(cash, grid, chain, beta):
    """Modified policy iteration that trusts the policy to rise with wealth, and so bisects."""
    (n, m), ahead = cash.shape, np.ascontiguousarray(beta * chain.T)
    V, U, policy = np.zeros((n, m)), np.zeros((n, m)), np.zeros((n, m), np.int64)
    while True:
        E, W = V @ ahead, np.empty_like(V)
        for j in range(m):
            stack = [(0, n - 1, 0, n - 1)]
            while stack:
                first, last, low, high = stack.pop()
                i = (first + last) // 2
                W[i, j] = -1e300
                for k in range(low, high + 1):
                    c = cash[i, j] - grid[k]
                    if c <= 0:
                        break
                    if E[k, j] - 0.5 / (c * c) > W[i, j]:
                        W[i, j], U[i, j], policy[i, j] = E[k, j] - 0.5 / (c * c), -0.5 / (c * c), k
                if first < i:
                    stack.append((first, i - 1, low, policy[i, j]))
                if i < last:
                    stack.append((i + 1, last, policy[i, j], high))
        low, high = (W - V).min() * beta / (1 - beta), (W - V).max() * beta / (1 - beta)
        if high - low <= 2 * TOL * np.abs(W).min():
            return W + (low + high) / 2
        for _ in range(40):
            E = W @ ahead
            for i in range(n):
                for j in range(m):
                    W[i, j] = U[i, j] + E[policy[i, j], j]
        V = W


def savings(assets=2000, incomes=25, beta=0.96, gross=1.03):
    """Aiyagari's household, with relative risk aversion 3. Its flat matrix would take 16 GB."""
    grid, income, chain = household(assets, incomes)

    def step(s, a, w):
        c = gross * cv.take(grid, s[0]) + cv.take(income, s[1]) - cv.take(grid, a[0])
        return [a[0], w[0]], np.where(c > 0, -0.5 / (c * c), -np.inf), cv.take(chain, s[1], w[0])

    def ours():
        return (
            cv.mdp.Model.from_step(
                step,
                states=(assets, incomes),
                actions=(assets,),
                events=(incomes,),
                objective="maximize",
            )
            .solve(beta)
            .values
        )

    return (
        ours,
        "Numba with a monotone search",
        lambda: monotone_search(gross * grid[:, None] + income, grid, chain, beta),
    )


def life_cycle(assets=500, incomes=7, ages=60, beta=0.96):
    """The same household, with earnings that vary with age and end at retirement."""
    (grid, income, chain), age = household(assets, incomes), np.arange(ages)[:, None]
    earnings = np.where(age < 40, np.exp(0.04 * age - 0.0008 * age**2) * income, 0.6)

    def step(s, a, w, t):
        c = 1.03 * cv.take(grid, s[0]) + cv.take(earnings, t, s[1]) - cv.take(grid, a[0])
        return [a[0], w[0]], np.where(c > 0, -0.5 / (c * c), -np.inf), cv.take(chain, s[1], w[0])

    def ours():
        model = cv.mdp.Model.from_step(
            step,
            states=(assets, incomes),
            actions=(assets,),
            events=(incomes,),
            objective="maximize",
            time_dependent=True,
        )
        return model.solve_horizon(ages, discount=beta).values[0]

    @numba.njit(parallel=True, fastmath=True)
    def peer():
        V = np.zeros((incomes, assets))
        for t in range(ages - 1, -1, -1):
            E = beta * chain @ V
            for s in numba.prange(assets * incomes):
                j, i = divmod(np.int64(s), assets)
                cash, best = 1.03 * grid[i] + earnings[t, j], -1e300
                for k in range(np.searchsorted(grid, cash)):
                    best = max(best, E[j, k] - 0.5 / (cash - grid[k]) ** 2)
                V[j, i] = best
        return V.T

    return ours, "threaded Numba", peer


def lost_sales(lead=5, shelf=31, orders=10, penalty=9):
    """The average cost of Zipkin's system: the stock on hand and the orders on their way."""
    stock = np.arange(shelf)
    demand = np.r_[stats.poisson.pmf(stock[:-1], 5), stats.poisson.sf(shelf - 2, 5)]

    def step(s, a, w):
        left = np.maximum(s[0] - w[0], 0)
        return (
            [np.minimum(left + s[1], shelf - 1), *s[2:], a[0]],
            left + penalty * (w[0] - s[0] + left),
            cv.take(demand, w[0]),
        )

    def ours():
        states = (shelf, *[orders] * (lead - 1))
        return (
            cv.mdp.Model.from_step(
                step, states=states, actions=(orders,), events=(shelf,), objective="minimize"
            )
            .solve_average()
            .gain
        )

    def peer():
        left = np.maximum(stock[:, None] - stock, 0)
        cost, move = (
            (left + penalty * (stock - stock[:, None] + left)) @ demand,
            np.zeros((shelf, orders, shelf)),
        )
        for q in range(orders):
            np.add.at(move[:, q], (stock[:, None], np.minimum(left + q, shelf - 1)), demand)
        V, move = np.zeros((shelf, orders ** (lead - 1))), move.reshape(-1, shelf)
        while True:
            first, *others = np.ascontiguousarray(V.reshape(shelf, -1, orders).transpose(2, 0, 1))
            W = move @ first
            for ahead in others:
                np.minimum(W, move @ ahead, out=W)
            W = W.reshape(shelf, -1) + cost[:, None]
            if np.ptp(change := W - V) < 2 * TOL * change.max():
                return change.min() + np.ptp(change) / 2
            V = W - W[0, 0]

    return ours, "NumPy with one product a sweep", peer


def criss_cross(size=40, load=0.8):
    """The average cost of Harrison and Wein's three queues and two servers, uniformised."""
    rates = np.array([load, load, 2, 1]) / (2 * load + 3)

    def step(s, a, w):
        first = (w[0] == 2) & (a[0] == 0) & (s[0] > 0)
        second = (w[0] == 2) & (a[0] == 1) & (s[1] > 0) & (s[2] < size - 1)
        after = [
            s[0] + (w[0] == 0) - first,
            s[1] + (w[0] == 1) - second,
            s[2] + second - (w[0] == 3),
        ]
        return (
            [np.clip(length, 0, size - 1) for length in after],
            s[0] + s[1] + s[2],
            cv.take(rates, w[0]),
        )

    def ours():
        return (
            cv.mdp.Model.from_step(
                step, states=(size,) * 3, actions=(2,), events=(4,), objective="minimize"
            )
            .solve_average()
            .gain
        )

    @numba.njit(parallel=True, fastmath=True)
    def peer():
        V, W, top = np.zeros((size, size, size)), np.zeros((size, size, size)), size - 1
        for sweep in range(10**7):
            for row in numba.prange(size):
                i = np.int64(row)
                for j in range(size):
                    for k in range(size):
                        served = min(
                            V[max(i - 1, 0), j, k],
                            V[i, j - 1, k + 1] if j > 0 and k < top else V[i, j, k],
                        )
                        arrived = V[min(i + 1, top), j, k] + V[i, min(j + 1, top), k]
                        W[i, j, k] = (
                            i
                            + j
                            + k
                            + rates[0] * arrived
                            + rates[2] * served
                            + rates[3] * V[i, j, max(k - 1, 0)]
                        )
            if sweep % 100 == 0 and np.ptp(W - V) < 2 * TOL * (W - V).max():
                break
            V, W = W, V
        return (W - V).min() + np.ptp(W - V) / 2

    return ours, "threaded Numba", peer


def perishable(life=5, orders=11, beta=0.99):
    """De Moor, Gijsbrechts and Boute's stock, by age, issued oldest first."""
    import jax

    jax.config.update("jax_enable_x64", True)
    demand, shape = np.diff(np.r_[0, stats.gamma.cdf(np.arange(20) + 0.5, 4), 1]), (orders,) * life

    def step(s, a, w, maximum=np.maximum, take=None):
        wanted, left = w[0], []
        for units in s[::-1]:
            wanted, left = maximum(wanted - units, 0), [maximum(units - wanted, 0), *left]
        return (
            [a[0], *left[:-1]],
            3 * a[0] + 5 * wanted + 7 * left[-1] + sum(left[:-1]),
            (take or cv.take)(demand, w[0]),
        )

    def ours():
        return (
            cv.mdp.Model.from_step(
                step, states=shape, actions=(orders,), events=(demand.size,), objective="minimize"
            )
            .solve(beta)
            .values
        )

    @jax.jit
    def sweep(V):
        def best(s):
            after, cost, chance = step(
                s,
                [np.arange(orders)[:, None]],
                [np.arange(demand.size)],
                jax.numpy.maximum,
                np.take,
            )
            return ((cost + beta * V[tuple(after)]) @ chance).min()

        return jax.lax.map(
            best, jax.numpy.indices(shape).reshape(life, -1).T, batch_size=1024
        ).reshape(shape)

    def peer():
        V = np.zeros(shape)
        while True:
            V, change = (W := np.asarray(sweep(V))), (W - V) * beta / (1 - beta)
            if np.ptp(change) <= 2 * TOL * (V + change.min()).min():
                return V + change.min() + np.ptp(change) / 2

    return ours, "value iteration in JAX", peer


def race(make, target):
    ours, name, peer = make()
    (seconds, found), truth = best_time(ours), peer()  # the peer's first call compiles
    yield at_most(
        "worst relative difference, state by state", np.max(abs(found / truth - 1)), 2.1 * TOL
    )
    yield faster(seconds, {name: best_time(peer)[0]}, target)


def memory(call, states, limit):
    """The growth of a new process's peak."""
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    code = f"from score_written import *; job = {call}[0]; before = {peak}; job()"
    code += f"; print({peak} - before)"
    run = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        check=True,
        cwd=__file__.rpartition("/")[0],
    )
    yield at_most("bytes a state", 1024 * int(run.stdout) / states, limit)


def cases(seed):
    yield "written savings", partial(race, savings, 1)
    yield "written life cycle", partial(race, life_cycle, 1.5)
    yield "written lost sales", partial(race, lost_sales, 1)
    yield "written criss-cross", partial(race, criss_cross, 2)
    yield "written perishable", partial(race, perishable, 10)
    yield "written memory, savings", partial(memory, "savings(8000, 50)", 400_000, 300)
    yield "written memory, lost sales", partial(memory, "lost_sales(6)", 3_100_000, 200)
