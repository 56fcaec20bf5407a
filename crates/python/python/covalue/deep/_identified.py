"""An equation that was fitted to records."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import finite, size
from .._errors import InputError
from .._plots import Quantity, along, numbered
from .._results import Result
from .._trace import Traced
from ._network import Network

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def columns(name: str, value: Any) -> Array:
    """`value` with a row for each time. A vector is one column."""
    array = real(name, value)
    return array.reshape(-1, 1) if array.ndim < 2 else real(name, array, 2)


@dataclass(frozen=True)
class Equations:
    """A plant's traced functions. A network's weights follow the constants in those of `rates`."""

    rates: Traced
    outputs: Traced

    def plant(self, parameters: Array, network: Network | None) -> _native.deep.Plant:
        """The native plant."""
        net = None if network is None else network._native
        return _native.deep.Plant(self.rates.native, self.outputs.native, parameters, net)


@dataclass(frozen=True, eq=False, repr=False)
class Identified(Result):
    """What `identify` found.

    Its methods take other constants as `parameters`, such as a draw from the covariance.

    Attributes:
        parameters: The constants, in the order of the guess.
        names: Their names: the guess's keys, or "p[0]" and so on. `constants` pairs them.
        standard_errors: Those of the constants. They allow for errors that are correlated in time.
        undetermined: The names of the constants that could change, alone or together, with no
            effect on the fit, such as "p[2]". Their standard errors are infinite.
        x0: The first state, with a row for each run if there are several.
        noise: The standard deviation of each output's misses.
        unexplained: For each output, the share of its pattern that is left in the misses. It is
            zero if they look like independent noise.
        covariance: That of the constants.
        states: The fitted state at each time, or a list of these for several runs.
        network: The fitted network of a grey box.
        evaluations: How often the records were integrated.
    """

    parameters: Array
    names: tuple[str, ...]
    standard_errors: Array
    undetermined: tuple[str, ...]
    x0: Array
    noise: Array
    unexplained: Array
    covariance: Array = field(repr=False)
    states: Any = field(repr=False)
    network: Network | None = field(repr=False)
    evaluations: int = field(repr=False)
    _equations: Equations = field(repr=False)

    @classmethod
    def _of(
        cls, found: _native.deep.IdentifiedFields, equations: Equations, names: Any, several: bool
    ) -> Self:
        states, network = found["states"], found["network"]
        names = names or tuple(f"p[{j}]" for j in range(len(found["parameters"])))
        converted: dict[str, Any] = {
            **found,
            "names": names,
            "undetermined": tuple(names[j] for j in found["undetermined"]),
            "x0": np.array([run[0] for run in states] if several else states[0][0]),
            "states": states if several else states[0],
            "network": None if network is None else Network._wrap(network),
        }
        return cls(**converted, _equations=equations)

    @property
    def constants(self) -> dict[str, float]:
        """The constants by name, which can serve as another guess."""
        return dict(zip(self.names, self.parameters.tolist(), strict=True))

    def _constants(self, parameters: ArrayLike | None) -> Array:
        if parameters is None:
            return self.parameters
        given = finite("parameters", real("parameters", parameters, 1))
        if len(given) != len(self.parameters):
            raise InputError(f"parameters has length {len(given)}, not {len(self.parameters)}")
        return given

    def dynamics(
        self, x: ArrayLike, u: ArrayLike = (), *, parameters: ArrayLike | None = None
    ) -> Any:
        """The rates at one state and input, or at rows of them. It can be traced."""
        weights = () if self.network is None else self.network.parameters
        unknowns = np.r_[self._constants(parameters), weights]
        return self._equations.rates.apply(x=x, u=u, parameters=unknowns)

    def observe(self, x: ArrayLike, *, parameters: ArrayLike | None = None) -> Any:
        """The outputs at one state, or at rows of them. It can be traced."""
        return self._equations.outputs.apply(x=x, parameters=self._constants(parameters))

    def plot(self, times: ArrayLike, observed: ArrayLike, *, run: int = 0) -> Figure:
        """Draws one run's record, its fitted outputs, and a band of twice their noise."""
        runs = self.states if isinstance(self.states, list) else [self.states]
        if size("run", run, 0) >= len(runs):
            raise InputError(f"run is {run}, but must be below {len(runs)}")
        fitted, readings = self.observe(runs[run]), columns("observed", observed)
        times = finite("times", real("times", times, 1))
        if readings.shape != fitted.shape or len(times) != len(fitted):
            raise InputError(
                f"times and observed must be the run's record, of shape {fitted.shape}"
            )
        if np.isinf(readings).any():
            finite("observed", readings)
        names = getattr(observed, "columns", numbered("y", fitted.shape[1]))
        outputs = [
            Quantity(str(name), y, band=(y - 2 * noise, y + 2 * noise), readings=seen)
            for name, y, seen, noise in zip(names, fitted.T, readings.T, self.noise, strict=True)
        ]
        return along(Quantity("time", times), outputs)

    def simulate(
        self,
        times: ArrayLike,
        x0: ArrayLike | None = None,
        *,
        inputs: ArrayLike | None = None,
        parameters: ArrayLike | None = None,
    ) -> Array:
        """The state at each of `times`, from `x0` or else the fitted start.

        Raises:
            InputError: If an argument does not fit the plant.
            NoSolutionError: With cause "not_finite", if the path blows up.
        """
        if x0 is None and self.x0.ndim > 1:
            raise InputError("x0 must be given, since each of the runs has its own")
        plant = self._equations.plant(self._constants(parameters), self.network)
        held = None if inputs is None else columns("inputs", inputs)
        return plant.simulate(times, self.x0 if x0 is None else x0, held)
