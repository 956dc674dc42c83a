"""The service log: when each sensor was cleaned or calibrated."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args
from unicodedata import normalize

from edge_agent.core.channel import Channel, ServiceEvent, Visit
from edge_agent.core.errors import InputError
from edge_agent.lab.cells import parse_keywords
from edge_agent.lab.sheet import Column, Sheet, quoted, read_sheet
from edge_agent.lab.times import parse_times

log = logging.getLogger(__name__)

_EVENTS: tuple[ServiceEvent, ...] = get_args(ServiceEvent)
_WORD = re.compile(r"\d+|[A-Z]?[^\W\d_A-Z]+|[A-Z]+")


def read_visits(path: Path, channels: Sequence[Channel]) -> tuple[Visit, ...]:
    """The visits to these channels, in time order and without repeats."""
    sheet = read_sheet(path)
    channel_column, event_column = _column(sheet, "channel"), _column(sheet, "event")
    times_s = parse_times(sheet.time).tolist()
    events = parse_keywords(event_column, {event: code for code, event in enumerate(_EVENTS)}, " or ".join(_EVENTS))
    names = _channel_names(channel_column, channels)
    visits = {
        Visit(time_s, names[code], _EVENTS[event])
        for time_s, code, event in zip(times_s, channel_column.codes, events, strict=True)
        if names[code]
    }
    return tuple(sorted(visits))


def _column(sheet: Sheet, heading: str) -> Column:
    found = [column for column in sheet.columns if column.heading.lower() == heading]
    if len(found) != 1:
        raise InputError(
            f"{sheet.header_place}: {len(found)} columns named {heading!r}: head a service log time,channel,event"
        )
    return found[0]


def _channel_names(column: Column, channels: Sequence[Channel]) -> list[str]:
    """The channel that each distinct text names, or "" for one that the tables lack."""
    name_by_text = {text: channel.name for channel in channels for text in (channel.name, channel.heading)}
    words_by_name = {channel.name: _words(channel.name) for channel in channels}
    names = [name_by_text.get(" ".join(normalize("NFC", text).split()), "") for text in column.texts]
    strangers = [text for text, name in zip(column.texts, names, strict=True) if not name]
    for text in strangers:
        if not text:
            raise column.refusal(text, "is empty: name the channel that was serviced")
        words = _words(text.partition("[")[0])
        near = [name for name, known in words_by_name.items() if "".join(known) == "".join(words)]
        near += [name for name, known in words_by_name.items() if _is_typo(words, known)]
        if near:
            raise column.refusal(text, f"is not in the tables: did you mean {quoted(near[0])}?")
    if strangers:
        listed = ", ".join(map(quoted, strangers[:10])) + (", ..." if strangers[10:] else "")
        log.warning("%s: ignoring visits to channels that are not in the tables: %s", column.path, listed)
    return names


def _words(name: str) -> list[str]:
    return [word.casefold().lstrip("0") or "0" for word in _WORD.findall(normalize("NFKC", name))]


def _is_typo(typed: list[str], known: list[str]) -> bool:
    """One slip in one real word. Another number or letter (t9, probe_b) is another sensor."""
    differing = [(a, b) for a, b in zip(typed, known, strict=False) if a != b]
    if len(typed) != len(known) or len(differing) != 1:
        return False
    a, b = differing[0]
    if min(len(a), len(b)) < 3 or not (a + b).isalpha():
        return False
    at = next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[at:], b[at:]
    # A wrong, an extra or a lost letter, or two that changed places.
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
