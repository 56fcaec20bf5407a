"""Data frames as users hold them, in all eight estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import RidgeCV

import covalue as cv
from covalue.kernel import FeatureRidge, KernelRidge

ESTIMATORS = [
    cv.kernel.KernelRidge(),
    cv.kernel.KernelRidgeClassifier(),
    cv.kernel.FeatureRidge(degree=1),
    cv.kernel.FeatureRidgeClassifier(degree=1),
    cv.deep.NetworkRegressor(hidden=4),
    cv.deep.NetworkClassifier(hidden=4),
    cv.deep.ResNetRegressor(),
    cv.deep.ResNetClassifier(),
]


def log(rows, seed):
    """Every column but the last adds to the result, and so does a missing load."""
    rng = np.random.default_rng(seed)
    load, lost = rng.uniform(-1, 1, rows), rng.random(rows) < 0.2
    site, grade, hours = (
        rng.integers(0, 3, rows),
        rng.integers(0, 3, rows),
        rng.uniform(0, 200, rows),
    )
    frame = pd.DataFrame(
        {
            "load": pd.array(np.where(lost, np.nan, load), "Float64"),
            "site": np.array(["north", "south", None], object)[site],
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
            "when": pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(hours, "h"),
            "serial": [f"unit {seed}-{row}" for row in range(rows)],
        }
    )
    daily = np.sin(2 * np.pi * hours / 24)
    return frame, np.where(lost, 2, load) + np.array([0, 2, -1])[site] + grade + daily


(FRAME, Y), (TEST, TRUTH) = log(200, 0), log(100, 1)


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_every_kind_of_column_is_fitted_and_saved(model, tmp_path):
    y, truth = (Y > 1.5, TRUTH > 1.5) if is_classifier(model) else (Y, TRUTH)
    assert model.fit(FRAME, y).score(TEST, truth) > (0.85 if is_classifier(model) else 0.98)
    model.save(tmp_path / "model")
    for copy in (type(model).load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(TEST), model.predict(TEST))
        assert copy.n_features_in_ == 5
    with pytest.raises(
        cv.InputError, match="column 'when' of X holds numbers, but held zoned dates"
    ):
        model.predict(TEST.assign(when=1.0))
    assert len(model.fit(TEST[["load"]].fillna(0).to_numpy(float), truth).input_names_) == 1


def test_other_spellings_of_a_table_give_one_result():
    model = FeatureRidge(degree=1).fit(FRAME, Y)
    spellings = [
        TEST.assign(when=TEST.when.dt.tz_convert("+05:00")),
        TEST.assign(when=[time.isoformat() for time in TEST.when]),
        TEST.assign(site=TEST.site.astype("category"), grade=TEST.grade.astype(str)),
        TEST.assign(load=TEST.load.astype(object)),
    ]
    for frame in spellings:
        assert_allclose(model.predict(frame), model.predict(TEST), atol=1e-7)
    assert_allclose(model.predict(TEST[3:4]), model.predict(TEST)[3:4])
    known = [model.predict(TEST.assign(site=site)) for site in ("north", "south", None)]
    assert_allclose(model.predict(TEST.assign(site="east")), np.mean(known, axis=0), atol=0.1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*range(199), np.inf], "is infinite in row 199"),
        ([*map(str, range(199)), "n/a"], "holds 'n/a' in row 199"),
        ([f"${7.5 * k:,}" for k in range(200)], "holds figures such as '.997.5'"),
        ([f"{1 + k % 12}/{1 + k // 12}/2020" for k in range(200)], "holds figures"),
        ([[1, 2]] * 200, "cannot be read"),
        ([1j] * 200, "holds .*1j.* in row 0"),
    ],
)
def test_an_error_names_the_column(values, message):
    with pytest.raises(cv.InputError, match=f"column 'odd' of X {message}"):
        KernelRidge().fit(FRAME.assign(odd=values), Y)


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%d %b %Y", "%B %d, %Y"])
def test_dates_in_words_are_dates(form):
    days = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=200)})
    spelled = days.assign(day=days.day.dt.strftime(form))
    assert_array_equal(*(FeatureRidge().fit(X, Y).predict(X) for X in (days, spelled)))


def test_free_text_is_read_by_its_words_and_rare_levels_count():
    moods = ["Good", "bad", "so-so"] * 20
    notes = pd.DataFrame({"note": [f"{mood}, said caller no{k}" for k, mood in enumerate(moods)]})
    model = FeatureRidge(degree=1).fit(notes, [1, -1, 0] * 20)
    assert model.predict([["all good"], ["BAD!"]]) == pytest.approx([1, -1], abs=1e-3)
    model.fit(pd.DataFrame({"mood": [*moods, "rare"]}), [1, -1, 0] * 20 + [7])
    assert model.predict([["rare"]]) == pytest.approx(7, abs=1e-3)


@pytest.mark.parametrize("blank", [{"x": np.nan}, {"site": "east"}])
def test_a_value_that_no_fitted_row_lacked_widens_the_bands(blank):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "site": rng.choice(list("abcdefgh"), 300)})
    y = frame.x + frame.site.map(ord) + 0.01 * rng.normal(size=300)
    model, rows = FeatureRidge(degree=1).fit(frame, y), frame.assign(**blank)
    (low, high), (mean, deviation) = model.predict_interval(rows), model.predict(rows, True)
    assert np.mean((low < y) & (y < high)) > 0.9
    assert_allclose(deviation, np.sqrt(np.mean((mean - y) ** 2)), rtol=0.1)
    assert_allclose(np.diag(model.predict(rows[:5], return_cov=True)[1]), deviation[:5] ** 2)
    assert_allclose(model.sample_y(rows[:5], 4000).std(axis=1), deviation[:5], rtol=0.1)


@pytest.mark.parametrize("model", ESTIMATORS[:5], ids=lambda model: type(model).__name__)
@pytest.mark.filterwarnings("error")
def test_a_fit_to_a_frame_is_traced_in_its_numbers(model):
    frame, y = FRAME[["load", "site"]][:60], Y[:60]
    model.fit(frame, y > 1.5 if is_classifier(model) else y)
    result = model.predict_proba if is_classifier(model) else model.predict
    traced = cv._trace.trace(lambda x: result([[x[0], "south"]]), 1, name="fit")
    expected = result(pd.DataFrame({"load": [0.3], "site": ["south"]}))
    assert_allclose(traced([0.3]), expected, rtol=1e-6)
    with pytest.raises(cv.InputError, match="column 'site' of X holds categories"):
        cv._trace.trace(lambda x: result([x]), 2, name="fit")


def test_later_chunks_may_not_bring_new_categories():
    model = FeatureRidge(degree=1).partial_fit(FRAME, Y).partial_fit(TEST, TRUTH)
    with pytest.raises(cv.InputError, match="column 'site' of X holds 'east'"):
        model.partial_fit(TEST.assign(site="east"), TRUTH)


def test_gradients_are_matched_by_name():
    x = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["a", "b"])
    slopes = pd.DataFrame({"b": np.full(9, -1.0), "a": np.full(9, 3.0)})
    model = FeatureRidge().fit(x, 3 * x.a - x.b, gradients=slopes)
    assert_allclose(model.predict_gradient(x), slopes[["a", "b"]], atol=1e-6)
    with pytest.raises(cv.InputError, match=r"gradients has the columns \['b', 'c'\]"):
        model.fit(x, x.a, gradients=slopes.rename(columns={"a": "c"}))


def test_codes_that_arrive_as_numbers_keep_their_levels():
    codes = pd.DataFrame({"department": ["01", "02", "10", "2A"] * 30})
    fit = KernelRidge().fit(codes, [1, 5, 9, 3] * 30)
    assert_allclose(fit.predict(pd.DataFrame({"department": [1, 2, 10]})), [1, 5, 9], atol=0.01)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "Asia/Kolkata"])
def test_an_exact_daily_cycle_is_learned_in_any_zone(zone):
    def cycle(frame):
        return np.sin(frame["time"].dt.hour * np.pi / 12)

    seen = pd.DataFrame({"time": pd.date_range("2022", periods=300, freq="7h", tz=zone)})
    fit, later = KernelRidge().fit(seen, cycle(seen)), seen[100:200] + pd.Timedelta("3h")
    # Every seven hours, the time of the week says as much as that of the day.
    assert np.std(fit.predict(later) - cycle(later)) < 0.05
    with pytest.raises(cv.InputError, match="zoned dates"):
        fit.predict(later["time"].dt.tz_localize(None if zone else "UTC").to_frame())


@pytest.mark.parametrize("model", [FeatureRidge(degree=1), cv.deep.NetworkRegressor()])
def test_rare_levels_are_shrunk_as_ridge_regression_on_indicators_shrinks_them(model):
    errors = np.zeros(2)
    for seed in range(4):
        rng, shares = np.random.default_rng(seed), 1 / np.arange(1, 61)
        level, z = rng.choice(60, 2150, p=shares / shares.sum()), rng.standard_normal(2150)
        truth = rng.normal(0, 0.5, 60)[level] + z
        y, frame = (
            truth + rng.standard_normal(2150),
            pd.DataFrame({"level": [f"town {k}" for k in level], "z": z}),
        )
        peer, indicators = RidgeCV(np.logspace(-3, 3, 20)), np.c_[np.eye(60)[level], z]
        for k, (fit, x) in enumerate([(model, frame), (peer, indicators)]):
            errors[k] += np.std(fit.fit(x[:150], y[:150]).predict(x[150:]) - truth[150:])
    assert errors[0] < 1.2 * errors[1]
