"""A site's past readings, from files or from the simulator."""

from dataclasses import dataclass, replace
from typing import Self

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.channel import Channel, Visit

UNLABELLED = 0


@dataclass(frozen=True)
class History:
    """Rows in strictly rising time, a column per channel."""

    channels: tuple[Channel, ...]
    time_s: Floats  # Unix time
    values: Floats  # NaN where there is no reading
    labels: Ints  # flags 1 to 4, or UNLABELLED
    asleep: Mask  # left asleep, as against asked in vain
    visits: tuple[Visit, ...] = ()  # in time order; may begin before the first row

    def __len__(self) -> int:
        return len(self.time_s)

    def stretch(self, start: int, stop: int) -> Self:
        rows = slice(start, stop)
        return replace(
            self, time_s=self.time_s[rows], values=self.values[rows], labels=self.labels[rows], asleep=self.asleep[rows]
        )
