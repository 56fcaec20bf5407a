"""Training a network on data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._results import Result, last_iterate
from ._network import Network
from ._objective import Objective, native_data
from ._stages import Stage

TRAINER = _native.deep.TRAINER


@dataclass(frozen=True, eq=False, repr=False)
class History(Result):
    """The start of training, and then each iteration or epoch.

    Attributes:
        objective: The objective. For SGD and Adam, its mean over the epoch's batches.
        gradient_norm: The length of the gradient, for the methods that take it on all samples.
        validation: The objective without penalties on held-out samples, if SGD or Adam had some.
        passes: The work so far, in gradients on all samples.
    """

    objective: Array
    gradient_norm: Array | None
    validation: Array | None
    passes: Array


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained network, and how it was reached.

    Attributes:
        network: The best network that training met.
        method: The method that ran.
        weight_decay: The weight decay that was given or chosen.
        stop: Why training ended: "completed", "stationary", "stalled" or "validated"; or, in a
            `ConvergenceError`, "diverged" or "exhausted".
        history: The objective and the work along the way.
    """

    network: Network
    method: str
    weight_decay: float
    stop: str
    history: History = field(repr=False)

    @property
    def iterations(self) -> int:
        """The number of iterations or epochs that ran."""
        return len(self.history.objective) - 1


def _fit(found: _native.deep.FitFields) -> Fit:
    network, history = Network._wrap(found["network"]), History(**found["history"])
    return Fit(network, found["method"], found["weight_decay"], found["stop"], history)


def train(
    model: Network | Iterable[Stage],
    x: ArrayLike,
    y: ArrayLike,
    objective: Objective | None = None,
    *,
    weights: ArrayLike | None = None,
    method: str = TRAINER["method"],
    iterations: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    tol: float = TRAINER["tol"],
    dtype: DTypeLike | None = None,
    seed: int = TRAINER["seed"],
) -> Fit:
    """Minimises `objective` (least squares unless given) over a network's parameters.

    Args:
        model: A list of stages, to start from random weights with standardised data; or a
            `Network`, to train on from it in its own units and with its own steps.
        x: A row of inputs for each sample.
        y: A row of targets for each sample, or its class for the cross-entropy.
        objective: The loss and the penalties.
        weights: The weight of each sample in the mean. Only their ratios matter.
        method: "lbfgs", "adam", "sgd", "msa" (successive approximations), "extended_msa" or
            "shooting". "auto" is L-BFGS on small data or with an `Equation`, and Adam on large
            data or when `batch_size` or `learning_rate` is given.
        iterations: The epochs of SGD or Adam, or the iterations of another method, which are then
            run in full unless no step lowers the objective. With `None`, training stops by itself.
        batch_size: The samples in a step of SGD or Adam.
        learning_rate: Their first rate, which falls as training goes on.
        tol: Training stops once twenty iterations, or a few epochs, gain less than this
            share of the objective.
        dtype: "float64" (the default) or "float32", for a list of stages.
        seed: The seed of the initial weights, the batches and the held-out samples.

    Raises:
        InputError: If an argument is not finite or does not fit.
        NoSolutionError: With cause "not_finite", if the objective overflows at the start.
        ConvergenceError: If training diverges or does not stop, or no step is short enough for
            an `Equation`. Its `last` is the best `Fit`.
    """
    resume = isinstance(model, Network)
    if not isinstance(model, Network):
        x = real("x", x)
        inputs = x.shape[1] if x.ndim > 1 else 1
        model = Network._for(x, inputs, model, "float64" if dtype is None else dtype)
    elif dtype is not None and model.dtype != dtype:
        raise InputError(f"dtype is {dtype!r}, but the network computes in {model.dtype}")
    data = native_data(model._layout, x, y, objective, weights)
    settings: _native.deep.TrainerSettings = {
        "method": method,
        "iterations": iterations,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "tol": tol,
        "seed": seed,
    }
    with last_iterate(_fit):
        return _fit(_native.deep.train(model._native, resume, data, settings))
