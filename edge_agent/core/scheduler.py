"""Whom to wake: the device with the greatest expected drop in entropy per unit of cost, again and again.

The entropy is that of each channel's value, binned into cells, and of its quality. Under a tolerance
it stops when every error bar is within it. Under a duty it earns credit at each step and spends it
where a reading beats a running price, so quiet hours pay for busy ones.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.entropy import binary_entropy_bits, cell_entropy_bits
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Schedule

_CELL_IN_BARS = 8.0  # wide, so that entropy follows the error and not its logarithm
_RESERVE_STEPS = 30  # of income, saved for busy times
_MAX_RESERVE_STEPS = 120
_MAX_DEBT_STEPS = 400
_PRICE_MEMORY_STEPS = 150
_CHANNELS_PER_PICK = 32  # on a large site, pick several devices between updates
_CHECKERS = 2


class Scheduler(Part):
    PER_CHANNEL = ("idle_s", "p_answer", "p_bad")
    SHARED = ("account",)

    def __init__(self, schedule: Schedule, channels: Sequence[Channel], quantities: Quantities, habits: Habits) -> None:
        self._schedule, self._habits = schedule, habits
        self._unit_mean = quantities.same_unit / quantities.same_unit.sum(axis=1, keepdims=True)
        devices: dict[str | int, int] = {}
        numbers = [devices.setdefault(channel.device or index, len(devices)) for index, channel in enumerate(channels)]
        self._device = np.array(numbers, np.intp)
        self._cost = np.zeros(len(devices))
        self._cost[self._device] = [channel.cost for channel in channels]
        self._channel_cost = (self._cost / np.maximum(np.bincount(self._device), 1))[self._device]
        self.idle_s: Floats = np.zeros(len(channels))  # since last asked
        self.p_answer: Floats = np.ones(len(channels))
        self.p_bad: Floats = np.zeros(len(channels))  # at the last reading
        self.account: Floats = np.zeros(4)  # credit, log price, steps, debt
        self._elapsed_s = self._income = self._credit = 0.0

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_s = elapsed_s
        self.idle_s += elapsed_s
        # The duty is a share of the readings that full rate would get, so a dead sensor earns nothing.
        self._income = (self._schedule.duty or 0) * float(self._channel_cost @ self.p_answer) + 1e-9
        # Warm-up and checks run up a debt. Paying it all at once would leave the site unwatched.
        debt = self.account[3]
        payment = min(debt, self._income, self._income / 4 + debt / _MAX_DEBT_STEPS)
        self.account[3] = min(debt - payment, _MAX_DEBT_STEPS * self._income)
        self._credit = min(self.account[0] + self._income - payment, _MAX_RESERVE_STEPS * self._income)

    def due(self, warming: Mask) -> Mask:
        """Who wakes whatever the entropy says: the new, the free, and those at the cap on sleep."""
        cap_s = self._schedule.max_sleep_s or self._schedule.default_cap_steps * self._elapsed_s
        overdue = self.idle_s + 0.9 * self._elapsed_s > cap_s
        return self._whole_devices(overdue | (self._channel_cost == 0) | (warming & (self.p_answer > 0.7)))

    def checkers(self, suspects: Mask, asked: Mask) -> Mask:
        """The kin best placed to tell a suspicious reading from a real change."""
        chosen = np.zeros_like(asked)
        affordable = self._schedule.duty is None or self.account[3] < _MAX_DEBT_STEPS / 2 * self._income
        if affordable and suspects.any():
            fitness = self._habits.kinship[suspects].max(axis=0) * self.p_answer * (1 - self.p_bad) * ~asked
            best = np.argsort(-fitness, kind="stable")[:_CHECKERS]
            chosen[best] = fitness[best] > 0
        return self._whole_devices(chosen)

    def choose(self, cov: Floats, bars_per_deviation: Floats, asked: Mask, required: Mask) -> Mask:
        """Whom to wake besides those `asked`. `cov` is the tracker's, given their answers."""
        step_variance = self._habits.walk_rates * self._elapsed_s
        tolerance = self._schedule.tolerance
        usual_bar = tolerance or self._unit_mean @ np.sqrt(step_variance / (self._schedule.duty or 1))
        cells_squared = (bars_per_deviation / (2 * _CELL_IN_BARS * usual_bar)) ** 2
        # A gain lasts about as long as the uncertainty that it removes took to grow.
        lasting = np.minimum(cov.diagonal() / step_variance, self.idle_s / self._elapsed_s)
        usable, doubt_bits = self.p_answer * (1 - 0.9 * self.p_bad), binary_entropy_bits(self.p_bad)
        cov, awake, picked = cov.copy(), asked | required, required & ~asked
        variance, least, price = cov.diagonal(), 1e-6 * step_variance, self._price()

        while not awake.all():
            for index in (picked & (usable > 0.5)).nonzero()[0]:
                cov -= np.outer(cov[index], cov[index] / max(variance[index], least[index]))
            if tolerance:
                needy = ~awake & (self.p_answer > 0.2) & (variance * bars_per_deviation**2 > tolerance**2)
                if not (needy.any() or (doubt_bits[~awake] > 0.5).any()):
                    break
            else:
                needy, spare = ~awake, self._spare(awake)
                if spare <= 0:
                    break
            # [sensor read, channel narrowed]
            after = variance[needy] - cov[:, needy] ** 2 / np.maximum(variance, least)[:, None]
            drop = cell_entropy_bits(variance[needy] * cells_squared[needy]) - cell_entropy_bits(
                after * cells_squared[needy]
            )
            gain = (drop.sum(axis=1) * lasting * usable + doubt_bits * self.p_answer) * ~awake
            worth = np.bincount(self._device, gain) / np.maximum(self._cost, 1e-9)
            best = np.argsort(-worth, kind="stable")[: 1 + len(awake) // _CHANNELS_PER_PICK]
            best = best[worth[best] > (0 if tolerance else price)]
            if not tolerance:
                best = best[self._cost[best].cumsum() <= spare]
            if not best.size:
                break
            picked = np.bincount(best, minlength=len(worth))[self._device] > 0
            awake |= picked
        return awake & ~asked

    def settle(self, asked: Mask, answered: Mask, p_bad: Floats) -> None:
        self.idle_s[asked] = 0
        self.p_answer += 0.15 * asked * (np.maximum(answered, 0.02) - self.p_answer)
        np.copyto(self.p_bad, p_bad, where=answered)
        credit = self._credit - self._channel_cost @ answered
        steps = self.account[2] + 1
        log_price = self.account[1] + self._shortfall(credit) / min(steps + 10, _PRICE_MEMORY_STEPS)
        self.account[:] = max(credit, 0), min(max(log_price, -12), 12), steps, self.account[3] - min(credit, 0)

    def _spare(self, awake: Mask) -> float:
        return self._credit - float((self._channel_cost * self.p_answer) @ awake)

    def _shortfall(self, credit: float) -> float:
        """How far the credit is below the reserve, from -3 to 1. A young site keeps little in reserve."""
        reserve = self._income * min(_RESERVE_STEPS, 4 + self.account[2] / 20) + self._cost.max(initial=0)
        return float(max(1 - max(credit, 0) / reserve, -3))

    def _price(self) -> float:
        return float(np.exp(self.account[1] + self._shortfall(self._credit))) / max(self._cost.mean(), 1e-9)

    def _whole_devices(self, channels: Mask) -> Mask:
        whole: Mask = (np.bincount(self._device, channels) > 0)[self._device]
        return whole
