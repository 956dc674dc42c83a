"""Rebuilding the default bundle from the declarations in models/ and the simulator alone.

usage: python -m edge_agent.lab.default_bundle OUT
"""

import sys
import tomllib
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np

from edge_agent.core.bundle import Bundle, to_bytes
from edge_agent.core.memory import Snapshot
from edge_agent.core.quantity import Quantity
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import MODELS
from edge_agent.lab import fit_imputer, fit_quality
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.output import replacing
from edge_agent.lab.progress import Stage, progress
from edge_agent.simulation.assorted import assorted
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.scenario import Scenario, log_uniform
from edge_agent.simulation.wharf import wharf

SEED = 20_000  # tests and the demo use small seeds, so they never meet a training site

_ROUNDS = 3  # each round's examples come from the bundle that the round before made
_SITES_PER_ROUND = 120
_STEPS_PER_SITE = 900
_CNN_ITERATIONS = 5000
_TABLE_ITERATIONS = 700


def untrained_bundle(rng: np.random.Generator) -> Bundle:
    declaration = tomllib.loads((MODELS / "quality.toml").read_text("utf-8"))
    units = tomllib.loads((MODELS / "quantities.toml").read_text("utf-8"))
    quantities = {unit: Quantity.from_fields(fields) for unit, fields in units.items()}
    return Bundle(compile_network(declaration), declaration, fit_imputer.untrained(rng), quantities, Snapshot((), {}))


def build(stage: Stage, effort: float = 1.0) -> Bundle:
    rng = np.random.default_rng(SEED)
    bundle = untrained_bundle(rng)
    priors, judged, slept = bundle.declaration, [], []
    sites, cnn_iterations, table_iterations = (
        ceil(effort * each) for each in (_SITES_PER_ROUND, _CNN_ITERATIONS, _TABLE_ITERATIONS)
    )
    for number in range(1, _ROUNDS + 1):
        tick = stage(f"Round {number}: simulating", 2 * sites * _STEPS_PER_SITE)
        for _ in range(sites):
            site = _site(rng)
            count = len(site.history.channels)
            dead = rng.random(count) < rng.choice((0, 0, 0, 0.3))
            slept.append(
                fit_imputer.collect(bundle, site.history, Schedule(duty=log_uniform(rng, 0.08, 0.7)), dead, tick)
            )
            judged.append(fit_quality.collect(bundle, site.history, Schedule(duty=rng.choice((1, 1, 0.25))), rng, tick))
        cnn = fit_imputer.fit(bundle.cnn, slept, cnn_iterations, 0.003, rng, stage("  the CNN", cnn_iterations))
        declaration = fit_quality.fit(
            priors, judged, table_iterations, 0.06, rng, stage("  the tables", table_iterations)
        )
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
    with progress() as stage, replacing(Path(sys.argv[1]), ()) as file:
        file.write(to_bytes(build(stage)))
