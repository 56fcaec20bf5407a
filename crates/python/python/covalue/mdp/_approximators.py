"""Spaces of functions of the state, and the functions that are fitted in them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._trace import trace


def rows(name: str, values: Any) -> tuple[Array, tuple[int, ...]]:
    """A matrix with one of `values`, which are scalars or vectors, in each row; and their shape."""
    array = real(name, values)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has shape {array.shape}, but must list scalars or vectors")
    return (array if array.ndim == 2 else array[:, None]), array.shape[1:]


class _Fit:
    def __init__(
        self,
        native: _native.mdp.Values | _native.mdp.Policy,
        state: tuple[int, ...],
        result: tuple[int, ...] = (),
    ) -> None:
        self._native, self._state, self._result = native, state, result

    def __call__(self, states: ArrayLike) -> Array:
        """The result for one state, or for each of an array of them."""
        array = real("states", states)
        batch = array.shape[: array.ndim - len(self._state)]
        if batch + self._state != array.shape:
            raise InputError(f"states has shape {array.shape}, but a state has shape {self._state}")
        found = self._native.at(array.reshape(-1, *self._state or (1,)))
        return found.reshape(batch + self._result)[()]

    def __repr__(self) -> str:
        action = f", action_shape={self._result}" if isinstance(self, Policy) else ""
        return f"{type(self).__name__}(state_shape={self._state}{action})"

    def __getstate__(self) -> tuple[Any, ...]:
        return type(self._native).__name__, self._native.save(), self._state, self._result

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        kind, saved, self._state, self._result = state
        self._native = getattr(_native.mdp, kind)(saved)


class ValueFunction(_Fit):
    """A fitted value function. Call it on states. It can be pickled."""


class Policy(_Fit):
    """A fitted policy. Call it on states for their actions. It can be pickled."""


class Approximator(ABC):
    """A space of functions of the state."""

    @abstractmethod
    def _convert(self, points: Array, state: tuple[int, ...]) -> _native.mdp.Approximator: ...

    def fit(self, states: ArrayLike, values: ArrayLike) -> ValueFunction:
        """Extrapolates `values` from `states` by penalised least squares (2.11).

        Raises `InputError` unless there is a finite value for each state.
        """
        points, state = rows("states", states)
        return ValueFunction(self._convert(points, state).fit(points, values), state)


@dataclass(frozen=True)
class Polynomial(Approximator):
    """Polynomials up to a total degree: the parametric form 2.7."""

    degree: int = 2

    def _convert(self, points: Array, state: tuple[int, ...]) -> _native.mdp.Approximator:
        return _native.mdp.Approximator.polynomial(self.degree)


@dataclass(frozen=True)
class Features(Approximator):
    """A constant and the features that `function(state)` lists, written with NumPy and traced.

    `ridge` is the penalty on their squared weights.
    """

    function: Callable[[Any], Any]
    ridge: float = 0.0

    def _convert(self, points: Array, state: tuple[int, ...]) -> _native.mdp.Approximator:
        traced = trace(self.function, state, name="features", points=[points])
        return _native.mdp.Approximator.features(traced.native, self.ridge)


@dataclass(frozen=True)
class Kernel(Approximator):
    """A Matérn 5/2 kernel scaled to the states, on at most `centers` centres spread over them.

    `fit` takes the width and the penalty of least leave-one-out error.
    """

    centers: int = _native.mdp.CENTERS

    def _convert(self, points: Array, state: tuple[int, ...]) -> _native.mdp.Approximator:
        return _native.mdp.Approximator.kernel(self.centers)


@dataclass(frozen=True)
class GaussianKernel(Approximator):
    """The kernel exp(-|x - y|² / (2 length_scale²)), with a centre at each state, as given.

    `ridge` is the penalty of 2.11, and `intercept` adds a constant that is not penalised.
    """

    length_scale: ArrayLike
    ridge: float
    intercept: bool = True

    def _convert(self, points: Array, state: tuple[int, ...]) -> _native.mdp.Approximator:
        return _native.mdp.Approximator.gaussian(self.length_scale, self.ridge, self.intercept)


def native_space(
    approximator: Any, points: Array, state: tuple[int, ...]
) -> _native.mdp.Approximator:
    """The native form of an approximator, which is `Kernel()` by default."""
    if not isinstance(approximator, Approximator | None):
        raise InputError(
            f"{approximator!r} is no approximator: use Kernel(), Polynomial() or Features()"
        )
    return (approximator or Kernel())._convert(points, state)
