"""What the classes of this package share."""

from __future__ import annotations

from typing import Any, Generic, Self, TypeVar

from .._native import sgd

Native = TypeVar("Native", bound=sgd.ControlledSgd | sgd.Feedback | sgd.Objective | sgd.Training)


class Wrapper(Generic[Native]):
    """Holds a native object, and pickles as its versioned, checksummed bytes."""

    _native: Native

    @classmethod
    def _of(cls, native: Native) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._native = native
        return wrapper

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": (type(self._native).__name__, self._native.to_bytes())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, saved = state["_native"]
        vars(self).update(state, _native=getattr(sgd, kind).from_bytes(saved))
