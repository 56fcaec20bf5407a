"""The network estimators, as scikit-learn's users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import covalue as cv
from covalue.deep import NetworkClassifier, NetworkRegressor, ResNetClassifier, ResNetRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "kind", [NetworkRegressor, NetworkClassifier, ResNetRegressor, ResNetClassifier]
)
def test_scikit_learns_checks_pass(kind):
    check_estimator(kind())


def test_few_rows_without_noise_get_a_weak_decay():
    weights = []
    for seed in range(10):
        x, y = datasets.make_friedman1(129, 7, random_state=seed)
        weights.append(len(x) * NetworkRegressor(random_state=seed).fit(x, y).weight_decay_)
    assert np.mean(np.log10(weights)) < -0.65


def test_defaults_fit_a_sine():
    x = np.random.default_rng(5).uniform(-np.pi, np.pi, (700, 1))
    model = ResNetRegressor().fit(x[:200], np.sin(x[:200, 0]))
    assert np.mean((model.predict(x[200:]) - np.sin(x[200:, 0])) ** 2) < 1e-5


def test_defaults_part_two_spirals():
    rng = np.random.default_rng(5)
    t, label = rng.uniform(0.1, 1, 900), rng.choice([-1, 1], 900)
    x = (label * t)[:, None] * np.c_[np.cos(3 * np.pi * t), np.sin(3 * np.pi * t)]
    assert ResNetClassifier().fit(x[:400], label[:400]).score(x[400:], label[400:]) >= 0.99


@pytest.mark.parametrize(
    ("model", "load", "least"),
    [
        (ResNetRegressor(), datasets.load_diabetes, 0.45),
        (NetworkClassifier(), datasets.load_breast_cancer, 0.96),
    ],
)
def test_defaults_do_not_overfit_real_data(model, load, least):
    assert cross_val_score(model, *load(return_X_y=True), cv=3).mean() > least


def test_set_epochs_run_in_full_and_a_seed_repeats():
    x, y = datasets.make_friedman1(300, random_state=0)
    models = [
        NetworkRegressor((8, 8), optimizer="adam", epochs=7, random_state=seed).fit(x, y)
        for seed in (1, 1, 2)
    ]
    assert models[0].n_iter_ == 7 == len(models[0].history_.objective) - 1
    assert_array_equal(models[0].predict(x), models[1].predict(x))
    assert not np.array_equal(models[0].predict(x), models[2].predict(x))


def test_warm_start_trains_on():
    x, y = datasets.make_friedman1(100, random_state=0)
    model = ResNetRegressor((6, 4), epochs=10, warm_start=True)
    reached = model.fit(x, y).history_.objective[-1]
    assert_allclose(model.fit(x, y).history_.objective[0], reached)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [7, 8, 9], np.arange(3).astype("M8[D]")])
def test_a_classifier_survives_saving_and_pickling(tmp_path, labels):
    x, y = datasets.load_iris(return_X_y=True)
    frame, y = pd.DataFrame(x, columns=list("pqrs")), np.array(labels)[y]
    model = ResNetClassifier(np.int64(5), epochs=30, dtype=np.float32).fit(frame, y)
    model.save(tmp_path / "model")
    for copy in ResNetClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(frame), model.predict(frame), strict=True)
        assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
    with pytest.raises(cv.InputError, match="holds a ResNetClassifier"):
        NetworkRegressor.load(tmp_path / "model")


def test_a_failed_fit_loses_nothing():
    x, y = datasets.make_friedman1(100, random_state=0)
    model = NetworkRegressor(epochs=5).fit(x, y)
    before = model.predict(x)
    with pytest.raises(cv.ConvergenceError) as caught:
        model.set_params(optimizer="sgd", learning_rate=100).fit(x[:, :3], y)
    assert np.isfinite(caught.value.last.predict(x[:, :3])).all()
    with pytest.raises(cv.InputError, match="epochs"):
        model.set_params(epochs=0).fit(x, y)
    assert_array_equal(model.predict(x), before)


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
def test_sample_weights_tilt_the_fit(optimizer):
    x = np.repeat(np.linspace(0, 1, 150), 2)[:, None]
    y, weights = np.tile([0.0, 1.0], 150), np.tile([1.0, 3.0], 150)
    model = NetworkRegressor(optimizer=optimizer, epochs=50).fit(x, y, sample_weight=weights)
    assert_allclose(model.predict(x), 0.75, atol=0.03)


def test_a_weak_signal_in_many_columns_is_not_decayed_away():
    x, y = datasets.make_classification(1400, 100, n_informative=15, random_state=0)
    assert NetworkClassifier().fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.7
