"""Whom to wake: the device with the greatest expected drop in entropy per unit of cost, again and again.

The entropy is that of each channel's value, binned into cells, and of its quality. Under a tolerance
it stops when every error bar is within its `allowance`. Under a duty it stops when the credit is spent, or no
reading is worth the price.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.allowance import Allowance
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.budget import Budget
from edge_agent.core.channel import Channel
from edge_agent.core.entropy import CELL_BITS_PER_DEVIATION, binary_entropy_bits
from edge_agent.core.fleet import Fleet
from edge_agent.core.habits import Habits
from edge_agent.core.imputer import Prospect
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.rota import Rota
from edge_agent.core.scales import Scales
from edge_agent.core.schedule import Schedule

_CELL_IN_BARS = 16.0  # wide, so that entropy follows the error and not its logarithm
_USUAL_BITS, _USUAL_POWER = 0.34, -0.7  # what the last reading bought is worth, against the duty
_LASTING, _OWN_LASTING = 0.8, 0.65  # per step
_HASTE = 1.5  # on the price of all but a round's first pick, whose answer may make them needless
_CHANNELS_PER_PICK = 32  # on a large site, pick several devices between updates
_CHECKERS = 2
_MEMORY_STEPS = 1000
_LOST = 0.3  # the chance of a usable answer, below which a sensor's kin stand in for it


class Scheduler(Part):
    PER_CHANNEL = ("p_bad", "mean_bar")

    def __init__(
        self,
        schedule: Schedule,
        channels: Sequence[Channel],
        quantities: Quantities,
        habits: Habits,
        scales: Scales,
        fleet: Fleet,
    ) -> None:
        self._schedule, self._habits, self._fleet, self._elapsed_s = schedule, habits, fleet, 1.0
        self._unit_mean, self._tolerance = quantities.unit_mean, schedule.tolerance_of(channels)
        self._budget, self.rota = Budget(schedule.duty or 1, fleet.cost), Rota(schedule, quantities, habits, fleet)
        self._allowance = Allowance(np.ones(len(channels)) if self._tolerance is None else self._tolerance, scales)
        self.parts, self.income = (self, self._budget, self.rota, self._allowance), 0.0
        self.p_bad: Floats = np.zeros(len(channels))  # at the last reading
        self.mean_bar: Floats = np.zeros(len(channels))  # over weeks, counting none for a reading
        self._mixed = not quantities.same_unit.all()

    def advance(self, elapsed_s: float) -> None:
        fleet, schedule = self._fleet, self._schedule
        self._elapsed_s = elapsed_s
        if not schedule.sleeps:
            return
        if schedule.duty:
            # The duty is a share of the readings that full rate would get, so a dead device earns nothing.
            self.income = schedule.duty * float(fleet.channel_cost @ (fleet.p_link * ~fleet.down))
            self._budget.earn(self.income, elapsed_s)
        self._usable = fleet.p_answer * (1 - 0.9 * self.p_bad)
        self._doubt_bits = binary_entropy_bits(self.p_bad) * fleet.p_answer
        # The dead and the doubted are estimated from their kin, so the errors of those count for them too.
        lost = self._usable < _LOST
        self._care: Floats = ~lost + lost @ self._habits.kin_mean
        self._care[fleet.gauges] *= self._tolerance is not None  # a duty is not spent on watching the batteries

    def due(self, pressing: Mask, warming: Mask) -> Mask:
        return self.rota.due(pressing, warming, self._care > 0, self._budget.solvent)

    def checkers(self, suspects: Mask, asked: Mask) -> Mask:
        """The kin best placed to tell a suspicious reading from a real change."""
        chosen = np.zeros_like(asked)
        if self._budget.solvent and suspects.any():
            fitness = self._habits.kinship[suspects].max(axis=0) * self._usable * ~asked
            best = np.argsort(-fitness, kind="stable")[:_CHECKERS]
            chosen[best] = fitness[best] > 0
        return self._fleet.whole(chosen)

    def choose(self, prospect: Prospect, asked: Mask, required: Mask, hasty: bool = False) -> Mask:
        """Whom to wake besides those `asked`, whose answers the prospect holds. A `hasty` choice will be revised."""
        fleet, tolerance, duty = self._fleet, self._tolerance, self._schedule.duty
        bars, awake, picked = prospect.bars_per_deviation, asked | required, required & ~asked
        self._runner_up = 0.0 if tolerance is None else np.inf
        if tolerance is not None:
            usual_bar, price = tolerance, 0.0
            widest_sd = self._allowance.widest_bars() / np.sqrt(np.maximum(self._care, 1)) / bars
        elif duty:
            usual_bar = self._usual_bar(prospect.usual_sd * (self._elapsed_s / duty) ** 0.5)
            price, costs = self._budget.price * _USUAL_BITS * duty**_USUAL_POWER, fleet.channel_cost * fleet.p_link
        else:
            return picked
        bits = CELL_BITS_PER_DEVIATION / _CELL_IN_BARS * bars / usual_bar * self._care
        cov, least = prospect.cov.copy(), 1e-6 * prospect.step_variance
        fresh: list[int] = (picked & (self._usable > 0.5)).nonzero()[0].tolist()
        haste = _HASTE if hasty and fresh else 1

        while not awake.all():
            for index in fresh:
                cov -= cov[index, :, None] * (cov[index] / max(cov[index, index], least[index]))
            variance, needy = np.maximum(cov.diagonal(), least), ~awake
            if tolerance is None:
                spare = float(self._budget.credit) - float(costs @ awake)
            else:
                needy &= (self._care > 0) & (variance > widest_sd**2)
                spare = np.inf if needy.any() or (self._doubt_bits[~awake] > 0.5).any() else 0.0
            if spare <= 0:
                break
            gain = self._gain(cov, variance, bits * needy, prospect.step_variance) * ~awake
            worth = np.bincount(fleet.device, gain) / fleet.price
            best = (-worth).argsort(kind="stable")[: 1 + len(awake) // _CHANNELS_PER_PICK]
            if not (best := best[(worth[best] > price * haste) & (fleet.cost[best].cumsum() <= spare)]).size:
                self._runner_up = max(self._runner_up, float(worth.max() / bars.sum()) / max(price, 1e-300))
                break
            picked = np.bincount(best, minlength=len(worth))[fleet.device] > 0
            fresh, haste = (picked & (self._usable > 0.5)).nonzero()[0].tolist(), _HASTE if hasty else 1
            awake |= picked
        return awake & ~asked

    def tempted(self, prospect: Prospect) -> bool:
        """Whether these bars could make a device worth waking that the last choice passed over."""
        return self._runner_up * float(prospect.bars_per_deviation.sum()) > 1

    def _gain(self, cov: Floats, variance: Floats, bits: Floats, step_variance: Floats) -> Floats:
        """The entropy that reading each channel is expected to remove, over all the steps for which that lasts."""
        sd, idle_steps = np.sqrt(variance), self.rota.idle_s / self._elapsed_s
        drop = sd - np.sqrt(np.abs(variance - cov**2 / variance[:, None]))  # [channel read, channel narrowed]
        # A gain lasts about as long as the uncertainty that it removes took to grow.
        lasting = 1 + _LASTING * np.minimum(variance / step_variance, idle_steps)
        own_lasting = 1 + _OWN_LASTING * idle_steps
        gain: Floats = (drop @ (bits * lasting) + bits * sd * (own_lasting - lasting)) * self._usable + self._doubt_bits
        return gain

    def _usual_bar(self, expected: Floats) -> Floats:
        """The errors of each unit count against what they usually are, so that a restless unit starves no other."""
        expected = self._unit_mean @ expected
        if not self._mixed:
            return expected
        ratio = (self._unit_mean @ self.mean_bar / expected).clip(0.1, 30)
        usual: Floats = expected * ratio / np.exp(np.log(ratio).mean())
        return usual

    def settle(self, asked: Mask, resting: Mask, answered: Mask, p_bad: Floats, error_bar: Floats, cost: float) -> None:
        np.copyto(self.p_bad, p_bad, where=answered)
        self.rota.settle(asked, resting)
        if self._schedule.duty:
            self._budget.spend(cost)
            if self._mixed:
                bar = np.where(asked | (self._care == 0) | np.isnan(error_bar), 0, error_bar)
                self.mean_bar += (bar - self.mean_bar) / min(float(self._budget.steps) + 1, _MEMORY_STEPS)
        elif self._tolerance is not None:
            self._allowance.settle(asked, error_bar)
