import numpy as np

from covalue import deep
from covalue.deep import Dense, Equation, Flow, Network, Objective, Resize, ResNet, train

from . import Call, closed

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(6, 2)), RNG.uniform(1, 2, 6)
Y, CLASSES = np.sin(X[:, :1]), np.array([0, 1, 0, 1, 1, 0])


def pendulum(x, theta, t):
    return [x[1], -theta[0] * np.sin(x[0]) - theta[1] * x[1]]


def tracking(x, y, t):
    return (x[0] - y[0]) ** 2


STAGES = [Dense(2), Flow(2), Dense(1)]
NET = Network(2, STAGES)
EACH_STAGE = [
    Call(Dense, 3, "tanh"),
    Call(Flow, 2),
    Call(Resize, 2),
    Call(Equation, pendulum, np.array([2.0, 0.1]), layers=2),
]
OBJECTIVE = Call(Objective, weight_decay=0.1, smoothness=0.1, running_cost=tracking)
SWUNG = Network(2, [Equation(pendulum, [2.0, 0.1], horizon=0.1)]).predict(X)
CLASSIFIER = deep.NetworkClassifier(2, epochs=2).fit(X, CLASSES)


TIMES, PUSH = np.arange(12) / 4, np.ones(12)
RISE = 1 - np.exp(-TIMES) + 0.01 * RNG.normal(size=12)


def lag(x, u, p):
    return p[0] * (u - x)


def sensor(x, p):
    return x[0]


def grey(x, theta, t, net):
    return net(x) - theta[0] * x


def grey_lag(x, u, p, net):
    return net(x) - p[0] * x


LAG = deep.identify(lag, [2.0], TIMES, RISE, x0=[0.0], inputs=PUSH, observe=sensor)
RECORD = {"x0": np.zeros(1), "inputs": PUSH, "observe": sensor, "weights": PUSH}


def saved(model):
    return Call(lambda: model.save("saved") or "saved")


def fitted(fit):
    return fit.network.parameters, fit.history


CALLS = [
    Call(Network, 2, EACH_STAGE).then("predict", X),
    Call(Network, 2, STAGES, NET.parameters).then("refine").then("states", X),
    Call(NET.with_parameters, NET.parameters).then("lipschitz_bound"),
    Call(NET.split, NET.parameters),
    Call(NET.probabilities, X),
    Call(NET.classify, X, np.array([-1.0, 1.0])),
    Call(NET.value, X, Y, weights=WEIGHTS),
    Call(NET.value_and_gradient, X, Y, OBJECTIVE, weights=WEIGHTS),
    Call(NET.inspect, X, Y, OBJECTIVE, weights=WEIGHTS),
    Call(NET.successive_approximation, X, Y, OBJECTIVE, rho=1.0).then("predict", X),
    Call(NET.descend, X, Y, rate=0.1, steps=3, stochastic=True).then("predict", X),
    Call(NET.save, "network"),
    Call(Network.load, saved(NET)).then("predict", X),
    Call(ResNet, RNG.normal(size=(3, 2, 2)), np.ones((3, 2))).then("loss_and_gradient", X, X[::-1]),
    Call(train, STAGES, X, Y, weights=WEIGHTS, tol=0.1).then(fitted),
    Call(train, NET, X, Y, iterations=2, batch_size=4, learning_rate=0.1).then(fitted),
    Call(train, STAGES, X, Y, method="extended_msa", iterations=2).then(fitted),
    Call(train, STAGES, X, Y, method="shooting", iterations=1).then(fitted),
    Call(train, [Equation(pendulum, [1, 1], horizon=0.1, layers=4)], X, SWUNG).then(fitted),
    Call(train, [Dense(2)], X, CLASSES, Objective("cross_entropy")).then(fitted),
    Call(Network, 2, [Call(Equation, grey, [1.0], network=NET)]).then("predict", X),
    Call(deep.identify, lag, np.array([2.0]), TIMES, RISE, bounds=(0.0, 9.0), **RECORD).then(
        lambda fit: (fit.parameters, fit.states)
    ),
    Call(LAG.simulate, TIMES, np.zeros(1), inputs=PUSH, parameters=np.ones(1)),
    Call(LAG.dynamics, np.ones(1), np.ones(1), parameters=np.ones(1)),
    Call(LAG.plot, TIMES, RISE).then(closed),
    Call(CLASSIFIER.plot, X, CLASSES).then(closed),
    Call(deep.NetworkRegressor(2, epochs=2).fit(X, Y).plot, X, Y).then(closed),
    Call(LAG.observe, np.ones(1), parameters=np.ones(1)),
    Call(deep.NetworkRegressor, 2, epochs=2).then("fit", X, Y, WEIGHTS).then("predict", X),
    Call(deep.ResNetClassifier, 2, epochs=2).then("fit", X, CLASSES).then("predict_proba", X),
    Call(CLASSIFIER.save, "classifier"),
    Call(deep.NetworkClassifier.load, saved(CLASSIFIER)).then("predict", X),
    Call(
        deep.identify,
        lambda x, u, p: p["rate"] * (u - x),
        {"rate": 2.0},
        [TIMES, TIMES],
        [RISE, RISE],
        x0=np.zeros((2, 1)),
        inputs=[PUSH, PUSH],
        bounds={"rate": (0, 9)},
    ).then(lambda fit: fit.states),
    Call(
        deep.identify,
        grey_lag,
        np.ones(1),
        TIMES,
        RISE,
        x0=np.zeros(1),
        network=Network(1, [Dense(1)]),
    ).then(lambda fit: fit.states),
]
