"""The base of every estimate: a Kalman filter that moves the channels as `motion` says.

Its state is each channel's level, and its distance from two running means. A sleeping channel's variance
grows without bound. The noise swells and shrinks with the site's unrest: the size of its latest surprises.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.motion import KEPT, Lesson, Motion, by_pair

_UNREAD_SPREAD = 4.0  # a site may start well outside the levels of its history
_UNREST_READINGS = 3  # what the unrest so far weighs against a step's readings
_UNREST_RATE, _LATE_RATE, _USUAL_RATE = 0.35, 0.06, 0.01
_NOISE_POWER = 0.65
_LOG_UNREST = (-9.0, 14.0)
_JITTER = 1e-4  # a reading's own variance, over a step's
_ROUNDING = 1e-9  # of a variance is always left, or rounding could take it below zero
_GAP_STEPS = 4


class Forecast(NamedTuple):
    """The channels given some readings."""

    given: Mask
    state: Floats  # [part, channel]
    cov: Floats  # of the levels
    pull: Floats
    precision: Floats
    gain: Floats
    squares: float  # the sum of the readings' squared surprises, in deviations


class Unrest(NamedTuple):
    """Logarithms of the variance of the surprises, over what the filter expects."""

    now: float
    late: float
    usual: float
    steps: float


class Forecaster(Part):
    PER_CHANNEL = ("state", "anchored")
    PER_PAIR = ("state_cov",)
    SHARED = ("unrest_numbers",)

    def __init__(self, habits: Habits, motion: Motion) -> None:
        self._count = count = len(habits.each)
        self._motion, self._kept = motion, np.repeat(KEPT, count)[:, None]
        self._state, self._cov = np.zeros((3, count)), np.zeros((3 * count, 3 * count))
        self.state, self.state_cov = self._state.T, by_pair(self._cov)
        self.mean: Floats = self._state[0]  # these two are views: of the levels, before the step's readings
        self.cov: Floats = self._cov[:count, :count]
        self.mean[:], self.cov[:] = habits.level_mean, np.diag(_UNREAD_SPREAD * habits.level_sd**2)
        self.anchored: Mask = np.zeros(count, bool)  # has ever been read
        self.unrest_numbers: Floats = np.zeros(len(Unrest._fields))
        self.step_variance: Floats = np.ones(count)
        self._before, self._elapsed_s, self._noise_s = self._state.copy(), 1.0, 1.0
        self.restored()

    def restored(self) -> None:
        self.unrest = Unrest(*self.unrest_numbers.tolist())

    def advance(self, elapsed_s: float) -> None:
        motion, count = self._motion, self._count
        motion.follow_habits()
        self._before, self._elapsed_s = self._state.copy(), elapsed_s
        self._noise_s = elapsed_s * exp(_NOISE_POWER * (self.unrest.now - self.unrest.usual))
        drift = motion.drift if elapsed_s >= motion.pace_s else motion.drift * (elapsed_s / motion.pace_s)
        self._state[:] = self._moved(self._state.reshape(-1, 1), drift)[:, :, 0]
        half = self._moved(self._cov, drift).reshape(3 * count, 3 * count)
        noise = motion.noise_cov * self._noise_s
        whole = self._moved(half.T, drift).reshape(3, count, 3, count)
        np.add(whole, noise[:, None], out=self._cov.reshape(whole.shape))
        self.step_variance = noise.diagonal().copy()
        if self._cov.diagonal().min(initial=1) <= 0:  # rounding can do that, after readings of wildly different sizes
            self._cov[:] = np.diag(np.abs(self._cov.diagonal()) + np.tile(self.step_variance, 3))

    def anchor(self, which: Mask, values: Floats) -> None:
        """Start these channels afresh at their readings, with no effect on the others."""
        self._motion.follow_habits()
        self.state[which] = self.state_cov[which] = self.state_cov[:, which] = 0
        self.mean[which], self.anchored[which] = values[which], True
        self._before[:, which] = self._state[:, which]
        self.cov[which, which] = self.step_variance[which] = self._motion.noise_cov[which, which] * self._noise_s

    def forecast(self, given: Mask, values: Floats) -> Forecast:
        both = np.outer(given, given).astype(float)
        # The unread get a variance of their own and no links, so one inverse serves for any subset.
        precision = both * np.linalg.inv(
            both * self.cov + np.diag(self.step_variance * (_JITTER + ~given) + _ROUNDING * self.cov.diagonal())
        )
        surprise = np.where(given, values - self.mean, 0)
        pull, gain = precision @ surprise, self.cov @ precision
        state = self._state + (pull @ self._cov[: self._count]).reshape(3, -1)
        return Forecast(given, state, self.cov - gain @ self.cov, pull, precision, gain, float(pull @ surprise))

    def unrest_after(self, forecast: Forecast, readings: int) -> tuple[Unrest, float]:
        """Also the logarithm of the step's own variance, as far as so many `readings` show it."""
        now, late, usual, steps = self.unrest
        own = log((_UNREST_READINGS * exp(now) + max(forecast.squares, 0)) / (_UNREST_READINGS + readings))
        rate = _UNREST_RATE * (_UNREST_READINGS + readings) / (_UNREST_READINGS + 1) / sqrt(max(readings, 1))
        now = min(max(now + min(rate, 1) * (own - now), _LOG_UNREST[0]), _LOG_UNREST[1])
        usual += max(_USUAL_RATE, 1 / (steps + 2)) * (now - usual) * (readings > 0)
        return Unrest(now, late + _LATE_RATE * (now - late), usual, steps + 1), own

    def accept(self, forecast: Forecast, followed: Mask) -> None:
        """`followed` channels were given, and not for the first time."""
        usual = self.unrest.usual
        self.unrest, own = self.unrest_after(forecast, np.count_nonzero(followed))
        self.unrest_numbers[:] = self.unrest
        levels = self._cov[: self._count]
        cov = self._cov - levels.T @ (forecast.precision @ levels)
        cov += np.diag(_ROUNDING * self._cov.diagonal())
        np.add(cov, cov.T, out=self._cov)
        self._cov *= 0.5
        self._state[:] = forecast.state
        numbers = self._elapsed_s, self._noise_s, exp(usual - own), usual
        columns = followed, forecast.pull, self.mean - self._before[0], self._before[1], self._before[2]
        self._motion.record(Lesson(numbers, columns, forecast.precision, forecast.gain))
        if 0 < _GAP_STEPS * float(self._motion.pace_s) < self._elapsed_s:  # what changed over a gap is no momentum
            self._state[1:] = self._cov[self._count :] = self._cov[:, self._count :] = 0

    def _moved(self, rows: Floats, drift: Floats) -> Floats:
        """The transition matrix times `rows`, as [part, channel, column]. Every part gains the same drift."""
        moved: Floats = (self._kept * rows).reshape(3, self._count, rows.shape[1]) + drift @ rows[self._count :]
        return moved
