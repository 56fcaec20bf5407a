"""Networks: functions with parameters."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._arrays import Array, real
from .._checks import finite
from .._errors import InputError
from .._trace import Traced, has_symbols
from ._objective import Inspection, Layout, Objective, native_data, samples
from ._stages import Flow, Stage, native_stages


def _is_single(dtype: DTypeLike) -> bool:
    for known in (np.float64, np.float32):
        try:
            if np.dtype(dtype) == known:
                return known is np.float32
        except (TypeError, ValueError):
            break
    raise InputError(f"dtype is {dtype!r}, but must be float64 or float32")


class Network:
    """A function from `inputs` numbers through `stages`. It is immutable.

    Args:
        inputs: The length of an input.
        stages: `Dense`, `Resize`, `Flow` and `Equation` stages, in order.
        parameters: One vector: stage by stage and layer by layer, the rows of `W` and then `b`.
            `None` draws weights from `seed`, and takes an equation's guess.
        dtype: The precision of states and costates. Parameters and results are float64.
        seed: The seed of the random weights.

    In every method, `x` has a row for each sample and `y` a row for each target. A vector is one
    row, or a column where rows have length one.

    Raises:
        InputError: Here and in every method, if an argument is not finite or does not fit.
        NoSolutionError: With cause "not_finite", in any method whose result overflows.
        ConvergenceError: If the steps of an `Equation` spoil a result. It names those needed.
    """

    def __init__(
        self,
        inputs: int,
        stages: Iterable[Stage],
        parameters: ArrayLike | None = None,
        *,
        dtype: DTypeLike = "float64",
        seed: int = 0,
    ) -> None:
        converted = native_stages(inputs, stages)
        self._adopt(_native.deep.Network(inputs, converted, parameters, _is_single(dtype), seed))

    def _adopt(self, native: _native.deep.Network) -> None:
        self._native = native
        self._layout = [Layout(**stage) for stage in native.layout()]

    @classmethod
    def _wrap(cls, native: _native.deep.Network) -> Self:
        network = cls.__new__(cls)
        network._adopt(native)
        return network

    @classmethod
    def _for(cls, x: Array, inputs: int, stages: Iterable[Stage], dtype: DTypeLike) -> Self:
        """A network whose equation is compared with its trace at rows of `x`."""
        converted = native_stages(inputs, stages, x)
        return cls._wrap(_native.deep.Network(inputs, converted, None, _is_single(dtype), 0))

    def _traced(self, parametric: bool = False) -> Traced:
        """The network as a function of an input, and of its parameters if `parametric`."""
        arguments = ((self.inputs,), (self._layout[-1].end,))[: 1 + parametric]
        return Traced(self._native.function(parametric), arguments, (self.outputs,))

    def __getstate__(self) -> bytes:
        return self._native.to_bytes()

    def __setstate__(self, saved: bytes) -> None:
        self._adopt(_native.deep.Network.from_bytes(saved))

    def __repr__(self) -> str:
        stages = ", ".join(f"{stage.kind} {stage.outputs}" for stage in self._layout)
        count = self._layout[-1].end
        return f"<{type(self).__name__}: {self.inputs} inputs, {stages}; {count} parameters>"

    @property
    def inputs(self) -> int:
        """The length of an input."""
        return self._layout[0].inputs

    @property
    def outputs(self) -> int:
        """The length of an output."""
        return self._layout[-1].outputs

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of states and costates."""
        return np.dtype(np.float32 if self._native.is_single() else np.float64)

    @property
    def parameters(self) -> Array:
        """A copy of the parameters, as one vector."""
        return self._native.parameters()

    @property
    def input_scaling(self) -> Array:
        """The rows `offset` and `spread`: the first stage sees `(x - offset) / spread`."""
        return np.array(self._native.input_scaling())

    @property
    def output_scaling(self) -> Array:
        """The rows `offset` and `spread`: a prediction is `offset + spread * last state`."""
        return np.array(self._native.output_scaling())

    def split(self, vector: ArrayLike | None = None) -> list[dict[str, Array]]:
        """The parameters, or a gradient in `vector`, by stage.

        A stage has "weight" and "bias", or an equation's "parameters". The arrays of a flow or an
        equation have a first axis of layers, of length one if shared.
        """
        flat = self.parameters if vector is None else finite("vector", real("vector", vector, 1))
        if len(flat) != self._layout[-1].end:
            raise InputError(f"vector has length {len(flat)}, not {self._layout[-1].end}")
        parts: list[dict[str, Array]] = []
        for kind, start, end, inputs, outputs, controls in self._layout:
            lead = (controls,) if controls else ()
            theta = flat[start:end].reshape(*lead, (end - start) // (controls or 1))
            if kind in ("dense", "flow"):
                weight = theta[..., :-outputs].reshape(*lead, outputs, inputs)
                parts.append({"weight": weight, "bias": theta[..., -outputs:]})
            else:
                parts.append({"parameters": theta} if controls else {})
        return parts

    def with_parameters(self, parameters: ArrayLike) -> Self:
        """This network's shape and units with other parameters."""
        return self._wrap(self._native.with_parameters(parameters))

    def refine(self, factor: int = 2) -> Self:
        """The network with each step of each flow cut into `factor` that keep its parameters."""
        return self._wrap(self._native.refine(factor))

    def predict(self, x: ArrayLike) -> Array:
        """A row of outputs for each row of `x`. After the cross-entropy these are logits.

        It can be called inside a traced function.
        """
        if has_symbols(x):
            rows = np.asanyarray(x, dtype=object)
            rows = (
                rows.reshape(-1, 1) if self.inputs == 1 and rows.ndim < 2 else np.atleast_2d(rows)
            )
            symbols: Array = self._traced().apply(x=rows)
            return symbols
        return self._native.predict(samples("x", x, self.inputs), False)

    def probabilities(self, x: ArrayLike) -> Array:
        """The softmax of `predict`."""
        if has_symbols(x):
            logits = self.predict(x)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            symbols: Array = odds / odds.sum(axis=1, keepdims=True)
            return symbols
        return self._native.predict(samples("x", x, self.inputs), True)

    def classify(self, x: ArrayLike, labels: ArrayLike) -> Array:
        """For each row of `x`, the one of the numbers `labels` that is nearest to its output.

        This is for a network of one output that was fitted to the labels by least squares.
        """
        return self._native.classify(samples("x", x, self.inputs), labels)

    def states(self, x: ArrayLike) -> list[Array]:
        """The state of each row of `x` before each layer and after the last."""
        return self._native.states(samples("x", x, self.inputs))

    def lipschitz_bound(self) -> float:
        """A `C` with `|f(x) - f(z)| <= C |x - z|` for all inputs, in the data's units.

        Raises:
            NoSolutionError: With cause "no_bound", if there is an `Equation`.
        """
        return self._native.lipschitz_bound()

    def value(
        self,
        x: ArrayLike,
        y: ArrayLike,
        objective: Objective | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> float:
        """The objective, which is the mean squared error in the network's units unless given.

        `weights`, one for each sample, make its mean a weighted one.
        """
        data = native_data(self._layout, x, y, objective, weights)
        return _native.deep.value(self._native, data)

    def value_and_gradient(
        self,
        x: ArrayLike,
        y: ArrayLike,
        objective: Objective | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> tuple[float, Array]:
        """`value`, and its exact gradient in `parameters` by the discrete adjoint."""
        data = native_data(self._layout, x, y, objective, weights)
        gradient = np.empty(self._layout[-1].end)
        return _native.deep.gradient_into(self._native, data, gradient), gradient

    def inspect(
        self,
        x: ArrayLike,
        y: ArrayLike,
        objective: Objective | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> Inspection:
        """The states, costates and Hamiltonian at each layer."""
        data = native_data(self._layout, x, y, objective, weights)
        return Inspection(**_native.deep.inspect(self._native, data))

    def successive_approximation(
        self,
        x: ArrayLike,
        y: ArrayLike,
        objective: Objective | None = None,
        *,
        weights: ArrayLike | None = None,
        rho: float = 0.0,
    ) -> Self:
        """One iteration of successive approximations, whatever it does to the objective.

        `rho` is the weight of the extended method's penalty; zero is the basic method.
        """
        data = native_data(self._layout, x, y, objective, weights)
        return self._wrap(_native.deep.successive_approximation(self._native, data, rho))

    def descend(
        self,
        x: ArrayLike,
        y: ArrayLike,
        objective: Objective | None = None,
        *,
        rate: float,
        steps: int = 1,
        stochastic: bool = False,
        weights: ArrayLike | None = None,
        seed: int = 0,
    ) -> Self:
        """`steps` steps of plain gradient descent at one `rate`, whatever they do to the objective.

        If `stochastic`, each step follows the gradient for one sample, drawn uniformly by `seed`.
        """
        data = native_data(self._layout, x, y, objective, weights)
        return self._wrap(_native.deep.descend(self._native, data, rate, steps, stochastic, seed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a safetensors file.

        Raises:
            FileError: If that fails. A file already at `path` is left as it was.
        """
        self._native.save(path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Network:
        """Reads a file that `save` wrote, from Python or from Rust.

        Raises:
            FileError: If the file cannot be read.
            InputError: If it is damaged, or holds something else.
        """
        return Network._wrap(_native.deep.Network.load(path))


class ResNet(Network):
    """`z' = activation(weights[k] z + biases[k])` on layer `k`'s share of the horizon.

    Args:
        weights: An array of shape (layers, width, width).
        biases: An array of shape (layers, width).
        horizon: The final time.
        scheme: "euler", "heun" or "rk4".
        activation: "tanh", "sigmoid", "relu", "softplus" or "identity".
        dtype: The precision of states and costates.
    """

    def __init__(
        self,
        weights: ArrayLike,
        biases: ArrayLike,
        horizon: float = 1.0,
        scheme: str = "euler",
        activation: str = "tanh",
        *,
        dtype: DTypeLike = "float64",
    ) -> None:
        matrices, vectors = real("weights", weights, 3), real("biases", biases, 2)
        layers, width, _ = matrices.shape
        for name, array, shape in (
            ("weights", matrices, (layers, width, width)),
            ("biases", vectors, (layers, width)),
        ):
            if array.shape != shape:
                raise InputError(f"{name} has shape {array.shape}, but must have shape {shape}")
            finite(name, array)
        flow = Flow(layers, activation, horizon=horizon, scheme=scheme)
        parameters = np.hstack([matrices.reshape(layers, width * width), vectors]).ravel()
        super().__init__(width, [flow], parameters, dtype=dtype)

    @property
    def weights(self) -> Array:
        """A copy of the weights."""
        return self.split()[0]["weight"]

    @property
    def biases(self) -> Array:
        """A copy of the biases."""
        return self.split()[0]["bias"]

    def loss_and_gradient(self, x: ArrayLike, y: ArrayLike) -> tuple[float, Array, Array]:
        """The mean squared error over all entries, and its gradients in the weights and biases."""
        loss, gradient = self.value_and_gradient(x, y)
        width = self._layout[0].inputs
        rows = gradient.reshape(-1, width + 1, width)
        return loss, rows[:, :width], rows[:, width]
