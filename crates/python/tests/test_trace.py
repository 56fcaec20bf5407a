"""A function gives the same on symbols as on numbers, or says why it cannot be traced."""

import math
import pickle

import numpy as np
import pytest
from scipy import linalg, sparse, special, stats

import covalue as cv
from covalue._trace import trace

A = np.random.default_rng(0).standard_normal((3, 3))
SPARSE = sparse.csr_array([[0, 2, 1], [0, 0, 0], [3, 0, 0]])
POINTS = np.random.default_rng(1).uniform(-0.9, 0.9, (40, 3))


def filled(x):
    out = np.zeros_like(x)
    out[0] = x[1]
    out[1:] += np.sin(x[:2])
    out *= 2
    return np.cos(out)


def mass_matrix(x):
    return np.linalg.solve(np.array([[0, 2 + x[0]], [3, np.cos(x[1])]]), x[1:])


def masked(x):
    out = np.divide(1, x, out=np.ones_like(x), where=x > 0.1)
    out[x < -0.5] = 7
    np.add.at(out, [0, 0, 2], x)
    return out


def with_floats(x):
    """As it would be written for SciPy's integrators."""
    x, out = np.asarray(x, dtype=float), np.zeros(3, float)
    out[0] = max(math.sin(x[0]), math.atan2(x[1], 2), 0) + math.log(2 + x[2], 3)
    out[1:] += np.linalg.solve(inertia(x), np.array([float(x[0]), math.sqrt(2)]))
    return np.sin(out)


def inertia(x):
    matrix = np.eye(2)
    matrix[0, 1] = math.cos(x[1]) if isinstance(x[1], float) else 0
    return matrix


def closed_over():
    def power(x, n):
        return math.cos(x) * power(x, n - 1) if n else 1

    return lambda x: [power(x[0], 3)]


class Body:
    def forces(self, x):
        return np.array([x[0], 1.0])


class Arm(Body):
    def __init__(self):
        self.stiffness, self.calls = SPARSE, 0

    def forces(self, x):
        return super().forces(x) * math.cos(x[1])

    def __call__(self, x):
        self.calls += 1
        return np.linalg.solve(inertia(x), self.forces(self.stiffness @ x))


ARM = Arm()


def squarish(x):
    return np.diag(x + 2) + np.outer(x, x)


MODELS = {
    "masks": masked,
    "floats": with_floats,
    "object": ARM,
    "method": ARM.forces,
    "object by name": lambda x: ARM(x) + ARM.forces(x),
    "recursion": closed_over(),
    "arrays of both": lambda x: np.maximum(np.sin(np.array([x[0], 1.0])), 0.1),
    "sparse first": lambda x: [SPARSE @ x, SPARSE.dot(np.sin(x))],
    "scipy": lambda x: [special.softmax(x), special.log_softmax(x), linalg.solve(squarish(x), x)],
    "logsumexp": lambda x: [special.logsumexp(900 * x), *special.logsumexp(np.outer(x, x), axis=1)],
    "special": lambda x: [special.erf(x), special.ndtr(9 * x), special.huber(0.3, x)],
    "entropy": lambda x: [special.logit(x * x), special.xlogy(x, x + 1), special.entr(x)],
    "determinants": lambda x: [np.linalg.det(m) for m in (A * x, np.kron(A * x, A[1:, 1:]))],
    "cholesky": lambda x: np.linalg.cholesky(squarish(x)),
    "order": lambda x: [*np.sort(np.outer(x, A[0]).ravel()), np.median(x), np.median(x[1:])],
    "places": lambda x: [np.argmax(x), (x > 0).argmin(), *np.argmin(A * x, axis=1)],
    "bins": lambda x: [np.digitize(x, [0.3, -0.2]), np.searchsorted([-0.2, 0.3], x, "right")],
    "spaced": lambda x: [*np.linspace(x[0], x[1], 4), round(x[2], 1), round(3 * x[0])],
    "normal": lambda x: [stats.norm.cdf(x), stats.norm.sf(x, 1, 2), stats.norm.pdf(x, scale=3)],
    "chained": lambda x: np.linalg.multi_dot([A, A, x]),
    "slopes": lambda x: [np.gradient(x, 0.1), np.interp(x, [0, 0.5], [1, 2], left=0, right=5)],
    "pieces": lambda x: np.piecewise(x, [x < 0, x < -0.5], [lambda t: -t, 3, np.sin]),
    "counts": lambda x: [np.count_nonzero(x > 0), *(3 * x).astype(int), *np.fmod(x, 0.3)],
    "vectorized": lambda x: np.vectorize(lambda t: t * t)(x),
    "arithmetic": lambda x: [1 + x[0], 2 - x[1], 3 * x[2], 4 / (2 + x[0]), 2 ** x[1], -x[2], 7],
    "numpy scalars": lambda x: [np.float32(2) * x[0], x[1] ** np.int64(3), A[0, 0] - x[2]],
    "powers": lambda x: [x**2, (x + 2) ** -1, (x + 2) ** 0.5, (x + 2) ** 1.7, (x + 2) ** x],
    "products": lambda x: [A @ x, x @ A, np.dot(A, x), A.dot(x), x[0] * A[0], A[1] * x[0]],
    "forms": lambda x: [x @ A @ x, np.outer(x, x).sum(), np.trace(np.diag(x) @ A), x.dot(x)],
    "einsum": lambda x: np.einsum("ij,j->i", A, x),
    "shapes": lambda x: np.maximum(np.concatenate([np.roll(x, 1), np.diff(x), [0.5]]), 0),
    "stack": lambda x: np.sin(np.hstack([x[0], 1.0, np.stack([x[1], x[2]])])),
    "cross": lambda x: np.cross(x, A @ x),
    "reductions": lambda x: [x.sum(), np.mean(x), x.prod(), x.max(), np.min(x), sum(x), np.var(x)],
    "cumulative": lambda x: np.cumsum(x),
    "norms": lambda x: [np.linalg.norm(x, order) for order in (None, 0, 1, 3, np.inf, -np.inf)],
    "bounds": lambda x: [np.clip(x, -0.2, 0.3), x.clip(0), np.minimum(x, 0), abs(x), np.sign(x)],
    "scalar bounds": lambda x: [np.clip(x[0], -0.2, 0.3), np.maximum(0, x[1]), np.abs(x[2])],
    "where": lambda x: np.where((x > 0) & ~(x >= 0.5) | (x < -0.5), x**2, 1),
    "scalar where": lambda x: [np.where(x[0] < x[1], x[2], 0), (x[0] > 0) * x[1], x[0] != 0],
    "select": lambda x: np.select([x < -0.3, x < 0.3], [-x, x * x], 2.0),
    "ours": lambda x: cv.where(x > 0, cv.maximum([x[0], 0, 1], 0.1), cv.minimum(np.array(x), 0)),
    "ordinary array": lambda x: np.tanh(np.array([x[0], x[1] * x[2]])) + np.exp(np.array(x[:2])),
    "wrapping": lambda x: [(x + np.pi) % 0.7, x // 0.3, np.floor(3 * x), np.ceil(3 * x)],
    "logistic": lambda x: [special.expit(x), np.logaddexp(0, x), np.logaddexp(900 * x, x[0])],
    "table": lambda x: np.interp(x, [-0.5, 0, 0.5], [1, 3, 2]),
    "inverse": lambda x: np.linalg.inv(np.diag(x + 3) + A) @ np.linalg.solve(A, x),
    "two arguments": lambda x: [np.arctan2(x, x[0]), np.hypot(x, 2), np.heaviside(x, 0.5)],
    "mixed parts": lambda x: [x[0], x[1:2] * 2, 0],
    "sparse": lambda x: [x @ SPARSE.T, (np.outer(x, x) @ sparse.csc_matrix(A))[1]],
    "conversions": lambda x: [(x > 0).astype(float), np.copysign(2, x), x * (x[0] > 0).astype("f")],
    "rounding": lambda x: [np.round(3 * x), np.rint(np.floor(9 * x) / 2)],
    "filled": filled,
    "mass matrix": mass_matrix,
    "circular": lambda x: [f(x) for f in (np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan)],
    "hyperbolic": lambda x: [f(x) for f in (np.sinh, np.cosh, np.tanh, np.arcsinh, np.arctanh)],
    "exponential": lambda x: [f(x) for f in (np.exp, np.expm1, np.exp2, np.square, np.deg2rad)],
    "logarithms": lambda x: [f(x + 2) for f in (np.log, np.log1p, np.log2, np.log10, np.arccosh)],
    "roots": lambda x: [f(x + 2) for f in (np.sqrt, np.cbrt, np.reciprocal)],
}


@pytest.mark.parametrize("name", MODELS)
def test_symbols_agree_with_numbers(name):
    def flat(result):
        return np.hstack([np.ravel(part) for part in result])

    found = trace(MODELS[name], 3, name=name)(POINTS).reshape(len(POINTS), -1)
    expected = [flat(MODELS[name](x)) for x in POINTS]
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


AT_ONE_POINT = MODELS | {
    "dense": lambda x: np.tanh(np.kron(A, A) @ np.outer(x, np.sin(x)).ravel()),
    "take": lambda x: cv.take([3.0, 1.0, 4.0], np.floor(abs(x) * 3)),
}


@pytest.mark.parametrize("name", AT_ONE_POINT)
def test_machine_code_gives_the_interpreters_bits(name):
    traced = trace(AT_ONE_POINT[name], 3, name=name, points=[POINTS]).native
    extremes = np.random.default_rng(2).choice([0.0, -0.0, 1, 0.5, 1e308, np.inf, np.nan], (40, 3))
    points = np.r_[POINTS, extremes, -extremes]
    before = np.array([traced.rows(1, [x]) for x in points])
    assert traced.compile()
    after = np.array([traced.rows(1, [x]) for x in points])
    np.testing.assert_array_equal(after, before)
    assert (np.signbit(after) == np.signbit(before))[~np.isnan(before)].all()


def added_to_floats(x):
    out = np.arange(2.0)
    out += x
    return out


def tells_stand_ins_apart(x, known=(math.sin,)):
    return [math.sin(x[0]), math.sin in known]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, "branches on a symbol.*covalue.where"),
        (lambda x: [x[int(x[0])], 0], "numerical value"),
        (added_to_floats, "zeros_like"),
        (tells_stand_ins_apart, "other values on symbols"),
        (lambda x: [x[0]], "length 1, but must return a sequence of length 2"),
        (lambda x: None, "gives None"),
        (lambda x: x * 1j, "real number"),
        (lambda x: x * np.nan, "NaN"),
        (lambda x: x[2], "IndexError"),
        (lambda x: special.gamma(x), "calls gamma"),
        (lambda x: sparse.eye(2).tocsr() @ x, "write x @ A.T"),
        (lambda x: x[x > 0], "use np.where"),
        (lambda x, u: x, "must take 1 argument"),
        (3.0, "must be a function"),
    ],
)
def test_errors_name_the_function_and_the_remedy(function, message):
    with pytest.raises(cv.InputError, match=f"^drift .*{message}"):
        trace(function, 2, name="drift", shape=(2,))


def test_what_is_not_a_number_can_be_replaced():
    def model(x):
        return [np.nan_to_num(np.log(x), nan=5, neginf=6), np.fmax(np.sqrt(x), -2), np.isnan(x / x)]

    expected = [[5, 6, 0], [-2, 0, 1], [0, 1, 0]]
    np.testing.assert_array_equal(trace(model, 3, name="f")([-1, 0, 1]), expected)


def test_norms_can_be_differentiated_at_zero():
    def loss(x, z):
        return np.linalg.norm(x - z) ** 2 / 2

    objective = cv.sgd.Objective(loss, 2, data=[[0, 0], [2, 0]])
    assert objective.gradient([0, 0]).tolist() == [-1, 0]
    assert cv.sgd.Training(objective, [0, 0], 1).moments(1.0).mean[-1].tolist() == [1, 0]
    drag = cv.sgd.Objective(lambda v, z: np.linalg.norm(v) * v[0] + np.hypot(*v), 2, noise=0)
    assert drag.gradient([0, 0]).tolist() == [0, 0]


def test_a_symbol_kept_from_another_trace_is_refused():
    kept = []
    trace(lambda x: kept.append(x) or x, 1, name="first")
    with pytest.raises(cv.InputError, match="second uses a symbol from another"):
        trace(lambda x: x + kept[0], 1, name="second")


def test_scalar_and_matrix_arguments_and_pickling():
    traced = trace(lambda m, x, t: t * m @ x, (3, 3), 3, (), name="f", shape=(3,))
    copy = pickle.loads(pickle.dumps(traced))
    np.testing.assert_allclose(copy(A, POINTS, 2.0), 2 * POINTS @ A.T, atol=1e-14)


def test_helpers_work_on_numbers_too():
    assert cv.maximum([1, -1], 0).tolist() == [1, 0]
    assert cv.where([True, False], 1.0, 2.0).dtype == np.float64
