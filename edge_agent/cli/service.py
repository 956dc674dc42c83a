"""`edge-agent service`: tell the gateway of a visit to its sensors, whether or not it is running."""

import argparse
import sys
import time
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from edge_agent.core.channel import SERVICE_EVENTS, Channel, Visit
from edge_agent.core.errors import InputError
from edge_agent.core.patterns import matches, names, unmatched
from edge_agent.core.verdict import iso_time
from edge_agent.gateway.config import load_site
from edge_agent.gateway.service_file import FILE_NAME, record

_EXAMPLE = "edge-agent service --config site.toml cond '28-*' cleaned calibrated"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s --config site.toml CHANNEL... {'|'.join(SERVICE_EVENTS)}"
    parser.epilog = f"acknowledged means that a shift in the readings is real. Example: {_EXAMPLE}"
    parser.add_argument("--config", type=Path, required=True, metavar="site.toml", help="the site's configuration")
    parser.add_argument("words", nargs="+", metavar="CHANNEL", help="names or quoted patterns, and what was done")


def run(args: argparse.Namespace) -> None:
    site = load_site(args.config)
    channels = [channel for device in site.devices for channel in (*device.channels, *device.plugged_in())]
    events = [event for event in SERVICE_EVENTS if event in map(str.lower, args.words)]
    patterns = [word for word in args.words if word.lower() not in SERVICE_EVENTS]
    serviced = list(dict.fromkeys(name for pattern in patterns for name in _named(pattern, channels)))
    if not events:
        raise InputError(f"say what was done: {' or '.join(SERVICE_EVENTS)}")
    if not serviced:
        raise InputError("say which channels: give their names, or '*' for all")

    now_s, path = time.time(), site.state_dir / FILE_NAME
    try:
        dropped = record(site.state_dir, [Visit(now_s, name, event) for name in serviced for event in events])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; the visit is not recorded") from error
    print(f"{', '.join(serviced)}: {' and '.join(events)} at {iso_time(now_s)}. It counts from the agent's next step.")
    if dropped:
        print(f"{path} is full: {dropped} old rows made way.", file=sys.stderr)


def _named(pattern: str, channels: Sequence[Channel]) -> list[str]:
    for fits in (names, matches):
        if found := [channel.name for channel in channels if fits(pattern, channel)]:
            return found
    if near := get_close_matches(pattern.lower(), SERVICE_EVENTS, n=1, cutoff=0.7):
        raise InputError(f"{pattern!r} is neither a channel nor an event: did you mean {near[0]!r}?")
    if Path(pattern).exists():
        raise InputError(f"{pattern!r} is a file, not a channel: put a pattern in quotes, like '*'")
    raise InputError(f"{unmatched(pattern, channels)}. A probe with no name in site.toml must be plugged in")
