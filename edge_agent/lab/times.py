"""A column of dates and times as Unix time. Only spellings that can be read one way are accepted."""

import re
from datetime import UTC, datetime

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.lab.sheet import Column, quoted

_MONTHS = "january february march april may june july august september october november december"
_MONTH_BY_NAME = {name[:size]: month for month, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}

_YEAR = r"(?P<year>(?:19|20|21)\d\d)"
_ZONE = r"[+-]\d\d(?::?[0-5]\d)?"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    rf"\s*(?P<half>[AP]M)? *(?:Z|(?:UTC|GMT)?(?P<zone>{_ZONE})?))?"
)
# fromisoformat alone is too willing: it reads 12.30 as 0.3 s past noon, and some long integers as dates.
_ISO = re.compile(rf"{_YEAR}(?:-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\d{{4}}T\d{{6}})(?:\.\d+)?(?:Z|{_ZONE})?")
_YEAR_LAST = re.compile(rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark){_YEAR}{_CLOCK}", re.IGNORECASE)
_SPELLINGS = [
    _YEAR_LAST,
    re.compile(rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_CLOCK}", re.IGNORECASE),
    re.compile(rf"(?P<day>\d\d?)[- ](?P<month>[a-z]+)[- ]{_YEAR}{_CLOCK}", re.IGNORECASE),
    re.compile(rf"(?P<month>[a-z]+) (?P<day>\d\d?),? {_YEAR}{_CLOCK}", re.IGNORECASE),
]
_FIX = "write it like 2026-01-31T12:00:00Z"


def parse_times(column: Column) -> Floats:
    """Each row's Unix time. A time without an offset is UTC."""
    day_first: bool | None = None
    times_s = []
    for text in column.texts:
        iso = text
        try:
            if not _ISO.fullmatch(text):
                day_first = _is_day_first(column) if day_first is None else day_first
                iso = _as_iso(text, day_first)
            moment = datetime.fromisoformat(iso)
        except ValueError:
            raise column.refusal(text, f"is not a date and time: {_FIX}, or delete the row") from None
        times_s.append((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    return np.array(times_s, dtype=np.float64)[column.codes]


def _is_day_first(column: Column) -> bool:
    """Settle 01/02/2024 from the whole column."""
    day_first = month_first = open_either_way = ""
    for match in filter(None, map(_YEAR_LAST.fullmatch, column.texts)):
        first, following = int(match["first"]), int(match["next"])
        if first > 12 >= following or match["mark"] == ".":  # where dates have points, the day comes first
            day_first = day_first or match[0]
        elif following > 12 >= first:
            month_first = month_first or match[0]
        elif first != following and first <= 12:
            open_either_way = open_either_way or match[0]
    if day_first and month_first:
        raise column.refusal(month_first, f"has the month first, but {quoted(day_first)} the day: {_FIX}")
    if open_either_way and not (day_first or month_first):
        raise column.refusal(open_either_way, f"could have the day or the month first: {_FIX}")
    return not month_first


def _as_iso(text: str, day_first: bool) -> str:
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if not match:
        raise ValueError(text)
    if match.re is _YEAR_LAST:
        day, month = match.group("first", "next") if day_first else match.group("next", "first")
    else:
        day, month = match.group("day", "month")
    hour = int(match["hour"] or 0)
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(text)
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    date = f"{match['year']}-{_MONTH_BY_NAME.get(month.lower()) or int(month):02}-{int(day):02}"
    return f"{date}T{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}{match['zone'] or 'Z'}"
