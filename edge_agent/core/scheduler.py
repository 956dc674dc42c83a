"""Whom to wake: the device with the greatest expected drop in entropy per unit of cost, again and again.

The entropy is that of each channel's value, binned into cells, and of its quality. Under a tolerance
it stops when every error bar is within it. Under a duty it stops when the credit is spent, or no
reading is worth the price.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.budget import Budget
from edge_agent.core.channel import Channel
from edge_agent.core.entropy import binary_entropy_bits, cell_entropy_bits
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Schedule

_CELL_IN_BARS = 16.0  # wide, so that entropy follows the error and not its logarithm
_CHANNELS_PER_PICK = 32  # on a large site, pick several devices between updates
_CHECKERS = 2


class Scheduler(Part):
    PER_CHANNEL = ("idle_s", "p_answer", "p_bad")

    def __init__(self, schedule: Schedule, channels: Sequence[Channel], quantities: Quantities, habits: Habits) -> None:
        self._schedule, self._habits, self._elapsed_s = schedule, habits, 1.0
        self._unit_mean = quantities.same_unit / quantities.same_unit.sum(axis=1, keepdims=True)
        devices: dict[str | int, int] = {}
        numbers = [devices.setdefault(channel.device or index, len(devices)) for index, channel in enumerate(channels)]
        self._device = np.array(numbers, np.intp)
        self._cost = np.zeros(len(devices))
        self._cost[self._device] = [channel.cost for channel in channels]
        self._channel_cost = (self._cost / np.maximum(np.bincount(self._device), 1))[self._device]
        self._relative_cost = np.maximum(self._cost * len(devices) / max(self._cost.sum(), 1e-9), 1e-9)
        self.budget = Budget(float(self._cost.max(initial=0)))
        self.idle_s: Floats = np.zeros(len(channels))  # since last asked
        self.p_answer: Floats = np.ones(len(channels))
        self.p_bad: Floats = np.zeros(len(channels))  # at the last reading

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_s = elapsed_s
        self.idle_s += elapsed_s
        if self._schedule.sleeps and self._schedule.duty:
            # The duty is a share of the readings that full rate would get, so a dead sensor earns nothing.
            self.budget.earn(self._schedule.duty * float(self._channel_cost @ self.p_answer))

    def due(self, pressing: Mask) -> Mask:
        """Who wakes whatever the entropy says: the free, the overdue, and the `pressing` if they answer."""
        cap_s = self._schedule.max_sleep_s or self._schedule.default_cap_steps * self._elapsed_s
        overdue = self.idle_s + 0.9 * self._elapsed_s > cap_s
        pressing = pressing & (self.p_answer > 0.7) & self.budget.solvent
        return self._whole_devices(overdue | (self._channel_cost == 0) | pressing)

    def checkers(self, suspects: Mask, asked: Mask) -> Mask:
        """The kin best placed to tell a suspicious reading from a real change."""
        chosen = np.zeros_like(asked)
        if self.budget.solvent and suspects.any():
            fitness = self._habits.kinship[suspects].max(axis=0) * self.p_answer * (1 - self.p_bad) * ~asked
            best = np.argsort(-fitness, kind="stable")[:_CHECKERS]
            chosen[best] = fitness[best] > 0
        return self._whole_devices(chosen)

    def choose(self, cov: Floats, bars_per_deviation: Floats, asked: Mask, required: Mask) -> Mask:
        """Whom to wake besides those `asked`. `cov` is the tracker's, given their answers."""
        step_variance, tolerance = self._habits.walk_rates * self._elapsed_s, self._schedule.tolerance
        usual_bar = tolerance or self._unit_mean @ np.sqrt(step_variance / (self._schedule.duty or 1))
        to_cells = (bars_per_deviation / (_CELL_IN_BARS * usual_bar)) ** 2
        # A gain lasts about as long as the uncertainty that it removes took to grow.
        lasting = np.minimum(cov.diagonal() / step_variance, self.idle_s / self._elapsed_s)
        usable, doubt_bits = self.p_answer * (1 - 0.9 * self.p_bad), binary_entropy_bits(self.p_bad) * self.p_answer
        cov, awake, picked = cov.copy(), asked | required, required & ~asked
        variance, least, price = cov.diagonal(), 1e-6 * step_variance, 0 if tolerance else self.budget.price

        while not awake.all():
            for index in (picked & (usable > 0.5)).nonzero()[0]:
                cov -= np.outer(cov[index], cov[index] / max(variance[index], least[index]))
            if tolerance:
                needy = ~awake & (self.p_answer > 0.2) & (variance * bars_per_deviation**2 > tolerance**2)
                spare = np.inf if needy.any() or (doubt_bits[~awake] > 0.5).any() else 0.0
            else:
                needy, spare = ~awake, float(self.budget.credit - (self._channel_cost * self.p_answer) @ awake)
            if spare <= 0:
                break
            # [sensor read, channel narrowed]
            after = variance[needy] - cov[:, needy] ** 2 / np.maximum(variance, least)[:, None]
            drop = cell_entropy_bits((variance * to_cells)[needy]) - cell_entropy_bits(after * to_cells[needy])
            gain = (drop.sum(axis=1) * lasting * usable + doubt_bits) * ~awake
            worth = np.bincount(self._device, gain) / self._relative_cost
            best = np.argsort(-worth, kind="stable")[: 1 + len(awake) // _CHANNELS_PER_PICK]
            best = best[(worth[best] > price) & (self._cost[best].cumsum() <= spare)]
            if not best.size:
                break
            picked = np.bincount(best, minlength=len(worth))[self._device] > 0
            awake |= picked
        return awake & ~asked

    def settle(self, asked: Mask, answered: Mask, p_bad: Floats) -> None:
        self.idle_s[asked] = 0
        self.p_answer += 0.15 * asked * (np.maximum(answered, 0.02) - self.p_answer)
        np.copyto(self.p_bad, p_bad, where=answered)
        if self._schedule.duty:
            self.budget.spend(float(self._channel_cost @ answered))

    def _whole_devices(self, channels: Mask) -> Mask:
        whole: Mask = (np.bincount(self._device, channels) > 0)[self._device]
        return whole
