"""Finite models: data as users hold it, refusals, and agreement with plain NumPy."""

import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import covalue as cv
from covalue.mdp import Builder, Chain, Model

FOREST = np.array([74.6496, 78.1056, 82.1056])
P = np.array([[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]])
R = np.array([[0, 0], [0, 1], [4, 2]])
S, A = np.divmod(np.arange(6), 2)
ROWS = P.reshape(6, 3)


def garnet(n, actions=4, branch=8):
    rng, m = np.random.default_rng(0), n * actions
    entries = (
        rng.dirichlet(np.ones(branch), m).ravel(),
        rng.integers(n, size=m * branch, dtype="i4"),
    )
    rows = sp.csr_array((*entries, np.arange(m + 1, dtype="i4") * branch), shape=(m, n))
    return rows, *np.divmod(np.arange(m), actions), rng.random(m)


@pytest.mark.parametrize(
    "method",
    ["auto", "value_iteration", "q_iteration", "policy_iteration", "modified_policy_iteration"],
)
def test_each_method_solves_the_forest(method):
    found = Model.from_arrays(P, costs=-R).solve(0.96, method=method)
    assert abs(found.values + FOREST).max() <= found.error_bound + 1e-12
    assert found.error_bound <= 1e-6 * FOREST.max() and found.policy.tolist() == [0, 0, 0]


def wide(rows):
    rows = sp.csr_array(rows)
    rows.indices, rows.indptr = rows.indices.astype("i8"), rows.indptr.astype("i8")
    return rows


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.float32,
        np.asfortranarray,
        pd.DataFrame,
        sp.csr_matrix,
        sp.coo_array,
        sp.csc_array,
        sp.lil_array,
        wide,
    ],
)
def test_pairs_in_any_form_and_order(form):
    order = [4, 1, 5, 0, 3, 2]
    states, actions = pd.Series(S[order], dtype=float), A[order].astype("u1")
    model = Model.from_pairs(form(ROWS[order]), states, actions, rewards=R.ravel()[order])
    values = model.solve(0.96).values
    assert values == pytest.approx(FOREST, rel=2e-6)
    assert model.q_values(values, 0.96) == pytest.approx((R + 0.96 * P @ values).ravel()[order])


@pytest.mark.parametrize("labels", [["wait", "cut"], [-1, 5], [0.5, 0.25], [True, False]])
def test_policies_and_errors_keep_the_labels(labels):
    actions = np.array(labels)[A]
    model = Model.from_pairs(ROWS, S, actions, rewards=R.ravel())
    policy = model.solve(0.96).policy
    assert policy.tolist() == labels[:1] * 3
    assert model.chain(policy).transitions.toarray() == pytest.approx(P[:, 0])
    with pytest.raises(cv.InputError, match=f"state 0, action {labels[0]!r} has probabilities"):
        Model.from_pairs(ROWS * 1.05, S, actions, rewards=np.where(A, -np.inf, 0))


def test_payoffs_per_transition_and_per_state():
    each = np.arange(18.0).reshape(3, 2, 3)
    expected = Model.from_arrays(P, rewards=(P * each).sum(2)).solve(0.9).values
    models = [Model.from_arrays(P, rewards=each)] + [
        Model.from_pairs(rows(ROWS), S, A, rewards=payoffs(each.reshape(6, 3)))
        for rows in (np.array, sp.csr_array, sp.csr_matrix)
        for payoffs in (np.array, sp.coo_matrix)
    ]
    for model in models:
        assert model.solve(0.9).values == pytest.approx(expected)
    assert Model.from_arrays(P, costs=[1, 2, 3]).solve(0).values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("terminal", [[0], {0}, 0, [True, False, False]])
def test_total_until_termination(terminal):
    found = Model.from_arrays(P, rewards=R, terminal=terminal).solve(1)
    assert found.values == pytest.approx([0, 36, 40], rel=1e-6)


def test_average_horizon_and_chain():
    model = Model.from_arrays(P, rewards=R)
    average = model.solve_average()
    chain = model.chain(average.policy)
    assert chain.stationary() == pytest.approx([0.1, 0.09, 0.81])
    assert average.gain == pytest.approx(3.24)
    assert average.bias + average.gain == pytest.approx(
        chain.payoffs + chain.expectation(average.bias)
    )
    assert chain.evaluate(0.96).values == pytest.approx(FOREST)
    assert Chain(sp.csr_array(P[:, 0]), rewards=R[:, 0]).series(0.96, 900) == pytest.approx(FOREST)
    assert chain.fit(np.eye(3), 0.96, norm="minimax").weights == pytest.approx(FOREST)

    plan = model.solve_horizon(2, 0.5, final_values=[9, 0, 0])
    step = model.backup(plan.values[1], 0.5)
    assert plan.values[1] == pytest.approx((R + 0.5 * P @ [9, 0, 0]).max(1))
    assert plan.values[0] == pytest.approx(step.values) and (plan.policy[0] == step.policy).all()
    assert model.backup(plan.values[1], 0.5, states=range(1, 3)).values == pytest.approx(
        step.values[1:]
    )


def test_a_warm_start_takes_one_sweep_and_is_unchanged():
    rows, states, actions, rewards = garnet(200)
    model = Model.from_pairs(rows, states, actions, costs=rewards)
    start = model.solve(0.99).values
    kept = start.copy()
    assert model.solve(0.99, start=start).sweeps == 1 and (start == kept).all()


def test_running_out_of_sweeps_keeps_the_last_iterate():
    with pytest.raises(cv.ConvergenceError, match="max_sweeps") as caught:
        Model.from_arrays(P, rewards=R).solve(0.96, max_sweeps=1)
    last = caught.value.last
    assert 1 < abs(last.values - FOREST).max() <= last.error_bound


def test_a_matrix_that_scipy_tidies_in_place_still_solves():
    rows, states, actions, rewards = garnet(5000)
    model = Model.from_pairs(rows, states, actions, rewards=rewards)
    values, indices = model.solve(0.9).values, rows.indices.copy()
    rows.max()
    assert not np.array_equal(rows.indices, indices)
    assert np.array_equal(model.solve(0.9).values, values)


def test_changed_arrays_give_the_old_answer_or_an_error():
    rows, states, actions, rewards = garnet(5000)
    rows.sum_duplicates()
    model = Model.from_pairs(rows, states, actions, rewards=rewards)
    values = model.solve(0.9).values
    rewards[:], states[:] = np.nan, -1
    for array, value in [(rows.data, 0.5), (rows.indices, 2**31 - 1), (rows.indptr, -7)]:
        kept, array[-2] = array[-2], value
        with pytest.raises(cv.InputError, match="changed"):
            model.solve(0.9)
        array[-2] = kept
    assert (model.solve(0.9).values == values).all()


@pytest.mark.parametrize("n", [130, 301, 1100])
def test_long_dense_rows_are_checked_as_they_are_read(n):
    rng = np.random.default_rng(n)
    cube, rewards = rng.dirichlet(np.ones(n), (n, 4)), rng.random((n, 4))
    model = Model.from_arrays(cube, rewards=rewards)
    found = model.solve(0.9)
    q = rewards + 0.9 * cube @ found.values
    assert np.allclose(model.q_values(found.values, 0.9), q, rtol=1e-14, atol=0)
    row = cube[7, found.policy[7]]
    for value in (np.nan, 0.5):
        kept, row[-1] = row[-1], value
        for call in (
            model.solve,
            lambda _: model.chain(found.policy),
            lambda _: pickle.dumps(model),
        ):
            with pytest.raises(cv.InputError, match="changed"):
                call(0.9)
        with pytest.raises(cv.InputError, match="state 7"):
            Model.from_arrays(cube, rewards=rewards)
        row[-1] = kept
    assert (model.solve(0.9).values == found.values).all()


def test_models_and_chains_pickle_to_the_same_bits():
    rows, states, actions, rewards = garnet(3000)
    shared, s, a, r = garnet(100, 40)
    for model in [
        Model.from_pairs(rows, states, actions, costs=rewards),
        Model.from_pairs(shared[a], s[::-1], a, rewards=r, terminal=[3]),
        Model.from_pairs(ROWS, S, ["wait", "cut"] * 3, rewards=[0, -np.inf, 0, 1, 4, 2]),
        Model.from_gymnasium(gymnasium.make("FrozenLake-v1")),
    ]:
        copy = pickle.loads(pickle.dumps(model))
        found, again = model.solve(0.9), copy.solve(0.9)
        assert (found.values == again.values).all() and (found.policy == again.policy).all()
        assert (model.q_values(found.values, 0.9) == copy.q_values(found.values, 0.9)).all()
        chain = model.chain(found.policy)
        assert (pickle.loads(pickle.dumps(chain)).series(0.9, 3) == chain.series(0.9, 3)).all()


def test_policies_with_several_closed_classes_do_not_throw_the_values_away():
    n, solved = 60, 0
    states, actions = np.divmod(np.arange(3 * n), 3)
    for seed in range(200):
        rng = np.random.default_rng(seed)
        following = (states[:, None] + rng.integers(-3, 3, (3 * n, 2))).clip(0, n - 1)
        entries = rng.dirichlet([1, 1], 3 * n).ravel(), following.ravel(), 2 * np.arange(3 * n + 1)
        rows, costs = sp.csr_array(entries, shape=(3 * n, n)), rng.integers(2, size=3 * n)
        try:
            found = Model.from_pairs(rows, states, actions, costs=costs).solve_average()
        except cv.NoSolutionError:
            continue
        gains = (costs + rows @ found.bias).reshape(n, 3).min(1) - found.bias
        assert abs(gains - found.gain).max() < 2e-6
        solved += 1
    assert solved > 100


def test_a_large_dense_model_that_is_mostly_zeros():
    rows, states, actions, rewards = garnet(300)
    expected = Model.from_pairs(rows, states, actions, rewards=rewards).solve(0.99).values
    model = Model.from_arrays(rows.toarray().reshape(300, 4, 300), rewards=rewards.reshape(300, 4))
    assert model.solve(0.99).values == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"])
@pytest.mark.parametrize("discount", [0.9, 1])
def test_gymnasium_tables(name, discount):
    env = gymnasium.make(name)
    table, model = env.unwrapped.P, Model.from_gymnasium(env)
    found = model.solve(discount)

    def q(outcomes):
        return sum(p * (r + discount * (not end) * found.values[to]) for p, to, r, end in outcomes)

    expected = np.array([[q(table[s][a]) for a in table[s]] for s in table])
    assert found.values == pytest.approx(expected.max(1), abs=1e-4)
    assert model.q_values(found.values, discount) == pytest.approx(expected)
    earned = model.chain(found.policy).evaluate(discount).values[:-1]
    assert earned == pytest.approx(found.values, abs=1e-4)


def test_the_builder():
    builder = Builder(2).add(0, "walk", {0: 0.5, 1: 0.5}, cost=1).add(0, "ride", [(1, 1)], cost=3)
    found = builder.build(terminal=[1]).solve(1)
    assert found.values == pytest.approx([2, 0]) and found.policy[0] == "walk"
    with pytest.raises(cv.InputError, match="mixes"):
        builder.add(1, "stay", {1: 1}, reward=0)


def forest(**changes):
    return Model.from_pairs(
        **dict(transitions=ROWS, states=S, actions=A, costs=R.ravel()) | changes
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: forest(rewards=R), "either rewards"),
        (lambda: forest(costs=R), "costs has shape"),
        (lambda: forest(costs=[1, 2]), "costs has length 2"),
        (lambda: forest(costs=[0, 0, 0, np.nan, 0, 0]), "state 1, action 1 has the cost NaN"),
        (lambda: forest(states=[0, 0, 1, 1, 2, -1]), r"states\[5\] is -1"),
        (lambda: forest(states=S + 0.5), "not a whole number"),
        (lambda: forest(states=[0, 0, 0, 2, 2, 2], actions=range(6)), "state 1 has no allowed"),
        (lambda: forest(actions=[0, 1, 1, 1, 0, 1]), "state 1, action 1 is listed twice"),
        (lambda: forest(actions=[0, 1]), "actions has length 2"),
        (lambda: forest(transitions=P), "two axes"),
        (lambda: forest(transitions=np.zeros((6, 0))), "number of states"),
        (lambda: forest(terminal=[3]), r"terminal\[0\] is 3"),
        (lambda: Model.from_arrays(P.transpose(1, 0, 2), costs=R), "states, actions, states"),
        (lambda: Model.from_gymnasium(gymnasium.make("CartPole-v1")), "no table"),
        (lambda: forest().solve(1), "nothing ends the process from state 0"),
        (lambda: forest().solve("high"), "discount"),
        (lambda: forest().solve(0.9, method="fast"), "policy_iteration"),
        (lambda: forest().solve(0.9, start=[0, np.inf, 0]), "start holds inf"),
        (lambda: forest().chain([0, 2, 0]), "state 1, action 2 is not an allowed"),
        (lambda: Model.from_arrays(np.eye(2)[:, None], costs=[0, 1]).solve_average(), "differs"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cv.InputError, match=message):
        call()


def test_a_sparse_matrix_for_each_action_is_the_same_model():
    rng = np.random.default_rng(0)
    cube, rewards = rng.dirichlet(np.ones(5), (5, 3)), rng.random((5, 3))
    by_action = [sp.csr_array(cube[:, action]) for action in range(3)]
    found, expected = (
        cv.mdp.Model.from_arrays(form, rewards=rewards).solve(0.9) for form in (by_action, cube)
    )
    assert np.allclose(found.values, expected.values) and (found.policy == expected.policy).all()
    assert len(repr(found)) < 200
    with pytest.raises(cv.InputError, match="swapaxes"):
        cv.mdp.Model.from_arrays(cube.swapaxes(0, 1), rewards=rewards)


@pytest.mark.parametrize(
    ("state", "dtype"), [(-1, "i4"), (-3, "i8"), (2, "i8"), (3 * 10**9, "i8"), (2**32, "i8")]
)
@pytest.mark.parametrize(
    "make",
    [
        cv.mdp.Chain,
        cv.mdp.ContinuousChain.from_rates,
        lambda P: cv.mdp.Model.from_pairs(P, [0, 1], [0, 0]),
    ],
)
def test_a_next_state_out_of_range_is_reported_as_it_was_given(make, state, dtype):
    P = sp.csr_array(np.eye(2))
    P.indices, P.indptr = np.array([0, state], dtype), P.indptr.astype(dtype)
    with pytest.raises(cv.InputError, match=f"(state|index) {state}, (but|which)"):
        make(P)


def test_a_walk_on_weakly_linked_communities_stays_as_long_as_their_weights_say():
    n, size, rng = 8000, 2000, np.random.default_rng(0)
    ends = np.repeat(np.arange(n), 4)
    near = ends // size * size + rng.integers(0, size, 4 * n)
    weights = sp.csr_array((rng.random(4 * n) * (1 + ends // size), (ends, near)), shape=(n, n))
    weights += 1e-6 * sp.csr_array((np.ones(n), (np.arange(n), rng.permutation(n))))
    weights += weights.T
    degrees = weights.sum(axis=1)
    found = Chain(sp.diags_array(1 / degrees) @ weights).stationary()
    assert np.abs(found - degrees / degrees.sum()).sum() < 1e-9


def test_gains_that_differ_by_decades_are_reported_as_different():
    block = np.arange(40)[:, None] // 10
    for seed in range(60):
        rng = np.random.default_rng(seed)
        moves = np.eye(40)[10 * block + rng.integers(0, 10, (40, 3))]
        model = Model.from_arrays(moves, rewards=500.0**block * rng.uniform(0.5, 1.5, (40, 3)))
        with pytest.raises(cv.NoSolutionError, match="gain"):
            model.solve_average()
