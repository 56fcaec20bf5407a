"""Every kind of fitted model as part of a control problem, an SDE and an MDP."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import covalue as cv

X = np.linspace(-2, 2, 12)[:, None]
Y = np.exp(-X[:, 0] / 2) + 0.03 * np.random.default_rng(0).normal(size=12)
LINE = {"controls": 1, "region": cv.hjb.Box(-1, 1)}


@cache
def fits():
    """Functions of a vector of one number."""
    kernel = cv.kernel.KernelRidge("rbf", length_scale=2.0, ridge=1e-3).fit(X, Y)
    features = cv.kernel.FeatureRidge().fit(X, Y)
    classes = cv.kernel.KernelRidgeClassifier("rbf", 2.0, 0.1).fit(X, np.arange(12) // 4)
    network = cv.deep.NetworkRegressor(hidden=3, epochs=20).fit(X, Y)
    equation = cv.deep.identify(lambda x, u, p: -p * x, [1], X[:, 0], Y, x0=[2])
    law = cv.hjb.solve(cv.hjb.Problem(lambda x, u: u, lambda x, u: x @ x + u @ u, **LINE))
    return {
        "kernel": lambda x: kernel.predict([x])[0],
        "kernel variance": lambda x: 100 * kernel.predict_variance([x])[0],
        "features": lambda x: features.predict([x])[0],
        "feature variance": lambda x: 100 * features.predict_variance([x])[0],
        "classifier": lambda x: classes.predict_proba([x])[0, 1],
        "network": lambda x: network.predict([x])[0],
        "equation": lambda x: equation.dynamics(x)[0],
        "control": lambda x: law.control(x)[0],
        "value": law.value,
    }


@pytest.fixture(
    params=[
        *("kernel", "kernel variance", "features", "feature variance", "classifier"),
        *("network", "equation", "control", "value"),
    ]
)
def fit(request):
    return fits()[request.param]


def test_a_fit_is_the_dynamics_the_cost_and_the_noise(fit):
    # The control cancels the fit, and the cost pays for the noise, so that the value is x².
    def cost(x, u):
        return 2 * x @ x + (u[0] + fit(x)) ** 2 - (0.2 * fit(x)) ** 2

    problem = cv.hjb.Problem(
        lambda x, u: u + fit(x), cost, noise=lambda x, u: 0.2 * fit(x), discount_rate=1, **LINE
    )
    grid = cv.hjb.solve_grid(problem, effort=0.2)
    assert_allclose(grid.value([0.5]), 0.25, atol=2e-3)
    assert_allclose(grid.control([0.5]), -0.5 - fit(np.array([0.5])), atol=1e-2)


def test_a_fit_is_a_drift(fit):
    paths = cv.sgd.simulate(lambda x: [fit(x)], 0, [0.5], horizon=0.5, steps=500, paths=2)
    right = solve_ivp(lambda _, x: [fit(x)], (0, 0.5), [0.5], rtol=1e-7).y[0, -1]
    assert_allclose(paths.final, right, rtol=1e-3)


def test_a_fit_is_the_payoff_and_the_chance_of_a_step(fit):
    def step(s, a, w):
        stay = 1 / (1 + fit(s / 4) ** 2)
        return [s[0] * (1 - w[0])], fit(s / 4), np.where(w[0] == 0, stay, 1 - stay)

    model = cv.mdp.Model.from_step(step, states=4, actions=(), events=2, objective="minimize")
    payoffs = np.array([fit(np.array([s / 4])) for s in range(4)])
    moves = np.diag(1 / (1 + payoffs**2))
    moves[:, 0] += 1 - moves.sum(axis=1)
    right = np.linalg.solve(np.eye(4) - 0.9 * moves, payoffs)
    assert_allclose(model.solve(0.9).values, right, rtol=1e-5, atol=1e-12)
