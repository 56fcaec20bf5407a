import ctypes
import pickle
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covalue as cv


def scalar(drift, **settings):
    settings.setdefault("region", cv.hjb.Box(-1, 1))
    return cv.hjb.Problem(
        lambda x, u: drift * x + u, lambda x, u: (x @ x + u @ u) / 2, controls=1, **settings
    )


@pytest.fixture(scope="module")
def problem():
    """Cubic cells, with the cost that makes sum(x**2 + x**4 / 4) the value."""

    def cost(x, u):
        slope = 2 * x + x**3
        return slope @ (slope / 2 - np.sin(np.roll(x, 1))) + u @ u / 2

    return cv.hjb.Problem(
        lambda x, u: np.sin(np.roll(x, 1)) + u * 1.0,
        cost,
        controls=3,
        region=cv.hjb.Box([-1] * 3, 1),
    )


@pytest.fixture(scope="module")
def law(problem):
    return cv.hjb.solve(problem)


STATES = np.random.default_rng(0).uniform(-1, 1, (300, 3))


def test_the_law_is_the_closed_form(law):
    slopes = 2 * STATES + STATES**3
    assert_allclose(law.control(STATES), -slopes, atol=0.05)
    assert_allclose(law.gradient(STATES), slopes, atol=0.05)
    assert_allclose(law.value(STATES), (STATES**2 + STATES**4 / 4).sum(1), rtol=0.01)


def test_the_report_says_how_it_did(law):
    report = law.report
    assert (report.method, report.states, report.law.stabilized) == ("network", 256, 256)
    assert report.cost_ratio < 1 and report.gap.median <= report.gap.p99 < 1e-3
    assert report.lost_states.shape == (0, 3) and not report.warnings
    assert 0 < report.value_error < 0.01
    assert "256 stabilised" in repr(law)


def test_one_state_or_rows_in_any_form(law):
    whole = np.array([[1, 0, -1], [0, 1, 1]])
    expected = law.control(whole.astype(float))
    strided = np.repeat(whole, 2, axis=1)[:, ::2]
    for rows in (whole, whole.tolist(), whole.astype(np.float32), strided, pd.DataFrame(whole)):
        assert_array_equal(law.control(rows), expected)
    assert_allclose(law.control([1, 0, -1]), expected[0], atol=1e-12)
    assert isinstance(law.value(whole[0]), float) and law.value(whole).shape == (2,)
    assert law.control(np.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("bad", [{"effort": 0}, {"seed": -1}, {"method": "best"}])
def test_bad_settings_are_refused(problem, bad):
    with pytest.raises(cv.InputError, match=next(iter(bad))):
        cv.hjb.solve(problem, **bad)


def test_simulation_costs_what_the_value_says(problem, law):
    paths = law.simulate(problem, STATES[:70], horizon=12, steps=30)
    assert paths.states.shape == paths.controls.shape == (70, 31, 3)
    assert_allclose(paths.cost, law.value(STATES[:70]), rtol=0.01)
    one = law.simulate(problem, STATES[0], horizon=12, steps=30)
    assert_allclose(one.states, paths.states[0], atol=1e-9)
    assert_allclose(one.controls, law.control(one.states), atol=1e-9)


def test_saving_and_pickling_keep_the_law(law, tmp_path):
    law.save(tmp_path / "law")
    for copy in (cv.hjb.Law.load(tmp_path / "law"), pickle.loads(pickle.dumps(law))):
        assert_array_equal(copy.control(STATES), law.control(STATES))
        assert copy.report.gap == law.report.gap
    (tmp_path / "law").write_bytes(law.to_bytes()[:-9])
    with pytest.raises(cv.InputError, match="damaged"):
        cv.hjb.Law.load(tmp_path / "law")
    with pytest.raises(cv.FileError, match="missing"):
        cv.hjb.Law.load(tmp_path / "missing")


def test_the_exported_function_agrees(law, tmp_path):
    (tmp_path / "law.c").write_text(law.to_c("steer"))
    command = ["cc", "-std=c99", "-shared", "-fPIC", "law.c", "-o", "law.so", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    steer, control = ctypes.CDLL(str(tmp_path / "law.so")).steer, np.empty(3)
    for x in 3 * STATES[:20]:
        assert steer(x.ctypes, control.ctypes) == 0
        assert_allclose(control, law.control(x), atol=1e-10)
    with pytest.raises(cv.InputError, match="identifier"):
        law.to_c("no spaces")


def test_lost_states_cannot_be_missed():
    with pytest.warns(cv.hjb.LawWarning, match="loses"):
        law = cv.hjb.solve(scalar(1, control_bounds=(-0.5, 0.5)))
    assert len(law.report.lost_states) == law.report.law.lost > 100
    assert (abs(law.report.lost_states) > 0.49).all()
    with pytest.raises(cv.ConvergenceError, match="256 of 256") as caught:
        cv.hjb.solve(scalar(1, control_bounds=(-0.5, 0.5), region=cv.hjb.Box(1, 2)))
    assert isinstance(caught.value.last, cv.hjb.Law)


def test_the_methods_for_noise_find_the_gaussian_closed_form():
    problem, gain = scalar(0.5, discount_rate=1, noise=0.5), 1.0
    field = cv.hjb.solve_value_gradient(problem, points=32, start="zero")
    assert_allclose(field.control([[0.5], [-1]]), [[-0.5 * gain], [gain]], rtol=0.01)
    assert_allclose(field.value([1]), gain / 2 * (1 + 0.25), rtol=0.01)
    found = cv.hjb.solve_parametric(problem, lambda x, k: -k @ x, [[2.0]])
    assert_allclose(found.theta, [[gain]], rtol=0.05)
    varying = cv.hjb.solve_parametric(
        problem, lambda x, k: k - x, 0.3, schedule="varying", steps=40, horizon=4
    )
    assert varying.theta.shape == varying.times.shape == (40,)
    assert abs(varying.theta[:10]).max() < 0.1


def test_running_out_of_iterations_keeps_the_last():
    problem = scalar(0.5, discount_rate=1, noise=0.5)
    with pytest.raises(cv.ConvergenceError) as caught:
        cv.hjb.solve_value_gradient(problem, start="zero", max_iterations=2)
    assert len(caught.value.last.changes) == 2
    with pytest.raises(cv.ConvergenceError) as caught:
        cv.hjb.solve_parametric(problem, lambda x, k: -k * x, [3.0], max_iterations=1)
    assert caught.value.last.theta[0] < 3
