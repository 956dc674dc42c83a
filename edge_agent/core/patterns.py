"""How site.toml and the command line name channels: by name or heading, or by a glob, in any case."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import TypeVar
from unicodedata import normalize

from edge_agent.core.channel import Channel

T = TypeVar("T")


def folded(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


def names(pattern: str, channel: Channel) -> bool:
    return folded(pattern) in (folded(channel.name), folded(channel.heading))


def matches(pattern: str, channel: Channel) -> bool:
    return names(pattern, channel) or fnmatchcase(folded(channel.name), folded(pattern))


def index_named(name: str, channels: Sequence[Channel]) -> int | None:
    return next((index for index, channel in enumerate(channels) if names(name, channel)), None)


def best_match(by_pattern: Mapping[str, T], channel: Channel) -> T | None:
    """The entry that names the channel, else the first that matches it."""
    return next((by_pattern[key] for fits in (names, matches) for key in by_pattern if fits(key, channel)), None)


def unmatched(pattern: str, channels: Sequence[Channel]) -> str:
    """What to say of a pattern that matches none of these."""
    by_folded = {folded(channel.name): channel.name for channel in channels}
    near = get_close_matches(folded(pattern), by_folded, n=1, cutoff=0)
    return f"no channel matches {pattern!r}" + (f"; the nearest is {by_folded[near[0]]!r}" if near else "")
