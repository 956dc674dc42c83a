"""The sites that the default bundle learns from: simulated ones, and stretches of real records."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from edge_agent.core.history import UNLABELLED, History
from edge_agent.core.verdict import Flag
from edge_agent.lab.crowd import MOST_CHANNELS
from edge_agent.lab.labels import without_wear
from edge_agent.simulation.assorted import assorted
from edge_agent.simulation.faults import ALL_KINDS, add_faults
from edge_agent.simulation.fouling import with_fouling
from edge_agent.simulation.layers import MOST_SENSORS, layers
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.river import river
from edge_agent.simulation.scenario import healthy, lagged, log_uniform, wander
from edge_agent.simulation.wharf import wharf

_RECORD_INTERVAL_S = 900
_YEAR_ROWS = 35_040
_RIVERS = 40
_INTERVALS_S = (0.1, 60, 120, 300, 300, 600, 900, 900, 900, 900, 1800, 3600)
_STEPS = (300, 500, 800, 1200, 1800)
_RECORD_SHARE = 0.45


def _site(rng: np.random.Generator, steps: int, interval_s: float) -> History:
    """A simulated site with no sudden faults. Some have a hindcast, of any quality."""
    draw = rng.random()
    if draw < 0.2 and 60 <= interval_s <= 900:
        whole = reefer(rng, steps, interval_s, door_gap_h=log_uniform(rng, 2, 12)).history
        probes = rng.permutation(len(whole.channels))[: rng.choice((1, 2, 3, 5, 9, 9, 9))]
        return healthy([whole.channels[index] for index in probes], interval_s, whole.values[:, probes])
    make = layers if draw > 0.92 else assorted if draw < 0.73 or interval_s < 300 else river if draw < 0.86 else wharf
    scenario = make(rng, steps, interval_s)
    history, truth = without_wear(scenario.history), scenario.truth
    if make is assorted and rng.random() < (0.45 if len(history.channels) == 1 else 0.12):
        errors = log_uniform(rng, 0.05, 0.8) * truth.std(axis=0) * wander(rng, truth.shape, log_uniform(rng, 5, 200))
        history = replace(history, references=lagged(truth, log_uniform(rng, 0.3, 5)) + errors)
    return history


def crowd(records: Sequence[History], share: float, rng: np.random.Generator, steps: int = 0) -> list[History]:
    """Sites that share an interval and a length. With a `share` under a tenth, there are fewer."""
    interval_s, steps = float(rng.choice(_INTERVALS_S)), steps or int(rng.choice(_STEPS))
    every = round(interval_s / _RECORD_INTERVAL_S) * (interval_s >= _RECORD_INTERVAL_S)
    # Records with neighbours are rare and precious.
    odds = np.array([len(each.channels) ** 3 * len(each) ** 0.5 for each in records])
    sites: list[History] = []
    room = min(10 * share, 1) * (MOST_CHANNELS - MOST_SENSORS)
    while room > 0:
        if every and records and rng.random() < _RECORD_SHARE:
            record = records[rng.choice(len(records), p=odds / odds.sum())]
            start = int(rng.integers(max(len(record) - every * steps, 1)))
            sites.append(without_wear(record.stretch(start, start + every * steps, every)))
        else:
            sites.append(_site(rng, steps, interval_s))
        room -= len(sites[-1].channels)
    return sites


def years(record: History, rng: np.random.Generator, share: float) -> list[tuple[History, float]]:
    """Each year of a record as it is, without its service log, and mistreated; with what its readings weigh."""
    rows, sites = ceil(share * _YEAR_ROWS), []
    weight = min(1, 2 * _YEAR_ROWS / len(record))  # so that no one station sets the tone
    for year in (record.stretch(start, start + rows) for start in range(0, len(record) - 1, rows)):
        sites += [(year, weight), (replace(year, visits=()), weight / 4)]
        sites += [(_mistreated(year, rng), weight / 4) for _ in range(3)]
    return sites


def estuaries(rng: np.random.Generator, share: float) -> list[tuple[History, float]]:
    """As `years`, from the simulator."""
    rows = ceil(share * _YEAR_ROWS)
    made = [river(rng, rows // 2, _RECORD_INTERVAL_S) for _ in range(ceil(share * _RIVERS))]
    made += [wharf(rng, rows // 8, _RECORD_INTERVAL_S) for _ in range(ceil(share * _RIVERS / 4))]
    return [(_mistreated(each.history, rng), 0.5) for each in made]


def _mistreated(history: History, rng: np.random.Generator) -> History:
    """Fouled now and then. Sudden faults and recalibrations disturb the trends too, and must not pass for wear."""
    fouled = with_fouling(history, rng, 0.2)
    faulty, faults = add_faults(fouled, rng, 1 + len(history) // 3000, ALL_KINDS)
    labels, values = fouled.labels.copy(), faulty.values
    for _, start, stop, channel in faults:
        labels[start:stop, channel] = UNLABELLED
    for visit in history.visits:
        if rng.random() < 0.05:
            index = [channel.name for channel in history.channels].index(visit.channel)
            values[: history.time_s.searchsorted(visit.time_s), index] *= np.exp(rng.normal(0, 0.08))
    labels[labels == Flag.PROBABLY_GOOD] = UNLABELLED
    return replace(faulty, values=values, labels=labels, visits=history.visits if rng.random() < 0.7 else ())
