"""What sleeping costs, and what the CNN and its quantisation add: on simulated sites, or on the tables named.

usage: sleep.py [TABLE...]

A site's first half is trained on, and its second is replayed. Errors are over those of polling in turns at the
same duty and showing the last reading, as geometric means over the sites and two duties.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from edge_agent.core.engine import Engine
from edge_agent.core.imputer import OUTPUT_SCALE, OUTPUTS
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import load_bundle
from edge_agent.lab import fit_imputer
from edge_agent.lab.fit_perceptron import Effort
from edge_agent.lab.record import record
from edge_agent.lab.replay import replay
from edge_agent.lab.tables import read_history
from edge_agent.lab.train import train
from edge_agent.simulation.layers import layers
from edge_agent.simulation.reefer import reefer

DUTIES = (0.25, 0.125)
SEEDS = range(1000, 1002)
STEPS = 3000


def quiet(*_):
    return lambda: None


def with_outputs(bundle, function):
    """The bundle with `function` of the windows in place of its CNN."""
    return replace(bundle, cnn=SimpleNamespace(executor=lambda: lambda windows: function(windows) / OUTPUT_SCALE))


def bundles(past):
    default, rng = load_bundle(None), np.random.default_rng(0)
    trained = train(default, past, Schedule(), quiet)
    # A little more training moves the weights off the int8 grid, so that rounding them has its true cost.
    examples = fit_imputer.collect(trained, past, Schedule(duty=0.2), quiet())
    weights = fit_imputer.in_floats(trained.cnn, examples, Effort(100, 0.001, 4e-3), rng, quiet())
    return {
        "default": default,
        "default, no CNN": with_outputs(default, lambda windows: np.zeros((len(windows), OUTPUTS))),
        "trained": trained,
        "trained, no CNN": with_outputs(trained, lambda windows: np.zeros((len(windows), OUTPUTS))),
        "CNN in floats": with_outputs(trained, lambda windows: fit_imputer.activations(weights, windows)[-1][:, 0]),
        "the same in int8": replace(trained, cnn=fit_imputer.quantise(weights, examples.windows, rng)),
    }


def scores(site):
    kind, history = site
    past, future = history.stretch(0, len(history) // 2), history.stretch(len(history) // 2, len(history))
    truth, rows = future.values, []
    for name, bundle in bundles(replace(past, labels=0 * past.labels)).items():
        for duty in DUTIES:
            out = record(replay(Engine(bundle, future.channels, Schedule(duty=duty)), future), truth.shape)
            turns = (np.arange(len(truth))[:, None] + np.arange(truth.shape[1])) % round(1 / duty) == 0
            held = np.nanmean(np.abs(pd.DataFrame(truth).where(turns).ffill().to_numpy() - truth))
            error, asleep = np.abs(out.estimate - truth), (out.flag == 8) & np.isfinite(truth)
            rows.append((kind, name, np.log(np.nanmean(error) / held), (error <= out.error_bar)[asleep].mean()))
    return rows


if __name__ == "__main__":
    sites = [(name, read_history([Path(name)], None)) for name in sys.argv[1:]] or [
        (make.__name__, make(np.random.default_rng(seed), STEPS, 300).history)
        for make in (reefer, layers)
        for seed in SEEDS
    ]
    results = []
    with ProcessPoolExecutor() as pool:
        for done, rows in enumerate(pool.map(scores, sites), 1):
            results += rows
            print(f"{done} of {len(sites)} sites", file=sys.stderr)
    means = pd.DataFrame(results, columns=["site", "bundle", "error", "bars held"]).groupby(
        ["site", "bundle"], sort=False
    )
    print(means.mean().assign(error=lambda table: np.exp(table["error"])).round(3).to_string())
