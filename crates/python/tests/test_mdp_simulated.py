"""Approximation from a simulator, and learning from trials."""

import pickle

import gymnasium
import numpy as np
import pytest
import scipy.linalg

import covalue as cv
from covalue import mdp

A, B, DISCOUNT = np.array([[1.05, 0.2], [0, 1]]), np.array([[0], [0.2]]), 0.9
STATES = np.random.default_rng(0).uniform(-3, 3, (400, 2))


def plant(x, a, rng):
    return x @ A.T + a @ B.T + 0.1 * rng.normal(size=x.shape), (x * x).sum(1) + (a * a).sum(1)


def decay(x, rng):
    return 0.5 * x + 0.1 * rng.normal(size=x.shape), x * x


def decay_value(x):
    return (np.square(x) + 0.01 * DISCOUNT / (1 - DISCOUNT)) / (1 - DISCOUNT / 4)


@pytest.mark.parametrize("space", [mdp.Polynomial(2), mdp.Kernel(60)])
def test_a_learned_policy_costs_within_one_percent_of_the_closed_form(space):
    X = scipy.linalg.solve_discrete_are(DISCOUNT**0.5 * A, DISCOUNT**0.5 * B, np.eye(2), 1)
    gain = DISCOUNT * np.linalg.solve(1 + DISCOUNT * B.T @ X @ B, B.T @ X @ A)
    free = ([-np.inf], [np.inf])
    found = mdp.fitted_iteration(
        plant, STATES, DISCOUNT, objective="minimize", bounds=free, approximator=space
    )
    policy = pickle.loads(pickle.dumps(found.policy))
    ours, best = (
        mdp.monte_carlo(plant, STATES[:20] / 3, DISCOUNT, policy=law, paths=50).values.mean()
        for law in (policy, lambda x: -x @ gain.T)
    )
    assert ours < 1.01 * best
    assert policy([1, 0]).shape == (1,) and found.value(STATES).shape == (400,)
    assert found.value(STATES).mean() == pytest.approx(found.earned, rel=0.01)


@pytest.mark.parametrize(("unit", "limit"), [(1e-6, np.inf), (1e8, np.inf), (1, 1e9)])
def test_the_units_of_an_action_do_not_matter(unit, limit):
    def step(x, a, rng):
        return x / 2 + a, x * x + a * a

    states, bounds = np.linspace(-unit, unit, 30), (-limit, limit)
    found = mdp.fitted_iteration(step, states, DISCOUNT, objective="minimize", bounds=bounds)
    assert found.policy(unit) / unit == pytest.approx(-0.2516, abs=0.005)


def test_scalar_states_finite_actions_and_termination():
    def stop_or_grow(x, a, rng):
        return x + 0.1, a * x, a == 1

    states = np.linspace(0, 3, 200)
    found = mdp.fitted_iteration(stop_or_grow, states, 0.9, objective="maximize", actions=[0, 1])
    assert found.policy([0.2, 0.7, 1.1, 2.5]).tolist() == [0, 0, 1, 1]  # waiting pays below 0.9
    assert found.value(0.4) == pytest.approx(0.9**6, rel=0.01)


def test_monte_carlo_and_extrapolation():
    x = np.linspace(-2, 2, 30)
    found = mdp.monte_carlo(decay, x, DISCOUNT, paths=400, confidence=0.9999)
    assert (abs(found.values - decay_value(x)) < found.margins).all() and found.margins.max() < 0.1
    value = pickle.loads(pickle.dumps(mdp.Kernel().fit(x, found.values)))
    assert value([0.3, 1.5]) == pytest.approx(decay_value([0.3, 1.5]), abs=0.03)

    gram = np.exp(-(np.subtract.outer(x, x) ** 2) / 2)
    expected = gram @ np.linalg.solve(gram + 0.1 * np.eye(30), found.values)
    assert mdp.GaussianKernel(1, 0.1, intercept=False).fit(x, found.values)(x) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("norm", ["least_squares", "minimax"])
@pytest.mark.parametrize("space", [mdp.Features(lambda x: [x * x]), mdp.Kernel(12)])
def test_residual_fits(norm, space):
    x = np.linspace(-2, 2, 100)
    found = mdp.fit_residual(decay, x, DISCOUNT, approximator=space, norm=norm, draws=2000)
    assert abs(found.value(x) - decay_value(x)).max() < found.residual / (1 - DISCOUNT) < 0.3


def test_a_simulators_faults_come_back():
    with pytest.raises(ZeroDivisionError):
        mdp.monte_carlo(lambda x, rng: 1 / 0, [0], 0.9)
    for step, message in [
        (lambda x, rng: x, "must return"),
        (lambda x, rng: (x[:2], 0), "next states have shape"),
        (lambda x, rng: (x, np.nan), r"from state \[7.0\]"),
    ]:
        with pytest.raises(cv.InputError, match=message):
            mdp.monte_carlo(step, [7], 0.9)
    with pytest.raises(cv.ConvergenceError) as caught:
        mdp.fitted_iteration(
            plant,
            STATES,
            0.9,
            objective="minimize",
            actions=[[0], [1]],
            approximator=mdp.Polynomial(),
            max_iterations=2,
        )
    assert caught.value.last.iterations == 2


@pytest.mark.parametrize("learn", [mdp.td, mdp.lstd])
def test_temporal_differences(learn):
    model = mdp.Model.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    exact = model.solve(0.9)
    seen = mdp.Experience.collect(model, exact.policy, 100_000)
    assert learn(seen, 0.9, 16, lam=0.5).values == pytest.approx(exact.values, abs=0.02)

    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 20_000)
    following, costs = decay(x, rng)
    value = learn(mdp.Experience(x, costs, following), DISCOUNT, mdp.Polynomial(2))
    assert value([0, 1]) == pytest.approx(decay_value([0, 1]), abs=0.03)


def test_q_learning_in_gymnasium_and_in_a_model():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    model = mdp.Model.from_gymnasium(env)
    exact = model.solve(0.9).values
    played = mdp.q_learning(env, 0.9, steps=20_000, exploration=0.9)
    assert played.values[0] == pytest.approx(exact[0], rel=0.02)
    learned = mdp.q_learning(model, 0.9, steps=100_000)
    assert learned.q_values == pytest.approx(model.q_values(exact, 0.9).ravel(), abs=1e-3)
    assert learned.visits.sum() == 100_000 and learned.policy.shape == (16,)


@pytest.mark.parametrize("method", ["policy_iteration", "value_iteration", "gradient"])
def test_a_constant_in_the_costs_changes_no_action(method):
    def solve(offset):
        def step(x, a, rng):
            return 1.1 * x + a + 0.2 * rng.normal(size=x.shape), x**2 + a**2 + offset

        settings = dict(bounds=(-3, 3), method=method, approximator=mdp.Kernel(30))
        x = np.linspace(-3, 3, 100)
        found = mdp.fitted_iteration(step, x, DISCOUNT, objective="minimize", **settings)
        return found.policy(1.0), found.value(1.0) - offset / (1 - DISCOUNT)

    plain = solve(0)
    assert plain[0] == pytest.approx(-0.671, abs=0.03)
    for offset in (-1e4, 1e8):
        assert solve(offset) == pytest.approx(plain, abs=0.02)


def test_a_constant_in_the_payoffs_changes_nothing_that_is_learned():
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(30), (30, 3)), rng.random((30, 3))

    def learn(offset):
        model = mdp.Model.from_arrays(P, rewards=R + offset)
        seen = mdp.Experience.collect(model, np.zeros(30, int), 300)
        tables = [learn(seen, 0.99, 30).values for learn in (mdp.td, mdp.lstd)]
        line = mdp.td(seen, 0.99, mdp.Polynomial(1))(np.arange(30))
        return np.r_[mdp.q_learning(model, 0.99, steps=5000).values, *tables, line] - 100 * offset

    assert learn(1e4) == pytest.approx(learn(0), abs=1e-3)


def test_a_noisy_policy_says_how_unsure_it_is():
    def invest(log_wealth, share, rng):
        returns = 1 + share * np.where(rng.random(share.shape) < 0.5, 0.25, -0.2)
        return log_wealth + np.log(returns), log_wealth

    x, space = np.linspace(-1, 1, 100), mdp.Polynomial(1)
    for seed in range(4):
        settings = dict(objective="maximize", bounds=(0, 1), approximator=space, seed=seed)
        found = mdp.fitted_iteration(invest, x, DISCOUNT, **settings)
        assert (abs(found.policy(x) - 0.5) < 3 * found.action_errors).all()
        assert found.action_errors.max() < 0.1


def test_payoffs_that_grow_are_followed_until_they_fade():
    found = mdp.monte_carlo(lambda x, rng: (1.1 * x, x), [1.0], DISCOUNT, paths=2)
    assert abs(found.values[0] - 100) <= found.margins[0] < 0.01
    with pytest.raises(cv.Error), np.errstate(over="ignore"):
        mdp.monte_carlo(lambda x, rng: (1.2 * x, x), [1.0], DISCOUNT, paths=2)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng, n: rng.random(n) < 3e-4, 3e-4),
        (lambda rng, n: rng.random(n) < 3e-3, 3e-3),
        (lambda rng, n: rng.lognormal(0, 2, n), np.exp(2)),
        (lambda rng, n: rng.lognormal(0, 3, n), np.exp(4.5)),
        (lambda rng, n: rng.pareto(1.5, n), 2),
    ],
)
def test_intervals_hold_where_rare_paths_carry_the_value(draw, mean):
    found = mdp.monte_carlo(lambda x, rng: (x, draw(rng, x.size)), np.zeros(400), 0)
    assert np.mean(abs(found.values - mean) <= found.margins) > 0.92
    assert np.median(found.margins) < 15 * mean


@pytest.mark.parametrize(("chance", "discount"), [(1e-4, 0.5), (1e-3, 0.5), (2e-3, 0.1)])
def test_a_rare_event_that_came_late_could_have_come_early(chance, discount):
    def step(x, rng):
        return x, 7.0 + (rng.random(x.size) < chance)

    runs = [mdp.monte_carlo(step, [0], discount, paths=300, seed=seed) for seed in range(100)]
    errors = [abs(run.values[0] - (7 + chance) / (1 - discount)) / run.margins[0] for run in runs]
    assert np.mean(np.less_equal(errors, 1)) >= 0.95
    assert min(run.margins[0] for run in runs) < 0.02


def test_paths_cut_before_their_first_payoff_prove_nothing_unless_they_rest():
    found = mdp.monte_carlo(lambda x, rng: (x + (x > 0), 1e9 * (x == 150)), [0, 1], 0.9, paths=2)
    assert found.margins.tolist() == [0, np.inf]


def test_paths_that_all_agree_prove_nothing_of_a_random_chain():
    def step(x, rng):
        return x, rng.random(x.size) < 1e-9

    assert mdp.monte_carlo(step, [0], DISCOUNT).margins[0] == np.inf
    assert 1e-8 < mdp.monte_carlo(step, [0], DISCOUNT, spread=10).margins[0] < 0.04


def test_an_environment_can_pass_its_seed_to_numpy():
    class Legacy(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            np.random.RandomState(seed)
            return super().reset(seed=seed)

    assert mdp.q_learning(Legacy(gymnasium.make("FrozenLake-v1")), 0.9, steps=9).visits.sum() == 9


@pytest.mark.parametrize("learn", [mdp.td, mdp.lstd])
def test_a_table_is_the_same_from_integers_and_floats(learn):
    rng = np.random.default_rng(0)
    path, payoffs = rng.integers(7, size=5001), rng.random(5000)
    tables = [
        learn(mdp.Experience(states[:-1], payoffs, states[1:]), 0.9, 7, lam=0.3)
        for states in (path, path.astype(float), path.astype(np.int8))
    ]
    assert all(np.array_equal(table.values, tables[0].values) for table in tables)
    assert np.array_equal(tables[0].visits, np.bincount(path[:-1]))
    path[4000] = -1
    with pytest.raises(cv.InputError, match=r"next_states\[3999\] is -1"):
        learn(mdp.Experience(path[:-1], payoffs, path[1:]), 0.9, 7)
    payoffs[12] = np.nan
    with pytest.raises(cv.InputError, match=r"payoffs.*12"):
        learn(mdp.Experience(path[:-1], payoffs, path[1:]), 0.9, 7)
