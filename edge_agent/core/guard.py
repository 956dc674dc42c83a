"""Waking a sensor whose error bar reaches a limit, whatever the schedule.

A sensor may sleep while its whole bar lies on the side of the limit where it last read. So one that is far
beyond the limit sleeps as others do, and one whose estimate has been carried across is woken.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.hypothesis import Sight
from edge_agent.core.memory import Part
from edge_agent.core.schedule import Limit

_SHARE_OF_DUTY = 0.5  # the rest stays with the other sensors, or one at its limit would leave them unwatched
_SAVED_STEPS = 60


class Guard(Part):
    SHARED = ("drawn",)

    def __init__(self, limits: Sequence[Limit], channels: Sequence[Channel]) -> None:
        edges = [
            (index, edge, outward)
            for limit in limits
            for index in limit.members(channels).nonzero()[0]
            for edge, outward in ((limit.low, -1), (limit.high, 1))
            if edge is not None
        ]
        channel, self._edge, self._outward = np.array(edges, float).reshape(-1, 3).T
        self._channel = channel.astype(np.intp)
        self.members: Mask = np.bincount(self._channel, minlength=len(channels)) > 0
        self.drawn: Floats = np.zeros(())  # from the duty, beyond its share so far

    def reached(self, sight: Sight) -> Mask:
        channel = self._channel
        was_beyond = (sight.last[channel] - self._edge) * self._outward > 0
        margin = (self._edge - sight.estimate[channel]) * np.where(was_beyond, -self._outward, self._outward)
        reached = np.zeros_like(self.members)
        reached[channel[~(margin > sight.error_bar[channel])]] = True  # no estimate is no margin
        return reached

    def excess(self, cost: float, income: float) -> float:
        """Book a step's wakings against a duty that earns `income`. Returns the part that comes on top of it."""
        drawn, most = max(float(self.drawn) + cost - _SHARE_OF_DUTY * income, 0), _SAVED_STEPS * _SHARE_OF_DUTY * income
        self.drawn[()] = min(drawn, most)
        return min(max(drawn - most, 0), cost)
