"""The symbolic scalar, and the arrays of it that NumPy's functions work on.

NumPy computes with arrays of objects, but its `maximum`, `where` and comparisons ask each element
for a truth value, which a symbol does not have. Both classes here take those calls over.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from . import _native
from ._errors import InputError


class TraceError(InputError):
    """The function does something that cannot be recorded."""


def node(value: Any) -> Any:
    """A symbol's native node, or a number as a float."""
    if type(value) is Symbol:
        return value.node
    if isinstance(value, float | int | np.floating | np.integer | np.bool_):
        if math.isnan(value):
            raise TraceError("computes with a constant that is NaN")
        return float(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return node(value.item())
    raise TraceError(f"gives {value!r} where a real number is needed")


def _scalar(result: Any) -> Any:
    return result if type(result) is float else Symbol(result)


def _unary(name: str, a: Any) -> Any:
    return _scalar(_native.trace.unary(name, node(a)))


def _binary(name: str, a: Any, b: Any) -> Any:
    return _scalar(_native.trace.binary(name, node(a), node(b)))


def _select(condition: Any, then: Any, otherwise: Any) -> Any:
    return _scalar(_native.trace.select(node(condition), node(then), node(otherwise)))


def _logaddexp(a: Any, b: Any) -> Any:
    def above(base: Any, other: Any) -> Any:
        return base + _unary("softplus", other - base)

    if type(a) is not Symbol and a == 0:
        return above(a, b)
    return _select(a > b, above(a, b), above(b, a))


def _rint(a: Any) -> Any:
    below = _unary("floor", a)
    return below + _select(a - below == 0.5, below % 2, a - below > 0.5)


_UNARY = (
    *("absolute", "sign", "floor", "sqrt", "cbrt", "exp", "expm1", "log", "log1p", "expit"),
    *(prefix + name for prefix in ("", "arc") for name in ("sin", "cos", "tan")),
    *(prefix + name for prefix in ("", "arc") for name in ("sinh", "cosh", "tanh")),
)
_BINARY = (
    *("add", "subtract", "multiply", "divide", "power", "remainder", "arctan2", "hypot"),
    *("minimum", "maximum", "less", "less_equal", "greater", "greater_equal", "equal"),
)

# What each of NumPy's and SciPy's universal functions does to scalars.
_RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_unary, name) for name in _UNARY},
    **{name: partial(_binary, name) for name in _BINARY},
    "fabs": partial(_unary, "absolute"),
    "float_power": partial(_binary, "power"),
    "negative": lambda a: -1.0 * a,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: _binary("divide", 1.0, a),
    "ceil": lambda a: -_unary("floor", -a),
    "rint": _rint,
    "copysign": lambda a, b: _select(b < 0, -abs(a), abs(a)),
    "floor_divide": lambda a, b: _unary("floor", _binary("subtract", a, a % b) / b + 0.5),
    "exp2": lambda a: _unary("exp", math.log(2) * a),
    "log2": lambda a: _unary("log", a) / math.log(2),
    "log10": lambda a: _unary("log", a) / math.log(10),
    "logaddexp": _logaddexp,
    "log_expit": lambda a: -_unary("softplus", -a),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / math.pi)),
    "clip": lambda a, low, high: _binary("minimum", _binary("maximum", a, low), high),
    "heaviside": lambda a, middle: _select(a == 0, middle, a > 0),
    "not_equal": lambda a, b: _select(_binary("equal", a, b), 0.0, 1.0),
    **dict.fromkeys(("logical_not", "invert"), lambda a: _select(a, 0.0, 1.0)),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: _select(a, b != 0, 0.0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: _select(a, 1.0, b != 0)),
}


def plain(value: Any) -> np.ndarray[Any, Any]:
    """`value` as an ordinary array of objects, on which NumPy does not call back."""
    return np.asarray(value, dtype=object)


def symbolic(value: Any) -> Any:
    """Makes arrays of objects, and sequences of them, take NumPy's calls over again."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.view(SymbolArray) if value.ndim else value.item()
    return type(value)(map(symbolic, value)) if type(value) in (list, tuple) else value


def _sparse_product(matrix: Any, x: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A SciPy sparse matrix times `x`, at the cost of its stored entries."""
    rows = matrix.tocsr()
    if rows.shape[1:] != x.shape[:1] or x.ndim > 2:
        raise TraceError(f"multiplies a sparse matrix by an array of unfit shape {x.shape}")
    spans = (slice(*ends) for ends in pairwise(rows.indptr))
    return np.stack([_matmul(rows.data[span], x[rows.indices[span]]) for span in spans])


def _matmul(a: Any, b: Any) -> Any:
    if hasattr(a, "tocsr"):
        return _sparse_product(a, plain(b))
    if hasattr(b, "tocsr"):
        return _sparse_product(b.T, plain(a).T).T
    a, b = plain(a), plain(b)
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        return np.matmul(a, b)
    rows, columns = ([[node(v) for v in line] for line in np.atleast_2d(m)] for m in (a, b.T))
    entries = [_scalar(_native.trace.dot(row, column)) for row in rows for column in columns]
    return plain(entries).reshape(a.shape[:-1] + b.shape[1:])


def _ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    name, targets = ufunc.__name__, options.pop("out", None)
    options.pop("dtype", None)
    options.pop("casting", None)
    if name == "matmul":
        result = _matmul(*inputs)
    elif name in _RULES and method != "at":
        # Sums and products have an identity, and may run over several axes; so may extremes.
        identity = {"identity": ufunc.identity} if ufunc.nin == 2 else {}
        rule = np.frompyfunc(_RULES[name], ufunc.nin, 1, **identity)
        with np.errstate(all="ignore"):  # Folding constants sets the processor's flags.
            result = getattr(rule, method)(*map(plain, inputs), **options)
    else:
        raise TraceError(f"calls {name}, which cannot be traced")
    if targets is None:
        return symbolic(result)
    if targets[0].dtype != object:
        _no_number()
    plain(targets[0])[...] = result
    return targets[0]


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.frompyfunc(_select, 3, 1)(plain(condition), plain(then), plain(otherwise))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    sizes = abs(symbolic(np.atleast_1d(plain(x))))
    if ord is not None and ord != "fro" and sizes.ndim > 1 and not isinstance(axis, int):
        raise TraceError("takes a matrix norm other than Frobenius's, which cannot be traced")
    if ord == np.inf:
        return sizes.max(axis, keepdims=keepdims)
    if ord == -np.inf:
        return sizes.min(axis, keepdims=keepdims)
    if ord == 0:
        return (sizes != 0).sum(axis, keepdims=keepdims)
    if ord in (None, "fro", 2):
        return np.square(symbolic(plain(x))).sum(axis, keepdims=keepdims) ** 0.5
    return (sizes**ord).sum(axis, keepdims=keepdims) ** (1 / ord)


def _solve(a: Any, b: Any) -> Any:
    """Gauss-Jordan elimination. Rows are exchanged by selection, so it pivots at every point."""
    a, b = plain(a), plain(b)
    order = len(a)
    if a.shape != (order, order) or b.ndim not in (1, 2) or len(b) != order:
        raise TraceError(f"solves a system of shape {a.shape} for one of shape {b.shape}")
    if not any(type(entry) is Symbol for entry in a.flat):
        return _matmul(plain(np.linalg.inv(a.astype(float))), b)
    rows = symbolic(list(np.column_stack([a, b])))
    for k in range(order):
        for i in range(k + 1, order):
            larger = abs(rows[i][k]) > abs(rows[k][k])
            rows[k], rows[i] = where(larger, rows[i], rows[k]), where(larger, rows[k], rows[i])
        pivot = rows[k] / rows[k][k]
        rows = [pivot if i == k else row - row[k] * pivot for i, row in enumerate(rows)]
    return plain(rows)[:, order:].reshape(b.shape)


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = np.asarray(xp, dtype=float), plain(fp)
    if knots.ndim != 1 or knots.shape != values.shape or np.any(np.diff(knots) <= 0):
        raise TraceError("interpolates without one value for each of some increasing knots")
    x = symbolic(plain(x))
    result = values[0] + 0 * x
    slopes = [*np.diff(values) / np.diff(knots), 0.0]
    for knot, value, slope in zip(knots, values, slopes, strict=True):
        result = where(x < knot, result, value + slope * (x - knot))
    return result


# Functions that would ask a symbol for its truth or its value.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.interp: _interp,
    np.linalg.norm: _norm,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
    np.select: lambda conditions, choices, default=0.0: reduce(
        lambda rest, case: _where(case[0], case[1], rest),
        reversed(list(zip(conditions, choices, strict=True))),
        default,
    ),
}


def _function(
    _: Any, /, func: Any, types: Iterable[type], args: Iterable[Any], kwargs: Mapping[str, Any]
) -> Any:
    if func in _FUNCTIONS:
        return symbolic(_FUNCTIONS[func](*args, **kwargs))
    # An array's own method runs NumPy's ordinary code.
    return symbolic(np.empty(0).__array_function__(func, (np.ndarray,), args, kwargs))


def _no_number(*_: Any) -> NoReturn:
    raise TraceError(
        "needs the numerical value of a symbol. Use NumPy's functions, not the math module's, and "
        "collect results in a list or in np.zeros_like(x), not in an array of floats"
    )


def _no_truth(*_: Any) -> NoReturn:
    raise TraceError(
        "branches on a symbol, but is run only once, for all inputs. "
        "Use covalue.minimum, covalue.maximum or covalue.where instead"
    )


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    rule = _RULES[name]

    def method(self: Any, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if isinstance(other, np.ndarray | list | tuple):
            return getattr(np, name)(*operands)
        return rule(*operands)

    return method


class Symbol:
    """A real number that is not known yet. Comparisons give symbols that are 0 or 1."""

    __slots__ = ("node",)
    shape, ndim, size = (), 0, 1

    def __init__(self, node: Any) -> None:
        self.node = node

    def __repr__(self) -> str:
        return "<symbol>"

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name in ("clip", "sum", "mean", "reshape", "ravel", "copy", "item", "astype"):
            return getattr(plain(self).view(SymbolArray), name)  # type: ignore[no-any-return]
        if name in _RULES:  # On an ordinary array of objects, `np.sin` calls each one's `sin`.
            return partial(_RULES[name], self)
        raise AttributeError(f"a symbol has no attribute {name!r}")

    def __neg__(self) -> Any:
        return _binary("multiply", -1.0, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return _unary("absolute", self)

    def __invert__(self) -> Any:
        return _select(self, 0.0, 1.0)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __bool__ = _no_truth
    __float__ = __int__ = __round__ = _no_number
    __array_ufunc__, __array_function__ = _ufunc, _function


class SymbolArray(np.ndarray[Any, Any]):
    """An array of symbols and numbers."""

    __array_ufunc__, __array_function__ = _ufunc, _function
    __array_priority__ = 20.0  # Above a sparse matrix's, so that `x @ matrix` comes here.

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        """A copy, for a type of floats: symbols are real numbers already."""
        if np.dtype(dtype).kind not in "fO":
            raise TraceError(f"converts symbols to {np.dtype(dtype)}, but they can only be floats")
        return symbolic(plain(self).copy())


def _holds_symbols(*values: Any) -> bool:
    return any(np.asarray(value).dtype == object for value in values)


def _elementwise(function: Callable[..., Any], *values: Any) -> Any:
    return function(*(symbolic(plain(v)) for v in values) if _holds_symbols(*values) else values)


def maximum(a: Any, b: Any) -> Any:
    """`np.maximum`, for numbers and for any array or list that holds symbols."""
    return _elementwise(np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    """`np.minimum`, for numbers and for any array or list that holds symbols."""
    return _elementwise(np.minimum, a, b)


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    """`np.where`, for numbers and for any array or list that holds symbols."""
    return _elementwise(np.where, condition, then, otherwise)
