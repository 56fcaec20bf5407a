"""What the results of every subject share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from html import escape
from typing import Any, Self

import numpy as np

from ._errors import ConvergenceError, NoSolutionError


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size > 6:
            return f"<array {value.shape}>"
        return " ".join(np.array2string(value, precision=6, separator=", ").split())
    if isinstance(value, list):
        return f"<list of {len(value)}>"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def table(rows: Sequence[Sequence[object]], heads: Sequence[str] = ()) -> str:
    """The rows as HTML, in which text stays text. No rows give nothing."""

    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (cell if isinstance(cell, str) else _shown(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    # The class keeps a notebook from reading dollar signs as mathematics.
    start = '<table class="tex2jax_ignore mathjax_ignore">' + (line("th", heads) if heads else "")
    return start + "".join(line("td", row) for row in rows) + "</table>" if rows else ""


class Result:
    """A dataclass that shows its fields briefly: a long array by its shape."""

    @classmethod
    def _adopt(cls, native: Mapping[str, Any]) -> Self:
        """Adopts a dictionary of all the fields, which is quicker than the constructor."""
        result = object.__new__(cls)
        object.__setattr__(result, "__dict__", native)
        return result

    def __repr__(self: Any) -> str:
        shown = (f"{f.name}={_shown(getattr(self, f.name))}" for f in fields(self) if f.repr)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _repr_html_(self: Any) -> str:
        rows = [(f.name, getattr(self, f.name)) for f in fields(self) if f.repr]
        return table(rows, [type(self).__name__, ""])


class last_iterate:
    """Within the block, an error's native last iterate is passed through `wrap`.

    This is a class because `contextmanager` would add a microsecond to small solves.
    """

    __slots__ = ("_wrap",)

    def __init__(self, wrap: Callable[[Any], object]) -> None:
        self._wrap = wrap

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, (ConvergenceError, NoSolutionError)) and error.last is not None:
            error.last = self._wrap(error.last)
