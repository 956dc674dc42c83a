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
from edge_agent.core.fleet import Fleet
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Schedule

_CELL_IN_BARS = 16.0  # wide, so that entropy follows the error and not its logarithm
_CHANNELS_PER_PICK = 32  # on a large site, pick several devices between updates
_CHECKERS = 2


class Scheduler(Part):
    PER_CHANNEL = ("idle_s", "p_bad")

    def __init__(
        self, schedule: Schedule, channels: Sequence[Channel], quantities: Quantities, habits: Habits, fleet: Fleet
    ) -> None:
        self._schedule, self._habits, self._fleet, self._elapsed_s = schedule, habits, fleet, 1.0
        self._unit_mean = quantities.same_unit / quantities.same_unit.sum(axis=1, keepdims=True)
        self._tolerance = schedule.tolerance_of(channels)
        self.budget, self.income = Budget(float(fleet.cost.max(initial=0))), 0.0
        self.idle_s: Floats = np.zeros(len(channels))  # since last asked
        self.p_bad: Floats = np.zeros(len(channels))  # at the last reading

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_s = elapsed_s
        self.idle_s += elapsed_s
        if self._schedule.sleeps and self._schedule.duty:
            # The duty is a share of the readings that full rate would get, so a dead device earns nothing.
            self.income = self._schedule.duty * float(self._fleet.channel_cost @ self._fleet.p_link)
            self.budget.earn(self.income)

    def due(self, pressing: Mask) -> Mask:
        """Who wakes whatever the entropy says: the free, the overdue, and the `pressing` if they answer."""
        cap_s = self._schedule.max_sleep_s or self._schedule.default_cap_steps * self._elapsed_s
        overdue = self.idle_s + 0.9 * self._elapsed_s > cap_s
        pressing = pressing & (self._fleet.p_answer > 0.7) & self.budget.solvent
        return self._fleet.whole(overdue | (self._fleet.channel_cost == 0) | pressing)

    def checkers(self, suspects: Mask, asked: Mask) -> Mask:
        """The kin best placed to tell a suspicious reading from a real change."""
        chosen = np.zeros_like(asked)
        if self.budget.solvent and suspects.any():
            fitness = self._habits.kinship[suspects].max(axis=0) * self._fleet.p_answer * (1 - self.p_bad) * ~asked
            best = np.argsort(-fitness, kind="stable")[:_CHECKERS]
            chosen[best] = fitness[best] > 0
        return self._fleet.whole(chosen)

    def choose(self, cov: Floats, bars_per_deviation: Floats, asked: Mask, required: Mask) -> Mask:
        """Whom to wake besides those `asked`. `cov` is the tracker's, given their answers."""
        fleet, tolerance, duty = self._fleet, self._tolerance, self._schedule.duty
        if tolerance is None and not duty:
            return required & ~asked
        step_variance = self._habits.walk_rates * self._elapsed_s
        usual_bar = self._unit_mean @ np.sqrt(step_variance / (duty or 1)) if tolerance is None else tolerance
        to_cells = (bars_per_deviation / (_CELL_IN_BARS * usual_bar)) ** 2
        # A gain lasts about as long as the uncertainty that it removes took to grow.
        lasting = np.minimum(cov.diagonal() / step_variance, self.idle_s / self._elapsed_s)
        usable, doubt_bits = fleet.p_answer * (1 - 0.9 * self.p_bad), binary_entropy_bits(self.p_bad) * fleet.p_answer
        cov, awake, picked = cov.copy(), asked | required, required & ~asked
        variance, least, price = cov.diagonal(), 1e-6 * step_variance, self.budget.price if duty else 0

        while not awake.all():
            for index in (picked & (usable > 0.5)).nonzero()[0]:
                cov -= np.outer(cov[index], cov[index] / max(variance[index], least[index]))
            if tolerance is not None:
                needy = ~awake & (fleet.p_answer > 0.2) & (variance * bars_per_deviation**2 > tolerance**2)
                spare = np.inf if needy.any() or (doubt_bits[~awake] > 0.5).any() else 0.0
            else:
                needy, spare = ~awake, float(self.budget.credit - (fleet.channel_cost * fleet.p_link) @ awake)
            if spare <= 0:
                break
            # [sensor read, channel narrowed]
            after = variance[needy] - cov[:, needy] ** 2 / np.maximum(variance, least)[:, None]
            drop = cell_entropy_bits((variance * to_cells)[needy]) - cell_entropy_bits(after * to_cells[needy])
            gain = (drop.sum(axis=1) * lasting * usable + doubt_bits) * ~awake
            worth = np.bincount(fleet.device, gain) / fleet.price
            best = np.argsort(-worth, kind="stable")[: 1 + len(awake) // _CHANNELS_PER_PICK]
            best = best[(worth[best] > price) & (fleet.cost[best].cumsum() <= spare)]
            if not best.size:
                break
            picked = np.bincount(best, minlength=len(worth))[fleet.device] > 0
            awake |= picked
        return awake & ~asked

    def settle(self, asked: Mask, answered: Mask, p_bad: Floats, cost: float) -> None:
        self.idle_s[asked] = 0
        np.copyto(self.p_bad, p_bad, where=answered)
        if self._schedule.duty:
            self.budget.spend(cost)
