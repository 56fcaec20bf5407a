"""Networks: gradients, predictions and each method of training."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.signal
from harness import Solver

import covalue as cv
from covalue.deep import Dense, Equation, Flow, Network, Objective, train

Job = Callable[[], object]
STAGES = [Dense(8), Flow(4), Dense(1)]
DECAY = Objective(weight_decay=1e-3)


def data(samples: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(samples)
    x = rng.standard_normal((samples, 4))
    return x, np.sin(x[:, 0]) * x[:, 1] + 0.1 * rng.standard_normal(samples)


def gradient(samples: int = 64, width: int = 16, layers: int = 10) -> Job:
    network = Network(4, [Dense(width), Flow(layers), Dense(1)])
    return partial(network.value_and_gradient, *data(samples))


def on_inputs(method: str, samples: int) -> Job:
    return partial(getattr(Network(4, STAGES), method), data(samples)[0])


def on_data(method: str, samples: int, **settings: Any) -> Job:
    return partial(getattr(Network(4, STAGES), method), *data(samples), DECAY, **settings)


def on_fresh_pages(prepare: Callable[[int], Job], samples: int) -> Job:
    """A large result spends most of its time on new pages of memory, so every size must pay."""
    job, trim = prepare(samples), ctypes.CDLL(None).malloc_trim
    return lambda: (trim(0), job())


def training(method: str, iterations: int, samples: int) -> Job:
    return partial(train, STAGES, *data(samples), DECAY, method=method, iterations=iterations)


def estimator(name: str, samples: int) -> Job:
    x, y = data(samples)
    return partial(getattr(cv.deep, name)().fit, x, y if name.endswith("Regressor") else y > 0)


def equation(samples: int) -> Job:
    def pendulum(x: Any, theta: Any, t: Any) -> list[Any]:
        return [x[1], -theta[0] * np.sin(x[0]) - theta[1] * x[1]]

    x = data(samples)[0][:, :2]
    y = Network(2, [Equation(pendulum, [9.81, 0.3], horizon=0.2)]).predict(x)
    return partial(train, [Equation(pendulum, [5, 1], horizon=0.2)], x, y)


def record(samples: int) -> Callable[[], cv.deep.Identified]:
    def spring(x: Any, u: Any, p: Any) -> list[Any]:
        return [x[1], -p[0] * x[0]]

    times = np.arange(samples) / 10
    noise = 0.05 * np.random.default_rng(0).standard_normal((samples, 2))
    observed = np.c_[np.cos(times), -np.sin(times)] + noise
    return partial(cv.deep.identify, spring, [1.5], times, observed, x0=[1, 0])


def replay(samples: int) -> Job:
    return partial(record(50)().simulate, np.arange(samples) / 10)


def grey_box(samples: int) -> Job:
    def lag(x: Any, u: Any, p: Any, net: Any) -> Any:
        return p[0] * u + net(x)

    times = np.arange(samples) / 10
    inputs = np.sin(times)
    truth = scipy.signal.lfilter([0, 0.1], [1, -0.9], inputs)
    observed = truth + 0.01 * np.random.default_rng(0).standard_normal(samples)
    network = Network(1, [Dense(2, "tanh"), Dense(1)])
    return partial(
        cv.deep.identify, lag, [0.5], times, observed, x0=[0], inputs=inputs, network=network
    )


def bound(width: int) -> Job:
    return Network(4, [Dense(width), Flow(4), Dense(1)]).lipschitz_bound


def by_samples(name: str, usual: int, prepare: Callable[[int], Job], memory: int = 1) -> Solver:
    return Solver(f"deep.{name}", "samples", (4, usual, 10 * usual), prepare, 1, memory)


SOLVERS = [
    by_samples("Network.value_and_gradient", 10_000, gradient, memory=0),
    Solver(
        "deep.Network.value_and_gradient", "units", (2, 64, 640), lambda n: gradient(width=n), 2, 2
    ),
    Solver(
        "deep.Network.value_and_gradient",
        "layers",
        (1, 100, 1000),
        lambda n: gradient(layers=n),
        1,
        1,
    ),
    Solver("deep.Network.lipschitz_bound", "units", (2, 32, 320), bound, 3, 2),
    by_samples("Network.predict", 20_000, partial(on_inputs, "predict")),
    by_samples("Network.states", 10_000, partial(on_fresh_pages, partial(on_inputs, "states"))),
    by_samples("Network.inspect", 10_000, partial(on_fresh_pages, partial(on_data, "inspect"))),
    by_samples(
        "Network.successive_approximation", 500, partial(on_data, "successive_approximation", rho=1)
    ),
    by_samples("Network.descend", 1000, partial(on_data, "descend", rate=0.01, steps=50), memory=0),
    *(
        by_samples(f"train, {method}", usual, partial(training, method, iterations))
        for method, iterations, usual in (
            ("lbfgs", 50, 2000),
            ("adam", 3, 20_000),
            ("sgd", 3, 20_000),
            ("extended_msa", 3, 300),
            ("shooting", 1, 30),
        )
    ),
    by_samples("train, an equation", 500, equation),
    by_samples("identify", 5000, record),
    *(
        by_samples(f"{name}.fit", 1000, partial(estimator, name))
        for name in ("NetworkRegressor", "NetworkClassifier", "ResNetRegressor", "ResNetClassifier")
    ),
    Solver("deep.identify, a grey box", "samples", (50, 500, 5000), grey_box, 1, 1),
    by_samples("Identified.simulate", 5000, replay),
]
