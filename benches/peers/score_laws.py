"""Laws for constrained tasks: their limits and costs beside the best known plans, and their times
beside fatrop's."""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, at_most, best_time, faster
from score_plan import describe, fatrop_times, starts, violation
from tasks import TASKS

import covalue as cv

# The mean gap allowed, in percent. It is more where a task has a choice of routes.
GAPS = {"swing_up": 2, "quadrotor": 1, "reactor": 1, "parking": 1}
USUAL_GAP = 0.5
# The optimal paths that a law would otherwise be fitted to.
PLANS = 8000


def follow(task, control, states, parameters):
    """Each path's cost and its worst breach of a limit. Both are infinite if it blows up."""
    x, p = states.T, parameters.T
    cost, breach = np.zeros((2, len(states)))
    for k in range(task.settle or task.steps):
        u = control(np.nan_to_num(x.T).clip(-1e6, 1e6), parameters, k).T
        cost += task.discount**k * task.cost(x, u, p)
        x = task.step(x, u, p)
        breach = np.maximum(breach, violation(task, x, u, p))
    if not task.settle:
        cost += task.final(x, p)
    return np.nan_to_num([cost, breach], nan=np.inf, posinf=np.inf)


def judge(task, known, allowed_gap, seed):
    states, parameters = starts(known)
    one_plan = np.median(fatrop_times(task, known)[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cv.hjb.LawWarning)
        seconds, law = best_time(
            lambda: cv.hjb.solve(describe(task, endless=bool(task.settle)), seed=seed), 0.1
        )

    def control(x, p, k):
        return law.control(x, parameters=p if p.size else None, time=k)

    with np.errstate(all="ignore"):
        cost, breach = follow(task, control, states, parameters)
    gaps = 100 * (cost / known["law"] - 1)
    yield at_most("worst breach of a limit", breach.max(), 1e-3)
    yield at_most("mean gap %", gaps.mean(), allowed_gap)
    median, reported = max(np.median(gaps), 0), 100 * law.report.gap.median
    agrees = median / 3 - 0.05 <= reported <= 3 * median + 0.05
    yield Row(agrees, f"median gap {median:.3g}%, reported as {reported:.3g}%")
    yield faster(seconds, {f"{PLANS} fatrop plans": PLANS * one_plan}, 2)
    calls = [partial(control, x, p, 0) for x, p in zip(states, parameters, strict=True)]
    one_control = np.median([best_time(call, 0.002, pause=0)[0] for call in calls])
    yield faster(one_control, {"fatrop plan, for one control": one_plan}, 50)


def cases(seed):
    known = json.loads(Path(__file__).with_name("task_optimal.json").read_text())
    for name, task in TASKS.items():
        yield f"laws {name}", partial(judge, task, known[name], GAPS.get(name, USUAL_GAP), seed)
