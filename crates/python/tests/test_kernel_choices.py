"""What the kernel estimators choose for themselves, and what they say of their errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from covalue import InputError
from covalue._trace import trace
from covalue.kernel import FeatureRidge, KernelRidge

RNG = np.random.default_rng(0)
X, TEST = RNG.uniform(-1, 1, (40, 2)), RNG.uniform(-1, 1, (7, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.05 * RNG.standard_normal(40)


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_detail_that_only_all_the_rows_show_is_fitted():
    rng, x = np.random.default_rng(1), np.arange(3600.0)[:, None]
    truth = 10 * np.sin(x[:, 0] / 500) + np.convolve(rng.normal(size=3600), np.hanning(9), "same")
    y, seen = truth + 0.05 * rng.normal(size=3600), rng.random(3600) < 0.9
    fits = KernelRidge(), KernelRidge(length_scale=3.0, ridge=1e-3)
    default, narrow = (rms(m.fit(x[seen], y[seen]).predict(x[~seen]) - truth[~seen]) for m in fits)
    assert default < 1.1 * narrow < 0.2


def test_six_points_beat_a_constant_and_their_bands_hold():
    rng, at, errors, outside = np.random.default_rng(2), np.linspace(0, 10, 50), [], []
    for truth in [lambda t: t * np.sin(t), lambda t: np.tanh(t - 4), np.square] * 8:
        x = rng.uniform(0, 10, 6)
        mean, deviation = KernelRidge().fit(x[:, None], truth(x)).predict(at[:, None], True)
        errors.append(rms(mean - truth(at)) / rms(truth(x).mean() - truth(at)))
        outside.append(abs(mean - truth(at)) > 2 * deviation)
    assert np.mean(errors) < 0.6
    assert np.mean(outside) < 0.1


def test_the_kernel_suits_the_function():
    x = np.random.default_rng(3).uniform(-1, 1, (200, 2))
    assert KernelRidge().fit(x, np.sin(2 * x[:, 0]) * x[:, 1]).kernel_ == "rbf"
    assert KernelRidge().fit(x, np.floor(2 * x).sum(axis=1)).kernel_ == "laplacian"


@pytest.mark.parametrize(("kernel", "slope"), [("periodic", 0), ("linear + periodic", 0.2)])
def test_a_learned_period_forecasts(kernel, slope):
    rng = np.random.default_rng(4)
    x, later = rng.uniform(0, 40, (150, 1)), np.linspace(40, 60, 50)[:, None]

    def truth(x):
        return np.exp(np.sin(2 * np.pi * x[:, 0] / 3.7)) + slope * x[:, 0]

    model = KernelRidge(kernel).fit(x, truth(x) + 0.05 * rng.normal(size=150))
    assert model.kernel_ == kernel
    assert_allclose(model.period_, 3.7, rtol=2e-3)
    assert rms(model.predict(later) - truth(later)) < 0.06


def test_sums_products_and_covariances_equal_a_gaussian_processs(tmp_path):
    ours = KernelRidge("matern32 + periodic * rbf", 0.7, 0.1, False, period=1.3).fit(X[:, :1], Y)
    kernel = kernels.Matern(0.7) + kernels.ExpSineSquared(0.7, 1.3) * kernels.RBF(0.7)
    peer = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(X[:, :1], Y)
    ours.save(tmp_path / "model")
    model, at = KernelRidge.load(tmp_path / "model"), TEST[:, :1]
    (mean, covariance), expected = (m.predict(at, return_cov=True) for m in (model, peer))
    assert_allclose(mean, expected[0], atol=1e-10)
    assert_allclose(covariance / model.diagnostics().signal_variance, expected[1], atol=1e-10)
    slopes = (peer.predict(at + 1e-5) - peer.predict(at - 1e-5)) / 2e-5
    assert_allclose(model.predict_gradient(at)[:, 0], slopes, atol=1e-6)


@pytest.mark.parametrize("model", [KernelRidge(), KernelRidge(centers=9), FeatureRidge()])
def test_draws_have_the_covariance_whose_diagonal_is_the_variance(model):
    mean, covariance = model.fit(X, np.c_[Y, -Y]).predict(TEST, return_cov=True)
    assert_allclose(np.einsum("iio->io", covariance), model.predict_variance(TEST), rtol=1e-5)
    gaps = model.sample_y(TEST, 20_000)[:, 1] - mean[:, 1:]
    assert_allclose(gaps @ gaps.T / 20_000, covariance[..., 1], atol=0.05 * covariance.max())


@pytest.mark.parametrize("model", [KernelRidge("rbf"), FeatureRidge(degree=5)])
def test_intervals_hold_their_share_where_the_noise_is_small_and_where_it_is_large(model):
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 3, (6600, 1))
    y = np.sin(2 * x[:, 0]) + 0.02 * np.exp(x[:, 0]) * rng.standard_t(5, 6600)
    model.fit(x[:600], y[:600])
    for coverage in (0.5, 0.95):
        low, high = model.predict_interval(x[600:], coverage)
        held = (low < y[600:]) & (y[600:] < high)
        shares = [held[x[600:, 0] // 1 == third].mean() for third in range(3)]
        assert_allclose(shares, coverage, atol=0.16 * np.sqrt(coverage * (1 - coverage)))


def test_intervals_hold_for_repeated_readings():
    rng = np.random.default_rng(6)
    x = rng.integers(0, 4, (4800, 1))
    y = np.array([0, 3, -1, 4])[x[:, 0]] + rng.normal(0, 0.1, 4800)
    low, high = KernelRidge().fit(x[:800], y[:800]).predict_interval(x[800:], 0.9)
    assert abs(np.mean((low < y[800:]) & (y[800:] < high)) - 0.9) < 0.03


def test_a_fit_and_its_deviation_can_be_traced():
    model = KernelRidge().fit(X, Y)
    traced = trace(lambda x: np.hstack(model.predict([x], True)), 2, name="fit", points=[X])
    assert_allclose(traced(TEST).T, model.predict(TEST, True), rtol=1e-5)


def test_detail_that_no_centres_hold_is_an_error_and_noise_is_not():
    # The sample of 20,000 rows takes the ripple for noise.
    rng, x = np.random.default_rng(7), np.arange(1_000_000.0)[:, None]
    trend, noise = np.sin(x[:, 0] / 2e5), rng.normal(size=len(x))
    with pytest.raises(InputError, match="finer detail"):
        KernelRidge("rbf").fit(x, trend + 0.1 * np.convolve(noise, np.hanning(9), "same"))
    assert rms(KernelRidge("rbf").fit(x, trend + 0.2 * noise).predict(x) - trend) < 0.003
