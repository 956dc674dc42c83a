"""What the imputer's CNN sees of each channel: a window of ratios, so that one network serves any site and unit."""

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.forecaster import Forecast, Forecaster, Unrest
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.motion import Motion

WINDOW_STEPS = 8
FEATURES = 21
INPUT_SCALE = 1 / 32
LAST_TRUSTED = 4  # a column of what is held

_SIGNED = 10  # the first so many features, which are compressed
_SIGNED_SCALES = np.array([3, 1, 1 / 3, 1, 1, 1, 1, 1, 1, 1])[:, None]
_UNREST_RATES = np.array([[0.6], [0.1]])


class Signs(Part):
    PER_CHANNEL = ("window", "held")

    def __init__(self, habits: Habits, motion: Motion, forecaster: Forecaster) -> None:
        count = len(habits.each)
        self._habits, self._motion, self._forecaster = habits, motion, forecaster
        self._others = 1 - np.eye(count)
        self.window: Ints = np.zeros((count, WINDOW_STEPS, FEATURES), np.int8)
        self.held: Floats = np.zeros((count, 6))  # as of the last trusted reading; `describe` names the columns

    def describe(
        self, forecast: Forecast, followed: Mask, unrest: Unrest, age_steps: Floats
    ) -> tuple[Ints, Floats, Floats]:
        """The next window, what to hold, and the forecast's deviations as the unrest makes them."""
        habits, forecaster, read = self._habits, self._forecaster, forecast.given
        factor, step_variance, mean = np.exp(unrest.now / 2), forecaster.step_variance, forecast.state[0]
        step_sd, variance = np.sqrt(step_variance), np.maximum(forecast.cov.diagonal(), 1e-9 * step_variance)
        sd, next_sd = np.sqrt(variance), np.sqrt(variance + step_variance)
        move, away = mean - forecaster.mean, mean - habits.level_mean
        contrast = habits.contrasts[0] @ away

        held = self.held.T.copy()
        surprise, slope, own_unrest, (value, contrast_then) = held[0], held[1], held[2:4], held[LAST_TRUSTED:]
        np.divide(move, np.sqrt(forecaster.cov.diagonal()), out=surprise, where=followed)
        np.divide(mean - value, step_sd * age_steps, out=slope, where=followed)
        log_size = np.log(np.abs(surprise) + 0.05 * np.exp(unrest.usual / 2)) + 0.5
        own_unrest += _UNREST_RATES * (log_size - own_unrest) * followed
        np.copyto(held[LAST_TRUSTED:], (mean, contrast), where=read)
        age_steps = age_steps * ~read + 1

        features = np.empty((FEATURES, len(mean)))
        drift = self._motion.drift @ forecast.state[1:].ravel()
        features[:7] = drift, *forecast.state[1:], mean - value, move, contrast, contrast - contrast_then
        features[:7] /= next_sd
        features[7:_SIGNED] = surprise, slope, away / habits.level_sd * factor
        features[:_SIGNED] = np.arcsinh(features[:_SIGNED] * (_SIGNED_SCALES / factor))
        features[10:12] = own_unrest - unrest.now / 2
        # Kin count by how closely they move with the channel, and how lately they were read.
        kin = (self._motion.noise_cov / np.sqrt(self._motion.noise_cov.diagonal())) ** 2
        kin = (kin / kin.diagonal()[:, None] / (age_steps + 1) + 1e-3) * self._others
        features[12:14] = features[[7, 10]] @ kin.T / (kin.sum(axis=1) + 1e-9)
        features[14:17] = np.log([age_steps / 2.7, next_sd / step_sd, sd / next_sd + 0.1])
        features[17] = read
        features[18:] = (np.array([unrest.usual, unrest.late, unrest.step]) - unrest.now) / 2
        newest = np.rint(features.T / INPUT_SCALE).clip(-127, 127).astype(np.int8)
        return np.concatenate([self.window[:, 1:], newest[:, None]], axis=1), held.T, sd * factor

    def accept(self, window: Ints, held: Floats) -> None:
        self.window, self.held = window, held
