"""Adapting the `pattern` test and the tables to one site, by replaying its history with faults added."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from edge_agent.core.bundle import Bundle
from edge_agent.core.history import History
from edge_agent.core.schedule import Schedule
from edge_agent.lab import examples, fit_judge, fit_perceptron, labels, schooling, vetting
from edge_agent.lab.examples import Examples
from edge_agent.lab.fit_perceptron import Effort
from edge_agent.lab.fit_profile import good_only, with_profile
from edge_agent.lab.progress import Stage

_TRIAL_ROWS = (1000, 1000, 1000, 600)  # of each round; the last is for the tables alone
_SLEEPY_TRIALS = ((0, 1), (1, 0), (2, 1))  # the round and the half
_SITE_SHARE, _SLEEP_SHARE = 0.7, 0.5
_FEW_LABELS = 0.05
_LABELLED_SHARE = 0.8  # of the full effort, however short the history
_MOST_REPEATS = 100
_LEAD_ROWS = 300
_PATTERN = Effort(700, 0.002, 3e-4)
_TABLES = Effort(100, 0.03)


def rehearsed(
    bundle: Bundle,
    stretches: Sequence[History],
    given: Sequence[History],
    sleeping: Schedule,
    contamination: float | None,
    share: float,
    rng: np.random.Generator,
    stage: Stage,
) -> Bundle:
    """`stretches` are the `given` ones after vetting. A `share` under 1 moves the bundle less."""
    for_sleep, bundle = bundle.for_schedule(sleeps=True).pattern, replace(bundle, sleep_pattern=None)
    # A profile that had seen the readings it is tried on would flatter them, so each half is tried with the other's.
    halves = stretches[: ceil(len(stretches) / 2)], stretches[len(stretches) // 2 :]
    knowing = [with_profile(bundle, list(map(good_only, half)), contamination, rng) for half in reversed(halves)]
    labelled = any(each.labels.any() for each in given)
    pattern, tables = _PATTERN.scaled(max(share, _LABELLED_SHARE * labelled)), _TABLES.scaled(share)
    last = len(_TRIAL_ROWS) - 1
    tick = stage("Learning to judge", 2 * sum(_TRIAL_ROWS) + last * pattern.iterations + tables.iterations)
    # Simulated sites keep it from forgetting what this one has never done.
    strangers = [examples.trial(each, rng) for each in schooling.crowd((), share, rng, 600)]
    seen = [examples.collect(bundle.without_site(), strangers, Schedule(), lambda: None)]
    told: list[Examples] = []
    for number, rows in enumerate(_TRIAL_ROWS):
        for side, (half, profiled) in enumerate(zip(halves, knowing, strict=True)):
            judge = replace(bundle, profile=profiled.profile, ensemble=profiled.ensemble)
            pace = sleeping if (number, side) in _SLEEPY_TRIALS else Schedule()
            samples = vetting.samples(list(map(labels.without_wear, half)), rows, rng)
            seen.append(examples.collect(judge, [examples.trial(each, rng) for each in samples], pace, tick))
        if number < last:
            told += _few_labels(judge, given, 2 * max(len(each.labels) for each in seen[-2:]))
            bundle = fit_judge.with_pattern(
                bundle, Examples.joined(seen + told), pattern, rng, tick, prior=knowing[0].pattern
            )
        if number == last - 1 and not labelled:
            # One site's history is a narrow view of what is normal, so stop short of all that it teaches.
            bundle = replace(bundle, pattern=fit_perceptron.between(knowing[0].pattern, bundle.pattern, _SITE_SHARE))
    bundle = fit_judge.with_tables(bundle, Examples.joined([seen[0], *seen[-2:]]), tables, rng, tick)
    # Asleep, a wrong doubt lasts longer and spoils the estimates too, so there the site counts for less again.
    return (
        bundle
        if labelled
        else replace(bundle, sleep_pattern=fit_perceptron.between(for_sleep, bundle.pattern, _SLEEP_SHARE))
    )


def _few_labels(bundle: Bundle, given: Sequence[History], other_examples: int) -> list[Examples]:
    """Sparse labels, repeated until they count. They are the cases that someone took the trouble to correct."""
    labelled = [each for each in map(labels.without_wear, given) if each.labels.any()]
    if not labelled or np.mean([each.labels.astype(bool).mean() for each in given]) > _FEW_LABELS:
        return []
    starts = [max(int(each.labels.any(axis=1).argmax()) - _LEAD_ROWS, 0) for each in labelled]
    trials = [examples.as_it_is(each.stretch(start, len(each))) for each, start in zip(labelled, starts, strict=True)]
    found = examples.collect(bundle, trials, Schedule(), lambda: None)
    rows = np.flatnonzero(found.labels)
    repeats = np.clip(_FEW_LABELS * other_examples // max(len(rows), 1), 1, _MOST_REPEATS)
    return [Examples._make(column[np.repeat(rows, int(repeats))] for column in found)]
