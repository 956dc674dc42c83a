"""Sensor faults, added to simulated readings or, for training, to a site's own history."""

from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.history import History
from edge_agent.core.verdict import Flag
from edge_agent.simulation.scenario import Episode, Scenario, log_uniform, quantised

KINDS = ("spike", "offset", "stuck", "noise", "drift", "dropout")

_STEPS = {"spike": (1, 2), "drift": (60, 300), "stuck": (20, 200)}
_OTHER_STEPS = (8, 200)
_FIRST_ROW = 30  # nothing can be judged before the engine has warmed up
_LEAST_SIZE = {"degC": 0.2, "mS/cm": 0.2, "%RH": 2.0}


def with_faults(scenario: Scenario, rng: np.random.Generator, count: int) -> Scenario:
    history, faults = add_faults(scenario.history, rng, count)
    return replace(scenario, history=history, faults=scenario.faults + faults)


def add_faults(history: History, rng: np.random.Generator, count: int) -> tuple[History, tuple[Episode, ...]]:
    """Up to `count` faults, of each kind in turn, clear of one another and of readings labelled bad."""
    values, labels = history.values.copy(), history.labels.copy()
    taken = labels > Flag.GOOD
    faults: list[Episode] = []
    first_kind = int(rng.integers(len(KINDS)))
    for attempt in range(20 * count if len(history) > 2 * _FIRST_ROW else 0):
        kind, channel = (
            KINDS[(first_kind + len(faults) + attempt // 50) % len(KINDS)],
            int(rng.integers(values.shape[1])),
        )
        start = int(rng.integers(_FIRST_ROW, len(history) - _FIRST_ROW))
        stop = min(start + round(log_uniform(rng, *_STEPS.get(kind, _OTHER_STEPS))), len(history))
        around = slice(start - _FIRST_ROW, stop + _FIRST_ROW)
        nearby = history.values[around, channel]
        changes = np.abs(np.diff(nearby[np.isfinite(nearby)]))
        if taken[around, channel].any() or np.isnan(values[start, channel]) or len(changes) < 4:
            continue
        # Faults are sized against what the sensor does anyway: smaller ones would harm nobody.
        least = _LEAST_SIZE.get(history.channels[channel].unit, 0.01 * float(np.nanmean(np.abs(nearby))) or 1.0)
        size = max(least, 1.5 * float(np.quantile(changes, 0.9)))
        sound = values[start:stop, channel]
        faulty = _spoil(kind, sound, size, changes[changes > 1e-6].min(initial=size / 10), rng)
        error = np.abs(faulty - sound)
        if kind == "stuck" and np.nanmax(error) < least:
            continue
        if kind == "drift":
            labels[start:stop, channel] = Flag.GOOD + (error > size) + (error > 2.5 * size)
        elif kind != "dropout":
            labels[start:stop, channel] = Flag.PROBABLY_BAD if kind == "offset" else Flag.BAD
            labels[start, channel] = Flag.GOOD if kind == "stuck" else labels[start, channel]
        values[start:stop, channel], taken[start:stop, channel] = faulty, True
        faults.append(Episode(kind, start, stop, channel))
        if len(faults) == count:
            break
    return replace(history, values=values, labels=labels), tuple(faults)


def _spoil(kind: str, sound: Floats, size: float, resolution: float, rng: np.random.Generator) -> Floats:
    if kind == "stuck":
        return np.where(np.isnan(sound), np.nan, float(sound[0]))
    if kind == "dropout":
        return np.full(len(sound), np.nan)
    if kind == "noise":
        error = size * log_uniform(rng, 1.5, 20) * rng.standard_normal(len(sound))
    elif kind == "drift":
        error = size * log_uniform(rng, 5, 40) * np.linspace(0, 1, len(sound))
    else:
        error = np.full(len(sound), size * log_uniform(rng, 3, 100))
    spoilt: Floats = np.round(sound + quantised(rng.choice((-1, 1)) * error, resolution), 6)
    return spoilt
