"""Rebuilding the default bundle from the declarations in models/, the simulator, and records of estuaries.

usage: python -m edge_agent.lab.default_bundle OUT RECORD...

A record is a tidy table at 15 minutes, with its service.csv beside it if it has one. models/README.md lists them.
"""

import sys
import tomllib
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import TypeVar

import numpy as np

from edge_agent.core import symptoms
from edge_agent.core.bundle import Bundle, to_bytes
from edge_agent.core.history import History
from edge_agent.core.memory import Snapshot
from edge_agent.core.quantity import Quantity
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import Flag
from edge_agent.core.wear import WEAR_FEATURES
from edge_agent.gateway.model_file import MODELS
from edge_agent.lab import examples, fit_imputer, fit_judge, fit_perceptron, fit_wear, schooling
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.crowd import on_grid
from edge_agent.lab.examples import Examples
from edge_agent.lab.fit_perceptron import Effort
from edge_agent.lab.fit_profile import good_only
from edge_agent.lab.output import replacing
from edge_agent.lab.progress import Stage, Tick, progress
from edge_agent.lab.tables import read_history
from edge_agent.simulation.scenario import log_uniform
from edge_agent.simulation.upsets import with_upset

SEED = 20_000  # tests and the demo use small seeds, so they never meet a training site

_ROUNDS = 6  # each round's examples come from the bundle that the round before made
_CROWDS_PER_ROUND = 36
_PATTERN = Effort(6000, 0.004, 2e-4)
_TABLES = Effort(250, 0.06)
WEAR = Effort(3000, 0.005, 1e-3)
_CNN_ROUNDS = 2
_CNN_SITES = 100
_CNN_STEPS = 1400
_CNN = Effort(8000, 0.003, 1e-3)
_WORTH_READINGS = 5000  # at most, so that a site's own examples soon count for more

_T = TypeVar("_T")


def untrained_bundle(rng: np.random.Generator) -> Bundle:
    declaration = tomllib.loads((MODELS / "quality.toml").read_text("utf-8"))
    units = tomllib.loads((MODELS / "quantities.toml").read_text("utf-8"))
    return Bundle(
        compile_network(declaration),
        declaration,
        fit_perceptron.untrained((symptoms.FEATURES, 64, 32, 1 + len(symptoms.REASONS)), rng),
        fit_perceptron.untrained((WEAR_FEATURES, 32, 1), rng),
        fit_imputer.untrained(rng),
        {unit: Quantity.from_fields(fields) for unit, fields in units.items()},
        Snapshot((), {}),
    )


def build(records: Sequence[History], stage: Stage, share: float = 1.0) -> Bundle:
    """A small `share` of the work makes a poor bundle quickly."""
    rng = np.random.default_rng(SEED)
    bundle = with_wear(untrained_bundle(rng), records, rng, stage, share)
    return with_cnn(with_judge(bundle, records, rng, stage, share), records, rng, stage, share)


def with_wear(
    bundle: Bundle, records: Sequence[History], rng: np.random.Generator, stage: Stage, share: float
) -> Bundle:
    years = [site for record in records for site in schooling.years(record, rng, share)]
    sites, weights = zip(*years, *schooling.estuaries(rng, share), strict=True)
    trends = fit_wear.collect(bundle, sites, stage("Following cells", max(map(len, sites))))
    effort = WEAR.scaled(share)
    return fit_wear.fit(bundle, trends, np.array(weights), effort, rng, stage("  the wear test", effort.iterations))


def with_judge(
    bundle: Bundle, records: Sequence[History], rng: np.random.Generator, stage: Stage, share: float
) -> Bundle:
    priors, pattern, tables = bundle.declaration, _PATTERN.scaled(share), _TABLES.scaled(share)
    seen: list[Examples] = []
    for number in range(_ROUNDS + 1):
        last = number == _ROUNDS
        tick = stage(f"Round {number + 1}: judging", count := ceil(share * _CROWDS_PER_ROUND))
        fresh = _in_parallel(partial(_judged, bundle, records, share), count, rng, tick)
        seen.append(Examples.joined(fresh))
        if not last:
            recent = Examples.joined(seen[number // 3 :])  # the earliest mistakes are soon of no use
            bundle = fit_judge.with_pattern(
                bundle, recent, pattern, rng, stage("  the pattern test", pattern.iterations)
            )
        tick = stage("  the tables", tables.iterations)
        bundle = fit_judge.with_tables(replace(bundle, declaration=priors), seen[-1], tables, rng, tick)
    declaration = {
        name: fields | {"worth": np.minimum(fields["worth"], _WORTH_READINGS).tolist()} if "worth" in fields else fields
        for name, fields in bundle.declaration.items()
    }
    return replace(bundle, declaration=declaration)


def _judged(
    bundle: Bundle, records: Sequence[History], share: float, number: int, rng: np.random.Generator
) -> Examples:
    trials = [examples.trial(site, rng) for site in schooling.crowd(records, share, rng)]
    schedule = Schedule(duty=rng.choice((0.15, 0.25, 0.4)) if number % 3 == 1 else 1)
    return examples.collect(bundle, trials, schedule, lambda: None)


def with_cnn(
    bundle: Bundle, records: Sequence[History], rng: np.random.Generator, stage: Stage, share: float
) -> Bundle:
    slept, count, effort = [], ceil(share * _CNN_SITES), _CNN.scaled(share)
    for number in range(1, _CNN_ROUNDS + 1):
        slept += _in_parallel(partial(_slept, bundle, records), count, rng, stage(f"Round {number}: sleeping", count))
        cnn = fit_imputer.fit(bundle.cnn, slept, effort, rng, stage("  the CNN", effort.iterations))
        bundle = replace(bundle, cnn=cnn)
    return bundle


def _slept(bundle: Bundle, records: Sequence[History], _: int, rng: np.random.Generator) -> fit_imputer.Examples:
    site = schooling.crowd(records, 0.001, rng, _CNN_STEPS)[0]
    site = good_only(with_upset(site, rng) if rng.random() < 0.4 else site)
    schedule = Schedule(duty=log_uniform(rng, 0.08, 0.7))
    return fit_imputer.collect(bundle, site, schedule, lambda: None, dead_every=rng.choice((0, 0, 0, 3)))


def _in_parallel(
    work: Callable[[int, np.random.Generator], _T], count: int, rng: np.random.Generator, tick: Tick
) -> list[_T]:
    results = []
    with ProcessPoolExecutor() as pool:
        for result in pool.map(work, range(count), rng.spawn(count)):
            results.append(result)
            tick()
    return results


def read_record(path: Path) -> History:
    """A record with no labels at all is taken to be sound."""
    log = path.with_name("service.csv")
    record = read_history([path], log if log.exists() else None)
    return on_grid(record if record.labels.any() else replace(record, labels=record.labels + Flag.GOOD))


if __name__ == "__main__":
    out, *paths = map(Path, sys.argv[1:])
    if not paths:
        sys.exit("Name the records to learn from, as models/README.md says.")
    with progress() as stage, replacing(out, paths) as file:
        file.write(to_bytes(build([read_record(path) for path in paths], stage)))
