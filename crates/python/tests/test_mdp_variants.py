"""Rates, the logit equation, constraints, unequal gains and chains, against other methods."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special

import covalue as cv
from covalue import mdp


def random_model(seed, n, m, density=1.0):
    rng = np.random.default_rng(seed)
    P = rng.random((n, m, n)) * (rng.random((n, m, n)) < density)
    np.put_along_axis(P, rng.integers(n, size=(n, m, 1)), 0.5, 2)
    return P / P.sum(2, keepdims=True), rng.normal(size=(n, m)), rng


def long_run(P):
    limit = (np.eye(len(P)) + P) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(1, keepdims=True)
    return limit


@pytest.mark.parametrize("seed", range(6))
def test_rates_against_enumeration(seed):
    P, R, rng = random_model(seed, 4, 2)
    Q = P * 10 ** rng.uniform(-3, 4, P.shape)
    Q[range(4), :, range(4)] = 0
    model = pickle.loads(pickle.dumps(mdp.ContinuousModel.from_arrays(Q, costs=R)))
    Q[range(4), :, range(4)] = -Q.sum(2)
    plans = [(Q[range(4), a], R[range(4), a]) for a in itertools.product((0, 1), repeat=4)]
    totals = np.min([np.linalg.solve(0.1 * np.eye(4) - G, r) for G, r in plans], 0)
    found = model.solve(0.1)
    assert abs(found.values - totals).max() <= found.error_bound + 1e-9
    assert model.chain(found.policy).evaluate(0.1).values == pytest.approx(totals, rel=1e-5)
    shares = [scipy.linalg.null_space(G.T)[:, 0] for G, _ in plans]
    gain = min(p @ r / p.sum() for p, (_, r) in zip(shares, plans, strict=True))
    assert model.solve_average().gain == pytest.approx(gain, rel=2e-6)

    chain = mdp.ContinuousChain.from_rates(plans[0][0])
    assert chain.stationary() == pytest.approx(shares[0] / shares[0].sum())
    for time in (0, 1e-3, 2):
        assert chain.advance(1, time) == pytest.approx(scipy.linalg.expm(time * plans[0][0])[1])


def test_a_generator_must_balance():
    with pytest.raises(cv.InputError, match=r"state 1.*diagonal"):
        mdp.ContinuousChain.from_rates([[-1, 1], [2, -3]])
    with pytest.raises(cv.InputError, match="rate -1"):
        mdp.ContinuousChain.from_rates([[0, -1], [2, 0]])
    waiting = mdp.ContinuousChain.from_rates([[0, 4], [0, 0]], costs=[1, 0], terminal=[1])
    assert waiting.evaluate(0).values == pytest.approx([0.25, 0])


@pytest.mark.parametrize(("scale", "terminal"), [(1, None), (0.05, [0]), (30, None), (1e-9, None)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_logit_equation_and_its_derivatives(scale, terminal, sign):
    P, R, rng = random_model(0, 12, 3, 0.3)
    R[3, 1], features = -np.inf, rng.normal(size=(12, 3, 2))

    def solve(theta, **options):
        payoffs = {"rewards" if sign > 0 else "costs": sign * R + features @ theta}
        model = mdp.Model.from_arrays(P, **payoffs, terminal=terminal)
        return model.solve_logit(0.95, scale=scale, **options)

    values, alive = np.zeros(12), ~np.isin(range(12), terminal or [])
    for _ in range(800):
        q = (R + 0.95 * P @ values) / scale
        values = alive * scale * scipy.special.logsumexp(q, 1)
    found = solve(np.zeros(2), features=features)
    assert abs(found.values - sign * values).max() <= found.error_bound + 1e-11 < 1e-9
    assert found.probabilities == pytest.approx(alive[:, None] * scipy.special.softmax(q, 1))
    for k, step in enumerate(1e-6 * np.eye(2)):
        up, down = solve(step), solve(-step, start=found.values)
        for name in ("values", "probabilities"):
            slope = (getattr(up, name) - getattr(down, name)) / 2e-6
            assert getattr(found.derivatives, name)[..., k] == pytest.approx(slope, abs=1e-5)


def test_a_bus_engine_with_hardly_any_discount():
    n, s = 90, np.arange(90)
    P = np.zeros((n, 2, n))
    for miles, chance in enumerate([0.35, 0.64, 0.01]):
        P[s, 0, np.minimum(s + miles, n - 1)] += chance
        P[:, 1, miles] = chance
    costs = np.c_[0.0026 * s, np.full(n, 11.7)]
    found = mdp.Model.from_arrays(P, costs=costs).solve_logit(0.9999)
    q = costs + 0.9999 * P @ found.values
    assert -scipy.special.logsumexp(-q, 1) == pytest.approx(found.values, abs=1e-9)
    assert found.iterations < 15 and (np.diff(found.probabilities[:, 1]) > 0).all()


@pytest.mark.parametrize("discount", [0.9, 1, None])
@pytest.mark.parametrize("seed", range(12))
def test_constraints_against_a_linear_programme(seed, discount):
    n, m, k = 15, 3, 1 + seed % 3
    P, R, rng = random_model(seed, n, m, 0.2 if discount == 0.9 else 1)
    units, start = 10.0 ** rng.integers(-3, 4, k), rng.dirichlet(np.ones(n))
    uses, alive = rng.random((n, m, k)), np.arange(n) >= (discount == 1)
    flow = (
        np.repeat(np.eye(n), m, 1) - (discount or 1) * (P * alive[:, None, None]).reshape(-1, n).T
    )
    balance = (
        (flow, start) if discount else (np.r_[flow, np.ones((1, n * m))], np.arange(n + 1) == n)
    )
    limits = rng.uniform(0.2, 0.55, k) * {0.9: 10, 1: 14, None: 1}[discount]
    rows = (uses * alive[:, None, None]).reshape(-1, k).T
    best = scipy.optimize.linprog((R * alive[:, None]).ravel(), rows, limits, *balance)

    model = mdp.Model.from_arrays(P, costs=R, terminal=~alive)
    given = dict(uses=uses * units, limits=limits * units, start=start)
    if not best.success:
        with pytest.raises(cv.NoSolutionError) as caught:
            model.solve_constrained(discount, **given)
        assert caught.value.cause == "infeasible"
        return
    found = model.solve_constrained(discount, **given)
    assert found.value == pytest.approx(best.fun, abs=1e-6) and found.error_bound < 1e-5
    assert found.multipliers * units == pytest.approx(-best.ineqlin.marginals, abs=1e-5)
    assert (found.used / units <= limits + 1e-7).all()
    chain = model.randomized_chain(found.probabilities)
    earned = (
        chain.evaluate(discount).values @ start if discount else chain.stationary() @ chain.payoffs
    )
    assert earned == pytest.approx(best.fun, abs=1e-4)


def test_a_limit_of_zero_forbids():
    P, R, _ = random_model(0, 6, 3)
    uses = np.tile([1.0, 0, 0], (6, 1))
    found = mdp.Model.from_arrays(P, rewards=R + 5 * uses).solve_constrained(
        0.9, uses=uses, limits=0, start=2
    )
    best = mdp.Model.from_arrays(P[:, 1:], rewards=R[:, 1:]).solve(0.9)
    assert found.value == pytest.approx(best.values[2], rel=1e-5) and found.used == 0


def test_gains_against_enumeration():
    unequal = 0
    for seed in range(60):
        P, R, _ = random_model(seed, 6, 2, 0.05)
        P[0], P[1 : seed % 4] = np.eye(6)[0], np.eye(6)[1]

        def gains(policy, P=P, R=R):
            return long_run(P[range(6), policy]) @ R[range(6), policy]

        best = np.min([gains(policy) for policy in itertools.product((0, 1), repeat=6)], 0)
        found = mdp.Model.from_arrays(P, costs=R).solve_gains()
        assert abs(found.values - best).max() <= found.error_bound + 1e-12 < 1e-5
        assert abs(gains(found.policy) - best).max() <= 2 * found.error_bound + 1e-12
        unequal += np.ptp(best) > 0.01
    assert unequal > 10


def test_chains_against_powers_of_their_matrices():
    for seed in range(60):
        P, _, rng = random_model(seed, 8, 1, 0.06)
        P, start = P[:, 0], rng.dirichlet(np.ones(8))
        chain, limit = mdp.Chain(P), long_run(P)
        powers = np.array([np.linalg.matrix_power(P, k) for k in range(40)])
        leads, classes = powers.sum(0) > 0, chain.classes()
        for each in classes:
            first, inside = each.states[0], np.ix_(each.states, each.states)
            assert each.states.tolist() == np.flatnonzero(leads[first] & leads[:, first]).tolist()
            assert each.recurrent == (leads[first].sum() == each.states.size)
            assert each.period == np.gcd.reduce(np.flatnonzero(powers[:, first, first]))
            i, j = np.nonzero(P[inside])
            assert ((each.phases[j] - each.phases[i] - 1) % max(each.period, 1) == 0).all()
        firsts = [each.states[0] for each in classes if each.recurrent]
        assert chain.stationary_distributions() == pytest.approx(limit[firsts], abs=1e-12)
        assert chain.stationary(start) == pytest.approx(start @ limit, abs=1e-12)
        assert chain.advance(start, 7) == pytest.approx(start @ powers[7])
        assert chain.visits(3, 0.9) == pytest.approx(np.linalg.inv(np.eye(8) - 0.9 * P)[3])


def test_sample_paths_follow_the_chain():
    P = random_model(0, 5, 1, 0.5)[0][:, 0]
    chain, start = mdp.Chain(P), [0.1, 0, 0.9, 0, 0]
    paths = chain.sample(chain.draw(start, 50_000), 3)
    assert paths.shape == (50_000, 4) and (P[paths[:, :-1], paths[:, 1:]] > 0).all()
    assert np.bincount(paths[:, 3]) / 50_000 == pytest.approx(chain.advance(start, 3), abs=0.01)
    path = chain.sample(2, 100_000, seed=1)
    assert np.bincount(path) / path.size == pytest.approx(chain.stationary(2), abs=0.01)
    assert mdp.Chain([[0, 1], [1, 0]], terminal={1}).sample(0, 3).tolist() == [0, 1, 1, 1]
    with pytest.raises(cv.InputError, match=r"start\[1\]"):
        chain.sample([0, 5], 3)


def test_long_run_constraints_in_continuous_time_go_through_the_ticks():
    # A machine fails at rate 1, and is repaired at rate 1 or, with a crew, 5. Downtime costs 10.
    rates = np.array([[[0, 1.0], [0, 1]], [[1, 0], [5, 0]]])
    model = cv.mdp.ContinuousModel.from_arrays(rates, costs=[0, 10])
    found = model.ticks.solve_constrained(None, uses=[[0, 0], [0, 1]], limits=0.1, start=0)
    # Failures balance repairs: 1 - down = down + 4 crew.
    assert found.value * model.rate == pytest.approx(10 * (1 - 4 * 0.1) / 2)
    assert found.multipliers[0] * model.rate == pytest.approx(20)
