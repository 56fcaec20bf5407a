"""The kernel estimators on extreme scales, threads and interrupts."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covalue.kernel import FeatureRidge, KernelRidge

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.01 * RNG.standard_normal(40)


@pytest.mark.parametrize(
    "model", [KernelRidge(), KernelRidge("polynomial"), KernelRidge(centers=20), FeatureRidge()]
)
def test_extreme_units_change_nothing(model):
    expected = model.fit(X, Y).predict(X)
    for x, y, weight in [(1e300, 1e-250, 1e-250), (1e-300, 1e100, 1e100)]:
        model.fit(x * X, y * Y, np.full(40, weight))
        assert_allclose(model.predict(x * X) / y, expected, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "matern12"])
def test_many_inputs_keep_the_digits_of_close_points(kernel):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((90, 70)) + np.repeat([0, 30, 1e7], 30)[:, None]
    y, test = rng.standard_normal(90), np.r_[x, x + 1e-7, x + 0.3]

    def gram(points):
        r = cdist(points, x) / 8
        return np.exp(-(r**2) / 2 if kernel == "rbf" else -r)

    model = KernelRidge(kernel, 8.0, 0.1, fit_intercept=False).fit(x, y)
    expected = gram(test) @ np.linalg.solve(gram(x) + 0.1 * np.eye(90), y)
    assert_allclose(model.predict(test), expected, atol=1e-8)


def test_threads_share_a_model_and_leave_the_arguments_alone():
    x, y = X.copy(), Y.copy()
    shared, expected = KernelRidge().fit(x, y), KernelRidge().fit(X, Y).predict_variance(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(shared.predict_variance, [x] * 8):
            assert_array_equal(found, expected)
    assert_array_equal(np.c_[x, y], np.c_[X, Y])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_interrupt_stops_a_fit():
    x, model = np.random.default_rng(2).random((30_000, 8)), KernelRidge()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            model.fit(x, np.sin(9 * x).sum(1))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert not model.__sklearn_is_fitted__()
