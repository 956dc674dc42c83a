"""What is held against a doubted sensor, and the ways in which it is cleared.

A doubted reading teaches the engine nothing, so a wrong doubt would never end by itself, and the
estimate would stay where the site no longer is. A right one must not end by itself either, although
the sensor's prediction widens until any offset fits it.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.scales import Scales
from edge_agent.core.tracker import Tracker

_WITNESS_READINGS = 4  # a sensor doubted for longer no longer vouches for its kin
_FOLLOWER_READINGS = 16  # kin that change within this many readings of each other share a cause
_NOTABLE_DEVIATIONS = 12.0


class Jump(NamedTuple):
    """Of each reading from its prediction, or for a doubted sensor the one that began the doubt."""

    size: Floats  # signed; zero once the sensor has jumped back
    deviation: Floats


class Doubt(Part):
    PER_CHANNEL = ("readings", "jump", "jump_deviation", "ramp_per_s", "ramp_readings", "passed_jump", "passed_from")
    PER_PAIR = ("levels_then",)

    def __init__(self, quantities: Quantities, habits: Habits, tracker: Tracker, scales: Scales) -> None:
        count = len(quantities.low)
        self._quantities, self._habits, self._tracker, self._scales = quantities, habits, tracker, scales
        self.readings: Ints = np.zeros(count, np.int64)  # doubted in a row
        self.jump: Floats = np.zeros(count)
        self.jump_deviation: Floats = np.ones(count)
        self.ramp_per_s: Floats = np.zeros(count)  # the jump, if it was really a steady climb
        self.ramp_readings: Ints = np.zeros(count, np.int64)  # that have kept that pace since
        self.passed_jump: Floats = np.zeros(count)  # the last large one that came to be trusted
        self.passed_from: Floats = np.zeros(count)
        self.levels_then: Floats = np.zeros((count, count))  # everyone's, at each sensor's last trusted change

    @property
    def doubted(self) -> Mask:
        return self.readings > 0

    @property
    def witnesses(self) -> Mask:
        return self.readings < _WITNESS_READINGS

    def contradicted(self, believed: Mask) -> Mask:
        """Who has kin among the believed. For any other, a doubted reading is all there is to go by."""
        contradicted: Mask = self._habits.kinship @ believed > 0
        return contradicted

    def jump_with(self, change: Floats, residual: Floats, deviation: Floats) -> Jump:
        kept = self.jump * (np.abs(change + self.jump) > np.abs(self.jump) / 2)
        return Jump(np.where(self.doubted, kept, residual), np.where(self.doubted, self.jump_deviation, deviation))

    def cleared_by(self, values: Floats) -> Mask:
        """The sensors that these readings show to be right, whatever the tests would say."""
        change = values - self._scales.last_value
        # Undoing a jump that was let through is a repair.
        cleared: Mask = np.abs(change + self.passed_jump) < np.abs(self.passed_jump) / 4
        if (doubted := self.doubted).any():
            residual = np.abs(values - self._tracker.mean)
            followed = (residual > _NOTABLE_DEVIATIONS * self.jump_deviation) & (
                self._gap_to_kin(values) < residual / 4
            )
            climbing = self._keeps_pace(change) & (self.ramp_readings > 0) & ~self.contradicted(self._believed())
            cleared |= doubted & (followed | climbing) & (np.abs(self.jump) < self._quantities.largest_step)
        return cleared

    def clear(self, which: Mask) -> None:
        self.readings[which] = self.passed_jump[which] = 0

    def accept(self, values: Floats, jump: Jump, trusted: Mask) -> None:
        """After the tracker has accepted the step, and before the scales do."""
        change, doubted = values - self._scales.last_value, np.isfinite(values) & ~trusted
        # What comes back gradually, as after a door opening, was no fault.
        self.passed_jump *= ~(trusted & (np.abs(values - self.passed_from) < np.abs(self.passed_jump) / 4))
        large = np.abs(jump.size) > np.maximum(_NOTABLE_DEVIATIONS * jump.deviation, np.abs(self.passed_jump) / 2)
        if (passed := trusted & large & ~self._scales.warming).any():
            self.passed_jump[passed], self.passed_from[passed] = jump.size[passed], (values - jump.size)[passed]
        if doubted.any():
            onset = doubted & ~self.doubted
            np.copyto(self.ramp_readings, (self.ramp_readings + 1) * (self._keeps_pace(change) & ~onset), where=doubted)
            np.copyto(self.ramp_per_s, change / self._scales.age_s, where=onset)
            np.copyto(self.jump, jump.size, where=doubted)
            np.copyto(self.jump_deviation, jump.deviation, where=doubted)
            self.readings += doubted
        self.readings[trusted] = 0
        self.levels_then[trusted & (change != 0)] = self._tracker.mean

    def _believed(self) -> Mask:
        return self._tracker.known & ~self.doubted

    def _gap_to_kin(self, values: Floats) -> Floats:
        """How far each sensor's change since it was last trusted is from its kin's. Infinite with none."""
        latest = np.where(self.doubted, self._scales.last_value, self._tracker.mean)
        moves = np.nan_to_num(np.where(np.isfinite(values), values, latest) - self.levels_then)
        alike = ~self.doubted | (np.abs(self.readings - self.readings[:, None]) < _FOLLOWER_READINGS)
        kin = self._habits.kinship * (
            alike & (self._scales.readings > self.readings[:, None] / 4) & ~self._scales.warming
        )
        total = kin.sum(axis=1)
        gap: Floats = np.where(
            total > 0, np.abs(moves.diagonal() - (kin * moves).sum(axis=1) / (total + 1e-12)), np.inf
        )
        return gap

    def _keeps_pace(self, change: Floats) -> Mask:
        expected = self.ramp_per_s * self._scales.age_s
        keeps: Mask = (change * expected > 0.3 * expected**2) & (np.abs(change) < 4 * np.abs(expected))
        return keeps
