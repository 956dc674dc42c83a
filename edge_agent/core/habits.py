"""How a site usually behaves: how its channels move together, and where their levels lie.

Learnt slowly, a block of steps at a time, from trusted readings only. A model bundle's profile is
this state, learnt from a whole history.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.quantity import Quantities

MEMORY_S = 14 * 86400.0
MIN_MEMORY_STEPS = 200
SETTLED_STEPS = 96  # before this, levels are too few to judge by
PARTNERS = 3

_WINDOW_STEPS = 64
_BLOCK_STEPS = 32
_EARLY_BLOCKS = (8, 16)  # a new site should not wait for a whole block
_LAG_STEPS = 4  # over one step, noise hides how channels move together
_GUESS_STEPS = 0.01  # what the guess for a new channel weighs
_PLACING_BLOCKS = 2
_SHRINK = 0.02
_RIDGE = 0.01
_MIN_PARTNER_CORRELATION = 0.7


def months_of(time_s: Floats) -> Ints:
    """In UTC, from 0."""
    months: Ints = time_s.astype("datetime64[s]").astype("datetime64[M]").astype(np.intp) % 12
    return months


class Habits(Part):
    PER_CHANNEL = ("level_mean", "learnt_steps", "unplaced_blocks", "month_mean", "month_sd", "recent")
    PER_PAIR = ("change_cov", "level_cov")
    SHARED = ("recent_elapsed_s", "recent_counts")

    def __init__(self, quantities: Quantities, memory_s: float = MEMORY_S) -> None:
        count = len(quantities.low)
        self._quantities, self._memory_s = quantities, memory_s
        self.change_cov: Floats = np.eye(count)  # per second
        self.level_cov: Floats = np.eye(count)
        self.level_mean: Floats = np.zeros(count)
        self.learnt_steps: Floats = np.zeros(count)
        self.unplaced_blocks: Ints = np.zeros(count, np.int64)  # while above 0, its level is being found again
        self.month_mean: Floats = np.full((count, 12), np.nan)  # set by training, from a year or more
        self.month_sd: Floats = np.full((count, 12), np.nan)
        self.recent: Floats = np.full((count, _WINDOW_STEPS), np.nan)  # a ring
        self.recent_elapsed_s: Floats = np.ones(_WINDOW_STEPS)
        self.each = np.arange(count)
        self.recent_counts = np.zeros(2, np.int64)  # steps recorded, and steps learnt from
        self.restored()

    def introduce(self, values: Floats, elapsed_s: float) -> None:
        """Give channels read for the first time a guess that the first block will outweigh."""
        new = np.flatnonzero(np.isfinite(values) & (self.learnt_steps == 0))
        if not new.size:
            return
        variance = self._quantities.accuracy(values)[new] ** 2
        self.change_cov[new, new], self.level_cov[new, new] = variance / elapsed_s, variance
        self.level_mean[new], self.learnt_steps[new] = values[new], _GUESS_STEPS
        self.restored()

    def reconsider(self, which: Mask, levels: Floats) -> None:
        """Where a sensor that is believed again reads far from where it used to belong, find its new place."""
        expected, variance = (each[0] for each in self.by_partners(levels))
        alone = np.isnan(expected)
        expected, variance = np.where(alone, self.level_mean, expected), np.where(alone, self.level_sd**2, variance)
        if (moved := which & ((levels - expected) ** 2 > 9 * variance)).any():
            self.unplaced_blocks[moved], self.recent[moved] = _PLACING_BLOCKS, np.nan
            self.restored()

    def record(self, trusted_values: Floats, elapsed_s: float) -> None:
        slot = self.recent_counts[0] % _WINDOW_STEPS
        self.recent[:, slot], self.recent_elapsed_s[slot] = trusted_values, elapsed_s
        self.recent_counts[0] += 1
        steps, learnt = self.recent_counts.tolist()
        if steps % _BLOCK_STEPS == 0 or steps in _EARLY_BLOCKS:
            self._learn(np.arange(max(0, steps - _WINDOW_STEPS), steps) % _WINDOW_STEPS, steps - learnt)
            self.recent_counts[1] = steps
            self.restored()

    def has_kin(self, among: Mask) -> Mask:
        found: Mask = self.kinship @ among > 0
        return found

    def usual(self, months: Ints) -> tuple[Floats, Floats]:
        """The mean and deviation of each level: for its month, from 0, where a year is known, else of late."""
        return self._usual_mean[months, self.each], self._usual_sd[months, self.each]

    def by_partners(self, levels: Floats) -> tuple[Floats, Floats]:
        """Each channel's level by regression on each partner's, and its variance. NaN for no partner."""
        away = (levels - self.level_mean)[self.partners]
        # A slope is less sure far from where it was fitted.
        return self.level_mean + self.slopes * away, self._unexplained * (1 + away**2 * self._leverage)

    def by_others(self, levels: Floats, given: Mask) -> tuple[Floats, Floats]:
        """Each level by regression on all those `given`, and its variance: infinite where they say nothing."""
        rows, away = self.level_cov[given], (levels - self.level_mean)[given]
        precision = np.linalg.inv(rows[:, given] + np.diag(self._level_floor[given]))
        whole = self.level_sd**2
        unexplained = whole - (rows * (precision @ rows)).sum(axis=0)
        useful = (self.learnt_steps >= SETTLED_STEPS) & (unexplained < whole * (1 - _MIN_PARTNER_CORRELATION**2))
        novelty = away @ precision @ away / max(len(away), 1)
        return self.level_mean + away @ precision @ rows, np.where(useful, unexplained * (1 + novelty), np.inf)

    def restored(self) -> None:
        count = len(self.level_mean)
        accuracy, each = self._quantities.accuracy(self.level_mean), self.each
        rates = self.change_cov.diagonal()
        self.walk_cov: Floats = (1 - _SHRINK) * self.change_cov + np.diag(_SHRINK * rates)
        self.walk_rates: Floats = rates.copy()
        self.correlation: Floats = self.walk_cov / np.sqrt(np.outer(rates, rates))
        others = self._quantities.same_unit - np.eye(count)
        self.kinship: Floats = others * (0.1 + self.correlation**2)

        settled = (self.learnt_steps >= SETTLED_STEPS) & (self.unplaced_blocks == 0)
        self._level_floor = (accuracy / 4) ** 2
        variance = self.level_cov.diagonal() + self._level_floor
        self.level_sd: Floats = np.sqrt(variance)
        self._usual_mean = np.where(np.isnan(self.month_mean.T), self.level_mean, self.month_mean.T)
        usual_sd = np.where(np.isnan(self.month_sd.T), self.level_sd, self.month_sd.T)
        self._usual_sd = np.where(settled, np.hypot(usual_sd, accuracy), np.nan)

        likeness = others * np.outer(settled, settled) * self.level_cov / np.outer(self.level_sd, self.level_sd)
        self.partners = np.argsort(-likeness, axis=1, kind="stable")[:, :PARTNERS].T
        suitable = likeness[each, self.partners] >= _MIN_PARTNER_CORRELATION
        shared = np.where(suitable, self.level_cov[each, self.partners], np.nan)
        self.slopes: Floats = shared / variance[self.partners]
        self._unexplained: Floats = variance - self.slopes * shared
        self._leverage: Floats = 0.25 / variance[self.partners]

        # Two ways to say where a level belongs: by regression on all its kin, and as far from its usual as they are.
        placed = self.unplaced_blocks == 0
        cov = self.level_cov * others * np.outer(placed, placed) + np.diag(variance)
        precision = np.linalg.inv(cov + np.diag(_RIDGE * variance))
        weights = self.kinship**2 * placed
        self.kin_mean: Floats = weights / (weights.sum(axis=1, keepdims=True) + 1e-12)
        self.outvoted: Mask = (self.kin_mean.max(axis=1, initial=0) < 0.8) & self.has_kin(placed)  # by two kin or more
        self.contrasts: Floats = np.array([precision / precision.diagonal()[:, None], np.eye(count) - self.kin_mean])
        contrast_variance = ((self.contrasts @ cov) * self.contrasts).sum(axis=2) + self._level_floor
        self.contrast_sd: Floats = np.where(placed & self.has_kin(placed), np.sqrt(contrast_variance), np.nan)

    def _learn(self, slots: Ints, new_steps: int) -> None:
        elapsed_s, readings = self.recent_elapsed_s[slots], self.recent[:, slots]
        time_s, seen = np.cumsum(elapsed_s), np.isfinite(readings)
        half = len(slots) // 2
        present = np.flatnonzero(seen[:, :half].any(axis=1) & seen[:, half:].any(axis=1))
        if not present.size:
            return
        # Sensors that sleep in turns are never read together, so join each one's readings up.
        levels = np.array([np.interp(time_s, time_s[seen[i]], readings[i, seen[i]]) for i in present])
        changes = (levels[:, _LAG_STEPS:] - levels[:, :-_LAG_STEPS]) / np.sqrt(
            time_s[_LAG_STEPS:] - time_s[:-_LAG_STEPS]
        )

        step_s = float(np.median(elapsed_s))
        memory_steps = max(self._memory_s / (step_s + PER_READING_S), MIN_MEMORY_STEPS)
        self.learnt_steps[present] += new_steps
        share = new_steps / np.minimum(self.learnt_steps[present], memory_steps)
        floor = (self._quantities.accuracy(self.level_mean)[present] / 100) ** 2

        linked = self._quantities.same_site[np.ix_(present, present)]
        change_cov = linked * (changes @ changes.T) / changes.shape[1] + np.diag(floor / step_s)
        blend(self.change_cov, present, change_cov, share)
        # Until a channel has shown its own ways, it is taken to move as its kin do, and somewhat more.
        for index in np.flatnonzero(self.learnt_steps == _GUESS_STEPS):
            kin = self._quantities.same_unit[index] * (self.learnt_steps > _GUESS_STEPS)
            if kin.any():
                kin /= kin.sum()
                self.change_cov[index] = self.change_cov[:, index] = kin @ self.change_cov
                self.change_cov[index, index] = 1.3 * kin @ self.change_cov.diagonal()
        self._place(present, levels)
        away = levels - self.level_mean[present, None]
        shift = away.mean(axis=1) * share
        # About the old mean a large share would count the shift as spread, so take that part out.
        away -= (away.mean(axis=1) * (1 - np.sqrt(1 - share)))[:, None]
        level_cov = linked * (away @ away.T) / len(slots) + np.diag(floor)
        self.level_mean += blend(self.level_cov, present, level_cov, share) @ shift

    def _place(self, present: Ints, levels: Floats) -> None:
        """Move the means of the unplaced so that they fit the others over this block."""
        seen, middles = np.zeros(len(self.level_mean), bool), self.level_mean.copy()
        seen[present], middles[present] = True, np.median(levels, axis=1)
        if (unplaced := seen & (self.unplaced_blocks > 0)).any():
            self.level_mean += unplaced * (middles - self.by_others(middles, seen & ~unplaced)[0])
            self.unplaced_blocks -= unplaced


def blend(cov: Floats, present: Ints, sample_cov: Floats, share: Floats) -> Floats:
    """Move the present channels' covariance towards a sample's, and return everyone's regression on them.

    That regression is kept for the absent, so a dead sensor is still estimated months later.
    """
    block = np.ix_(present, present)
    old = cov[block]
    regression: Floats = np.linalg.solve(old + 1e-9 * np.diag(old.diagonal()), cov[present]).T
    regression[present] = np.eye(len(present))
    keep, take = np.sqrt(1 - share), np.sqrt(share)
    cov += regression @ (old * (np.outer(keep, keep) - 1) + sample_cov * np.outer(take, take)) @ regression.T
    return regression
