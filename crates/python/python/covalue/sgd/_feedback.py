"""Learning rates that depend on the state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks, _native
from .._arrays import Array, real
from .._points import between
from .._trace import trace
from ._wrapper import Wrapper


class Feedback(Wrapper[_native.sgd.Feedback]):
    """A learning rate `law(x, mean, progress, parameters)`.

    Args:
        law: Written with NumPy, and traced. `mean` is that of all paths, and `progress` is the
            step over the number of steps. A run in which the rate turns negative is refused.
        dimension: The length of x.
        parameters: A vector; or several as rows, which hold at evenly spaced values of progress
            from 0 to 1, and are interpolated linearly.

    Raises:
        InputError: if `law` cannot be traced, or does not return one number.
    """

    def __init__(self, law: Callable[..., Any], dimension: int, parameters: ArrayLike = ()) -> None:
        rows, size = real("parameters", parameters, 2), _checks.size("dimension", dimension, 1)
        points = [None, None, between(0, 1), rows]
        traced = trace(law, size, size, (), rows.shape[1], name="law", shape=(), points=points)
        self._native = _native.sgd.Feedback(traced.native, np.linspace(0, 1, len(rows)), rows)

    def __call__(self, x: ArrayLike, mean: ArrayLike, progress: float) -> float:
        """The rate at `x`, when a share `progress` of the run is done.

        A run on its own takes `mean` from a simulated ensemble.

        Raises:
            InputError: if a point has the wrong length, or the rate is negative or not finite.
        """
        return self._native.rate(x, mean, progress)

    @property
    def knots(self) -> Array:
        """The values of progress at which the parameters are given."""
        return self._native.knots()

    @property
    def parameters(self) -> Array:
        """The parameters, a row for each knot."""
        return self._native.parameters()

    def __repr__(self) -> str:
        knots, size = self.parameters.shape
        return f"Feedback(dimension={self._native.dimension()}, parameters={size}, knots={knots})"
