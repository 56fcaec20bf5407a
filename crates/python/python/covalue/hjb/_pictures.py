"""Paths and laws as pictures, with their problem's names and limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _plots
from .._arrays import Array, real
from .._checks import finite
from .._errors import InputError
from .._plots import Quantity
from ._problem import Box, Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESOLUTION = {1: 400, 2: 150}
"""The points along each axis of a line, and of a plane."""

_MOST_CURVES = 5
"""The rows of parameters, such as regimes, that a line shows."""

Plane = Sequence[int | str]


def _entries(problem: Problem | None, kind: str, values: Array) -> list[Quantity]:
    """The states or the controls, which are the last axis of `values`."""
    count = values.shape[-1]
    names, bounds = _plots.numbered("x" if kind == "state" else "u", count), np.empty((count, 0))
    if problem is not None:
        names = getattr(problem, f"{kind}_names") or names
        bounds = np.transpose(getattr(problem._native, f"{kind}_bounds"))
    is_held = kind == "control" and problem is not None and problem._native.holds_controls
    return [Quantity(names[i], values[..., i], bounds[i], is_held) for i in range(count)]


def _places(problem: Problem, plane: Any, lengths: tuple[int, ...]) -> list[int]:
    """The indices of the states that `plane` gives by index or by name."""
    known: dict[int | str, int] = {name: i for i, name in enumerate(problem.state_names)}
    known |= {i: i for i in range(problem.states)}
    try:
        places = [known[key] for key in plane]
    except (KeyError, TypeError):
        places = []
    if len(places) not in lengths or len(set(places)) < len(places):
        counts = " or ".join(map(str, lengths))
        raise InputError(f"plane is {plane!r}, but must be {counts} of the states {list(known)}")
    return places


def _lattice(at: Array, places: list[int], low: Array, high: Array) -> tuple[list[Array], Array]:
    """The nodes along these states, and the points through `at` that they span."""
    nodes = [np.linspace(low[i], high[i], _RESOLUTION[len(places)]) for i in places]
    points = np.tile(at, (*map(len, nodes), 1))
    points[..., places] = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    return nodes, points


def _in_time(problem: Problem | None, times: Array, states: Array, controls: Array) -> Figure:
    """Each state and each control, for one path or several."""
    if problem is not None and problem._native.holds_controls and times.shape[-1] > 1:
        # A control at the last time is held for no time at all.
        controls = controls[..., : times.shape[-1] - 1, :]
    quantities = [
        *_plots.together("states", _entries(problem, "state", states)),
        *_plots.together("controls", _entries(problem, "control", controls)),
    ]
    return _plots.along(Quantity("time", times), quantities)


def _obstacles(problem: Problem, places: list[int], x: Array) -> Array | None:
    """At each row, the largest of the constraints that read only these states, if there are any."""
    traced = problem._settings.get("constraints")
    reads = [] if traced is None else zip(*traced.native.dependencies(), strict=True)
    flat = [k for k, (own, *rest) in enumerate(reads) if {*own} <= {*places} and not any(rest)]
    if not flat:
        return None
    others = (np.zeros(shape).ravel() for shape in traced.arguments[1:])
    values: Array = traced.native.rows(len(x), [x.ravel(), *others]).reshape(len(x), -1)
    return np.asarray(values[:, flat].max(axis=1))


def _in_plane(problem: Problem, plane: Plane, states: Array) -> Figure:
    places = _places(problem, plane, (2,))
    across, up = (_entries(problem, "state", states)[i] for i in places)
    figure = _plots.along(across, [up])
    axes, (low, high) = figure.axes[0], np.zeros((2, problem.states))
    axes.plot(across.values[..., 0], up.values[..., 0], "o", color="0.2", markersize=3)
    axes.margins(0.15)
    low[places], high[places] = np.transpose([axes.get_xlim(), axes.get_ylim()])
    nodes, points = _lattice(low, places, low, high)
    if (worst := _obstacles(problem, places, points.reshape(-1, problem.states))) is not None:
        axes.contourf(*nodes, worst.reshape(points.shape[:2]).T, [0, np.inf], colors="mistyrose")
    return figure


def paths(shown: Any, plane: Plane | None) -> Figure:
    """A plan or a trajectory: in time, or in a plane of two states."""
    if plane is None:
        return _in_time(shown._problem, shown.times, shown.states, shown.controls)
    if shown._problem is None:
        raise InputError("these paths were saved without their problem, so plane means nothing")
    return _in_plane(shown._problem, plane, shown.states)


def _extent(region: Box | Array) -> tuple[Array, Array]:
    return (region.low, region.high) if isinstance(region, Box) else (region.min(0), region.max(0))


def over_region(
    law: Any,
    problem: Problem,
    plane: Plane | None,
    at: ArrayLike | None,
    parameters: ArrayLike | None,
    time: float | None,
) -> Figure:
    """A law's controls and value, over a line or a plane of the region."""
    low, high = _extent(problem.region)
    through = (low + high) / 2 if at is None else finite("at", real("at", at, 1))
    if len(through) != problem.states:
        raise InputError(f"at has length {len(through)}, but must have length {problem.states}")
    places = _places(problem, range(problem.states)[:2] if plane is None else plane, (1, 2))
    nodes, points = _lattice(through, places, low, high)

    cases: Any = [parameters]
    if parameters is None and (usual := problem.parameters) is not None:
        rows = [(usual.low + usual.high) / 2] if isinstance(usual, Box) else usual
        cases = rows[: _MOST_CURVES if len(places) == 1 else 1]
    x, when = points.reshape(-1, problem.states), 0.0 if time is None else time

    def field(quantity: Callable[..., Array]) -> Array:
        values = np.array([quantity(x, parameters=case, time=when) for case in cases])
        values = values.reshape(len(cases), *points.shape[:-1], -1)
        return values if len(places) == 1 else values[0]

    controls = [replace(u, is_held=False) for u in _entries(problem, "control", field(law.control))]
    states = _entries(problem, "state", points)
    axes = [replace(states[i], values=along) for i, along in zip(places, nodes, strict=True)]
    figure = _plots.over(axes, [*controls, Quantity("value", field(law.value)[..., 0])])
    if len(cases) == 1 and cases[0] is not None:
        values = real("parameters", cases[0]).ravel()
        names = problem.parameter_names or _plots.numbered("p", len(values))
        title = ", ".join(f"{name} = {x:.4g}" for name, x in zip(names, values, strict=False))
        figure.suptitle(title, parse_math=False, usetex=False, fontsize="medium")
    return figure
