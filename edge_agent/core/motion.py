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
_YOUNG_STEPS = 96  # until then the habits know the noise better
_NOISE_PRIOR_STEPS = 200
_MEMORY_STEPS = 3000
_RIDGE, _RIDGE_STEPS_PER_CHANNEL = 0.008, 8
_OWN_RIDGE_SHARE = 0.12  # a channel's own past is likelier to matter than another's
_MOST_WEIGHT = 10
_MOST_KEPT = 0.99  # of any swing, at each step
_OTHER_PACE = 1.5


class Lesson(NamedTuple):
    """One step of the forecaster. The matrices are zero for the channels that were not read."""

    read: Mask
    elapsed_s: float
    noise_s: float  # what the noise per second was multiplied by
    calm: float  # the usual variance of its surprises, over this step's
    log_usual: float  # of that usual variance, over the forecaster's own
    pull: Floats  # the precision times the surprises
    precision: Floats
    gain: Floats
    swings: Floats  # the distances from the running means, before the step
    change: Floats  # of the estimates


class Motion(Part):
    PER_CHANNEL = ("steps", "readings", "usual_sd")
    PER_PAIR = ("noise_cov", "moments")
    SHARED = ("pace_s",)

    def __init__(self, quantities: Quantities, habits: Habits) -> None:
        count = len(habits.each)
        self._quantities, self._habits = quantities, habits
        self._lessons: list[Lesson] = []
        self._moments = np.zeros((3 * count, 3 * count))  # of the changes and both swings
        self.moments: Floats = by_pair(self._moments)
        self.noise_cov: Floats = np.eye(count)  # per second
        self.usual_sd: Floats = np.ones(count)  # of the noise, per root second, over weeks
        self.steps: Floats = np.zeros(count)  # in blocks that had a reading of it
        self.readings: Floats = np.zeros(count)  # that the moments are worth
        self.pace_s: Floats = np.zeros(())  # the interval that the moments are for
        self.restored()

    def restored(self) -> None:
        self.guess()
        self.drift: Floats = self._fitted_drift()  # [channel, swing]

    def guess(self) -> None:
        """Take the noise of young channels from the habits, as it relates to that of the others."""
        young = self.steps < _YOUNG_STEPS
        if young.any():
            cov, old = self._habits.walk_cov.copy(), np.flatnonzero(~young)
            blend(cov, old, self.noise_cov[np.ix_(old, old)], np.ones(len(old)))
            self.noise_cov = cov
            self.usual_sd[young] = np.sqrt(cov.diagonal())[young]

    def record(self, lesson: Lesson) -> None:
        self._lessons.append(lesson)
        if len(self._lessons) < _BLOCK_STEPS:
            return
        block = Lesson._make(map(np.array, zip(*self._lessons, strict=True)))
        self._lessons = []
        if block.read.any():
            pace_s = float(np.median(block.elapsed_s))
            self.steps += _BLOCK_STEPS * block.read.any(axis=0)
            self._learn_noise(block, pace_s)
            self._learn_moments(block, pace_s)
            self.restored()

    def _learn_noise(self, block: Lesson, pace_s: float) -> None:
        """One step towards the greatest likelihood, by a smoother that takes the channels for random walks."""
        count = len(self.steps)
        # Each step's surprises are brought to the usual size, or a few wild ones would be all that is learnt.
        pulls, passed = block.pull * np.sqrt(block.calm)[:, None], np.eye(count) - block.gain
        score, information, expected = np.zeros(count), np.zeros((count, count)), np.zeros((count, count))
        for step in reversed(range(_BLOCK_STEPS)):
            pulls[step] = score = pulls[step] + score @ passed[step]
            information = block.precision[step] + passed[step].T @ information @ passed[step]
            expected += np.asarray(block.noise_s)[step] * information
        seen = (pulls.T * block.noise_s) @ pulls

        prior = np.eye(count) * min(self.steps.max(), _NOISE_PRIOR_STEPS)
        root = np.linalg.cholesky(self.noise_cov)
        sizes, axes = np.linalg.eigh(root.T @ expected @ root + prior)
        scaled = root @ (axes / np.sqrt(sizes)) @ axes.T
        cov = scaled @ (root.T @ seen @ root + prior) @ scaled.T * self._quantities.same_site
        least = 1e-5 * cov.diagonal() + (self._least_change() / 10) ** 2 / pace_s
        self.noise_cov = (cov + cov.T) / 2 + np.diag(least)

        memory_steps = max(MEMORY_S / (pace_s + PER_READING_S), 1000)
        usual_sd = np.sqrt(self.noise_cov.diagonal() * np.exp(np.mean(block.log_usual)))
        self.usual_sd += _BLOCK_STEPS / self.steps.clip(_BLOCK_STEPS, memory_steps) * (usual_sd - self.usual_sd)

    def _learn_moments(self, block: Lesson, pace_s: float) -> None:
        """If the drift is right, the rest of an estimate's change cannot be foreseen, whoever was asleep."""
        kept = 1 - _BLOCK_STEPS / _MEMORY_STEPS if 1 / _OTHER_PACE < self.pace_s / pace_s < _OTHER_PACE else 0
        self.pace_s[()] = self.pace_s if kept else pace_s
        regular = block.elapsed_s < _OTHER_PACE * pace_s
        weights = np.minimum((block.calm * pace_s / block.noise_s) ** 0.7, _MOST_WEIGHT) * regular
        rows = np.hstack([block.change, block.swings])
        self._moments *= kept
        self._moments += (rows.T * weights) @ rows * np.tile(self._quantities.same_site, (3, 3))
        self.readings = kept * self.readings + block.read.mean(axis=1).sum() * block.read.any(axis=0)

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
        relief = (ridge - _OWN_RIDGE_SHARE * strength * sizes).T
        core = inverse[own[:, :, None], own[:, None]] - np.eye(2) / relief[:, None]
        amounts = np.linalg.solve(core, drift[own, each[:, None]][:, :, None])[:, :, 0]
        fitted: Floats = (drift - (inverse[:, own] * amounts).sum(axis=2)).T.copy()
        while fitted.any() and _longest_kept(fitted) > _MOST_KEPT:
            fitted *= 0.8
        return fitted

    def _least_change(self) -> Floats:
        return self._quantities.accuracy(self._habits.level_mean) / 50


def by_pair(matrix: Floats) -> Floats:
    """A view, as [channel, channel, part, part], of a matrix over three parts of every channel."""
    count = len(matrix) // 3
    return matrix.reshape(3, count, 3, count).transpose(1, 3, 0, 2)


def _longest_kept(drift: Floats) -> float:
    transition = np.diag(np.repeat(KEPT[1:], len(drift))) + np.tile(drift, (2, 1))
    return float(np.abs(np.linalg.eigvals(transition)).max())
