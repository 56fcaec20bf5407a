"""Where a traced function will be used: the points at which its trace is compared with it."""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array

Rows: TypeAlias = np.ndarray[Any, Any]
Domain: TypeAlias = Callable[[Array], Rows]
"""Maps rows of numbers between 0 and 1 to as many values of an argument, each flattened."""

_EDGE = 1e-3
"""How near to the corners the first two points lie. At the corners, models are often singular."""


def between(low: Any, high: Any) -> Domain:
    """A box. Where a side is unbounded, the points stay near the other, or near zero."""

    def domain(shares: Array) -> Rows:
        first, last = (np.asarray(end, dtype=float).ravel() for end in (low, high))
        nearest = np.clip(0, first, last)
        reach = 2 * np.maximum(abs(nearest), 1)
        first = np.where(np.isinf(first), nearest - reach, first)
        last = np.where(np.isinf(last), nearest + reach, last)
        return np.asarray(first + (last - first) * shares)

    return domain


def around(starts: Any) -> Domain:
    """Near and far from one value, or from several as rows, for an argument that has no bounds."""

    def domain(shares: Array) -> Rows:
        centres = _among(starts)(shares)
        reach = np.array([0.1, 0.9, 3, 3])[np.arange(len(shares)) % 4, None]
        return np.asarray(centres + reach * np.where(centres, abs(centres), 1) * (2 * shares - 1))

    return domain


def whole(sizes: Any) -> Domain:
    """Whole numbers from zero to below `sizes`. The function gets them as integers."""
    return lambda shares: (shares * np.ravel(sizes)).astype(np.int64)


def _among(rows: Any) -> Domain:
    def domain(shares: Array) -> Rows:
        table = np.asarray(rows)
        if table.ndim < 2 or math.prod(table.shape[1:]) != shares.shape[1]:
            table = table.reshape(-1, shares.shape[1])
        return table[(shares[:, 0] * len(table)).astype(np.intp)].reshape(shares.shape)

    return domain


def _anywhere(shares: Array) -> Rows:
    """Half of the points lie between 0 and 1, where nearly every function is defined."""
    return np.where(np.arange(len(shares))[:, None] % 2, 6 * shares - 3, 0.1 + 0.8 * shares)


def uniform(shape: tuple[int, ...], seed: int) -> Array:
    """Numbers from 0 to below 1. Importing NumPy's generators would take longer than a trace."""
    bits = random.Random(seed).randbytes(4 * math.prod(shape))
    return np.asarray(np.frombuffer(bits, "<u4").reshape(shape) / 2.0**32)


def drawn(domains: Sequence[Any], sizes: Sequence[int], count: int) -> list[Rows]:
    """`count` rows for each argument, from a `Domain`, from given values, or else from anywhere."""
    arguments = []
    for place, (domain, size) in enumerate(zip(domains, sizes, strict=True)):
        shares = uniform((count, size), place)
        shares[:2] = [[_EDGE], [1 - _EDGE]]
        rows = _anywhere(shares)
        # The caller reports a domain that makes no sense, in its own words.
        with suppress(ValueError, TypeError, IndexError), np.errstate(all="ignore"):
            given = (domain if callable(domain) else _among(domain))(shares)
            if given.shape == shares.shape and np.isfinite(given).all():
                rows = given if given.dtype.kind == "i" else given.astype(float)
        arguments.append(rows)
    return arguments
