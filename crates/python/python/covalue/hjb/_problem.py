"""The control problem."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import size
from .._errors import InputError
from .._results import Result
from .._trace import trace


def like(x: ArrayLike, rows: Array) -> Array:
    """The only row if `x` is one state, and else all."""
    result: Array = rows[0] if np.ndim(x) < 2 else rows
    return result


def _bounds(bounds: Any) -> tuple[Array, Array]:
    """The low and the high control bounds, with infinities for `None`."""
    # For two controls, SciPy's list of pairs has the shape of (low, high), but another meaning.
    if isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds):
        raise InputError(
            "control_bounds must be one pair, (low, high), not a list with a pair for each "
            "control: pass tuple(zip(*pairs))"
        )
    try:
        low, high = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise InputError("control_bounds must be a pair, (low, high)") from None

    def side(name: str, bound: Any, free: float) -> Array:
        if isinstance(bound, list | tuple):
            bound = [free if entry is None else entry for entry in bound]
        return real(f"the {name} control bound", free if bound is None else bound).copy()

    return side("low", low, -np.inf), side("high", high, np.inf)


@dataclass(frozen=True, eq=False, init=False)
class Box:
    """The states from `low` to `high`. A scalar is shared by all states.

    Raises:
        InputError: The lengths differ, or some `high` is not finite and above its `low`.
    """

    low: Array
    high: Array

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        corners = {"low": real("low", low, 1), "high": real("high", high, 1)}
        size = max(map(len, corners.values()))
        for name, corner in corners.items():
            own = np.repeat(corner, size if len(corner) == 1 else 1)
            own.flags.writeable = False
            object.__setattr__(self, name, own)
        self._region()

    def _region(self) -> Any:
        return _native.hjb.Region.between(self.low, self.high)


@dataclass(frozen=True, eq=False, repr=False)
class Linearization(Result):
    """An equilibrium, the model's expansion there, and the optimal linear law. Noise is left out.

    Near it, the optimal control is `control - K @ (x - state)` and the value's gradient is
    `costate + X @ (x - state)`. `A` and `B` are the derivatives of the dynamics. `Q`, `R` and `S`
    are the Hamiltonian's second derivatives. `cost_rate` is the running cost at rest.
    """

    state: Array
    control: Array
    costate: Array
    cost_rate: float
    A: Array
    B: Array
    Q: Array
    R: Array
    S: Array
    X: Array
    K: Array


class Problem:
    """Minimise `E ∫ exp(-discount_rate t) cost(x, u) dt`, for `dx = dynamics(x, u) dt + noise dw`.

    Args:
        dynamics: Returns a number for each state. Write it with NumPy: it is called once, on
            symbols. In place of `if`, use `covalue.where`, `minimum` and `maximum`.
        cost: Returns one number, and is traced in the same way.
        controls: The length of `u`.
        region: The initial states that matter: a `Box`, or typical states as rows.
        discount_rate: Per unit time. It may be zero if there is no noise.
        noise: A strength for all states, one for each, or a matrix with a row for each.
        control_bounds: `(low, high)`, each a scalar or one for each control. `None` and
            infinities leave a side free.
        periodic: The period of each state that has one, such as `{0: 2 * np.pi}`.
        equilibrium: A state at or near the equilibrium. By default the cheapest is searched for.
        equilibrium_control: A control at or near the one that holds it.

    Raises:
        InputError: An argument is bad, or the model is not finite inside the region.
        NoSolutionError: The Hamiltonian has no minimum (`cause` is "no_minimum"), or there is
            noise and no discount ("infinite_cost").
    """

    def __init__(
        self,
        dynamics: Callable[[Any, Any], Any],
        cost: Callable[[Any, Any], Any],
        *,
        controls: int,
        region: Box | ArrayLike,
        discount_rate: float = 0.0,
        noise: ArrayLike = 0.0,
        control_bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None,
        periodic: Mapping[int, float] | None = None,
        equilibrium: ArrayLike | None = None,
        equilibrium_control: ArrayLike | None = None,
    ) -> None:
        controls = size("controls", controls, 1)
        if not isinstance(region, Box):
            region = real("region", region).copy()
            if region.ndim != 2:
                raise InputError(f"region has shape {region.shape}, but must be a Box or rows")
            region.flags.writeable = False
        low, high = _bounds(control_bounds)
        if not isinstance(periodic, Mapping | None):
            raise InputError("periodic must map each periodic state's index to its period")

        def own(name: str, value: ArrayLike | None) -> Array | None:
            return None if value is None else real(name, value).copy()

        states = len(region.low) if isinstance(region, Box) else region.shape[1]
        if states == 0:
            raise InputError("region is empty")
        traces = (
            trace(dynamics, states, int(controls), name="dynamics", shape=(states,)),
            trace(cost, states, int(controls), name="cost", shape=()),
        )
        settings = {
            "controls": controls,
            "discount_rate": discount_rate,
            "noise": real("noise", noise).copy(),
            "low": low,
            "high": high,
            "periodic": dict(periodic or {}),
            "equilibrium": own("equilibrium", equilibrium),
            "equilibrium_control": own("equilibrium_control", equilibrium_control),
        }
        self.__setstate__((traces, region, settings))

    def __getstate__(self) -> Any:
        return self._traces, self._region, self._settings

    def __setstate__(self, state: Any) -> None:
        self._traces, self._region, self._settings = (dynamics, cost), region, settings = state
        native = region._region() if isinstance(region, Box) else _native.hjb.Region.samples(region)
        self._states: int = native.states
        self._native = _native.hjb.Problem(dynamics.native, cost.native, native, settings)

    def __repr__(self) -> str:
        sizes = f"states={self.states}, controls={self.controls}"
        return f"Problem({sizes}, discount_rate={self.discount_rate})"

    @property
    def states(self) -> int:
        """The length of `x`."""
        return self._states

    @property
    def controls(self) -> int:
        """The length of `u`."""
        return int(self._settings["controls"])

    @property
    def discount_rate(self) -> float:
        """The discount per unit time."""
        return float(real("discount_rate", self._settings["discount_rate"]).item())

    @property
    def region(self) -> Box | Array:
        """The initial states that matter."""
        region: Box | Array = self._region
        return region

    def dynamics(self, x: ArrayLike, u: ArrayLike) -> Array:
        """The traced dynamics, at one state `x` and control `u`, or at rows of them.

        Raises:
            InputError: A shape is wrong, or the dynamics are not finite there.
        """
        return like(x, self._native.evaluate(False, x, u))

    def cost(self, x: ArrayLike, u: ArrayLike) -> Array:
        """The traced running cost, with the arguments and errors of `dynamics`."""
        return like(x, self._native.evaluate(True, x, u)[:, 0])

    def best_control(self, x: ArrayLike, costate: ArrayLike) -> Array:
        """The control within the bounds that minimises `cost + costate @ dynamics`.

        `x` and `costate` are one state and its value's gradient, or rows of them.

        Raises:
            NoSolutionError: There is no minimum (`cause` is "no_minimum").
        """
        return like(x, self._native.best_control(x, costate))

    def linearization(self) -> Linearization:
        """The equilibrium at which it is cheapest to rest, and the optimal linear law there.

        Raises:
            NoSolutionError: `cause` is "no_equilibrium" or "no_regulator".
        """
        return Linearization(**self._native.linearization())
