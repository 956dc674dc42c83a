"""Saving and restoring what the engine's parts know, by channel name.

One mechanism serves three needs: a snapshot of the engine, channels that come and go, and the site
profile in a model bundle.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.channel import Channel

# Windows and transitions run on elapsed time plus this much per reading. Some faults strike per
# reading, not per hour, and at ten readings a second nothing could otherwise be learnt or forgiven.
PER_READING_S = 300.0


class Part:
    """A part of the engine. It names the attributes that are its state, all of them arrays."""

    PER_CHANNEL: ClassVar[tuple[str, ...]] = ()  # first axis: channel
    PER_PAIR: ClassVar[tuple[str, ...]] = ()  # both axes
    SHARED: ClassVar[tuple[str, ...]] = ()

    def advance(self, elapsed_s: float) -> None:
        """Begin a step."""

    def restored(self) -> None:
        """Rebuild whatever is derived from the state."""


@dataclass(frozen=True)
class Snapshot:
    headings: tuple[str, ...]
    arrays: Mapping[str, NDArray[Any]]


def save(parts: Iterable[Part], channels: Sequence[Channel]) -> Snapshot:
    arrays = {
        _key(part, name): np.array(getattr(part, name))
        for part in parts
        for name in (*part.PER_CHANNEL, *part.PER_PAIR, *part.SHARED)
    }
    return Snapshot(tuple(channel.heading for channel in channels), arrays)


def restore(parts: Iterable[Part], channels: Sequence[Channel], snapshot: Snapshot) -> None:
    """Channels that the snapshot lacks keep their state, and lose their covariance with the rest."""
    saved = {heading.casefold(): index for index, heading in enumerate(snapshot.headings)}
    here = [index for index, channel in enumerate(channels) if channel.heading.casefold() in saved]
    there = [saved[channels[index].heading.casefold()] for index in here]
    if not here:
        return
    for part in parts:
        for name in (*part.PER_CHANNEL, *part.PER_PAIR, *part.SHARED):
            source, target = snapshot.arrays.get(_key(part, name)), getattr(part, name)
            if source is None:
                continue
            if name in part.PER_CHANNEL:
                target[here] = source[there]
            elif name in part.PER_PAIR:
                target[here] = target[:, here] = 0
                target[np.ix_(here, here)] = source[np.ix_(there, there)]
            else:
                target[...] = source
        part.restored()


def _key(part: Part, name: str) -> str:
    return f"{type(part).__name__.lower()}.{name}"
