"""Conversion of whatever users hold to the arrays that the native module reads."""

import datetime
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InputError

Array: TypeAlias = NDArray[np.float64]

_F64 = np.dtype(np.float64)
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def real(name: str, value: Any, ndim: int | None = None) -> Array:
    """`value` as aligned, contiguous f64, copied only if it must be.

    With `ndim`, an array of fewer axes gains leading ones, and one of more is an error.
    """
    if type(value) is np.ndarray and value.dtype == _F64 and ndim in (None, value.ndim):
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    if hasattr(value, "toarray"):  # a SciPy sparse matrix
        _native.check_memory(f"{name}, made dense,", 8.0 * math.prod(value.shape))
        value = value.toarray()
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "mMO" and array.size and isinstance(array.flat[0], _TIMES):
            raise TypeError(
                "it holds dates or durations, which need a unit. For the hours since the first, "
                'make it a NumPy array t and give (t - t[:1]) / np.timedelta64(1, "h")'
            )
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype.name}")
        contiguous = array.flags.c_contiguous or (array.ndim == 2 and array.flags.f_contiguous)
        result: Array = np.require(array, np.float64, ["A"] if contiguous else ["A", "C"])
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
    if ndim is None:
        return result
    if result.ndim > ndim:
        raise InputError(f"{name} has shape {result.shape}, but must have {ndim} axes")
    return result.reshape((1,) * (ndim - result.ndim) + result.shape)
