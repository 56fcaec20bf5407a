"""`take` gives a table's entry or NaN, the same on numbers as on symbols."""

import itertools
import pickle

import numpy as np
import pytest

import covalue as cv
from covalue._trace import trace

TABLE = np.arange(12.0).reshape(3, 4) ** 2
INDICES = [0, 1, 2, 3, 4, -1, 0.5, 1e30, np.inf, np.nan]
PAIRS = np.array(list(itertools.product(INDICES, repeat=2)))


def entry(i, j):
    return TABLE[int(i), int(j)] if i in range(3) and j in range(4) else np.nan


@pytest.mark.parametrize("table", [TABLE, TABLE.astype(int).tolist(), np.asfortranarray(TABLE)])
def test_an_index_gives_its_entry_or_nan(table):
    expected = [entry(*pair) for pair in PAIRS]
    traced = pickle.loads(pickle.dumps(trace(lambda s: cv.take(table, *s), 2, name="f")))
    np.testing.assert_array_equal(traced(PAIRS), expected)
    np.testing.assert_array_equal(cv.take(table, *PAIRS.T), expected)
    np.testing.assert_array_equal([cv.take(table, *pair) for pair in PAIRS], expected)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda s: cv.take(TABLE, s[0]), TABLE[2]),
        (lambda s: cv.take(TABLE, s), TABLE[[2, 1]]),
        (lambda s: cv.take(TABLE, s[:, None], [0, 3]), TABLE[[[2], [1]], [0, 3]]),
        (lambda s: cv.take(TABLE, 1, cv.take([3, 2, 0], s[1])), TABLE[1, 2]),
        (lambda s: cv.take(10 * s, s[1]), 10),
        (lambda s: cv.take([[s[0], 5], [7, s[1]]], s[1]), [7, 1]),
        (lambda s: cv.take(s, 0), 2),
        (lambda s: cv.take(s, s[0]), np.nan),
    ],
)
def test_rows_arrays_of_indices_and_tables_of_symbols(function, expected):
    np.testing.assert_array_equal(function(np.array([2, 1])), expected)
    np.testing.assert_array_equal(trace(function, 2, name="f")([2, 1]), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], 0), "empty"),
        ((TABLE,), "0 indices"),
        ((TABLE, 0, 0, 0), "3 indices"),
        ((TABLE, [0, 1], [0, 1, 2]), "broadcast"),
        ((TABLE, "a"), "index must be an array of real"),
        (([[1], [1, 2]], 0), "table must be an array of real"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises(cv.InputError, match=message):
        cv.take(*arguments)
