"""The base of every estimate: a Kalman filter that moves the channels as `motion` says.

Its state is each channel's level and its two swings. A sleeping channel's variance grows without bound.
The noise swells and shrinks with the *unrest*: the size of the latest surprises of all the channels of a unit.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.drift import KEPT
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.motion import Lesson, Motion, by_pair
from edge_agent.core.quantity import Quantities

_UNREAD_SPREAD = 4.0  # a site may start well outside the levels of its history
_UNREST_READINGS = 3  # what the unrest so far weighs against a step's readings
_UNREST_RATE, _LATE_RATE, _USUAL_RATE = 0.35, 0.06, 0.01
_LOG_UNREST = (-9.0, 14.0)
_NOISE_POWER = 0.65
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
    squares: Floats  # each reading's part in the sum of squared surprises, in deviations


class Unrest(NamedTuple):
    """Logarithms of the variance of the surprises, over what the filter expects."""

    step: Floats
    now: Floats
    late: Floats
    usual: Floats


class Forecaster(Part):
    PER_CHANNEL = ("state", "anchored", "unrests", "steps")
    PER_PAIR = ("state_cov",)

    def __init__(self, quantities: Quantities, habits: Habits, motion: Motion) -> None:
        self._count = count = len(habits.each)
        self._same_unit, self._motion, self._kept = quantities.same_unit, motion, np.repeat(KEPT, count)[:, None]
        self._state, self._cov = np.zeros((3, count)), np.zeros((3 * count, 3 * count))
        self.unrests: Floats = np.zeros((len(Unrest._fields), count)).T
        self.anchored: Mask = np.zeros(count, bool)  # has ever been read
        self.steps: Floats = np.zeros(count)
        # All these are views.
        self.state, self.state_cov, self.unrest = self._state.T, by_pair(self._cov), Unrest(*self.unrests.T)
        self.mean: Floats = self._state[0]  # of the levels, before the step's readings
        self.cov: Floats = self._cov[:count, :count]
        self.mean[:], self.cov[:] = habits.level_mean, np.diag(_UNREAD_SPREAD * habits.level_sd**2)

    def advance(self, elapsed_s: float) -> None:
        motion, count = self._motion, self._count
        motion.follow_habits()
        self._swings, self._elapsed_s = self._state[1:].copy(), elapsed_s
        self._swell = elapsed_s**0.5 * np.exp(_NOISE_POWER / 2 * (self.unrest.now - self.unrest.usual))
        drift = motion.drift if elapsed_s >= motion.pace_s else motion.drift * (elapsed_s / motion.pace_s)
        self._state[:] = self._moved(self._state.reshape(-1, 1), drift)[:, :, 0]
        half = self._moved(self._cov, drift).reshape(3 * count, 3 * count)
        whole = self._moved(half.T, drift).reshape(3, count, 3, count)
        noise = motion.noise_cov * self._swell * self._swell[:, None]
        np.add(whole, noise[:, None], out=self._cov.reshape(whole.shape))
        self.step_variance: Floats = noise.diagonal().copy()
        if self._cov.diagonal().min(initial=1) <= 0:  # rounding can do that, after readings of wildly different sizes
            self._cov[:] = np.diag(np.abs(self._cov.diagonal()) + np.tile(self.step_variance, 3))

    def anchor(self, which: Mask, values: Floats) -> None:
        """Start these channels afresh at their readings, with no effect on the others."""
        self._motion.follow_habits()
        self.state[which] = self.state_cov[which] = self.state_cov[:, which] = 0
        self.mean[which], self.anchored[which] = values[which], True
        self.step_variance[which] = (self._motion.noise_cov.diagonal() * self._swell**2)[which]
        self.cov[which, which] = self.step_variance[which]

    def forecast(self, given: Mask, values: Floats) -> Forecast:
        both = (given & given[:, None]).astype(float)
        # The unread get a variance of their own and no links, so one inverse serves for any subset.
        own = self.step_variance * (_JITTER + ~given) + _ROUNDING * self.cov.diagonal()
        precision = both * np.linalg.inv(both * self.cov + np.diag(own))
        surprise = np.where(given, values - self.mean, 0)
        pull, gain = precision @ surprise, self.cov @ precision
        state = self._state + (pull @ self._cov[: self._count]).reshape(3, -1)
        return Forecast(given, state, self.cov - gain @ self.cov, pull, precision, gain, pull * surprise)

    def unrest_after(self, forecast: Forecast, followed: Mask) -> Unrest:
        """`followed` channels were given, and not for the first time."""
        _, now, late, usual = self.unrest
        readings, squares = self._same_unit @ followed, np.maximum(self._same_unit @ forecast.squares, 0)
        weight = _UNREST_READINGS + readings
        step = np.log((_UNREST_READINGS * np.exp(now) + squares) / weight)
        rate = np.minimum(_UNREST_RATE / (_UNREST_READINGS + 1) * weight / np.sqrt(np.maximum(readings, 1)), 1)
        now = np.minimum(np.maximum(now + rate * (step - now), _LOG_UNREST[0]), _LOG_UNREST[1])
        usual = usual + np.maximum(_USUAL_RATE, 1 / (self.steps + 2)) * (now - usual)
        return Unrest(step, now, late + _LATE_RATE * (now - late), usual)

    def accept(self, forecast: Forecast, followed: Mask, unrest: Unrest) -> None:
        columns = followed, self._swell, unrest.step, unrest.usual, forecast.pull, self._swings[0], self._swings[1]
        log_growth = self._motion.record(Lesson(self._elapsed_s, columns, forecast.precision, forecast.gain))
        levels = self._cov[: self._count]
        cov = self._cov - levels.T @ (forecast.precision @ levels)
        cov.ravel()[:: len(cov) + 1] += _ROUNDING * self._cov.diagonal()
        np.add(cov, cov.T, out=self._cov)
        self._cov *= 0.5
        self._state[:], self.unrests.T[:] = forecast.state, unrest
        self.steps += 1
        if log_growth is not None:
            self._cov *= np.exp(np.tile(log_growth + log_growth[:, None], (3, 3)) / 2)
            self.unrests -= log_growth[:, None]
        if 0 < _GAP_STEPS * float(self._motion.pace_s) < self._elapsed_s:  # what changed over a gap is no momentum
            self._state[1:] = self._cov[self._count :] = self._cov[:, self._count :] = 0

    def _moved(self, rows: Floats, drift: Floats) -> Floats:
        """The transition matrix times `rows`, as [part, channel, column]. Every part gains the same drift."""
        moved: Floats = (self._kept * rows).reshape(3, self._count, rows.shape[1]) + drift @ rows[self._count :]
        return moved
