"""What each rank runs for `test_mdp_ranks.py`: `python cases.py NAME ARGUMENTS`."""

import os
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from mpi4py.MPI import COMM_WORLD as comm

import covalue as cv

Model = cv.mdp.Model
STATES, LAST = 60, comm.size - 1
DRAW = np.random.default_rng(0)
P = DRAW.random((2 * STATES, STATES)) * (DRAW.random((2 * STATES, STATES)) < 0.2)
P /= P.sum(axis=1, keepdims=True)
COSTS, OWNERS = 1 + DRAW.random(2 * STATES), np.arange(2 * STATES) // 2
ACTIONS = np.array(["stay", "leave"] * STATES)
# The shares are uneven, and from three ranks on one is empty.
STARTS = [[0, 60], [0, 7, 60], [0, 41, 41, 60], [0, 0, 1, 35, 60]][LAST]
OWN = slice(2 * STARTS[comm.rank], 2 * STARTS[comm.rank + 1])


def listed(form=sp.csr_array, costs=COSTS, **options):
    rows = form(P[OWN]), OWNERS[OWN], ACTIONS[OWN]
    return Model.from_pairs(*rows, costs=costs[OWN], comm=comm, **options)


def wide(rows):
    rows = sp.csr_array(rows)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


def queues(size, **where):
    def step(s, a, w):
        moved = (w[0] == 1) & (s[0] > 0) & (a[0] == 1)
        served = (w[0] == 2) & (s[1] > 0) & (a[1] == 1)
        after = np.minimum([s[0] + (w[0] == 0) - moved, s[1] + moved - served], size - 1)
        return after, 1 + s[0] + 2 * s[1] + a[0] + a[1], cv.take([0.2, 0.4, 0.4], w[0])

    sizes = dict(states=(size, size), actions=(2, 2), events=3)
    return Model.from_step(step, **sizes, objective="minimize", **where)


def agree(split, whole, *arguments, call="solve", **options):
    own, truth = (getattr(model, call)(*arguments, **options) for model in (split, whole))
    found, bound = own.gather(), own.error_bound + truth.error_bound
    assert len(set(comm.allgather(own.error_bound))) == 1
    assert found.policy.shape == truth.policy.shape
    if call == "solve_average":
        assert abs(found.gain - truth.gain) <= bound and found.bias.shape == truth.bias.shape
    else:
        assert own.values.shape[-1] == len(split.own_states)
        assert found.values.shape == truth.values.shape
        assert abs(found.values - truth.values).max() <= bound
    return found, truth


def raised_on_all(kind, pattern, call):
    with pytest.raises(kind, match=pattern) as raised:
        call()
    assert len(set(comm.allgather((raised.type, str(raised.value))))) == 1
    return raised.value


def answers():
    whole = Model.from_pairs(P, OWNERS, ACTIONS, costs=COSTS)
    for form in (sp.csr_array, wide, np.asarray):
        found, truth = agree(listed(form), whole, 0.95)
        assert (found.policy == truth.policy).all()
    ending = Model.from_pairs(P, OWNERS, ACTIONS, costs=COSTS, terminal=[3, 50])
    agree(listed(terminal=[3, 50]), ending, 1.0)
    agree(listed(), whole, [5], call="reach", avoid=[50, 51], objective="minimize")
    for split, alone in [(listed(), whole), *((queues(n, comm=comm), queues(n)) for n in (1, 5))]:
        found, _ = agree(split, alone, 0.8)
        assert split.solve(0.8, start=found.values).sweeps <= 3
        agree(split, alone, call="solve_average")
        agree(split, alone, 3, call="solve_horizon", final_values=found.values)

    # These rows are many enough to be borrowed.
    rows = np.random.default_rng(1).dirichlet(np.ones(400), 800)
    mine = np.array_split(np.arange(800).reshape(-1, 2), comm.size)[comm.rank].ravel()
    split, alone = (
        Model.from_pairs(sp.csr_array(rows[at]), at // 2, at % 2, rewards=1 + at % 7, comm=where)
        for at, where in [(mine, comm), (np.arange(800), None)]
    )
    agree(split, alone, 0.9)


def faults():
    def on_the_last(good, bad):
        return bad if comm.rank == LAST else good

    costs, model = np.where(np.arange(2 * STATES) == 119, np.nan, COSTS), listed()
    raised_on_all(cv.InputError, "state 59, action 'leave' has", lambda: listed(costs=costs))
    raised_on_all(cv.InputError, "two axes", lambda: listed(on_the_last(np.asarray, np.ravel)))
    raised_on_all(ZeroDivisionError, "zero", lambda: failing_step(on_the_last(1, 0)))
    raised_on_all(cv.InputError, "tol", lambda: model.solve(0.9, tol=on_the_last(1e-6, "tight")))
    goal = on_the_last([2], ["far"])
    raised_on_all(cv.InputError, "goal", lambda: model.reach(goal, objective="maximize"))
    stopped = raised_on_all(cv.ConvergenceError, "max_sw", lambda: model.solve(0.9, max_sweeps=1))
    assert stopped.last.gather().values.shape == (STATES,)
    if comm.size > 1:
        raised_on_all(cv.InputError, "different", lambda: model.solve(on_the_last(0.9, 0.8)))
        raised_on_all(cv.InputError, "split", model.solve_gains)
        raised_on_all(cv.InputError, "split", lambda: pickle.dumps(model))

    # The last rank alone gets Ctrl-C, during a solve that would take hours.
    slow = dict(method="value_iteration", tol=1e-12)
    swap = Model.from_step(
        lambda s, a, w: (7 - s, s[0], 1),
        states=8,
        actions=1,
        events=1,
        objective="minimize",
        comm=comm,
    )
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, on_the_last(0, 0.2))
    raised_on_all(KeyboardInterrupt, None, lambda: swap.solve(1 - 1e-9, **slow))
    model.solve(0.5)


def failing_step(divisor):
    sizes = dict(states=4, actions=1, events=1, objective="minimize")
    return Model.from_step(lambda s, a, w: (s, 1 / divisor, 1), **sizes, comm=comm)


def all_but_killing():
    answers()
    faults()


def killed(folder):
    """The last rank dies without warning, once there are checkpoints."""

    def watch(_):
        if comm.rank == LAST and len(list(Path(folder).glob("*.index"))) >= 2:
            os.kill(os.getpid(), signal.SIGKILL)

    with cv.progress(watch):
        saving = dict(checkpoint=folder, checkpoint_every=0)
        queues(12, comm=comm).solve(0.999999, method="value_iteration", tol=1e-13, **saving)


def resumed(folder):
    """One sweep from the checkpoint has a better bound than one from nothing."""
    model = queues(12, comm=comm)

    def bound(**saving):
        with pytest.raises(cv.ConvergenceError) as stopped:
            model.solve(0.999999, max_sweeps=1, tol=1e-13, **saving)
        return stopped.value.last.error_bound

    assert bound(checkpoint=folder) < bound()
    found, truth = model.solve(0.999999, checkpoint=folder).gather(), queues(12).solve(0.999999)
    assert abs(found.values - truth.values).max() <= found.error_bound + truth.error_bound


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
