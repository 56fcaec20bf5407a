"""Checks of the arguments that Python needs before the native module sees them."""

from typing import Any, TypeVar

import numpy as np

from ._arrays import Array
from ._errors import InputError

T = TypeVar("T")


def expect(name: str, value: object, kind: type[T]) -> T:
    """`value`, if it is of this kind."""
    if not isinstance(value, kind):
        public = f"{kind.__module__.partition('._')[0]}.{kind.__name__}"
        raise InputError(f"{name} must be a {public}, not {type(value).__name__}")
    return value


def flag(name: str, value: Any) -> bool:
    """`value`, if it is a truth value."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}, but must be True or False")
    return bool(value)


def size(name: str, value: Any, least: int) -> int:
    """`value`, if it can be the length of a traced function's argument."""
    if not isinstance(value, int | np.integer) or not least <= value < 2**24:
        raise InputError(f"{name} is {value!r}, but must be a whole number from {least} to 2**24")
    return int(value)


def finite(name: str, array: Array) -> Array:
    """`array`, if every entry is finite."""
    if not (is_finite := np.isfinite(array)).all():
        place = np.argwhere(~is_finite)[0].tolist()
        found = str(array[*place]).replace("nan", "NaN")
        raise InputError(f"{name} holds {found} at {place}, but must be finite")
    return array
