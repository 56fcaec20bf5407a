"""Traces a step, and turns the coordinates of its states and actions into numbers and back."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array
from .._checks import size
from .._errors import InputError
from .._points import whole
from .._trace import Shape, check_signature, trace
from . import _inputs
from ._inputs import Integers, Labels


def sizes(**given: Any) -> list[Shape]:
    """The sizes of the coordinates of the states, the actions and the events."""
    shapes = []
    for name, value in given.items():
        listed = value if isinstance(value, list | tuple) or np.ndim(value) else [value]
        shapes.append(tuple(size(f"{name}[{axis}]", n, 1) for axis, n in enumerate(listed)))
    _native.mdp.Model.check_sizes(shapes)
    return shapes


def traced(step: Callable[..., Any], shapes: list[Shape], time_dependent: bool) -> _native.Function:
    """The step as one native function, which gives the next state, the payoff and the chance."""
    hint = "" if time_dependent else ". If it takes the period, pass time_dependent=True"
    check_signature(step, "step", 3 + time_dependent, hint)
    axes = len(shapes[0])

    def outputs(*arguments: Any) -> list[Any]:
        outcome = step(*arguments)
        if not isinstance(outcome, list | tuple) or len(outcome) != 3:
            raise InputError(
                "step must return three things: the next state, the payoff, the chance"
            )
        after = outcome[0]
        after = list(after) if isinstance(after, list | tuple) or np.ndim(after) else [after]
        if len(after) != axes:
            raise InputError(f"step's next state has length {len(after)}, but must have {axes}")
        return [*after, *outcome[1:]]

    arguments: list[Shape] = [(len(shape),) for shape in shapes] + [()] * time_dependent
    points = [whole(shape) for shape in shapes] + [_periods] * time_dependent
    return trace(outputs, *arguments, name="step", shape=(axes + 2,), points=points).native


def flat(name: str, values: Any, shape: Shape | None) -> Any:
    """An array of the states' `shape` as a vector. A vector stays as it is."""
    if shape is None or len(shape) == 1 or (array := _array(name, values)).ndim == 1:
        return values
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but must have the states' shape {shape}")
    return array.ravel()


def shaped(values: NDArray[Any], shape: Shape | None) -> NDArray[Any]:
    """Gives the last axis the states' `shape`, if it has an entry for each of them."""
    if shape is None or values.shape[-1] != math.prod(shape):
        return values
    return values.reshape(values.shape[:-1] + shape)


def members(name: str, states: Any, shape: Shape | None) -> Any:
    """A set of states, as a flat mask or their numbers, from a mask or rows of coordinates."""
    if shape is None or states is None:
        return states
    array = _array(name, list(states) if isinstance(states, set | frozenset) else states)
    if array.size == 0:
        return np.zeros(0, np.int64)
    if array.dtype.kind == "b" or (array.ndim < 2 and len(shape) == 1):
        return flat(name, array, shape)
    if array.ndim != 2 or array.shape[1] != len(shape):
        forms = f"a boolean mask of shape {shape}, or list states of {len(shape)} coordinates"
        raise InputError(f"{name} must be {forms}")
    return _numbers(name, array, shape)


def numbered(name: str, states: Any, shape: Shape | None) -> Any:
    """The number of a state, or of each of a list. States on a grid are given by coordinates."""
    if shape is None or len(shape) == 1:
        return states
    array = _array(name, states)
    if array.shape[-1:] != (len(shape),) or array.ndim > 2:
        raise InputError(f"{name} must be a state of {len(shape)} coordinates, or a list of them")
    return _numbers(name, array, shape).reshape(array.shape[:-1])


def located(numbers: Integers, shape: Shape | None) -> Integers:
    """The reverse of `numbered`: states on a grid get a last axis for their coordinates."""
    is_plain = shape is None or len(shape) == 1
    return numbers if is_plain else np.stack(np.unravel_index(numbers, shape or ()), axis=-1)


def distribution(name: str, given: Any, shape: Shape | None, states: int) -> Array:
    """A chance for each state, from those chances or from one state."""
    is_state = shape is not None and _array(name, given).shape == (len(shape),) != (states,)
    return _inputs.distribution(name, numbered(name, given, shape) if is_state else given, states)


class Coordinates(Labels):
    """Actions that are points of a grid. Several coordinates make a policy's last axis."""

    def __init__(self, states: Shape, actions: Shape) -> None:
        super().__init__()
        self._states, self._actions = states, actions

    def decode(self, codes: Integers) -> NDArray[Any]:
        numbers = shaped(codes, self._states)
        if len(self._actions) < 2:
            return numbers
        return np.stack(np.unravel_index(numbers, self._actions), axis=-1)

    def encode(self, policy: Any) -> Integers:
        if len(self._actions) < 2:
            return _inputs.whole("policy", flat("policy", policy, self._states))
        array, wanted = _array("policy", policy), (*self._states, len(self._actions))
        if array.shape != wanted:
            raise InputError(f"policy has shape {array.shape}, but must have shape {wanted}")
        return _numbers("policy", array, self._actions)


def _periods(shares: Array) -> Integers:
    """Where to compare a trace with its step. The horizon is unknown, so most periods are early."""
    return (100 * shares**3).astype(np.int64)


def _array(name: str, value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} must be an array: {error}") from None


def _numbers(name: str, points: NDArray[Any], shape: Shape) -> Integers:
    """The numbers of the points whose coordinates lie along the last axis."""
    rows = _inputs.whole(name, points.ravel()).reshape(-1, len(shape))
    if (outside := ((rows < 0) | (rows >= shape)).any(axis=1)).any():
        raise InputError(f"{name} holds {rows[outside][0].tolist()}, which is outside {shape}")
    return np.asarray(np.ravel_multi_index(tuple(rows.T), shape), np.int64)
