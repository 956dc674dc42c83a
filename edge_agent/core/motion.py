"""How a site's channels move from one step to the next, learnt from the forecaster's own mistakes.

A step is a linear function of how far every channel stands from two running means of itself, plus noise that
correlates across channels. So momentum, lags between sensors and swings that die away are all covered, and no
level is ever relied on. Nothing here needs two sensors to have been read together.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.habits import MEMORY_S, Habits, blend
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.quantity import Quantities

KEPT = np.array([1, 0.45, 0.955])  # at each step: of a level, and of its distance from each running mean

_BLOCK_STEPS = 32
_NOISE_PRIOR_STEPS = 120
_SIZE_RATE = 0.1
_YOUNG_STEPS, _GUESS_OWN_SHARE = 64, 0.15
_SHRINK = 0.03
_LEAST_MEMORY_STEPS = 1000
_MEMORY_STEPS = 2000
_RIDGE, _RIDGE_STEPS_PER_CHANNEL = 0.008, 8
_OWN_RIDGE_SHARE = 0.12  # a channel's own past is likelier to matter than another's
_MOST_WEIGHT = 10
_MOST_KEPT = 0.99  # of any swing, at each step
_OTHER_PACE = 1.5


class Lesson(NamedTuple):
    """One step of the forecaster. The matrices are zero for the channels that were not read."""

    numbers: tuple[float, float, float, float]  # see `_Block`
    columns: tuple[Mask, Floats, Floats, Floats, Floats]  # read; pull; the estimate's change; both swings before it
    precision: Floats
    gain: Floats


class _Block(NamedTuple):
    """The numbers of each step of a block."""

    elapsed_s: Floats
    noise_s: Floats  # what the noise per second was multiplied by
    calm: Floats  # the usual variance of the surprises, over this step's
    log_usual: Floats  # of that usual variance, over the forecaster's own


class Motion(Part):
    PER_CHANNEL = ("steps", "readings", "usual_sd", "recent_columns")
    PER_PAIR = ("noise_cov", "moments", "drift_by_pair", "recent_matrices")
    SHARED = ("pace_s", "recent_numbers", "recent_count")

    def __init__(self, quantities: Quantities, habits: Habits) -> None:
        count = len(habits.each)
        self._quantities, self._habits = quantities, habits
        self.drift: Floats = np.zeros((count, 2 * count))  # [channel, swing]
        self.noise_cov: Floats = np.eye(count)  # per second
        self.usual_sd: Floats = np.ones(count)  # of the noise, per root second, over weeks
        self.steps: Floats = np.zeros(count)  # in blocks that had a reading of it
        self.readings: Floats = np.zeros(count)  # that the moments are worth
        self.pace_s: Floats = np.zeros(())  # the interval that the moments are for
        self.recent_numbers: Floats = np.zeros((_BLOCK_STEPS, len(_Block._fields)))
        self.recent_count = np.zeros((), np.int64)
        self._moments = np.zeros((3 * count, 3 * count))  # of the changes and both swings
        self._columns, self._matrices = np.zeros((_BLOCK_STEPS, 5, count)), np.zeros((2, _BLOCK_STEPS, count, count))
        # Views with the channels first, which is how state is saved.
        self.moments, self.recent_columns, self.recent_matrices = (
            by_pair(self._moments),
            self._columns.T,
            self._matrices.T,
        )
        self.drift_by_pair = self.drift.reshape(count, 2, count).transpose(0, 2, 1)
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

    def record(self, lesson: Lesson) -> None:
        step = int(self.recent_count)
        self.recent_numbers[step], self._columns[step], self._matrices[0, step], self._matrices[1, step] = lesson
        self.recent_count[()] = (step + 1) % _BLOCK_STEPS
        if step + 1 == _BLOCK_STEPS and (read := self._columns[:, 0]).any():
            block = _Block(*self.recent_numbers.T)
            pace_s = float(np.median(block.elapsed_s))
            self.steps += _BLOCK_STEPS * read.any(axis=0)
            self._learn_noise(block, pace_s, float(read.mean()))
            self._learn_moments(block, pace_s, read)
            self.drift[:] = self._fitted_drift()
            self.restored()

    def _learn_noise(self, block: _Block, pace_s: float, read_share: float) -> None:
        """One step towards the greatest likelihood, by a smoother that takes the channels for random walks."""
        count, (precisions, gains) = len(self.steps), self._matrices
        # Each step's surprises are brought to the usual size, or a few wild ones would be all that is learnt.
        pulls, unit = self._columns[:, 1] * np.sqrt(block.calm)[:, None], np.eye(count)
        score, information, expected = np.zeros(count), np.zeros((count, count)), np.zeros((count, count))
        for step in reversed(range(_BLOCK_STEPS)):
            passed = unit - gains[step]
            pulls[step] = score = pulls[step] + score @ passed
            information = precisions[step] + passed.T @ information @ passed
            expected += block.noise_s[step] * information
        root = np.linalg.cholesky(self.noise_cov)
        sizes, axes = np.linalg.eigh(root.T @ expected @ root)
        sizes, seen = sizes.clip(0, _BLOCK_STEPS), (pulls * np.sqrt(block.noise_s)[:, None]) @ root
        # Only the shape is learnt here. An error of size would all be put down to whatever is read most.
        seen *= np.sqrt(sizes.sum() / ((seen**2).sum() + 1e-100))

        prior_steps = min(self.steps.max(), _NOISE_PRIOR_STEPS) * read_share**0.5 + 1
        scaled = root @ (axes / np.sqrt(sizes + prior_steps)) @ axes.T
        cov = scaled @ (seen.T @ seen + prior_steps * unit) @ scaled.T * self._quantities.same_site
        cov *= np.exp(_SIZE_RATE * block.log_usual.mean())
        least = 1e-5 * cov.diagonal() + (self._least_change() / 10) ** 2 / pace_s
        shrink = _SHRINK * read_share**0.5 * _BLOCK_STEPS / prior_steps
        self.noise_cov = self._simplified((cov + cov.T) / 2 + np.diag(least), shrink)

        memory_steps = max(MEMORY_S / (pace_s + PER_READING_S), _LEAST_MEMORY_STEPS)
        usual_sd = np.sqrt(self.noise_cov.diagonal() * np.exp(block.log_usual.mean()))
        self.usual_sd += _BLOCK_STEPS / self.steps.clip(_BLOCK_STEPS, memory_steps) * (usual_sd - self.usual_sd)

    def _learn_moments(self, block: _Block, pace_s: float, read: Floats) -> None:
        """If the drift is right, the rest of an estimate's change cannot be foreseen, whoever was asleep."""
        kept = 1 - _BLOCK_STEPS / _MEMORY_STEPS if 1 / _OTHER_PACE < self.pace_s / pace_s < _OTHER_PACE else 0
        self.pace_s[()] = self.pace_s if kept else pace_s
        regular = block.elapsed_s < _OTHER_PACE * pace_s
        weights = np.minimum((block.calm * pace_s / block.noise_s) ** 0.7, _MOST_WEIGHT) * regular
        rows = self._columns[:, 2:].reshape(_BLOCK_STEPS, -1)
        self._moments *= kept
        self._moments += (rows.T * weights) @ rows * np.tile(self._quantities.same_site, (3, 3))
        self.readings = kept * self.readings + read.mean(axis=1).sum() * read.any(axis=0)

    def _fitted_drift(self) -> Floats:
        count, each, quantities = len(self.steps), self._habits.each, self._quantities
        gram, wanted = self._moments[count:, count:], self._moments[count:, :count]
        sizes = gram.diagonal().reshape(2, count) + (self.readings + 1) * self._least_change() ** 2
        strength = _RIDGE + _RIDGE_STEPS_PER_CHANNEL * quantities.same_site.sum(axis=1) / (self.readings + 1e-3)
        # A channel that has been quieter than its kin must not drive them wild when it wakes up.
        ridge = strength * np.maximum(sizes, (sizes + sizes @ quantities.unit_mean.T) / 2)
        inverse = np.linalg.inv(gram + np.diag(ridge.ravel()))
        drift = inverse @ wanted

        # Each channel's two weights on itself have less ridge, which is a correction of rank two.
        own = np.column_stack([each, each + count])
        relief = (ridge - _OWN_RIDGE_SHARE * np.maximum(strength * sizes, 1e-4 * ridge)).T
        core = inverse[own[:, :, None], own[:, None]] - np.eye(2) / relief[:, None]
        amounts = np.linalg.solve(core, drift[own, each[:, None]][:, :, None])[:, :, 0]
        fitted: Floats = (drift - (inverse[:, own] * amounts).sum(axis=2)).T.copy()
        while fitted.any() and _longest_kept(fitted) > _MOST_KEPT:
            fitted *= 0.8
        return fitted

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


def _longest_kept(drift: Floats) -> float:
    transition = np.diag(np.repeat(KEPT[1:], len(drift))) + np.tile(drift, (2, 1))
    return float(np.abs(np.linalg.eigvals(transition)).max())
