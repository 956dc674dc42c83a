"""What a bundle remembers of one site for its estimates: how the channels move, and snapshots of their levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_agent.core import memory
from edge_agent.core.arrays import Floats
from edge_agent.core.bundle import Bundle
from edge_agent.core.forecaster import Forecaster
from edge_agent.core.history import History
from edge_agent.core.imputer import STALE_STEPS
from edge_agent.core.profile import Profile
from edge_agent.core.quantity import Quantities
from edge_agent.lab.progress import Stage, Tick
from edge_agent.lab.replay import elapsed

_MAX_ROWS = 12_000
_SLEPT_SHARE, _SLEPT_PASSES = 0.2, 3  # with so much unread, each pass learns from the estimates of the one before


def with_motion(start: Bundle, clean: Sequence[History], stage: Stage) -> Bundle:
    """`clean` holds only good readings, and `start` has the site's habits. What it knows is added to."""
    channels = clean[0].channels
    quantities = Quantities(start.quantities, channels)
    profile = Profile.blank(quantities)
    memory.restore(profile, channels, start.profile)
    clean = clean[:: -1 - sum(map(len, clean)) // _MAX_ROWS][::-1]  # the latest is always among them
    passes = _SLEPT_PASSES if np.mean([np.isnan(each.values).mean() for each in clean]) > _SLEPT_SHARE else 1
    tick = stage("Learning how it moves", passes * sum(map(len, clean)))
    for _ in range(passes):
        levels = [_followed(quantities, profile, stretch, tick) for stretch in clean]
    profile.album.add(np.concatenate(levels))
    return replace(start, profile=profile.lasting(channels))


def _followed(quantities: Quantities, profile: Profile, stretch: History, tick: Tick) -> Floats:
    """Let the motion learn from a stretch. Returns its levels, with estimates for all but the long silent."""
    forecaster, levels = Forecaster(quantities, profile.habits, profile.motion), np.empty(stretch.values.shape)
    age_steps = np.full(len(stretch.channels), np.inf)
    for row, (values, elapsed_s) in enumerate(zip(stretch.values, elapsed(stretch), strict=True)):
        read = np.isfinite(values)
        forecaster.advance(elapsed_s)
        if (first := read & ~forecaster.anchored).any():
            forecaster.anchor(first, values)
        forecast, followed = forecaster.forecast(read, values), read & ~first
        forecaster.accept(forecast, followed, forecaster.unrest_after(forecast, followed))
        age_steps = np.where(read, 0, age_steps + 1)
        levels[row] = np.where(age_steps <= STALE_STEPS, forecaster.mean, np.nan)
        tick()
    return levels
