"""What the classes of this package share."""

from typing import Any, Self

import numpy as np

from .. import _native


class Result:
    """Shows its fields briefly: a long array by its shape."""

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            is_long = isinstance(value, np.ndarray) and value.size > 4
            return f"<array {value.shape}>" if is_long else " ".join(repr(value).split())

        fields = ", ".join(f"{name}={shown(value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class Wrapper:
    """Holds a native object, and pickles as its versioned, checksummed bytes."""

    _native: Any

    @classmethod
    def _of(cls, native: Any) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._native = native
        return wrapper

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": (type(self._native).__name__, self._native.to_bytes())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, saved = state["_native"]
        vars(self).update(state, _native=getattr(_native.sgd, kind).from_bytes(saved))
