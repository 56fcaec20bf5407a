"""The control problem."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array, real
from .._checks import finite, flag, size
from .._errors import InputError
from .._points import between, whole
from .._results import Result
from .._trace import Shape, Traced, trace

Bounds: TypeAlias = tuple[ArrayLike | None, ArrayLike | None]

_STEPS_TRIED = 10_000
"""The latest step at which the trace of a discrete problem is compared with its function."""


def like(x: ArrayLike, rows: NDArray[Any]) -> NDArray[Any]:
    """The only row if `x` is one state, and else all."""
    return rows[0] if np.ndim(x) < 2 else rows


def _bounds(kind: str, bounds: Any) -> tuple[Array, Array]:
    """The low and the high bounds of the states or controls, with infinities for `None`."""
    # For two entries, SciPy's list of pairs has the shape of (low, high), but another meaning.
    if isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds):
        raise InputError(
            f"{kind}_bounds must be one pair, (low, high), not a list with a pair for each "
            f"{kind}: pass tuple(zip(*pairs))"
        )
    try:
        low, high = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise InputError(f"{kind}_bounds must be a pair, (low, high)") from None

    def side(name: str, bound: Any, free: float) -> Array:
        if isinstance(bound, list | tuple):
            bound = [free if entry is None else entry for entry in bound]
        return real(f"the {name} {kind} bound", free if bound is None else bound, 1).copy()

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

    def _region(self) -> _native.hjb.Region:
        return _native.hjb.Region.between(self.low, self.high)


def _owned(name: str, region: Box | ArrayLike) -> Box | Array:
    """A box, or a copy of the rows that nothing can change."""
    if isinstance(region, Box):
        return region
    rows = real(name, region).copy()
    if rows.ndim != 2:
        raise InputError(f"{name} has shape {rows.shape}, but must be a Box or rows")
    if rows.size == 0:
        raise InputError(f"{name} is empty")
    rows.flags.writeable = False
    return finite(name, rows)


def _names(kind: str, names: Any) -> tuple[str, ...]:
    listed = tuple(names) if isinstance(names, Iterable) else (names,)
    if isinstance(names, str | Set) or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{kind} is {names!r:.60}, but must be a sequence of strings")
    return tuple(map(str, listed))


def _converted(region: Box | Array) -> _native.hjb.Region:
    return region._region() if isinstance(region, Box) else _native.hjb.Region.samples(region)


def domain(region: Box | Array) -> Any:
    """A region, as the `points` of a trace."""
    return between(region.low, region.high) if isinstance(region, Box) else region


def _is_matrix(shape: Shape, states: int) -> bool:
    """Whether noise of this shape is a matrix, and not strengths."""
    if shape in [(), (1,), (states,)]:
        return False
    if len(shape) == 2 and shape[0] == states:
        return True
    raise InputError(
        f"noise returns shape {shape}, but must return a number, one for each of the {states} "
        "states, or a matrix with a row for each"
    )


def _width(region: Box | Array) -> int:
    return len(region.low) if isinstance(region, Box) else int(region.shape[1])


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

    Write each function with NumPy: it is traced, not called in a loop. In place of `if`, use
    `covalue.where`, `minimum` and `maximum`. Functions take `(x, u)`, then `t` if
    `time_dependent`, then `p` if there are `parameters`. Final ones take `x`, then `p`.

    Args:
        dynamics: Returns a number for each state: its velocity or, if `discrete`, its next value.
        cost: Returns one number: a rate or, if `discrete`, the cost of a step.
        controls: The length of `u`.
        region: The initial states that matter: a `Box`, or typical states as rows.
        discount_rate: Per unit time.
        noise: A strength for all states, one for each, or a matrix with a row for each and a
            column for each source; or a function that returns one of those. If `discrete`, it
            times standard normal draws is added to the next state.
        control_bounds: `(low, high)`, each a scalar or one for each control. `None` and
            infinities leave a side free.
        state_bounds: The same for the states. Limits hold after the first state, to the last.
        constraints: Returns values that must not be positive.
        parameters: A `Box` or rows of numbers that are constant along a path and known to the
            law, such as a setpoint.
        switching: Makes the rows of `parameters` regimes, which switch at random. Entry `[i, j]` is
            the rate from row `i` to row `j` or, if `discrete`, the chance. For `solve_grid`.
        stopping_cost: Returns the cost of ending a path, which it may then do at any time. It takes
            the arguments of `final_cost`. For `solve_grid`.
        horizon: The time at which a path ends, or `(low, high)` for a free end. By default it
            never does. If `discrete`, it counts steps, as `t` does.
        final_cost: Returns the cost of the last state, which is discounted like the rest.
        final_constraints: Returns values that must be zero at the last state.
        time_dependent: Whether the functions take the time.
        sample_time: How long a continuous plant holds each control.
        discrete: Whether time passes in steps.
        discount: The factor for each step, if `discrete`.
        objective: "maximize" reads all the costs as rewards.
        reflect: Whether the state bounds reflect noise that would cross them.
        periodic: The period of each state that has one, such as `{0: 2 * np.pi}`.
        equilibrium: A state at or near the equilibrium. By default the cheapest is searched for.
        equilibrium_control: A control at or near the one that holds it.
        state_names: A name for each state, which plots, reports, errors and exported C use.
        control_names: The same for the controls.
        parameter_names: The same for the parameters.

    Raises:
        InputError: An argument is bad, or the model is not finite inside the region.
        NoSolutionError: The Hamiltonian has no minimum (`cause` is "no_minimum"), or constant
            noise goes on for ever with no discount ("infinite_cost").
    """

    def __init__(
        self,
        dynamics: Callable[..., Any],
        cost: Callable[..., Any],
        *,
        controls: int,
        region: Box | ArrayLike,
        discount_rate: float = 0.0,
        noise: ArrayLike | Callable[..., Any] | None = None,
        control_bounds: Bounds | None = None,
        state_bounds: Bounds | None = None,
        constraints: Callable[..., Any] | None = None,
        parameters: Box | ArrayLike | None = None,
        switching: ArrayLike | None = None,
        stopping_cost: Callable[..., Any] | None = None,
        horizon: float | tuple[float, float] | None = None,
        final_cost: Callable[..., Any] | None = None,
        final_constraints: Callable[..., Any] | None = None,
        time_dependent: bool = False,
        sample_time: float | None = None,
        discrete: bool = False,
        discount: float = 1.0,
        objective: Literal["minimize", "maximize"] = "minimize",
        reflect: bool = False,
        periodic: Mapping[int, float] | None = None,
        equilibrium: ArrayLike | None = None,
        equilibrium_control: ArrayLike | None = None,
        state_names: Iterable[str] = (),
        control_names: Iterable[str] = (),
        parameter_names: Iterable[str] = (),
    ) -> None:
        def own(name: str, value: ArrayLike | None) -> Array | None:
            return None if value is None else real(name, value).copy()

        if not isinstance(periodic, Mapping | None):
            raise InputError("periodic must map each periodic state's index to its period")
        region = _owned("region", region)
        settings: dict[str, Any] = {
            "controls": size("controls", controls, 1),
            "parameters": None if parameters is None else _owned("parameters", parameters),
            "discount_rate": real("discount_rate", discount_rate).copy(),
            "discount": real("discount", discount).copy(),
            "discrete": flag("discrete", discrete),
            "sample_time": own("sample_time", sample_time),
            "switching": own("switching", switching),
            "horizon": own("horizon", horizon),
            "noise": None
            if callable(noise)
            else real("noise", 0 if noise is None else noise).copy(),
            "objective": str(objective),
            "reflect": flag("reflect", reflect),
            "periodic": dict(periodic or {}),
            "equilibrium": own("equilibrium", equilibrium),
            "equilibrium_control": own("equilibrium_control", equilibrium_control),
            "state_names": _names("state_names", state_names),
            "control_names": _names("control_names", control_names),
            "parameter_names": _names("parameter_names", parameter_names),
        }
        settings["low"], settings["high"] = _bounds("control", control_bounds)
        settings["state_low"], settings["state_high"] = _bounds("state", state_bounds)

        states = _width(region)
        # Each argument's shape, and where its function will be used.
        x = (states,), domain(region)
        u = (settings["controls"],), between(settings["low"], settings["high"])
        end = np.inf if horizon is None else settings["horizon"].max(initial=0)
        times = whole(min(end, _STEPS_TRIED)) if discrete else between(0, end)
        t = [((), times)] if flag("time_dependent", time_dependent) else []
        p = [
            ((_width(rows),), domain(rows)) for rows in [settings["parameters"]] if rows is not None
        ]
        running: list[Any] = [x, u, *t, *p]
        final: list[Any] = [x, *p]

        def record(name: str, function: Any, arguments: list[Any], shape: Shape | None) -> Traced:
            shapes, points = zip(*arguments, strict=True)
            return trace(function, *shapes, name=name, shape=shape, points=points)

        traces = record("dynamics", dynamics, running, (states,)), record("cost", cost, running, ())
        for name, function, arguments, shape in [
            ("constraints", constraints, running, None),
            ("final_cost", final_cost, final, ()),
            ("stopping_cost", stopping_cost, final, ()),
            ("final_constraints", final_constraints, final, None),
        ]:
            if function is not None:
                settings[name] = record(name, function, arguments, shape)
        if callable(noise):
            settings["diffusion"] = found = record("noise", noise, running, None)
            settings["diffusion_is_matrix"] = _is_matrix(found.shape, states)
        self.__setstate__((traces, region, settings))

    def __getstate__(self) -> Any:
        return self._traces, self._region, self._settings

    def __setstate__(self, state: Any) -> None:
        self._traces, self._region, self._settings = (dynamics, cost), region, settings = state
        parameters = None if self.parameters is None else _converted(self.parameters)
        self._native = _native.hjb.Problem(
            dynamics.native, cost.native, _converted(region), parameters, settings
        )

    def __repr__(self) -> str:
        sizes = f"states={self.states}, controls={self.controls}"
        features = "".join(f"; {feature}" for feature in self._native.features)
        return f"Problem({sizes}, discount_rate={self.discount_rate}{features})"

    @property
    def states(self) -> int:
        """The length of `x`."""
        return _width(self._region)

    @property
    def controls(self) -> int:
        """The length of `u`."""
        return int(self._settings["controls"])

    @property
    def state_names(self) -> tuple[str, ...]:
        """A name for each state, or none."""
        return tuple(self._settings.get("state_names", ()))

    @property
    def control_names(self) -> tuple[str, ...]:
        """A name for each control, or none."""
        return tuple(self._settings.get("control_names", ()))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """A name for each parameter, or none."""
        return tuple(self._settings.get("parameter_names", ()))

    @property
    def discount_rate(self) -> float:
        """The discount per unit time. In discrete time it is `-log(discount)`."""
        return self._native.discount_rate

    @property
    def region(self) -> Box | Array:
        """The initial states that matter."""
        region: Box | Array = self._region
        return region

    @property
    def parameters(self) -> Box | Array | None:
        """The values of the parameters that matter, if there are any."""
        parameters: Box | Array | None = self._settings.get("parameters")
        return parameters

    def dynamics(
        self,
        x: ArrayLike,
        u: ArrayLike,
        *,
        parameters: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Array:
        """The traced dynamics, at one state `x` and control `u`, or at rows of them.

        `parameters` and `time`, if the problem needs them, are for all rows or for each.

        Raises:
            InputError: A shape is wrong, or the dynamics are not finite there.
        """
        return like(x, self._native.evaluate("dynamics", x, u, parameters, time))

    def cost(
        self,
        x: ArrayLike,
        u: ArrayLike,
        *,
        parameters: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Array:
        """The traced running cost, with the arguments and errors of `dynamics`."""
        return like(x, self._native.evaluate("cost", x, u, parameters, time)[:, 0])

    def constraints(
        self,
        x: ArrayLike,
        u: ArrayLike,
        *,
        parameters: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Array:
        """The traced constraints, with the arguments and errors of `dynamics`."""
        return like(x, self._native.evaluate("constraints", x, u, parameters, time))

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
