"""Kernel and parametric regression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import Solver

from covalue.kernel import FeatureRidge, KernelRidge, KernelRidgeClassifier

Job = Callable[[], object]
GIVEN = partial(KernelRidge, length_scale=1.5, ridge=1e-2)


def rows(count: int, inputs: int = 6) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(count)
    x = rng.uniform(-1, 1, (count, inputs))
    return x, np.sin(2 * x[:, 0] + x[:, 1]) + x[:, 2] ** 2 + 0.1 * rng.standard_normal(count)


def fit(make: Callable[[], Any], count: int) -> Job:
    return partial(make().fit, *rows(count))


def classify(count: int) -> Job:
    x, y = rows(count)
    model = KernelRidgeClassifier(length_scale=1.5, ridge=1e-2)
    return partial(model.fit, x, np.digitize(y, [0, 0.7]))


def fit_gradients(count: int) -> Job:
    x = rows(count)[0]
    return partial(GIVEN().fit, x, np.sin(x).sum(axis=1), gradients=np.cos(x))


def in_chunks(once: bool, count: int) -> Job:
    chunks = list(zip(*(np.array_split(part, 10) for part in rows(count)), strict=True))
    return lambda: GIVEN(centers=200).fit_chunks(iter(chunks) if once else chunks)


def ask(method: str, count: int) -> Job:
    model = GIVEN().fit(*rows(1000))
    model.diagnostics()
    return partial(getattr(model, method), rows(count)[0])


def predict_wide(inputs: int) -> Job:
    x, y = rows(1000, inputs)
    return partial(GIVEN(length_scale=inputs**0.5).fit(x, y).predict, -x)


def by_rows(name: str, usual: int, prepare: Callable[[int], Job], *powers: float) -> Solver:
    return Solver(f"kernel.{name}", "rows", (10, usual, 10 * usual), prepare, *powers)


SOLVERS = [
    by_rows("KernelRidge, every default", 300, partial(fit, KernelRidge), 3, 2),
    by_rows("KernelRidge, exact", 500, partial(fit, GIVEN), 3, 2),
    by_rows("KernelRidge, with gradients", 60, fit_gradients, 3, 2),
    by_rows("KernelRidge, 200 centres", 30_000, partial(fit, partial(GIVEN, centers=200)), 1, 0),
    by_rows("KernelRidge.fit_chunks", 30_000, partial(in_chunks, False), 1, 0),
    by_rows("KernelRidge.partial_fit", 30_000, partial(in_chunks, True), 1, 0),
    by_rows("KernelRidgeClassifier", 300, classify, 3, 2),
    by_rows("FeatureRidge, quadratic", 150_000, partial(fit, FeatureRidge), 1, 0),
    by_rows(
        "FeatureRidge, Fourier",
        20_000,
        partial(fit, partial(FeatureRidge, "fourier", length_scale=1.5)),
        1,
        0,
    ),
    by_rows("KernelRidge.predict", 10_000, partial(ask, "predict"), 1, 1),
    by_rows("KernelRidge.predict_gradient", 10_000, partial(ask, "predict_gradient"), 1, 1),
    by_rows("KernelRidge.predict_variance", 2000, partial(ask, "predict_variance"), 1, 1),
    Solver("kernel.KernelRidge.predict", "inputs", (3, 100, 1000), predict_wide, 1, 1),
    by_rows("KernelRidge.predict_interval", 2000, partial(ask, "predict_interval"), 1, 1),
    by_rows("KernelRidge.sample_y", 200, partial(ask, "sample_y"), 3, 2),
    by_rows(
        "KernelRidge, a sum of kernels",
        100,
        partial(fit, partial(KernelRidge, "linear + rbf")),
        3,
        2,
    ),
]
