"""Fitting and predicting, alike for kernels and for features."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _frames, _native
from .._arrays import Array, real
from .._errors import InputError
from .._estimator import Classifier, RandomState, Regressor, seed_of
from .._trace import has_symbols
from ._fitted import Fitted

Chunks = Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Diagnostics:
    """What leaving out each row in turn says of a model. Each entry is shaped like a row of `y`."""

    leave_one_out_error: float | Array
    """The root mean square error on the row left out: an estimate of that on new data."""
    noise_variance: float | Array
    """The variance of the noise in an observation of unit weight."""
    signal_variance: float | Array
    """The factor on the prior that gives those errors the variance that the model expects."""


class Regression(Regressor, Fitted):
    """The methods of `KernelRidge` and `FeatureRidge`."""

    def _chunk(
        self, first: bool, X: Any, y: Any, sample_weight: Any = None, gradients: Any = None
    ) -> _native.kernel.Chunk:
        x, targets, weights = self._training_data(X, y, sample_weight, reset=first)
        if gradients is None:
            return {"x": x, "y": targets, "weights": weights, "gradients": None}
        slopes = real("gradients", self._by_name(gradients))
        shape = x.shape if self._flat else (*targets.shape, x.shape[1])
        if slopes.shape != shape:
            raise InputError(f"gradients has shape {slopes.shape}, but must have shape {shape}")
        return {"x": x, "y": targets, "weights": weights, "gradients": slopes.reshape(len(x), -1)}

    def _by_name(self, gradients: Any) -> Any:
        """`gradients` with its columns in the order of the inputs, if both have names."""
        if not _frames.is_frame(gradients) or self._columns is None:
            return gradients
        given, wanted = [str(name) for name in gradients.columns], _frames.names(self._columns)
        if given != wanted and sorted(given) == sorted(wanted):
            return np.asarray(gradients)[:, [given.index(name) for name in wanted]]
        # A frame that was given no names has its columns numbered.
        numbered = [str(place) for place in range(len(given))]
        if given != wanted and numbered not in (given, wanted):
            raise InputError(f"gradients has the columns {given}, but must have {wanted}")
        return gradients

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        gradients: ArrayLike | None = None,
    ) -> Self:
        """Fit the rows of `X` to `y`, which has one output or a column for each.

        A weight of two counts as the row given twice. `gradients`, shaped like the result of
        `predict_gradient`, are fitted together with the values. If they and `X` are data frames,
        their columns are matched by name.

        Raises `InputError` for bad data or parameters, or a fit too large for memory.
        """
        self._forget()
        chunk = self._chunk(True, X, y, sample_weight, gradients)
        self._model = self._learner(chunk["x"]).fit(chunk)
        return self

    def fit_chunks(self, chunks: Chunks | Callable[[], Chunks]) -> Self:
        """Fit rows that do not fit in memory, as tuples of the arguments of `fit`.

        `chunks` is a collection, or a function that returns an iterator. It is read twice, and the
        model is that of `fit` on all the rows, whatever their order. An iterator, which can be read
        only once, goes through `partial_fit` instead.

        Raises `InputError` as `fit` does, and if the two readings differ in length.
        """
        self._forget()

        def read(source: Chunks, first: bool) -> Iterator[_native.kernel.Chunk]:
            for place, chunk in enumerate(source):
                if not (isinstance(chunk, tuple | list) and 2 <= len(chunk) <= 4):
                    raise InputError(f"chunk {place} must be (X, y[, sample_weight[, gradients]])")
                yield self._chunk(first and place == 0, *chunk)

        def source() -> Chunks:
            found = chunks() if callable(chunks) else chunks
            if not isinstance(found, Iterable):
                raise InputError(f"chunks must be iterable, but is a {type(found).__name__}")
            return found

        begun = read(source(), first=True)
        head = next(begun, None)
        if head is None:
            raise InputError("chunks is empty")
        learner, readings = self._learner(head["x"]), [chain([head], begun)]
        if isinstance(chunks, Iterator):
            stream = learner.stream(None)
            for chunk in readings.pop():
                stream.push(chunk)
            self._model, self._stream = stream.model(), stream
        else:
            self._model = learner.fit_chunks(
                lambda: readings.pop() if readings else read(source(), first=False)
            )
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        gradients: ArrayLike | None = None,
    ) -> Self:
        """Add rows to those fitted so far. The model is solved for when it is next used.

        Up to 20,000 distinct rows it is that of `fit` on them all. Those rows then fix the length
        scales and the centres. Later rows that lie away from the centres are refused, so shuffle
        sorted data, or use `fit_chunks`.

        The arguments and errors are those of `fit`. After an error the fit is as it was.
        """
        chunk = self._chunk(not self.__sklearn_is_fitted__(), X, y, sample_weight, gradients)
        stream = self._stream or self._learner(chunk["x"]).stream(self._model)
        stream.push(chunk)
        self._model, self._stream = None, stream
        return self

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """The function at each row of `X`, and with `return_std` the root of `predict_variance`.

        That deviation is the function's, and leaves out the noise: for where a new observation will
        fall, use `predict_interval`. `return_cov` gives in its place the covariance between the
        rows: (rows, rows), or (rows, rows, outputs).

        Like every prediction, it raises `InputError` unless `X` has the columns that were fitted,
        and scikit-learn's `NotFittedError` before a fit. It can be called in a traced function.
        """
        for name, value in (("return_std", return_std), ("return_cov", return_cov)):
            if not isinstance(value, int | np.bool_):
                raise InputError(f"{name} is {value!r}, but must be True or False")
        if return_std and return_cov:
            raise InputError("at most one of return_std and return_cov can be True")
        values = self._shaped(self._traceable("predict", X))
        if return_cov:
            covariance = np.stack(self._several_at("covariance", X), axis=-1)
            rows, moves = self._unknowns(X)
            covariance[rows, rows] += np.mean(moves**2, axis=-1)
            return values, self._per_output(covariance)
        return (values, np.sqrt(self.predict_variance(X))) if return_std else values

    def _unknowns(self, X: Any) -> tuple[NDArray[np.intp], Array]:
        """The rows of a data frame that lack a value which no fitted row did.

        Also returns how their outputs change with each stand-in value: (rows, outputs, draws).
        """
        model, rows = self._fitted(), np.empty(0, np.intp)
        if self._columns is not None and self._is_recoded(X) and not has_symbols(X):
            rows, completions = _frames.completions(self._columns, X)
        if len(rows) == 0:
            return rows, np.zeros((0, model.outputs, 1))
        own = model.predict(self._inputs(X)[rows])
        return rows, np.stack([model.predict(x) - own for x in completions], axis=-1)

    def predict_gradient(self, X: ArrayLike) -> Array:
        """The gradient at each row of `X`: (rows, inputs), or (rows, outputs, inputs)."""
        gradients = self._at("gradients", X)
        return self._shaped(gradients.reshape(len(gradients), -1, self._fitted().inputs))

    def predict_variance(self, X: ArrayLike) -> Array:
        """The variance of the function at each row of `X`, in the squared units of `y`.

        It is that of the Gaussian process whose mean is this model, scaled to the leave-one-out
        errors, and widened by any doubt about the settings. It can be called in a traced function.
        """
        variance, (rows, moves) = self._traceable("variance", X), self._unknowns(X)
        if len(rows):
            variance[rows] += np.mean(moves**2, axis=-1)
        return self._shaped(variance)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.95) -> tuple[Array, Array]:
        """The bounds that hold the share `coverage` of new observations at each row of `X`.

        They follow the leave-one-out errors, so the noise need not be normal, nor alike everywhere.
        """
        low, high = self._several_at("interval", X, coverage)
        rows, moves = self._unknowns(X)
        if len(rows):
            half, quantile = (high - low)[rows] / 2, NormalDist().inv_cdf((1 + coverage) / 2)
            more = np.sqrt(half**2 + quantile**2 * np.mean(moves**2, axis=-1)) - half
            low[rows], high[rows] = low[rows] - more, high[rows] + more
        return self._shaped(low), self._shaped(high)

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: RandomState = None) -> Array:
        """Joint draws of the function at the rows of `X`, without noise.

        They are (rows, n_samples), or (rows, outputs, n_samples). `None` is seed zero.
        """
        seed = seed_of(random_state)
        draws = np.stack(self._several_at("draws", X, n_samples, seed), axis=1)
        rows, moves = self._unknowns(X)
        picks = np.random.default_rng(seed).integers(0, moves.shape[2], (len(rows), 1, n_samples))
        draws[rows] += np.take_along_axis(moves, picks, axis=2)
        return self._shaped(draws)

    def diagnostics(self) -> Diagnostics:
        """The leave-one-out error, and the noise that it implies. It needs two distinct rows."""
        found = self._fitted().diagnostics()
        return Diagnostics(**{name: self._per_output(values) for name, values in found.items()})


class Classification(Classifier, Fitted):
    """The methods of `KernelRidgeClassifier` and `FeatureRidgeClassifier`."""

    _classifies = True

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the indicator of each class in `y`, coded as 1 and -1, to the rows of `X`.

        A weight of two counts as the row given twice. Raises `InputError` for bad data or
        parameters, or a fit too large for memory.
        """
        self._forget()
        x, places, weights = self._training_data(X, y, sample_weight)
        self._model = self._learner(x).classify(x, places, weights)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row of `X`."""
        return self._labels(self._at("predict", X))

    def decision_function(self, X: ArrayLike) -> Array:
        """A score per class of each row of `X`, or for two classes that of the second."""
        scores = self._traceable("predict", X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability at each row of `X`, calibrated by leave-one-out.

        It can be called in a traced function, and so can `decision_function`.
        """
        return self._traceable("probabilities", X)
