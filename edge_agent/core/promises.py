"""Telling the user of a tolerance, an entropy or a duty that cannot be met."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.allowance import MOST_STRETCH
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.episodes import ChannelEpisodes, SiteEpisodes
from edge_agent.core.hypothesis import Hypothesis
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import Belief, Notice

_READINGS_TO_CLOSE = 3
_STEPS_TO_CLOSE = 12


class Promises:
    def __init__(self, schedule: Schedule, channels: Sequence[Channel], hypotheses: Sequence[Hypothesis]) -> None:
        self._schedule, self._hypotheses = schedule, hypotheses
        self._names, self._tolerance = [channel.name for channel in channels], schedule.tolerance_of(channels)
        self._of_channels = ChannelEpisodes(len(channels), _READINGS_TO_CLOSE)
        self._of_site = SiteEpisodes(len(hypotheses) if schedule.entropy else 1, _STEPS_TO_CLOSE)  # else the duty
        self.parts = (self._of_channels, self._of_site)

    def named(self, channels: Mask) -> tuple[str, ...]:
        return tuple(self._names[index] for index in channels.nonzero()[0])

    def tolerances(self, error_bar: Floats, asked: Mask, dead: Mask, doubted: Mask) -> list[Notice]:
        """Only a reading ends an episode: a sleeper's bar leaves out the accuracy that may have begun it."""
        if self._tolerance is None:
            return []
        notices = []
        for index in self._of_channels.turned(
            ~(error_bar <= self._tolerance * np.where(asked, 1, MOST_STRETCH)), asked
        ):
            name, own = self._names[index], np.arange(len(asked)) == index
            cause, channels = self._blame(own, dead, doubted) if self._of_channels.unmet[index] else (None, ())
            if cause == "inaccurate" and not asked[index]:  # the step ran out of time, or the history has it asleep
                cause = "asleep"
            notices.append(Notice("tolerance", name, float(self._tolerance[index]), cause, channels))
        return notices

    def entropies(self, beliefs: Sequence[Belief], dead: Mask, doubted: Mask) -> list[Notice]:
        if not (threshold := self._schedule.entropy):
            return []
        notices, missed = [], np.array([belief.entropy > threshold for belief in beliefs])
        for index in self._of_site.turned(missed, ~missed):
            hypothesis = self._hypotheses[index]
            cause, channels = self._blame(hypothesis.members, dead, doubted) if missed[index] else (None, ())
            notices.append(Notice("entropy", hypothesis.name, threshold, cause, channels))
        return notices

    def duty(self, overspent: bool, guarded: Mask, elapsed_s: float) -> list[Notice]:
        """`guarded` channels were woken for a limit."""
        duty, max_sleep_s = self._schedule.duty, self._schedule.max_sleep_s
        capped = bool(duty and max_sleep_s and duty * max(max_sleep_s, elapsed_s) < 0.999 * elapsed_s)
        missed = np.array([overspent or capped])
        if not (duty and self._of_site.turned(missed, ~missed)):
            return []
        cause, channels = ("near_limit", self.named(guarded)) if overspent else ("max_sleep" if capped else None, ())
        return [Notice("duty", None, duty, cause, channels)]

    def _blame(self, members: Mask, dead: Mask, doubted: Mask) -> tuple[str, tuple[str, ...]]:
        for cause, channels in (("dead", members & dead), ("doubted", members & doubted), ("inaccurate", members)):
            if channels.any():
                return cause, self.named(channels)
        return "no_channel", ()
