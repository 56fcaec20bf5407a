"""The parts of a network."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import size
from .._errors import InputError
from .._points import around, between
from .._trace import check_signature, trace


@dataclass(frozen=True)
class Dense:
    """`activation(W x + b)`: a layer of a plain network, a lift or a read-out.

    `activation` is "identity", "tanh", "sigmoid", "relu" or "softplus".
    """

    width: int
    activation: str = "identity"


@dataclass(frozen=True)
class Resize:
    """Pads the state with zeros, or keeps its first `width` components."""

    width: int


@dataclass(frozen=True)
class Flow:
    """`x' = activation(W(t) x + b(t))` up to `horizon`, in `layers` steps.

    `scheme` is "euler" (a ResNet), "heun" or "rk4". With `shared`, every layer has the same
    weights, as in a neural ODE.
    """

    layers: int
    activation: str = "tanh"
    _: KW_ONLY
    horizon: float = 1.0
    scheme: str = "euler"
    shared: bool = False


@dataclass(frozen=True, eq=False)
class Equation:
    """`x' = field(x, theta, t)` up to `horizon`, in `layers` steps.

    Attributes:
        field: Returns the slope. It is written with NumPy and is traced once.
        guess: Where `theta` starts. Its sizes also set the scale of training's first steps.
        horizon: The time from a sample to its target.
        layers: The steps. With `shared` and "rk4", `train` halves them while they bias `theta`.
        scheme: "euler", "heun" or "rk4".
        shared: Whether `theta` is constant. Otherwise each layer has its own.
        network: The `Network` of a grey box. `field` then takes a fourth argument, a function that
            applies it and is called once. Its weights follow `theta` among the parameters.
    """

    field: Callable[..., Any]
    guess: ArrayLike
    _: KW_ONLY
    horizon: float = 1.0
    layers: int = _native.deep.USUAL_STEPS
    scheme: str = "rk4"
    shared: bool = True
    network: Any = None


Stage: TypeAlias = Dense | Resize | Flow | Equation


def native_stages(inputs: int, stages: Iterable[Stage], x: Any = None) -> list[_native.deep.Stage]:
    """The stages as the native module takes them, with each equation traced at its width.

    `x` holds typical inputs, if any are known.
    """
    if not isinstance(stages, Iterable):
        raise InputError(f"stages is {stages!r}, but must be a list of stages")
    converted: list[_native.deep.Stage] = []
    width, make = inputs, _native.deep.Stage
    for stage in stages:
        if isinstance(stage, Dense):
            converted.append(make.dense(width := stage.width, stage.activation))
        elif isinstance(stage, Resize):
            converted.append(make.resize(width := stage.width))
        elif isinstance(stage, Flow | Equation):
            field, guess, network = _field(stage, width, None if converted else x)
            converted.append(
                make.flow(
                    field, guess, network, stage.layers, stage.horizon, stage.scheme, stage.shared
                )
            )
        else:
            raise InputError(f"a stage is {stage!r}, but must be Dense, Resize, Flow or Equation")
    return converted


def _field(
    stage: Flow | Equation, width: Any, states: Any
) -> tuple[str | _native.Function, Array | None, _native.deep.Network | None]:
    if isinstance(stage, Flow):
        return stage.activation, None, None
    width = size("inputs", width, 1)
    guess = real("guess", stage.guess)
    shape = guess.shape or (1,)
    points = [states, around(guess), between(0, stage.horizon)]
    if stage.network is not None:
        network = getattr(stage.network, "_native", None)
        if not isinstance(network, _native.deep.Network):
            raise InputError(f"network is {stage.network!r}, but must be a Network")
        sizes = width, shape, (), stage.network.outputs
        physics = trace(_opened(stage.field), *sizes, name="field", points=[*points, None])
        return physics.native, guess.ravel(), network
    traced = trace(stage.field, width, shape, (), name="field", shape=(width,), points=points)
    return traced.native, guess.ravel(), None


def _opened(field: Any) -> Callable[..., Any]:
    """A grey box as a function of its network's output, which also returns the network's input."""
    check_signature(field, "field", 4)

    def physics(x: Any, theta: Any, t: Any, output: Any) -> Any:
        inputs = []

        def net(given: Any) -> Any:
            inputs.append(given)
            return output.copy()

        slope = field(x, theta, t, net)
        if len(inputs) != 1:
            raise InputError(f"field calls its network {len(inputs)} times, but must call it once")
        return [entry for part in (slope, *inputs) for entry in (part if np.ndim(part) else [part])]

    return physics
