"""What covalue's scikit-learn estimators share: validation, data frames, labels, seeds and errors.

The native solvers check that `X` is finite.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _frames, _plots
from ._arrays import Array, real
from ._checks import finite
from ._errors import Error, InputError
from ._trace import has_symbols

if TYPE_CHECKING:
    from matplotlib.figure import Figure

try:
    from sklearn import base, exceptions
    from sklearn.utils import check_random_state, check_X_y
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError("the estimators need scikit-learn: install covalue[estimators]") from error

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


class NotFittedError(Error, exceptions.NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type, which scikit-learn's users catch as `TypeError`."""


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise InputError(str(error)) from error
    except TypeError as error:
        raise InputTypeError(str(error)) from error


def _is_plain(value: Any, *axes: int) -> bool:
    """Whether scikit-learn's validation, which is slower than a small fit, has nothing to do."""
    return (
        type(value) is np.ndarray
        and value.ndim in axes
        and value.size > 0
        and value.dtype.kind in "biuf"
    )


def _unmasked(name: str, value: Any) -> None:
    # scikit-learn would drop the mask and read whatever lies under it.
    if isinstance(value, np.ma.MaskedArray):
        real(name, value)


def as_json(value: Any) -> Any:
    """What JSON holds of a parameter or a label. Functions and generators become `None`."""
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return list(value) if isinstance(value, Iterable) else None


def seed_of(state: RandomState) -> int:
    """A seed from `random_state`. `None` is seed zero, so that fits repeat by default."""
    if state is None:
        return 0
    if isinstance(state, Integral) and 0 <= int(state) < 2**64:
        return int(state)
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**63))
    with _as_input_errors():
        return int(check_random_state(state).randint(2**31))


def _weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = finite("sample_weight", real("sample_weight", sample_weight))
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but must have shape ({rows},)")
    if weights.min() < 0:
        place = int(weights.argmin())
        raise InputError(f"sample_weight holds {weights[place]} at {place}, which is negative")
    if not weights.any():
        raise InputError("every sample weight is zero")
    return weights


class Estimator(base.BaseEstimator):  # type: ignore[misc]
    """The base of `Regressor` and `Classifier`."""

    n_features_in_: int
    random_state: RandomState
    _columns: list[_frames.Column] | None = None
    """How the columns become inputs, if `fit` saw a data frame."""

    @property
    def input_names_(self) -> NDArray[np.object_]:
        """The inputs that the columns of `X` became, to which gradients and length scales refer."""
        self._require_fitted()
        if self._columns is not None:
            return np.array(_frames.names(self._columns), object)
        numbered = [f"x{place}" for place in range(self.n_features_in_)]
        return np.array(getattr(self, "feature_names_in_", numbered), object)

    def _restore_columns(self, columns: Any, inputs: int) -> None:
        """Take from a file how the columns become the `inputs` of its model."""
        self._columns = columns
        self.n_features_in_ = inputs if columns is None else len(columns)
        if columns is not None and len(_frames.names(columns)) != inputs:
            raise ValueError("its columns do not fit its model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _seed(self) -> int:
        return seed_of(self.random_state)

    def _validated(self, X: Any, y: Any, reset: bool, **rules: bool) -> tuple[Array, NDArray[Any]]:
        """`X` as f64 and `y` as an array. `reset` records the columns of `X`."""
        axes = (1, 2) if rules.get("multi_output") else (1,)
        if reset:
            self._columns = None
        if (reset and _frames.is_frame(X)) or self._is_recoded(X):
            x = self._encoded(X, reset=reset, training=True)
            _unmasked("y", y)
            with _as_input_errors():
                X, y = check_X_y(x, y, estimator=self, **rules)
        elif reset and _is_plain(X, 2) and _is_plain(y, *axes) and len(X) == len(y):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            _unmasked("X", X)
            _unmasked("y", y)
            with _as_input_errors():
                X, y = validate_data(
                    self, X, y, reset=reset, accept_sparse=True, ensure_all_finite=False, **rules
                )
        return real("X", X), y

    def _is_recoded(self, X: Any) -> bool:
        """Whether `X` has to be read as the data frame that `fit` saw was."""
        return self._columns is not None and (
            _frames.is_frame(X) or isinstance(X, list) or _frames.is_recoded(self._columns)
        )

    def _encoded(self, X: Any, *, reset: bool = False, training: bool = False) -> Array:
        _unmasked("X", X)
        with _as_input_errors():
            if _frames.is_frame(X):
                validate_data(self, X, reset=reset, skip_check_array=True)
            else:
                X = np.asarray(X, object)
            if X.shape[1:] != (self.n_features_in_,) or len(X) == 0:
                raise ValueError(f"X has shape {X.shape}, but needs rows of {self.n_features_in_}")
        if reset or self._columns is None:
            self._columns = _frames.learn(X)
        elif training:
            _frames.check_more(self._columns, X)
        return _frames.encode(self._columns, X)

    def _rows(self, X: Any) -> Any:
        """The inputs of a prediction, which may be made inside a traced function."""
        self._require_fitted()
        return X if has_symbols(X) and not self._is_recoded(X) else self._inputs(X)

    def _require_fitted(self) -> None:
        fitted = getattr(self, "__sklearn_is_fitted__", lambda: hasattr(self, "n_features_in_"))
        if not fitted():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _inputs(self, X: Any) -> Array:
        """`X` as f64, with the columns that `fit` saw."""
        self._require_fitted()
        if self._is_recoded(X):
            return self._encoded(X)
        unnamed = not hasattr(self, "feature_names_in_")
        if not (unnamed and _is_plain(X, 2) and X.shape[1] == self.n_features_in_):
            _unmasked("X", X)
            with _as_input_errors():
                X = validate_data(self, X, reset=False, accept_sparse=True, ensure_all_finite=False)
        return real("X", X)


class Regressor(base.RegressorMixin, Estimator):  # type: ignore[misc]
    """An estimator of one or several real outputs."""

    _flat: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any = None, *, reset: bool = True
    ) -> tuple[Array, Array, Array | None]:
        """The inputs, the targets with a column per output, and the weights."""
        x, y = self._validated(X, y, reset, multi_output=True, y_numeric=True)
        targets = finite("y", real("y", y))
        if reset:
            self._flat = targets.ndim == 1
        return x, targets.reshape(len(x), -1), _weights(sample_weight, len(x))

    def plot(self, X: Any, y: Any) -> Figure:
        """Draws the fit through these rows if there is one input, and else against `y`."""
        self._require_fitted()
        x, targets, _ = self._training_data(X, y, reset=False)
        given = getattr(y, "columns", [y.name] if getattr(y, "name", None) else None)
        names = _plots.numbered("y", targets.shape[1]) if given is None else [*map(str, given)]
        fitted = self.predict(X).reshape(len(x), -1)
        if fitted.shape != targets.shape:
            raise InputError(f"y has {targets.shape[1]} outputs, but the fit has {fitted.shape[1]}")
        if x.shape[1] > 1:
            return _plots.agreement(targets, fitted, names)
        order = np.argsort(x[:, 0])
        curves = zip(names, fitted[order].T, targets[order].T, strict=True)
        outputs = [_plots.Quantity(name, fit, readings=seen) for name, fit, seen in curves]
        return _plots.along(_plots.Quantity(self.input_names_[0], x[order, 0]), outputs)

    def _shaped(self, results: Array) -> Array:
        """`results` without their axis of outputs, if `y` had none."""
        return results[:, 0] if self._flat else results


class Classifier(base.ClassifierMixin, Estimator):  # type: ignore[misc]
    """An estimator of one label per row."""

    classes_: NDArray[Any]

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[Array, NDArray[np.intp], Array | None]:
        """The inputs, each label's place in `classes_`, and the weights."""
        x, y = self._validated(X, y, reset=True)
        if y.dtype.kind == "f":
            finite("y", real("y", y))
        with _as_input_errors():
            check_classification_targets(y)
            self.classes_, places = np.unique(y, return_inverse=True)
        return x, places, _weights(sample_weight, len(x))

    def plot(self, X: Any, y: Any) -> Figure:
        """Draws how many rows of each class in `y` are given each label."""
        self._require_fitted()
        _, labels = self._validated(X, y, reset=False)
        if strangers := set(labels.tolist()) - set(self.classes_.tolist()):
            raise InputError(f"y holds {strangers.pop()!r}, which is not one of the fit's classes")
        return _plots.confusion(labels, self.predict(X))

    def _labels(self, scores: Array) -> NDArray[Any]:
        """The class with the highest score in each row."""
        labels: NDArray[Any] = self.classes_[scores.argmax(axis=1)]
        return labels
