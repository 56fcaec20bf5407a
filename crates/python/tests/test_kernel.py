"""The kernel and feature estimators, against scikit-learn and as its users expect them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, kernel_ridge
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import covalue as cv
from covalue.kernel import FeatureRidge, FeatureRidgeClassifier, KernelRidge, KernelRidgeClassifier


def surface(rows, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 3))
    return x, np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + noise * rng.standard_normal(rows)


X, Y = surface(120)
TEST, TRUTH = surface(40, seed=1, noise=0.0)


@pytest.mark.parametrize(
    "estimator", [KernelRidge, KernelRidgeClassifier, FeatureRidge, FeatureRidgeClassifier]
)
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator(), on_skip=None)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"kernel": "rbf"}, {"kernel": "rbf", "gamma": 2.0}),
        ({"kernel": "laplacian"}, {"kernel": "laplacian", "gamma": 2.0}),
        ({"kernel": "polynomial", "offset": 2}, {"kernel": "poly", "gamma": 4.0, "coef0": 2}),
        ({"kernel": "linear"}, {"kernel": "poly", "gamma": 4.0, "coef0": 0, "degree": 1}),
        ({"kernel": "matern12"}, {"kernel": kernels.Matern(0.5, nu=0.5)}),
        ({"kernel": "matern32"}, {"kernel": kernels.Matern(0.5, nu=1.5)}),
        ({"kernel": "matern52"}, {"kernel": kernels.Matern(0.5, nu=2.5)}),
        ({"kernel": "periodic", "period": 3}, {"kernel": kernels.ExpSineSquared(0.5, 3)}),
    ],
)
def test_each_kernel_equals_scikit_learns(ours, theirs):
    inputs = 1 if "period" in ours else 3
    x, y, weights = X[:30, :inputs], np.c_[Y, X[:, 1]][:30], np.linspace(0.1, 3, 30)
    model = KernelRidge(**ours, length_scale=0.5, ridge=0.1, fit_intercept=False).fit(x, y, weights)
    peer = kernel_ridge.KernelRidge(**theirs, alpha=0.1).fit(x, y, weights)
    assert_allclose(model.predict(TEST[:, :inputs]), peer.predict(TEST[:, :inputs]), atol=1e-9)
    assert_allclose(model.dual_coef_, peer.dual_coef_, atol=1e-8)


@pytest.mark.parametrize(("scale", "ridge"), [(1.0, 1e-2), (0.15, 1e-2), (3.0, 1e-8), (0.3, 1e-6)])
def test_large_exact_fits_equal_scikit_learns(scale, ridge):
    x, y = surface(1800)
    model = KernelRidge(length_scale=scale, ridge=ridge, fit_intercept=False).fit(x, y)
    peer = kernel_ridge.KernelRidge(kernel="rbf", gamma=0.5 / scale**2, alpha=ridge).fit(x, y)
    assert_allclose(model.predict(TEST), peer.predict(TEST), atol=1e-8 + 1e-12 / ridge)


def test_the_variance_is_a_gaussian_processs():
    scales = [0.5, 1.0, 2.0]
    model = KernelRidge(length_scale=scales, ridge=0.05, fit_intercept=False).fit(X, Y)
    peer = GaussianProcessRegressor(kernels.RBF(scales), alpha=0.05, optimizer=None).fit(X, Y)
    expected = peer.predict(TEST, return_std=True)[1] ** 2 * model.diagnostics().signal_variance
    assert_allclose(model.predict_variance(TEST), expected, rtol=1e-8)
    assert_allclose(model.predict(TEST, return_std=True)[1] ** 2, expected, rtol=1e-8)


def test_features_equal_scikit_learns_ridge():
    steps = StandardScaler(), PolynomialFeatures(3, include_bias=False), Ridge(0.3)
    peer, model = make_pipeline(*steps).fit(X, Y), FeatureRidge(ridge=0.3, degree=3).fit(X, Y)
    assert_allclose(model.coef_, peer[-1].coef_, atol=1e-10)
    monomials = (((TEST - model.mean_) / model.scale_)[:, None] ** model.powers_).prod(axis=2)
    assert_allclose(monomials @ model.coef_ + model.intercept_, peer.predict(TEST), atol=1e-10)
    own = FeatureRidge(lambda x: [np.sin(3 * x[0]), x[1] * x[2]]).fit(TEST, 2 * TRUTH + 5)
    assert_allclose([*own.coef_, own.intercept_], [2, 2, 5], atol=1e-9)
    assert_allclose(own.predict_gradient(X)[:, 0], 6 * np.cos(3 * X[:, 0]), atol=1e-8)
    fourier = FeatureRidge("fourier", n_components=200).fit(X, Y)
    assert fourier.score(TEST, TRUTH) > 0.97


def test_gradients_are_fitted_and_predicted_for_several_outputs():
    x = X[:25]
    y = np.c_[np.sin(x[:, 0]), x[:, 1] * x[:, 2]]

    def slopes(x):
        zero = np.zeros(len(x))
        return np.stack([np.c_[np.cos(x[:, 0]), zero, zero], np.c_[zero, x[:, 2], x[:, 1]]], 1)

    model = KernelRidge().fit(x, y, gradients=slopes(x))
    assert_allclose(model.predict_gradient(TEST), slopes(TEST), atol=0.02)
    with pytest.raises(cv.InputError, match=r"must have shape \(25, 2, 3\)"):
        model.fit(x, y, gradients=x)


def test_defaults_match_a_grid_search_on_real_data():
    x, test, y, truth = train_test_split(
        *datasets.load_diabetes(return_X_y=True, scaled=False), random_state=0
    )
    grid = {"kernelridge__alpha": np.logspace(-3, 1, 5), "kernelridge__gamma": [3e-3, 0.01, 0.1]}
    steps = make_pipeline(StandardScaler(), kernel_ridge.KernelRidge(kernel="rbf"))
    peer = GridSearchCV(steps, grid, cv=3).fit(x, y - y.mean())
    assert KernelRidge().fit(x, y).score(test, truth) > peer.score(test, truth - y.mean()) - 0.02
    x, test, y, truth = train_test_split(*datasets.load_wine(return_X_y=True), random_state=0)
    assert KernelRidgeClassifier().fit(x, y).score(test, truth) > 0.95


def test_it_works_in_a_pipeline_and_a_grid_search():
    grid = {"kernelridge__kernel": ["linear", "matern52"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), KernelRidge()), grid, cv=3).fit(X, Y)
    assert search.best_params_ == {"kernelridge__kernel": "matern52"}


def test_data_as_users_hold_them_give_one_result():
    x, y, test = np.round(50 * X), np.round(50 * Y), np.round(50 * TEST)
    expected = KernelRidge().fit(x, y).predict(test)
    frozen = np.repeat(x, 2, axis=1)[:, ::2]
    frozen.flags.writeable = False
    for held in (x.astype(int), x.astype("f4"), x.tolist(), pd.DataFrame(x), frozen, x.T.copy().T):
        assert_array_equal(KernelRidge().fit(held, y.astype(int)).predict(test), expected)
    assert_array_equal(KernelRidge().fit(x[::-1], y[::-1]).predict(test), expected)


def test_chunks_give_the_model_of_all_the_rows():
    x, y = surface(24_000)
    chunks = list(zip(np.split(x, 8), np.split(y, 8), strict=True))

    def model():
        return KernelRidge(length_scale=1.0, ridge=0.01)

    expected = model().fit(x, y).predict(TEST)
    assert_allclose(model().fit_chunks(chunks).predict(TEST), expected, atol=1e-7)
    assert_allclose(model().fit_chunks(lambda: reversed(chunks)).predict(TEST), expected, atol=1e-7)
    assert_allclose(model().fit_chunks(iter(chunks)).predict(TEST), expected, atol=2e-3)
    streamed = model()
    for chunk in chunks:
        streamed = pickle.loads(pickle.dumps(streamed.partial_fit(*chunk)))
    assert_allclose(streamed.predict(TEST), expected, atol=2e-3)
    with pytest.raises(cv.InputError, match="did not keep its rows"):
        model().fit(x, y).partial_fit(X, Y)
    continued = model().fit(X[:50], Y[:50]).partial_fit(X[50:], Y[50:])
    assert_allclose(continued.predict(TEST), model().fit(X, Y).predict(TEST), atol=1e-10)


def test_an_error_in_the_users_chunks_reaches_the_user():
    def chunks():
        yield X, Y
        raise KeyError("a missing file")

    with pytest.raises(KeyError, match="a missing file"):
        KernelRidge().fit_chunks(chunks)


def test_files_keep_labels_names_and_parameters(tmp_path):
    path, frame = tmp_path / "model", pd.DataFrame(X, columns=["a", "b", 'c"\n'])
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [-0.5, 0.5])]
    fits = [
        KernelRidgeClassifier(ridge=np.array([0.1, 1.0])).fit(frame, labels),
        FeatureRidge(lambda x: np.sin(x)).fit(frame, np.c_[Y]),
        KernelRidge("matern32", centers=20).fit(frame, Y),
    ]
    for model in fits:
        model.save(path)
        loaded = type(model).load(path)
        assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
        assert_array_equal(loaded.feature_names_in_, frame.columns)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict_variance(frame), model.predict_variance(frame))
    with pytest.raises(cv.InputError, match="holds a regression"):
        KernelRidgeClassifier.load(path)
    with pytest.raises(cv.InputError, match="another kind"):
        FeatureRidge.load(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(cv.InputError, match="damaged"):
        KernelRidge.load(path)
    with pytest.raises(cv.FileError, match="absent"):
        KernelRidge.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KernelRidge("cubic"), "kernel is .cubic., but must be one of"),
        (KernelRidge("rbf + "), "kernel is .., but must be one of"),
        (KernelRidge("periodic", period=0), "period is 0"),
        (KernelRidge(length_scale=[1, 2]), "length_scale has length 2"),
        (KernelRidge(ridge=-1), "ridge is -1"),
        (KernelRidge(ridge="best"), "ridge is .best."),
        (KernelRidge(centers=2.5), "centers is 2.5"),
        (KernelRidge(random_state="x"), "seed"),
        (FeatureRidge("splines"), "features is .splines."),
        (FeatureRidge("fourier", kernel="linear"), "kernel of Fourier features"),
        (FeatureRidge(lambda x: np.log(x)), "not finite"),
    ],
)
def test_bad_parameters_are_named_and_leave_no_model(estimator, message):
    with pytest.raises(cv.InputError, match=message):
        estimator.fit(X, Y)
    with pytest.raises(NotFittedError) as caught:
        estimator.predict(X)
    assert isinstance(caught.value, cv.Error)


def test_bad_data_are_named_with_their_place():
    holed = X.copy()
    holed[7, 2] = np.nan
    with pytest.raises(cv.InputError, match=r"x holds NaN at \[7, 2\]"):
        KernelRidge().fit(holed, Y)
    with pytest.raises(cv.InputError, match="masked"):
        KernelRidge().fit(np.ma.masked_greater(X, 0.9), Y)
    with pytest.raises(cv.InputError, match="3 features"):
        KernelRidge().fit(X, Y).predict(X[:, :2])
