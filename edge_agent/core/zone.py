"""The band that a limit's channels are in, as the hypothesis.

A zone is too high if any of its channels is, else too low if any is, else in range. The channels' errors are
taken as independent, which overstates the chance that one of several is out.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.fixed import ONE_Q30, costs_of
from edge_agent.core.fleet import Fleet
from edge_agent.core.hypothesis import Hypothesis, Sight
from edge_agent.core.imputer import BAR_PER_SPREAD
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Limit, Schedule
from edge_agent.core.selection import MAX_OPTIONS

_BANDS = ("too_low", "in_range", "too_high")


class Zone(Hypothesis):
    def __init__(
        self, limit: Limit, schedule: Schedule, channels: Sequence[Channel], quantities: Quantities, fleet: Fleet
    ) -> None:
        self._quantities = quantities
        self._low = -np.inf if limit.low is None else limit.low
        self._high = np.inf if limit.high is None else limit.high
        self._possible = np.array([limit.low is not None, True, limit.high is not None])
        states = tuple(band for band, possible in zip(_BANDS, self._possible, strict=True) if possible)
        super().__init__(limit.name, states, limit.members(channels), schedule, fleet)

    def prior(self, sight: Sight) -> Ints:
        return _costs(self._of_zone(self._of_channels(sight)))[:, None]

    def likelihoods(self, sight: Sight, candidates: Mask) -> dict[int, Ints]:
        p, members = self._of_channels(sight), self.members.nonzero()[0].tolist()
        least_sure = [row for row in np.argsort(p.max(axis=1), kind="stable") if candidates[members[row]]]
        return {members[row]: self._likelihood(p, row) for row in least_sure[:MAX_OPTIONS]}

    def _of_channels(self, sight: Sight) -> Floats:
        """[member, band]"""
        # The bar of an estimate leaves out the sensor's own accuracy.
        bar = np.hypot(sight.error_bar, self._quantities.accuracy(sight.estimate) * ~sight.sound)
        estimate, bar = sight.estimate[self.members], bar[self.members]
        doubted_reading = np.where(sight.doubted, sight.last, np.nan)[self.members]
        low, high = _beyond(estimate - self._low, bar), _beyond(self._high - estimate, bar)
        p = np.column_stack([low, np.maximum(1 - low - high, 0), high])
        p[np.isnan(estimate + bar)] = self._possible / self._possible.sum()
        # A flag never vouches for the cargo: a doubted reading beyond the limit is as likely right as wrong.
        for band, said in ((0, doubted_reading < self._low), (2, doubted_reading > self._high)):
            p[said] = (p[said] + np.eye(3)[band]) / 2
        return p

    def _of_zone(self, p: Floats) -> Floats:
        none_high, all_in = (1 - p[:, 2]).prod(), p[:, 1].prod()
        bands = np.array([none_high - all_in, all_in, 1 - none_high]) if len(p) else np.ones(3)
        possible = np.maximum(bands[self._possible], 0)
        shares: Floats = possible / possible.sum()
        return shares

    def _likelihood(self, p: Floats, row: int) -> Ints:
        """Of the band that one member would read, given the zone's."""
        others = np.delete(p, row, axis=0)
        zones = [self._of_zone(np.vstack([others, sure])) for sure in np.eye(3)[self._possible]]
        joint = p[row, self._possible, None] * zones + 1e-12
        return _costs(joint / joint.sum(axis=0))[:, :, None]


def _beyond(margin: Floats, bar: Floats) -> Floats:
    """The chance that an error uses up the margin. Laplace tails suit these errors better than a normal's."""
    tail = np.exp(-BAR_PER_SPREAD * np.abs(margin) / np.maximum(bar, 1e-12)) / 2
    return np.where(margin > 0, tail, 1 - tail)


def _costs(p: Floats) -> Ints:
    return costs_of(np.rint(p * ONE_Q30).astype(np.int64))
