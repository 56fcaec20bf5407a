import numpy as np
from spoil import numeric

from covalue.sgd import ControlledSGD, Feedback, Objective, Training, simulate

from . import Call

X, WIDE = (np.random.default_rng(0).standard_normal((6, d)) for d in (2, 8))
START, RATES = np.array([1.0, 0.5]), np.full(3, 0.1)
SQUARES = Objective.least_squares(X, X[:, 0] + 1)
TRAINING = Training(SQUARES, START, 3)
FEEDBACK = Call(Feedback, lambda x, mean, t, c: c[0] ** 2 + 0 * x[0], 2, np.array([0.3]))
RUN = {"horizon": 1.0, "steps": 40, "paths": 4}


def statistics(paths):
    """A lost path is NaN in `final`, and one path has an infinite standard error."""
    return paths.times, paths.mean, paths.variance, paths.loss


def stepped(optimizer, parameters, gradient):
    """`step` changes its first argument, which the harness shares among calls."""
    parameters = np.array(parameters) if numeric(parameters) is not None else parameters
    optimizer.step(parameters, gradient)
    return parameters, optimizer.rates


def poisson(w, a, y):
    return np.exp(a @ w) - y * (a @ w)


CALLS = [
    Call(simulate, lambda x: -x, 0.5, START, **RUN).then(statistics),
    Call(simulate, lambda x: -x, X[:2], X[:3], **RUN, limit=1e9).then(statistics),
    Call(simulate, lambda x, t: t - x, lambda x, t: x, START, **RUN, time_dependent=True).then(
        statistics
    ),
    Call(
        simulate,
        lambda x, mean: mean - x,
        lambda x, mean: 0.1 * x,
        START,
        **RUN | {"steps": None},
        mean_field=True,
        stratonovich=True,
        keep=1,
        quantiles=RATES,
    ).then(statistics),
    Call(Objective, lambda x, z: (x @ z) ** 2, 2, data=X).then("value", START),
    Call(Objective, lambda x, z: (x @ z) ** 2, 2, noise=2).then("gradient", START),
    Call(Objective, poisson, 8, data=(WIDE, X[:, 0])).then("noise_covariance", WIDE[0]),
    Call(Objective.least_squares, X, X[:, 0]).then("noise_root", START),
    Call(Objective.logistic, X, X[:, 0] > 0).then("sgd", START, RATES),
    Call(Objective.quadratic, np.eye(2), START).then("gradient_descent", START, RATES),
    Call(Training, SQUARES, START, 3).then("simulate", RATES, paths=4).then(statistics),
    Call(Training.diffusion, SQUARES, START, scale=0.1, horizon=0.2, steps=3).then("moments", 0.1),
    Call(TRAINING.simulate, FEEDBACK, paths=4, loss_curve=True).then(statistics),
    Call(TRAINING.sensitivity, RATES, variance_weight=1.0, paths=4),
    Call(TRAINING.best_schedule, 0.5, paths=8),
    Call(TRAINING.best_feedback, 0.5, paths=8),
    Call(TRAINING.best_feedback, 0.5, family=FEEDBACK, paths=8),
    FEEDBACK.then("__call__", START, START, 0.5),
    Call(ControlledSGD, 0.1, 1.0).then(stepped, START, START),
    Call(ControlledSGD, 0.1, 1.0).then("step", np.array(1.0), 0.5),
]
