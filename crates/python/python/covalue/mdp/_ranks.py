"""A rank's part of a model that is split between ranks, and of its solutions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import real
from .._errors import InputError
from .._results import Result
from .._trace import Shape
from ._inputs import Labels
from ._steps import flat

T = TypeVar("T")


def together(ranks: _native.mdp.Ranks | None, job: Callable[[], T]) -> T:
    """Runs `job`. If there are ranks, what it raises on one is raised on all."""
    return job() if ranks is None else ranks.together(job)


@dataclass(frozen=True)
class Part:
    """The `own` states of a rank, among states that have this `shape`."""

    comm: Any
    ranks: _native.mdp.Ranks | None
    own: range
    shape: Shape
    labels: Labels

    def cut(self, name: str, values: Any) -> Any:
        """This rank's values, from those of all states or of its own."""
        values = real(name, flat(name, values, self.shape))
        is_whole = values.shape == (math.prod(self.shape),)
        return values[self.own.start : self.own.stop] if is_whole else values

    def gather(self, own: NDArray[Any], axis: int) -> NDArray[Any]:
        if self.comm is None and len(self.own) < math.prod(self.shape):
            raise InputError("a copy of one rank's solution cannot be gathered: gather it first")
        parts = [own] if self.comm is None else self.comm.allgather(own)
        shape = own.shape[:axis] + self.shape + own.shape[axis + 1 :]
        return np.concatenate([part for part in parts if part.shape[axis]], axis).reshape(shape)

    def __reduce__(self) -> Any:
        return Part, (None, None, self.own, self.shape, self.labels)


class Shared(Result):
    """A result that may hold only one rank's states."""

    _part: Part | None = None
    _state_axis: ClassVar[int] = 0

    def _of(self, part: Part | None) -> Self:
        if part is not None:
            object.__setattr__(self, "_part", part)
        return self

    def gather(self) -> Self:
        """The whole solution, on every rank, all of which must call this."""
        if self._part is None:
            return self
        own: Any = self
        items = ((field.name, getattr(own, field.name)) for field in fields(own))
        arrays = {name: item for name, item in items if isinstance(item, np.ndarray)}
        gathered = {name: self._part.gather(arrays[name], self._state_axis) for name in arrays}
        whole: Self = replace(own, **gathered)
        return whole
