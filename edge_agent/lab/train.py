"""Making a site's bundle: an earlier bundle, or the default one, adapted to the site's history.

Everything that the earlier bundle holds is the prior for what is learnt here, so new labels need only
the rows that they are on. docs/training.md lists what is learnt, and from what.
"""

from dataclasses import replace

import numpy as np

from edge_agent.core.bundle import Bundle
from edge_agent.core.channel import Channel
from edge_agent.core.errors import InputError
from edge_agent.core.history import History
from edge_agent.core.schedule import Schedule
from edge_agent.lab import fit_judge, fit_wear, labels, vetting
from edge_agent.lab.crowd import on_grid
from edge_agent.lab.fit_motion import with_motion
from edge_agent.lab.fit_profile import good_only, with_profile
from edge_agent.lab.progress import Stage
from edge_agent.lab.rehearsal import rehearsed
from edge_agent.lab.site_cnn import with_site_cnn

MIN_ROWS = 100

_LEAST_MOVEMENTS, _AMPLE_MOVEMENTS = 500, 10_000


def train(
    start: Bundle, history: History, schedule: Schedule, stage: Stage, contamination: float | None = None
) -> Bundle:
    """The same input always gives the same bundle. It serves any schedule, and the given one best."""
    if (rows := np.count_nonzero(np.isfinite(history.values).any(axis=1))) < MIN_ROWS:
        raise InputError(f"training needs at least {MIN_ROWS} rows with readings, and there are {rows}")
    start.check_units(history.channels)
    rng, plain = np.random.default_rng(0), schedule.plain()
    sleeping = plain if plain.sleeps else Schedule(duty=0.25)
    history = on_grid(history.with_channels(list(map(Channel.parse, start.profile.headings))))
    given = vetting.stretches(history)
    found = vetting.p_bad(start, given, stage("Looking for faults", vetting.steps(given)))
    stretches = list(map(vetting.vetted, given, found))
    clean = list(map(good_only, stretches))
    if (good := sum(np.count_nonzero(np.isfinite(each.values)) for each in clean)) < MIN_ROWS:
        raise InputError(f"training needs at least {MIN_ROWS} good readings, and found {good}: check the flag columns")

    # Fitted to a short or still history, the tests would take any movement for a fault.
    movements = sum(np.count_nonzero(np.abs(np.diff(each.values, axis=0)) > 0) for each in clean)
    share = min(movements / _AMPLE_MOVEMENTS + 0.05, 1)
    bundle = fit_wear.adapted(fit_judge.with_rates(start, history), history, rng, stage)
    if movements >= _LEAST_MOVEMENTS or history.labels.any():
        bundle = rehearsed(bundle, stretches, given, sleeping, contamination, share, rng, stage)
    bundle = with_profile(bundle, clean, contamination, rng)
    if labels.enough_faults(history):
        found = vetting.p_bad(bundle, given, stage("Matching the labels", vetting.steps(given)))
        bundle = replace(bundle, least_p_flagged=labels.best_least_p(given, found))
    return with_site_cnn(with_motion(bundle, clean, stage), clean, sleeping, rng, stage)
