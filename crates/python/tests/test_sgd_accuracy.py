"""Time steps and heavy tails, against closed forms."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import covalue as cv
from covalue.sgd import Objective, Training, simulate


def mended(run, steps):
    """The run at the steps that its refusal names."""
    with pytest.raises(cv.ConvergenceError, match="spoil") as refusal:
        run(steps)
    return run(int(re.search(r"take (\d+) steps", str(refusal.value))[1]))


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e3, 1e6)])
def test_a_lightly_damped_oscillator_names_its_steps(unit, origin):
    def drift(x):
        return [x[1], origin - x[0] - 0.1 * x[1]]

    def run(steps):
        return simulate(drift, [0, unit], [origin, 0], horizon=100, steps=steps, paths=2000)

    paths = mended(run, 1000)
    assert_allclose(paths.variance[-1], 5 * unit**2, rtol=0.15)
    assert 0.01 < paths.step_error <= 0.1


@pytest.mark.parametrize("paths", [1, 1000])
@pytest.mark.parametrize("rate", [50, 190, 210, 5000])
def test_stiffness_is_seen_wherever_it_lies_in_time(rate, paths):
    def run(steps):
        def drift(x, t):
            return -(1 + rate * np.exp(-((t - 5) ** 2))) * (x - 1)

        return simulate(drift, 1, [0], horizon=6, steps=steps, paths=paths, time_dependent=True)

    found = mended(run, 600)
    assert abs(found.mean[83, 0] - 1) < 4 / (2 * rate) ** 0.5
    if paths > 1:
        assert_allclose(found.variance[83, 0], 0.5 / (1 + rate), rtol=0.2)


def test_a_small_entry_is_judged_by_itself():
    def run(steps):
        return simulate(lambda x: [-1, -100] * x, [1e6, 1e-6], [1e6, 0], horizon=1, steps=steps)

    assert_allclose(mended(run, 100).variance[-1, 1], 1e-12 / 200, rtol=0.12)


def test_a_variance_is_judged_where_it_settles_however_wide_it_began():
    def run(steps):
        starts = np.linspace(-100, 100, 50)[:, None]
        return simulate(lambda x: -80 * x, 1, starts, horizon=1, steps=steps)

    assert_allclose(mended(run, 100).variance[-1], 1 / 160, rtol=0.12)


@pytest.mark.parametrize("cycles", [1, 2, 4, 12])
def test_a_forcing_cannot_hide_between_the_steps(cycles):
    def season(x, t):
        return np.cos(2 * np.pi * cycles * t)

    with pytest.raises(cv.ConvergenceError, match="spoil"):
        simulate(season, 0.1, [0], horizon=20, steps=20, paths=100, time_dependent=True)


@pytest.mark.parametrize("width", [0.03, 0.004])
@pytest.mark.parametrize("smooth", [False, True])
def test_a_pulse_cannot_hide_between_the_steps(width, smooth):
    def dose(x, t):
        s = (t - 3.227) / width
        pulse = np.exp(-np.pi * s**2) if smooth else abs(s) < 0.5
        return [1 + 0 * x[0], pulse / width * x[0]]

    def run(steps):
        return simulate(dose, 0, [0, 0], horizon=10, steps=steps, paths=1, time_dependent=True)

    assert_allclose(mended(run, 100).final[0, 1], 3.227, rtol=0.15)
    assert_allclose(run(None).final[0, 1], 3.227, rtol=0.01)

    def predict(layers):
        equation = cv.deep.Equation(lambda x, k, t: k * dose(x, t), [1], horizon=10, layers=layers)
        return cv.deep.Network(2, [equation]).predict([[0, 0]])[0, 1]

    with pytest.raises(cv.ConvergenceError, match="layers") as refusal:
        predict(100)
    assert_allclose(
        predict(max(map(int, re.findall(r"\d+", str(refusal.value))))), 3.227, rtol=0.02
    )


def test_a_sure_total_is_judged_against_its_whole_rise():
    def run(steps):
        return simulate(lambda x: [-x[0], x[0] ** 2], 0, [1, 0], horizon=40, steps=steps, paths=1)

    assert_allclose(run(2000).final[0, 1], 0.5, rtol=0.02)
    assert_allclose(mended(run, 50).final[0, 1], 0.5, rtol=0.05)


@pytest.mark.filterwarnings("ignore:a mean rests on paths")
@pytest.mark.parametrize(("volatility", "finite"), [(0.3, 40), (0.6, 0), (1.0, 0), (1.5, 0)])
def test_a_standard_error_holds_or_is_infinite(volatility, finite):
    settings = {"horizon": 10, "steps": 100, "paths": 1000, "tol": np.inf}
    runs = [
        simulate(lambda x: 0 * x, lambda x: volatility * x, [1], seed=seed, **settings)
        for seed in range(40)
    ]
    means, errors = np.array([[run.mean[-1, 0], run.standard_error[-1, 0]] for run in runs]).T
    assert np.sum(abs(means - 1) < 3 * errors) >= 38
    assert np.isfinite(errors).sum() >= finite


@pytest.mark.parametrize("paths", [1, 30, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_paths_that_part_ways_raise_no_false_alarm(paths, seed):
    def lorenz(x):
        return [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]

    settings = {"paths": paths, "seed": seed}
    chaos = simulate(lorenz, 2.0, [1, 1, 20], horizon=10, steps=40_000, **settings)
    wells = simulate(lambda x: x - x**3, 0.35, [1.0], horizon=200, steps=20_000, **settings)
    assert max(chaos.step_error, wells.step_error) <= 0.1


def test_the_steps_of_a_diffusion_are_judged_too():
    def diffusion(steps):
        bowl = Objective.quadratic([1.0, 40.0], 1.0)
        return Training.diffusion(bowl, [1.0, 0.0], scale=0.01, horizon=2, steps=steps)

    paths = mended(lambda steps: diffusion(steps).simulate(0.01, paths=4000), 50)
    assert_allclose(paths.variance[-1, 1], 0.01 / 80, rtol=0.15)
    assert diffusion(50).simulate(0.01, paths=10, tol=np.inf).step_error is None


@pytest.mark.parametrize(
    ("loss", "size", "right"),
    [
        (lambda z: np.exp(4 * z[0]), 1, np.exp(8)),
        (lambda z: np.cosh(7 * z[0]), 1, np.exp(24.5)),
        (lambda z: np.exp(z.sum()), 30, np.exp(15)),
        (lambda z: np.exp(3 * z[0]) + np.exp(-3 * z[1]), 5, 2 * np.exp(4.5)),
        (lambda z: np.maximum(z[0] - 5, 0), 1, stats.norm.pdf(5) - 5 * stats.norm.sf(5)),
        (lambda z: np.exp(4 * z).sum(), 20, 20 * np.exp(8)),
        (lambda z: z[0] ** 12, 1, 10395),
        (lambda z: np.cos(z[0]), 1, np.exp(-0.5)),
    ],
)
def test_a_gaussian_mean_reaches_its_tails(loss, size, right):
    objective = Objective(lambda x, z: x[0] * loss(z), 1, noise=size)
    assert_allclose([objective.value([1.0]), *objective.gradient([1.0])], right, rtol=0.025)


def test_a_gaussian_covariance_reaches_its_tails():
    objective = Objective(lambda x, z: x[0] * np.exp(2 * z[0]), 1, noise=1)
    assert_allclose(objective.noise_covariance([1.0]), np.exp(8) - np.exp(4), rtol=0.02)


def test_an_infinite_mean_is_refused():
    with pytest.raises(cv.Error):
        Objective(lambda x, z: x[0] * np.exp(z[0] ** 2), 1, noise=1).value([1.0])


def test_a_dense_quadratic_follows_its_closed_form():
    rng, d = np.random.default_rng(0), 100
    hessian, covariance = (m @ m.T / d for m in rng.normal(size=(2, d, d)))
    best, x0 = rng.normal(size=(2, d))
    objective = Objective.quadratic(hessian, covariance, minimizer=best, batch_size=2)
    training = Training(pickle.loads(pickle.dumps(objective)), x0, 10)
    step, spread = np.eye(d) - 0.2 * hessian, np.outer(x0 - best, x0 - best)
    for _ in range(10):
        spread = step @ spread @ step + 0.02 * covariance
    right, run = np.sum(hessian * spread) / 2, training.simulate(0.2, paths=1000)
    assert_allclose(training.moments(0.2).loss[-1], right)
    assert abs(run.loss[-1] - right) < 4 * run.loss_standard_error[-1]
    rates, nudge = np.full(10, 0.2), 1e-6 * np.arange(10)
    above, middle, below = (training.sensitivity(rates + k * nudge, paths=16) for k in (1, 0, -1))
    assert_allclose(
        above.criterion.value - below.criterion.value, 2 * middle.gradient @ nudge, rtol=1e-5
    )


@pytest.mark.parametrize("days", [50, 100, 200, 400])
def test_a_clock_among_the_states_is_scanned_as_the_time_is(days):
    rain = simulate(lambda x: [np.sin(np.pi * x[1]) ** 2, 1], [0.01, 0], [0, 0], horizon=days)
    assert rain.mean[-1, 0] == pytest.approx(days / 2, rel=0.02)


def test_a_pulse_behind_a_gate_that_opens_later_is_found():
    def drift(x, t):
        return [np.where((x[1] > 1) & (t >= 700.2) & (t < 702.2), 1, 0), 0.01 * (2 - x[1])]

    run = simulate(drift, [1e-3, 0], [0, 0], horizon=1000, paths=200, time_dependent=True)
    assert run.mean[-1, 0] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("start", "cause"), [(np.pi / 10, "pulse at time"), (0.3, "steps or more")]
)
def test_a_pulse_too_brief_to_follow_is_refused_whether_or_not_a_scan_meets_it(start, cause):
    def drift(x, t):
        return np.where((t >= start) & (t < start + 1e-9), 1e9, 0) - x

    with pytest.raises(cv.Error, match=cause):
        simulate(drift, 0.1, [0.0], horizon=1, time_dependent=True)


def test_an_error_that_sinks_into_the_noise_is_not_taken_for_none():
    def noise(x):
        root = np.sqrt(np.maximum(x[1], 0))
        return [[root * x[0], 0], [-0.9 * root, np.sqrt(0.19) * root]]

    def drift(x):
        return [0 * x[0], 0.5 * (0.04 - x[1])]

    # Heston's variance touches zero, where the scheme's order is below one.
    found = simulate(drift, noise, [100, 0.04], horizon=10, paths=2000, tol=0.05)
    assert 0 < found.step_error <= 0.05


def test_a_large_correlated_basket_needs_no_steps_given():
    d = 60
    root = 0.2 * np.linalg.cholesky(0.3 + 0.7 * np.eye(d))
    found = simulate(
        lambda x: 0.03 * x, lambda x: x[:, None] * root, np.ones(d), horizon=1, paths=4000
    )
    assert_allclose(np.log(found.final).var(axis=0), 0.04, rtol=0.1)
    assert found.final.mean() == pytest.approx(np.exp(0.03), abs=0.008)
