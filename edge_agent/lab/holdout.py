"""The curve of error against sensor count, measured on blocks of time that are held out.

For each block, both the set and its regression are found without that block. Only measured cells are scored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Ints
from edge_agent.lab.panel import MAX_BRIDGED_ROWS, Panel
from edge_agent.lab.progress import Stage
from edge_agent.lab.subsets import Kept, Moments, best_sets, is_exhaustive

BLOCKS = 5
PERCENTILE = 99
GUARD_ROWS = MAX_BRIDGED_ROWS + 1  # beside a block and not learnt from, since a bridge may carry its readings there
MAX_CHANNELS_FOR_EVERY_COUNT = 64

_MANY_ERRORS, _SAMPLE_EVERY = 10_000, 31


@dataclass(frozen=True)
class Point:
    """Errors are absolute, in the channels' unit, over the sensors that were dropped."""

    kept: Kept  # chosen on all the rows
    exhaustive: bool
    blocks_agreeing: int  # those without which the same set was chosen
    mean_error: float
    p99_error: float
    worst: int  # the channel with the highest 99th percentile
    worst_p99_error: float
    max_error: float


@dataclass(frozen=True)
class _Fold:
    held_out: slice
    moments: Moments  # of the other rows
    sets: list[Kept]


def block_slices(trip: Ints) -> list[slice]:
    """About equal. An edge moves to the start of a trip that is near, so that whole trips are held out."""
    edges, starts = np.linspace(0, len(trip), BLOCKS + 1).round().astype(np.int64), np.flatnonzero(np.diff(trip)) + 1
    for index in range(1, BLOCKS) if len(starts) else ():
        nearest = starts[np.abs(starts - edges[index]).argmin()]
        if 2 * abs(nearest - edges[index]) < len(trip) // BLOCKS:
            edges[index] = nearest
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def counts_to_try(channels: int) -> list[int]:
    """With very many channels, counts past 20 rise by a tenth at a time."""
    if channels <= MAX_CHANNELS_FOR_EVERY_COUNT:
        return list(range(1, channels))
    counts = list(range(1, 21))
    while counts[-1] < channels - 1:
        counts.append(min(counts[-1] + counts[-1] // 10, channels - 1))
    return counts


def error_curve(panel: Panel, stage: Stage) -> list[Point]:
    counts = counts_to_try(len(panel.names))
    tick = stage("Choosing sets", 2 * len(counts) * (BLOCKS + 1))
    folds = []
    for block in block_slices(panel.trip):
        unseen = slice(max(block.start - GUARD_ROWS, 0), block.stop + GUARD_ROWS)
        moments = Moments.of(np.delete(panel.values, unseen, axis=1))
        folds.append(_Fold(block, moments, best_sets(moments.covariance, counts, tick)))
    listed = best_sets(Moments.of(panel.values).covariance, counts, tick)
    tick, points = stage("Measuring errors", len(counts)), []
    for index, kept in enumerate(listed):
        points.append(_point(panel, folds, [fold.sets[index] for fold in folds], kept))
        tick()
    return points


def _point(panel: Panel, folds: list[_Fold], chosen: list[Kept], listed: Kept) -> Point:
    errors = _errors(panel, folds, chosen)
    pooled = np.concatenate(list(errors.values()))
    mean_error, tails = float(pooled.mean(dtype=np.float64)), list(_tails(errors))
    agreeing = chosen.count(listed)
    if agreeing < len(folds):
        # The listed set may drop a sensor that no block's set did. It has seen every row, so it may only add bad news.
        tails += _tails(_errors(panel, folds, [listed] * len(folds)))
    worst_p99_error, worst, _ = max(tails)
    return Point(
        listed,
        is_exhaustive(len(panel.names), len(listed)),
        agreeing,
        mean_error,
        percentile(pooled),
        worst,
        worst_p99_error,
        max(largest for *_, largest in tails),
    )


def _errors(panel: Panel, folds: list[_Fold], sets: Sequence[Kept]) -> dict[int, NDArray[np.float32]]:
    """Of each channel, over the blocks in which it was dropped."""
    parts: dict[int, list[NDArray[np.float32]]] = {}
    for fold, kept in zip(folds, sets, strict=True):
        weights, intercepts = fold.moments.regression(kept)
        estimates = weights @ panel.values[list(kept), fold.held_out]
        for channel, estimate, intercept in zip(fold.moments.dropped(kept), estimates, intercepts, strict=True):
            estimate += intercept
            estimate -= panel.values[channel, fold.held_out]
            parts.setdefault(channel, []).append(estimate.astype(np.float32)[panel.measured[channel, fold.held_out]])
    return {channel: np.abs(np.concatenate(each)) for channel, each in parts.items()}


def _tails(errors: dict[int, NDArray[np.float32]]) -> Iterator[tuple[float, int, float]]:
    """The percentile, the channel, and its largest error."""
    return ((percentile(each), channel, float(each.max())) for channel, each in errors.items() if len(each))


def percentile(errors: NDArray[np.float32]) -> float:
    """The least error that PERCENTILE percent of them do not exceed."""
    from_top = len(errors) - ceil(len(errors) * PERCENTILE / 100) + 1
    if len(errors) > _MANY_ERRORS:
        # Ordering them all would be the dearest step of the command. A sample finds a floor that most lie under.
        sample = errors[::_SAMPLE_EVERY]
        place = 3 * from_top // _SAMPLE_EVERY
        tail = errors[errors >= np.partition(sample, -place)[-place]]
        errors = tail if len(tail) >= from_top else errors
    return float(np.partition(errors, -from_top)[-from_top])
