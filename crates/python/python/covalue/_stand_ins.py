"""Runs a function that was written for floats on symbols.

`np.zeros`, `math.sin` and the built-in `max` never ask a symbol how to handle it. So a copy of the
function is made, in which the names of these and of their kind lead to stand-ins. Neither the
function nor any module is changed.
"""

import builtins
import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial, reduce
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ._symbol import FUNCTIONS, RULES, Symbol, Truth, holds_symbols, matmul, plain, symbolic

_LIBRARIES = {"covalue", "numpy", "scipy", *sys.stdlib_module_names}
_MODULE_FIELDS = ("__name__", "__package__", "__path__", "__spec__")
_OF_DATA = ("__getitem__", "__iter__", "__array__", "__bool__", "__add__", "__mul__")


def _fillable(original: Any, *args: Any, **options: Any) -> Any:
    """`np.zeros` and the like, with room for symbols."""
    array = original(*args, **options)
    return symbolic(array.astype(object)) if array.dtype.kind in "fO" and array.ndim else array


def _array(original: Any, value: Any, dtype: Any = None, **options: Any) -> Any:
    is_real = dtype is None or np.dtype(dtype).kind in "fO"
    if not (is_real and holds_symbols(value)):
        return original(value, dtype, **options)
    return symbolic(original(value, object, **options))


def _extreme(name: str, original: Any, *args: Any, **options: Any) -> Any:
    values = list(args[0] if len(args) == 1 else args)
    is_traced = not options and any(isinstance(value, Symbol) for value in values)
    return reduce(RULES[name], values) if is_traced else original(values, **options)


def _isinstance(original: Any, value: Any, kinds: Any) -> Any:
    """A symbol is of the type of the number that it stands for."""
    if isinstance(value, Symbol):
        value = np.True_ if isinstance(value, Truth) else np.float64()
    return original(value, kinds)


def _lifting(original: Any, *args: Any, **options: Any) -> Any:
    """One of NumPy's functions, which would not see the symbols inside a list."""
    is_container = (isinstance(a, list | tuple | np.ndarray) and holds_symbols(a) for a in args)
    lifted = (symbolic(plain(a)) if it else a for a, it in zip(args, is_container, strict=True))
    return original(*lifted, **options)


class _Ufunc:
    """A universal function that sees the symbols inside a list, as do its methods."""

    def __init__(self, original: np.ufunc) -> None:
        self.original = original

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _lifting(self.original, *args, **options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.original, name)
        return partial(_lifting, found) if callable(found) else found


def _uncompiled(compiled: Any) -> Any:
    """The Python function that Numba compiled, elementwise if Numba made it so."""
    function = translated(compiled.__wrapped__)
    return np.frompyfunc(function, compiled.nin, 1) if hasattr(compiled, "nin") else function


def _on_symbols(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in that follows `rule` if it is given symbols."""
    return lambda original, *args, **options: (
        symbolic(rule(*(symbolic(plain(a)) if holds_symbols(a) else a for a in args), **options))
        if holds_symbols(*args)
        else original(*args, **options)
    )


def _logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    top = a.max(axis, keepdims=True)
    total = top + np.log(np.exp(a - top).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


def _log_softmax(x: Any, axis: Any = None) -> Any:
    return x - _logsumexp(x, axis, keepdims=True)


_OF_LISTS = "all amax amin any argmax argmin clip cumsum max mean median min sort std sum var where"

_MATH: dict[str, Callable[..., Any]] = {
    **{name: RULES[name] for name in RULES if name not in ("remainder", "hypot", "log")},
    **{"a" + name[3:]: RULES[name] for name in RULES if name.startswith("arc")},
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "hypot": lambda *sides: FUNCTIONS[np.linalg.norm](sides),
    "pow": RULES["power"],
    "fsum": sum,
}

# Each takes the original, and then its arguments. The key is the original's package and name.
_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    **{("numpy", name): _array for name in ("array", "asarray", "asanyarray")},
    **{
        ("numpy", name): _fillable for name in ("zeros", "ones", "empty", "full", "eye", "identity")
    },
    **{("numpy", f"{name}_like"): _fillable for name in ("zeros", "ones", "empty")},
    **{("math", name): _on_symbols(rule) for name, rule in _MATH.items()},
    **{("numpy", name): _lifting for name in _OF_LISTS.split()},
    ("builtins", "isinstance"): _isinstance,
    ("builtins", "min"): partial(_extreme, "minimum"),
    ("builtins", "max"): partial(_extreme, "maximum"),
    **{
        (package, name): _on_symbols(getattr(np.linalg, name))
        for package in ("numpy", "scipy")
        for name in ("solve", "inv", "det", "norm")
    },
    ("scipy", "logsumexp"): _on_symbols(_logsumexp),
    ("scipy", "log_softmax"): _on_symbols(_log_softmax),
    ("scipy", "softmax"): _on_symbols(lambda x, axis=None: np.exp(_log_softmax(x, axis))),
}


class _Normal:
    """SciPy's normal distribution, whose own methods test their arguments."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.original(*args, **options)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.original, name)
        return partial(_on_symbols(_NORMAL[name]), found) if name in _NORMAL else found


def _normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return np.frompyfunc(RULES["ndtr"], 1, 1)((x - loc) / scale)


def _normal_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return -(((x - loc) / scale) ** 2) / 2 - np.log(scale * np.sqrt(2 * np.pi))


_NORMAL: dict[str, Callable[..., Any]] = {
    "cdf": _normal_cdf,
    "sf": lambda x, loc=0, scale=1: _normal_cdf(loc, x, scale),
    "logpdf": _normal_logpdf,
    "pdf": lambda *args, **options: np.exp(_normal_logpdf(*args, **options)),
}


class _LikeFloat(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float)

    def __call__(cls, value: Any = 0.0) -> Any:
        return float(value) if not holds_symbols(value) else plain(value).item() + 0.0


class _Float(metaclass=_LikeFloat):
    """`float`, which lets a symbol through."""

    dtype = np.dtype(float)


def _sparse(matrix: Any) -> Any:
    """A SciPy sparse matrix that can be multiplied by symbols."""
    kind = type(matrix)

    def times(self: Any, other: Any) -> Any:
        is_traced = not hasattr(other, "tocsr") and holds_symbols(other)
        return symbolic(matmul(self, other)) if is_traced else kind.__matmul__(self, other)

    twin = copy.copy(matrix)
    twin.__class__ = type(kind.__name__, (kind,), {"__matmul__": times})
    return twin


class _Proxy:
    """A module, or one of the user's objects, whose attributes are stand-ins."""

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, "target", target)

    def __getattribute__(self, name: str) -> Any:
        return translated(getattr(object.__getattribute__(self, "target"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "target"), name, value)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__call__(*args, **options)  # The target's, through `__getattribute__`.


def _is_model(value: Any) -> bool:
    """Whether `value` is an object of the user's, and no container, array or constant."""
    kind = type(value)
    is_data = isinstance(value, Enum | type) or any(hasattr(kind, name) for name in _OF_DATA)
    # Compiled code may rely on getting its own handle back, and no proxy for it.
    is_compiled = not (hasattr(value, "__dict__") or hasattr(kind, "__slots__"))
    return not (is_data or is_compiled) and _package(kind.__module__) not in _LIBRARIES


def _import(*args: Any, **options: Any) -> Any:
    return translated(__import__(*args, **options))


class _Globals(dict[str, Any]):
    def __init__(self, names: dict[str, Any]) -> None:
        # The interpreter reads these without `__missing__`: to import, and to find `__import__`.
        super().__init__({name: names[name] for name in _MODULE_FIELDS if name in names})
        self["__builtins__"] = vars(builtins) | {"__import__": _import}
        self.names = names

    def __missing__(self, name: str) -> Any:
        return translated(self.names[name] if name in self.names else vars(builtins)[name])


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _copy(function: FunctionType, copies: dict[Any, Any]) -> FunctionType:
    """A copy of the function that sees stand-ins. In a library's code only the closure changes."""
    names, cells = function.__globals__, function.__closure__ or ()
    names = names if _package(names.get("__name__")) in _LIBRARIES else _Globals(names)
    closure = tuple(CellType() for _ in cells)
    twin = FunctionType(function.__code__, names, None, function.__defaults__, closure)
    twin.__kwdefaults__, twin.__dict__ = function.__kwdefaults__, function.__dict__
    copies[function] = twin
    for new, old in zip(closure, cells, strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            new.cell_contents = translated(old.cell_contents, copies)
    return twin


def translated(value: Any, copies: dict[Any, Any] | None = None) -> Any:
    """The stand-in for `value`, or else `value`. `copies` lets a closure refer to itself."""
    copies = {} if copies is None else copies
    if value is float:
        return _Float
    if isinstance(value, np.ufunc):
        return _Ufunc(value)
    if _package(type(value).__module__) == "numba" and hasattr(value, "__wrapped__"):
        return _uncompiled(value)
    if _package(type(value).__module__) == "scipy" and type(value).__name__ == "norm_gen":
        return _Normal(value)
    if isinstance(value, ModuleType) or _is_model(value):
        return _Proxy(value)
    if isinstance(value, MethodType):
        return MethodType(translated(value.__func__, copies), translated(value.__self__))
    if isinstance(value, partial):
        return partial(translated(value.func, copies), *value.args, **value.keywords)
    if _package(type(value).__module__) == "scipy" and hasattr(value, "tocsr"):
        return _sparse(value)
    if not callable(value) or isinstance(value, type):
        return value
    package = _package(getattr(value, "__module__", None))
    if stand_in := _STAND_INS.get((package, getattr(value, "__name__", ""))):
        return partial(stand_in, value)
    if isinstance(value, FunctionType) and package not in ("numpy", "scipy"):
        return copies.get(value) or _copy(value, copies)
    return value
