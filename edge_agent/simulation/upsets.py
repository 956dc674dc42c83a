"""Real changes, added to a history so that training on a calm site does not come to take them for faults."""

from dataclasses import replace

import numpy as np

from edge_agent.core.channel import Visit
from edge_agent.core.history import History
from edge_agent.core.verdict import Flag
from edge_agent.simulation.scenario import lagged, log_uniform, quantised, wander

_STUCK_SHARE = 0.2
_LEAST_LAYERS = 5  # with fewer, one sensor would move alone, as a drifting one does


def with_upset(history: History, rng: np.random.Generator) -> History:
    """A new setpoint, a failed plant or a door: every sensor of one unit leaves its range, for a while or for good."""
    unit = history.channels[rng.integers(len(history.channels))].unit
    members = [index for index, channel in enumerate(history.channels) if channel.unit == unit]
    values, rows = history.values.copy(), np.arange(len(history))
    changes = np.abs(np.diff(values[:, members], axis=0))
    if unit not in ("degC", "mS/cm") or not (changes > 1e-6).any():
        return history
    start = rng.uniform(0.1, 0.9) * len(rows)
    since = rows[:, None] - start - rng.choice((0, 0, 3, 8)) * rng.random(len(members))
    active = (since > 0) & (since < rng.choice((log_uniform(rng, 2, 100), np.inf)))
    # In one sensor alone, a sudden change is what a fault looks like.
    pace_steps = log_uniform(rng, 0.3 if len(members) > 1 else 15, 500)
    own_lag_steps = rng.uniform(0, log_uniform(rng, 0.1, 4), len(members))
    lag_steps = rng.uniform(0.7 * pace_steps, 1.3 * pace_steps, len(members)) + own_lag_steps
    shape = lagged(active * rng.uniform(1 - log_uniform(rng, 0.1, 0.7), 1, len(members)), lag_steps)
    if unit == "degC":
        change = shape * rng.choice((-1, 1, 1)) * log_uniform(rng, 1, 20 + min(pace_steps, 30))
    else:
        change = shape * values[:, members] * -log_uniform(rng, 0.03, 0.5)  # a river in flood
    values[:, members] = np.round(values[:, members] + quantised(change, changes[changes > 1e-6].min()), 6)
    labels = history.labels.copy()
    if len(members) > 1 and rng.random() < _STUCK_SHARE:  # the worst case: a probe hides the change
        first, index = max(int(start - rng.uniform(0, 30)), 0), rng.choice(members)
        stuck = slice(first, first + round(log_uniform(rng, 40, 400)))
        if np.isfinite(values[first, index]):
            values[stuck, index], labels[stuck, index] = values[first, index] + 0 * values[stuck, index], Flag.BAD
    return replace(history, values=values, labels=labels)


def with_layering(history: History, rng: np.random.Generator) -> History:
    """Thermometers slowly change places, or part as when a fan stops, or one after another come to agree."""
    members = np.flatnonzero([channel.unit == "degC" for channel in history.channels])
    members = members[np.isfinite(history.values[:, members]).mean(axis=0) > 0.5]
    readings, rows = history.values[:, members], np.arange(len(history))
    changes = np.abs(np.diff(readings, axis=0))
    if len(members) < _LEAST_LAYERS or not (changes > 1e-6).any():
        return history
    levels = np.array([np.interp(rows, rows[np.isfinite(each)], each[np.isfinite(each)]) for each in readings.T]).T
    side, start = rng.choice((-1, 1)), rng.uniform(0, 0.8) * len(rows)
    order = np.argsort(side * levels[int(start)])
    place, progress = np.argsort(order) / (len(members) - 1), (rows[:, None] - start) / log_uniform(rng, 60, 700)
    progress = np.minimum(progress, rng.choice((np.inf, rng.uniform(2, 4))) - progress)  # and perhaps back
    if (draw := rng.random()) < 0.4:  # the layers sink or rise, so that each sensor takes on the ways of the next
        passed = np.maximum(place - progress.clip(0, 1) * rng.uniform(0.2, 1.3), 0)
        places = np.sort(place)
        change = np.array([np.interp(at, places, row[order]) - row for at, row in zip(passed, levels, strict=True)])
    elif draw < 0.75:
        edge = rng.uniform(0.3, 0.7) + 0.1 * wander(rng, (len(rows), 1), 300)
        shape = np.tanh((place - edge) / log_uniform(rng, 0.1, 0.6)) + rng.uniform(-1, 1)
        draughts = 1 + log_uniform(rng, 0.01, 0.1) * wander(rng, levels.shape, log_uniform(rng, 1, 10))
        change = side * log_uniform(rng, 0.5, 5) * progress.clip(0, 1) * shape * draughts
    else:
        joined = lagged(1.0 * (progress > place), log_uniform(rng, 3, 60))
        pool = (joined * levels).sum(axis=1, keepdims=True) / (joined.sum(axis=1, keepdims=True) + 1e-9)
        change = rng.uniform(0.9, 0.98) * joined * (pool - levels)
    values = history.values.copy()
    values[:, members] = np.round(readings + quantised(change, changes[changes > 1e-6].min()), 6)
    return replace(history, values=values)


def with_recalibration(history: History, rng: np.random.Generator) -> History:
    """A visit moves one sensor's readings for good, and they are right from then on."""
    row, index = rng.integers(len(history)), rng.integers(len(history.channels))
    values, changes = history.values.copy(), np.abs(np.diff(history.values[:, index]))
    if not (moved := changes[changes > 1e-6]).size:
        return history
    values[row:, index] += quantised(np.median(moved) * log_uniform(rng, 2, 50) * rng.choice((-1, 1)), moved.min())
    visit = Visit(float(history.time_s[row]), history.channels[index].name, "acknowledged")
    return replace(history, values=values.round(6), visits=tuple(sorted((*history.visits, visit))))
