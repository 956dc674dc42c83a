"""The live table: each site's newest message, beside what the simulator was doing then. It fits 80 by 24."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from edge_agent.core.verdict import Flag
from edge_agent.demo.score import ALARMS, row_of
from edge_agent.demo.sites import SimulatedSite
from edge_agent.demo.subscriber import Feed, Message
from edge_agent.simulation.scenario import Scenario

_WIDTHS = {"channel": 11, "value": 6, "source": 8, "estimate ±bar": 13, "flag": 4, "reason": 14, "simulator": 18}
_STYLES = {Flag.PROBABLY_BAD: "yellow", Flag.BAD: "bold red", Flag.ESTIMATED: "dim", Flag.MISSING: "magenta"}
_LEGEND = "flags: 1 good, 2 probably good, 3 probably bad, 4 bad, 8 estimated, 9 missing"
_FLAGGED = (*ALARMS, Flag.MISSING)


def frame(sites: Sequence[SimulatedSite], feeds: Mapping[str, Feed]) -> RenderableType:
    tables = (part for site in sites for part in _site(site, feeds[site.gateway]))
    return Group(*tables, _line(_LEGEND, "dim"))


def _site(site: SimulatedSite, feed: Feed) -> Iterator[RenderableType]:
    history = site.scenario.history
    message = next(reversed(feed.messages.values()), None)
    if not message:
        yield _line(f"{site.gateway}: waiting for its first message")
        return
    row, units = row_of(history, message), ", ".join(dict.fromkeys(channel.unit for channel in history.channels))
    progress = f"step {row + 1} of {len(history)}"
    yield _line(f"{site.gateway} ({units})  {feed.status}  {_when(message)}  {progress}", "bold")

    table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False, header_style="underline")
    for heading, width in _WIDTHS.items():
        table.add_column(heading, width=width, no_wrap=True, justify="right" if heading == "value" else "left")
    for verdict in message["readings"]:
        estimate, flag = verdict["estimate"], verdict["flag"]
        table.add_row(
            verdict["channel"],
            _number(verdict["value"]),
            verdict["source"],
            "" if estimate is None else f"{_number(estimate):>6} ±{_number(verdict['error_bar'])}",
            f"{flag} !" if flag in _FLAGGED else str(flag),
            verdict["reason"],
            _really(site.scenario, row, verdict["channel"]),
            style=_STYLES.get(flag),
        )
    yield table
    yield _line(f"last flagged: {_last_flagged(feed)}")
    yield _line("")


def _really(scenario: Scenario, row: int, name: str) -> str:
    """The channel's fault, or else the site's latest real event."""
    now = [episode for episode in (*scenario.faults, *scenario.events[::-1]) if episode.start <= row < episode.stop]
    for kind, _, _, channel in now:
        if channel is None:
            return kind
        if scenario.history.channels[channel].name == name:
            return f"FAULT: {kind}"
    return ""


def _last_flagged(feed: Feed) -> str:
    """A spike lasts one step, which is less than a frame."""
    for message in reversed(feed.messages.values()):
        for verdict in message["readings"]:
            if verdict["flag"] in _FLAGGED:
                return f"{_when(message)} {verdict['channel']}, flag {verdict['flag']}, {verdict['reason']}"
    return "nothing yet"


def _when(message: Message) -> str:
    return f"{datetime.fromisoformat(message['time']):%b %d %H:%M}"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.{2 if abs(value) < 99.995 else 1}f}"


def _line(text: str, style: str = "") -> RenderableType:
    return Text(text, style, no_wrap=True, overflow="ellipsis")
