"""The accounts of a tolerance: each channel is to be within it at least 95% of the time.

Readings and narrow bars are nearly never out. What they save lets a sensor sleep a little longer, with a bar
wider than the tolerance, for as long as its expected share of misses stays well under 5%.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.imputer import BAR_PER_SPREAD, P_BEYOND_BAR
from edge_agent.core.memory import Part
from edge_agent.core.scales import Scales

MOST_STRETCH = 1.5  # of a sleeper's bar, over the tolerance

_MISS_SHARES = (0.025, 0.04)  # from the most stretch to none
_MEMORY_STEPS = 30


class Allowance(Part):
    """Errors have Laplace tails. But where one step of a sensor's grid is out of tolerance, every error is a miss."""

    PER_CHANNEL = ("miss_share",)

    def __init__(self, tolerance: Floats, scales: Scales) -> None:
        self._tolerance, self._scales = tolerance, scales
        self.miss_share: Floats = np.full(len(tolerance), _MISS_SHARES[1])  # as the bars expected, of late

    def widest_bars(self) -> Floats:
        stretch, resolution = np.interp(self.miss_share, _MISS_SHARES, (MOST_STRETCH, 1)), self._scales.resolution
        on_grid = P_BEYOND_BAR ** (1 / stretch) * BAR_PER_SPREAD * resolution
        return np.minimum(self._tolerance * stretch, np.where(resolution > self._tolerance, on_grid, np.inf))

    def settle(self, asked: Mask, error_bar: Floats) -> None:
        bar, resolution = np.fmax(error_bar, 1e-9 * self._tolerance), self._scales.resolution
        on_grid = np.minimum(bar / (BAR_PER_SPREAD * resolution), 1)
        p_miss = np.where(resolution > self._tolerance, on_grid, P_BEYOND_BAR ** (self._tolerance / bar))
        self.miss_share += (p_miss * ~asked - self.miss_share) / _MEMORY_STEPS
