"""Rebuilding the default bundle from the declarations in models/ and the simulator alone.

usage: python -m edge_agent.lab.default_bundle OUT
"""

import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_agent.core.bundle import Bundle, to_bytes
from edge_agent.core.memory import Snapshot
from edge_agent.core.quantity import Quantity
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import MODELS
from edge_agent.lab import fit_imputer, fit_quality
from edge_agent.lab.adam import Tick
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.progress import progress
from edge_agent.simulation.assorted import assorted
from edge_agent.simulation.faults import with_faults
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.scenario import Scenario
from edge_agent.simulation.wharf import wharf

SEED = 20_000  # tests and the demo use small seeds, so they never meet a training site

_ROUNDS = 3  # each round's examples come from the bundle that the round before made
_SITES_PER_ROUND = 100
_STEPS_PER_SITE = 900
_CNN_ITERATIONS = 5000
_TABLE_ITERATIONS = 700
_READINGS_PER_FAULT = 500


def untrained_bundle(rng: np.random.Generator) -> Bundle:
    declaration = tomllib.loads((MODELS / "quality.toml").read_text("utf-8"))
    units = tomllib.loads((MODELS / "quantities.toml").read_text("utf-8"))
    quantities = {unit: Quantity(**fields) for unit, fields in units.items()}
    return Bundle(compile_network(declaration), declaration, fit_imputer.untrained(rng), quantities, Snapshot((), {}))


def build(tick: Tick, effort: float = 1.0) -> Bundle:
    rng = np.random.default_rng(SEED)
    bundle = untrained_bundle(rng)
    priors, judged, slept = bundle.declaration, [], []
    for _ in range(_ROUNDS):
        for _ in range(max(1, round(effort * _SITES_PER_ROUND))):
            site = _site(rng)
            count = len(site.history.channels)
            dead = rng.random(count) < rng.choice((0, 0, 0, 0.3))
            slept.append(fit_imputer.collect(bundle, site.history, Schedule(duty=rng.uniform(0.08, 0.5)), dead, tick))
            faulty = with_faults(site, rng, count * _STEPS_PER_SITE // _READINGS_PER_FAULT).history
            judged.append(fit_quality.collect(bundle, faulty, Schedule(duty=rng.choice((1, 1, 0.25))), tick))
        cnn = fit_imputer.fit(bundle.cnn, slept, round(effort * _CNN_ITERATIONS), 0.003, rng, tick)
        declaration = fit_quality.fit(priors, judged, round(effort * _TABLE_ITERATIONS), rng, tick)
        bundle = replace(bundle, network=compile_network(declaration), declaration=declaration, cnn=cnn)
    return bundle


def _site(rng: np.random.Generator) -> Scenario:
    draw = rng.random()
    if draw < 0.15:
        return reefer(rng, _STEPS_PER_SITE, rng.choice((60, 300, 600, 900)))
    if draw < 0.3:
        return wharf(rng, _STEPS_PER_SITE, rng.choice((900, 1800)))
    return assorted(rng, _STEPS_PER_SITE)


if __name__ == "__main__":
    work = _ROUNDS * (2 * _SITES_PER_ROUND * _STEPS_PER_SITE + _CNN_ITERATIONS + _TABLE_ITERATIONS)
    with progress("Training", work) as advance:
        Path(sys.argv[1]).write_bytes(to_bytes(build(advance)))
