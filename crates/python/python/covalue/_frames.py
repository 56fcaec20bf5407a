"""Turns the columns of a data frame into numbers: missing values, text, categories and dates."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Array
from ._cells import keys, read
from ._errors import InputError
from ._trace import has_symbols

_MOST_LEVELS = 100
"""Each level or word is an input, so only the commonest are told apart."""

_STAND_INS = 16
"""The number of a column's quantiles that stand in for an unknown value."""

_RECURRING, _MOSTLY_RECURRING = 0.5, 0.9
"""Shares of the rows whose text recurs. Below the first a column is free text, and below the
second it may hold figures."""

_CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}

_WORD = re.compile(r"\w*[^\W\d]\w*")
_FIGURES = re.compile(r"\W*\d[\d\W]*[^\d]{0,6}")
"""Such as $1,200, 12 kg and 04/07/2020."""


class Column(TypedDict):
    """How a column becomes inputs. It is plain data, which files and pickles hold."""

    name: str
    kind: str
    """"numbers", "dates", "zoned dates", "durations", "ranks", "categories" or "words"."""
    levels: list[str | None]
    """The categories or words that have an input each, or the ranks. `None` is a missing value."""
    shares: list[float]
    """Each category's share of the rows, which is its input where the category is unknown."""
    fill: float
    """What stands for a missing number."""
    gaps: bool
    """Whether a further input marks the missing numbers."""
    cycles: list[str]
    """Those of a date that have a sine and a cosine."""
    stand_ins: list[float]
    """What an unknown value may be. There are none if the fit itself saw unknown values."""


def is_frame(X: Any) -> bool:
    """Whether `X` has named columns, as the frames of pandas and Polars do."""
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _series(X: Any) -> Iterator[Any]:
    if hasattr(X, "iloc"):
        return (X.iloc[:, place] for place in range(X.shape[1]))
    return (X[name] for name in X.columns) if is_frame(X) else iter(np.asarray(X, object).T)


def _ranks(series: Any, levels: list[str | None]) -> Array:
    places = {level: float(place) for place, level in enumerate(levels)}
    for level, place in list(places.items()):
        # A file whose codes all look like numbers is read as numbers, and "01" arrives as 1.
        with suppress(ValueError):
            places.setdefault(keys([float(level or "")])[0] or level, place)
    return np.array([places.get(key, np.nan) for key in keys(series)])


def _words(series: Any) -> list[set[str]]:
    return [set(_WORD.findall((key or "").casefold())) for key in keys(series)]


def _waves(days: Array, cycle: str) -> list[Array]:
    angles = 2 * np.pi * (days / _CYCLES[cycle] % 1)
    return [np.sin(angles), np.cos(angles)]


def _commonest(counts: Counter[Any]) -> list[Any]:
    return sorted(counts, key=lambda key: (-counts[key], key or ""))[:_MOST_LEVELS]


def _learn_levels(column: Column, series: Any, declared: list[str | None] | None) -> None:
    # A declared level is kept even if no row has it, since later rows may.
    counts = Counter(dict.fromkeys(declared or [], 0))
    counts.update(keys(series))
    levels = _commonest(counts)
    recurring = sum(counts[key] for key in levels if counts[key] > 1) / len(series)
    is_free = declared is None and recurring < _MOSTLY_RECURRING and len(counts) > _MOST_LEVELS / 5
    if is_free and all(_FIGURES.fullmatch(key) for key in counts if key):
        example = max(filter(None, counts))
        raise InputError(
            f"column {column['name']!r} of X holds figures such as {example!r}, "
            "which can be read in several ways: make them numbers, dates or categories"
        )
    if recurring < _RECURRING and declared is None:
        # Most entries occur once, so only their words can generalise to other rows.
        found = Counter(word for words in _words(series) for word in words)
        common = Counter({word: n for word, n in found.items() if 1 < n < len(series)})
        column["kind"], column["levels"] = "words", _commonest(common)
    else:
        total = sum(counts[key] for key in levels)
        column["levels"], column["shares"] = levels, [counts[key] / total for key in levels]


def _learn(name: str, series: Any) -> Column:
    column = Column(
        name=name, kind="", levels=[], shares=[], fill=0.0, gaps=False, cycles=[], stand_ins=[]
    )
    declared = getattr(series.dtype, "categories", None)
    declared = None if declared is None else keys(np.array(list(declared), object))
    if declared is None:
        column["kind"] = read(name, series)[0] or "numbers"
    elif getattr(series.dtype, "ordered", False):
        column["kind"], column["levels"] = "ranks", declared
    else:
        column["kind"] = "categories"
    if column["kind"] == "categories":
        _learn_levels(column, series, declared)
    if column["kind"] == "words":
        return column
    values = _values(column, series)
    present = np.sort(values[~np.isnan(values)])
    if len(present) == len(values):
        places = (np.arange(_STAND_INS) + 0.5) / _STAND_INS * len(present)
        column["stand_ins"] = present[places.astype(int)].tolist()
    if len(present) and column["kind"] != "categories":
        column["fill"], column["gaps"] = float(np.median(present)), len(present) < len(values)
    if column["kind"].endswith("dates"):
        # A cycle counts if the dates span it twice, and fall at different points of it.
        twice = (cycle for cycle, days in _CYCLES.items() if np.ptp(present) >= 2 * days)
        column["cycles"] = [c for c in twice if np.ptp(_waves(present, c), axis=1).max() > 0.5]
    return column


def learn(X: Any) -> list[Column]:
    """How to encode each column of a data frame."""
    return [_learn(str(name), series) for name, series in zip(X.columns, _series(X), strict=True)]


def _names(column: Column) -> list[str]:
    name = column["name"]
    if column["kind"] == "categories":
        return [f"{name}={'missing' if key is None else key}" for key in column["levels"]]
    if column["kind"] == "words":
        return [f"{name} has {word}" for word in column["levels"]]
    waves = [f"{name} {wave}({cycle})" for cycle in column["cycles"] for wave in ("sin", "cos")]
    return [name, *waves, *[f"{name} is missing"] * column["gaps"]]


def names(columns: list[Column]) -> list[str]:
    """The name of each input."""
    return [name for column in columns for name in _names(column)]


def is_recoded(columns: list[Column]) -> bool:
    """Whether some column is not simply an input."""
    return any(column["kind"] != "numbers" or column["gaps"] for column in columns)


def _values(column: Column, series: Any) -> Any:
    """Each row's number, or the place of its level, with NaN if that is unknown; or its words."""
    name, kind = column["name"], column["kind"]
    if has_symbols(series):
        if kind != "numbers":
            raise InputError(
                f"column {name!r} of X holds {kind}, so it must be constant in a trace"
            )
        return series
    if kind == "words":
        return np.array([[word in own for word in column["levels"]] for own in _words(series)])
    if kind in ("categories", "ranks"):
        return _ranks(series, column["levels"])
    found, values = read(name, series)
    if found not in (None, kind):
        raise InputError(f"column {name!r} of X holds {found}, but held {kind} in fit")
    return values


def _unknown(column: Column, values: Array) -> NDArray[np.bool_]:
    if column["kind"] == "categories":  # a declared one that no row had is unknown too
        return ~np.isin(values, np.flatnonzero(column["shares"]))
    return np.isnan(values)


def _inputs(column: Column, values: Any) -> list[Any]:
    if column["kind"] == "words":
        return list(values.T)
    if values.dtype == object:
        return [values, *[np.zeros(len(values))] * column["gaps"]]
    missing = _unknown(column, values)
    if column["kind"] == "categories":
        return [(values == k) + missing * share for k, share in enumerate(column["shares"])]
    values = np.where(missing, column["fill"], values)
    waves = [wave * ~missing for cycle in column["cycles"] for wave in _waves(values, cycle)]
    return [values, *waves, *[missing * 1.0] * column["gaps"]]


def _stacked(columns: list[Column], values: list[Any]) -> Array:
    inputs = [own for pair in zip(columns, values, strict=True) for own in _inputs(*pair)]
    return np.stack(inputs, 1, dtype=np.result_type(float, *{own.dtype for own in inputs}))


def check_more(columns: list[Column], X: Any) -> None:
    """Requires further rows of a fit to bring no new categories that recur."""
    for column, series in zip(columns, _series(X), strict=True):
        if column["kind"] == "categories" and len(column["levels"]) < _MOST_LEVELS:
            for key, count in Counter(keys(series)).items():
                if count > 1 and key not in column["levels"]:
                    raise InputError(
                        f"column {column['name']!r} of X holds {key!r}, which the first rows did "
                        "not: give it a categorical dtype with all its levels"
                    )


def encode(columns: list[Column], X: Any) -> Array:
    """The inputs of each row of `X`, whose numbers may be symbols."""
    count = len(names(columns))
    if count == 0:
        found = ", ".join(repr(column["name"]) for column in columns) or "none"
        raise InputError(f"X needs a column of numbers, dates or recurring text, but has {found}")
    _native.check_memory("X, as numbers,", 9.0 * count * len(X))
    return _stacked(columns, [_values(*pair) for pair in zip(columns, _series(X), strict=True)])


def completions(columns: list[Column], X: Any) -> tuple[NDArray[np.intp], Iterator[Array]]:
    """The rows that lack a value which no fitted row did, and inputs that they may have had."""
    values = [_values(*pair) for pair in zip(columns, _series(X), strict=True)]
    open_ = [place for place, column in enumerate(columns) if column["stand_ins"]]
    rows = np.flatnonzero(np.any([_unknown(columns[k], values[k]) for k in open_], axis=0))

    def completed(draw: int) -> Array:
        filled = [own[rows] for own in values]
        for place in open_:
            # Each column takes its quantiles in an order of its own.
            order = np.random.default_rng(place).permutation(columns[place]["stand_ins"])
            filled[place][_unknown(columns[place], filled[place])] = order[draw]
        return _stacked(columns, filled)

    return rows, map(completed, range(_STAND_INS))
