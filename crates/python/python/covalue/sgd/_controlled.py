"""The online optimiser."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from ._wrapper import Wrapper


class ControlledSGD(Wrapper[_native.sgd.ControlledSgd]):
    """SGD that sets each coordinate's rate by the optimal feedback law, in place of a schedule.

    It is for convex losses, such as those of linear and logistic regression. On a neural network
    its loss depends on `max_rate`, and Adam does better.

    Rates start at `initial_rate`, which matters little, and never pass `max_rate`. An optimiser
    serves one array of parameters, and pickles with its state.

    Raises:
        InputError: unless 0 < `initial_rate` <= `max_rate`.
    """

    def __init__(self, initial_rate: float, max_rate: float) -> None:
        self._native = _native.sgd.ControlledSgd(initial_rate, max_rate)

    def step(self, parameters: NDArray[np.floating[Any]], gradient: ArrayLike) -> None:
        """Moves `parameters`, in place, against their stochastic `gradient`.

        Raises:
            InputError: if the shapes differ, the size is not that of earlier steps, or an entry is
                NaN or beyond 1e70. Neither the parameters nor the optimiser have then changed.
        """
        is_floats = isinstance(parameters, np.ndarray) and parameters.dtype.kind == "f"
        if not (is_floats and parameters.flags.writeable):
            raise InputError("parameters must be a writeable NumPy array of floats")
        slope = gradient if type(gradient) is np.ndarray else real("gradient", gradient)
        if slope.shape != parameters.shape:
            needed = f"but must have shape {parameters.shape}"
            raise InputError(f"gradient has shape {slope.shape}, {needed}")
        slope = slope.ravel()
        if parameters.dtype == np.float64 and parameters.flags.carray:
            self._native.step(np.asarray(parameters).ravel(), slope)
        else:
            moved = np.array(parameters, np.float64, order="C")
            self._native.step(moved.reshape(-1), slope)
            parameters[...] = moved

    @property
    def rates(self) -> Array:
        """The current rate of each coordinate, flattened: none before the first step."""
        return self._native.rates()

    def __repr__(self) -> str:
        native = self._native
        return f"ControlledSGD(initial_rate={native.initial_rate}, max_rate={native.max_rate})"
