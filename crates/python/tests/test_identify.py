"""`identify` on records that SciPy's integrators made, in the units that their fields use."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint
from scipy.optimize import approx_fprime, least_squares

import covalue as cv
from covalue.deep import Dense, Network, identify


def solved(dynamics, p, x0, times, inputs=None):
    options = {"rtol": 1e-11, "atol": 1e-18, "mxstep": 100_000}
    if inputs is None:
        return odeint(lambda x, _: dynamics(x, (), p), x0, times, **options)
    path = [np.array(x0, float)]
    for span, u in zip(np.diff(times), inputs[:-1], strict=True):
        rates = lambda x, _, u=u: dynamics(x, np.atleast_1d(u), p)  # noqa: E731
        path.append(odeint(rates, path[-1], [0, span], **options | {"atol": 1e-12})[-1])
    return np.array(path)


def pendulum(x, u, p):
    return [x[1], -p[0] * np.sin(x[0]) - p[1] * x[1]]


def motor(x, u, p):
    """Amperes and radians a second. The winding is a thousand times as quick as the rotor."""
    return [(u[0] - p[0] * x[0] - p[1] * x[1]) / 1e-4, (p[1] * x[0] - p[2] * x[1]) / p[3]]


def reactor(x, u, p):
    """Moles a litre, and kelvin."""
    rate = p[0] * np.exp(-p[1] * (1 / x[1] - 1 / 350)) * x[0]
    return [1 - x[0] - rate, 350 - x[1] + p[2] * rate + p[3] * (u[0] - x[1])]


def epidemic(x, u, p):
    return [-p[0] * x[0] * x[1], (p[0] * x[0] - p[1]) * x[1]]


def dose(x, u, p):
    """Milligrams in the gut, the blood and the tissue."""
    exchange = p[2] * x[1] - p[3] * x[2]
    return [-p[0] * x[0], p[0] * x[0] - p[1] * x[1] - exchange, exchange]


def neuron(x, u, p):
    return [p[2] * (x[0] - x[0] ** 3 / 3 + x[1]), -(x[0] - p[0] + p[1] * x[1]) / p[2]]


def hares(x, u, p):
    return [x[0] * (p[0] - p[1] * x[1]), x[1] * (p[2] * x[0] - p[3])]


def rossler(x, u, p):
    return [-x[1] - x[2], x[0] + p[0] * x[1], p[1] + x[2] * (x[0] - p[2])]


def lorenz(x, u, p):
    return [p[0] * (x[1] - x[0]), x[0] * (p[1] - x[2]) - x[1], x[0] * x[1] - p[2] * x[2]]


def circuit(x, u, p):
    """Volts and amperes, over microseconds."""
    return [x[1] / p[0], (-x[0] - p[1] * x[1]) / 1e-3]


def room(x, u, p):
    """Kelvin in the air and in the wall, under a heater's watts."""
    through = p[0] * (x[0] - x[1])
    return [(u[0] - through) / p[1], (through - p[2] * (x[1] - 278)) / p[3]]


def enzyme(x, u, p):
    """Substrate, complex and product, in moles a litre."""
    bound = p[0] * x[0] * (1e-8 - x[1]) - 100 * x[1]
    return [-bound, bound - p[1] * x[1], p[1] * x[1]]


def relaxation(x, u, p):
    return [x[1], p[0] * (1 - x[0] ** 2) * x[1] - p[1] * x[0]]


def belousov(x, u, p):
    """The Oregonator. Its first state is hidden, and spikes."""
    return [(x[0] * (1 - x[0]) - p[1] * x[1] * (x[0] - 0.01) / (x[0] + 0.01)) / p[0], x[0] - x[1]]


def draining(x, u, p):
    return [p[0] * u[0] - p[1] * np.sqrt(x[0])]


def shaken(x, u, p):
    """Duffing's two wells, with a clock for the forcing."""
    return [x[1], p[0] * x[0] - p[1] * x[0] ** 3 - p[2] * x[1] + 0.5 * np.cos(1.2 * x[2]), 1]


def steps(count, hold, low, high):
    return np.repeat(np.random.default_rng(5).uniform(low, high, count // hold), hold)


def readings(clean, noise, seed):
    """A tenth of them are missing."""
    rng = np.random.default_rng(seed)
    observed = clean + np.multiply(noise, rng.standard_normal(clean.shape))
    return np.where(rng.random(clean.shape) < 0.1, np.nan, observed)


def record(dynamics, truth, guess, x0, start, times, observe, noise, inputs=None, seed=0):
    """With no `start`, the first state is known."""
    clean = np.transpose(observe(solved(dynamics, truth, x0, times, inputs).T, truth))
    options = {"x0": start or x0, "fit_x0": bool(start), "inputs": inputs, "observe": observe}
    return identify(dynamics, guess, times, readings(clean, noise, seed), **options)


def cramer_rao(dynamics, p, x0, times, noise):
    """The least standard errors of any unbiased fit to a record of the first state."""
    kept = ~np.isnan(readings(times, noise, seed=0))

    def output(z):
        return solved(dynamics, z[: len(p)], z[len(p) :], times)[kept, 0]

    slopes = approx_fprime(np.r_[p, x0], output, 1e-6) / noise
    return np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))[: len(p)]


def seen(*states):
    return lambda x, p: [x[i] for i in states]


def logarithm(state):
    return lambda x, p: [np.log(x[state] + 1e-3)]


UNEVEN = np.r_[0, np.sort(np.random.default_rng(1).uniform(0, 40, 399))]
HOURS = np.array([0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 36, 48])

# fmt: off
RECORDS = {
    "pendulum": (pendulum, [9.81, 0.1], [3, 1], [2, 0], [1, 1], 1.7e9 + UNEVEN, seen(0), 0.05),
    "motor": (motor, [1.2, 0.05, 2e-5, 3e-4], [3, 0.02, 0, 1e-3], [0, 0], None,
              np.arange(300) / 100, seen(0, 1), [0.02, 1], steps(300, 20, 0, 12)),
    "reactor": (reactor, [1, 8750, 209, 2.09], [0.5, 6000, 100, 1], [0.9, 324], [0.8, 320],
                np.arange(300) / 10, seen(0, 1), [2e-3, 0.2], steps(300, 20, 292, 302)),
    "epidemic": (epidemic, [4e-8, 0.12], [1e-8, 0.3], [1e7, 20], None, np.arange(120.0),
                 logarithm(1), 0.1),
    "dose": (dose, [1.8, 0.25, 0.4, 0.15], [1, 0.1, 0.2, 0.1], [500, 0, 0], None, HOURS,
             logarithm(1), 0.03),
    "neuron": (neuron, [0.2, 0.2, 3], [0.5, 0.5, 1.5], [-1, 1], [-1, 0.5], UNEVEN, seen(0), 0.2),
    "hares": (hares, [0.55, 0.028, 0.024, 0.8], [1, 0.05, 0.05, 0.4], [30, 4], [25, 6],
              np.arange(40.0), seen(0, 1), 2),
    "rossler": (rossler, [0.2, 0.2, 5.7], [0.1, 0.4, 3], [1, 5, 0.1], [0, 4, 0.5],
                np.arange(2000) / 10, seen(0, 1), 0.2),
    "lorenz": (lorenz, [10, 28, 8 / 3], [15, 14, 4], [-8, 7, 27], [-7, 0, 20],
               np.arange(3000) / 50, seen(0), 0.5),
    "circuit": (circuit, [4.7e-9, 20], [1e-8, 100], [5, 0], [4, 0], np.arange(500) * 4e-7,
                seen(0), 0.05),
    "room": (room, [150, 4e5, 60, 8e6], [50, 1e6, 100, 2e6], [293, 288], [293, 293],
             np.arange(400) * 900.0, seen(0), 0.05, steps(400, 16, 0, 1500)),
    "enzyme": (enzyme, [2e6, 30], [5e5, 100], [1e-4, 0, 0], None, np.arange(60) * 20.0,
               seen(2), 3e-7),
    "relaxation": (relaxation, [20, 1], [10, 2], [2, 0], [1.8, 0], np.arange(600) / 5,
                   seen(0), 0.05),
    "belousov": (belousov, [0.04, 1], [0.08, 1.5], [0.2, 0.2], [0.3, 0.3], np.arange(200) / 10,
                 seen(1), 0.005),
    "shaken": (shaken, [1, 1, 0.3], [0.5, 2, 0.1], [1, 0, 0], None, np.arange(500) / 5,
               seen(0), 0.05),
    "draining": (draining, [2e-3, 0.01], [1e-2, 3e-3], [0], None, np.arange(200) * 10.0,
                 seen(0), 0.01, steps(200, 20, 1, 5)),
}
# fmt: on


@pytest.mark.parametrize("name", RECORDS)
def test_constants_lie_within_their_standard_errors(name):
    fit, truth = record(*RECORDS[name]), RECORDS[name][1]
    assert np.all(abs(fit.parameters - truth) < 4 * fit.standard_errors)
    if name == "neuron":  # no honest error is within a fifth of its second constant
        assert cramer_rao(neuron, truth, [-1, 1], UNEVEN, 0.2)[1] > 0.2 * truth[1]
        least = cramer_rao(neuron, fit.parameters, fit.x0, UNEVEN, fit.noise)
        assert_allclose(fit.standard_errors, least, rtol=0.01)
    else:
        assert np.all(fit.standard_errors < 0.2 * np.abs(truth))
    assert_allclose(fit.noise, RECORDS[name][7], rtol=0.5)


TIMES = np.arange(200) / 20
SWING = solved(pendulum, [9.81, 0.3], [1, 0], TIMES)
NOISY = SWING + [0.05, 0.2] * np.random.default_rng(0).standard_normal(SWING.shape)


def test_the_fit_and_its_errors_are_those_of_scipys_least_squares():
    fit = identify(pendulum, [8, 1], TIMES, NOISY, x0=[1, 0], weights=[16, 1])

    def misses(z):
        return ((solved(pendulum, z[:2], z[2:], TIMES) - NOISY) * [4, 1]).ravel()

    peer = least_squares(misses, [9.8, 0.3, 1, 0.1], diff_step=1e-5)
    errors = np.sqrt(np.diag(np.linalg.inv(peer.jac.T @ peer.jac)) * 2 * peer.cost / 396)
    assert np.all(abs(np.r_[fit.parameters, fit.x0] - peer.x) < 0.05 * errors)
    assert_allclose(fit.standard_errors, errors[:2], rtol=0.01)
    assert_allclose(fit.simulate(TIMES), solved(pendulum, fit.parameters, fit.x0, TIMES), atol=1e-7)
    assert_allclose(fit.states, fit.simulate(TIMES), atol=1e-3)


def test_runs_share_constants_and_have_their_own_starts():
    starts = np.array([[1.0, 0], [-2, 1], [0.3, 3]])
    times = [TIMES[:count] for count in (40, 7, 90)]
    angles = [solved(pendulum, [9.81, 0.3], *run)[:, 0] for run in zip(starts, times, strict=True)]
    fit = identify(pendulum, [5, 1], times, angles, x0=[0, 0], observe=seen(0))
    assert_allclose(fit.parameters, [9.81, 0.3], rtol=1e-5)
    assert_allclose(fit.x0, starts, atol=1e-5)


def test_constants_that_act_only_together_are_named():
    def bob(x, u, p):
        return pendulum(x, u, [p["g"] / p["length"], p["friction"]])

    guess = {"g": 9, "length": 1.3, "friction": 1, "unused": 2}
    fit = identify(bob, guess, TIMES, NOISY, x0=[1, 0])
    assert fit.undetermined == ("g", "length", "unused")
    assert_array_equal(np.isfinite(fit.standard_errors), [False, False, True, False])
    pinned = identify(bob, guess, TIMES, NOISY, x0=[1, 0], bounds={"g": (9, 9)})
    assert list(pinned.constants) == list(guess) and pinned.constants["g"] == 9
    assert pinned.undetermined == ("unused",)
    assert_allclose(9 / pinned.parameters[1], 9.81, rtol=0.01)


def test_the_size_of_a_hidden_state_is_not_determined():
    def scaled(x, u, p):
        return [p[0] * x[1], -p[1] * np.sin(x[0]) - p[2] * x[1]]

    fit = identify(scaled, [2, 4, 1], TIMES, NOISY[:, 0], x0=[1, 0], observe=seen(0))
    assert fit.undetermined == ("p[0]", "p[1]")


def test_tables_and_masks_are_read_as_arrays():
    holes = NOISY.copy()
    holes[::3, 1] = np.nan
    fits = [
        identify(pendulum, [8, 1], pd.Series(TIMES), table, x0=[1, 0])
        for table in (holes, np.ma.masked_invalid(holes), pd.DataFrame(holes).astype("Float64"))
    ]
    for fit in [*fits, pickle.loads(pickle.dumps(fits[0]))]:
        assert_array_equal(fit.simulate(TIMES), fits[0].simulate(TIMES))


def test_a_model_that_cannot_explain_the_record_is_an_error():
    with pytest.raises(cv.ConvergenceError, match="explain") as caught:
        identify(lambda x, u, p: -p * x, [1], TIMES, NOISY[:, 0], x0=[1])
    assert caught.value.last.unexplained[0] > 0.5
    with pytest.raises(cv.NoSolutionError, match="time 0"):
        identify(lambda x, u, p: np.log(p) * x, [-1], TIMES, NOISY[:, 0], x0=[1])
    with pytest.raises(cv.InputError, match=r"times\[1\]"):
        identify(pendulum, [8, 1], TIMES[::-1], NOISY, x0=[1, 0])


def test_a_grey_box_learns_a_missing_force():
    def true(x, u, p):
        return [x[1], u[0] - p[0] * x[0] - 0.5 * np.tanh(3 * x[1]) - 0.1 * x[1] ** 3]

    def grey(x, u, p, net):
        return [x[1], u[0] - p[0] * x[0] - net(x[1])[0]]

    times, pushes = np.arange(600) / 10, steps(600, 10, -3, 3)
    position = solved(true, [4], [0, 0], times, pushes)[:, 0]
    position += 0.01 * np.random.default_rng(0).standard_normal(600)
    network = Network(1, [Dense(8, "tanh"), Dense(8, "tanh"), Dense(1)])
    options = {"x0": [0, 0], "inputs": pushes, "observe": seen(0), "network": network}
    fit = identify(grey, [2], times, position, **options)
    assert abs(fit.parameters[0] - 4) < 4 * fit.standard_errors[0] < 0.05
    fresh = solved(true, [4], fit.x0, times[:200], -pushes[::-3])
    assert_allclose(fit.simulate(times[:200], inputs=-pushes[::-3]), fresh, atol=0.05)


def test_fitted_models_are_called_on_symbols():
    x = np.random.default_rng(0).uniform(-1, 1, (40, 2)) * [1, 100]
    y = np.sin(x[:, 0]) + x[:, 1]
    fit = identify(pendulum, [8, 1], TIMES, NOISY, x0=[1, 0])
    flow = [Dense(2, "relu"), cv.deep.Equation(lambda x, p, t: p * t - x, [2]), cv.deep.Flow(2)]
    regressor = cv.deep.ResNetRegressor(epochs=5).fit(x, y)
    classifier = cv.deep.NetworkClassifier(epochs=5).fit(x, y > 0)
    for model in (
        Network(2, flow).predict,
        lambda z: regressor.predict([z]),
        lambda z: classifier.predict_proba(z[None]),
        fit.dynamics,
    ):
        traced = cv._trace.trace(model, 2, name="model")
        assert_allclose(traced(x[0]), model(x[0]), rtol=1e-12)


@pytest.mark.parametrize("every", [1, 4, 6])
def test_a_dose_between_readings_is_not_stepped_over(every):
    def drug(x, u, p):
        return [np.where((x[1] > 9.3) & (x[1] < 10.3), p[1], 0) - p[0] * x[0], 1]

    hours = np.arange(0, 49, every)
    dosed = np.exp(0.1 * (np.clip(hours, 9.3, 10.3) - hours)) - np.exp(0.1 * (9.3 - hours))
    level = 20 * np.exp(-0.1 * hours) + 1000 * dosed * (hours > 9.3)
    fit = identify(drug, [0.2, 60], hours, level, x0=[20, 0], observe=lambda x, p: x[0])
    assert_allclose(fit.parameters, [0.1, 100], rtol=1e-3)
    assert_allclose(fit.simulate([0, 48], [20, 0])[-1, 0], level[-1], rtol=1e-3)


def test_a_pattern_that_each_short_run_repeats_is_unexplained():
    times, rng = np.arange(5.0), np.random.default_rng(0)
    runs = [1 / (1 + 9 * np.exp(-2 * times)) + 0.01 * rng.normal(size=5) for _ in range(20)]
    assert identify(lambda x, u, p: p[0] * x, [0.1], [times] * 20, runs, x0=[0.1]).unexplained > 0.1


HOURS = np.datetime64("2020-01-01T00:00") + np.arange(30) * np.timedelta64(30, "m")


@pytest.mark.parametrize(
    "times",
    [HOURS, HOURS - HOURS[0], HOURS.tolist(), pd.Series(HOURS), pd.DatetimeIndex(HOURS, tz="UTC")],
)
def test_dates_are_refused_with_a_remedy_that_works(times):
    def fit(times):
        decay = np.exp(-0.1 * np.arange(30))
        return cv.deep.identify(lambda x, u, p: -p * x, [1.0], times, decay, x0=[1.0])

    with pytest.raises(cv.InputError, match=r"times .* dates or durations") as caught:
        fit(times)
    remedy = str(caught.value).rpartition("give ")[2]
    assert np.allclose(fit(eval(remedy, {"np": np, "t": np.asarray(times)})).parameters, 0.2)
