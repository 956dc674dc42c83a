"""The devices behind the channels: what each costs to wake, its battery, and how often its answer is lost."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.memory import Part
from edge_agent.core.patterns import index_named

_LEARNING_RATE = 0.15
_LEAST_P_ANSWER = 0.02  # so that the dead are still worth a try
_OUTAGE_LOSSES, _KEPT_THROUGH_OUTAGE = 3, 0.9
_LEAST_CHARGE = 0.05


class Fleet(Part):
    """`cost` and `price` have an element per device. All else has one per channel."""

    PER_CHANNEL = ("p_link", "p_link_before", "losses", "p_channel", "charge")

    def __init__(self, channels: Sequence[Channel]) -> None:
        numbers: dict[str | int, int] = {}
        self.device = np.array(
            [numbers.setdefault(channel.device or index, len(numbers)) for index, channel in enumerate(channels)],
            np.intp,
        )
        self._shared = len(numbers) < len(channels)
        self.cost: Floats = np.zeros(len(numbers))
        self.cost[self.device] = [channel.cost for channel in channels]
        self.channel_cost: Floats = (self.cost / np.maximum(np.bincount(self.device), 1))[self.device]
        self.p_link: Floats = np.ones(len(channels))  # that its device answers at all
        self.p_link_before: Floats = np.ones(len(channels))  # at its last answer
        self.losses: Floats = np.zeros(len(channels))  # in a row
        self.p_channel: Floats = np.ones(len(channels))  # that the device's answer has this channel in it
        self.charge: Floats = np.ones(len(channels))  # of its device's battery, from 0 to 1

        gauges = [
            (index, gauge, battery.empty, battery.full)
            for index, battery in enumerate(channel.battery for channel in channels)
            if battery and (gauge := index_named(battery.channel, channels)) is not None
        ]
        powered, gauge_of, self._empty, self._full = np.array(gauges, float).reshape(-1, 4).T
        self._powered, self.gauges = powered.astype(np.intp), gauge_of.astype(np.intp)
        self.restored()

    def restored(self) -> None:
        self.p_answer: Floats = self.p_link * self.p_channel
        self._reprice()

    @property
    def down(self) -> Mask:
        return self.losses >= _OUTAGE_LOSSES

    def whole(self, channels: Mask) -> Mask:
        """These channels, and all that share a device with one."""
        return (np.bincount(self.device, channels) > 0)[self.device] if self._shared else channels

    def settle(self, asked: Mask, answered: Mask, values: Floats) -> Mask:
        """Learn from a step. Returns the channels whose device answered, and so spent its cost."""
        heard = self.whole(answered)
        tried = self.whole(asked)
        self.p_link += _LEARNING_RATE * tried * (np.maximum(heard, _LEAST_P_ANSWER) - self.p_link)
        if (back := heard & self.down).any():  # an outage says little of the link after it
            self.p_link[back] = np.maximum(self.p_link, _KEPT_THROUGH_OUTAGE * self.p_link_before)[back]
        self.losses = (self.losses + tried) * ~heard
        np.copyto(self.p_link_before, self.p_link, where=heard)
        if self._shared:
            self.p_channel += (
                _LEARNING_RATE * (asked & heard) * (np.maximum(answered, _LEAST_P_ANSWER) - self.p_channel)
            )
        self.p_answer = self.p_link * self.p_channel
        if self.gauges.size:
            # Flagged readings count: a new battery is a jump, and a wrong charge only moves the work for a while.
            charge = ((values[self.gauges] - self._empty) / (self._full - self._empty)).clip(0, 1)
            self.charge[self._powered] = np.where(np.isnan(charge), self.charge[self._powered], charge)
            self._reprice()
        return heard

    def _reprice(self) -> None:
        """A device's price is its cost as the choice sees it, over the mean. A duty is still reckoned in costs."""
        price = self.cost.copy()
        # The best rate of reading goes about as one over the root of the price, so this makes it follow the charge.
        price[self.device] = self.cost[self.device] / np.maximum(self.charge, _LEAST_CHARGE) ** 2
        self.price: Floats = np.maximum(price * len(price) / max(price.sum(), 1e-9), 1e-9)
