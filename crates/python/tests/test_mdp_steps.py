"""Models written as steps, against their Bellman equations evaluated by NumPy on every outcome."""

import math
import pickle

import numpy as np
import pytest

import covalue as cv

Model = cv.mdp.Model
GRID = 30 * np.linspace(0, 1, 150) ** 2
INCOME, MOVES = np.array([0.4, 1, 2]), np.array([[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0, 0.2, 0.8]])
DEMAND = np.exp(-np.arange(30) / 8) / np.exp(-np.arange(30) / 8).sum()
RATES = np.array([0.8, 1, 1, 1, 1.5]) / 5.3


def savings(s, a, w, t=0):
    c = 1.02 * cv.take(GRID, s[0]) + cv.take(INCOME, s[1]) / (1 + t) - cv.take(GRID, a[0])
    return [a[0], w[0]], np.where(c > 0, np.log(c), -np.inf), cv.take(MOVES, s[1], w[0])


def labour(s, a, w):
    """Two coordinates of action, and the states' coordinates in the other order."""
    c = 1.02 * cv.take(GRID, s[1]) + cv.take(INCOME, s[0]) * a[0] / 2 - cv.take(GRID, a[1]) + 0.01
    utility = np.where(c > 0, -1 / c - 0.1 * a[0] ** 2, -np.inf)
    return [w[0], a[1]], utility, cv.take(MOVES, s[0], w[0])


def inventory(s, a, w):
    """It has a post-decision state, and forbidden orders lead out of range."""
    stock = s[0] + a[0]
    left = np.maximum(stock - w[0], 0)
    profit = 5 * (stock - left) - 2 * a[0] - 30 * (a[0] > 0) - 0.05 * left
    return [left], np.where(stock < 600, profit, -np.inf), cv.take(DEMAND, w[0])


def queues(s, a, w):
    """It has no structure, and too many transitions to store."""
    served = [((w[0] == i + 1) | (w[0] == 4) & (a[0] % 3 == i)) & (s[i] > 0) for i in range(3)]
    arrived = [(w[0] == 0) & (a[0] < 6), *served[:2]]
    after = [np.minimum(s[i] + arrived[i] - served[i], 29) for i in range(3)]
    return after, -s[0] - 1.5 * s[1] - 2 * s[2] - a[0] // 3 * 4, cv.take(RATES, w[0])


def growth(s, a, w):
    """It has no events, and its values span fourteen decades."""
    c = (1e-7 + s[0] / 200) ** 0.65 - (1e-7 + a[0] / 200)
    return a[0], np.where(c > 0, c**-3 / -3, -np.inf), 1


SIZES = {
    savings: ((150, 3), (150,), (3,)),
    labour: ((3, 150), (3, 150), (3,)),
    inventory: ((600,), (70,), (30,)),
    queues: ((30, 30, 30), (9,), (5,)),
    growth: ((400,), (400,), ()),
}


def written(step, **more):
    sizes = dict(zip(("states", "actions", "events"), SIZES[step], strict=True))
    return Model.from_step(step, **sizes, objective="maximize", **more)


def q_values(step, values, discount, *period):
    states, actions, events = SIZES[step]
    axes = np.indices(states + actions + events, sparse=True)
    first, second = len(states), len(states) + len(actions)
    with np.errstate(all="ignore"):
        after, payoff, chance = step(axes[:first], axes[first:second], axes[second:], *period)
        after = after if isinstance(after, list) else [after]
        later = values[tuple(np.clip(x, 0, n - 1) for x, n in zip(after, states, strict=True))]
        terms = np.where(chance > 0, chance * (payoff + discount * later), 0)
    terms = np.broadcast_to(terms, states + actions + events)
    return terms.reshape(*states, math.prod(actions), -1).sum(-1)


@pytest.mark.parametrize("step", SIZES)
def test_the_solution_meets_the_bellman_equation(step):
    model, (states, actions, _) = written(step), SIZES[step]
    found = model.solve(0.95, tol=1e-9)
    assert found.values.shape == states
    q = q_values(step, found.values, 0.95)
    np.testing.assert_allclose(q.max(-1), found.values, rtol=1e-8)
    policy = np.moveaxis(found.policy, -1, 0) if len(actions) > 1 else [found.policy]
    chosen = np.take_along_axis(q, np.ravel_multi_index(tuple(policy), actions)[..., None], -1)
    np.testing.assert_allclose(chosen[..., 0], found.values, rtol=1e-8)
    np.testing.assert_allclose(model.solve(0.95, start=found.values).values, found.values, 2e-6)
    earned = model.chain(found.policy).evaluate(0.95).values
    np.testing.assert_allclose(earned, found.values, rtol=2e-6)


@pytest.mark.parametrize("step", [savings, inventory, queues])
def test_the_gain_meets_its_equation(step):
    found = written(step).solve_average()
    np.testing.assert_allclose(q_values(step, found.bias, 1).max(-1) - found.bias, found.gain, 2e-6)


def test_a_step_may_depend_on_the_period():
    model, last = written(savings, time_dependent=True), np.sqrt(GRID)[:, None] * INCOME
    found = pickle.loads(pickle.dumps(model)).solve_horizon(5, 1.02, final_values=last)
    assert found.policy.shape == (5, 150, 3) and np.array_equal(found.values[5], last)
    for t in range(5):
        right = q_values(savings, found.values[t + 1], 1.02, t).max(-1)
        np.testing.assert_allclose(found.values[t], right, rtol=0, atol=1e-12)
    with pytest.raises(cv.InputError, match="finite horizon"):
        model.solve_average()


def test_what_needs_pairs_lists_them():
    model, values = written(savings), np.log1p(GRID)[:, None] + INCOME
    q = model.q_values(values, 0.9)
    np.testing.assert_allclose(q, q_values(savings, values, 0.9))
    doubled = model.with_payoffs(rewards=2 * model.q_values(values, 0))
    right = model.solve(0.9, method="q_iteration").values
    np.testing.assert_allclose(doubled.solve(0.9).values, 2 * right, atol=1e-4)


@pytest.mark.parametrize("terminal", [[(0,), (20,)], [0, 20], np.arange(21) % 20 == 0])
def test_a_walk_lasts_as_long_as_it_should(terminal):
    def walk(s, a, w):
        return s + 2 * w - 1, 1, 0.5

    model = Model.from_step(
        walk, states=21, actions=(), events=2, objective="minimize", terminal=terminal
    )
    np.testing.assert_allclose(model.solve(1).values, np.arange(21) * np.arange(21)[::-1], 1e-6)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            lambda s, a, w, t: ([a[0] + t * w[0]], 0, 0.5),
            r"period 2, state \[0\], action \[38\], event \[1\] leads to 40",
        ),
        (
            lambda s, a, w, t: (a, 0, 0.5 + (s[0] == 7) / 4),
            r"state \[7\], action \[0\] has probabilities that sum to 1.5",
        ),
        (
            lambda s, a, w, t: (a, np.sqrt(s[0] - a[0]), 0.5),
            r"state \[0\], action \[1\], event \[0\] has the cost NaN",
        ),
        (
            lambda s, a, w, t: (a, np.where(a[0] < s[0], 1, np.inf), 0.5),
            r"state \[0\] has no allowed action",
        ),
        (lambda s, a, w, t: ([a[0], w[0]], 0, 0.5), "next state has length 2"),
        (lambda s, a, w, t: (a, 0), "three things"),
    ],
)
def test_a_fault_is_named(step, message):
    sizes = dict(states=40, actions=40, events=2, time_dependent=True)
    with pytest.raises(cv.InputError, match=message):
        Model.from_step(step, **sizes, objective="minimize").solve_horizon(3)


def test_unequal_gains_are_found_without_stored_rows():
    def step(s, a, w):
        return [a[0], s[1]], s[1] - (s[0] - a[0]) ** 2, 1

    model = Model.from_step(step, states=(150, 2), actions=150, events=(), objective="maximize")
    with pytest.raises(cv.NoSolutionError):
        model.solve_average()


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((2**21, 2**21, 1), "pairs"),
        (((2**20, 2**20), 1, 1), "states"),
        ((2, 2, 2**23), "operations"),
    ],
)
def test_too_much_work_is_refused(sizes, message):
    sizes = dict(zip(("states", "actions", "events"), sizes, strict=True))
    with pytest.raises(cv.InputError, match=message):
        Model.from_step(lambda s, a, w: (s, np.sin(w[0] * s[0]), 1), **sizes, objective="maximize")


def test_a_gambler_reaches_a_goal_that_is_given_by_coordinates():
    def bet(s, a, w):
        stake = np.minimum(a[0] + 1, np.minimum(s[0], 63 - s[0]))
        return [s[0] + stake * (2 * w[0] - 1), a[0]], 0, np.where(w[0] == 1, 0.6, 0.4)

    model = Model.from_step(bet, states=(64, 16), actions=16, events=2, objective="maximize")
    found = model.reach([(63, last) for last in range(16)], objective="maximize")
    timid = (1 - (2 / 3) ** np.arange(64)) / (1 - (2 / 3) ** 63)
    np.testing.assert_allclose(found.values, np.tile(timid[:, None], 16), 1e-6)


def test_the_average_of_a_seasonal_store_whose_cycles_nearly_tie():
    def store(s, a, w):
        sold = s[1] - a[0]
        return [(s[0] + 1) % 12, a[0]], np.sin(s[0]) * sold - 0.02 * sold**2, 1.0

    sizes = dict(states=(12, 300), actions=300, events=(), objective="maximize")
    found = cv.mdp.Model.from_step(store, **sizes).solve_average(max_sweeps=800)
    season, level, later = np.indices((12, 300, 300), sparse=True)
    q = store([season, level], [later], [])[1] + np.roll(found.bias, -1, axis=0)[:, None]
    assert q.max(axis=2) - found.bias == pytest.approx(found.gain, rel=2e-6)


@pytest.mark.parametrize("bend", [np.log, np.sqrt, np.tanh, lambda z: -1 / z])
def test_no_action_is_dismissed_on_a_bound_that_is_unknown(bend):
    sizes, table = np.linspace(0.1, 10, 100), np.random.default_rng(0).random((100, 100))

    def step(s, a, w):
        return [a[0], w[0]], bend(cv.take(sizes, s[0]) * cv.take(table, s[0], a[0])), 0.5

    model = Model.from_step(step, states=(100, 2), actions=100, events=2, objective="maximize")
    values = np.zeros(100)
    for _ in range(400):
        values = (bend(sizes[:, None] * table) + 0.9 * values).max(axis=1)
    np.testing.assert_allclose(model.solve(0.9).values[:, 0], values, rtol=1e-5)


def test_starts_and_paths_are_in_coordinates():
    model = Model.from_step(
        lambda s, a, w: ([(s[0] + 1) % 20, 1 - s[1]], 0, 1),
        states=(20, 2),
        actions=1,
        events=1,
        objective="maximize",
    )
    chain = model.chain(np.zeros((20, 2), int))
    assert chain.sample((3, 1), 2).tolist() == [[3, 1], [4, 0], [5, 1]]
    assert chain.sample(chain.draw(chain.advance((3, 1)), 2), 1).tolist() == 2 * [[[4, 0], [5, 1]]]
    with pytest.raises(cv.InputError, match="2 coordinates"):
        chain.sample(7, 2)
