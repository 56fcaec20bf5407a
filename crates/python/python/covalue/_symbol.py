"""The symbolic scalar, and the arrays of it that NumPy's functions work on.

NumPy computes with arrays of objects, but its `maximum`, `where` and comparisons ask each element
for a truth value, which a symbol does not have. Both classes here take those calls over.
"""

import math
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial, partialmethod
from itertools import pairwise
from typing import Any, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._recording import refusal

Objects: TypeAlias = np.ndarray[Any, Any]


def scalar(value: Any) -> Any:
    """A symbol or a float, from anything else that the native rules are given."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return value.item()
    if not isinstance(value, float | int | np.floating | np.integer | np.bool_):
        raise refusal(f"gives {value!r} where a real number is needed")
    if math.isnan(value):
        raise refusal("computes with a constant that is NaN")
    return float(value)


# What each of NumPy's and SciPy's universal functions does to scalars. `_scalar_rules` adds
# those that are not native.
RULES: dict[str, Callable[..., Any]] = dict(_native.trace.rules())

# What NumPy's other functions do to arrays of symbols. `_array_rules` fills this in.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def plain(value: Any) -> Objects:
    """`value` as an ordinary array of objects, on which NumPy does not call back."""
    return np.asarray(value, dtype=object)


def objects(scalars: list[Any], shape: tuple[int, ...]) -> Objects:
    """As `plain`, without asking each of many scalars whether it is an array."""
    return np.fromiter(scalars, object, len(scalars)).reshape(shape)


def symbolic(value: Any) -> Any:
    """Makes arrays of objects, and sequences of them, take NumPy's calls over again."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.view(SymbolArray) if value.ndim else value.item()
    return type(value)(map(symbolic, value)) if type(value) in (list, tuple) else value


def _sparse_product(matrix: Any, x: Objects) -> Objects:
    """A SciPy sparse matrix times `x`, at the cost of its stored entries."""
    rows = matrix.tocsr()
    if rows.shape[1:] != x.shape[:1] or x.ndim > 2:
        raise refusal(f"multiplies a sparse matrix by an array of unfit shape {x.shape}")
    spans = (slice(*ends) for ends in pairwise(rows.indptr))
    return np.stack([matmul(rows.data[span], x[rows.indices[span]]) for span in spans])


def matmul(a: Any, b: Any) -> Any:
    """`a @ b`, as an ordinary array of objects."""
    if hasattr(a, "tocsr"):
        return _sparse_product(a, plain(b))
    if hasattr(b, "tocsr"):
        return _sparse_product(b.T, plain(a).T).T
    a, b = plain(a), plain(b)
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        return np.matmul(a, b)
    entries = _native.trace.products(np.atleast_2d(a).tolist(), np.atleast_2d(b.T).tolist())
    return objects(entries, a.shape[:-1] + b.shape[1:])


_PRODUCTS: dict[str, Callable[..., Any]] = {
    "matmul": matmul,
    "vecdot": lambda a, b: (symbolic(plain(a)) * b).sum(-1),
    "matvec": lambda a, b: (a * symbolic(plain(b))[..., None, :]).sum(-1),
}


# Rules are found by name, so a ufunc must come from one of these modules: another library's could
# have the same name and compute something else.
_HOMES = ("numpy._core.umath", "numpy.core.umath", "scipy.special", "scipy.special._ufuncs")


def _require_room(results: int) -> None:
    if results > _native.trace.MAX_OPERATIONS:
        raise refusal(f"has more than {_native.trace.MAX_OPERATIONS} operations")


def _ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    name, targets = ufunc.__name__, options.pop("out", None)
    options.pop("dtype", None)
    options.pop("casting", None)
    chosen = options.pop("where", True) if method == "__call__" else True
    if holds_symbols(options.get("where", True)):
        _no_truth()
    if name.endswith("(vectorized)"):
        result = getattr(ufunc, method)(*map(plain, inputs), **options)
    elif not any(vars(sys.modules.get(home, sys)).get(name) is ufunc for home in _HOMES):
        raise refusal(f"calls a compiled function {name}, which cannot be traced")
    elif name in _PRODUCTS and not options:
        result = _PRODUCTS[name](*inputs)
    elif name in RULES:
        # Sums and products have an identity, and may run over several axes; so may extremes.
        identity = {"identity": ufunc.identity} if ufunc.nin == 2 else {}
        is_sum = name == "add" and method not in ("__call__", "outer")
        rule = np.frompyfunc(RULES["count" if is_sum else name], ufunc.nin, 1, **identity)
        if method == "at" and inputs[0].dtype != object:
            _no_number()
        operands = [
            v if method.endswith("at") and i == 1 else plain(v) for i, v in enumerate(inputs)
        ]
        if method == "__call__":
            _require_room(np.broadcast(*operands).size)
        with np.errstate(all="ignore"):  # Folding constants sets the processor's flags.
            result = getattr(rule, method)(*operands, **options)
    else:
        raise refusal(f"calls {name}, which cannot be traced")
    if targets is None:
        return symbolic(result)
    if targets[0].dtype != object:
        _no_number()
    plain(targets[0])[...] = result if chosen is True else where(chosen, result, targets[0])
    return targets[0]


def _function(
    _: Any, /, func: Any, types: Iterable[type], args: Iterable[Any], kwargs: Mapping[str, Any]
) -> Any:
    if func in FUNCTIONS:
        return symbolic(FUNCTIONS[func](*args, **kwargs))
    # An array's own method runs NumPy's ordinary code.
    return symbolic(np.empty(0).__array_function__(func, (np.ndarray,), args, kwargs))


def _no_number(*_: Any) -> NoReturn:
    raise refusal(
        "needs the numerical value of a symbol. Use NumPy's functions, not the math module's, and "
        "collect results in a list or in np.zeros_like(x), not in an array of floats"
    )


def _no_truth(*_: Any) -> NoReturn:
    raise refusal(
        "branches on a symbol, but is run only once, for all inputs. "
        "Use covalue.minimum, covalue.maximum or covalue.where instead"
    )


_SEQUENCES = (np.ndarray, list, tuple)


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        return (getattr(np, name) if isinstance(other, _SEQUENCES) else RULES[name])(*operands)

    return method


class Symbol(_native.trace.Expr):
    """A real number that is not known yet."""

    __slots__ = ()
    shape, ndim, size, imag = (), 0, 1, 0.0

    def __repr__(self) -> str:
        return "<symbol>"

    def __getattr__(self, name: str) -> Any:
        if name in ("real", "T"):
            return self
        if name in ("clip", "sum", "mean", "reshape", "ravel", "copy", "item", "astype"):
            return getattr(plain(self).view(SymbolArray), name)
        if name in RULES:  # On an ordinary array of objects, `np.sin` calls each one's `sin`.
            return partial(RULES[name], self)
        raise AttributeError(f"a symbol has no attribute {name!r}")

    def __neg__(self) -> Any:
        return RULES["negative"](self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return RULES["absolute"](self)

    def __invert__(self) -> Any:
        return RULES["invert"](self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __round__(self, digits: int = 0) -> Any:
        return RULES["rint"](self * 10.0**digits) / 10.0**digits

    def __deepcopy__(self, _: Any = None) -> Any:
        return self

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __xor__ = __rxor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __copy__ = __deepcopy__
    __bool__ = _no_truth
    __float__ = __int__ = _no_number
    __array_ufunc__, __array_function__ = _ufunc, _function


numbers.Real.register(Symbol)


class Truth(Symbol):
    """The outcome of a comparison, 0 or 1. To `&`, `|`, `~` and `+` it is a boolean."""

    __slots__ = ()


class SymbolArray(np.ndarray[Any, Any]):
    """An array of symbols and numbers."""

    __array_ufunc__, __array_function__ = _ufunc, _function
    __array_priority__ = 20.0  # Above a sparse matrix's, so that `x @ matrix` comes here.

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        """A copy that is still of symbols, with the values that the conversion would give."""
        kind, copy = np.dtype(dtype).kind, symbolic(plain(self).copy())
        if kind not in "fOib":
            raise refusal(f"converts symbols to {np.dtype(dtype)}, but they can only be floats")
        return np.trunc(copy) if kind == "i" else copy != 0 if kind == "b" else copy + 0.0

    @property  # type: ignore[misc]
    def real(self) -> Any:
        """The array itself."""
        return self

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        """Zeros."""
        return np.zeros(self.shape)

    var, std = partialmethod(np.var), partialmethod(np.std)
    argmax, argmin = partialmethod(np.argmax), partialmethod(np.argmin)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.dtype != object:  # As from `np.zeros_like(x, int)`, which has no room for symbols.
            np.asarray(self)[key] = value
            return
        if isinstance(key, SymbolArray) and key.shape == self.shape and np.ndim(value) == 0:
            key, value = ..., where(key, value, self)
        elif isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()  # An entry would otherwise hold the array itself.
        plain(self)[key] = value


def holds_symbols(*values: Any) -> bool:
    """Whether any of these scalars, arrays or lists is made of objects."""
    return any(np.asarray(value).dtype == object for value in values)


def _elementwise(function: Callable[..., Any], *values: Any) -> Any:
    return function(*(symbolic(plain(v)) for v in values) if holds_symbols(*values) else values)


def maximum(a: Any, b: Any) -> Any:
    """`np.maximum`, for numbers and for any array or list that holds symbols."""
    return _elementwise(np.maximum, a, b)


def minimum(a: Any, b: Any) -> Any:
    """`np.minimum`, for numbers and for any array or list that holds symbols."""
    return _elementwise(np.minimum, a, b)


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    """`np.where`, for numbers and for any array or list that holds symbols."""
    return _elementwise(np.where, condition, then, otherwise)
