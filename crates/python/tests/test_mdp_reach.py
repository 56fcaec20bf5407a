"""Chances of reaching a goal, totals with traps, and the ways to name states."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import covalue as cv
from covalue import mdp

LINE = [[0, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_the_chance_of_crossing_a_lake():
    lake = mdp.Model.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert lake.solve(1).values[0] == pytest.approx(14 / 17, rel=1e-6)
    best = lake.reach([14], objective="maximize")
    assert best.values.shape == (16,) and best.values[14] == 1 and best.values[5] == 0
    assert lake.reach([14], objective="minimize").values[0] == 0
    assert lake.reach([14], avoid=[10, 13], objective="maximize").values[0] == 0


def test_a_trap_is_avoided():
    model = mdp.Builder(3).add(0, "trap", {1: 1.0}, cost=0).add(0, "leave", {2: 1.0}, cost=2)
    best = model.add(1, "stay", {1: 1.0}, cost=1).build(terminal=[2]).solve(1)
    assert best.values == pytest.approx([2, np.inf, 0]) and best.policy[0] == "leave"


@pytest.mark.parametrize(
    "terminal",
    [
        2,
        {2},
        [2, 2, 2],
        [False, False, True],
        np.array([False, False, True], object),
        pd.Series([False, False, True], dtype="boolean"),
        pd.DataFrame({"end": [False, False, True]}),
    ],
)
def test_states_are_named_by_lists_and_masks(terminal):
    chain = mdp.Chain(LINE, costs=[1, 1, 1], terminal=terminal)
    assert chain.evaluate(1).values == pytest.approx([2, 1, 0])


@pytest.mark.parametrize(
    "terminal", [[0, 0, 1], np.array([0.0, 0, 1]), [0, False, True], [None, None, True], [True]]
)
def test_what_could_be_a_list_or_a_mask_is_refused(terminal):
    with pytest.raises(cv.InputError, match="terminal"):
        mdp.Chain(LINE, costs=[1, 1, 1], terminal=terminal)
