"""Estimates for sensors that have long been silent, from snapshots of the site's levels.

A regression on the live sensors, fitted when the set of them changes, is corrected by how it erred in the
snapshots most like the present. No snapshot is taken while a sensor is silent, so none is ever forgotten.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.quantity import Quantities

SNAPSHOTS = 512

_MEMORY_S = 30 * 86400.0
_LEAST_SNAPSHOTS = 64
_RIDGE = 5e-4
_TOGETHER, _LEVEL = 0.1, 0.03  # what the two priors weigh, against 1 for all the snapshots
_BEYOND_ACCURACY = 3
_MOST_UNEXPLAINED = 0.5
_CLOSENESS, _NO_LIKENESS = 8.0, 0.03


class _Fit(NamedTuple):
    live: Mask
    middle: Floats
    weights: Floats  # [live, channel]
    whiten: Floats  # so that the snapshots lie about 1 from the middle
    places: Floats  # [snapshot, live], whitened
    errors: Floats  # [snapshot, channel]
    sd: Floats
    telling: Mask


class Recollection(NamedTuple):
    value: Floats
    usual_sd: Floats  # of its error in the snapshots; infinite if they say nothing of it
    sd: Floats  # now, which is more where the site is unlike them
    telling: Mask  # the live channels explained most of it


class Album(Part):
    PER_CHANNEL = ("snapshots",)
    SHARED = ("counts",)

    def __init__(self, quantities: Quantities) -> None:
        self._quantities = quantities
        self.snapshots: Floats = np.full((len(quantities.low), SNAPSHOTS), np.nan)  # NaN before a channel came
        self.counts: Floats = np.zeros(3)  # steps seen, snapshots taken, and how far the next is due
        self.restored()

    def restored(self) -> None:
        self._fitted: tuple[bytes, _Fit | None] = (b"", None)
        counts = np.isfinite(self.snapshots).sum(axis=1)
        self._shown: Mask = counts >= max(counts.max(initial=0) / 4, _LEAST_SNAPSHOTS)

    def add(self, levels: Floats) -> None:
        """Keep an even spread of all the steps seen so far and of these rows."""
        steps, taken, _ = self.counts.astype(int).tolist()
        old = np.roll(self.snapshots.T[:taken], -taken, axis=0)
        picks = np.unique(np.linspace(0, steps + len(levels) - 1, SNAPSHOTS).astype(int))
        rows = np.vstack([old[picks[picks < steps] * len(old) // max(steps, 1)], levels[picks[picks >= steps] - steps]])
        self.snapshots[:, : len(rows)] = rows.T
        self.counts[:] = steps + len(levels), len(rows), 0
        self.restored()

    def record(self, levels: Floats, silent: Mask, elapsed_s: float) -> None:
        """Estimates stand in for the silent only for as long as a new channel needs snapshots."""
        if silent.any() and (self._shown | silent | np.isnan(levels)).all():
            return
        steps, taken, due = self.counts.tolist()
        due += min(SNAPSHOTS / min(steps + 1, _MEMORY_S / (elapsed_s + PER_READING_S)), 1)
        self.counts[:] = steps + 1, taken + int(due), due % 1
        if due >= 1:
            self.snapshots[:, int(taken) % SNAPSHOTS] = levels
            self.restored()

    def recall(self, levels: Floats, live: Mask) -> Recollection:
        """Every level from the `live` ones."""
        if self._fitted[0] != live.tobytes():
            self._fitted = live.tobytes(), self._fit(live & self._shown)
        if not (fit := self._fitted[1]):
            unknown = np.full(len(levels), np.inf)
            return Recollection(levels, unknown, unknown, np.zeros_like(live))
        away = (levels - fit.middle)[fit.live]
        place = away @ fit.whiten
        likeness = np.exp(-_CLOSENESS * np.sqrt(((fit.places - place) ** 2).sum(axis=1)))
        value = fit.middle + away @ fit.weights + likeness @ fit.errors / (likeness.sum() + _NO_LIKENESS)
        return Recollection(value, fit.sd, fit.sd * np.sqrt(1 + place @ place), fit.telling)

    def _fit(self, live: Mask) -> _Fit | None:
        quantities = self._quantities
        rows = np.nan_to_num(self.snapshots.T[np.isfinite(self.snapshots[self._shown]).all(axis=0)])
        if not live.any() or len(rows) < _LEAST_SNAPSHOTS / 2:
            return None
        # Snapshots in which the sensors are far apart would otherwise decide everything.
        apart = (rows - rows.mean(axis=0)) @ (np.eye(len(live)) - quantities.unit_mean).T
        apart = (apart**2 / (quantities.unit_mean @ (apart**2).mean(axis=0) + 1e-300)).mean(axis=1)
        share = (apart + 0.3) ** -0.5
        share /= share.sum()
        middle = share @ rows
        away = rows - middle
        variance = share @ away**2 + (quantities.accuracy(middle) / 4) ** 2
        scale = np.sqrt(quantities.unit_mean @ variance)[live]
        inputs = away[:, live] / scale
        linked = quantities.same_site[live]
        gram = (inputs.T * share) @ inputs * linked[:, live] + np.diag(_RIDGE * variance[live] / scale**2)
        weights = self._leaning(
            np.linalg.inv(gram), (inputs.T * share) @ away * linked, live, middle, scale, np.sqrt(variance)
        )
        errors = away - inputs @ weights
        unexplained = (1.25 * np.abs(errors).mean(axis=0)) ** 2 + (quantities.accuracy(middle) / 10) ** 2
        telling = self._shown & (unexplained < _MOST_UNEXPLAINED * variance)
        sd = np.where(telling | self._shown & (quantities.same_unit @ live > 0), np.sqrt(unexplained), np.inf)
        sizes, axes = np.linalg.eigh(gram)
        whiten = axes / np.sqrt((sizes + 1e-3 * sizes.max()) * len(sizes)) / scale[:, None]
        places = away[:, live] @ whiten
        return _Fit(live, middle, weights / scale[:, None], whiten, places, errors, sd, telling)

    def _leaning(self, inverse: Floats, cross: Floats, live: Mask, middle: Floats, scale: Floats, sd: Floats) -> Floats:
        """The regression, with two priors for where no snapshot has been.

        When all its kin move by the same, so does a sensor. When they all read the same, so does it, unless the
        snapshots make that absurd: it may be in another room.
        """
        weights: Floats = inverse @ cross
        for unit in np.unique(self._quantities.same_unit[live], axis=0):
            kin = unit[live] / scale
            # What sensors do within their accuracy says little of what they would do beyond it.
            step = np.hypot(1 / kin.max(), _BEYOND_ACCURACY * (self._quantities.accuracy(middle) * unit).max())
            level = middle[live] @ kin / kin.sum()
            for row, wanted, worth, most in (
                (kin * step, step, _TOGETHER, np.inf),
                (kin * (level - middle[live]), level - middle, _LEVEL, 3 * sd),
            ):
                miss, gain = wanted - row @ weights, inverse @ row / (1 / worth + row @ inverse @ row)
                weights = weights + np.outer(gain, miss * unit * (np.abs(miss) < most))
                inverse = inverse - np.outer(gain, row @ inverse)
        return weights
