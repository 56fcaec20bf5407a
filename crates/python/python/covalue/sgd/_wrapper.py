"""What the classes of this package share."""

from typing import Any, Self

from .. import _native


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
