"""How a site's channels move from one step to the next, learnt from the forecaster's own mistakes.

A step is a *drift*, linear in every channel's *swings* (its distances from two running means of itself), plus
noise that correlates across channels. So momentum, lags between sensors and waves that die away are all covered,
and no level is ever relied on. A smoother spreads each surprise back over the steps that were slept through,
so nothing here needs two sensors to have been read together.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.drift import fitted_drift
from edge_agent.core.habits import MEMORY_S, Habits, blend
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.quantity import Quantities

_BLOCK_STEPS = 32
_YOUNG_STEPS = 64  # until then a channel's noise is guessed from the habits
_GUESS_OWN_SHARE = 0.15
_NOISE_PRIOR_STEPS = 120
_SHRINK = 0.03
_SIZE_RATE = 0.1  # at which a lasting unrest passes into the noise, per block
_LEAST_OWN_SHARE = 1e-5
_USUAL_MEMORY_STEPS = 1000  # at least
_DRIFT_MEMORY_STEPS = 2000
_CALM_POWER, _MOST_WEIGHT = 0.7, 10
_OTHER_PACE = 1.5


class Lesson(NamedTuple):
    """One step of the forecaster. The matrices are zero for the channels that were not read."""

    elapsed_s: float
    columns: tuple[Mask, Floats, Floats, Floats, Floats, Floats, Floats]  # see `_Block`
    precision: Floats
    gain: Floats


class _Block(NamedTuple):
    """The lessons' columns, each as [step, channel]."""

    read: Floats
    swell: Floats  # what the noise's deviation per root second was multiplied by
    log_unrest: Floats
    log_usual: Floats  # of the unrest
    pull: Floats  # the precision times the surprises
    quick_swing: Floats  # as the step began
    slow_swing: Floats


class Motion(Part):
    PER_CHANNEL = ("steps", "readings", "usual_sd", "recent_columns")
    PER_PAIR = ("noise_cov", "moments", "drift_by_pair", "recent_matrices")
    SHARED = ("pace_s", "recent_elapsed_s", "recent_count")

    def __init__(self, quantities: Quantities, habits: Habits) -> None:
        count = len(habits.each)
        self._quantities, self._habits = quantities, habits
        self.drift: Floats = np.zeros((count, 2 * count))  # [channel, swing]
        self.noise_cov: Floats = np.eye(count)  # per second
        self.usual_sd: Floats = np.ones(count)  # of the noise, per root second, over weeks
        self.steps: Floats = np.zeros(count)  # in blocks that had a reading of it
        self.readings: Floats = np.zeros(count)  # that the moments are worth
        self.pace_s: Floats = np.zeros(())  # the interval that the moments are for
        self.recent_elapsed_s: Floats = np.zeros(_BLOCK_STEPS)
        self.recent_count = np.zeros((), np.int64)
        self._moments = np.zeros((3 * count, 3 * count))  # of the changes and both swings
        self._columns = np.zeros((len(_Block._fields), _BLOCK_STEPS, count))
        self._matrices = np.zeros((2, _BLOCK_STEPS, count, count), np.float32)
        _Block(*self._columns).swell[:] = 1  # for the steps before a channel came
        # Views with the channels first, which is how state is saved.
        self.recent_columns, self.recent_matrices = self._columns.T, self._matrices.T
        self.moments, self.drift_by_pair = by_pair(self._moments), self.drift.reshape(count, 2, count).swapaxes(1, 2)
        self.restored()

    def restored(self) -> None:
        """Take the noise of young channels from the habits, as it relates to that of the others."""
        self._guessed_from, young = self._habits.walk_cov, self.steps < _YOUNG_STEPS
        if young.any():
            cov, old = self._simplified(self._guessed_from, 1), np.flatnonzero(~young)
            # A link that is too tight hides its own error, since nobody is woken to test it.
            cov += _GUESS_OWN_SHARE * (np.diag(cov.diagonal()) - cov)
            blend(cov, old, self.noise_cov[np.ix_(old, old)], np.ones(len(old)))
            np.copyto(self.noise_cov, cov, where=young | young[:, None])
            self.usual_sd[young] = np.sqrt(cov.diagonal())[young]

    def follow_habits(self) -> None:
        if self._guessed_from is not self._habits.walk_cov:
            self.restored()

    def record(self, lesson: Lesson) -> Floats | None:
        """At the end of a block, returns the logarithm of the unrest that has passed into the noise."""
        step = int(self.recent_count)
        self.recent_elapsed_s[step], self._columns[:, step], self._matrices[0, step], self._matrices[1, step] = lesson
        self.recent_count[()] = (step + 1) % _BLOCK_STEPS
        if step + 1 < _BLOCK_STEPS or not (block := _Block(*self._columns)).read.any():
            return None
        pace_s, (scores, tamed_scores, information) = float(np.median(self.recent_elapsed_s)), self._smoothed(block)
        self._learn_drift(block, scores, pace_s)
        self.steps += _BLOCK_STEPS * block.read.any(axis=0)
        self._learn_noise(tamed_scores * block.swell, information, pace_s, float(block.read.mean()))

        log_usual, memory_steps = block.log_usual[-1], max(MEMORY_S / (pace_s + PER_READING_S), _USUAL_MEMORY_STEPS)
        usual_sd = np.sqrt(self.noise_cov.diagonal() * np.exp(log_usual))
        self.usual_sd += _BLOCK_STEPS / self.steps.clip(_BLOCK_STEPS, memory_steps) * (usual_sd - self.usual_sd)
        settled = self._quantities.same_unit @ (block.read.any(axis=0) & (self.steps >= _YOUNG_STEPS)) > 0
        log_growth: Floats = _SIZE_RATE * log_usual * settled
        self.noise_cov *= np.exp((log_growth + log_growth[:, None]) / 2)
        self.restored()
        return log_growth

    def _smoothed(self, block: _Block) -> tuple[Floats, Floats, Floats]:
        """The slope of the log-likelihood in each step's noise, and the sum of its expected squares.

        It comes twice: as it is, and with each step's surprises brought to the usual size, so that a few wild ones
        are not all that is learnt. The way back takes the channels for random walks, which is far cheaper.
        """
        count, (precisions, gains) = len(self.steps), self._matrices
        scores = np.stack([block.pull, block.pull * np.exp((block.log_usual - block.log_unrest) / 2)], axis=1)
        score, unit, (information, total) = np.zeros((2, count)), np.eye(count), np.zeros((2, count, count))
        for step in reversed(range(_BLOCK_STEPS)):
            passed = unit - gains[step]
            scores[step] = score = scores[step] + score @ passed
            information = precisions[step] + passed.T @ information @ passed
            total += information * block.swell[step] * block.swell[step, :, None]
        return scores[:, 0], scores[:, 1], total

    def _learn_drift(self, block: _Block, scores: Floats, pace_s: float) -> None:
        """Regress each step, as the smoother has it, on the swings that were known before it."""
        tried = self.steps > 0  # in a channel's first block its noise is guessed again and again
        swings = np.hstack([block.quick_swing * tried, block.slow_swing * tried])
        changes = swings @ self.drift.T + (scores * tried * block.swell) @ self.noise_cov * block.swell * tried
        log_calm = (block.log_usual - block.log_unrest - np.log(block.swell**2 / pace_s)).mean(axis=1)
        weights = np.minimum(np.exp(_CALM_POWER * log_calm), _MOST_WEIGHT)
        weights *= self.recent_elapsed_s < _OTHER_PACE * pace_s
        kept = 1 - _BLOCK_STEPS / min(_YOUNG_STEPS + self.steps.max(), _DRIFT_MEMORY_STEPS)  # first tries are poor
        if not 1 / _OTHER_PACE < self.pace_s / pace_s < _OTHER_PACE:
            self.pace_s[()], kept = pace_s, 0
        rows = np.hstack([changes, swings])
        self._moments *= kept
        self._moments += (rows.T * weights) @ rows * np.tile(self._quantities.same_site, (3, 3))
        self.readings = kept * self.readings + block.read.mean(axis=1).sum() * (block.read.any(axis=0) & tried)
        self.drift[:] = fitted_drift(self._moments, self.readings, self._least_change(), self._quantities)

    def _learn_noise(self, scores: Floats, information: Floats, pace_s: float, share: float) -> None:
        """One step towards the greatest likelihood. `share` of the block's cells were read."""
        cov, same = self.noise_cov, self._quantities.same_unit
        # Only the shape is learnt here. An error of size would all be put down to whatever is read most.
        sizes = same @ (np.array([information, scores.T @ scores]) * cov * same).sum(axis=2).T
        scores = scores * np.sqrt(
            sizes[:, 0].clip(0, same.sum(axis=1) * _BLOCK_STEPS) / np.maximum(sizes[:, 1], 1e-100)
        )

        sd = np.sqrt(cov.diagonal())
        spreads, directions = np.linalg.eigh(cov / np.outer(sd, sd))
        root = sd[:, None] * directions * np.sqrt(np.maximum(spreads, _LEAST_OWN_SHARE))
        (expected, axes), seen = np.linalg.eigh(root.T @ information @ root), scores @ root
        prior_steps = min(self.steps.max(), _NOISE_PRIOR_STEPS) * share**0.5 + 1
        scaled = root @ (axes / np.sqrt(expected.clip(0, _BLOCK_STEPS) + prior_steps)) @ axes.T
        cov = scaled @ (seen.T @ seen + prior_steps * np.eye(len(sd))) @ scaled.T * self._quantities.same_site
        cov = (cov + cov.T) / 2 + np.diag((self._least_change() / 10) ** 2 / pace_s)
        self.noise_cov = self._simplified(cov, _SHRINK * share**0.5 * _BLOCK_STEPS / prior_steps)

    def _simplified(self, cov: Floats, share: float) -> Floats:
        """Moved towards one shared cause for each unit. Links learnt by chance would make the filter too sure."""
        sd, same = np.sqrt(cov.diagonal()), self._quantities.same_unit
        links = (cov * same) @ (1 / sd) / sd - 1  # the sum of its correlations with its kin
        total = (same @ links) * (1 - 1 / same.sum(axis=1))
        loadings = sd * (links / np.sqrt(np.where(total > 1e-6, total, np.inf))).clip(-0.9999, 0.9999)
        simple = np.outer(loadings, loadings) * same
        np.fill_diagonal(simple, sd**2)
        moved: Floats = cov + share * (simple - cov)
        return moved

    def _least_change(self) -> Floats:
        return self._quantities.accuracy(self._habits.level_mean) / 50


def by_pair(matrix: Floats) -> Floats:
    """A view, as [channel, channel, part, part], of a matrix over three parts of every channel."""
    count = len(matrix) // 3
    return matrix.reshape(3, count, 3, count).transpose(1, 3, 0, 2)
