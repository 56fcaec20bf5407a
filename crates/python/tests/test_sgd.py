import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import covalue as cv
from covalue.sgd import ControlledSGD, Feedback, Objective, Training, simulate

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 3))
Y = X @ [1.0, -2.0, 0.5] + RNG.standard_normal(200)
PARABOLA = Objective.quadratic(1.0, 1.0)
RUN = {"horizon": 1.0, "steps": 10, "paths": 20_000, "seed": 1}


def test_one_step_is_gaussian_and_every_path_is_different():
    final = simulate(lambda x: 0 * x, 1.0, 0.0, horizon=1, steps=1, paths=400_000).final[:, 0]
    assert stats.kstest(final, "norm").pvalue > 1e-3
    assert len(np.unique(final)) == len(final)


@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        (2, [[4, 0], [0, 4]]),
        ([0, 3], [[0, 0], [0, 9]]),
        ([[1, 2], [0, 1]], [[5, 2], [2, 1]]),
        ([[1], [2]], [[1, 2], [2, 4]]),
        (lambda x: 2, [[4, 0], [0, 4]]),
        (lambda x: [0, 3 + x[0]], [[0, 0], [0, 9]]),
        (lambda x: [[1, 2, 0], [0, 1, 0]], [[5, 2], [2, 1]]),
        (lambda x: np.array([[1], [2]]), [[1, 2], [2, 4]]),
    ],
)
def test_each_form_of_noise(noise, covariance):
    run = simulate(lambda x: [0, 1], noise, [0, 0], **RUN)
    np.testing.assert_allclose(np.cov(run.final.T), covariance, rtol=0.04, atol=0.1)
    np.testing.assert_allclose(run.mean[-1], run.final.mean(0), atol=1e-12)
    np.testing.assert_allclose(run.variance[-1], run.final.var(0, ddof=1), atol=1e-12)


def test_time_and_several_starts():
    run = simulate(lambda x, t: 2 * t + 0 * x, 0, [[1], [5]], time_dependent=True, **RUN)
    np.testing.assert_allclose(run.final[:4, 0], [1.9, 5.9, 1.9, 5.9])


def test_blow_ups_warn_and_total_loss_raises():
    with pytest.warns(RuntimeWarning, match="5 of 10 paths"):
        run = simulate(lambda x: x**3, 0, [[0], [9]], horizon=1, steps=50, paths=10)
    assert run.blown_up == 5
    assert run.mean[-1] == 0
    with pytest.raises(cv.ConvergenceError, match="blown up"):
        Training(PARABOLA, 1, 200).simulate(2.5)


def test_steps_too_long_for_a_stiff_drift_raise():
    with pytest.raises(cv.ConvergenceError, match=r"take \d+ steps"):
        simulate(lambda x: -300 * x, 0.1, 1, horizon=1, steps=100, paths=10)


def test_a_drift_that_varies_in_time_is_refused_only_if_the_steps_spoil_it():
    def run(drift, steps=100):
        return simulate(drift, 1, 0, horizon=1, steps=steps, paths=5000, time_dependent=True)

    def bridge(x, t):
        return (1 - x) / (1 + 1e-6 - t)

    # The first two stay small, but their late variances are 60% and several times too high.
    for drift in [bridge, lambda x, t: -220 * t**4 * x, lambda x, t: 300 * (np.sin(t) - x)]:
        with pytest.raises(cv.ConvergenceError, match="spoil"):
            run(drift)
    found = run(bridge, 1000)
    assert found.mean[-1] == pytest.approx(1, abs=0.002)
    assert found.variance[:-1, 0] == pytest.approx((found.times - found.times**2)[:-1], rel=0.12)


def test_a_search_that_runs_out_of_iterations_raises_with_its_rates():
    training = Training(Objective.logistic(X, Y > 0), np.zeros(3), 50)
    for search, kind in [(training.best_schedule, np.ndarray), (training.best_feedback, Feedback)]:
        with pytest.raises(cv.ConvergenceError, match="max_iterations") as caught:
            search(1.0, paths=64, max_iterations=1)
        assert isinstance(caught.value.last.rates, kind)
        assert caught.value.last.gain.value > 0


def test_reprs_are_short():
    training = Training(PARABOLA, 1, 500)
    assert repr(training) == "Training(Objective(dimension=1, batch_size=1), steps=500)"
    assert repr(ControlledSGD(0.5, 1)) == "ControlledSGD(initial_rate=0.5, max_rate=1.0)"
    assert repr(training.simulate(0.1, paths=9)).startswith("Paths(final=<array (9, 1)>, times=")
    assert len(repr(training.best_schedule(1, paths=64))) < 250


def test_objectives_agree_with_numpy():
    w, labels = np.array([0.3, -0.2, 0.1]), Y > 0
    rows = (expit(X @ w) - labels)[:, None] * X

    def loss(w, a, y):
        return np.logaddexp(0, a @ w) - y * (a @ w)

    for objective in (
        Objective.logistic(pd.DataFrame(X), pd.Series(labels), batch_size=4),
        Objective.logistic(np.asfortranarray(X), (2 * labels - 1)[:, None], batch_size=4),
        Objective(loss, 3, data=(X, labels), batch_size=4),
        Objective(lambda w, z: loss(w, z[:3], z[3]), 3, data=np.c_[X, labels], batch_size=4),
    ):
        assert objective.value(w) == pytest.approx(loss(w, X, labels).mean())
        np.testing.assert_allclose(objective.gradient(w), rows.mean(0))
        np.testing.assert_allclose(objective.noise_covariance(w), np.cov(rows.T, ddof=0) / 4)
        root = objective.noise_root(w)
        np.testing.assert_allclose(root @ root, objective.noise_covariance(w))


def test_descents_reach_the_least_squares_solution():
    objective, best = Objective.least_squares(X, Y), np.linalg.lstsq(X, Y, rcond=None)[0]
    np.testing.assert_allclose(objective.gradient_descent([0, 0, 0], [0.5] * 100).final, best)
    run = objective.sgd([0, 0, 0], 1 / np.arange(10, 50_010), records=5)
    np.testing.assert_allclose(run.final, best, atol=0.03)
    assert run.steps.tolist() == list(range(0, 50_001, 10_000))


def test_ensembles_agree_with_exact_moments():
    training = Training(Objective.least_squares(X, Y, batch_size=2), np.zeros(3), 30)
    rates = np.linspace(0.2, 0.02, 30)
    run, exact = training.simulate(rates, loss_curve=True), training.moments(rates)
    assert np.all(abs(run.loss - exact.loss) <= 4.5 * run.loss_standard_error + 1e-12)
    np.testing.assert_allclose(np.cov(run.final.T), exact.covariance, atol=1e-3)


def test_the_mean_loss_of_many_rows_is_that_of_the_final_points():
    a, y = np.tile(X, (501, 1)), np.tile(Y, 501) + np.linspace(0, 1, 501 * 200)
    traced = Objective(lambda w, a, y: (a @ w - y) ** 2 / 2 + w @ w, 3, data=(a, y))
    for objective in (Objective.least_squares(a, y, ridge=2), traced):
        run = Training(objective, np.ones(3), 3).simulate(0.1, paths=128)
        expected = np.mean([np.mean((a @ w - y) ** 2) / 2 + w @ w for w in run.final])
        assert run.loss[-1] == pytest.approx(expected, rel=1e-10)


def test_the_best_schedule_has_its_closed_form():
    tuned = Training(Objective(lambda x, z: (x - z) ** 2 / 2, 1, noise=1), 1, 20).best_schedule(1)
    np.testing.assert_allclose(tuned.rates, 1 / np.arange(2, 22))
    assert tuned.gain.value > 4 * tuned.gain.standard_error
    diffusion = Training.diffusion(PARABOLA, 1, scale=0.1, horizon=5, steps=200)
    rates = diffusion.best_schedule(0.1, closed_form=False, paths=2048).rates
    assert diffusion.moments(rates).loss[-1] == pytest.approx(0.01104294, rel=0.02)


def test_a_tuned_schedule_wins_in_an_ordinary_loop():
    objective = Objective.logistic(X, Y > 0, batch_size=4)
    tuned = Training(objective, np.zeros(3), 100).best_schedule(5.0, paths=256)

    def mean_loss(rates):
        rng, w = np.random.default_rng(1), np.zeros((1000, 3))
        for rate in rates:
            batch = rng.integers(200, size=(1000, 4))
            errors = expit(np.einsum("pbi,pi->pb", X[batch], w)) - (Y[batch] > 0)
            w -= rate * np.einsum("pb,pbi->pi", errors, X[batch]) / 4
        return np.mean([objective.value(row) for row in w])

    gain = mean_loss([tuned.constant_rate] * 100) - mean_loss(tuned.rates)
    assert gain == pytest.approx(tuned.gain.value, rel=0.2)


def test_feedback_is_fitted_simulated_and_pickled():
    training = Training(PARABOLA, 1, 30)
    family = Feedback(lambda x, mean, t, c: c[0] + c[1] * (x[0] - mean[0]), 1, [[0.05, 0]] * 3)
    settings = {"min_rate": 0.01, "loss_weight": 0, "variance_weight": 1, "paths": 512}
    for given in (family, None):
        tuned = training.best_feedback(0.1, family=given, **settings)
        assert tuned.gain.value > 0.3 * tuned.constant_criterion.value
        law = pickle.loads(pickle.dumps(tuned)).rates
        assert law([0.9], [0.8], 0.5) > law([0.7], [0.8], 0.5)
        variance = training.simulate(law).variance[-1, 0]
        assert variance == pytest.approx(tuned.criterion.value, rel=0.2)
        assert training.sensitivity(law, paths=64).gradient.size == law.parameters.size


@pytest.mark.parametrize("kinked", [abs, lambda r: np.maximum(0, r), lambda r: r * (r > 0)])
def test_a_loss_with_kinks_is_not_taken_for_a_quadratic(kinked):
    objective = Objective(lambda x, z: kinked(x[0] - z) + x[0] ** 2 / 2, 1, data=Y)
    training = Training(objective, 3, 20)
    with pytest.raises(cv.InputError, match="quadratic"):
        training.moments(0.1)
    assert training.best_schedule(1, paths=64).iterations > 0


def test_a_bounded_loss_is_tuned_under_any_ceiling():
    objective = Objective(lambda w, a, y: (np.tanh(a @ w) - y) ** 2, 3, data=(X, np.sign(Y)))
    training = Training(objective, np.zeros(3), 50)
    usual, *others = (training.best_schedule(top, paths=64) for top in (1, 1e3, 1e6, 1e9, 1e12))
    for tuned in others:
        assert tuned.constant_rate == pytest.approx(usual.constant_rate, rel=0.3)
        assert tuned.criterion.value == pytest.approx(usual.criterion.value, rel=0.05)


def test_tuning_weighs_sorted_starts_equally():
    training = Training(PARABOLA, np.linspace(0, 5, 1000)[:, None], 5)
    tuned = training.best_schedule(0.1, paths=64)
    assert tuned.criterion.value == pytest.approx(training.moments(tuned.rates).loss[-1], rel=0.02)
    with pytest.raises(cv.InputError, match="each row of x0"):
        training.simulate(0.1, paths=64)


def test_objectives_and_trainings_pickle():
    objective = Objective(lambda w, a, y: (a @ w - y) ** 4, 3, data=(X, Y), batch_size=2)
    training = Training(objective, np.zeros(3), 5)
    saved = pickle.dumps((objective, training))
    loaded = pickle.loads(saved)
    np.testing.assert_array_equal(loaded[0].noise_root([1, 2, 3]), objective.noise_root([1, 2, 3]))
    np.testing.assert_array_equal(loaded[1].simulate(1e-4).final, training.simulate(1e-4).final)
    with pytest.raises(cv.InputError):
        pickle.loads(saved[:1000] + bytes(8) + saved[1008:])


@pytest.mark.parametrize(
    "layout",
    [
        np.array,
        np.asfortranarray,
        lambda a: a.astype(np.float32),
        lambda a: np.repeat(a, 2, 1)[:, ::2],
    ],
)
def test_controlled_sgd_updates_any_array_in_place(layout):
    w, optimizer = layout(np.arange(6.0).reshape(2, 3)), ControlledSGD(0.25, 1.0)
    optimizer.step(w, w)
    np.testing.assert_allclose(w, 0.75 * np.arange(6.0).reshape(2, 3))
    optimizer = pickle.loads(pickle.dumps(optimizer))
    for _ in range(100):
        optimizer.step(w, w.tolist())
    np.testing.assert_allclose(w, 0, atol=1e-9)
    assert optimizer.rates.shape == (6,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(lambda x: x[:1], 1, [0, 0], **RUN), "drift returns"),
        (lambda: simulate(lambda x, t: x, 1, [0], **RUN), "time_dependent=True"),
        (lambda: Objective(lambda x, row: x[0], 2, data=(X, Y)), "must take 3"),
        (lambda: simulate(lambda x: x, np.ones((3, 2)), [0, 0], **RUN), "noise has shape"),
        (lambda: simulate(lambda x: x, np.nan, [0], **RUN), "noise holds NaN"),
        (lambda: simulate(lambda x: x, 1, [np.inf], **RUN), "x0 holds inf"),
        (lambda: simulate(lambda x: x, 1, [], **RUN), "x0 is empty"),
        (lambda: simulate(lambda x: x, 1, [0], **RUN | {"paths": -1}), "paths"),
        (lambda: simulate(lambda x: x, 1, [0], **RUN | {"paths": 10**12}), "GiB"),
        (lambda: simulate(lambda x: x, 1, [0], **RUN | {"steps": 0}), "steps"),
        (lambda: Objective(lambda x, z: x, 2, noise=1), "must return a scalar"),
        (lambda: Objective(lambda x, z: x[0], 2), "either data or noise"),
        (lambda: Objective(lambda x, a, y: x[0], 2, data=(X, Y[1:])), "lengths"),
        (lambda: Objective.logistic(X, Y), r"labels\[0\]"),
        (lambda: Objective.quadratic([[1, 2], [0, 1]], 1), "symmetric"),
        (lambda: Training(lambda x: x, [0], 5), "must be a covalue.sgd.Objective"),
        (lambda: Training(PARABOLA, [0], 5).simulate([0.1, 0.1]), "rates has length 2"),
        (lambda: Training(PARABOLA, [0], 5).best_schedule(-1), "max_rate"),
        (lambda: Training(Objective.logistic(X, Y > 0), [0] * 3, 5).moments(0.1), "quadratic"),
        (lambda: PARABOLA.gradient_descent([1], 0.1), "one a step"),
        (lambda: Objective.quadratic(np.ones(10**6), 1), "at most 4096"),
        (lambda: ControlledSGD(2, 1), "initial_rate"),
        (lambda: ControlledSGD(1, 1).step([1.0], [1.0]), "NumPy array of floats"),
        (lambda: ControlledSGD(1, 1).step(np.ones(2), [1.0]), "gradient has shape"),
        (lambda: ControlledSGD(1, 1).step(np.ones(2), [1.0, np.nan]), r"gradient\[1\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cv.InputError, match=message):
        call()
