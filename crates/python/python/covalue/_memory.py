"""The limit on the memory of a call."""

import numbers

from . import _native
from ._errors import InputError


def memory_limit() -> int:
    """The most working memory that one call may ask for, in bytes. A larger one is refused.

    Unless it has been set, it is the machine's memory, or that of the process's control group (a
    container's, or a batch job's) if that is less.
    """
    return _native.memory_limit()


def set_memory_limit(limit: float | None) -> None:
    """Sets `memory_limit` for the whole process, in bytes. `None` restores the default."""
    if limit is not None and not (isinstance(limit, numbers.Real) and 1 <= limit < 2**64):
        raise InputError(f"limit is {limit!r}, but must be a positive number of bytes, or None")
    _native.set_memory_limit(None if limit is None else int(limit))
