"""A trial's files as trips, end to end. It holds only readings that may be learnt from: none labelled 3 or 4."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.channel import Channel
from edge_agent.core.errors import InputError
from edge_agent.core.history import History
from edge_agent.core.verdict import Flag, iso_time

MAX_READING = 1e15  # past this it is a logger's fill value, and its powers overflow


@dataclass(frozen=True)
class Trial:
    """Rows by trip, and in rising time within each. Two trips may have run at once."""

    channels: tuple[Channel, ...]
    trip: Ints  # of each row
    time_s: Floats
    values: Floats  # NaN where there is no usable reading
    intervals_s: Floats  # of each trip; NaN if no channel was read twice
    labelled_bad: int
    staggered: bool  # some readings were moved to the nearest common time

    @property
    def interval_s(self) -> float | None:
        """That of the median row."""
        known = self.intervals_s[self.trip]
        known = known[~np.isnan(known)]
        return float(np.quantile(known, 0.5, method="lower")) if len(known) else None


def join_files(files: Sequence[tuple[str, History]]) -> Trial:
    """Each file is a trip, except that those which overlap in time share one, unless their readings differ."""
    channels = _agreed_channels(files)
    trips = [_trip(histories, channels) for histories in _grouped([history for _, history in files])]
    return Trial(
        channels,
        np.repeat(np.arange(len(trips)), [len(trip.time_s) for trip in trips]),
        np.concatenate([trip.time_s for trip in trips]),
        np.concatenate([trip.values for trip in trips]),
        np.concatenate([trip.intervals_s for trip in trips]),
        sum(trip.labelled_bad for trip in trips),
        any(trip.staggered for trip in trips),
    )


def _agreed_channels(files: Sequence[tuple[str, History]]) -> tuple[Channel, ...]:
    firsts: dict[str, tuple[str, Channel]] = {}
    for source, history in files:
        for channel, values, labels in zip(history.channels, history.values.T, history.labels.T, strict=True):
            first_source, first = firsts.setdefault(channel.name.casefold(), (source, channel))
            if first.unit != channel.unit:
                raise InputError(
                    f"{source}: {channel.heading!r} is {first.heading!r} in {first_source}: "
                    "use one unit, or rename one channel"
                )
            for row in np.flatnonzero((np.abs(values) > MAX_READING) & (labels < Flag.PROBABLY_BAD))[:1]:
                raise InputError(
                    f"{source}: {channel.name!r} is {values[row]:g} at {iso_time(history.time_s[row])}, "
                    "which is no reading: empty the cell, or label it 4"
                )
    return tuple(channel for _, channel in firsts.values())


def _grouped(histories: Sequence[History]) -> list[list[History]]:
    """A row that was exported twice must be merged, or it would be held out and learnt from at once."""

    def belongs(history: History, group: list[History]) -> bool:
        overlapping = [other for other in group if history.time_s[0] <= other.time_s[-1]]
        return bool(overlapping) and not any(_are_rivals(history, other) for other in overlapping)

    groups: list[list[History]] = []
    for history in sorted(histories, key=lambda each: each.time_s[0]):
        if group := next((each for each in groups if belongs(history, each)), None):
            group.append(history)
        else:
            groups.append([history])
    return groups


def _are_rivals(one: History, other: History) -> bool:
    """Whether one name stands for two loggers, as in two containers that travel at once."""
    for name in _columns(one).keys() & _columns(other).keys():
        (one_s, ones), (other_s, others) = _readings([one], name), _readings([other], name)
        if len(one_s) and len(other_s) and max(one_s[0], other_s[0]) <= min(one_s[-1], other_s[-1]):
            _, here, there = np.intersect1d(one_s, other_s, assume_unique=True, return_indices=True)
            if not len(here) or np.any(ones[here] != others[there]):
                return True
    return False


def _columns(history: History) -> dict[str, int]:
    return {channel.name.casefold(): column for column, channel in enumerate(history.channels)}


def _readings(histories: list[History], name: str) -> tuple[Floats, Floats]:
    """A channel's times, rising and each once, and its values."""
    times_s, values = [np.empty(0)], [np.empty(0)]
    for history in histories:
        if (column := _columns(history).get(name)) is not None:
            read = ~np.isnan(history.values[:, column])
            times_s.append(history.time_s[read])
            values.append(history.values[read, column])
    time_s, first = np.unique(np.concatenate(times_s), return_index=True)
    return time_s, np.concatenate(values)[first]


def _trip(histories: list[History], channels: tuple[Channel, ...]) -> Trial:
    readings = {channel.name.casefold(): _readings(histories, channel.name.casefold()) for channel in channels}
    time_s = np.unique(np.concatenate([history.time_s for history in histories]))
    spacings_s = [np.quantile(np.diff(read_s), (0.25, 0.5)) for read_s, _ in readings.values() if len(read_s) > 1]
    short_s, interval_s = np.quantile(spacings_s, 0.5, axis=0, method="lower") if spacings_s else (np.nan, np.nan)
    # Loggers that were started one by one never read at the same instant, so rows lie closer than their readings do.
    if staggered := bool(spacings_s and np.quantile(np.diff(time_s), 0.25) < 0.75 * short_s):
        time_s = time_s[0] + interval_s * np.unique(np.floor((time_s - time_s[0]) / interval_s + 0.5))
    labelled_bad = 0
    for history in histories:  # a label counts in whichever file it stands
        for name, column in _columns(history).items():
            read_s, cells = readings[name]
            if (bad := np.isin(read_s, history.time_s[history.labels[:, column] >= Flag.PROBABLY_BAD])).any():
                readings[name] = read_s[~bad], cells[~bad]
                labelled_bad += int(bad.sum())
    values = np.full((len(time_s), len(channels)), np.nan, order="F")
    for series, (read_s, cells) in zip(values.T, readings.values(), strict=True):
        if staggered:
            rows, nearest = _nearest(read_s, time_s)
            series[rows] = cells[nearest]
        else:
            series[time_s.searchsorted(read_s)] = cells
    trip = np.zeros(len(time_s), np.int64)
    return Trial(channels, trip, time_s, values, np.array([interval_s]), labelled_bad, staggered)


def _nearest(read_s: Floats, time_s: Floats) -> tuple[Ints, Ints]:
    """The rows that some reading is nearest to, and the nearest such reading for each."""
    rows = ((time_s[:-1] + time_s[1:]) / 2).searchsorted(read_s, "right")
    order = np.argsort(np.abs(read_s - time_s[rows]), kind="stable")
    taken, first = np.unique(rows[order], return_index=True)
    return taken, order[first]
