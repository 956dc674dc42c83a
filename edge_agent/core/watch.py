"""The user's limits and hypothesis through a step: whom they need woken, and what is then believed.

It sees the channels only as a `Sight`, so it does not depend on how they are estimated.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from edge_agent.core.arrays import Mask
from edge_agent.core.channel import Channel
from edge_agent.core.dbn import Network
from edge_agent.core.errors import InputError
from edge_agent.core.fleet import Fleet
from edge_agent.core.guard import Guard
from edge_agent.core.hidden_node import HiddenNode
from edge_agent.core.hypothesis import Hypothesis, Sight
from edge_agent.core.patterns import index_named, matches, unmatched
from edge_agent.core.promises import Promises
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import BANDS, Schedule
from edge_agent.core.verdict import Belief, Notice
from edge_agent.core.zone import Zone

_P_ANSWER_OF_THE_DEAD = 0.5


class Watch:
    def __init__(
        self,
        schedule: Schedule,
        network: Network | None,
        channels: Sequence[Channel],
        quantities: Quantities,
        fleet: Fleet,
    ) -> None:
        self._schedule, self._fleet = schedule, fleet
        self._hypotheses: list[Hypothesis] = []
        if schedule.hypothesis == BANDS:
            self._hypotheses += [Zone(limit, schedule, channels, quantities, fleet) for limit in schedule.limits]
        elif schedule.hypothesis and network:
            self._hypotheses.append(HiddenNode(network, schedule.hypothesis, schedule, channels, fleet))
        elif schedule.hypothesis:
            raise InputError(
                f'the hypothesis {schedule.hypothesis!r} is not "{BANDS}", and the model has no network of yours: '
                "add one with `edge-agent compile`"
            )
        self._guard, self._promises = Guard(schedule.limits, channels), Promises(schedule, channels, self._hypotheses)
        self._guarded = self._nobody = np.zeros(len(channels), bool)  # woken for a limit in this step
        self._overspent = False
        self.parts = (self._guard, *self._hypotheses, *self._promises.parts)
        self.wakes = bool(schedule.entropy or (schedule.sleeps and self._guard.members.any()))
        self.reports = bool(
            self.wakes or self._hypotheses or schedule.tolerance or (schedule.sleeps and schedule.max_sleep_s)
        )

    def wanted(self, sight: Sight, settled: Mask, waking: Mask, rounds: int) -> Mask:
        """Whom to wake after so many `rounds`: those `waking` anyway, and whom the limits and the hypothesis need."""
        reached = self._fleet.whole(self._guard.reached(sight) & ~settled)
        self._guarded = reached | (self._guarded if rounds else self._nobody)
        waking = waking | reached
        for hypothesis in self._hypotheses if self._schedule.entropy else ():
            # A doubted sensor tells nothing until it is believed again, and for that it must be read.
            needed = hypothesis.inputs() | hypothesis.members & sight.doubted
            waking = self._fleet.whole(waking | needed & ~settled)
            if devices := hypothesis.next_devices(sight, settled, waking & ~settled, rounds):
                waking = waking | np.isin(self._fleet.device, devices)
        return waking

    def last_call(self, waking: Mask) -> Mask:
        """No round follows the last, so nobody with a limit may sleep through answers that could move its estimate."""
        return waking | self._fleet.whole(self._guard.members) if waking.any() else waking

    def beyond_duty(self, heard: Mask, income: float) -> float:
        """The cost of this step's wakings for limits that the duty is not to bear."""
        if not self.wakes:
            return 0.0
        excess = self._guard.excess(float(self._fleet.channel_cost @ (self._guarded & heard)), income)
        self._overspent = excess > 0
        return excess

    def finish(
        self, sight: Sight, asked: Mask, read: Mask, elapsed_s: float
    ) -> tuple[tuple[Belief, ...], tuple[Notice, ...]]:
        promises = self._promises
        dead = np.where(asked, ~read, self._fleet.p_answer < _P_ANSWER_OF_THE_DEAD)
        beliefs = []
        for each in self._hypotheses:
            beliefs.append(each.belief(sight, promises.named(each.members & (dead | sight.doubted))))
            each.accept(sight)
        notices = promises.tolerances(sight.error_bar, asked, dead, sight.doubted)
        notices += promises.entropies(beliefs, dead, sight.doubted)
        if self._schedule.duty:
            notices += promises.duty(self._overspent, self._guarded, elapsed_s)
        return tuple(beliefs), tuple(notices)


def unused_settings(schedule: Schedule, network: Network | None, channels: Sequence[Channel]) -> Iterator[str]:
    """What names no channel. That is no error, since a probe may yet be plugged in."""
    patterns = [("tolerances", pattern) for pattern, _ in schedule.tolerances]
    patterns += [("limit", pattern) for limit in schedule.limits for pattern in limit.channels]
    for setting, pattern in patterns:
        if not any(matches(pattern, channel) for channel in channels):
            yield f"{setting}: {unmatched(pattern, channels)}"
    names = [("battery", name) for name in sorted({each.battery.channel for each in channels if each.battery})]
    if network and schedule.hypothesis not in (None, BANDS):
        names += [("network", node.name) for node in network.observed]
    for setting, name in names:
        if index_named(name, channels) is None:
            yield f"{setting}: {unmatched(name, channels)}"
