"""Compares traces with the function that they were recorded from, by calling it on numbers."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ._arrays import Array
from ._native import Function
from ._points import Rows, drawn, uniform

_POINTS = 16
"""The number of calls of the function on numbers. Together they cost less than tracing it."""

_SEARCHED_POINTS = 4096
"""The number of points at which two traces are compared. It is larger because no Python runs."""

_NUMBERS = 2**21
"""Very long arguments get fewer points, so that they hold about this many numbers in all."""

_TOLERANCE = 1e-6
"""The relative difference allowed. It is loose enough for constants in single precision."""

_NUDGES, _NUDGE = 8, 1e-10
"""Rounding error is estimated from this many perturbations of the arguments, of this size."""


class Witness:
    """A function's values at some points of its domain, each of which is computed once.

    A point where it raises an error, or gives NaN, is not compared.
    """

    def __init__(
        self, function: Callable[..., Array], shapes: Sequence[tuple[int, ...]], domains: Any
    ) -> None:
        self._function, self._shapes, self._domains = function, shapes, domains
        self._sizes = [math.prod(shape) for shape in shapes]
        self._values: list[Array | Exception] = []

    @cached_property
    def _points(self) -> list[Rows]:
        return self._drawn(_POINTS, 0)

    def _drawn(self, most: int, outputs: int) -> list[Rows]:
        count = _NUMBERS // max(sum(self._sizes) + outputs, 1)
        return drawn(self._domains, self._sizes, min(most, max(count, 2)))

    @property
    def has_whole_arguments(self) -> bool:
        """Whether ties are common, so that a rounding can decide a comparison."""
        return any(rows.dtype.kind == "i" for rows in self._points)

    def raises(self, kind: type[BaseException]) -> bool:
        """Whether the function raises such an error on numbers."""
        return any(type(value) is kind for value in self._called())

    def look_between(self, first: Function, second: Function) -> None:
        """Adds points at which two traces differ, so that the function can decide between them."""
        many = self._drawn(_SEARCHED_POINTS, first.outputs)
        with np.errstate(all="ignore"):
            differs = _differs(_evaluated(first, many), _evaluated(second, many))
        chosen = np.flatnonzero(differs.any(1))[:_POINTS]
        self._points = [np.vstack([a, b[chosen]]) for a, b in zip(self._points, many, strict=True)]

    def difference(self, native: Function) -> str | None:
        """How a trace differs from the function, if it does."""
        values = self._called()
        known = [i for i, value in enumerate(values) if not isinstance(value, Exception)]
        if not known:
            return None
        expected, points = [np.asarray(values[i]) for i in known], [a[known] for a in self._points]
        if sizes := {value.size for value in expected} - {native.outputs}:
            return f"it gives {sizes.pop()} numbers, and its trace {native.outputs}"
        found = _evaluated(native, points)
        with np.errstate(all="ignore"):
            differs = _differs(found, np.array(expected))
            if differs.any():
                differs = _differs(found, np.array(expected), _rounding(native, points, found))
        if not differs.any():
            return None
        i, entry = np.argwhere(differs)[0]
        at = ", ".join(np.array2string(rows[i], precision=4, threshold=12) for rows in points)
        return f"at {at}, entry {entry} is {expected[i][entry]:.9g}, not {found[i, entry]:.9g}"

    def _called(self) -> list[Array | Exception]:
        with np.errstate(all="ignore"):
            for i in range(len(self._values), len(self._points[0])):
                parts = zip(self._points, self._shapes, strict=True)
                point = [rows[i].reshape(shape).copy()[()] for rows, shape in parts]
                try:
                    self._values.append(self._function(*point))
                except Exception as error:
                    self._values.append(error)
        return self._values


def _evaluated(native: Function, points: list[Rows]) -> Array:
    count = len(points[0])
    flat = native.rows(count, [rows.ravel().astype(float) for rows in points])
    return flat.reshape(count, native.outputs)


def _sizes(values: Array) -> Array:
    return np.where(np.isfinite(values), abs(values), 0.0)


def _typical(sizes: Array) -> Array:
    """The upper quartile of each column."""
    return np.asarray(np.sort(sizes, axis=0)[3 * len(sizes) // 4])


def _differs(found: Array, expected: Array, slack: Array | float = 0.0) -> Rows:
    """Each entry is judged by its own size, and near a zero by its size at the other points."""
    sizes = _sizes(expected)
    is_close = abs(found - expected) <= _TOLERANCE * (sizes + _TOLERANCE * _typical(sizes)) + slack
    # The sign of a pole is that of a zero, which simplification does not keep.
    return np.where(np.isinf(expected), np.isfinite(found), ~is_close & ~np.isnan(expected))


def _rounding(native: Function, points: list[Rows], found: Array) -> Array:
    """How far rounding may have moved each result, where terms cancel or a branch is near."""
    spread = np.zeros_like(found)
    for seed in range(_NUDGES):
        # Whole numbers are exact, and may be indices or labels.
        nudged = [
            a * (1 + _NUDGE * (a != np.floor(a)) * (uniform(a.shape, seed * len(points) + k) - 0.5))
            for k, a in enumerate(points)
        ]
        spread = np.maximum(spread, _sizes(_evaluated(native, nudged) - found))
    return 4 * np.maximum(spread, _typical(spread))
