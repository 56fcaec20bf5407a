"""Records a function that is written with NumPy, by calling it on symbols.

A function may behave differently on symbols than on numbers, so each trace is compared with the
function's own values before it is used.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._arrays import Array, real
from ._checks import finite
from ._errors import InputError, NoSolutionError
from ._recording import Recording, Untraceable, current, refusal
from ._stand_ins import translated
from ._symbol import Symbol, objects, plain, symbolic
from ._witness import Witness

Shape: TypeAlias = tuple[int, ...]

# These become an `InputError`. Any other error that a model also raises on numbers passes through.
_MISTAKES = (ValueError, TypeError, IndexError, AttributeError)

_PLAIN_NUMPY = (
    "Write it with NumPy's functions, on plain arrays of floats (no np.matrix, masked array or "
    "pandas labels), without try or tests of types, and draw no random numbers"
)

# What to do about the errors of NumPy and SciPy that hold these words.
_ADVICE = {
    "no callable": "Join symbols and numbers with np.hstack or np.stack, not np.array",
    "no supported conversion": "For a sparse matrix A, write x @ A.T in place of A @ x",
    "used as indices": "A symbol cannot be an index or a mask; use np.where or covalue.take",
    "valid indices": "To look a symbol up in a table, use covalue.take",
    "indices must be integers": "To look a symbol up in a table, use covalue.take",
}


@dataclass(frozen=True)
class Traced:
    """A recorded function, with the shapes of its arguments and of its result."""

    native: _native.Function
    arguments: tuple[Shape, ...]
    shape: Shape

    def __call__(self, *values: Any) -> Array:
        """The result at one point, or at each of several where arguments have a leading axis."""
        arrays = [real("argument", value) for value in values]
        shapes = zip(arrays, self.arguments, strict=True)
        leading = max((array.shape[: array.ndim - len(shape)] for array, shape in shapes), key=len)
        flat = self.native.rows(math.prod(leading), [array.ravel() for array in arrays])
        return flat.reshape(leading + self.shape)

    def apply(self, **values: Any) -> Any:
        """As a call, for a user's vectors or rows of them, which may hold symbols.

        The arguments are given in order, under the names that errors call them.
        """
        on_symbols = has_symbols(*values.values())
        arrays = []
        for (name, value), (size,) in zip(values.items(), self.arguments, strict=True):
            array = np.atleast_1d(
                _gathered(value) if on_symbols else finite(name, real(name, value))
            )
            if array.ndim > 2 or array.shape[-1] != size:
                raise InputError(f"{name} has shape {array.shape}, but must have rows of {size}")
            arrays.append(array)
        counts = {array.shape[:-1] for array in arrays} - {()}
        if len(counts) > 1:
            raise InputError(f"{' and '.join(values)} must have equally many rows")
        if not on_symbols:
            results = self(*arrays)
            if not np.isfinite(results).all():
                raise NoSolutionError(
                    f"the result is not finite at this {next(iter(values))}", "not_finite"
                )
            return results
        leading = max(counts, default=())
        rows = [np.broadcast_to(a, (math.prod(leading), a.shape[-1])).tolist() for a in arrays]
        entries = [entry for row in zip(*rows, strict=True) for entry in self.native.call(row)]
        return symbolic(objects(entries, leading + self.shape))


def has_symbols(*values: Any) -> bool:
    """Whether a symbol is among these scalars, arrays or lists of them."""

    def within(value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return value.dtype == object and any(map(within, value.flat))
        return (
            any(map(within, value))
            if isinstance(value, list | tuple)
            else isinstance(value, Symbol)
        )

    return current.get(None) is not None and within(values)


def trace(
    function: Callable[..., Any],
    *arguments: int | Shape,
    name: str,
    shape: Shape | None = None,
    points: Sequence[Any] | None = None,
) -> Traced:
    """Records `function`, which errors call `name`.

    Each of `arguments` is a length or a shape. The result must have `shape`, if that is given, but
    for axes of length one. `points` says where the function will be used, with an entry for each
    argument: a value, several as rows, a domain from `_points`, or `None` for anywhere.
    """
    shapes = tuple(size if isinstance(size, tuple) else (int(size),) for size in arguments)
    check_signature(function, name, len(shapes))
    if sum(map(math.prod, shapes)) > _native.trace.MAX_OPERATIONS:
        raise InputError(f"{name} has arguments of shapes {shapes}, too large to trace")
    witness = Witness(partial(_on_numbers, function), shapes, points or [None] * len(shapes))
    traced = _verified(function, name, shapes, witness)
    if shape is None:
        return traced
    if _squeezed(traced.shape) != _squeezed(shape):
        found, wanted = _described(traced.shape), _described(shape)
        raise InputError(f"{name} returns {found}, but must return {wanted}")
    return Traced(traced.native, shapes, shape)


def _verified(
    function: Callable[..., Any], name: str, shapes: tuple[Shape, ...], witness: Witness
) -> Traced:
    """The first trace that gives the function's values: as written, or else with stand-ins."""
    difference = None
    for has_stand_ins in (False, True):
        try:
            for traced in _candidates(
                translated(function) if has_stand_ins else function, shapes, witness
            ):
                if (found := witness.difference(traced.native)) is None:
                    return traced
                difference = difference or found
        except (Exception, Untraceable) as error:
            if has_stand_ins and difference is None:
                _explain(error, name, shapes, witness)
    raise InputError(
        f"{name} gives other values on symbols than on numbers: {difference}. {_PLAIN_NUMPY}"
    )


def _candidates(
    model: Callable[..., Any], shapes: tuple[Shape, ...], witness: Witness
) -> Iterator[Traced]:
    """The traces that `model` may mean, the fastest first.

    A sum of two comparisons may count them or join them by "or". A literal trace is not simplified,
    and so rounds as the function does. They differ at few points, so the witness is given those.
    """
    recording = Recording(adds_truths_as_or=False)
    usual = _recorded(model, shapes, recording, is_literal=False)
    others = (
        _recorded(model, shapes, Recording(as_or), is_literal)
        for is_literal, as_or in [(False, True), (True, False), (True, True)]
        if recording.has_added_truths or not as_or
    )
    is_in_doubt = recording.has_added_truths or witness.has_whole_arguments
    rivals = list(others) if is_in_doubt else []
    for rival in rivals:
        witness.look_between(usual.native, rival.native)
    yield usual
    yield from rivals or others


def _recorded(
    model: Callable[..., Any], shapes: tuple[Shape, ...], recording: Recording, is_literal: bool
) -> Traced:
    found: Shape = ()

    def body(symbols: list[list[Any]]) -> Any:
        nonlocal found
        inputs = zip(symbols, shapes, strict=True)
        result = _gathered(model(*(symbolic(objects(each, size)) for each, size in inputs)))
        found = result.shape
        return result.flat

    token = current.set(recording)
    try:
        native = _native.trace.record([math.prod(size) for size in shapes], body, is_literal)
    finally:
        current.reset(token)
        # NumPy and the model may catch what a symbol raises, or raise something else for it.
        if recording.failure is not None:
            raise recording.failure
    return Traced(native, shapes, found)


def _on_numbers(function: Callable[..., Any], *point: Any) -> Array:
    return _gathered(function(*point)).astype(float).ravel()


def _explain(
    error: BaseException, name: str, shapes: tuple[Shape, ...], witness: Witness
) -> NoReturn:
    """Raises what the user should see of an error from a call on symbols."""
    if isinstance(error, Untraceable):
        raise InputError(f"{name} {error}") from error
    if isinstance(error, MemoryError):
        raise InputError(f"{name} has more operations than there is memory for") from error
    is_its_own = not isinstance(error, _MISTAKES) and witness.raises(type(error))
    if is_its_own or isinstance(error, InputError):
        raise error
    problem = f"{type(error).__name__}: {error}"
    problem += "".join(f". {advice}" for sign, advice in _ADVICE.items() if sign in problem)
    raise InputError(f"{name} fails on symbols of shapes {shapes} with {problem}") from error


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
        raise refusal(f"returns parts of unequal shapes {[part.shape for part in parts]}")
    return np.stack(parts) if parts else plain([])


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _described(shape: Shape) -> str:
    if len(shape) > 1:
        return f"an array of shape {shape}"
    return f"a sequence of length {shape[0]}" if shape else "a scalar"
