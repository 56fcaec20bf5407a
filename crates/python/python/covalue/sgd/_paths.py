"""Ensembles of paths."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array, real
from .._checks import flag
from .._errors import InputError
from .._plots import Quantity, along, numbered, together
from .._points import around, between
from .._results import Result
from .._trace import check_signature, trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENSEMBLE = _native.sgd.ENSEMBLE


@dataclass(frozen=True, eq=False, repr=False)
class Paths(Result):
    """What an ensemble did. Statistics have a row for each of `times`.

    They leave out the paths that had blown up by then.
    """

    final: Array
    """Where the paths ended, one a row. The row of a path that blew up is NaN."""
    times: Array
    """From the start to the end: step numbers for SGD, and otherwise times."""
    mean: Array
    variance: Array
    standard_error: Array
    """Of `mean`. It is infinite, after the start, for an entry whose last mean rests on paths too
    rare to have been drawn."""
    survivors: NDArray[np.int64]
    """How many paths each row of statistics covers."""
    blown_up: int
    loss: Array
    """For a training, E f(X) at the end, or with `loss_curve` at each of `times`."""
    loss_standard_error: Array
    step_error: float | None = None
    """The largest error that the time steps were seen to cause: in a variance, relative to itself,
    or in a mean, relative to how far it still moves and the paths spread. SGD has no such steps."""
    steps: int | None = None
    """The number of steps that were taken."""
    kept: Array | None = None
    """The first `keep` paths: `kept[path, record, entry]`."""
    quantiles: Array | None = None
    """At the levels that were asked for: `quantiles[level, record, entry]`."""

    def plot(self) -> Figure:
        """Draws each entry's mean, a band of two standard deviations, and the paths kept."""
        kept = np.empty((0, *self.mean.shape)) if self.kept is None else self.kept
        low, high = (self.mean + side * np.sqrt(self.variance) for side in (-2, 2))
        entries = [
            Quantity(name, self.mean[:, i], band=(low[:, i], high[:, i]), samples=kept[..., i])
            for i, name in enumerate(numbered("x", self.mean.shape[1]))
        ]
        return along(Quantity("time", self.times), together("x", entries))


def reported(fields: _native.sgd.PathsFields) -> Paths:
    """The native result, with a warning if paths were lost or a mean is in doubt."""
    paths = Paths(**fields)
    if paths.blown_up:
        message = (
            f"{paths.blown_up} of {len(paths.final)} paths blew up, and statistics leave them out. "
            "They passed the limit, or became NaN, as the root or logarithm of a negative number is"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    errors = np.r_[paths.standard_error[-1], paths.loss_standard_error]
    if paths.survivors[-1] > 1 and np.isinf(errors).any():
        message = "a mean rests on paths too rare to be drawn, so its standard error is infinite"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return paths


def simulate(
    drift: Callable[..., Any],
    noise: ArrayLike | Callable[..., Any],
    x0: ArrayLike,
    *,
    horizon: float,
    steps: int | None = None,
    paths: int = ENSEMBLE["paths"],
    seed: int = ENSEMBLE["seed"],
    records: int = ENSEMBLE["records"],
    time_dependent: bool = False,
    limit: float | None = None,
    tol: float | None = None,
    mean_field: bool = False,
    stratonovich: bool = False,
    keep: int = ENSEMBLE["keep"],
    quantiles: ArrayLike = ENSEMBLE["quantiles"],
) -> Paths:
    """Simulates dX = drift(X) dt + noise dB.

    Args:
        drift: A function of the state, written with NumPy. It is traced, not called in a loop.
        noise: A scalar or a vector, which multiplies a Brownian motion for each entry; a matrix,
            with a column for each Brownian motion; or a traced function that returns one of these.
        x0: The start, or several as rows, which the paths take in turn.
        horizon: The time at which the run ends.
        steps: The number of equal Euler-Maruyama steps. By default, steps of a higher order are
            chosen to meet `tol`.
        paths: The number of runs. A `seed` gives the same ones on any number of threads.
        records: At how many evenly spaced steps after the start the statistics are kept.
        time_dependent: Whether the functions take `(x, t)`.
        limit: A path has blown up once an entry is NaN or, at any step, larger than this in size.
            The default, 1e100, is tested only at records.
        tol: The largest `step_error`: by default 0.01, or 0.15 if `steps` is given. Infinity takes
            the steps as they are, and saves measuring it.
        mean_field: Whether the functions take the mean of all paths, as their last argument.
        stratonovich: Whether the noise is meant in Stratonovich's sense, and not in Itô's.
        keep: How many paths to keep at every record.
        quantiles: The levels, from 0 to 1, of the quantiles to keep at every record.

    Raises:
        InputError: if a function cannot be traced, or is not finite at `x0`.
        ConvergenceError: if the steps are too long, with the number needed; or if every path
            blows up. If only some do, there is a `RuntimeWarning`.
    """
    start = real("x0", x0, 2)
    if start.size == 0:
        raise InputError("x0 is empty")
    size = start.shape[1]
    arguments: list[tuple[int, ...]] = [(size,)]
    points, hint = [around(start)], ""
    for name, is_taken, shape, domain, symbol in (
        ("time_dependent", time_dependent, (), between(0, horizon), "t"),
        ("mean_field", mean_field, (size,), around(start), "mean"),
    ):
        flag(name, is_taken)
        if is_taken:
            arguments.append(shape)
            points.append(domain)
        else:
            hint += f". For a function of (x, {symbol}), pass {name}=True"
    check_signature(drift, "drift", len(arguments), hint)
    traced = trace(drift, *arguments, name="drift", shape=(size,), points=points)
    native: _native.Function | Array
    if callable(noise):
        spread = trace(noise, *arguments, name="noise", points=points)
        native, noise_shape = spread.native, spread.shape
    else:
        native = real("noise", noise)
        noise_shape = native.shape
    if noise_shape not in ((), (1,)) and (len(noise_shape) > 2 or noise_shape[0] != size):
        raise InputError(f"noise has shape {noise_shape}, but must be a scalar or have {size} rows")
    sde: _native.sgd.Sde = {
        "drift": traced.native,
        "noise": native,
        "noise_is_matrix": len(noise_shape) == 2,
        "time_dependent": time_dependent,
        "stratonovich": stratonovich,
    }
    settings: _native.sgd.EnsembleSettings = {
        "paths": paths,
        "seed": seed,
        "records": records,
        "limit": limit,
        "tol": tol,
        "keep": keep,
        "quantiles": quantiles,
    }
    return reported(_native.sgd.simulate(sde, start, horizon, steps, settings))
