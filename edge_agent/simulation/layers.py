"""A string of thermometers in water or air that lies in layers, until cooling or wind stirs them together."""

import numpy as np

from edge_agent.core.channel import Channel
from edge_agent.simulation.scenario import Scenario, healthy, lagged, log_uniform, quantised, wander

MOST_SENSORS = 16

_CELLS = 48
_SPIN_UP_STEPS = 300


def layers(rng: np.random.Generator, steps: int, interval_s: float) -> Scenario:
    """Sensors that agreed for weeks part, and others meet. Every one is healthy."""
    total, depth = steps + _SPIN_UP_STEPS, np.linspace(0, 1, _CELLS)
    days = np.arange(total) / log_uniform(rng, 24, 150)
    season = rng.normal(0, 0.4) + rng.normal(0, 0.6) * np.linspace(-1, 1, total) + 0.5 * wander(rng, total, 300)
    strength = log_uniform(rng, 0.003, 0.04)
    sun = strength * np.pi * np.maximum(np.sin(2 * np.pi * days), 0) * np.exp(0.4 * wander(rng, total, 40))
    loss = strength * np.maximum(1.1 - season, 0.1)
    wind = log_uniform(rng, 0.01, 0.3) * np.exp(1.2 * wander(rng, total, 30))
    soaked = np.exp(-depth / log_uniform(rng, 0.04, 0.25))
    soaked *= _CELLS / 2 / soaked.sum()

    column = rng.uniform(4, 12) + rng.uniform(0, 14) / (1 + np.exp((depth - rng.uniform(0.2, 0.7)) / 0.09))
    columns, cells, seeping = np.empty((total, _CELLS)), np.arange(1, _CELLS + 1), log_uniform(rng, 3e-4, 0.01)
    for step in range(total):
        column = column + sun[step] * soaked + seeping * np.diff(np.pad(column, 1, "edge"), 2)
        column[0] -= loss[step] * _CELLS / 2
        # The top is stirred as far down as the wind can lift what lies beneath.
        means = np.cumsum(column) / cells
        stirred = 1 + int(np.argmax(np.append((means[:-1] - column[1:]) * cells[:-1] / 8 > wind[step], True)))
        column[:stirred] = means[stirred - 1]
        columns[step] = column

    count = int(rng.integers(6, MOST_SENSORS + 1))
    places = np.linspace(0, rng.uniform(0.7, 1), count) ** rng.uniform(1, 1.8)
    waves = np.zeros((total, count))
    for mode in range(1, 4):
        kicks = np.sqrt(wind / wind.mean()) * wander(rng, total, log_uniform(rng, 1, 8))
        swing = kicks * np.cos(np.arange(total) * 2 * np.pi / log_uniform(rng, 5, 40))
        waves += np.outer(swing, np.sin(mode * np.pi * places)) / mode
    waves = log_uniform(rng, 0.002, 0.02) * (waves + 0.5 * wander(rng, waves.shape, 1))
    truth = np.array([np.interp(places + wave, depth, each) for wave, each in zip(waves, columns, strict=True)])
    truth = lagged(truth, rng.uniform(0, 1.5))[_SPIN_UP_STEPS:]
    noise = rng.normal(0, 0.03, count) + log_uniform(rng, 0.002, 0.03) * rng.standard_t(5, truth.shape)
    readings = quantised(truth + noise, rng.choice((0.001, 0.01, 0.01, 0.0625, 0.1)))
    return Scenario(healthy([Channel(f"layer_{i}", "degC") for i in range(count)], interval_s, readings), truth)
