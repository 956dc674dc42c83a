"""The channels of one unit, on the rows where all of them have a value.

A short gap is bridged, so that scattered losses do not cost most of the rows. `measured` tells those cells apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.lab.trial import Trial

MAX_BRIDGED_ROWS = 3
MIN_ROWS, MIN_ROWS_PER_CHANNEL = 50, 3
MIN_SHARE_OF_ROWS = 0.5  # of those that the fullest channel has


@dataclass(frozen=True)
class Panel:
    names: tuple[str, ...]
    values: Floats  # [channel, row], with no NaN
    measured: Mask  # as against bridged
    trip: Ints
    time_s: Floats
    run_starts: Ints  # rows that begin a trip or follow a gap
    left_out: dict[str, str]  # why, by name

    @property
    def rows(self) -> int:
        return len(self.time_s)

    @property
    def rows_needed(self) -> int:
        return max(MIN_ROWS, MIN_ROWS_PER_CHANNEL * len(self.names))


def make_panel(trial: Trial, columns: Sequence[int]) -> Panel:
    names = [trial.channels[column].name for column in columns]
    values = np.ascontiguousarray(trial.values.T[list(columns)])
    measured = ~np.isnan(values)
    left_out = {index: why for index, series in enumerate(values) if (why := _maybe_useless(series))}
    for series in values:
        _bridge(series, trial)
    present = ~np.isnan(values)
    used = [index for index in range(len(names)) if index not in left_out]
    for index in _too_sparse(present, used):
        left_out[index] = f"too few readings beside the others ({measured[index].sum():,} in {len(trial.trip):,} rows)"
        used.remove(index)
    rows = np.flatnonzero(present[used].all(axis=0))
    if len(rows) >= MIN_ROWS:
        for index in used:
            if why := _maybe_useless(values[index, rows][measured[index, rows]]):
                left_out[index] = f"{why} in the rows that the others have"
        used = [index for index in used if index not in left_out]
    trip, time_s, cells = trial.trip[rows], trial.time_s[rows], np.ix_(np.array(used, np.intp), rows)
    breaks = (np.diff(trip) != 0) | (np.diff(time_s) > _longest_bridge_s(trial, trip[1:]))
    return Panel(
        tuple(names[index] for index in used),
        values[cells],
        measured[cells],
        trip,
        time_s,
        np.flatnonzero(np.r_[True, breaks]),
        {names[index]: why for index, why in sorted(left_out.items())},
    )


def _maybe_useless(series: Floats) -> str | None:
    readings = series[~np.isnan(series)]
    if not len(readings):
        return "no usable reading"
    if len(readings) > 1 and readings.min() == readings.max():
        return f"always {readings[0]:g}"
    return None


def _longest_bridge_s(trial: Trial, trip: Ints) -> Floats:
    return (MAX_BRIDGED_ROWS + 1.5) * trial.intervals_s[trip]  # the half allows for jitter


def _bridge(series: Floats, trial: Trial) -> None:
    """Fill short gaps with a straight line, in place, and never from one trip to the next."""
    read, gaps = np.flatnonzero(~np.isnan(series)), np.flatnonzero(np.isnan(series))
    if len(read) < 2:
        return
    gaps = gaps[(read[0] < gaps) & (gaps < read[-1])]
    following = read.searchsorted(gaps)
    before, after = read[following - 1], read[following]
    short = (after - before <= MAX_BRIDGED_ROWS + 1) & (trial.trip[before] == trial.trip[after])
    short &= trial.time_s[after] - trial.time_s[before] <= _longest_bridge_s(trial, trial.trip[gaps])
    gaps, before, after = gaps[short], before[short], after[short]
    share = (trial.time_s[gaps] - trial.time_s[before]) / (trial.time_s[after] - trial.time_s[before])
    series[gaps] = series[before] + share * (series[after] - series[before])


def _too_sparse(present: Mask, channels: list[int]) -> list[int]:
    """Channels are let in, fullest first, if they leave enough rows whole. These are the rest."""
    counts = present.sum(axis=1)
    wanted = MIN_SHARE_OF_ROWS * counts[channels].max(initial=0)
    whole, sparse = np.ones(present.shape[1], np.bool_), []
    for channel in sorted(channels, key=lambda each: -counts[each]):
        if (whole & present[channel]).sum() >= wanted:
            whole &= present[channel]
        else:
            sparse.append(channel)
    return sparse
