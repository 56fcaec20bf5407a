"""Chosen steps, Stratonovich's sense, mean fields and quantiles, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import covalue as cv
from covalue.sgd import simulate


def assert_mean(run, right, record=-1):
    allowed = 4 * run.standard_error[record] + 0.01 * np.abs(right)
    assert np.all(abs(run.mean[record] - right) <= allowed), run.mean[record]


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e3, 1e6)])
def test_chosen_steps_hold_a_lightly_damped_oscillator(unit, origin):
    def drift(x):
        return [x[1], origin - x[0] - 0.02 * x[1]]

    run = simulate(drift, [0, 0.1 * unit], [origin, 0], horizon=500, paths=4000)
    assert_allclose(run.variance[-1], 0.25 * unit**2, rtol=0.08)
    assert run.step_error <= 0.01 and run.steps < 50_000


def test_a_smaller_tolerance_is_met():
    for tol in (1e-2, 1e-4, 1e-6):
        run = simulate(lambda x: [x[1], -x[0]], 0, [1, 0], horizon=20, paths=1, tol=tol)
        assert_allclose(run.mean[:, 0], np.cos(run.times), atol=tol)


@pytest.mark.parametrize("stratonovich", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_noise_that_does_not_commute(seed, stratonovich):
    A, *B = 0.4 * np.random.default_rng(seed).normal(size=(3, 2, 2))
    run = simulate(
        lambda x: A @ x,
        lambda x: np.stack([b @ x for b in B], axis=1),
        [1, 2],
        horizon=1,
        paths=20_000,
        stratonovich=stratonovich,
    )
    A = A + stratonovich * sum(b @ b for b in B) / 2
    growth = np.kron(A, np.eye(2)) + np.kron(np.eye(2), A) + sum(np.kron(b, b) for b in B)
    mean = linalg.expm(A) @ [1, 2]
    assert_mean(run, mean)
    assert_allclose(
        run.variance[-1], (linalg.expm(growth) @ [1, 2, 2, 4])[::3] - mean**2, rtol=0.15
    )


@pytest.mark.parametrize("stratonovich", [False, True])
def test_a_square_root_that_reaches_zero(stratonovich):
    def noise(x):
        return 0.5 * np.sqrt(np.maximum(x, 0))

    run = simulate(lambda x: 0.1 - x, noise, [0.0], horizon=2, stratonovich=stratonovich)
    assert_mean(run, (0.1 + stratonovich / 16) * (1 - np.exp(-2)))
    assert run.blown_up == 0


@pytest.mark.parametrize("steps", [None, 400])
def test_a_mean_field_follows_its_closed_form(steps):
    def drift(x, t, mean):
        return [mean[1] - 3 * (x[0] - mean[0]), np.cos(t) - mean[1]]

    settings = {"horizon": 4, "steps": steps, "time_dependent": True, "mean_field": True}
    run = simulate(drift, [1, 0], [[-1, 0], [1, 1]], **settings)
    assert_mean(run, [(np.sin(4) - np.cos(4) + 1) / 2, (np.sin(4) + np.cos(4)) / 2])
    assert_allclose(run.variance[-1, 0], 1 / 6, rtol=0.06)


def test_the_standard_error_of_a_mean_field_holds():
    settings = {"horizon": 10, "paths": 100, "mean_field": True, "tol": np.inf}
    runs = [simulate(lambda x, m: 5 * (m - x), 1, [0], seed=s, **settings) for s in range(60)]
    scores = [run.mean[-1, 0] / run.standard_error[-1, 0] for run in runs]
    assert 0.75 < np.std(scores) < 1.3


def test_kept_paths_and_quantiles_are_those_of_the_ensemble():
    levels, settings = [0, 0.05, 0.5, 1], {"horizon": 1, "paths": 5000, "records": 4}
    run = simulate(lambda x: 0 * x, [1, 2], [0, 3], keep=5000, quantiles=levels, **settings)
    assert_array_equal(run.final, simulate(lambda x: 0 * x, [1, 2], [0, 3], **settings).final)
    assert_array_equal(run.kept[:, -1], run.final)
    assert_allclose(run.kept.mean(axis=0), run.mean, atol=1e-12)
    assert_allclose(run.quantiles, np.quantile(run.kept, levels, axis=0), atol=1e-12)
    assert_allclose(run.quantiles[1, :, 0], stats.norm.ppf(0.05) * run.times**0.5, atol=0.1)


def test_quantiles_leave_out_lost_paths():
    with pytest.warns(RuntimeWarning, match="blew up"):
        run = simulate(lambda x: x**3 - x, 0, [[0.5], [2]], horizon=3, paths=2, keep=2, quantiles=1)
    assert np.isnan(run.kept[1, -1, 0]) and run.quantiles[0, -1] == run.kept[0, -1]


@pytest.mark.parametrize(("name", "value"), [("keep", 11), ("quantiles", [50]), ("tol", 0)])
def test_bad_settings_are_named(name, value):
    with pytest.raises(cv.InputError, match=name.rstrip("s")):
        simulate(lambda x: -x, 1, [0], horizon=1, paths=10, **{name: value})


def test_a_long_path_is_judged_on_stretches_and_is_the_same_path():
    run = {"horizon": 2000, "steps": 200_000, "paths": 1}
    path = cv.sgd.simulate(lambda x: -5 * x, 1.0, [0.0], **run)
    plain = cv.sgd.simulate(lambda x: -5 * x, 1.0, [0.0], **run, tol=np.inf)
    assert np.array_equal(path.mean, plain.mean)
    # Euler's stationary variance is 1 / (1 - h / 2) of the true one.
    assert 0.5 < path.step_error / (1 / (1 - 0.05 / 2) - 1) < 2.5


@pytest.mark.parametrize("paths", [1, 4, 40])
@pytest.mark.parametrize(
    ("drift", "noise", "x0"),
    [
        (lambda x: -100 * x, 1.0, [0.0]),
        (lambda x: [x[1], -0.1 * x[0]], [0.0, 0.1], [1.0, 0.0]),
        (lambda x: [0.001, -100 * x[0] ** 8 * x[1]], [0.0, 1.0], [0.0, 0.0]),
        (lambda x, t: -100 * (t / 1000) ** 8 * x, 1.0, [0.0]),
    ],
    ids=["stiff", "slowly gaining energy", "stiff in a late state", "stiff at a late time"],
)
def test_stretches_do_not_pass_steps_that_spoil_a_long_run(drift, noise, x0, paths):
    run = {"horizon": 1000, "steps": 100_000, "time_dependent": drift.__code__.co_argcount == 2}
    with pytest.raises(cv.ConvergenceError, match="steps"):
        cv.sgd.simulate(drift, noise, x0, paths=paths, **run)
