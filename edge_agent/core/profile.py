"""The parts of the engine whose state a bundle holds for a site."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from edge_agent.core import memory
from edge_agent.core.album import Album
from edge_agent.core.channel import Channel
from edge_agent.core.habits import Habits
from edge_agent.core.motion import Motion
from edge_agent.core.quantity import Quantities
from edge_agent.core.reference import Reference


class Profile(NamedTuple):
    habits: Habits
    reference: Reference
    motion: Motion
    album: Album

    @classmethod
    def blank(cls, quantities: Quantities) -> Self:
        habits = Habits(quantities)
        return cls(habits, Reference(quantities), Motion(quantities, habits), Album(quantities))

    def lasting(self, channels: Sequence[Channel]) -> memory.Snapshot:
        """Without the latest readings, which the next run will not follow on from."""
        saved = memory.save(self, channels)
        arrays = {key: array for key, array in saved.arrays.items() if ".recent" not in key}
        return memory.Snapshot(saved.headings, arrays)
