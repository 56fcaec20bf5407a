"""What every estimator here does with its fitted model: attributes, pickles and files."""

from __future__ import annotations

import json
import os
from typing import Any, ClassVar, Self

import numpy as np

from .. import _native
from .._arrays import Array
from .._errors import InputError
from .._estimator import Estimator, as_json
from .._trace import Traced, has_symbols

_MARK = "python:"
"""Begins the notes that this module writes. One from Rust may hold any text."""

_KEPT = ("classes_", "feature_names_in_")
"""The fitted arrays that only Python knows, and that a file therefore holds in its note."""


class Fitted(Estimator):
    """An estimator whose fit is a native model, or a native stream that gives one when asked."""

    _classifies: ClassVar[bool] = False
    _model: _native.kernel.Fitted | None = None
    _stream: _native.kernel.Stream | None = None

    def _learner(self, x: Array) -> _native.kernel.Learner:
        """The native settings, for rows like those of `x`."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None or self._stream is not None

    def _forget(self) -> None:
        self._model = self._stream = None

    def _fitted(self) -> _native.kernel.Fitted:
        self._require_fitted()
        if self._model is None:
            assert self._stream is not None
            self._model = self._stream.model()
        return self._model

    def _at(self, method: str, X: Any) -> Array:
        """What a method of the native model gives at the rows of `X`."""
        x = self._inputs(X)
        results: Array = getattr(self._fitted(), method)(x)
        return results

    def _traceable(self, method: str, X: Any) -> Array:
        """The same, at rows of numbers or of symbols."""
        x, model = self._rows(X), self._fitted()
        if not has_symbols(x):
            results: Array = getattr(model, method)(x)
            return results
        traced = Traced(getattr(model, f"traced_{method}")(), ((model.inputs,),), (model.outputs,))
        symbols: Array = traced.apply(X=x)
        if symbols.ndim != 2:
            raise InputError("X must have rows and columns: for one point x, give [x]")
        return symbols

    def _several_at(self, method: str, X: Any, *arguments: Any) -> list[Array]:
        """The same, of a method that gives several arrays."""
        x = self._inputs(X)
        return list(getattr(self._fitted(), method)(x, *arguments))

    def _per_output(self, values: Array) -> Any:
        """`values`, whose last axis is the outputs, without that axis if `y` had none."""
        return values[..., 0][()] if getattr(self, "_flat", False) else values

    @property
    def ridge_(self) -> float:
        """The ridge that was given or chosen."""
        return self._fitted().ridge()

    @property
    def intercept_(self) -> Any:
        """The constant of each output."""
        return self._per_output(np.array(self._fitted().intercept()))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name in ("_model", "_stream"):
            if state.get(name) is not None:
                state[name] = state[name].to_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if (model := state.get("_model")) is not None:
            self._model = _native.kernel.Fitted.from_bytes(model, self._classifies)
        if (stream := state.get("_stream")) is not None:
            self._stream = _native.kernel.Stream.from_bytes(stream)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `load` and the Rust crate read.

        The file has a format version and a checksum, and holds no code. One that is already at
        `path` is replaced whole or not at all. Raises `FileError` if it cannot be written.
        """
        arrays = {name: getattr(self, name) for name in _KEPT if hasattr(self, name)}
        note = {
            "parameters": self.get_params(deep=False),
            "arrays": {name: [array.tolist(), array.dtype.str] for name, array in arrays.items()},
            "flat": getattr(self, "_flat", False),
            "columns": self._columns,
        }
        self._fitted().save(path, _MARK + json.dumps(note, default=as_json))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The fitted estimator in the file at `path`, which `save` or the Rust crate wrote.

        Raises `FileError` if it cannot be read, and `InputError` if it is damaged or holds another
        kind of model.
        """
        model, text = _native.kernel.Fitted.load(path, cls._classifies)
        if (model.centers() is not None) != hasattr(cls, "centers_"):
            raise InputError(f"{path} holds a model of another kind than {cls.__name__}")
        estimator = cls()
        estimator._model = model
        try:
            note = json.loads(text.removeprefix(_MARK)) if text.startswith(_MARK) else {}
            estimator._restore_columns(note.get("columns"), model.inputs)
            estimator._restore(note, model.outputs)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(f"the note in {path} is damaged: {error}") from error
        return estimator

    def _restore(self, note: dict[str, Any], outputs: int) -> None:
        """Take from a file's note what only Python knows."""
        known = self.get_params(deep=False)
        self.set_params(**{k: v for k, v in note.get("parameters", {}).items() if k in known})
        if self._classifies:
            self.classes_ = np.arange(outputs)
        else:
            self._flat = outputs == 1 and note.get("flat", True)
        lengths = dict(zip(_KEPT, (outputs, self.n_features_in_), strict=True))
        for name, (values, dtype) in note.get("arrays", {}).items():
            if name in lengths:
                setattr(self, name, np.array(values, dtype).reshape(lengths[name]))
