"""Estimates for the channels that were not read, with error bars.

One CNN, shared by all channels, looks at a window of each channel's normalised changes, masks and ages.
It corrects the tracker's mean and scales its deviation, for this step and for the next. Since it only
scales, an error bar grows for as long as its sensor sleeps.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.cnn import Cnn
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.tracker import Outlook, Tracker

WINDOW_STEPS = 16
FEATURES = 13
OUTPUTS = 4  # shift and log spread, for this step and the next; both in the tracker's deviations
INPUT_SCALE = 1 / 32
OUTPUT_SCALE = 1 / 32
BAR_PER_SPREAD = 3.0  # a spread is a mean absolute error; this is the 95% point of a Laplace distribution

_STALE_STEPS = 32
_MISS_SHARE = 0.05
_MAX_LOG_WIDENING = 3.0


class Estimates(NamedTuple):
    value: Floats
    error_bar: Floats


class Imputer(Part):
    PER_CHANNEL = ("window", "held", "age_s", "forecast", "log_widening")

    def __init__(self, cnn: Cnn, habits: Habits, tracker: Tracker) -> None:
        count = len(tracker.mean)
        self._execute, self._habits, self._tracker = cnn.executor(), habits, tracker
        self.window: Ints = np.zeros((count, WINDOW_STEPS, FEATURES), np.int8)
        # From the last trusted reading: its value, the slope to it, the slope the tracker missed, the unrest.
        self.held: Floats = np.zeros((count, 4))
        self.age_s: Floats = np.zeros(count)
        self.forecast: Floats = np.zeros((count, 2))
        self.log_widening: Floats = np.zeros(count)

    def bars_per_deviation(self) -> Floats:
        """The error bar that each channel would get if left asleep, over the tracker's deviation."""
        ratio: Floats = BAR_PER_SPREAD * np.exp(self.forecast[:, 1] + self.log_widening)
        return ratio

    def observe(self, outlook: Outlook, elapsed_s: float, continuing: Mask) -> None:
        """Add a step to the window, before the tracker accepts it. `continuing` had a reading before."""
        habits, tracker, read = self._habits, self._tracker, outlook.given
        self.age_s += elapsed_s
        age_steps, step_sd = self.age_s / elapsed_s, np.sqrt(habits.walk_rates * elapsed_s)
        move, variance = outlook.mean - tracker.mean, outlook.cov.diagonal()
        followed = read & continuing
        surprise = move / np.sqrt(tracker.cov.diagonal()) * followed
        self._calibrate(surprise, followed & (age_steps > 1.5))

        value, slope, missed_slope, unrest = self.held.T
        reach = step_sd * age_steps
        np.copyto(slope, (outlook.mean - value) / reach, where=followed)
        np.copyto(missed_slope, (outlook.mean - outlook.unaided_mean) / reach, where=followed)
        np.copyto(unrest, 0.85 * unrest + 0.15 * np.arcsinh(np.abs(surprise)), where=followed)
        np.copyto(value, outlook.mean, where=read)
        self.age_s[read] = age_steps[read] = 0

        next_sd = np.sqrt(variance + step_sd**2)
        fresh_kin = habits.kinship / (1 + age_steps)
        kin_total = fresh_kin.sum(axis=1) + 0.05
        features = np.array(
            [
                read,
                2 * surprise,
                2 * move / step_sd * ~read,
                3 * slope,
                3 * missed_slope,
                4 * unrest,
                age_steps / 2,
                variance / step_sd**2,
                3 * ((fresh_kin * habits.correlation) @ slope) / kin_total,
                3 * (fresh_kin @ np.abs(slope)) / kin_total,
                (outlook.mean - value) / next_sd,
                (habits.level_mean - outlook.mean) / habits.level_sd,
                (habits.by_partners(outlook.mean)[0][0] - outlook.mean) / next_sd,
            ]
        )
        features[features != features] = 0
        self.window[:, :-1] = self.window[:, 1:]
        self.window[:, -1] = np.rint(np.arcsinh(features.T) / INPUT_SCALE).clip(-127, 127)

    def estimate(self, elapsed_s: float) -> Estimates:
        """Run the CNN, once the tracker has accepted the step. NaN for a channel never yet read."""
        tracker = self._tracker
        outputs = self._execute(self.window) * OUTPUT_SCALE
        self.forecast = outputs[:, 2:]
        deviation = np.where(tracker.known, np.sqrt(tracker.cov.diagonal()), np.nan)
        error_bar = BAR_PER_SPREAD * deviation * np.exp(outputs[:, 1] + self.log_widening)
        # The window says little of a sensor that has long been silent: for that one, levels count again.
        staleness = self.age_s / (_STALE_STEPS * elapsed_s)
        value = tracker.mean + outputs[:, 0] * deviation / (1 + staleness**4)
        if (stale := staleness > 1).any():
            level, variance = self._habits.by_others(tracker.mean, tracker.known & ~stale)
            value += stale * (level - value) * tracker.cov.diagonal() / (tracker.cov.diagonal() + variance)
        return Estimates(value, error_bar)

    def _calibrate(self, surprise: Floats, woken: Mask) -> None:
        """Widen the bars after a miss and narrow them after a hit, so that 95% are hits."""
        if woken.any():
            missed = np.abs(surprise - self.forecast[:, 0]) > self.bars_per_deviation()
            excess = (missed - _MISS_SHARE) * woken
            self.log_widening += 0.05 * excess + 0.1 * excess.sum() / len(excess)
            self.log_widening.clip(-1, _MAX_LOG_WIDENING, out=self.log_widening)
