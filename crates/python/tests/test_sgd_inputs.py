"""Whatever one argument is, a call gives finite numbers or one of our errors."""

import copy
import dataclasses
import warnings

import numpy as np
import pytest

import covalue as cv
from covalue.sgd import ControlledSGD, Feedback, Objective, Training, simulate

X = np.random.default_rng(0).standard_normal((6, 2))
SQUARES = Objective.least_squares(X, X[:, 0])
TRAINING = Training(SQUARES, [1.0, 1.0], 3)
HOSTILE = [
    *(np.nan, np.inf, -np.inf, -1, 0, 1e-300, 1e300, 2**70, None, "1", 1j, {}, object()),
    *([], [[]], [[1], [1, 2]], [np.nan, 1], [1e200, -1e200], np.ones(7), np.ones((2, 2, 2))),
    *(np.ones((0, 2)), np.ones((6, 0)), np.full((6, 2), 1e200), lambda *_: None),
]
RUN = {"paths": 4, "seed": 0, "records": 2, "limit": 1e9}
JUDGE = {"loss_weight": 1, "variance_weight": 1, "paths": 4, "seed": 0}
TUNE = JUDGE | {"max_rate": 0.5, "min_rate": 0.01, "iterations": 2}
LAW = {"law": lambda x, mean, t, c: c[0] ** 2, "dimension": 2, "parameters": [0.1]}
DESCENT = {"x0": [1, 1], "rates": [0.1, 0.1], "records": 2}
LINEAR = {"features": X, "ridge": 0.1, "batch_size": 2}


def used(make):
    return lambda **given: Training(make(**given), [1, 1], 2).simulate(0.1, paths=4)


CALLS = [
    (
        simulate,
        RUN | {"drift": lambda x: -x, "noise": 1, "x0": [1, 1], "horizon": 1, "steps": 3},
    ),
    (used(Objective), {"loss": lambda x, z: (x @ z) ** 2, "dimension": 2, "data": X}),
    (used(Objective), {"loss": lambda x, z: (x @ z) ** 2, "dimension": 2, "noise": 2}),
    (used(Objective.least_squares), LINEAR | {"targets": X[:, 0]}),
    (used(Objective.logistic), LINEAR | {"labels": X[:, 0] > 0}),
    (used(Objective.quadratic), {"hessian": [1, 2], "noise_covariance": 1, "minimizer": 0}),
    *((f, {"x": [1, 1]}) for f in (SQUARES.value, SQUARES.gradient, SQUARES.noise_root)),
    (SQUARES.gradient_descent, DESCENT),
    (SQUARES.sgd, DESCENT | {"seed": 0}),
    (
        lambda **given: Training.diffusion(**given).moments(0.1),
        {"objective": SQUARES, "x0": [1, 1], "scale": 0.1, "horizon": 1, "steps": 3},
    ),
    (TRAINING.simulate, RUN | {"rates": 0.1}),
    (TRAINING.moments, {"rates": 0.1, "records": 2}),
    (TRAINING.sensitivity, JUDGE | {"rates": 0.1}),
    (TRAINING.best_schedule, TUNE),
    (TRAINING.best_feedback, TUNE | {"family": Feedback(**LAW)}),
    (TRAINING.best_feedback, TUNE),
    (lambda **given: TRAINING.simulate(Feedback(**given), paths=4), LAW),
    (Feedback(**LAW), {"x": [1, 1], "mean": [1, 1], "progress": 0.5}),
    (
        lambda gradient, **rates: ControlledSGD(**rates).step(np.ones(2), gradient),
        {"gradient": [1, 1], "initial_rate": 0.1, "max_rate": 1},
    ),
]


def is_finite(result):
    if dataclasses.is_dataclass(result):
        return getattr(result, "blown_up", 0) or all(map(is_finite, vars(result).values()))
    return result is None or isinstance(result, Feedback) or np.isfinite(result).all()


@pytest.mark.parametrize(("call", "arguments"), CALLS)
def test_each_hostile_argument_gives_an_answer_or_our_error(call, arguments):
    assert is_finite(call(**arguments))
    for name in arguments:
        for value in HOSTILE:
            given = copy.copy(value)
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", ".*blew up")
                    result = call(**arguments | {name: given})
            except cv.Error:
                continue
            assert is_finite(result), (name, value)
            if isinstance(value, np.ndarray):
                np.testing.assert_array_equal(given, value)
