"""Making a site's bundle: the default one, adapted to the site's own history.

Three things are learnt: the site's habits, the quality tables (from the history with synthetic faults
added, and from any labels), and the CNN. Time is bounded by working on stretches spread over the history.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, cycle
from math import inf

import numpy as np

from edge_agent.core import memory
from edge_agent.core.arrays import Floats
from edge_agent.core.bundle import Bundle
from edge_agent.core.cnn import Cnn
from edge_agent.core.engine import Engine
from edge_agent.core.errors import InputError
from edge_agent.core.habits import Habits
from edge_agent.core.history import UNLABELLED, History
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import Flag, iso_time
from edge_agent.lab import fit_imputer, fit_quality
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.progress import Stage, Tick
from edge_agent.lab.replay import elapsed, replay

_log = logging.getLogger(__name__)

MIN_ROWS = 100

_STRETCH_ROWS = 1000
_MAX_ROWS = 16_000  # for each pass of the engine
_MAX_READINGS = 200_000
_MAX_REPEATS = 4  # of a short history, with other faults and duties
_AMPLE_MOVEMENTS = 20_000
_MAX_DOUBTED_SHARE = 0.25
_TABLE_ITERATIONS = 150
_CNN_ITERATIONS = 1500
_YEAR_S = 360 * 86400


def train(default: Bundle, history: History, schedule: Schedule, stage: Stage) -> Bundle:
    """The same history always gives the same bundle. It serves any schedule, and the given one best."""
    rng = np.random.default_rng(0)
    budget_rows = min(_MAX_ROWS, _MAX_READINGS // len(history.channels))
    stretches = _stretches(history, budget_rows)
    rows = sum(map(len, stretches))
    repeats = min(max(budget_rows // rows, 1), _MAX_REPEATS)

    tick = stage("Looking for faults", rows)
    stretches = [_vetted(default, stretch, tick) for stretch in stretches]
    clean = [replace(each, values=np.where(each.labels == Flag.GOOD, each.values, np.nan)) for each in stretches]
    if (good := sum(np.count_nonzero(np.isfinite(each.values)) for each in clean)) < MIN_ROWS:
        raise InputError(f"training needs at least {MIN_ROWS} good readings, and found {good}: check the flag columns")
    bundle = replace(default, profile=_profile(default, history, clean))

    tick = stage("Learning to judge", rows * repeats + _TABLE_ITERATIONS)
    sleeping = schedule if schedule.sleeps else Schedule(duty=0.25)
    # A profile has seen the very readings that it is tried on, and the tables would come to rely on that.
    # So every other stretch is judged as a new site.
    trials = zip(stretches * repeats, cycle((default, bundle)), cycle((Schedule(), Schedule(), sleeping)))
    judged = [fit_quality.collect(judge, stretch, pace, rng, tick) for stretch, judge, pace in trials]
    # Tables fitted to a short or still history would take any movement for a fault.
    movements = sum(np.count_nonzero(np.abs(np.diff(each.values, axis=0)) > 0) for each in clean)
    rate = 0.06 * min(movements / _AMPLE_MOVEMENTS, 1)
    declaration = fit_quality.fit(default.declaration, judged, _TABLE_ITERATIONS, rate, rng, tick)
    bundle = replace(bundle, network=compile_network(declaration), declaration=declaration)

    tick = stage("Learning to estimate", rows * repeats + _CNN_ITERATIONS)
    schedules = (sleeping, Schedule(duty=0.125), Schedule(duty=0.4), Schedule(duty=0.18))
    return replace(bundle, cnn=_adapted_cnn(bundle, zip(clean * repeats, cycle(schedules)), rng, tick))


def _stretches(history: History, budget_rows: int) -> list[History]:
    rows = np.flatnonzero(np.isfinite(history.values).any(axis=1))
    if len(rows) < MIN_ROWS:
        raise InputError(f"training needs at least {MIN_ROWS} rows with readings, and there are {len(rows)}")
    if len(history) <= budget_rows:
        return [history]
    length = min(_STRETCH_ROWS, budget_rows)
    starts = rows[
        np.linspace(0, max(len(rows) - length, 0), min(budget_rows, len(rows) + length) // length).astype(int)
    ]
    return [history.stretch(start, start + length) for start in starts]


def _vetted(default: Bundle, history: History, tick: Tick) -> History:
    """Unlabelled readings are presumed good, unless the default bundle is sure that they are not."""
    p_bad = [verdicts.p_bad for verdicts in replay(Engine(default, history.channels, Schedule()), history, tick)]
    unlabelled = np.isfinite(history.values) & (history.labels == UNLABELLED)
    doubted = unlabelled & (np.array(p_bad) >= 0.99)
    # So long a doubt may be of the sound part, if the history began with the fault.
    undecided = doubted.sum(axis=0) > _MAX_DOUBTED_SHARE * np.isfinite(history.values).sum(axis=0)
    for channel in compress(history.channels, undecided):
        span = " to ".join(map(iso_time, history.time_s[[0, -1]].tolist()))
        _log.warning(
            "%s is at odds with itself or its neighbours from %s: left out there, unless labelled", channel.name, span
        )
    presumed = np.where(doubted | undecided, UNLABELLED, Flag.GOOD)
    return replace(history, labels=np.where(history.labels == UNLABELLED, presumed, history.labels))


def _profile(default: Bundle, history: History, clean: Sequence[History]) -> memory.Snapshot:
    habits = Habits(Quantities(default.quantities, history.channels), memory_s=inf)
    for stretch in clean:
        habits.recent[:] = np.nan  # or the gap between stretches would count as a step
        for values, elapsed_s in zip(stretch.values, elapsed(stretch), strict=True):
            habits.introduce(values, elapsed_s)
            habits.record(values, elapsed_s)
    if history.time_s[-1] - history.time_s[0] >= _YEAR_S:
        habits.month_mean, habits.month_sd = _climate(history)
    return habits.profile(history.channels)


def _climate(history: History) -> tuple[Floats, Floats]:
    """Each month's middle and spread, by quantiles since the history may hold faults."""
    months = history.time_s.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12
    usable = np.isfinite(history.values) & (history.labels < Flag.PROBABLY_BAD)
    middle, spread = np.full((2, len(history.channels), 12), np.nan)
    for channel, month in np.ndindex(middle.shape):
        values = history.values[usable[:, channel] & (months == month), channel]
        if len(values) >= MIN_ROWS:
            low, middle[channel, month], high = np.quantile(values, (0.05, 0.5, 0.95))
            spread[channel, month] = (high - low) / 3.29  # as for a normal distribution
    return middle, spread


def _adapted_cnn(
    bundle: Bundle, trials: Iterable[tuple[History, Schedule]], rng: np.random.Generator, tick: Tick
) -> Cnn:
    """The CNN after further training, if that does better on the last part of each stretch."""
    earlier, later = [], []
    for stretch, schedule in trials:
        dead = np.zeros(len(stretch.channels), bool)
        windows, targets = fit_imputer.collect(bundle, stretch, schedule, dead, tick)
        cut = int(0.85 * len(windows))
        earlier.append(fit_imputer.Examples(windows[:cut], targets[:cut]))
        later.append(fit_imputer.Examples(windows[cut:], targets[cut:]))
    adapted = fit_imputer.fit(bundle.cnn, earlier, _CNN_ITERATIONS, 0.001, rng, tick)
    return min(bundle.cnn, adapted, key=lambda cnn: fit_imputer.misfit(cnn, later))
