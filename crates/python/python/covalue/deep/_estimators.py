"""Networks behind scikit-learn's interface."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._arrays import Array
from .._checks import flag
from .._errors import ConvergenceError, InputError
from .._estimator import Classifier, Estimator, RandomState, Regressor, as_json
from ._network import Network
from ._objective import Objective
from ._stages import Dense, Flow, Stage
from ._training import TRAINER, Fit, train


def _widths(widths: int | Iterable[int] | None, usual: int) -> list[int]:
    if widths is None:
        return [usual]
    return list(widths) if isinstance(widths, Iterable) else [widths]


class _Trained(Estimator):
    """What the four estimators share.

    Attributes:
        network_: The trained `Network`, which takes and gives the data's units.
        history_: The `History` of training.
        n_iter_: The epochs or iterations that ran.
        optimizer_: The method that ran.
        weight_decay_: The weight decay that was given or chosen.
    """

    activation: str
    optimizer: str
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    weight_decay: float | None
    tol: float
    dtype: DTypeLike
    warm_start: bool
    network_: Network

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _stages(self, usual_width: int, activation: str, outputs: int) -> list[Stage]:
        raise NotImplementedError

    def _activation(self, x: Array) -> str:
        if not isinstance(self.activation, str) or self.activation != "auto":
            return self.activation
        if isinstance(self, Classifier) and self.optimizer != "shooting":
            return _native.deep.activation_for_classes(x.shape[1])
        return "tanh"

    def _objective(self, loss: str) -> Objective:
        return Objective(loss, self.weight_decay)

    def _outputs(self, targets: NDArray[Any]) -> tuple[int, str]:
        """The number of outputs, and the loss."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains on the rows of `X`. If that fails, the estimator is left as it was.

        Only the ratios of `sample_weight` matter, and a row of weight zero is left out.

        Raises:
            InputError: If the data or a setting cannot be used.
            ConvergenceError: If training diverges. Its `last` is the best estimator so far.
        """
        new = copy.copy(self)
        x, targets, weights = new._training_data(X, y, sample_weight)
        outputs, loss = new._outputs(targets)
        rows = len(x) if weights is None else int(np.count_nonzero(weights))
        width = _native.deep.usual_width(rows, x.shape[1], outputs)
        model: Network | list[Stage] = self._stages(width, self._activation(x), outputs)
        objective = self._objective(loss)
        flag("warm_start", self.warm_start)
        if self.warm_start and self.__sklearn_is_fitted__():
            if not np.array_equal(getattr(self, "classes_", 0), getattr(new, "classes_", 0)):
                raise InputError("y must hold the classes of the last fit, as warm_start is set")
            model = self.network_
            if self.weight_decay is None:
                objective = replace(objective, weight_decay=self.weight_decay_)
        try:
            fit = train(
                model,
                x,
                targets,
                objective,
                weights=weights,
                method=self.optimizer,
                iterations=self.epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                tol=self.tol,
                dtype=self.dtype,
                seed=self._seed(),
            )
        except ConvergenceError as error:
            error.last = new._record(error.last)
            raise
        except InputError as error:
            # `train` knows two of the settings by other names.
            name, _, fault = str(error).partition(" ")
            ours = {"method": "optimizer", "iterations": "epochs"}
            error.args = (f"{ours.get(name, name)} {fault}", *error.args[1:])
            raise
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(new._record(fit).__dict__)
        return self

    def _record(self, fit: Fit) -> Self:
        self.network_, self.history_, self.n_iter_ = fit.network, fit.history, fit.iterations
        self.optimizer_: str = fit.method
        self.weight_decay_: float = fit.weight_decay
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the network as a safetensors file, with the settings and the labels.

        Raises:
            FileError: If that fails. A file already at `path` is left as it was.
        """
        self._require_fitted()
        fitted = {name: value for name, value in vars(self).items() if name in _SAVED}
        labels = getattr(self, "classes_", np.array([]))
        if labels.dtype.kind in "mM":
            fitted["classes_"] = labels.view(np.int64)
        notes = {
            "estimator": type(self).__name__,
            "settings": self.get_params(),
            "fitted": fitted,
            "labels": labels.dtype.str,
        }
        self.network_._native.with_notes(json.dumps(notes, default=as_json)).save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file that `save` wrote. `history_` is not in it.

        Raises:
            FileError: If the file cannot be read.
            InputError: If it is damaged, or holds anything but an estimator of this class.
        """
        network = Network.load(path)
        try:
            notes = json.loads(network._native.notes())
            found = notes["estimator"]
        except (ValueError, KeyError, TypeError):
            found = "bare network"
        if found != cls.__name__:
            raise InputError(f"expected a saved {cls.__name__}, but the file holds a {found}")
        try:
            model = cls(**notes["settings"])
            kinds = {"classes_": notes["labels"], "feature_names_in_": object}
            for name in _SAVED & notes["fitted"].keys():
                value = notes["fitted"][name]
                setattr(model, name, np.array(value, kinds[name]) if name in kinds else value)
            if isinstance(model, Classifier):
                fits = model.classes_.shape == (network.outputs,)
            else:
                fits = network.outputs == 1 or not model._flat
            columns = model.n_features_in_
            model._restore_columns(model._columns, network.inputs)
            if not fits or model.n_features_in_ != columns:
                raise ValueError("they do not fit its network")
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(f"the file's notes on its {found} are damaged: {error}") from error
        model.network_ = network
        return model


_SAVED = {
    *("classes_", "feature_names_in_", "n_features_in_", "_flat", "_columns"),
    *("n_iter_", "optimizer_", "weight_decay_"),
}


class _Regression(_Trained, Regressor):
    def _outputs(self, targets: NDArray[Any]) -> tuple[int, str]:
        return targets.shape[1], "squared"

    def predict(self, X: ArrayLike) -> Array:
        """The prediction for each row of `X`."""
        x = self._rows(X)
        return self._shaped(self.network_.predict(x))


class _Classification(_Trained, Classifier):
    def _outputs(self, targets: NDArray[Any]) -> tuple[int, str]:
        if len(self.classes_) < 2:
            raise InputError("y holds one class, but must hold at least two")
        return len(self.classes_), "cross_entropy"

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class for each row of `X`."""
        x = self._inputs(X)
        return self._labels(self.network_.predict(x))

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each of `classes_` for each row of `X`."""
        x = self._rows(X)
        return self.network_.probabilities(x)


class _Plain(_Trained):
    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        activation: str = "auto",
        *,
        optimizer: str = TRAINER["method"],
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        tol: float = TRAINER["tol"],
        dtype: DTypeLike = "float64",
        warm_start: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.tol = tol
        self.dtype = dtype
        self.warm_start = warm_start
        self.random_state = random_state

    def _stages(self, usual_width: int, activation: str, outputs: int) -> list[Stage]:
        widths = _widths(self.hidden, usual_width) * (2 if self.hidden is None else 1)
        return [*(Dense(width, activation) for width in widths), Dense(outputs)]


class _Residual(_Trained):
    def __init__(
        self,
        width: int | Sequence[int] | None = None,
        layers: int = _native.deep.USUAL_LAYERS,
        activation: str = "auto",
        *,
        horizon: float = _native.deep.USUAL_HORIZON,
        scheme: str = "euler",
        shared: bool = False,
        optimizer: str = TRAINER["method"],
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        smoothness: float = Objective.smoothness,
        state_cost: float = Objective.state_cost,
        tol: float = TRAINER["tol"],
        dtype: DTypeLike = "float64",
        warm_start: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.width = width
        self.layers = layers
        self.activation = activation
        self.horizon = horizon
        self.scheme = scheme
        self.shared = shared
        self.optimizer = optimizer
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.smoothness = smoothness
        self.state_cost = state_cost
        self.tol = tol
        self.dtype = dtype
        self.warm_start = warm_start
        self.random_state = random_state

    def _stages(self, usual_width: int, activation: str, outputs: int) -> list[Stage]:
        steps: dict[str, Any] = {"horizon": self.horizon, "scheme": self.scheme}
        flow = Flow(self.layers, activation, shared=self.shared, **steps)
        # A linear lift lets a regression keep a trend. Classes gain more from a nonlinear one.
        lift = flow.activation if isinstance(self, Classifier) else "identity"
        stages: list[Stage] = []
        for width in _widths(self.width, usual_width):
            stages += [Dense(width, lift), flow]
        return [*stages, Dense(outputs)]

    def _objective(self, loss: str) -> Objective:
        return Objective(loss, self.weight_decay, self.smoothness, self.state_cost)


class NetworkRegressor(_Plain, _Regression):
    """A plain network fitted by least squares, on data in any units.

    Args:
        hidden: The width of each hidden layer. `None` is two layers that suit the data.
        activation: "tanh", "sigmoid", "relu" or "softplus". "auto" is tanh, or ReLU for
            classes with more than eight inputs.
        optimizer: A method of `train`. "auto" picks L-BFGS or Adam by the number of samples.
        epochs: The epochs or iterations, run in full. With `None`, training stops by itself.
        batch_size: The samples in a step of SGD or Adam.
        learning_rate: Their first rate.
        weight_decay: The penalty on the squared parameters, beside the mean loss on standardised
            data. `None` chooses it, unless `epochs` is given.
        tol: The share of the objective below which a gain does not count.
        dtype: "float64", or "float32" for speed.
        warm_start: Whether `fit` trains on from the last network.
        random_state: The seed. `None` is seed zero.
    """


class NetworkClassifier(_Plain, _Classification):
    """A plain network fitted by the cross-entropy. Its settings are `NetworkRegressor`'s."""


class ResNetRegressor(_Residual, _Regression):
    """A lift, a flow and a read-out, fitted by least squares on data in any units.

    Args:
        width: The length of the state; several give a lift and a flow each. `None` suits the data.
        layers: The steps of each flow.
        horizon: The time that each flow runs for.
        scheme: "euler", "heun" or "rk4".
        shared: Whether the layers of a flow have the same weights, as in a neural ODE.
        smoothness: The penalty on the weights' variation in time.
        state_cost: The penalty on the size of the state along the flow.

    The other settings are `NetworkRegressor`'s.
    """


class ResNetClassifier(_Residual, _Classification):
    """A ResNet fitted by the cross-entropy. Its settings are `ResNetRegressor`'s."""
