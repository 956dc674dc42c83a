"""The run loop: at each step, read whom the engine wants and queue its verdicts."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count, islice
from math import floor, inf
from time import monotonic
from typing import Self

from edge_agent.core.engine import Engine
from edge_agent.core.errors import InputError
from edge_agent.core.verdict import Verdicts, iso_time
from edge_agent.core.watch import unused_settings
from edge_agent.devices.trouble import Trouble
from edge_agent.gateway import events
from edge_agent.gateway.clock import Clock, SystemClock
from edge_agent.gateway.config import Site
from edge_agent.gateway.link import Link
from edge_agent.gateway.model_file import load_bundle
from edge_agent.gateway.outbox import Outbox
from edge_agent.gateway.sensors import Sensors
from edge_agent.gateway.visits import Visits

_log = logging.getLogger(__name__)

# Shares of the interval. The rest is for judging and storing.
_SCAN_SHARE = 0.4
_READ_SHARE = 0.8
_SLACK_SHARE = 0.1
_MAX_SLACK_S = 1.0


class Agent:
    """A context manager. Leaving it announces `stopped`, or `offline` after an error."""

    def __init__(self, site: Site, clock: Clock | None = None) -> None:
        self._interval_s, self._clock = site.interval_s, clock or SystemClock()
        self._slack_s = min(_SLACK_SHARE * site.interval_s, _MAX_SLACK_S)
        self._late, self._refused = Trouble("schedule"), Trouble("new channels are left out")
        self._stopping = False
        bundle = load_bundle(site.model)
        with ExitStack() as parts:
            self._outbox = Outbox(site.state_dir, site.outbox_bytes)
            parts.callback(self._outbox.close)
            self._sensors = Sensors(site.devices, site.error_bars.applied)
            parts.callback(self._sensors.close)
            self.engine = Engine(bundle, self._sensors.scan(inf), site.schedule)
            self._link = Link(site.gateway, site.broker, self._outbox)
            self._parts = parts.pop_all()
        self._visits = Visits(site.state_dir)
        site.error_bars.warn_of_unused(self.engine.channels)
        for problem in unused_settings(site.schedule, bundle.own_network, self.engine.channels):
            _log.warning("%s", problem)
        if site.schedule.limits:
            _log.warning("the [[limit]] tables wake sensors, but this version raises no alarms on them")
        if strangers := bundle.strangers(self.engine.channels):
            _log.warning("the model was not trained on %s: they are learnt as they come", ", ".join(strangers))
        _log.info("%s: %d channels, every %gs", site.gateway, len(self.engine.channels), site.interval_s)
        self._due_s: float | None = None
        self._began_s: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._parts:
            self._link.close("offline" if kind and issubclass(kind, Exception) else "stopped")

    def run(self, steps: int | None = None, after_step: Callable[[Verdicts], None] | None = None) -> None:
        """Take that many steps, or go on until `stop`. The very first is taken at once."""
        for _ in islice(count(), steps):
            if self._due_s is not None and not self._stopping:
                self._clock.sleep(max(self._due_s - self._clock.monotonic_s(), 0))
            if self._stopping:
                return
            verdicts = self._step(*self._tick())
            if after_step:
                after_step(verdicts)

    def stop(self) -> None:
        """End `run` after the step under way. Safe from any thread, and in a signal handler."""
        self._stopping = True
        self._clock.interrupt()

    def _tick(self) -> tuple[float, float]:
        """The stamp of the step that begins now, and the time since the last."""
        now_s, wall_s = self._clock.monotonic_s(), self._clock.wall_s()
        due_s = now_s if self._due_s is None else self._due_s
        if now_s - due_s > self._slack_s:  # move the schedule on, rather than catch up in a burst
            self._late.report(f"a step began {now_s - due_s:.3g}s late")
            due_s = now_s
        elapsed_s = self._interval_s if self._began_s is None else now_s - self._began_s
        self._due_s, self._began_s = due_s + self._interval_s, now_s
        time_s = wall_s - (now_s - due_s)  # free of the jitter in waking, so whole seconds do not repeat
        return floor(round(time_s, 3)) if self._interval_s.is_integer() else time_s, elapsed_s

    def _step(self, time_s: float, elapsed_s: float) -> Verdicts:
        start_s, engine = monotonic(), self.engine
        channels = self._sensors.scan(start_s + _SCAN_SHARE * self._interval_s)
        if channels != engine.channels:
            try:
                engine.set_channels(channels)
            except InputError as error:
                self._refused.report(error)
        if visits := self._visits.apply(engine, self._clock.wall_s(), self._clock.monotonic_s()):
            # In this order, a crash can repeat an event under the same id, but cannot lose it.
            self._outbox.add_unnumbered("events", list(map(events.service, visits)))
            self._visits.settle(visits)

        by_name = {channel.name: channel for channel in engine.channels}
        deadline_s = start_s + _READ_SHARE * self._interval_s
        engine.begin(time_s, elapsed_s)
        # The first round is always asked, or a stalled process would pass its sensors off as asleep.
        while names := engine.wanted():
            engine.answer(self._sensors.read([by_name[name] for name in names], deadline_s, self._slack_s))
            if monotonic() >= deadline_s:
                break
        verdicts = engine.finish()
        beliefs = {"hypotheses": [belief.row() for belief in verdicts.beliefs]} if verdicts.beliefs else {}
        self._outbox.add("readings", {"time": iso_time(time_s), "readings": verdicts.rows(), **beliefs})
        shifts = [events.shift(time_s, engine.channels[index], each.size) for index, each in verdicts.shifts.items()]
        self._outbox.add_unnumbered("events", shifts + [events.promise(time_s, each) for each in verdicts.notices])
        self._link.notify()
        return verdicts
