"""When to say that a promise is not kept, and when that it is kept again: once each, however it flickers between."""

import numpy as np

from edge_agent.core.arrays import Ints, Mask
from edge_agent.core.memory import Part

_MISSES_TO_OPEN = 3


class Episodes(Part):
    """An element per promise."""

    def __init__(self, count: int, kept_to_close: int) -> None:
        self._kept_to_close = kept_to_close
        self.unmet: Mask = np.zeros(count, bool)
        self.against: Ints = np.zeros(count, np.int64)  # findings in a row that say otherwise
        self._quiet = True

    def restored(self) -> None:
        self._quiet = not (self.unmet.any() or self.against.any())

    def turned(self, missed: Mask, tested: Mask) -> list[int]:
        """The promises whose episode opens or closes. One that is neither `missed` nor `tested` stays as it is."""
        if self._quiet and not missed.any():
            return []
        self.against = np.where(missed | tested, (self.against + 1) * (missed != self.unmet), self.against)
        turned = self.against >= np.where(self.unmet, self._kept_to_close, _MISSES_TO_OPEN)
        self.unmet, self.against = self.unmet ^ turned, self.against * ~turned
        self.restored()
        indices: list[int] = turned.nonzero()[0].tolist()
        return indices


class ChannelEpisodes(Episodes):
    PER_CHANNEL = ("unmet", "against")


class SiteEpisodes(Episodes):
    SHARED = ("unmet", "against")
