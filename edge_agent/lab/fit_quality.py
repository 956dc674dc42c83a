"""Fitting the quality network's test tables to labelled readings.

Counting each table by itself would count correlated tests twice over, and raise false alarms. So all
are fitted together, through the filter, to make its posteriors agree with the labels. They stay
proper conditional tables, and stay near their priors where the examples say little.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.bundle import Bundle
from edge_agent.core.dbn import MISSING
from edge_agent.core.engine import Engine
from edge_agent.core.evidence import TESTS
from edge_agent.core.fixed import COST_ONE_BIT
from edge_agent.core.history import UNLABELLED, History
from edge_agent.core.memory import PER_READING_S
from edge_agent.core.quality import CAUSES, OBSERVED
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import Flag
from edge_agent.lab.adam import minimise
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.declaration import Declared, read_declaration
from edge_agent.lab.progress import Tick
from edge_agent.lab.replay import replay
from edge_agent.simulation.faults import add_faults

_FITTED = set(TESTS) - {"gross"}
_READINGS_PER_FAULT = 400
_RUN_READINGS = 40
_BATCH_RUNS = 128
_FALSE_ALARM_WEIGHT = 4.0  # faults are far commoner in the examples than in the field
_FLAGS = np.arange(1, 5)
_COUNTING_WEIGHT = 0.03
_PRIOR_WEIGHT = 2e-5
_SMOOTHNESS_WEIGHT = 1e-4


class Examples(NamedTuple):
    """Readings, one sensor's after another's."""

    observations: Ints
    elapsed_ms: Ints
    labels: Ints
    p_before: Floats  # the engine's belief at the reading before


def collect(bundle: Bundle, history: History, schedule: Schedule, rng: np.random.Generator, tick: Tick) -> Examples:
    """What the tests find in a history with faults added. That depends on what is trusted, so the real engine runs."""
    history, _ = add_faults(history, rng, 1 + history.values.size // _READINGS_PER_FAULT)
    engine = Engine(bundle, history.channels, schedule)
    observations, beliefs = [], []
    for _ in replay(engine, history, tick):
        judgement = engine.assess().judgement
        observations.append(judgement.observations)
        beliefs.append(judgement.p)
    by_channel = np.stack(observations, axis=1)
    channel, row = np.nonzero(by_channel[:, :, len(CAUSES)] != MISSING)
    before = np.where(np.diff(channel, prepend=-1), row - 1, np.roll(row, 1))
    elapsed_ms = 1000 * (history.time_s[row] - history.time_s[before] + PER_READING_S)
    p = np.stack(beliefs, axis=1)
    p_before, doubted = p[channel, before], p[channel, row, 2:].sum(axis=1) >= 0.5
    labels = history.labels[row, channel]
    # The end of a fault that went unseen looks just like the start of one, and would teach that jumps are harmless.
    onsets = np.flatnonzero(doubted & ~np.roll(doubted, 1))
    for onset in onsets[(labels[onsets - 1] > Flag.GOOD) & (labels[onsets] == Flag.GOOD)]:
        labels[onset : onset + np.argmin(doubted[onset:])] = UNLABELLED
    return Examples(by_channel[channel, row], elapsed_ms.astype(np.int64), labels, p_before)


def fit(
    declaration: Mapping[str, Any],
    examples: Sequence[Examples],
    iterations: int,
    rate: float,
    rng: np.random.Generator,
    tick: Tick,
) -> dict[str, Any]:
    """The declaration with its test tables refitted."""
    observations, elapsed_ms, labels, p_before = map(np.concatenate, zip(*examples, strict=True))
    if len(labels) <= _RUN_READINGS:
        return dict(declaration)
    network = compile_network(declaration)
    tests = [each for each in read_declaration(declaration) if each.node.name in _FITTED]
    priors = [np.log(each.table) for each in tests]
    fitted_columns = np.array([name in _FITTED for name in OBSERVED])

    def loss(changes: list[Any]) -> Any:
        rows = rng.integers(len(labels) - _RUN_READINGS, size=_BATCH_RUNS) + np.arange(_RUN_READINGS)[:, None]
        seen = observations[rows.ravel()]
        fixed = network.slice_costs(np.where(fitted_columns, MISSING, seen).astype(np.int64), elapsed_ms[rows.ravel()])
        log_tests: Any = sum(
            _log_likelihoods(test, _normalised(prior + _total(change)), seen)
            for test, prior, change in zip(tests, priors, changes, strict=True)
        )
        slices = anp.exp(log_tests - fixed * (np.log(2) / COST_ONE_BIT)).reshape(*rows.shape, 4, 4)
        misfit = _misfit(slices, p_before[rows[0]], labels[rows])
        # A little plain counting keeps each table true by itself, as it must be when others are missing.
        last, now = (labels[rows.ravel() - back, None] == _FLAGS for back in (1, 0))
        misfit = misfit - _COUNTING_WEIGHT * anp.sum(log_tests * (last[:, :, None] & now[:, None])) / len(seen)
        for whole in map(_total, changes):
            misfit = misfit + _PRIOR_WEIGHT * anp.sum(whole**2) * whole.shape[-1] ** 2 / whole.size
            misfit = misfit + _SMOOTHNESS_WEIGHT * anp.sum(anp.diff(whole) ** 2) * whole.shape[-1] ** 2 / whole.size
        return misfit

    # One change per quality state and one per cell, so that rare cells borrow from their state.
    start = [[np.zeros((4, *[1] * (prior.ndim - 2), prior.shape[-1])), np.zeros(prior.shape)] for prior in priors]
    fitted = dict(declaration)
    for test, prior, change in zip(tests, priors, minimise(loss, start, iterations, rate, tick), strict=True):
        table = np.exp(_normalised(prior + _total(change)))
        fitted[test.node.name] = {**declaration[test.node.name], "table": table.tolist()}
    return fitted


def _total(change: list[Any]) -> Any:
    return change[0] + change[1]


def _normalised(logits: Any) -> Any:
    return logits - anp.log(anp.sum(anp.exp(logits), axis=-1, keepdims=True))


def _log_likelihoods(test: Declared, log_table: Any, seen: Ints) -> Any:
    """[reading, last state, state], and zero where the test was not made. Quality is its first parent."""
    if not test.previous:
        log_table = anp.expand_dims(log_table, -2)
    by_row = anp.transpose(log_table, (*range(1, log_table.ndim - 2), log_table.ndim - 1, log_table.ndim - 2, 0))
    columns = seen[:, [OBSERVED.index(name) for name in (*test.parents[1:], test.node.name)]]
    chosen = np.ravel_multi_index(tuple(columns.T), by_row.shape[:-2], mode="clip")
    flat = by_row.reshape(-1, by_row.shape[-2] * 4)
    one_hot = np.zeros((len(seen), len(flat)))
    one_hot[np.arange(len(seen)), chosen] = columns[:, -1] != MISSING
    return anp.dot(one_hot, flat).reshape(len(seen), -1, 4)


def _misfit(slices: Any, belief: Any, labels: Ints) -> Any:
    """Filter each run, and score mostly good against bad, and a little the exact flag."""
    beliefs = []
    for index in range(len(labels)):
        belief = anp.sum(belief[:, :, None] * slices[index], axis=1)
        belief = belief / anp.sum(belief, axis=1, keepdims=True)
        beliefs.append(belief)
    p, bad = anp.stack(beliefs), labels >= Flag.PROBABLY_BAD
    p_side = anp.sum(p * (bad[..., None] == (_FLAGS >= Flag.PROBABLY_BAD)), axis=-1)
    p_flag = anp.sum(p * (labels[..., None] == _FLAGS), axis=-1)
    weight = np.where(bad, 1, _FALSE_ALARM_WEIGHT) * (labels != UNLABELLED)
    # The constant keeps faults that no test could see, and wrong labels, from bending the tables.
    return -anp.mean(weight * (anp.log(p_side + 1e-3) + 0.2 * anp.log(p_flag + 1e-2)))
