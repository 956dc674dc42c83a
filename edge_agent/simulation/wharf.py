"""A wharf in an estuary: temperature and raw conductivity at two depths, with tide, flood and fouling."""

import numpy as np

from edge_agent.core.channel import Channel, Visit
from edge_agent.core.verdict import Flag
from edge_agent.simulation.scenario import DAY_S, HOUR_S, START_S, Episode, Scenario, healthy, lagged, quantised, wander

INTERVAL_S = 1800.0

_CHANNELS = [
    Channel(f"{quantity}_{depth}", unit, device=depth)
    for depth in ("top", "bottom")
    for quantity, unit in (("temp", "degC"), ("cond", "mS/cm"))
]
_FOULED = 1  # the top conductivity cell, which gets the light
_VISIT_EVERY_S = 14 * DAY_S


def wharf(rng: np.random.Generator, steps: int, interval_s: float = INTERVAL_S) -> Scenario:
    """The only fault is fouling, which a visit every two weeks cleans off."""
    time_s = interval_s * np.arange(steps)
    lunar, solar = (np.sin(2 * np.pi * (time_s / (hours * HOUR_S) + rng.random())) for hours in (12.42, 12))
    ebb = (1.3 - lunar - 0.3 * solar) / 2.6
    cloud = wander(rng, steps, DAY_S / interval_s)
    sun = np.maximum(np.sin(2 * np.pi * (time_s / DAY_S - 0.25)), 0) * np.exp(0.3 * cloud)
    weather_c = rng.uniform(8, 22) + lagged(1.2 * wander(rng, steps, 5 * DAY_S / interval_s), 8 * HOUR_S / interval_s)

    flood_start = int(steps * rng.uniform(0.2, 0.8))
    flood = Episode("river in flood", flood_start, min(steps, flood_start + 1 + int(DAY_S / interval_s)))
    rain = np.zeros(steps)
    rain[flood.start : flood.stop] = rng.uniform(1, 2.5)
    river = np.exp(0.25 * wander(rng, steps, 3 * DAY_S / interval_s)) + lagged(rain, 18 * HOUR_S / interval_s)

    columns, fresh_share = [], rng.uniform(0.02, 0.08)
    for exposure in (1.0, rng.uniform(0.4, 0.8)):
        eddies = wander(rng, (steps, 2), HOUR_S / interval_s)
        fresh = fresh_share * exposure * river * (0.3 + ebb**2) * np.exp(0.06 * eddies[:, 0])
        temp_c = weather_c + exposure * (0.6 * ebb + lagged(1.6 * sun, 4 * HOUR_S / interval_s) + 0.04 * eddies[:, 1])
        columns += [temp_c, 52 * (1 - fresh) * (1 + 0.02 * (temp_c - 25))]
    truth = np.column_stack(columns)
    readings = truth + rng.normal(0, 0.01, truth.shape)

    visit_s = np.arange(-rng.uniform(1, 4) * DAY_S, time_s[-1], _VISIT_EVERY_S)
    since_visit_s = time_s - visit_s[visit_s.searchsorted(time_s, side="right") - 1]
    loss = rng.uniform(0.015, 0.03) * np.maximum(np.minimum(since_visit_s, time_s + 4 * DAY_S) / DAY_S - 9, 0)
    readings[:, _FOULED] *= 1 - loss
    visits = [Visit(START_S + at_s, channel.name, "cleaned") for at_s in visit_s.tolist() for channel in _CHANNELS]
    history = healthy(_CHANNELS, interval_s, quantised(readings, 0.01), visits)
    history.labels[:, _FOULED] = Flag.GOOD + (loss > 0.01) + (loss > 0.03)
    bounds = np.flatnonzero(np.diff(np.r_[False, loss > 0, False])).reshape(-1, 2).tolist()
    fouling = tuple(Episode("fouling", start, stop, _FOULED) for start, stop in bounds if loss[stop - 1] > 0.03)
    return Scenario(history, truth, (flood,), fouling)
