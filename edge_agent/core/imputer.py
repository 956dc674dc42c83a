"""Estimates for the channels that were not read, with error bars.

One CNN, shared by all channels, looks at a window of each channel's `signs`. It corrects the forecaster's mean
and scales its deviation, for this step and for the next. For a sensor that is failing or has long been silent, levels
count again (see `album`), and the bar grows without bound.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.cnn import Cnn
from edge_agent.core.forecaster import Forecast, Forecaster, Unrest
from edge_agent.core.habits import MEMORY_S
from edge_agent.core.memory import Part
from edge_agent.core.profile import Profile
from edge_agent.core.quantity import Quantities
from edge_agent.core.scales import Scales
from edge_agent.core.signs import LAST_TRUSTED, Signs

OUTPUTS = 4  # shift and log spread, for this step and the next; both in the forecaster's deviations
OUTPUT_SCALE = 1 / 32
STALE_STEPS = 48
P_BEYOND_BAR = 0.05
BAR_PER_SPREAD = 3.0  # a spread is a mean absolute error; this is the 95% point of a Laplace distribution

_NORMAL_LOG_SPREAD = -0.43  # which makes the bar 1.96 deviations
_SPREAD_PER_DEVIATION = 0.8  # of a normal distribution
_NEVER_READ = 1000.0  # times as stale
_FAILING_STEPS = 3
_NEWS_WEIGHT = 10  # the album's own bar is huge far from its snapshots, but it is then the better guess
_UNWATCHED_S = 3600.0  # in which a sensor may stray by its accuracy
_LIKELY_STEP = 0.6  # of a sensor's resolution, as a bar
_LOG_WIDENING = (-0.05, 3.0)  # woken sensors are no fair sample of sleeping ones, so hits narrow only a little
_EXPECTATION_READINGS = 2  # what the expected spread weighs against the surprises of a step's first readings


class Prospect(NamedTuple):
    """The channels if no more were read, for the scheduler."""

    cov: Floats
    bars_per_deviation: Floats
    step_variance: Floats
    usual_sd: Floats  # per root second


class Imputation(NamedTuple):
    """The step as it would end now."""

    value: Floats  # NaN for a channel never yet read
    error_bar: Floats
    bars_per_deviation: Floats
    outputs: Floats
    forecast: Forecast
    followed: Mask
    failing: Mask
    unrest: Unrest
    deviation: Floats  # the unit of the CNN's outputs
    window: Ints
    held: Floats


class Imputer(Part):
    PER_CHANNEL = ("age_s", "failing", "ahead", "log_widening")

    def __init__(self, cnn: Cnn, quantities: Quantities, profile: Profile, scales: Scales, always: bool) -> None:
        """Unless `always`, the CNN rests at steps where there is nothing to estimate."""
        habits, _, motion, album = profile
        count = len(habits.each)
        self._execute, self._always, self._elapsed_s = cnn.executor(), always, 1.0
        self._latest: Forecast | None = None
        self._habits, self._motion, self._album = habits, motion, album
        self._quantities, self._scales = quantities, scales
        self.forecaster = Forecaster(quantities, habits, motion)
        self._signs = Signs(habits, motion, self.forecaster)
        self.parts = (motion, album, self.forecaster, self._signs, self)
        self.age_s: Floats = np.zeros(count)
        self.failing: Mask = np.zeros(count, bool)  # when last asked, it gave no trusted reading
        self.ahead: Floats = np.zeros((count, 2))  # the last step's outputs for this one
        self.log_widening: Floats = np.zeros(count)

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_s, self._latest = elapsed_s, None
        self.age_s += elapsed_s
        forecaster, unrest = self.forecaster, np.exp(self.forecaster.unrest.now / 2)
        self._expected_bars = self._bars(self.ahead[:, 1]) * unrest
        # What `ahead` corrects, and its unit.
        self.unread_mean = forecaster.mean.copy()
        self.unread_deviation = np.where(forecaster.anchored, unrest * np.sqrt(forecaster.cov.diagonal()), np.nan)

    def anchor(self, which: Mask, values: Floats) -> None:
        self.forecaster.anchor(which, values)
        self._latest = None

    def expected(self) -> tuple[Floats, Floats]:
        """The estimates and their bars before any reading of this step, as the last step's outputs have them."""
        deviation = self.unread_deviation
        return self.unread_mean + self.ahead[:, 0] * deviation, self._bars(self.ahead[:, 1]) * deviation

    def prospect(self) -> Prospect:
        """Before any reading of this step."""
        return self._prospect(self.forecaster.cov, self._expected_bars)

    def glance(self, given: Mask, values: Floats) -> Prospect:
        """After some readings, without the CNN. If they surprised, so will the others."""
        forecast, count = self._forecast(given, values), np.count_nonzero(given)
        expected = float(self._expected_bars @ given) / BAR_PER_SPREAD
        ratio = _SPREAD_PER_DEVIATION * sqrt(max(float(forecast.squares.sum()), 0) * count) / expected if count else 1
        boost = (_EXPECTATION_READINGS + count * ratio) / (_EXPECTATION_READINGS + count)
        return self._prospect(forecast.cov, self._expected_bars * boost)

    def prospect_after(self, imputation: Imputation) -> Prospect:
        return self._prospect(imputation.forecast.cov, imputation.bars_per_deviation)

    def impute(self, asked: Mask, trusted: Mask, values: Floats, continuing: Mask) -> Imputation:
        """Estimate from the trusted readings so far, changing nothing. `continuing` channels have one before."""
        forecast, followed = self._forecast(trusted, values), trusted & continuing
        age_steps, failing = self.age_s / self._elapsed_s, (self.failing | asked) & ~trusted
        unrest = self.forecaster.unrest_after(forecast, followed)
        window, held, deviation = self._signs.describe(forecast, followed, unrest, age_steps)
        known = forecast, followed, failing, unrest, deviation, window, held
        if trusted.all() and not self._always:
            return Imputation(values, deviation, self._expected_bars, np.zeros((len(held), OUTPUTS)), *known)
        outputs, anchored = self._execute(window) * OUTPUT_SCALE, self.forecaster.anchored
        staleness = np.where(anchored, age_steps * ~trusted / STALE_STEPS, _NEVER_READ)
        fresh = 1 / (1 + staleness**4)  # the window says little of a sensor that has long been silent
        value = forecast.state[0] + fresh * outputs[:, 0] * deviation
        error_bar = self._bars(fresh * outputs[:, 1] + (1 - fresh) * _NORMAL_LOG_SPREAD) * deviation
        # The median of what a coarse sensor would read lies on its grid, and a bar must reach a likely step of that.
        last, resolution = held[:, LAST_TRUSTED], self._scales.resolution
        value = np.where(staleness < 1, last + np.rint((value - last) / resolution) * resolution, value)
        np.copyto(error_bar, resolution, where=(error_bar < resolution) & (error_bar > _LIKELY_STEP * resolution))
        if (silent := self._silent(age_steps * ~trusted, failing)).any():
            self._recall(silent, staleness, unrest, value, error_bar)
        return Imputation(
            value, error_bar, np.fmax(error_bar * np.exp(unrest.now / 2) / deviation, 1e-9), outputs, *known
        )

    def accept(self, imputation: Imputation) -> None:
        forecaster, trusted = self.forecaster, imputation.forecast.given
        # Widen the bars after a miss and narrow them after a hit, so that 95% are hits.
        if (woken := imputation.followed & (self.age_s > 1.5 * self._elapsed_s)).any():
            estimate, error_bar = self.expected()
            excess = ((np.abs(imputation.forecast.state[0] - estimate) > error_bar) - P_BEYOND_BAR) * woken
            self.log_widening = (self.log_widening + 0.05 * excess + 0.1 * excess.mean()).clip(*_LOG_WIDENING)
        self._signs.accept(imputation.window, imputation.held)
        forecaster.accept(imputation.forecast, imputation.followed, imputation.unrest)
        self.ahead, self.failing = imputation.outputs[:, 2:], imputation.failing
        self.age_s[trusted] = 0
        silent = np.isfinite(imputation.value) & self._silent(self.age_s / self._elapsed_s, self.failing)
        self._album.record(imputation.value, silent, self._elapsed_s)

    def _silent(self, age_steps: Floats, failing: Mask) -> Mask:
        silent: Mask = ~self.forecaster.anchored | (age_steps > np.where(failing, _FAILING_STEPS, STALE_STEPS))
        return silent

    def _recall(self, silent: Mask, staleness: Floats, unrest: Unrest, value: Floats, error_bar: Floats) -> None:
        """Blend the album's estimates into those of the silent, in place."""
        level, usual_sd, sd, telling = self._album.recall(value, ~silent)
        # However calm the site is or has been, it may since have changed. And it has, if the live sensors say so.
        unwatched = self._quantities.accuracy(value) * np.sqrt(self.age_s / _UNWATCHED_S)
        news = np.maximum(np.abs(level - value) - 3 * usual_sd, 0)
        bar = np.maximum(error_bar * np.exp(np.maximum(unrest.usual - unrest.now, 0) / 2), np.maximum(unwatched, news))
        # What held between the sensors is less sure the longer it has gone unchecked.
        level_bar = 1.96 * sd * np.sqrt(1 + self.age_s / MEMORY_S)
        doubt = np.maximum(np.where(telling, bar * staleness, 0), _NEWS_WEIGHT * news)
        value += silent * (level - value) * doubt**2 / (doubt**2 + level_bar**2)
        np.copyto(error_bar, np.where(telling, np.minimum(bar, level_bar), bar), where=silent)
        unknown = self._habits.learnt_steps == 0
        value[unknown] = error_bar[unknown] = np.nan

    def _forecast(self, given: Mask, values: Floats) -> Forecast:
        """A channel answers once in a step, so the same channels give the same forecast."""
        if self._latest is None or (self._latest.given != given).any():
            self._latest = self.forecaster.forecast(given, values)
        return self._latest

    def _prospect(self, cov: Floats, bars_per_deviation: Floats) -> Prospect:
        return Prospect(cov, bars_per_deviation, self.forecaster.step_variance, self._motion.usual_sd)

    def _bars(self, log_spread: Floats) -> Floats:
        ratio: Floats = BAR_PER_SPREAD * np.exp(log_spread + self.log_widening)
        return ratio
