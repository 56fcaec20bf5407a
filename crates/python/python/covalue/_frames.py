"""Turns the columns of a data frame into numbers: missing values, text, categories and dates."""

import datetime
import re
from collections import Counter
from collections.abc import Iterator
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from . import _native
from ._arrays import Array
from ._errors import InputError

_MOST_LEVELS = 100
"""Each level is an input, so only the commonest are told apart."""

_CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?")


class Column(TypedDict):
    """How a column becomes inputs. It is plain data, which files and pickles hold."""

    name: str
    kind: str
    """"numbers", "dates", "durations", "ranks" or "categories"."""
    levels: list[str | None]
    """The categories that have an input each, or the ranks in order. `None` is a missing value."""
    shares: list[float]
    """Each category's share of the rows, which is its input where the category is unknown."""
    fill: float
    """What stands for a missing number."""
    gaps: bool
    """Whether a further input marks the missing numbers."""
    cycles: list[str]
    """Those of a date that have a sine and a cosine."""


def is_frame(X: Any) -> bool:
    """Whether `X` has named columns, as the frames of pandas and Polars do."""
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _series(X: Any) -> Iterator[Any]:
    if hasattr(X, "iloc"):
        return (X.iloc[:, place] for place in range(X.shape[1]))
    return (X[name] for name in X.columns) if is_frame(X) else iter(np.asarray(X, object).T)


def _objects(series: Any) -> list[Any]:
    """The entries, with `None` for every kind of missing value."""
    if hasattr(series, "isna"):
        series = np.where(series.isna(), None, series.astype(object))
    blank = (float, np.floating, np.datetime64, np.timedelta64, datetime.date)
    return [
        None if (v != v if isinstance(v, blank) else isinstance(v, str) and not v.strip()) else v
        for v in series
    ]


def _keys(series: Any) -> list[str | None]:
    # A missing value turns a column of integers into floats, and the levels must not change.
    def key(value: Any) -> str:
        whole = isinstance(value, float | np.floating) and float(value).is_integer()
        return str(int(value) if whole else value)

    return [None if value is None else key(value) for value in _objects(series)]


def _measure(value: Any) -> tuple[str, float]:
    """The kind of one entry, and its number if it has one. Times are in days."""
    if isinstance(value, str):
        try:
            if not _ISO_DATE.fullmatch(value):
                return "numbers", float(value)
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            return "categories", np.nan
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | np.datetime64):
        return "dates", float(_days(np.array(value, "datetime64[us]")))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "durations", float(_days(np.array(value, "timedelta64[us]")))
    if isinstance(value, datetime.time):
        return "durations", (value.hour + value.minute / 60 + value.second / 3600) / 24
    if isinstance(value, Real | np.bool_) or type(value).__name__ == "Decimal":
        return "numbers", float(value)
    return "categories" if isinstance(value, bytes) else type(value).__name__ + " objects", np.nan


def _days(times: Any) -> Array:
    spans = times - np.datetime64(0, "D") if times.dtype.kind == "M" else times
    days: Array = spans / np.timedelta64(1, "D")
    return days


def _read(name: str, series: Any) -> tuple[str | None, Array]:
    """The kind of a column, unless it is empty, and its numbers with NaN for those missing."""
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    array = np.asarray(series)
    if array.dtype.kind in "biuf":
        kind, values = "numbers", array.astype(float)
    elif array.dtype.kind in "mM":
        kind, values = "dates" if array.dtype.kind == "M" else "durations", _days(array)
    else:
        entries = _objects(series)
        try:
            known = {
                entry: _measure(entry) for entry in dict.fromkeys(entries) if entry is not None
            }
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"column {name!r} of X cannot be read: {error}") from error
        kinds = Counter(kind for kind, _ in known.values())
        # Codes such as "1", "2" and "3+" are categories. A word among many numbers is a slip.
        if 0 < kinds["categories"] >= kinds["numbers"] / 10 and len(kinds) <= 1 + (
            "numbers" in kinds
        ):
            return "categories", np.empty(0)
        kind = kinds.most_common(1)[0][0] if kinds else "numbers"
        for row, entry in enumerate(entries):
            if entry is not None and (known[entry][0] != kind or kind.endswith("objects")):
                raise InputError(
                    f"column {name!r} of X holds {entry!r} in row {row}, "
                    "but must hold one of numbers, text, dates or durations throughout"
                )
        values = np.array([np.nan if entry is None else known[entry][1] for entry in entries])
    if np.isinf(values).any():
        raise InputError(f"column {name!r} of X is infinite in row {np.isinf(values).argmax()}")
    return None if np.isnan(values).all() else kind, values


def _ranks(series: Any, levels: list[str | None]) -> Array:
    places = {level: float(place) for place, level in enumerate(levels)}
    return np.array([places.get(key, np.nan) for key in _keys(series)])


def _waves(days: Array, cycle: str) -> list[Array]:
    angles = 2 * np.pi * (days / _CYCLES[cycle] % 1)
    return [np.sin(angles), np.cos(angles)]


def _learn(name: str, series: Any) -> Column:
    column = Column(
        name=name, kind="categories", levels=[], shares=[], fill=0.0, gaps=False, cycles=[]
    )
    declared = getattr(series.dtype, "categories", None)
    declared = None if declared is None else _keys(np.array(list(declared), object))
    if declared is None:
        kind, values = _read(name, series)
        column["kind"] = kind or "numbers"
    elif getattr(series.dtype, "ordered", False):
        column["kind"], column["levels"], values = "ranks", declared, _ranks(series, declared)
    if column["kind"] == "categories":
        # A level that occurs once says nothing of other rows. A declared one may yet come.
        counts = Counter(_keys(series))
        levels = {key for key in counts if counts[key] > 1}.union(declared or [])
        column["levels"] = sorted(levels, key=lambda key: (-counts[key], key or ""))[:_MOST_LEVELS]
        total = max(1, sum(counts[key] for key in column["levels"]))
        column["shares"] = [counts[key] / total for key in column["levels"]]
        return column
    present = values[~np.isnan(values)]
    if len(present):
        column["fill"], column["gaps"] = float(np.median(present)), len(present) < len(values)
    if column["kind"] == "dates":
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
    waves = [f"{name} {wave}({cycle})" for cycle in column["cycles"] for wave in ("sin", "cos")]
    return [name, *waves, *[f"{name} is missing"] * column["gaps"]]


def names(columns: list[Column]) -> list[str]:
    """The name of each input."""
    return [name for column in columns for name in _names(column)]


def first_recoded(columns: list[Column]) -> str | None:
    """The name of the first column that is not simply an input."""
    return next((c["name"] for c in columns if c["kind"] != "numbers" or c["gaps"]), None)


def _encode(column: Column, series: Any, training: bool) -> list[Any]:
    name, levels = column["name"], column["levels"]
    if column["kind"] == "categories":
        if training and len(levels) < _MOST_LEVELS:
            for key, count in Counter(_keys(series)).items():
                if count > 1 and key not in levels:
                    raise InputError(
                        f"column {name!r} of X holds {key!r}, which the first rows did not: "
                        "give it a categorical dtype with all its levels"
                    )
        places = _ranks(series, levels)
        unknown = ~np.isin(places, np.flatnonzero(column["shares"]))
        return [(places == k) + unknown * share for k, share in enumerate(column["shares"])]
    kind, values = (None, _ranks(series, levels)) if levels else _read(name, series)
    if kind not in (None, column["kind"]):
        raise InputError(f"column {name!r} of X holds {kind}, but held {column['kind']} in fit")
    missing = np.isnan(values)
    values = np.where(missing, column["fill"], values)
    waves = [wave * ~missing for cycle in column["cycles"] for wave in _waves(values, cycle)]
    return [values, *waves, *[missing] * column["gaps"]]


def encode(columns: list[Column], X: Any, *, training: bool = False) -> Array:
    """The inputs of each row of `X`. Rows for `training` may not bring new categories."""
    count = len(names(columns))
    if count == 0:
        found = ", ".join(repr(column["name"]) for column in columns) or "none"
        raise InputError(f"X needs a column of numbers, dates or recurring text, but has {found}")
    _native.check_memory("X, as numbers,", 9.0 * count * len(X))
    pairs = zip(columns, _series(X), strict=True)
    return np.stack(
        [own for c, series in pairs for own in _encode(c, series, training)], 1, dtype=float
    )
