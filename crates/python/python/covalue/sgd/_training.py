"""A run of SGD or of its diffusion: what it will do, and its best learning rates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import expect
from .._results import Result, last_iterate
from ._feedback import Feedback
from ._objective import Objective
from ._paths import ENSEMBLE, Paths, reported
from ._wrapper import Wrapper

R = TypeVar("R", Array, Feedback)

_TUNER = _native.sgd.TUNER


class Estimate(NamedTuple):
    """A mean over random paths."""

    value: float
    standard_error: float

    def __repr__(self) -> str:
        return f"Estimate({self.value:.6g} +- {self.standard_error:.2g})"


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Result):
    """Exact statistics, with a row or an entry for each of `times`."""

    times: Array
    mean: Array
    variance: Array
    loss: Array
    """E f(X)."""
    covariance: Array
    """The whole covariance at the end."""


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """A criterion and its derivatives in the rates, on common random numbers."""

    criterion: Estimate
    gradient: Array
    """In the constant rate, in each rate of a schedule, or in a feedback's flattened parameters."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuned(Result, Generic[R]):
    """Tuned rates, and how they did on `paths` fresh paths, none of which blew up."""

    rates: R
    """A learning rate for each step, or a feedback."""
    criterion: Estimate
    constant_rate: float
    """The best constant rate within the bounds."""
    constant_criterion: Estimate
    gain: Estimate
    """How much lower `criterion` is than `constant_criterion`. Both see the same draws."""
    paths: int
    iterations: int
    """Of L-BFGS: none for a closed form."""


class Training(Wrapper[_native.sgd.Training]):
    """`steps` steps of SGD on an objective, from `x0`: a point, or rows that paths take in turn.

    Where a method takes `rates`, they are a constant, one for each step, or a `Feedback`.

    Raises:
        InputError: if `x0` does not fit the objective, or its gradient there is not finite. The
            methods raise it for rates that are negative, or not one for each step.
    """

    def __init__(self, objective: Objective, x0: ArrayLike, steps: int) -> None:
        self._native = _native.sgd.Training(
            expect("objective", objective, Objective)._native, x0, steps
        )

    @classmethod
    def diffusion(
        cls, objective: Objective, x0: ArrayLike, *, scale: float, horizon: float, steps: int
    ) -> Self:
        """dX = -u grad f dt + u sqrt(scale) sigma dB up to `horizon`, in `steps` steps of time.

        A learning rate r means u = r / scale. It approximates horizon / scale steps of SGD.
        """
        inner = expect("objective", objective, Objective)._native
        return cls._of(_native.sgd.Training.diffusion(inner, x0, scale, horizon, steps))

    def simulate(
        self,
        rates: ArrayLike | Feedback,
        *,
        paths: int = ENSEMBLE["paths"],
        seed: int = ENSEMBLE["seed"],
        records: int = ENSEMBLE["records"],
        loss_curve: bool = ENSEMBLE["loss_curve"],
        limit: float | None = None,
        tol: float | None = None,
        keep: int = ENSEMBLE["keep"],
        quantiles: ArrayLike = ENSEMBLE["quantiles"],
    ) -> Paths:
        """Runs the training many times.

        Args:
            paths: The number of runs. A `seed` gives the same ones on any number of threads.
            records: At how many evenly spaced steps after the start the statistics are kept.
            loss_curve: Whether to evaluate the objective at every record, and not only the last.
            limit: A path has blown up once an entry is NaN or, at any step, larger than this in
                size. The default is tested only at records, and is 1e15 times the largest of 1,
                the start, and Newton's step from it.
            tol: For a diffusion, the largest `step_error`: 0.15 by default. Infinity takes the
                steps as they are.
            keep: How many paths to keep at every record.
            quantiles: The levels, from 0 to 1, of the quantiles to keep at every record.

        Raises:
            ConvergenceError: if a diffusion's steps are too long, or every path blows up. If only
                some do, there is a `RuntimeWarning`.
        """
        settings: _native.sgd.EnsembleSettings = {
            "paths": paths,
            "seed": seed,
            "records": records,
            "limit": limit,
            "loss_curve": loss_curve,
            "tol": tol,
            "keep": keep,
            "quantiles": quantiles,
        }
        return reported(self._native.simulate(_rates(rates), settings))

    def moments(self, rates: ArrayLike, *, records: int = ENSEMBLE["records"]) -> Moments:
        """The exact mean, covariance and loss under `rates`, at `records` evenly spaced steps.

        Raises:
            InputError: if the loss is not quadratic in x, or the rates are a feedback.
            ConvergenceError: if the moments blow up.
        """
        return Moments(**self._native.moments(_rates(rates), records))

    def best_schedule(
        self,
        max_rate: float,
        *,
        min_rate: float = _TUNER["min_rate"],
        loss_weight: float = _TUNER["loss_weight"],
        variance_weight: float = _TUNER["variance_weight"],
        paths: int | None = None,
        max_iterations: int = _TUNER["max_iterations"],
        closed_form: bool = _TUNER["closed_form"],
        seed: int = _TUNER["seed"],
    ) -> Tuned[Array]:
        """The rates that minimise loss_weight E f(X) + variance_weight E |X - E X|**2 at the end.

        They are in closed form for a quadratic with one curvature and constant noise, unless
        `closed_form` is false. Otherwise they are a local optimum on particles. If that gains
        nothing clearly on fresh paths, they are the best there of some more cautious schedules and
        the best constant rate.

        Args:
            max_rate: The ceiling on the rates, as `min_rate` is their floor. It may be unstable.
            paths: The particles of the search: by default 128 to 8192, fewer as a run costs more.
                They are rounded up to a multiple of the number of starts. Four times as many
                fresh paths measure the result.
            max_iterations: The most iterations of L-BFGS, which stops when it gains no more.
            seed: Of the particles and of the fresh paths.

        Raises:
            ConvergenceError: if paths blow up at every rate allowed; or if the search is still
                gaining at `max_iterations`, and then `last` is the `Tuned` so far.
        """
        settings: _native.sgd.TunerSettings = {
            "max_rate": max_rate,
            "min_rate": min_rate,
            "max_iterations": max_iterations,
            "loss_weight": loss_weight,
            "variance_weight": variance_weight,
            "paths": paths,
            "seed": seed,
            "closed_form": closed_form,
        }
        with last_iterate(_tuned):
            return _tuned(self._native.schedule(settings))

    def best_feedback(
        self,
        max_rate: float,
        *,
        family: Feedback | None = None,
        min_rate: float = _TUNER["min_rate"],
        loss_weight: float = _TUNER["loss_weight"],
        variance_weight: float = _TUNER["variance_weight"],
        paths: int | None = None,
        max_iterations: int = _TUNER["max_iterations"],
        seed: int = _TUNER["seed"],
    ) -> Tuned[Feedback]:
        """As `best_schedule`, for a rate that depends on the path and on the mean of all paths.

        By default it responds to how far a path is ahead of the mean, and how far from it; if the
        best schedule does better on fresh paths, it is that schedule. With a `family`, its
        parameters are fitted from those it has, and its rate is clipped to the bounds.
        """
        inner = None if family is None else expect("family", family, Feedback)._native
        settings: _native.sgd.TunerSettings = {
            "max_rate": max_rate,
            "min_rate": min_rate,
            "max_iterations": max_iterations,
            "loss_weight": loss_weight,
            "variance_weight": variance_weight,
            "paths": paths,
            "seed": seed,
        }
        with last_iterate(_tuned):
            return _tuned(self._native.feedback(inner, settings))

    def sensitivity(
        self,
        rates: ArrayLike | Feedback,
        *,
        loss_weight: float = _TUNER["loss_weight"],
        variance_weight: float = _TUNER["variance_weight"],
        paths: int | None = None,
        seed: int = _TUNER["seed"],
    ) -> Sensitivity:
        """The criterion under `rates` and its exact gradient in them, by the mean-field adjoint.

        The other arguments are those of `best_schedule`.

        Raises:
            ConvergenceError: if a path blows up.
        """
        settings: _native.sgd.TunerSettings = {
            "loss_weight": loss_weight,
            "variance_weight": variance_weight,
            "paths": paths,
            "seed": seed,
        }
        found = self._native.sensitivity(_rates(rates), settings)
        return Sensitivity(Estimate(**found["criterion"]), found["gradient"])

    def __repr__(self) -> str:
        return f"Training({Objective._of(self._native.objective())}, steps={self._native.steps()})"


def _rates(rates: ArrayLike | Feedback) -> float | Array | _native.sgd.Feedback:
    if isinstance(rates, Feedback):
        return rates._native
    array = real("rates", rates)
    return array if array.ndim else float(array)


def _tuned(found: _native.sgd.TunedFields) -> Tuned[Any]:
    rates: Any = found["rates"]
    return Tuned(
        rates=Feedback._of(rates) if isinstance(rates, _native.sgd.Feedback) else rates,
        criterion=Estimate(**found["criterion"]),
        constant_rate=found["constant_rate"],
        constant_criterion=Estimate(**found["constant_criterion"]),
        gain=Estimate(**found["gain"]),
        paths=found["paths"],
        iterations=found["iterations"],
    )
