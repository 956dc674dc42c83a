"""What readings are tested against: a Kalman filter for a random walk whose steps correlate across channels.

It follows changes since each sensor's last trusted reading, not levels, so it survives a site that
leaves its history behind. Unlike the forecaster it expects no movement, so a drift can never become expected.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part

_START_SPREAD = 4.0  # a site may start well outside the levels of its history


class Outlook(NamedTuple):
    """The channels given some readings."""

    given: Mask
    mean: Floats
    cov: Floats
    unaided_mean: Floats  # each channel from the others' readings, without its own
    unaided_variance: Floats


class Tracker(Part):
    PER_CHANNEL = ("mean", "known")
    PER_PAIR = ("cov",)

    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self.known: Mask = habits.learnt_steps > 0
        self.mean: Floats = habits.level_mean.copy()
        self.cov: Floats = _START_SPREAD * (habits.level_cov + np.diag((0.03 * habits.level_sd) ** 2))

    def advance(self, elapsed_s: float) -> None:
        self.cov += self._habits.walk_cov * elapsed_s

    def anchor(self, which: Mask, values: Floats, elapsed_s: float) -> None:
        """Start these channels afresh at their readings, with no effect on the others."""
        self.mean[which], self.known[which] = values[which], True
        self.cov[which] = self.cov[:, which] = 0
        self.cov[which, which] = self._habits.walk_rates[which] * elapsed_s

    def outlook(self, given: Mask, values: Floats) -> Outlook:
        read = given.nonzero()[0]
        rows = self.cov[read]
        precision = np.linalg.inv(rows[:, read])
        pull = precision @ (values[read] - self.mean[read])
        mean, cov = self.mean + pull @ rows, self.cov - rows.T @ (precision @ rows)
        unaided_mean, unaided_variance = mean.copy(), cov.diagonal().copy()
        unaided_variance[read] = own = 1 / precision.diagonal()
        unaided_mean[read] = values[read] - pull * own
        mean[read] = values[read]
        cov[read] = cov[:, read] = 0
        return Outlook(given, mean, cov, unaided_mean, unaided_variance)

    def accept(self, outlook: Outlook) -> None:
        self.mean, self.cov = outlook.mean, (outlook.cov + outlook.cov.T) / 2
