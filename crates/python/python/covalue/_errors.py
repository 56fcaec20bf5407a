"""The errors that covalue raises."""

import os
from typing import Any


class Error(Exception):
    """The base of every error that covalue raises."""


class InputError(Error, ValueError):
    """An argument cannot be used. The message names it, the cause and the place."""


class FileError(InputError, OSError):
    """The system could not read or write a file. The message names it, and the system's reason.

    `errno`, `strerror` and `filename` are as for any `OSError`.
    """

    def __init__(self, message: str, errno: int | None = None, filename: str | None = None) -> None:
        super().__init__(message)
        self.errno, self.filename = errno, filename
        self.strerror = None if errno is None else os.strerror(errno)

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> Any:
        return type(self), (str(self), self.errno, self.filename)


class PairError(InputError):
    """A pair of a decision process cannot be used. Its `args` are the state, action and fault."""

    def __str__(self) -> str:
        return "state {}, action {!r} {}".format(*self.args)


class NoSolutionError(InputError):
    """The problem is well formed but has no solution.

    `cause` is a short name for the reason, which the function that raises it documents.
    `last` is what came nearest to a solution, where that function says so.
    """

    def __init__(self, message: str, cause: str = "", last: Any = None) -> None:
        super().__init__(message)
        self.cause, self.last = cause, last


class ConvergenceError(Error):
    """A method stopped short of its tolerance. `last` is its last iterate, if it had one."""

    def __init__(self, message: str, last: Any = None) -> None:
        super().__init__(message)
        self.last = last
