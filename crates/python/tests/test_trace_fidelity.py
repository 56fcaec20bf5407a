"""A trace is the function that was written, on the domain where it is used, or is an error."""

import importlib
import itertools
import math
import numbers

import numpy as np
import pandas as pd
import pytest

import covalue as cv
from covalue._points import around, between, whole
from covalue._trace import trace

A = np.array([[1.0, 2.0], [3.0, 5.0]])
POINTS = np.random.default_rng(0).uniform(0.1, 2, (200, 2))


def guarded(kind):
    def model(x):
        try:
            return math.log(x[0])
        except kind:
            return -50.0

    return model


def guarded_branch(x):
    try:
        return x[0] if x[0] > 1.999 else 0.0
    except BaseException:
        return 0.0


def in_a_buffer(dtype):
    def model(x):
        out = np.zeros_like(x, dtype=dtype)
        out[0] = 3 * x[1]
        return out

    return model


def imports_inside(x):
    from math import sin

    return sin(x[0])


def counts_in_floats(x):
    out = np.zeros_like(x)
    out[:] = x > 0.5
    return out[0] + out[1]


MENDED = {
    "except ValueError": guarded(ValueError),
    "except BaseException": guarded(BaseException),
    "isinstance": lambda x: x[0] if isinstance(x[0], float | int) else -x[0],
    "NumPy's type": lambda x: x[0] if isinstance(x[0], np.floating) else -x[0],
    "abstract type": lambda x: x[0] if isinstance(x[0], numbers.Real) else -x[0],
    "isscalar": lambda x: x[0] if np.isscalar(x[0]) else -x[0],
    "booleans added": lambda x: (x[0] > 1) + (x[1] > 1),
    "booleans rarely both true": lambda x: 1.0 * ((x[:1] > 1.8) + (x[1:] > 1.8)),
    "booleans counted": lambda x: [(x > 1).sum(), np.sum([x[0] > 1, x[1] > 1]), sum(x > 1)],
    "booleans in floats": counts_in_floats,
    "integers inverted": lambda x: ~(3 * x).astype(int),
    "buffer of floats": in_a_buffer(float),
    "import": imports_inside,
    "lists": lambda x: np.logical_and.reduce((x[0] > 1, x[1] < 1)) + np.amax([x[0], x[1], 1]),
    "NaN by default": lambda x: np.select([x[0] < 1, True], [x[1], 2], default=np.nan),
    "parts": lambda x: [*x.real, *x.imag, x[0].real, x[0].imag, *np.real(x), *np.imag(x)],
    "spread": lambda x: [x.var(), x.std(ddof=1), np.std(x), *np.var(np.outer(x, x), axis=0)],
    "all that cancels": lambda x: np.sin(x) ** 2 + np.cos(x) ** 2 - 1,
    "a rounding on purpose": lambda x: (x + 2.0**52) - 2.0**52,
    "single precision": lambda x: float(x[0]) * np.float32(0.1),
}

REFUSED = {
    "a caught branch": guarded_branch,
    "matrix": lambda x: (x * np.matrix(A)).sum(),
    "labels": lambda x: (
        (x - pd.Series({"a": 1.0, "b": 2})) * pd.Series({"b": 10.0, "a": 1})
    ).sum(),
    "mask": lambda x: (x * np.ma.array([1.0, 2.0], mask=[0, 1])).sum(),
    "buffer of integers": in_a_buffer(int),
    "type": lambda x: x[0] if type(x[0]) is np.float64 else -x[0],
    "small beside large": lambda x: [1e20 * x[0], 1e-20 * x[1] * (x.dtype == float)],
    "random": lambda x: x + np.random.default_rng().normal(),
}


@pytest.mark.parametrize("name", MENDED)
def test_a_function_that_tells_symbols_apart_is_mended(name):
    found = trace(MENDED[name], 2, name=name, points=[between(0.1, 2)])(POINTS)
    expected = np.array([MENDED[name](x) for x in POINTS], float)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-14)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_or_else_it_is_refused(name):
    with pytest.raises(cv.InputError, match=r"^drift "):
        trace(REFUSED[name], 2, name="drift", points=[between(0.1, 2)])


@pytest.mark.parametrize("points", [between(-9, -5), around([0.0]), [[1.0], [-1.0]], -1.0, None])
def test_the_comparison_is_made_where_the_function_is_used(points):
    with pytest.raises(cv.InputError, match="entry 0 is -50, not nan"):
        trace(guarded(ValueError), 1, name="f", points=[points])


def test_callers_pass_their_domains():
    def far_away(x, *_):
        return x[0] * (1 if type(x[0]) is not np.float64 or x[0] < 500 else 2)

    rows = np.linspace(900, 1000, 9)[:, None]
    for call in [
        lambda: cv.sgd.simulate(far_away, 1, [1000], horizon=1, steps=9),
        lambda: cv.sgd.Objective(lambda x, z: x[0] * far_away(z), 1, data=rows),
        lambda: cv.mdp.Features(far_away).fit(rows, rows[:, 0]),
    ]:
        with pytest.raises(cv.InputError, match="other values on symbols"):
            call()


@pytest.mark.parametrize(
    "step",
    [
        lambda s: [s[0] // 7, s[0] % 49, (s[0] - 30) // -7, *divmod(s[0] - 30, s[1] + 1)],
        lambda s: [s[0] & s[1], s[0] | 6, s[0] ^ s[1], ~s[0], (s[0] >> s[1]) & 1, 1 << s[1]],
        lambda s: s[0] + (s[1] == 0) - ((s[1] == 1) | ~(s[0] < 5) & (s[1] != 2)),
        lambda s: (s[0] == 17) + (s[1] == 3),
        lambda s: np.floor(s[0] / 49),
        lambda s: np.floor(0.1 * s[0] * 3 - 0.3 * s[1]),
        lambda s: 0.1 * s[0] + 0.2 - 0.1 * s[1] > 0,
    ],
)
def test_whole_numbers_give_exactly_the_same(step):
    states = np.array(list(itertools.product(range(100), range(7))))
    found = trace(step, 2, name="step", points=[whole([100, 7])])(states)
    np.testing.assert_array_equal(found, [step(s) for s in states])


def test_a_model_may_import_from_its_package(tmp_path, monkeypatch):
    (tmp_path / "plant").mkdir()
    (tmp_path / "plant/constants.py").write_text("GRAVITY = 9.8")
    (tmp_path / "plant/__init__.py").write_text(
        "import math\ndef f(x):\n from .constants import GRAVITY\n return GRAVITY * math.sin(x[0])"
    )
    monkeypatch.syspath_prepend(tmp_path)
    traced = trace(importlib.import_module("plant").f, 1, name="f")
    assert traced([1.0]) == pytest.approx(9.8 * math.sin(1))


def test_a_librarys_error_is_wrapped_and_the_users_own_is_not():
    def compiled(x):
        if x.dtype == object:
            raise NotImplementedError("wrong type of argument")
        return x

    with pytest.raises(cv.InputError, match="fails on symbols.*NotImplementedError"):
        trace(compiled, 1, name="f")
    with pytest.raises(KeyError):
        trace(lambda x: {}["mass"], 1, name="f")


def test_sympys_pieces():
    sympy = pytest.importorskip("sympy")
    a, b = sympy.symbols("a b")
    pieces = sympy.Piecewise((a * b, (a < 1) & (b > 1)), (sympy.Max(a, b), a < 1.5), (2, True))
    function = sympy.lambdify([(a, b)], pieces)
    found = trace(function, 2, name="f")(POINTS)
    np.testing.assert_allclose(found, [function(x) for x in POINTS])


def test_numbas_functions_are_traced_by_their_source():
    numba = pytest.importorskip("numba")

    @numba.vectorize(["f8(f8)"])
    def softplus(a):
        return math.log1p(math.exp(10 * a)) / 10

    square = numba.njit(lambda x: x[0] * x[1])
    found = trace(lambda x: softplus(x) + square(x), 2, name="f")(POINTS)
    np.testing.assert_allclose(found, softplus(POINTS) + POINTS.prod(1)[:, None])


def test_a_casadi_function_is_refused():
    casadi = pytest.importorskip("casadi")
    x = casadi.SX.sym("x", 2)
    with pytest.raises(cv.InputError, match=r"^drift fails on symbols"):
        trace(casadi.Function("f", [x], [casadi.sin(x)]), 2, name="drift")


@pytest.mark.parametrize("size", [10, 200])
def test_whole_powers_are_exact(size):
    exponents = np.arange(size) % 10.0
    assert (trace(lambda k: 2.0**k, size, name="f")(exponents) == 2.0**exponents).all()
