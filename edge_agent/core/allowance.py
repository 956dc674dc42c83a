"""The accounts of a tolerance: each channel is to be within it at least 95% of the time.

Readings and narrow bars are nearly never out. What they save lets a sensor sleep a little longer, with a bar
wider than the tolerance, for as long as its expected share of misses stays well under 5%.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.memory import Part

MOST_STRETCH = 1.5  # of a sleeper's bar, over the tolerance

_MISS_SHARES = (0.025, 0.04)  # from the most stretch to none
_MEMORY_STEPS = 30


class Allowance(Part):
    PER_CHANNEL = ("miss_share",)

    def __init__(self, tolerance: Floats) -> None:
        self._tolerance = tolerance
        self.miss_share: Floats = np.full(len(tolerance), _MISS_SHARES[1])  # as the bars expected, of late

    def widest_bars(self) -> Floats:
        return self._tolerance * np.interp(self.miss_share, _MISS_SHARES, (MOST_STRETCH, 1))

    def settle(self, asked: Mask, error_bar: Floats) -> None:
        # Errors have Laplace tails, and 5% lie beyond the bar.
        p_miss = np.where(asked, 0, 0.05 ** (self._tolerance / np.fmax(error_bar, 1e-9 * self._tolerance)))
        self.miss_share += (p_miss - self.miss_share) / _MEMORY_STEPS
