"""The engine: one object that the gateway, replay, training and the benchmarks all drive.

A step is a short conversation:

    engine.begin(time_s, elapsed_s)
    while names := engine.wanted():
        engine.answer(read(names))
    verdicts = engine.finish()

A verdict rests only on the past and on the sensors that were asked. Only trusted readings reach the
tracker and the habits, and no estimate is ever taken for a reading.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from edge_agent.core import memory
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.bundle import Bundle
from edge_agent.core.channel import MAX_CHANNELS, Channel, Reading, ServiceEvent
from edge_agent.core.errors import InputError
from edge_agent.core.evidence import Evidence, Findings
from edge_agent.core.habits import Habits
from edge_agent.core.imputer import Imputer
from edge_agent.core.quality import Judgement, Quality
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Schedule
from edge_agent.core.scheduler import Scheduler
from edge_agent.core.tracker import Outlook, Tracker
from edge_agent.core.verdict import Flag, Verdicts

MAX_ROUNDS = 3

_MIN_ELAPSED_S = 0.001
_SUSPICIOUS_SURPRISE = 6.0


class _Assessment(NamedTuple):
    outlook: Outlook  # given the trusted readings
    findings: Findings
    judgement: Judgement


@dataclass
class _Step:
    time_s: float
    elapsed_s: float
    resting: Mask
    asked: Mask
    pending: Mask
    raw: Floats
    usable: Floats  # raw, less what the device or the physical range condemns
    faults: dict[int, str] = field(default_factory=dict)
    rounds: int = 0
    assessment: _Assessment | None = None


class Engine:
    def __init__(self, bundle: Bundle, channels: Sequence[Channel], schedule: Schedule) -> None:
        self._bundle, self._schedule = bundle, schedule
        self._build(channels)

    def set_channels(self, channels: Sequence[Channel]) -> None:
        """Change the channels between steps. Those that stay keep all that is known of them."""
        snapshot = self.save()
        self._build(channels)
        self.restore(snapshot)

    def save(self) -> memory.Snapshot:
        return memory.save(self._parts, self.channels)

    def restore(self, snapshot: memory.Snapshot) -> None:
        memory.restore(self._parts, self.channels, snapshot)

    def service(self, channel: str, event: ServiceEvent, ago_s: float = 0.0) -> None:
        """Record a visit, between steps. The sensor is believed again, even if its reading jumps."""
        self._quality.service(self._index[channel], event, ago_s)
        self._evidence.forget_last(self._index[channel])

    def begin(self, time_s: float, elapsed_s: float, resting: Mask | None = None) -> None:
        """`time_s` dates the verdicts; all else runs on `elapsed_s`. `resting` channels cannot be woken."""
        elapsed_s, count = max(elapsed_s, _MIN_ELAPSED_S), len(self.channels)
        nobody, nothing = np.zeros(count, bool), np.full(count, np.nan)
        resting = nobody if resting is None else resting
        self._step = _Step(time_s, elapsed_s, resting, nobody, nobody, nothing, nothing.copy())
        self.tracker.advance(self.habits.walk_cov, elapsed_s)
        self._evidence.advance(elapsed_s)
        self._quality.advance(elapsed_s)
        if self._schedule.sleeps:
            self._scheduler.advance(elapsed_s)

    def wanted(self) -> list[str]:
        """The channels to wake now, which from here on count as asked. Empty when the step can finish."""
        step = self._step
        settled = step.asked | step.resting
        if step.rounds == MAX_ROUNDS or settled.all():
            return []
        step.pending = self._choose(settled) & ~settled
        step.asked = step.asked | step.pending
        step.rounds += 1
        return [self._names[index] for index in step.pending.nonzero()[0].tolist()]

    def answer(self, readings: Mapping[str, Reading]) -> None:
        """Hand back what the wanted channels said. Any others are ignored."""
        values = np.full(len(self.channels), np.nan)
        for name, (value, fault) in readings.items():
            index = self._index[name]
            if value is not None:
                values[index] = value
            if fault and self._step.pending[index]:
                self._step.faults[index] = fault
        self.answer_row(values)

    def answer_row(self, values: Floats) -> None:
        """As `answer`, from a value or NaN for every channel."""
        step = self._step
        np.copyto(step.raw, values, where=step.pending & np.isfinite(values))
        possible = (step.raw >= self._quantities.low) & (step.raw <= self._quantities.high)
        step.usable = np.where(possible, step.raw, np.nan)
        if step.faults:
            step.usable[list(step.faults)] = np.nan
        step.assessment = None

        # With nothing to compare it to, a first reading or one after service is taken as it stands.
        if (first := (step.usable == step.usable) & np.isnan(self._evidence.last_value) & step.pending).any():
            self.habits.introduce(first, step.usable, step.elapsed_s)
            afresh = first & ~(self.tracker.known & (self._evidence.readings == 0))
            self.tracker.anchor(afresh, step.usable, self.habits.walk_rates * step.elapsed_s)

    def finish(self) -> Verdicts:
        step = self._step
        if not self.channels:
            return Verdicts(step.time_s, (), step.raw, step.raw, step.raw, np.zeros(0, np.int64), step.raw, {})
        outlook, findings, judgement = self._assess()
        trusted, read = outlook.given, step.raw == step.raw
        doubted, warming = (step.usable == step.usable) & ~trusted, self._evidence.warming
        reasons = self._quality.accept(judgement, doubted, trusted)
        self.judgement = judgement
        self.imputer.observe(outlook, step.elapsed_s, continuing=findings.change == findings.change)
        self.tracker.accept(outlook)
        self._evidence.learn(step.usable, findings, trusted)

        p, p_bad = judgement.p, judgement.p_bad
        flag = np.where(warming | (p[:, 0] < 0.7), Flag.PROBABLY_GOOD.value, Flag.GOOD.value)
        estimate = step.raw
        error_bar = self._quantities.accuracy(self.tracker.mean) * (p * self._quantities.bar_ratios).sum(axis=1)
        if self._schedule.sleeps or not trusted.all():
            imputed = self.imputer.estimate(step.elapsed_s)
            estimate = np.where(trusted, step.raw, imputed.value)
            error_bar = np.where(trusted, error_bar, imputed.error_bar + np.where(doubted, error_bar, 0))
            flag[~step.asked] = Flag.ESTIMATED
            for index in (step.asked & ~trusted).nonzero()[0].tolist():
                if not read[index]:
                    flag[index], reasons[index] = Flag.MISSING, step.faults.get(index, "no_answer")
                elif not doubted[index]:
                    flag[index], reasons[index], p_bad[index] = Flag.BAD, step.faults.get(index, "out_of_range"), 1
                else:
                    flag[index] = Flag.BAD if p[index, 3] > p[index, 2] else Flag.PROBABLY_BAD
                    if p_bad[index] < 0.95:  # the reading may yet be right
                        error_bar[index] = max(error_bar[index], abs(step.raw[index] - estimate[index]))

        self.habits.record(np.where(trusted, step.raw, np.nan), step.elapsed_s)
        if self._schedule.sleeps:
            self._scheduler.settle(step.asked, read, p_bad)
        return Verdicts(step.time_s, self._names, step.raw, estimate, error_bar, flag, p_bad, reasons)

    def _choose(self, settled: Mask) -> Mask:
        step, scheduler = self._step, self._scheduler
        if not self._schedule.sleeps:
            return ~settled
        if not step.rounds:
            cov, required = self.tracker.cov, scheduler.due(self._evidence.warming)
        else:
            outlook, findings, _ = self._assess()
            let_down = step.pending & ~outlook.given
            startling = let_down | (findings.surprise > _SUSPICIOUS_SURPRISE)
            suspects = startling & step.pending & (step.usable == step.usable) & (self._evidence.doubted_readings == 0)
            if not (suspects.any() or let_down.any()):
                return np.zeros_like(settled)
            cov, required = outlook.cov, scheduler.checkers(suspects, settled)
        return scheduler.choose(cov, self.imputer.bars_per_deviation(), settled, required & ~settled)

    def _assess(self) -> _Assessment:
        """Judge the step's readings so far, together, and change nothing."""
        step = self._step
        if step.assessment is None:
            read = step.usable == step.usable
            outlook = self.tracker.outlook(read & (self._evidence.doubted_readings == 0), step.usable)
            findings = self._evidence.examine(step.usable, outlook, datetime.fromtimestamp(step.time_s, UTC).month)
            judgement = self._quality.judge(findings.tests, read, step.elapsed_s)
            trusted = read & (judgement.p_bad < 0.5)
            if (trusted != outlook.given).any():
                outlook = self.tracker.outlook(trusted, step.usable)
            step.assessment = _Assessment(outlook, findings, judgement)
        return step.assessment

    def _build(self, channels: Sequence[Channel]) -> None:
        _check(channels, self._bundle.profile)
        self.channels = tuple(channels)
        self._names = tuple(channel.name for channel in channels)
        self._index = {name: index for index, name in enumerate(self._names)}
        self._quantities = Quantities(self._bundle.quantities, channels)
        self.habits = Habits(self._quantities)
        memory.restore([self.habits], channels, self._bundle.profile)
        self.tracker = Tracker(self.habits)
        self.imputer = Imputer(self._bundle.cnn, self.habits, self.tracker)
        self._evidence = Evidence(self._quantities, self.habits, self.tracker)
        self._quality = Quality(self._bundle.network, len(channels))
        self._scheduler = Scheduler(self._schedule, channels, self._quantities, self.habits)
        self._parts = (self.habits, self.tracker, self.imputer, self._evidence, self._quality, self._scheduler)


def _check(channels: Sequence[Channel], profile: memory.Snapshot) -> None:
    if len(channels) > MAX_CHANNELS:
        raise InputError(f"{len(channels)} channels are more than the limit of {MAX_CHANNELS}")
    for name, count in Counter(channel.name for channel in channels).items():
        if count > 1:
            raise InputError(f"two channels are named {name!r}")
    trained = {channel.name: channel for channel in map(Channel.parse, profile.headings)}
    for channel in channels:
        if trained.get(channel.name, channel).unit != channel.unit:
            raise InputError(f"the model was trained on {trained[channel.name].heading!r}, not {channel.heading!r}")
