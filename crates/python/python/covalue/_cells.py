"""Reads what one column of a data frame holds: numbers, dates, durations or text."""

import datetime
import re
from collections import Counter
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from ._arrays import Array
from ._errors import InputError

_ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?")
_YEAR = re.compile(r"\b\d{4}$")
_DATES = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")


def _objects(series: Any) -> list[Any]:
    """The entries, with `None` for every kind of missing value."""
    if hasattr(series, "isna"):
        series = np.where(series.isna(), None, series.astype(object))
    blank = (float, np.floating, np.datetime64, np.timedelta64, datetime.date)
    return [
        None if (v != v if isinstance(v, blank) else isinstance(v, str) and not v.strip()) else v
        for v in series
    ]


def keys(series: Any) -> list[str | None]:
    """The entries as text, with `None` for those missing."""

    # A missing value turns a column of integers into floats, and the levels must not change.
    def key(value: Any) -> str:
        whole = isinstance(value, float | np.floating) and float(value).is_integer()
        return str(int(value) if whole else value)

    return [None if value is None else key(value) for value in _objects(series)]


def _spelled(text: str) -> Any:
    """The number, date or time of day that a text spells, if there is no doubt about it."""
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        if _CLOCK.fullmatch(text):
            return datetime.time(*map(int, text.split(":")))  # type: ignore[arg-type]
        if _ISO_DATE.fullmatch(text):
            return datetime.datetime.fromisoformat(text.replace("/", "-"))
    for form in _DATES if _YEAR.search(text) else ():
        with suppress(ValueError):
            return datetime.datetime.strptime(text, form)
    return None


def _measure(value: Any) -> tuple[str, float]:
    """The kind of one entry, and its number if it has one. Times are in days."""
    if isinstance(value, str):
        value = _spelled(value.strip())
        if value is None:
            return "categories", np.nan
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return "zoned dates", value.timestamp() / 86400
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


def read(name: str, series: Any) -> tuple[str | None, Array]:
    """The kind of a column, unless it is empty, and its numbers with NaN for those missing."""
    kind: str | None
    if getattr(series.dtype, "tz", None):
        kind, values = read(name, series.dt.tz_convert(None))
        return kind and "zoned dates", values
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
        # Codes such as "1", "2" and "3+" are categories. One word among many numbers is a typo.
        is_plain = not any(kind.endswith("objects") for kind in kinds)
        if is_plain and 0 < kinds["categories"] >= (kinds.total() - kinds["categories"]) / 10:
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
