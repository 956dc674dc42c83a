"""Typed access to one table of site.toml. Every complaint is one line that says where."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from math import inf
from pathlib import Path
from reprlib import repr as brief
from typing import Any, TypeVar

from edge_agent.core.duration import parse_duration_s
from edge_agent.core.errors import InputError

T = TypeVar("T")

_MAX_NUMBER = 1e15
_MAX_DURATION_S = 366 * 86400.0


def nearest(word: str, known: Iterable[str]) -> str:
    return get_close_matches(word.lower(), list(known), n=1, cutoff=0)[0]


class Table:
    """A key that is read without a default is required."""

    def __init__(self, entries: dict[str, Any], folder: Path, where: str = "") -> None:
        self.entries, self.where, self._folder = entries, where, folder

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}" if self.where else problem)

    def allow(self, *known: str) -> None:
        for key in self.entries:
            if key not in known:
                raise self.error(f"unknown key {key!r}; the nearest known key is {nearest(key, known)!r}")

    def text(self, key: str, default: str | None = None) -> str:
        text: str = self._get(key, default, "text in quotes", lambda value: isinstance(value, str))
        if not text or "\0" in text:
            raise self.error(f"{key} must not be empty or hold a NUL")
        return text

    def parsed(self, key: str, parse: Callable[[str], T], default: str | None = None) -> T:
        text = self.text(key, default)
        try:
            return parse(text)
        except InputError as error:
            raise self.error(f"{key}: {error}") from error

    def path(self, key: str, default: str | None = None) -> Path:
        return self._folder / self.text(key, default)

    def number(self, key: str, default: float | None = None, least: float = -inf) -> float:
        number = float(self._get(key, default, "a number", _is_number))
        if number < least:
            raise self.error(f"{key} must be at least {least:g}, not {number:g}")
        return number

    def boolean(self, key: str, default: bool) -> bool:
        return bool(self._get(key, default, "true or false", lambda value: isinstance(value, bool)))

    def duration_s(
        self, key: str, default: str | None = None, least_s: float = 0, most_s: float = _MAX_DURATION_S
    ) -> float:
        self._get(key, default, 'a duration in quotes, such as "10min"', lambda value: isinstance(value, str))
        seconds = self.parsed(key, parse_duration_s, default)
        if not least_s <= seconds <= most_s:
            raise self.error(f"{key} must be from {least_s:g}s to {most_s:.0f}s, not {seconds:g}s")
        return seconds

    def numbers(self, key: str, default: Iterable[float]) -> tuple[float, ...]:
        return tuple(map(float, self._get(key, list(default), "a list of numbers", _list_of(_is_number))))

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._get(key, None, "a list of names in quotes", _list_of(lambda item: isinstance(item, str))))

    def patterns(self, key: str) -> tuple[str, ...]:
        if not (patterns := self.texts(key)):
            raise self.error(f'{key} must name at least one channel or pattern, like ["28-*"]')
        return patterns

    def table(self, key: str) -> "Table":
        """An absent table reads as an empty one."""
        return self._child(self._get(key, {}, "a table", lambda value: isinstance(value, dict)), key)

    def tables(self, key: str, shorthand: str | None = None) -> list["Table"]:
        """A list of tables. With a `shorthand`, bare text stands for a table that has only that key."""
        kinds, form = ((dict, str), "a list of names in quotes") if shorthand else ((dict,), f"written as [[{key}]]")
        items = self._get(key, [], form, _list_of(lambda item: isinstance(item, kinds)))
        return [
            self._child({shorthand: item} if shorthand and isinstance(item, str) else item, f"{key} {number}")
            for number, item in enumerate(items, 1)
        ]

    def _child(self, entries: dict[str, Any], name: str) -> "Table":
        return Table(entries, self._folder, f"{self.where}, {name}" if self.where else name)

    def _get(self, key: str, default: object, form: str, fits: Callable[[Any], bool]) -> Any:
        value = self.entries.get(key, default)
        if value is None:
            raise self.error(f"{key} is missing")
        if not fits(value):
            shown = brief(value)
            # A misplaced URL may hold a password.
            raise self.error(f"{key} must be {form}" + ("" if "://" in str(value) else f", not {shown}"))
        return value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= _MAX_NUMBER


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))
