"""Fitting the constants of an equation to records."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._points import around
from .._results import last_iterate
from .._trace import Traced, check_signature, trace
from ._identified import Equations, Identified, columns
from ._network import Network


class _Run(NamedTuple):
    times: Array
    observed: Array
    x0: Array
    inputs: Array | None
    weights: Array | None


class _Constants(dict[str, Any]):
    """The constants by name."""

    def __missing__(self, name: object) -> None:
        raise InputError(
            f"guess has no constant named {name!r}; it has {', '.join(map(str, self))}"
        )


def identify(
    dynamics: Callable[..., Any],
    guess: ArrayLike | Mapping[str, float],
    times: ArrayLike,
    observed: ArrayLike,
    *,
    x0: ArrayLike,
    fit_x0: bool = True,
    inputs: ArrayLike | None = None,
    observe: Callable[[Any, Any], Any] | None = None,
    bounds: tuple[ArrayLike, ArrayLike] | Mapping[str, tuple[float, float]] | None = None,
    weights: ArrayLike | None = None,
    network: Network | None = None,
) -> Identified:
    """The constants `p` for which `x' = dynamics(x, u, p)` is likeliest to have given a record.

    For several runs, give lists of `times`, `observed` and `inputs`, and one `x0` or a row each.

    Args:
        dynamics: Returns the rates. It is written with NumPy and is traced. With a `network` it
            takes a fourth argument, a function that applies the network.
        guess: Where the constants start. If it is a dictionary, so is `p`.
        times: The time of each row, as a number in the unit that the rates use. They need not be
            even, and must not fall.
        observed: A row of outputs for each time. NaN is a value that was not seen.
        x0: The state at the first time.
        fit_x0: Whether `x0` is a guess, to be fitted too.
        inputs: A row of `u` for each time, which is held until the next.
        observe: `observe(x, p)` returns the outputs. With `None` they are the states.
        bounds: `(low, high)`, each a number or one for each constant; or such pairs by name.
        weights: The weight of each output's squared misses, or of each reading's. Only their
            ratios matter. With `None`, each output is weighted by its own estimated noise.
        network: The network of a grey box, whose weights are fitted with the constants.

    Raises:
        InputError: If an argument does not fit the others, or is not finite.
        NoSolutionError: With cause "not_finite", if the guess cannot be integrated.
        ConvergenceError: If the search does not converge, or its best fit does not explain the
            record. Its `last` is that fit.
    """
    names = tuple(guess) if isinstance(guess, Mapping) else None
    start = real("guess", list(guess.values()) if isinstance(guess, Mapping) else guess, 1)
    several = _is_list_of_runs(times)
    runs = _runs(several, times, observed, x0, inputs, weights)
    equations = _traced(dynamics, observe, start, names, runs[0], network)
    plant = equations.plant(start, network)
    if bounds is not None:
        plant = plant.with_bounds(*_bounds(bounds, names, len(start)))

    def result(fields: _native.deep.IdentifiedFields) -> Identified:
        return Identified._of(fields, equations, names, several)

    with last_iterate(result):
        return result(plant.identify(runs, fit_x0))


def _is_list_of_runs(times: Any) -> bool:
    if isinstance(times, list | tuple):
        return len(times) > 0 and hasattr(times[0], "__len__")
    return np.ndim(times) == 2 and np.shape(times)[1] > 1


def _runs(
    several: bool, times: Any, observed: Any, x0: Any, inputs: Any, weights: Any
) -> list[_Run]:
    count = len(times) if several else 1

    def each(name: str, value: Any) -> list[Any]:
        if value is None or not several:
            return [value] * count
        if not hasattr(value, "__len__") or len(value) != count:
            raise InputError(f"{name} must be a list of {count} runs, as times is")
        return list(value)

    starts = real("x0", x0, 2)
    if len(starts) not in (1, count):
        raise InputError(f"x0 has {len(starts)} rows, but must have one, or one for each run")
    by_run = several and isinstance(weights, list | tuple) and _is_list_of_runs(weights)
    parts = zip(
        each("times", times),
        each("observed", observed),
        np.broadcast_to(starts, (count, starts.shape[1])),
        each("inputs", inputs),
        each("weights", weights) if by_run else [weights] * count,
        strict=True,
    )
    return [_run(*part) for part in parts]


def _run(times: Any, observed: Any, x0: Array, inputs: Any, weights: Any) -> _Run:
    if np.ma.isMaskedArray(observed):
        observed = np.ma.filled(observed.astype(float), np.nan)
    elif hasattr(observed, "isna"):  # pandas has its own mark for a missing value
        observed = observed.astype(object).where(~observed.isna(), np.nan)
    times, observed = real("times", times), columns("observed", observed)
    if weights is not None:
        weights = real("weights", weights)
        by_row = weights.shape == observed.shape[:1] != observed.shape[1:]
        try:
            weights = np.broadcast_to(weights[:, None] if by_row else weights, observed.shape)
        except ValueError:
            raise InputError(
                f"weights has shape {weights.shape}, but must have one for each output, each time "
                f"or each entry of observed, whose shape is {observed.shape}"
            ) from None
    inputs = None if inputs is None else columns("inputs", inputs)
    return _Run(times[:, 0] if times.shape[1:] == (1,) else times, observed, x0, inputs, weights)


def _traced(
    dynamics: Any, observe: Any, guess: Array, names: Any, run: _Run, network: Network | None
) -> Equations:
    if not isinstance(network, Network | None):
        raise InputError(f"network is {network!r}, but must be a Network")
    states, count = len(run.x0), len(guess)
    inputs = 0 if run.inputs is None else run.inputs.shape[1]
    field, unknowns = dynamics, guess
    outputs = (lambda x, p: x) if observe is None else observe

    def named(p: Any) -> Any:
        return p if names is None else _Constants(zip(names, p, strict=True))

    if network is not None or names is not None:
        check_signature(dynamics, "dynamics", 3 if network is None else 4)
        net = None
        if network is not None:
            unknowns, net = np.r_[guess, network.parameters], network._traced(parametric=True)

        def field(x: Any, u: Any, p: Any) -> Any:
            extra = (
                ()
                if net is None
                else (lambda z: net.apply(**{"the network's input": z, "weights": p[count:]}),)
            )
            return dynamics(x, u, named(p[:count]), *extra)

    if observe is not None and names is not None:
        check_signature(observe, "observe", 2)

        def outputs(x: Any, p: Any) -> Any:
            return observe(x, named(p))

    near = around(run.x0)
    points = [near, run.inputs, around(unknowns)]
    rates = trace(
        field, states, inputs, len(unknowns), name="dynamics", shape=(states,), points=points
    )
    seen = trace(outputs, states, count, name="observe", points=[near, around(guess)])
    return Equations(rates, Traced(seen.native, seen.arguments, (int(np.prod(seen.shape)),)))


def _bounds(bounds: Any, names: tuple[str, ...] | None, count: int) -> list[Array]:
    try:
        if isinstance(bounds, Mapping):
            if strangers := [name for name in bounds if name not in (names or ())]:
                raise ValueError(f"guess has no constant named {strangers[0]!r}")
            bounds = zip(*(bounds.get(name, (None, None)) for name in names or ()), strict=True)
        ends = (np.broadcast_to(np.asarray(end, object), count) for end in bounds)
        sides = zip(ends, (-np.inf, np.inf), strict=True)
        return [real("bounds", [far if x is None else x for x in end]) for end, far in sides]
    except (TypeError, ValueError) as error:
        raise InputError(f"bounds must be (low, high) for {count} constants: {error}") from error
