"""The engine: one object that the gateway, replay, training and the benchmarks all drive.

A step is a short conversation:

    engine.begin(time_s, elapsed_s)
    while names := engine.wanted():
        engine.answer(read(names))
    verdicts = engine.finish()

A verdict rests only on the past and on the sensors that were asked. Only trusted readings reach the
tracker and the habits, and no estimate is ever taken for a reading. Each part first says what it makes
of the answers so far, changing nothing, and is told to accept that only when the step finishes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_agent.core import memory
from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.bundle import Bundle
from edge_agent.core.channel import Channel, Reading, ServiceEvent, check_channels
from edge_agent.core.doubt import Doubt
from edge_agent.core.evidence import Evidence
from edge_agent.core.examiner import Examination, Examiner
from edge_agent.core.fleet import Fleet
from edge_agent.core.habits import months_of
from edge_agent.core.hypothesis import Sight
from edge_agent.core.imputer import Imputation, Imputer
from edge_agent.core.profile import Profile
from edge_agent.core.quality import Judgement, Quality
from edge_agent.core.quantity import Quantities
from edge_agent.core.ruling import Ruling
from edge_agent.core.scales import Scales
from edge_agent.core.schedule import Schedule
from edge_agent.core.scheduler import Scheduler
from edge_agent.core.shifts import Shifts
from edge_agent.core.sonde import p_miscompensated, water_reasons
from edge_agent.core.symptoms import Symptoms
from edge_agent.core.tracker import Outlook, Tracker
from edge_agent.core.verdict import Verdicts
from edge_agent.core.watch import Watch
from edge_agent.core.wear import Wear

MAX_ROUNDS = 8

_GLANCES = 2  # rounds chosen on answers that have not been judged yet
_MIN_ELAPSED_S = 0.001
_SUSPICIOUS_SURPRISE = 6.0
_SURELY_BAD = 0.95


class Assessment(NamedTuple):
    outlook: Outlook  # given the trusted readings
    examination: Examination
    judgement: Judgement


class Sites(NamedTuple):
    """Unrelated sites in one engine, which is how training gets through years in seconds. An element per channel.

    That is for the flags alone, so at full rate such an engine makes no estimates.
    """

    numbers: Ints
    ahead_s: Floats  # of the engine's clock


@dataclass
class _Step:
    time_s: float
    elapsed_s: float
    months: Ints
    references: Floats | None
    resting: Mask
    asked: Mask
    pending: Mask  # asked in the latest round
    checked: Mask  # whose answers have had their chance to wake others
    raw: Floats
    usable: Floats  # raw, less what the device or the physical range condemns
    faults: dict[int, str] = field(default_factory=dict)
    rounds: int = 0
    assessment: Assessment | None = None
    imputation: Imputation | None = None


class Engine:
    def __init__(
        self, bundle: Bundle, channels: Sequence[Channel], schedule: Schedule, sites: Sites | None = None
    ) -> None:
        self._bundle, self._schedule, self._sites = bundle.for_schedule(schedule.sleeps), schedule, sites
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
        self._wear.service(self._index[channel], event)
        which = np.arange(len(self.channels)) == self._index[channel]
        self._believe(which)
        self._shifts.clear(which)
        self._evidence.service(which)
        self._symptoms.vouched |= which
        self._scheduler.rota.summon(which)

    def begin(
        self, time_s: float, elapsed_s: float, resting: Mask | None = None, references: Floats | None = None
    ) -> None:
        """`time_s` dates the verdicts; all else runs on `elapsed_s`. `resting` channels cannot be woken.

        `references` are what a hindcast says that each channel should read, or NaN.
        """
        elapsed_s, count = max(elapsed_s, _MIN_ELAPSED_S), len(self.channels)
        nobody, nothing = np.zeros(count, bool), np.full(count, np.nan)
        resting = nobody if resting is None else resting
        months = months_of(time_s + self._ahead_s)
        self._step = _Step(
            time_s, elapsed_s, months, references, resting, nobody, nobody, nobody, nothing, nothing.copy()
        )
        for part in self._parts:
            part.advance(elapsed_s)

    def wanted(self) -> list[str]:
        """The channels to wake now, which from here on count as asked. Empty when the step can finish."""
        step = self._step
        settled = step.asked | step.resting
        if step.rounds == MAX_ROUNDS or settled.all():
            return []
        step.pending = self._choose(settled) & ~settled
        if step.rounds == MAX_ROUNDS - 1:
            step.pending = self._watch.last_call(step.pending) & ~settled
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
        if step.faults:
            possible[list(step.faults)] = False
        step.usable, step.assessment, step.imputation = np.where(possible, step.raw, np.nan), None, None

        if (new := possible & (self._scales.readings == 0)).any():
            self.habits.introduce(step.usable, step.elapsed_s)
            self._doubt.introduce(new, step.usable)
            self._shifts.introduce(new, step.usable)
        if (cleared := self._doubt.cleared_by(step.usable)).any():
            cleared = cleared & ~self._evidence.too_hot(step.usable)
            self._believe(cleared)
            self._scales.warm_again(cleared)

        if (first := possible & np.isnan(self._scales.last_value) & (step.pending | cleared)).any():
            again = first & (self._scales.readings > 0)
            self.habits.reconsider(again, np.where(again, step.usable, self._tracker.mean))
            # At a trained site's start the tracker holds the usual levels, so a first reading places the others.
            self._tracker.anchor(again | (first & ~self._tracker.known), step.usable, step.elapsed_s)
            if self._estimating:
                self.imputer.anchor(first, step.usable)

    def assess(self) -> Assessment:
        """Judge the step's readings so far, together. After `finish`, this is what the step ended on."""
        step = self._step
        if step.assessment is None:
            read = np.isfinite(step.usable)
            outlook = self._tracker.outlook(read & ~self._doubt.doubted, step.usable)
            seen = self._examiner.examine(
                step.raw, step.usable, step.references, outlook, self._tracker.known, step.months
            )
            judgement = self._quality.judge(seen.tests, read, step.elapsed_s)
            trusted = read & (judgement.p_bad < 0.5)
            if (trusted != outlook.given).any():
                outlook = self._tracker.outlook(trusted, step.usable)
            step.assessment = Assessment(outlook, seen, judgement)
        return step.assessment

    def impute(self) -> Imputation:
        """Estimate from the readings that `assess` trusts."""
        step = self._step
        if step.imputation is None:
            outlook, seen, _ = self.assess()
            continuing = np.isfinite(seen.findings.runs.change)
            step.imputation = self.imputer.impute(step.asked, outlook.given, step.usable, continuing)
        return step.imputation

    def finish(self) -> Verdicts:
        step = self._step
        if not self.channels:
            none = step.raw
            return Verdicts(step.time_s, (), none, none, none, np.zeros(0, np.int64), none, none, {}, {})
        outlook, seen, judgement = self.assess()
        trusted, read, findings = outlook.given, np.isfinite(step.usable), seen.findings
        ruling = self._ruling(judgement, outlook)
        reasons = self._quality.accept(judgement, seen.likeness, trusted, ruling.flagged & read) | ruling.reasons
        shifts = self._shifts.accept(step.usable, findings, outlook)
        unsure = self._scales.warming | (self._shifts.size != 0)
        estimate, error_bar = self._estimates(ruling.p, outlook) if self._estimating else (step.raw, step.raw)
        if self._schedule.sleeps:
            self._settle(np.where(read, judgement.p_bad, 1), error_bar)
        watched = (
            self._watch.finish(
                self._sight(estimate, error_bar, trusted & ~ruling.flagged), step.asked, read, step.elapsed_s
            )
            if self._watch.reports
            else ((), ())
        )
        verdicts = Verdicts(
            *(step.time_s, self._names, step.raw, estimate, error_bar, ruling.flags(step.asked, step.raw, unsure)),
            *(ruling.p_bad, ruling.quality, reasons, shifts, *watched),
        )

        self._tracker.accept(outlook)
        if self._estimating:
            self.imputer.accept(self.impute())
        sound = trusted & ~self._doubt.doubted  # the way back from a spike is no more usual than the way there
        self._doubt.accept(step.usable, findings.jump, trusted)
        # A sensor's very first reading is the likeliest to be wild, and nothing has tested it.
        learnt = trusted & ~ruling.flagged & (self._scales.readings > 0)
        lessons = np.where(learnt, step.raw, np.nan)
        self._examiner.accept(seen, step.usable, step.references, lessons, step.elapsed_s)
        self.habits.record(lessons, step.elapsed_s)
        self._scales.accept(step.usable, sound, findings.floor)
        return verdicts

    def _settle(self, p_bad: Floats, error_bar: Floats) -> None:
        step, answered = self._step, np.isfinite(self._step.raw)
        heard = self._fleet.settle(step.asked, answered, step.usable)
        cost = float(self._fleet.channel_cost @ heard) - self._watch.beyond_duty(heard, self._scheduler.income)
        self._scheduler.settle(step.asked, step.resting, answered, p_bad, error_bar, cost)

    def _sight(self, estimate: Floats, error_bar: Floats, sound: Mask) -> Sight:
        read = np.isfinite(self._step.usable)
        last = np.where(read, self._step.usable, self._scales.last_value)
        return Sight(estimate, error_bar, last, sound, np.where(read, ~sound, self._doubt.doubted))

    def _sight_so_far(self) -> Sight:
        outlook, _, judgement = self.assess()
        sound = outlook.given & (judgement.p_bad < self._bundle.least_p_flagged)
        return self._sight(*self._estimates(judgement.p, outlook), sound)

    def _ruling(self, judgement: Judgement, outlook: Outlook) -> Ruling:
        step, quantities = self._step, self._quantities
        ruling = Ruling(judgement.p, self._bundle.least_p_flagged)
        ruling.condemn(step.asked & np.isnan(step.usable), step.raw, step.faults)
        if quantities.cells.any():
            read, error = np.isfinite(step.usable), step.raw - outlook.mean
            ruling.suspect(p_miscompensated(quantities, error, ruling.p_bad), read, "bad_temperature")
            ruling.reasons |= water_reasons(quantities, step.raw, error, ruling.flagged, read)
            ruling.suspect(self._wear.judge(step.usable, self._quality.days_since), read, "fouling")
        return ruling

    def _estimates(self, p: Floats, outlook: Outlook) -> tuple[Floats, Floats]:
        """The best value of each channel, and its error bar."""
        step, trusted, weighted_bar = self._step, outlook.given, self._quantities.error_bar(outlook.mean, p)
        imputation = self.impute()
        estimate = np.where(trusted, step.raw, imputation.value)
        error_bar = np.where(trusted, weighted_bar, imputation.error_bar)
        doubted = ~trusted & (self._doubt.doubted | np.isfinite(step.usable))
        if doubted.any():
            last = np.where(np.isfinite(step.usable), step.usable, self._scales.last_value)
            # The last reading may yet be right, unless it is surely bad, got there by a jump, and kin say otherwise.
            jumped = 2 * np.abs(self.assess().examination.findings.jump.size) > np.abs(last - estimate)
            refuted = (p[:, 2] + p[:, 3] >= _SURELY_BAD) & jumped & self.habits.has_kin(self._tracker.known & ~doubted)
            reach = (np.abs(last - estimate) + imputation.error_bar * ~step.asked) * ~refuted
            error_bar[doubted] = np.maximum(error_bar, np.maximum(weighted_bar * step.asked, reach))[doubted]
        return estimate, error_bar

    def _believe(self, which: Mask) -> None:
        """Drop all that is held against these sensors, and take the next reading of each as it stands."""
        self._scales.last_value[which] = np.nan
        for part in (self._doubt, self._evidence, self._symptoms, self._quality):
            part.clear(which)
        self._reference.clear(which & (self._scales.readings > 0))  # a visit before the start excuses nothing

    def _choose(self, settled: Mask) -> Mask:
        step, scheduler, watch, imputer = self._step, self._scheduler, self._watch, self.imputer
        if not self._schedule.sleeps:
            return ~settled
        if not step.rounds:
            # A doubted sensor is checked again at once. Under a tolerance nothing else can vouch for its bar.
            checked = self._doubt.doubted if self._schedule.tolerance else self._doubt.doubted & self._doubt.witnesses
            due = scheduler.due(checked, self._scales.warming)
            if watch.wakes:
                due = watch.wanted(self._sight(*imputer.expected(), np.zeros_like(due)), settled, due, step.rounds)
            if (chosen := scheduler.choose(imputer.prospect(), settled, due, hasty=True)).any():
                return chosen
        elif step.rounds <= _GLANCES and not step.checked.any():
            prospect = imputer.glance(np.isfinite(step.usable) & ~self._doubt.doubted, step.usable)
            nobody, hasty = np.zeros_like(settled), step.rounds < _GLANCES
            if scheduler.tempted(prospect) and (chosen := scheduler.choose(prospect, settled, nobody, hasty)).any():
                return chosen
        # The answers may have been lost, or have surprised. A tolerance is checked on the very bars to be published.
        outlook, seen, _ = self.assess()
        startling = step.asked & ~step.checked & (~outlook.given | (seen.findings.surprise > _SUSPICIOUS_SURPRISE))
        step.checked = step.asked
        revise = self._schedule.tolerance or startling.any()
        if not (revise or watch.wakes):
            return np.zeros_like(settled)
        required = scheduler.checkers(startling & np.isfinite(step.usable) & ~self._doubt.doubted, settled)
        if watch.wakes:
            required = watch.wanted(self._sight_so_far(), settled, required, step.rounds)
        return scheduler.choose(imputer.prospect_after(self.impute()), settled, required) if revise else required

    def _build(self, channels: Sequence[Channel]) -> None:
        check_channels(channels)
        self._bundle.check_units(channels)
        self.channels = tuple(channels)
        self._names = tuple(channel.name for channel in channels)
        self._index = {name: index for index, name in enumerate(self._names)}
        numbers, self._ahead_s = self._sites or (None, np.zeros(1))
        self._quantities = Quantities(self._bundle.quantities, channels, numbers)
        profile = Profile.blank(self._quantities)
        memory.restore(profile, channels, self._bundle.profile)
        self.habits, self._reference = profile.habits, profile.reference
        self._tracker, self._scales = Tracker(self.habits), Scales(self._quantities)
        self.imputer = Imputer(self._bundle.cnn, self._quantities, profile, self._scales, always=self._schedule.sleeps)
        self._estimating = self._schedule.sleeps or not self._sites
        self._doubt = Doubt(self._quantities, self.habits, self._tracker, self._scales)
        self._evidence = Evidence(self._quantities, self.habits, self._tracker, self._scales, self._doubt)
        self._symptoms = Symptoms(self._quantities, self.habits, self._tracker, self._scales, self._doubt)
        self._wear, self._shifts = (
            Wear(self._quantities, self._bundle.wear),
            Shifts(self.habits, self._tracker, self._doubt),
        )
        self._examiner = Examiner(self._bundle, channels, self._evidence, self._symptoms, self._reference)
        self._quality = Quality(self._bundle.network, len(channels))
        self._fleet = Fleet(channels)
        self._scheduler = Scheduler(self._schedule, channels, self._quantities, self.habits, self._scales, self._fleet)
        self._watch = Watch(self._schedule, self._bundle.own_network, channels, self._quantities, self._fleet)
        self._parts = (
            *(self.habits, self._tracker, self._scales, self._doubt, *(self.imputer.parts if self._estimating else ())),
            *(self._evidence, self._symptoms, self._reference, self._wear, self._shifts),
            *(self._quality, self._fleet, *self._scheduler.parts, *self._watch.parts),
        )
