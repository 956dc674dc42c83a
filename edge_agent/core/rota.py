"""Who wakes whatever a reading is worth: the free, the overdue, those whose turn it is, and everyone in a burst.

Bursts are rare. They are there because sensors that only ever take turns show little of how they move together.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.fleet import Fleet
from edge_agent.core.habits import SETTLED_STEPS, Habits
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.schedule import Schedule

_NEVER_S = 1e16
_PACE_RATE, _PACE_GROWTH = 0.3, 3.0
_RETRY_SHARE = 0.5  # of the cap, for a device that has fallen silent, so that its return is not long missed
_ANSWERING = 0.7
_BURST_STEPS = 3
_BURST_SHARE = 0.025  # of the duty, at most
_DUTY_OF_A_TOLERANCE = 0.25


class Rota(Part):
    PER_CHANNEL = ("idle_s",)
    SHARED = ("pace_s", "since_burst_steps", "full_steps")

    def __init__(self, schedule: Schedule, quantities: Quantities, habits: Habits, fleet: Fleet) -> None:
        self._schedule, self._habits, self._fleet = schedule, habits, fleet
        self._units = [unit.nonzero()[0] for unit in np.unique(quantities.same_unit, axis=0)]
        self._burst_gap_steps = _BURST_STEPS / (_BURST_SHARE * (schedule.duty or _DUTY_OF_A_TOLERANCE))
        self.idle_s: Floats = np.full(len(habits.each), _NEVER_S)  # since last asked
        self.pace_s: Floats = np.zeros(())  # the usual interval, so that a gap does not stretch its own cap
        self.since_burst_steps = np.zeros(())  # whatever caused the last one
        self.full_steps = np.zeros(())  # in a row

    def advance(self, elapsed_s: float) -> None:
        self.idle_s += elapsed_s
        pace_s = float(self.pace_s) or elapsed_s
        self.pace_s[()] = pace_s * min(elapsed_s / pace_s, _PACE_GROWTH) ** _PACE_RATE

    def summon(self, which: Mask) -> None:
        """Wake these at the next step."""
        self.idle_s[which] = _NEVER_S

    def due(self, pressing: Mask, warming: Mask, useful: Mask, solvent: bool) -> Mask:
        """The `pressing` and the `warming` wake if they answer and the duty is `solvent`. The `useful` take turns."""
        fleet, pace_s = self._fleet, float(self.pace_s)
        cap_s = self._schedule.max_sleep_s or self._schedule.default_cap_steps * pace_s
        overdue = self.idle_s + 0.9 * pace_s > np.where(fleet.losses, cap_s * _RETRY_SHARE, cap_s)
        # Kin that reached the cap together would leave the site unwatched in between.
        for kin in self._units:
            if (watchers := kin[useful[kin]]).size > 1:
                idle_s = self.idle_s[watchers]
                overdue[watchers[idle_s.argmax()]] |= idle_s.min() * watchers.size > cap_s - 0.1 * pace_s
        # A site that is known already spreads its warm-up out, so that the readings serve the estimates too.
        warming = warming & ((self._habits.learnt_steps < SETTLED_STEPS) | (self.idle_s > 2.5 * pace_s))
        # A step that woke everyone anyway is the cheapest start for a burst, so one is waited for.
        bursting = float(self.since_burst_steps) >= self._burst_gap_steps * (1 if self.full_steps else 2)
        pressing = (pressing | warming | (bursting and len(fleet.cost) > 1)) & (fleet.p_answer > _ANSWERING) & solvent
        return fleet.whole(overdue | (fleet.channel_cost == 0) | pressing)

    def settle(self, asked: Mask, resting: Mask) -> None:
        self.idle_s[asked] = 0
        self.full_steps[()] = (self.full_steps + 1) * (asked | resting | (self._fleet.p_answer <= _ANSWERING)).all()
        self.since_burst_steps[()] = (self.since_burst_steps + 1) * (self.full_steps < _BURST_STEPS)
