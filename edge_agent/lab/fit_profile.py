"""What a bundle remembers of one site: its habits, its fit to a hindcast, and its outlier detectors."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from edge_agent.core import memory
from edge_agent.core.album import Album
from edge_agent.core.arrays import Floats
from edge_agent.core.bundle import Bundle
from edge_agent.core.habits import Habits, months_of
from edge_agent.core.history import History
from edge_agent.core.motion import Motion
from edge_agent.core.profile import Profile
from edge_agent.core.quantity import Quantities
from edge_agent.core.reference import Reference
from edge_agent.core.verdict import Flag
from edge_agent.lab import fit_outliers
from edge_agent.lab.replay import elapsed

_MAX_ROWS = 30_000
_YEAR_S = 360 * 86400
_MONTH_READINGS = 100


def with_profile(
    start: Bundle, clean: Sequence[History], contamination: float | None, rng: np.random.Generator
) -> Bundle:
    """`clean` holds only good readings. What `start` knows of the site is kept, and added to."""
    channels = clean[0].channels
    quantities = Quantities(start.quantities, channels)
    habits, reference = Habits(quantities, memory_s=inf), Reference(quantities, memory_s=inf)
    profile = Profile(habits, reference, Motion(quantities, habits), Album(quantities))
    memory.restore(profile, channels, start.profile)
    for stretch in clean[:: 1 + sum(map(len, clean)) // _MAX_ROWS]:
        habits.recent[:] = np.nan  # or the gap between stretches would count as a step
        for row, (values, elapsed_s) in enumerate(zip(stretch.values, elapsed(stretch), strict=True)):
            habits.introduce(values, elapsed_s)
            habits.record(values, elapsed_s)
            if stretch.references is not None:
                reference.accept(values, stretch.references[row], elapsed_s)
    values = np.concatenate([each.values for each in clean])
    _learn_climate(habits, np.concatenate([each.time_s for each in clean]), values)
    ensemble = start.ensemble
    if contamination is not None or not len(ensemble.members):
        ensemble = fit_outliers.fit(values, contamination or fit_outliers.DEFAULT_CONTAMINATION, rng)
    return replace(start, profile=profile.lasting(channels), ensemble=ensemble)


def good_only(history: History) -> History:
    return replace(history, values=np.where(history.labels == Flag.GOOD, history.values, np.nan))


def _learn_climate(habits: Habits, time_s: Floats, values: Floats) -> None:
    """Each month's middle and spread, given a year; by quantiles, since some faults will have been missed."""
    months = months_of(time_s)
    for channel, month in np.ndindex(habits.month_mean.shape if time_s[-1] - time_s[0] >= _YEAR_S else (0, 0)):
        readings = values[(months == month) & np.isfinite(values[:, channel]), channel]
        if len(readings) >= _MONTH_READINGS:
            low, habits.month_mean[channel, month], high = np.quantile(readings, (0.05, 0.5, 0.95))
            habits.month_sd[channel, month] = (high - low) / 3.29  # as for a normal distribution
