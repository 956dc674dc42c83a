"""A refrigerated container with nine DS18B20 probes: door openings, defrosts and a compressor failure."""

import numpy as np

from edge_agent.core.channel import Channel
from edge_agent.simulation.scenario import DAY_S, HOUR_S, Episode, Scenario, healthy, lagged, quantised, wander

INTERVAL_S = 300.0

_PALLET_RISE_C = 10.0
_PALLET_LAG_S = 6 * HOUR_S

# Per probe: degrees above the setpoint; its share of the supply air's swings; its share of outside air
# with the door open; and its lag in minutes.
_PROBES = {
    "supply_air": (-0.8, 1.0, 0.05, 2),
    "return_air": (1.0, 0.7, 0.15, 3),
    "front_low": (-0.4, 0.7, 0.06, 5),
    "front_high": (0.3, 0.55, 0.1, 5),
    "middle_low": (0.0, 0.5, 0.12, 6),
    "middle_high": (0.7, 0.4, 0.2, 6),
    "door_low": (0.9, 0.35, 0.3, 4),
    "door_high": (1.6, 0.3, 0.45, 4),
    "cargo": (0.4, 0.3, 0.08, 90),
}


def reefer(
    rng: np.random.Generator,
    steps: int,
    interval_s: float = INTERVAL_S,
    door_gap_h: float = 10,
    warm_pallet: bool = False,
) -> Scenario:
    """The compressor fails near the end and is not mended. Every sensor is healthy.

    With `warm_pallet`, the cargo starts to heat itself half way through, which no air probe feels.
    """
    above_c, supply_share, door_share, lag_min = np.array(list(_PROBES.values())).T
    time_s = interval_s * np.arange(steps)
    setpoint_c = rng.choice((-22, -18, -18, 2))
    outside_c = rng.uniform(15, 28) + 4 * np.sin(2 * np.pi * (time_s / DAY_S - 0.35))
    failure = Episode("compressor failure", int(steps * rng.uniform(0.85, 0.92)), steps)

    def recurring(kind: str, gap_s: tuple[float, float], length_s: tuple[float, float]) -> list[Episode]:
        episodes, start = [], int(rng.uniform(0.4, 1) * gap_s[0] / interval_s)
        while start < failure.start:
            episodes.append(Episode(kind, start, start + max(1, round(rng.uniform(*length_s) / interval_s))))
            start = episodes[-1].stop + int(rng.uniform(*gap_s) / interval_s)
        return episodes

    defrosts = recurring("defrost", (8 * HOUR_S, 9 * HOUR_S), (1200, 1800))
    doors = recurring("door open", (door_gap_h * HOUR_S, 3 * door_gap_h * HOUR_S), (300, 1200))
    heating, door_open = np.zeros(steps), np.zeros(steps)
    for signal, episodes in ((heating, defrosts), (door_open, doors)):
        for episode in episodes:
            signal[episode.start : episode.stop] = rng.uniform(0.6, 1)

    failed_s = np.maximum(time_s - time_s[failure.start], 0)
    phase = np.cumsum(interval_s / rng.uniform(2400, 5400) * np.exp(0.15 * wander(rng, steps, 30)))
    cycle_c = rng.uniform(0.3, 0.9) * (4 * np.abs(phase % 1 - 0.5) - 1) * (failed_s == 0)
    supply_c = cycle_c + 7 * lagged(heating, 600 / interval_s)
    # With no cooling the air first rises to meet the walls, then the whole load follows slowly.
    warmed = 0.08 * (1 - np.exp(-failed_s / 1800)) + 0.9 * (1 - np.exp(-failed_s / (60 * HOUR_S)))
    leak = warmed[:, None] * (0.85 + door_share) + np.outer(lagged(door_open, 400 / interval_s), door_share)
    air_c = (
        setpoint_c
        + above_c * (1 + 0.05 * (outside_c[:, None] - 20))
        + np.outer(supply_c, supply_share)
        + np.minimum(leak, 1) * (outside_c[:, None] - setpoint_c)
        + 0.08 * wander(rng, (steps, len(_PROBES)), 3 * HOUR_S / interval_s)
    )
    truth = lagged(air_c, 60 * lag_min / interval_s)
    pallets = [Episode("warming pallet", steps // 2, steps)] if warm_pallet else []
    for pallet in pallets:
        warming_s = np.maximum(time_s - time_s[pallet.start], 0)
        truth[:, list(_PROBES).index("cargo")] += _PALLET_RISE_C * (1 - np.exp(-warming_s / _PALLET_LAG_S))
    readings = quantised(truth + rng.normal(0, 0.04, len(_PROBES)) + rng.normal(0, 0.025, truth.shape), 0.0625)
    channels = [Channel(name, "degC") for name in _PROBES]
    return Scenario(healthy(channels, interval_s, readings), truth, (*defrosts, *doors, *pallets, failure))
