"""Records a function that is written with NumPy, by calling it once on symbols."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from . import _array_rules, _native  # noqa: F401 (it registers its rules)
from ._arrays import Array, real
from ._errors import InputError
from ._stand_ins import translated
from ._symbol import TraceError, objects, plain, symbolic

Shape: TypeAlias = tuple[int, ...]

_FAILURES = (ValueError, TypeError, IndexError, AttributeError)

_PLAIN_NUMPY = "Write it with NumPy's functions and np.zeros_like(x), and draw no random numbers"

# What to do about the errors of NumPy and SciPy that hold these words.
_ADVICE = {
    "no callable": "Join symbols and numbers with np.hstack or np.stack, not np.array",
    "no supported conversion": "For a sparse matrix A, write x @ A.T in place of A @ x",
    "used as indices": "A symbol cannot be an index or a mask; use np.where",
}


@dataclass(frozen=True)
class Traced:
    """A recorded function, with the shapes of its arguments and of its result."""

    native: Any
    arguments: tuple[Shape, ...]
    shape: Shape

    def __call__(self, *values: Any) -> Array:
        """The result at one point, or at each of several where arguments have a leading axis."""
        arrays = [real("argument", value) for value in values]
        shapes = zip(arrays, self.arguments, strict=True)
        leading = max((array.shape[: array.ndim - len(shape)] for array, shape in shapes), key=len)
        flat: Array = self.native.rows(math.prod(leading), [array.ravel() for array in arrays])
        return flat.reshape(leading + self.shape)


def trace(
    function: Callable[..., Any], *arguments: int | Shape, name: str, shape: Shape | None = None
) -> Traced:
    """Records `function`, which errors call `name`.

    Each of `arguments` is a length or a shape. The result must have `shape`, if that is given, but
    for axes of length one.
    """
    shapes = tuple(size if isinstance(size, tuple) else (int(size),) for size in arguments)
    check_signature(function, name, len(shapes))
    found: Shape = ()

    def record(model: Callable[..., Any]) -> Any:
        def body(symbols: list[list[Any]]) -> Any:
            nonlocal found
            inputs = zip(symbols, shapes, strict=True)
            result = _gathered(model(*(symbolic(objects(each, size)) for each, size in inputs)))
            found = result.shape
            return result.flat

        return _native.trace.record(name, [math.prod(size) for size in shapes], body)

    try:
        try:
            native = record(function)
        except _FAILURES:
            native = None
        if native is None:
            # A function that is written for floats alone may still run among stand-ins.
            native = record(translated(function))
            _compare(function, native, shapes)
    except _FAILURES as error:
        # NumPy wraps what a symbol raises inside it.
        cause = error.__cause__ if isinstance(error.__cause__, TraceError) else error
        if isinstance(cause, TraceError):
            raise InputError(f"{name} {cause}") from error
        if isinstance(error, InputError):
            raise
        problem = f"{type(error).__name__}: {error}"
        problem += "".join(f". {advice}" for sign, advice in _ADVICE.items() if sign in problem)
        raise InputError(f"{name} fails on symbols of shapes {shapes} with {problem}") from error
    if shape is not None and _squeezed(found) != _squeezed(shape):
        raise InputError(f"{name} returns {_described(found)}, but must return {_described(shape)}")
    return Traced(native, shapes, found if shape is None else shape)


def _compare(function: Callable[..., Any], native: Any, shapes: tuple[Shape, ...]) -> None:
    """Requires that stand-ins changed nothing at one point, if the function is defined there."""
    rng = np.random.default_rng(0)
    point = [rng.uniform(0.1, 0.9, shape) for shape in shapes]
    found = native.rows(1, [argument.ravel() for argument in point])
    with np.errstate(all="ignore"):
        try:
            expected = _gathered(function(*(each[()] for each in point))).astype(float).ravel()
        except (ArithmeticError, *_FAILURES):
            return
        slack = 1e-5 * abs(expected) + 1e-9 * np.abs(expected).max(initial=0)
        if found.shape != expected.shape or np.any(abs(found - expected) > slack):
            raise TraceError(f"gives other values on symbols than on numbers. {_PLAIN_NUMPY}")


def check_signature(function: Any, name: str, count: int, hint: str = "") -> None:
    """Requires a function that takes `count` arguments."""
    if not callable(function):
        raise InputError(f"{name} is {function!r}, but must be a function")
    if inspect.isfunction(function):
        try:
            inspect.signature(function, follow_wrapped=False).bind(*range(count))
        except TypeError as error:
            raise InputError(f"{name} must take {count} argument(s): {error}{hint}") from None


def _gathered(result: Any) -> np.ndarray[Any, Any]:
    """The result as an array. In a list, an array of one entry counts as that entry."""
    if not isinstance(result, list | tuple):
        return plain(result)
    parts = [_gathered(part) for part in result]
    if len({part.shape for part in parts}) > 1:
        parts = [part.reshape(()) if part.size == 1 else part for part in parts]
    if len({part.shape for part in parts}) > 1:
        raise TraceError(f"returns parts of unequal shapes {[part.shape for part in parts]}")
    return np.stack(parts) if parts else plain([])


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _described(shape: Shape) -> str:
    if len(shape) > 1:
        return f"an array of shape {shape}"
    return f"a sequence of length {shape[0]}" if shape else "a scalar"
