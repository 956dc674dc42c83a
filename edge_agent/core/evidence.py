"""The tests that a reading faces, as numbers for the quality network to weigh.

Each test is a ratio to what this sensor usually does, so there are no thresholds to tune. A surprise
is discounted by the surprise of the sensor's kin: what they share is the site changing, not a fault.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.habits import Habits
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.tracker import Outlook, Tracker

TESTS = ("gradient", "residual", "partner", "season", "flatness", "roughness")
WARM_UP_READINGS = 8

_PEAK_MEMORY_S = 3 * 86400.0
_CALM_MEMORY_S = 86400.0
_WITNESS_READINGS = 4  # a sensor doubted for longer no longer vouches for its kin


class Findings(NamedTuple):
    tests: Floats  # [test, channel]; NaN where a test could not be made
    surprise: Floats  # against the prediction alone, in deviations; 0 with no reading
    change: Floats
    floor: Floats
    flatness: Floats
    roughness: Floats


class Evidence(Part):
    PER_CHANNEL = (
        *("readings", "doubted_readings", "last_value", "last_change", "age_s", "resolution"),
        *("typical", "calm", "peak", "p_repeat", "flatness", "roughness"),
    )

    def __init__(self, quantities: Quantities, habits: Habits, tracker: Tracker) -> None:
        count = len(quantities.low)
        self._quantities, self._habits, self._tracker = quantities, habits, tracker
        self.readings: Ints = np.zeros(count, np.int64)
        self.doubted_readings: Ints = np.zeros(count, np.int64)  # in a row
        self.last_value: Floats = np.full(count, np.nan)
        self.last_change: Floats = np.zeros(count)
        self.age_s: Floats = np.zeros(count)
        self.resolution: Floats = quantities.coarsest_resolution.copy()
        # Sizes of change, per root second: of the last few readings, of trusted ones, and the record.
        self.typical: Floats = np.zeros(count)
        self.calm: Floats = np.zeros(count)
        self.peak: Floats = np.zeros(count)
        self.p_repeat: Floats = np.full(count, 0.5)
        self.flatness: Floats = np.zeros(count)
        self.roughness: Floats = np.zeros(count)

    @property
    def warming(self) -> Mask:
        return self.readings < WARM_UP_READINGS

    def advance(self, elapsed_s: float) -> None:
        self.age_s += elapsed_s

    def forget_last(self, index: int) -> None:
        """After a service visit a jump is expected."""
        self.last_value[index] = np.nan
        self.doubted_readings[index] = self.last_change[index] = self.flatness[index] = self.roughness[index] = 0

    def examine(self, values: Floats, outlook: Outlook, month: int) -> Findings:
        """Test the step's readings so far, changing nothing. `outlook` is given the undoubted ones."""
        habits, tracker = self._habits, self._tracker
        change = values - self.last_value
        size, root_age = np.abs(change), np.sqrt(self.age_s)
        judged = (size >= 0) & ~self.warming
        # A change within the sensor's accuracy or resolution is never news.
        floor = np.maximum(self._quantities.accuracy(tracker.mean) / 4, self.resolution / 2)
        kin = habits.kinship * (judged & (self.doubted_readings < _WITNESS_READINGS))
        kin /= kin.sum(axis=1, keepdims=True) + 0.05

        rate = self.typical**2 / habits.walk_rates  # of late, over the tracker's own
        surprise = np.abs(values - tracker.mean) / np.sqrt(rate * tracker.cov.diagonal() + floor**2)
        unaided = np.abs(values - outlook.unaided_mean) / np.sqrt(rate * outlook.unaided_variance + floor**2)
        expected, variance = habits.by_partners(outlook.mean)
        variance += habits.slopes**2 * (rate * outlook.cov.diagonal())[habits.partners]
        usual_mean, usual_sd = habits.usual(month)

        flatness = np.where(size == 0, self.flatness - np.log(self.p_repeat), 0)
        reversal = np.minimum(size, np.abs(self.last_change)) * (change * self.last_change < 0)
        roughness = 0.75 * self.roughness + 0.25 * np.minimum(reversal / np.hypot(self.calm * root_age, floor), 12)

        # Against each partner and each prediction the reading gets the benefit of the doubt:
        # a faulty neighbour can spoil one of them, but hardly both.
        tests = np.array(
            [
                size / np.hypot(self.peak * root_age, floor),
                np.minimum(surprise, unaided),
                np.fmin.reduce(np.abs(values - expected) / np.sqrt(variance)),
                np.abs(values - usual_mean) / usual_sd,
                flatness,
                roughness,
            ]
        )
        tests[:, ~judged] = np.nan
        own = np.fmax(tests, 0)
        own[1] = surprise = np.where(judged, surprise, 0)
        shared = own @ kin.T
        # The two of a pair disagree equally, whichever is wrong, so one kin alone excuses nothing.
        shared[2] -= (own[2] * kin).max(axis=1, initial=0)
        tests /= np.maximum(shared * _KIN_WEIGHTS, 1)
        return Findings(tests, surprise, change, floor, flatness, roughness)

    def learn(self, values: Floats, findings: Findings, trusted: Mask) -> None:
        """Take in the step's readings. A doubted one may stretch a scale, but only a little at a time."""
        read, changed = values == values, findings.change == findings.change
        size, root_age = np.abs(findings.change), np.sqrt(self.age_s)
        speed, floor = size / root_age, findings.floor / root_age
        pace_s, first = self.age_s + PER_READING_S, 1 / np.maximum(self.readings, 1)
        sound = changed & trusted

        limited = np.minimum(speed, 4 * np.hypot(self.typical, floor))
        _move(self.typical, limited, np.maximum(first, 0.15), changed)
        _move(self.calm, limited, np.maximum(first, np.minimum(pace_s / _CALM_MEMORY_S, 0.03)), sound)
        _move(self.p_repeat, np.where(size == 0, 1, 0.01), 0.06, sound)
        record = np.minimum(speed, np.where(trusted, 3, 1.3) * np.hypot(self.peak, floor))
        faded = self.peak * (1 - np.minimum(pace_s / _PEAK_MEMORY_S, 0.02))
        np.copyto(self.peak, np.maximum(faded, record), where=changed)
        np.minimum(self.resolution, size, out=self.resolution, where=size > 1e-9)

        np.copyto(self.flatness, findings.flatness, where=changed)
        np.copyto(self.roughness, findings.roughness, where=changed)
        np.copyto(self.last_change, findings.change, where=changed)
        np.copyto(self.last_value, values, where=read)
        self.age_s[read] = 0
        self.readings += read
        self.doubted_readings += read
        self.doubted_readings[trusted] = 0


# One over the value at which the kin's own result starts to excuse a sensor, per test.
_KIN_WEIGHTS = np.array([[2.0], [0.7], [0.7], [0.5], [0.3], [1.0]])


def _move(average: Floats, towards: Floats, share: Floats | float, where: Mask) -> None:
    np.add(average, share * (towards - average), out=average, where=where)
