"""Running the engine over arrays, for tests."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from edge_agent.core.channel import Channel
from edge_agent.core.engine import Engine
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import load_bundle
from edge_agent.lab.replay import replay
from edge_agent.simulation.scenario import healthy

BUNDLE = load_bundle(None)
COLUMNS = ("value", "estimate", "error_bar", "flag", "p_bad", "quality")


def site(values, interval_s=600, unit="degC", visits=()):
    channels = [Channel(f"s{index}", unit) for index in range(values.shape[1])]
    return healthy(channels, interval_s, np.array(values, float), visits)


def gather(steps):
    steps = list(steps)
    out = SimpleNamespace(**{name: np.array([getattr(step, name) for step in steps]) for name in COLUMNS})
    out.reasons = [step.reasons for step in steps]
    out.shifts = [step.shifts for step in steps]
    out.read, out.bad = out.flag < 8, np.isin(out.flag, (3, 4))
    return out


def run(history, **schedule):
    return gather(replay(Engine(BUNDLE, history.channels, Schedule(**schedule)), history))


def same(a, b, rows=slice(None)):
    return all(np.array_equal(getattr(a, name)[rows], getattr(b, name)[rows], equal_nan=True) for name in COLUMNS)


def held_error(values, duty):
    """Of polling in turns, and showing the last reading."""
    turns = (np.arange(len(values))[:, None] + np.arange(values.shape[1])) % round(1 / duty) == 0
    return np.nanmean(np.abs(pd.DataFrame(values).where(turns).ffill().to_numpy() - values))


def cold_room(steps, count, seed=0, swing=0.5, noise=0.04):
    """DS18B20 probes that ride one compressor cycle."""
    rng = np.random.default_rng(seed)
    cycle = swing * np.sin(np.arange(steps) / 7 + seed)[:, None]
    return np.round((-18 + rng.normal(0, 0.4, count) + cycle + rng.normal(0, noise, (steps, count))) * 16) / 16
