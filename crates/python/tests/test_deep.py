"""Networks, objectives and training from Python."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import covalue as cv
from covalue.deep import Dense, Equation, Flow, Network, Objective, Resize, ResNet, train


def resnet_case(width=3, layers=4, samples=13):
    rng = np.random.default_rng(0)
    weights, biases = rng.normal(size=(layers, width, width)), rng.normal(size=(layers, width))
    return weights, biases, *rng.normal(size=(2, samples, width))


def numpy_loss(weights, biases, x, y, scheme):
    h = 2.0 / len(weights)
    for w, b in zip(weights, biases, strict=True):
        k1 = np.tanh(x @ w.T + b)
        if scheme == "euler":
            x = x + h * k1
        elif scheme == "heun":
            x = x + h / 2 * (k1 + np.tanh((x + h * k1) @ w.T + b))
        else:
            k2 = np.tanh((x + h / 2 * k1) @ w.T + b)
            k3 = np.tanh((x + h / 2 * k2) @ w.T + b)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + np.tanh((x + h * k3) @ w.T + b))
    return np.mean((x - y) ** 2)


@pytest.mark.parametrize("scheme", ["euler", "heun", "rk4"])
@pytest.mark.parametrize("width", [1, 3])
def test_the_gradient_equals_a_complex_step_through_numpy(scheme, width):
    weights, biases, x, y = resnet_case(width)
    loss, *slopes = ResNet(weights, biases, 2.0, scheme).loss_and_gradient(x, y)
    assert_allclose(loss, numpy_loss(weights, biases, x, y, scheme), rtol=1e-14)
    for which, slope in enumerate(slopes):
        for place in np.ndindex(slope.shape):
            nudged = [weights.astype(complex), biases.astype(complex)]
            nudged[which][place] += 1e-30j
            assert_allclose(slope[place], numpy_loss(*nudged, x, y, scheme).imag * 1e30, atol=1e-13)


def test_data_as_users_hold_it_gives_the_same_gradient():
    weights, biases, x, y = resnet_case()
    x, net = np.round(5 * x), ResNet(weights, biases)
    expected = net.value_and_gradient(x, y)[1]
    forms = x.tolist(), x.astype(int), x.astype("f4"), np.asfortranarray(x), x.repeat(2, 1)[:, ::2]
    for form in forms:
        assert_array_equal(net.value_and_gradient(form, y)[1], expected)
    assert_array_equal(ResNet(np.asfortranarray(weights), biases.tolist()).weights, weights)
    single = ResNet(weights, biases, dtype=np.float32).value_and_gradient(x, y)[1]
    assert 0 < abs(single - expected).max() < 1e-4


def test_an_equation_recovers_its_constants_from_scipys_solutions():
    def field(x, theta, t):
        return [x[1], -theta[0] * np.sin(x[0]) - theta[1] * x[1] + np.cos(t)]

    starts = np.random.default_rng(0).uniform(-1, 1, (10, 2))
    solutions = (
        solve_ivp(lambda t, x: field(x, [9.81, 0.3], t), (0, 0.5), x, rtol=1e-10, atol=1e-10)
        for x in starts
    )
    angles = [solution.y[0, -1] for solution in solutions]
    fit = train([Equation(field, [5, 1], horizon=0.5, layers=40), Resize(1)], starts, angles)
    assert_allclose(fit.network.parameters, [9.81, 0.3], rtol=1e-5)
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(copy.network.predict(starts), fit.network.predict(starts))
    with pytest.raises(cv.NoSolutionError):
        fit.network.lipschitz_bound()


@pytest.mark.parametrize("method", ["lbfgs", "extended_msa", "shooting"])
def test_methods_meet_the_maximum_principle(method):
    x = np.linspace(-1, 1, 7)
    objective = Objective(weight_decay=0.1, running_cost=lambda x, y, t: t * (x[0] - y[0]) ** 2)
    fit = train([Flow(4)], x, 2 * x + 0.3, objective, method=method, tol=1e-12)
    found = fit.network.inspect(x, 2 * x + 0.3, objective)
    assert found.residual < 1e-5
    assert_allclose(found.objective, fit.history.objective[-1])
    assert len(found.states) == len(found.costates) == len(found.hamiltonians) + 1 == 5
    assert_array_equal(fit.network.states(x)[-1], fit.network.predict(x))


def test_the_basic_method_follows_its_closed_form_and_reports_divergence():
    start = Network(1, [Equation(lambda x, theta, t: theta, [0.0], layers=2, shared=False)])
    objective = Objective(weight_decay=0.5)
    assert_allclose(start.successive_approximation([0], [1], objective).parameters, 2)
    with pytest.raises(cv.ConvergenceError, match="diverged") as caught:
        train(start, [0], [1], objective, method="msa")
    assert caught.value.last.stop == "diverged"
    assert_array_equal(caught.value.last.network.parameters, 0)


def test_split_and_scalings_rebuild_the_prediction():
    rng = np.random.default_rng(0)
    x, y = 100 + rng.normal(size=(30, 2)), 1e3 * rng.normal(size=30)
    net = train([Dense(3, "relu"), Flow(2, shared=True), Dense(1)], x, y, iterations=5).network
    lift, flow, read_out = net.split()
    z = (x - net.input_scaling[0]) / net.input_scaling[1]
    z = np.maximum(z @ lift["weight"].T + lift["bias"], 0)
    for _ in range(2):
        z = z + np.tanh(z @ flow["weight"][0].T + flow["bias"][0]) / 2
    z = z @ read_out["weight"].T + read_out["bias"]
    assert_allclose(net.predict(x), net.output_scaling[0] + net.output_scaling[1] * z, atol=1e-9)
    assert len(net.refine(3).states(x)) == 9


def test_saving(tmp_path):
    net, x = Network(2, [Dense(3), Flow(2, "softplus"), Dense(2)], seed=1), [[0.1, 0.2]]
    net.save(tmp_path / "net")
    assert_array_equal(Network.load(tmp_path / "net").probabilities(x), net.probabilities(x))
    (tmp_path / "cut").write_bytes((tmp_path / "net").read_bytes()[:-1])
    with pytest.raises(cv.Error, match="damaged"):
        Network.load(tmp_path / "cut")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ResNet(np.ones((2, 3, 2)), np.ones((2, 3))), "weights has shape"),
        (lambda: ResNet(np.ones((2, 3, 3)), np.ones((1, 3))), "biases has shape"),
        (lambda: ResNet([[[np.nan]]], [[0]]), r"weights holds NaN at \[0, 0, 0\]"),
        (lambda: ResNet([[[1]]], [[0]], scheme="rk5"), "scheme"),
        (lambda: ResNet([[[1]]], [[0]], horizon=-1), "horizon"),
        (lambda: ResNet([[[1]]], [[0]], dtype="int32"), "dtype"),
        (lambda: ResNet([[[1]]], [[0]]).loss_and_gradient([[1, 2]], [[1]]), "row of x"),
        (lambda: ResNet([[[1]]], [[0]]).loss_and_gradient([1, 2], [1, np.inf]), "y holds inf"),
        (lambda: Network(2, [Dense(2.5)]), "width"),
        (lambda: Network(2, ["dense"]), "a stage"),
        (lambda: Network(2, [Dense(10**6), Dense(10**6)]), "memory"),
        (lambda: Network(2, [Equation(lambda x, p, t: [x[0]], [1])]), "field"),
        (lambda: train([Dense(2)], [1, 2], [0, 2], Objective("cross_entropy")), "classes"),
        (lambda: train([Dense(1)], [1, 2], [0, 2], Objective(state_cost=1)), "flows"),
        (lambda: train([Dense(1)], [1, 2], [0, 2], method="newton"), "method"),
        (lambda: train([Dense(1)], [], []), "x is empty"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(cv.InputError, match=words):
        call()


def test_an_observer_can_stop_training():
    def stop(now):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), cv.progress(stop):
        train([Dense(1)], [1, 2], [0, 2], method="adam", iterations=10**12)


def test_only_the_estimators_need_scikit_learn():
    code = "import sys, covalue; covalue.deep.ResNet; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_weights_give_weighted_least_squares():
    rng = np.random.default_rng(3)
    x, y, weights = rng.normal(size=(40, 2)), rng.normal(size=40), rng.integers(0, 9, 40)
    design, root = np.c_[x, np.ones(40)], np.sqrt(weights)
    best = design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
    net = train([Dense(1)], x, y, Objective(weight_decay=0), weights=weights).network
    assert_allclose(net.predict(x)[:, 0], best, atol=1e-6)
    error = np.average((best - y) ** 2, weights=weights)
    assert_allclose(net.value(x, y, weights=weights) * net.output_scaling[1] ** 2, error)
    with pytest.raises(cv.InputError, match="weights"):
        train([Dense(1)], x, y, weights=-weights)


def test_a_stiff_equation_gets_the_steps_that_it_needs():
    def relax(x, theta, t):
        return [theta[0] * (t - x[0]), theta[1] * x[0]]

    x = np.random.default_rng(3).normal(size=(8, 2))
    lag = 1 / 500
    y = np.c_[np.full(8, 1 - lag), x[:, 1] + 2 * (0.5 - lag + lag * (x[:, 0] + lag))]
    fit = train([Equation(relax, guess=[200, 1])], x, y)
    assert_allclose(fit.network.parameters, [500, 2], rtol=1e-4)


@pytest.mark.parametrize("origin", [0, 300, -1e5])
def test_a_far_origin_hides_no_error_of_the_steps(origin):
    def swing(x, theta, t):
        return [x[1] - origin, theta[0] * (origin - x[0])]

    coarse, start = Network(2, [Equation(swing, [1.0], horizon=30)]), [origin + 0.1, origin]
    with pytest.raises(cv.ConvergenceError, match="80 layers"):
        coarse.predict(start)
    assert_allclose(coarse.refine(4).predict(start)[0, 0] - origin, 0.1 * np.cos(30), atol=1e-3)


def test_plain_descent_and_the_nearest_label():
    x, y = np.linspace(-1, 1, 8), np.repeat([5.0, 2.0], 4)
    line = Network(1, [Dense(1)])
    expected = line.parameters - 0.1 * line.value_and_gradient(x, y)[1]
    assert_allclose(line.descend(x, y, rate=0.1).parameters, expected)
    fitted = line.descend(x, y, rate=0.02, steps=2000, stochastic=True)
    assert_array_equal(fitted.classify(x, [5, 2]), y)
    assert [state.shape for state in fitted.states(np.empty((0, 1)))] == [(0, 1), (0, 1)]
