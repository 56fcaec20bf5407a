"""What is known of the trace that this thread is recording, and how it fails."""

from contextvars import ContextVar
from dataclasses import dataclass

from ._errors import InputError


class Untraceable(BaseException):
    """The function does something that cannot be recorded. `trace` makes an `InputError` of it.

    It is no `Exception`, so that a model's own handlers let it pass. If one does catch it, the
    recording fails all the same, since it would be of the wrong branch.
    """

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        if (recording := current.get()) and recording.failure is None:
            recording.failure = self


@dataclass
class Recording:
    """One call of a function on symbols."""

    adds_truths_as_or: bool
    """NumPy adds two booleans by "or". Python counts them, and so does an array of floats."""
    has_added_truths: bool = False
    failure: Untraceable | None = None


current: ContextVar[Recording | None] = ContextVar("recording", default=None)


def refusal(cause: str) -> BaseException:
    """The error to raise, where `cause` completes a sentence about the function."""
    return Untraceable(cause) if current.get() else InputError(f"the function {cause}")
