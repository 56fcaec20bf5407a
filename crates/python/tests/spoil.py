"""The ways in which an argument can be bad."""

import numpy as np

NUMBERS = [np.nan, np.inf, -np.inf, 0.0, -1.0, 1e-300, 1e150, 1e300]
COUNTS = [0, 1, -1, 2.5, np.nan, 10**9, 2**63 - 1, 10**30]
WRONG_KINDS = [None, "text", [[1.0], [1.0, 2.0]]]


class UsersOwnError(Exception):
    """Raised by a spoiled callback. It should reach the caller as it is."""


def fail(*args, **kwargs):
    raise UsersOwnError


def numeric(value):
    """`value` as an array of numbers, or None if it is something else."""
    if not isinstance(value, np.ndarray | list | tuple):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "iuf" and array.size and array.ndim else None


def arrays(good):
    def with_first(entry):
        array = good.astype(np.result_type(good, np.asarray(entry)))
        array.flat[0] = entry
        return array

    whole = good.dtype.kind != "f"
    for entry in [np.nan, np.inf, -np.inf, 1e300] + whole * [-1, 2**40, 0.5]:
        yield f"first entry {entry}", with_first(entry)
    for scale in [0, -1] + (not whole) * [1e-300, 1e-150, 1e150, 1e300]:
        yield f"times {scale}", good * scale
    yield "no rows", good[:0]
    yield "one row", good[:1]
    yield "a row more", np.concatenate([good, good[:1]])
    yield "an axis more", np.stack([good, good])
    yield "complex", good + 1j
    yield "a scalar", 1.0
    if good.ndim > 1:
        yield "no columns", good[..., :0]
        yield "a column more", np.concatenate([good, good[..., :1]], axis=-1)


def callbacks(good):
    def returning(change):
        return lambda *args, **kwargs: change(good(*args, **kwargs))

    yield "raises", fail
    yield "returns None", returning(lambda result: None)
    yield "returns nothing", returning(lambda result: [])
    yield "returns text", returning(lambda result: "text")
    yield "returns twice as much", returning(lambda result: [result, result])
    yield "returns a NaN", returning(lambda result: np.nan)


def spoiled(good):
    """Pairs of a description and a bad value to pass in place of `good`."""
    others = []
    if (array := numeric(good)) is not None:
        yield from arrays(array)
    elif isinstance(good, bytes):
        yield from [("cut", good[:-1]), ("flipped", good[:-1] + bytes([good[-1] ^ 1]))]
    elif isinstance(good, bool):
        others = [np.nan]
    elif isinstance(good, int):
        others = COUNTS
    elif isinstance(good, float):
        others = NUMBERS
    elif good is None or isinstance(good, str):
        others = [np.nan, np.inf, -1, 0, 10**9, 1e300, "", []]
    else:
        others = [3, []]
        if hasattr(good, "__code__"):
            yield from callbacks(good)
    yield from ((repr(bad), bad) for bad in others + WRONG_KINDS if bad is not good)


def must_be_refused(place, bad):
    """No argument has a meaning for complex numbers, nor for NaN but a record with gaps."""
    is_number = isinstance(bad, float | np.ndarray)
    return is_number and (
        np.iscomplexobj(bad) or (not place.endswith(".observed") and bool(np.isnan(bad).any()))
    )
