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
