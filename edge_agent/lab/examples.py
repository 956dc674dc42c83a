"""Labelled readings with what the tests found in them, to fit the quality network and the `pattern` test to.

What the tests find depends on what has been trusted, so the real engine runs, mistakes and all.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.bundle import Bundle
from edge_agent.core.history import UNLABELLED, History
from edge_agent.core.memory import PER_READING_S
from edge_agent.core.quality import OBSERVED
from edge_agent.core.schedule import Schedule
from edge_agent.core.symptoms import REASONS
from edge_agent.lab.crowd import crowd_engine, crowds, merged, side_by_side
from edge_agent.lab.progress import Tick
from edge_agent.lab.replay import replay
from edge_agent.simulation.faults import ALL_KINDS, GRADUAL, add_faults
from edge_agent.simulation.mishaps import with_bad_start, with_dying_batteries
from edge_agent.simulation.scenario import log_uniform
from edge_agent.simulation.upsets import with_layering, with_recalibration, with_upset

NO_REASON = -1

_GRADIENT, _REFERENCE, _VOTE = map(OBSERVED.index, ("gradient", "reference", "vote"))
_READINGS_PER_FAULT = (200, 2500)
_UPSET_SHARE = 0.4
_LAYERING_SHARE = 0.3
_BAD_START_SHARE = 0.1
_DYING_SHARE = 0.08
_RECALIBRATED_SHARE = 0.15
_REASON_BY_KIND = {kind: kind for kind in REASONS} | {"burst": "spike", "erratic": "noise", "runaway": "drift"}
_REASON_BY_KIND |= {"gain": "offset", "dry": "offset", "rail": "stuck", "sluggish": "stuck"}


class Trial(NamedTuple):
    history: History
    reasons: Ints  # for each reading, the index of what should be said of it
    creeping: Mask  # a gradual fault in a sensor with no kin


class Examples(NamedTuple):
    """Readings, one sensor's after another's."""

    numbers: Floats  # [reading, observed node]
    features: Ints
    elapsed_ms: Ints
    labels: Ints
    reasons: Ints
    p_before: Floats  # the engine's belief at the reading before

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def as_it_is(history: History) -> Trial:
    return Trial(history, np.full(history.values.shape, NO_REASON, np.int8), np.zeros(history.values.shape, bool))


def trial(history: History, rng: np.random.Generator) -> Trial:
    """The history with synthetic faults, and perhaps a real change that must not be taken for one."""
    if rng.random() < _LAYERING_SHARE:
        history = with_layering(history, rng)
    if rng.random() < _UPSET_SHARE:
        history = with_upset(history, rng)
    if rng.random() < _RECALIBRATED_SHARE:
        history = with_recalibration(history, rng)
    if rng.random() < _BAD_START_SHARE:
        history = with_bad_start(history, rng)
    if rng.random() < _DYING_SHARE:
        history = with_dying_batteries(history, rng)
    count = 1 + rng.poisson(history.values.size / log_uniform(rng, *_READINGS_PER_FAULT))
    history, faults = add_faults(history, rng, count, ALL_KINDS, unmended_share=0.03)
    reasons = np.full(history.values.shape, NO_REASON, np.int8)
    gradual = np.zeros(history.values.shape, bool)
    for kind, start, stop, channel in faults:
        gradual[start:stop, channel] = kind in GRADUAL
        if kind in _REASON_BY_KIND:
            reasons[start:stop, channel] = REASONS.index(_REASON_BY_KIND[kind])
    units = [channel.unit for channel in history.channels]
    return Trial(history, reasons, gradual & [units.count(unit) == 1 for unit in units])


def collect(bundle: Bundle, trials: Sequence[Trial], schedule: Schedule, tick: Tick) -> Examples:
    """The trials must share an interval. `tick` is called for each step of each crowd."""
    groups = crowds([each.history for each in trials])
    return Examples.joined([_collect(bundle, trials[group], schedule, tick) for group in groups])


def _collect(bundle: Bundle, trials: Sequence[Trial], schedule: Schedule, tick: Tick) -> Examples:
    histories = [each.history for each in trials]
    history, engine, steps = merged(histories), crowd_engine(bundle, histories, schedule), []
    for _ in replay(engine, history, tick):
        _, seen, judgement = engine.assess()
        steps.append((judgement.numbers, seen.description.features, judgement.p, seen.levels))
    numbers, features, p, levels = (np.stack(each, axis=1) for each in zip(*steps, strict=True))
    if len(bundle.ensemble.members):
        votes = bundle.ensemble.votes(levels.T.reshape(len(history), len(trials), -1)).reshape(len(history), -1)
        numbers[:, :, _VOTE] = np.where(levels == history.values.T, votes.T, np.nan)

    channel, row = np.nonzero(np.isfinite(numbers[:, :, _GRADIENT]))
    before = np.where(np.diff(channel, prepend=-1), row - 1, np.roll(row, 1))
    elapsed_ms = 1000 * (history.time_s[row] - history.time_s[before] + PER_READING_S)
    reasons, creeping = (
        side_by_side([each.reasons for each in trials], 0),
        side_by_side([each.creeping for each in trials], 0),
    )
    # Without a hindcast nothing tells these from a container that is warming, which must be believed.
    history.labels[creeping & np.isnan(numbers[:, :, _REFERENCE].T)] = UNLABELLED
    return Examples(
        *(numbers[channel, row].astype(np.float32), features[channel, row], elapsed_ms.astype(np.int64)),
        *(history.labels[row, channel].astype(np.int8), reasons[row, channel], p[channel, before].astype(np.float32)),
    )
