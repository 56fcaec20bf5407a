"""Methods that join machine learning and optimal control, with evidence for every answer."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from . import _array_rules, _scalar_rules  # noqa: F401 (they register their rules)
from ._errors import ConvergenceError, Error, FileError, InputError, NoSolutionError
from ._memory import memory_limit, set_memory_limit
from ._native import __version__
from ._progress import Progress, progress
from ._symbol import maximum, minimum, where
from ._take import take

__all__ = [
    "ConvergenceError",
    "Error",
    "FileError",
    "InputError",
    "NoSolutionError",
    "Progress",
    "__version__",
    "maximum",
    "memory_limit",
    "minimum",
    "progress",
    "set_memory_limit",
    "take",
    "where",
]

_SUBJECTS = ("deep", "hjb", "kernel", "mdp", "riccati", "sgd")

if TYPE_CHECKING:
    from . import deep as deep
    from . import hjb as hjb
    from . import kernel as kernel
    from . import mdp as mdp
    from . import riccati as riccati
    from . import sgd as sgd
else:

    def __getattr__(name: str) -> ModuleType:
        # Subjects load on first use, so that only the estimators pay for scikit-learn.
        if name in _SUBJECTS:
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBJECTS]
