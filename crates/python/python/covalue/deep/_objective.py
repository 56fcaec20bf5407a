"""What training minimises, and the data that it is measured on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._points import between
from .._results import Result
from .._trace import trace

_OBJECTIVE = _native.deep.OBJECTIVE


class Layout(NamedTuple):
    """A stage's widths, and the place of its parameters. Only flows have `controls`."""

    kind: str
    start: int
    end: int
    inputs: int
    outputs: int
    controls: int | None


@dataclass(frozen=True)
class Objective:
    """The mean over the samples of a loss and of running costs, plus penalties.

    Attributes:
        loss: "squared" (the mean over the outputs) or "cross_entropy", whose targets are rows of
            probabilities, or classes counted from zero.
        weight_decay: The weight of the integral of `|theta|^2`, in which a dense stage is one unit
            of time. `None` lets `train` choose it, and is zero everywhere else.
        smoothness: The weight of the integral of `|d theta / dt|^2` along each flow.
        state_cost: The weight of the integral of `|x|^2` along each flow.
        running_cost: A function `(x, y, t)` of the state, the sample's target and the time,
            written with NumPy, whose integral along each flow is added.
    """

    loss: str = _OBJECTIVE["loss"]
    weight_decay: float | None = None
    smoothness: float = _OBJECTIVE["smoothness"]
    state_cost: float = _OBJECTIVE["state_cost"]
    running_cost: Callable[[Any, Any, Any], Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """The quantities of the maximum principle, in the network's units.

    Attributes:
        objective: The objective.
        states: The state before each layer and after the last, with a row for each sample.
        costates: The derivative of each sample's remaining cost in each of those states, times
            its weight over the mean weight.
        hamiltonians: The Hamiltonian of each layer.
        residuals: The length of each Hamiltonian's gradient in its layer's parameters.
    """

    objective: float
    states: list[Array]
    costates: list[Array]
    hamiltonians: Array
    residuals: Array

    @property
    def residual(self) -> float:
        """The largest of `residuals`: zero where the maximum principle holds."""
        return float(self.residuals.max())


def samples(name: str, value: ArrayLike, width: int) -> ArrayLike:
    """`value` as rows of `width` numbers. A vector is one row, unless the width is one."""
    if width > 1:
        return value
    array = real(name, value)
    return array.reshape(-1, 1) if array.ndim < 2 else array


def native_data(
    layout: list[Layout],
    x: ArrayLike,
    y: ArrayLike,
    objective: Objective | None,
    weights: ArrayLike | None,
) -> _native.deep.Data:
    """The samples, targets, weights and objective as the native module takes them."""
    inputs, outputs = layout[0].inputs, layout[-1].outputs
    x, y = samples("x", x, inputs), samples("y", y, outputs)
    if objective is not None and not isinstance(objective, Objective):
        raise InputError(f"objective is {objective!r}, but must be an Objective")
    if objective and objective.loss == "cross_entropy" and (classes := real("y", y)).ndim == 1:
        y = _one_hot(classes, outputs)
    if isinstance(y, np.ndarray) and y.ndim == 1 and len(y) != outputs:
        raise InputError(f"y has shape {y.shape}, but must have rows of length {outputs}")
    if objective is None:
        return {"x": x, "y": y, "weights": weights, "objective": None}
    cost = None
    if objective.running_cost is not None:
        width = next((stage.inputs for stage in layout if stage.controls), inputs)
        points = [x if layout[0].controls else None, y, between(0, 1)]
        cost = trace(
            objective.running_cost, width, outputs, (), name="running_cost", shape=(), points=points
        ).native
    settings: _native.deep.ObjectiveSettings = {
        "loss": objective.loss,
        "weight_decay": objective.weight_decay,
        "smoothness": objective.smoothness,
        "state_cost": objective.state_cost,
    }
    return {"x": x, "y": y, "weights": weights, "objective": _native.deep.Objective(settings, cost)}


def _one_hot(classes: Array, count: int) -> Array:
    rows: Array = (classes[:, None] == np.arange(count)).astype(np.float64)
    unknown = np.flatnonzero(~rows.any(axis=1))
    if unknown.size:
        found = f"{classes[unknown[0]]} at {unknown[0]}"
        raise InputError(f"y holds {found}, but must hold classes from 0 to {count - 1}")
    return rows
