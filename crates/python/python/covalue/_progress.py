"""Progress of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """How far a call has come: `done` steps of `task`, out of `total` if that is known."""

    task: str
    done: int
    total: int | None


_observer: ContextVar[Callable[[Progress], object] | None] = ContextVar("observer", default=None)


@contextmanager
def progress(observer: Callable[[Progress], object] = print) -> Iterator[None]:
    """Within the block, long calls tell `observer` how far they are, up to ten times a second.

    An exception that the observer raises stops the call and passes to its caller.
    """
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def notify(task: str, done: int, total: int | None) -> None:
    """Called by the native module."""
    if (observer := _observer.get()) is not None:
        observer(Progress(task, done, total))
