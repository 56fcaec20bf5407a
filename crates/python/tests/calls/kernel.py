import numpy as np

from covalue.kernel import FeatureRidge, FeatureRidgeClassifier, KernelRidge, KernelRidgeClassifier

from . import Call, closed

X = np.random.default_rng(0).uniform(-1, 1, (9, 2))
Y, WEIGHTS, LABELS = np.sin(X[:, 0]) + X[:, 1], np.linspace(1, 2, 9), np.arange(9) % 3
SLOPES = np.c_[np.cos(X[:, 0]), np.ones(9)]
EXACT = Call(KernelRidge, length_scale=1.0, ridge=0.1)


def through_a_file(fit, kind):
    return fit.then("save", "model").then(lambda _: kind).then("load", "model")


def in_chunks(model, x, y):
    return model.fit_chunks(lambda: [(x, y), (x, y)])


CALLS = [
    Call(KernelRidge).then("fit", X, Y, WEIGHTS).then("predict", X, return_std=True),
    Call(KernelRidge, "periodic", np.ones(2), np.array([0.1, 1.0]), centers=4, period=3.0)
    .then("fit", X, np.c_[Y, Y**2])
    .then("predict_variance", X),
    Call(KernelRidge, "polynomial", 1.0, 0.1, centers=X[:4], gradient_weight=0.5)
    .then("fit", X, Y, gradients=SLOPES)
    .then("predict_gradient", X),
    Call(KernelRidge, "linear + periodic").then("fit", X, Y).then("predict", X, return_cov=True),
    EXACT.then("fit", X, Y).then("predict_interval", X, 0.9),
    EXACT.then("fit", X, Y).then("sample_y", X, 2, 1),
    EXACT.then("partial_fit", X, Y, WEIGHTS).then("partial_fit", -X, Y).then("diagnostics"),
    EXACT.then("fit_chunks", [(X, Y), (-X, Y, WEIGHTS)]).then("predict", X),
    EXACT.then("fit", X, Y).then("plot", X, Y).then(closed),
    Call(FeatureRidgeClassifier, ridge=0.1)
    .then("fit", X, LABELS)
    .then("plot", X, LABELS)
    .then(closed),
    EXACT.then(in_chunks, X, Y).then("predict", X),
    through_a_file(EXACT.then("fit", X, Y), KernelRidge).then("predict", X),
    Call(FeatureRidge, random_state=1).then("fit", X, Y, WEIGHTS, SLOPES).then("predict", X),
    Call(FeatureRidge, lambda x: [x[0], np.sin(x[1])], 0.1).then("fit", X, Y).then("predict", X),
    Call(KernelRidgeClassifier, "matern32", 1.0, 0.1)
    .then("fit", X, LABELS, WEIGHTS)
    .then("predict_proba", X),
    Call(FeatureRidgeClassifier, "fourier", 0.1, n_components=6, length_scale=1.0)
    .then("fit", X, LABELS)
    .then("decision_function", X),
    Call(FeatureRidgeClassifier, ridge=0.1).then("fit", X, LABELS).then("predict", X),
]
