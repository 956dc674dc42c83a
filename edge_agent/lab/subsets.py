"""Which channels best predict the rest by least squares.

All of it works on the covariance, so a search costs the same for any number of rows.
A set's loss is the sum of the variances that it leaves unexplained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Self, TypeAlias

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.lab.progress import Tick

Kept: TypeAlias = tuple[int, ...]  # channels, in rising order

MAX_SETS = 5_000  # of one size, to try them all: every size, up to 14 channels

_RIDGE = 1e-8  # of each variance, so that two copies of one sensor can be solved for


@dataclass(frozen=True)
class Moments:
    mean: Floats
    covariance: Floats  # positive definite

    @classmethod
    def of(cls, values: Floats) -> Self:
        """`values` is [channel, row]."""
        centred = values - values[:, :1]  # first, so that a constant channel becomes exactly zero
        shift = centred.mean(axis=1)
        centred -= shift[:, None]
        covariance = centred @ centred.T / values.shape[1]
        variances = covariance.diagonal()
        return cls(values[:, 0] + shift, covariance + np.diag(np.where(variances > 0, _RIDGE * variances, _RIDGE)))

    def dropped(self, kept: Kept) -> list[int]:
        return sorted(set(range(len(self.mean))).difference(kept))

    def regression(self, kept: Kept) -> tuple[Floats, Floats]:
        """Weights [dropped, kept] and intercepts [dropped]."""
        dropped = self.dropped(kept)
        weights = np.linalg.solve(self.covariance[np.ix_(kept, kept)], self.covariance[np.ix_(kept, dropped)]).T
        return weights, self.mean[dropped] - weights @ self.mean[list(kept)]


def is_exhaustive(channels: int, count: int, max_sets: int = MAX_SETS) -> bool:
    return comb(channels, count) <= max_sets


def best_sets(covariance: Floats, counts: Sequence[int], tick: Tick, max_sets: int = MAX_SETS) -> list[Kept]:
    """One for each of the rising counts, which leave at least one channel out. It ticks twice for each.

    Where there are too many sets to try, it is the better of two: one grown from the count below and one
    pruned from the count above, each improved by swaps.
    """
    channels, fits = len(covariance), []
    fit = _Fit(covariance, ())
    for count in counts:
        if is_exhaustive(channels, count, max_sets):
            fit = _Fit(covariance, _best_of_all(covariance, count))
        else:
            fit = _swapped(_resized(fit, count))
        fits.append(fit.kept)
        tick()
    fit = _Fit(covariance, tuple(range(channels)))
    for index, count in reversed(list(enumerate(counts))):
        rivals = [_Fit(covariance, fits[index])]
        if not is_exhaustive(channels, count, max_sets):
            rivals.append(_swapped(_resized(fit, count)))
        fit = min(rivals, key=lambda each: each.loss)
        fits[index] = fit.kept
        tick()
    return fits


def _best_of_all(covariance: Floats, count: int) -> Kept:
    channels = len(covariance)
    if 2 * count <= channels:
        kept = np.array(list(combinations(range(channels), count)))
        factors = np.linalg.cholesky(covariance[kept[:, :, None], kept[:, None, :]])
        explained = np.square(np.linalg.inv(factors) @ covariance[kept]).sum(axis=(1, 2))
        return tuple(kept[explained.argmax()].tolist())
    # What the dropped leave unexplained is the inverse of their block of the precision, and that block is smaller.
    dropped = np.array(list(combinations(range(channels), channels - count)))
    blocks = np.linalg.inv(covariance)[dropped[:, :, None], dropped[:, None, :]]
    losses = np.trace(np.linalg.inv(blocks), axis1=1, axis2=2)
    return tuple(np.setdiff1d(np.arange(channels), dropped[losses.argmin()]).tolist())


class _Fit:
    """A set, with what it takes to price every addition, removal and swap at once."""

    def __init__(self, covariance: Floats, kept: Kept) -> None:
        self.covariance, self.kept = covariance, tuple(sorted(kept))
        rows = list(self.kept)
        self.dropped = np.delete(np.arange(len(covariance)), rows)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance[rows][:, rows]))
        whitened = whitener @ covariance[rows][:, self.dropped]
        self.residual = covariance[self.dropped][:, self.dropped] - whitened.T @ whitened
        self.loss = float(self.residual.trace())
        # Removing a kept channel adds its row of `lost`, times itself, to the residual, and a variance of its own.
        own_variances = 1 / np.square(whitener).sum(axis=0)
        self.lost = (whitener.T @ whitened) * np.sqrt(own_variances)[:, None]
        self.removal_costs = np.square(self.lost).sum(axis=1) + own_variances

    def changed(self, remove: int | None = None, add: int | None = None) -> "_Fit":
        """By their places among the kept and the dropped."""
        kept = [channel for place, channel in enumerate(self.kept) if place != remove]
        return _Fit(self.covariance, tuple(kept if add is None else [*kept, int(self.dropped[add])]))


def _resized(fit: _Fit, count: int) -> _Fit:
    while len(fit.kept) < count:
        fit = fit.changed(add=int((np.square(fit.residual).sum(axis=0) / fit.residual.diagonal()).argmax()))
    while len(fit.kept) > count:
        fit = fit.changed(remove=int(fit.removal_costs.argmin()))
    return fit


def _swapped(fit: _Fit) -> _Fit:
    """Make the best swap until none helps. The loss falls every time, so it ends."""
    while True:
        lost, costs = fit.lost, fit.removal_costs[:, None]
        squares = np.square(fit.residual).sum(axis=0) + lost * (2 * lost @ fit.residual + lost * costs)
        gains = squares / (fit.residual.diagonal() + np.square(lost)) - costs
        remove, add = divmod(int(gains.argmax()), len(fit.dropped))
        if gains[remove, add] <= 0 or (swapped := fit.changed(remove, add)).loss >= fit.loss:
            return fit
        fit = swapped
