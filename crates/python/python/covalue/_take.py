"""Looks entries up in a table, at indices that may be symbols."""

from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, real
from ._errors import InputError
from ._symbol import Objects, Symbol, objects, plain, symbolic, where


def take(table: Any, *indices: Any) -> Any:
    """`table[indices]`, for indices that are numbers, symbols, or arrays of either.

    The indices are broadcast together. With fewer of them than the table has axes, each picks a
    row. The result is a float, and is NaN where an index is negative, past the end of its axis, or
    not whole.
    """
    table, *places = (
        plain(value) if _has_symbol(value) else real(name, value)
        for name, value in [("table", table), *(("index", index) for index in indices)]
    )
    if table.size == 0:
        raise InputError("table is empty")
    if not 1 <= len(places) <= table.ndim:
        raise InputError(f"table has shape {table.shape}, and cannot take {len(places)} indices")
    try:
        places = list(np.broadcast_arrays(*places))
    except ValueError:
        shapes = [place.shape for place in places]
        raise InputError(f"indices of shapes {shapes} cannot be broadcast together") from None
    if table.dtype == object:
        return _among_symbols(table, places)
    is_traced = any(place.dtype == object for place in places)
    return _at_symbols(table, places) if is_traced else _at_numbers(table, places)


def _has_symbol(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return False
    return any(isinstance(entry, Symbol) for entry in plain(value).flat)


def _at_numbers(table: Any, places: list[Array]) -> Any:
    found = np.True_
    for place, length in zip(places, table.shape, strict=False):
        found = found & (place >= 0) & (place < length) & (place == np.floor(place))
    entries = table[tuple(np.where(found, place, 0).astype(np.intp) for place in places)]
    found_rows = np.expand_dims(found, tuple(range(len(places) - table.ndim, 0)))
    return np.where(found_rows, np.asarray(entries), np.nan)[()]


def _at_symbols(table: Array, places: list[Objects]) -> Any:
    row = table.shape[len(places) :]
    leading = zip(*(place.flat for place in places), strict=True)
    whole = [(*first, *rest) for first in leading for rest in np.ndindex(row)]
    entries = _native.trace.take(table.shape, table.ravel(), whole)
    return symbolic(objects(entries, places[0].shape + row))


def _among_symbols(table: Objects, places: list[Objects]) -> Any:
    """A table that holds symbols is searched entry by entry."""
    number = take(np.arange(table.size).reshape(table.shape), *map(symbolic, places))
    if np.asarray(number).dtype != object:
        return symbolic(_at_numbers(table, places))
    result = number  # Where no entry matches, it is NaN, as the result must be.
    for candidate, entry in enumerate(table.flat):
        result = where(number == candidate, entry, result)
    return result
