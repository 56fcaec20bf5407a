"""What the results of every subject share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np

from ._errors import ConvergenceError


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size > 6:
            return f"<array {value.shape}>"
        return " ".join(np.array2string(value, precision=6, separator=", ").split())
    if isinstance(value, list):
        return f"<list of {len(value)}>"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


class Result:
    """A dataclass that shows its fields briefly: a long array by its shape."""

    def __repr__(self: Any) -> str:
        shown = (f"{f.name}={_shown(getattr(self, f.name))}" for f in fields(self) if f.repr)
        return f"{type(self).__name__}({', '.join(shown)})"


@contextmanager
def last_iterate(wrap: Callable[[Any], object]) -> Iterator[None]:
    """Gives the native last iterate of a `ConvergenceError` its public class."""
    try:
        yield
    except ConvergenceError as error:
        error.last = wrap(error.last)
        raise
