"""What a release saved still opens, and a failed save loses nothing.

`saved` has an archive from each release that changed a format. To add one, run this file with the
archive's path, under that release.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covalue as cv

ARCHIVES = sorted((Path(__file__).parent / "saved").glob("*.zip"))
X = np.sin(np.arange(60.0) ** 2).reshape(30, 2)
Y = np.sin(2 * X[:, 0]) + X[:, 1]
LABELS = np.where(Y > 0, "high", "low")
TABLE = pd.DataFrame(X, columns=["speed", "load"])
BOX = cv.hjb.Box([-1, -1], [1, 1])


def pendulum(**options):
    return cv.hjb.Problem(
        lambda x, u: [x[1], np.sin(x[0]) + u[0]],
        lambda x, u: (x @ x + u @ u) / 2,
        **{"controls": 1, "region": BOX, "discount_rate": 0.5} | options,
    )


def commute():
    builder = cv.mdp.Builder(3).add(0, "walk", {1: 1.0}, cost=10).add(1, "walk", {2: 1.0}, cost=10)
    return builder.add(0, "bus", {0: 0.5, 2: 0.5}, cost=8).build(terminal=[2])


def fitted(**options):
    def step(x, a, rng):
        return 0.9 * x + a, x**2 + a**2

    return cv.mdp.fitted_iteration(step, X[:, 0], 0.8, objective="minimize", **options)


def equation():
    field = cv.deep.Equation(lambda x, c, t: [x[1], -c[0] * np.sin(x[0])], [2.0], layers=3)
    return cv.deep.Network(2, [cv.deep.Dense(2, "tanh"), field, cv.deep.Flow(2), cv.deep.Resize(1)])


def optimizer():
    made = cv.sgd.ControlledSGD(0.01, 1.0)
    for gradient in X:
        made.step(np.zeros(2), gradient)
    return made


def controls(law):
    return [law.control(X).ravel(), law.value(X), law.gradient(X)[:, 0]]


def predictions(model):
    return model.predict(X)


def probabilities(model):
    return [model.predict_proba(X)[:, 0], model.predict(X) == "high"]


def gradients(objective):
    return objective.gradient([0.3, 0.1])


# How each thing is made, and the numbers that must come back from it.
THINGS = {
    "riccati-solution": (lambda: cv.riccati.care(1, 1, 1, 1), lambda s: [s.X[0], s.poles.real]),
    "mdp-model": (commute, lambda m: [m.solve(1).values, m.solve(1).policy == "bus"]),
    "mdp-solution": (lambda: commute().solve(0.9), lambda s: s.values),
    "mdp-chain": (
        lambda: cv.mdp.Chain([[0.5, 0.5], [0.2, 0.8]], rewards=[1, 2]),
        lambda chain: [chain.stationary(), chain.series(0.9, 5)],
    ),
    "mdp-fitted": (
        lambda: fitted(bounds=(-1, 1), approximator=cv.mdp.Polynomial(2)),
        lambda found: [found.policy(Y), found.value(Y)],
    ),
    "mdp-finite-actions": (lambda: fitted(actions=[-0.3, 0, 0.3]), lambda found: found.policy(Y)),
    "hjb-problem": (
        lambda: pendulum(control_bounds=(-2, 2), noise=0.1),
        lambda problem: problem.best_control(X, 3 * X),
    ),
    "hjb-grid": (lambda: cv.hjb.solve_grid(pendulum(), effort=0.01), controls),
    "hjb-grid-law": (lambda: cv.hjb.solve(pendulum(), method="grid", effort=0.01), controls),
    "hjb-network-law": (lambda: cv.hjb.solve(pendulum(), method="network"), controls),
    "hjb-linear-law": (lambda: cv.hjb.solve(pendulum(), method="lqr"), controls),
    "kernel-exact": (
        lambda: cv.kernel.KernelRidge().fit(TABLE, Y),
        lambda model: model.predict(TABLE, return_std=True),
    ),
    "kernel-centers": (lambda: cv.kernel.KernelRidge("matern32", centers=8).fit(X, Y), predictions),
    "kernel-gradients": (
        lambda: cv.kernel.KernelRidge().fit(X, (X**2).sum(axis=1), gradients=2 * X),
        lambda model: model.predict_gradient(X),
    ),
    "kernel-stream": (
        lambda: cv.kernel.KernelRidge(length_scale=1, ridge=0.1).partial_fit(X, Y),
        predictions,
    ),
    "kernel-classifier": (lambda: cv.kernel.KernelRidgeClassifier().fit(X, LABELS), probabilities),
    "kernel-monomials": (lambda: cv.kernel.FeatureRidge().fit(X, Y), predictions),
    "kernel-fourier": (
        lambda: cv.kernel.FeatureRidgeClassifier("fourier", n_components=8).fit(X, LABELS),
        probabilities,
    ),
    "deep-network": (equation, predictions),
    "deep-resnet": (
        lambda: cv.deep.ResNet(X[:6].reshape(3, 2, 2), X[:3], scheme="rk4"),
        predictions,
    ),
    "deep-fit": (
        lambda: cv.deep.train(equation(), X, Y, iterations=3),
        lambda fit: [*fit.history.objective, *fit.network.parameters],
    ),
    "deep-regressor": (lambda: cv.deep.ResNetRegressor(3, epochs=5).fit(X, Y), predictions),
    "deep-classifier": (
        lambda: cv.deep.NetworkClassifier(3, epochs=5).fit(X, LABELS),
        probabilities,
    ),
    "sgd-logistic": (lambda: cv.sgd.Objective.logistic(X, Y > 0, ridge=0.1), gradients),
    "sgd-traced": (
        lambda: cv.sgd.Objective(lambda x, z: np.cosh(x @ z - 1), 2, data=X),
        gradients,
    ),
    "sgd-training": (
        lambda: cv.sgd.Training(cv.sgd.Objective.quadratic(1.0, 1.0), 1.0, 5),
        lambda training: training.moments(0.1).loss,
    ),
    "sgd-feedback": (
        lambda: cv.sgd.Feedback(lambda x, mean, t, c: c[0] * (x[0] - mean[0] + t), 1, [0.1]),
        lambda feedback: feedback(0.9, 0.8, 0.5),
    ),
    "sgd-optimizer": (optimizer, lambda made: made.rates),
}


def shown(name, thing):
    return np.asarray(THINGS[name][1](thing), dtype=float).ravel().tolist()


def write_archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (make, _) in THINGS.items():
            thing = make()
            archive.writestr(f"{name}.pickle", pickle.dumps(thing))
            archive.writestr(f"{name}.json", json.dumps(shown(name, thing)))
            if hasattr(thing, "save"):
                with tempfile.TemporaryDirectory() as folder:
                    thing.save(Path(folder, name))
                    archive.write(Path(folder, name), name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
@pytest.mark.parametrize("name", THINGS)
def test_what_a_release_saved_opens_whole(path, name, tmp_path):
    with zipfile.ZipFile(path) as archive:
        things = [pickle.loads(archive.read(f"{name}.pickle"))]
        if name in archive.namelist():
            things.append(type(things[0]).load(archive.extract(name, tmp_path)))
        expected = json.loads(archive.read(f"{name}.json"))
    for thing in things:
        np.testing.assert_allclose(shown(name, thing), expected, rtol=1e-6, atol=1e-8)


FULL_DISK = """
import pickle, resource, signal, sys, covalue as cv
thing = pickle.load(sys.stdin.buffer)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try:
    thing.save(sys.argv[1])
except cv.FileError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
@pytest.mark.parametrize("name", ["hjb-linear-law", "kernel-exact", "deep-network"])
def test_a_failed_save_leaves_the_old_file_whole(name, tmp_path):
    path, thing = tmp_path / "model", pickle.dumps(THINGS[name][0]())
    path.write_text("old")
    done = subprocess.run([sys.executable, "-c", FULL_DISK, path], input=thing, capture_output=True)
    assert str(path) in done.stdout.decode(), done.stderr.decode()
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


if __name__ == "__main__":
    write_archive(sys.argv[1])
