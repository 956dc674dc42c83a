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
FEATURES = 14
OUTPUTS = 4  # shift and log spread, for this step and the next; both in the tracker's deviations
INPUT_SCALE = 1 / 32
OUTPUT_SCALE = 1 / 32

_BAR_PER_SPREAD = 3.0  # a spread is a mean absolute error; this is the 95% point of a Laplace distribution
_NORMAL_LOG_SPREAD = -0.43  # which makes the bar 1.96 deviations
_STALE_STEPS = 32
_MISS_SHARE = 0.05
_LOG_WIDENING = (-0.05, 3.0)  # woken sensors are no fair sample of sleeping ones, so hits narrow only a little


class Imputation(NamedTuple):
    """The step as it would end now. Only `window`, `held` and `surprise` are of use if every reading is trusted."""

    value: Floats  # NaN for a channel never yet read
    error_bar: Floats
    bars_per_deviation: Floats
    forecast: Floats
    window: Ints
    held: Floats
    surprise: Floats  # of each trusted reading, in the tracker's deviations


class Imputer(Part):
    PER_CHANNEL = ("window", "held", "age_s", "forecast", "log_widening")

    def __init__(self, cnn: Cnn, habits: Habits, tracker: Tracker, always: bool) -> None:
        """Unless `always`, the CNN rests at steps where there is nothing to estimate."""
        count = len(tracker.mean)
        self._execute, self._habits, self._tracker, self._always = cnn.executor(), habits, tracker, always
        self._elapsed_s = 1.0
        self.window: Ints = np.zeros((count, WINDOW_STEPS, FEATURES), np.int8)
        self.held: Floats = np.zeros((count, 5))  # as of the last trusted reading; `_next_window` names the columns
        self.age_s: Floats = np.zeros(count)
        self.forecast: Floats = np.zeros((count, 2))
        self.log_widening: Floats = np.zeros(count)

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_s = elapsed_s
        self.age_s += elapsed_s

    def expected_bars_per_deviation(self) -> Floats:
        """The error bar that each channel would get if left asleep, over the tracker's deviation."""
        return self._bars(self.forecast[:, 1])

    def impute(self, outlook: Outlook, continuing: Mask) -> Imputation:
        """Estimate from the trusted readings so far, changing nothing. `continuing` channels have one before."""
        window, held, surprise = self._next_window(outlook, outlook.given & continuing)
        needed = self._always or not outlook.given.all()
        outputs = self._execute(window) * OUTPUT_SCALE if needed else np.zeros((len(window), OUTPUTS))
        variance, known = outlook.cov.diagonal(), self._tracker.known
        # The window says little of a sensor that has long been silent: for that one, levels count again.
        staleness = self.age_s * ~outlook.given / (_STALE_STEPS * self._elapsed_s)
        fresh, deviation = 1 / (1 + staleness**4), np.where(known, np.sqrt(variance), np.nan)
        value = outlook.mean + fresh * outputs[:, 0] * deviation
        bars = self._bars(fresh * outputs[:, 1] + (1 - fresh) * _NORMAL_LOG_SPREAD)
        if (stale := staleness > 1).any():
            level, level_variance = self._habits.by_others(outlook.mean, known & ~stale)
            value[stale] += (level - value)[stale] * variance[stale] / (variance + level_variance)[stale]
        return Imputation(value, bars * deviation, bars, outputs[:, 2:], window, held, surprise)

    def accept(self, imputation: Imputation, trusted: Mask) -> None:
        # Widen the bars after a miss and narrow them after a hit, so that 95% are hits.
        if (woken := trusted & (self.age_s > 1.5 * self._elapsed_s)).any():
            missed = np.abs(imputation.surprise - self.forecast[:, 0]) > self.expected_bars_per_deviation()
            excess = (missed - _MISS_SHARE) * woken
            self.log_widening = (self.log_widening + 0.05 * excess + 0.1 * excess.mean()).clip(*_LOG_WIDENING)
        self.window, self.held, self.forecast = imputation.window, imputation.held, imputation.forecast
        self.age_s[trusted] = 0

    def _bars(self, log_spread: Floats) -> Floats:
        ratio: Floats = _BAR_PER_SPREAD * np.exp(log_spread + self.log_widening)
        return ratio

    def _next_window(self, outlook: Outlook, followed: Mask) -> tuple[Ints, Floats, Floats]:
        habits, tracker, read = self._habits, self._tracker, outlook.given
        age_steps, step_sd = self.age_s / self._elapsed_s, np.sqrt(habits.walk_rates * self._elapsed_s)
        move, variance = outlook.mean - tracker.mean, outlook.cov.diagonal()
        surprise = move / np.sqrt(tracker.cov.diagonal()) * followed

        held = self.held.copy()
        value, slope, unexplained, unrest, own_unrest = held.T
        np.copyto(slope, (outlook.mean - value) / (step_sd * age_steps), where=followed)
        np.divide(
            outlook.mean - outlook.unaided_mean, np.sqrt(outlook.unaided_variance), out=unexplained, where=followed
        )
        np.copyto(own_unrest, 0.85 * own_unrest + 0.15 * np.arcsinh(np.abs(unexplained)), where=followed)
        np.copyto(unrest, 0.85 * unrest + 0.15 * np.arcsinh(np.abs(surprise)), where=followed)
        np.copyto(value, outlook.mean, where=read)
        age_steps[read] = 0

        next_sd = np.sqrt(variance + step_sd**2)
        fresh_kin = habits.kinship / (1 + age_steps)
        kin_total = fresh_kin.sum(axis=1) + 0.05
        features = np.array(
            [
                read,
                2 * surprise,
                2 * move / step_sd * ~read,
                3 * slope,
                2 * unexplained,
                4 * own_unrest,
                4 * unrest,
                age_steps / 2,
                np.sinh(0.5 * np.log(variance / step_sd**2 + 0.003)),  # a logarithm, after the arcsinh below
                3 * ((fresh_kin * habits.correlation) @ slope) / kin_total,
                3 * (fresh_kin @ np.abs(slope)) / kin_total,
                (outlook.mean - value) / next_sd,
                (habits.level_mean - outlook.mean) / habits.level_sd,
                (habits.by_partners(outlook.mean)[0][0] - outlook.mean) / next_sd,
            ]
        )
        features[np.isnan(features)] = 0
        newest = np.rint(np.arcsinh(features.T) / INPUT_SCALE).clip(-127, 127).astype(np.int8)
        return np.concatenate([self.window[:, 1:], newest[:, None]], axis=1), held, surprise
