"""Compares published messages with the simulator's ground truth. Pure: no clock, socket or file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from edge_agent.core.arrays import Mask
from edge_agent.core.history import History
from edge_agent.core.verdict import Flag
from edge_agent.simulation.scenario import Scenario

ALARMS = (Flag.PROBABLY_BAD, Flag.BAD)


class Share(NamedTuple):
    part: int
    whole: int


class Outcome(NamedTuple):
    """What became of one fault."""

    kind: str
    channel: str
    reads: int  # while the fault showed; none means that the sensor slept through it
    delay_s: float | None  # from its onset, or None if it was not caught


class Accuracy(NamedTuple):
    mean_error: float
    held: Share  # estimates whose bar held the truth


@dataclass(frozen=True)
class Score:
    faults: list[Outcome]
    false_alarms: Share
    false_alarms_in_events: Share
    saved: Share
    asleep: dict[str, Accuracy]  # by unit
    replaced: dict[str, Accuracy]  # by unit: the estimates beside flags 3, 4 and 9


def row_of(history: History, message: Mapping[str, Any]) -> int:
    return int(history.time_s.searchsorted(datetime.fromisoformat(message["time"]).timestamp()))


def score(scenario: Scenario, messages: Iterable[Mapping[str, Any]]) -> Score:
    """Only the steps that have a message count, and each of them once."""
    history = scenario.history
    columns = {channel.name: index for index, channel in enumerate(history.channels)}
    flag, estimate, bar = table = np.full((3, *history.values.shape), np.nan)
    for message in messages:
        row = row_of(history, message)
        for verdict in message["readings"]:
            table[:, row, columns[verdict["channel"]]] = verdict["flag"], verdict["estimate"], verdict["error_bar"]

    arrived, asleep, missing = ~np.isnan(flag), flag == Flag.ESTIMATED, flag == Flag.MISSING
    alarmed, dropped = np.isin(flag, ALARMS), np.isnan(history.values)
    good = arrived & ~asleep & ~missing & (history.labels == Flag.GOOD)
    in_event = np.zeros_like(good)
    for event in scenario.events:
        in_event[event.start : event.stop] = True

    # A drift starts too small to be labelled. A flag there is a false alarm, so it cannot also be a catch.
    shows = arrived & (dropped | (history.labels > Flag.GOOD))
    noticed = shows & np.where(dropped, missing, alarmed)
    faults = []
    for kind, start, stop, channel in sorted(scenario.faults, key=lambda fault: fault.start):
        cells = np.s_[start:stop, channel]
        if channel is not None and shows[cells].any():
            delays_s = history.time_s[start:stop][noticed[cells]] - history.time_s[start]
            reads = int((shows[cells] & ~asleep[cells]).sum())
            faults.append(Outcome(kind, history.channels[channel].name, reads, min(delays_s.tolist(), default=None)))

    error, units = np.abs(estimate - scenario.truth), np.array([channel.unit for channel in history.channels])

    def accuracy(among: Mask) -> dict[str, Accuracy]:
        by_unit = {unit: among & ~np.isnan(error) & (units == unit) for unit in units.tolist()}
        return {
            unit: Accuracy(float(error[chosen].mean()), _share(error <= bar, chosen))
            for unit, chosen in by_unit.items()
            if chosen.any()
        }

    return Score(
        faults=faults,
        false_alarms=_share(alarmed, good),
        false_alarms_in_events=_share(alarmed, good & in_event),
        saved=_share(asleep, arrived),
        asleep=accuracy(asleep),
        replaced=accuracy(alarmed | missing),
    )


def _share(these: Mask, among: Mask) -> Share:
    return Share(int((these & among).sum()), int(among.sum()))
