"""The contract between the gateway and a driver. Deadlines are readings of `time.monotonic`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from edge_agent.core.channel import Battery, Channel, Reading


class Driver(Protocol):
    """`scan` and `read` run off the main thread, one call at a time. An absent device is no exception."""

    def scan(self) -> Sequence[Channel]:
        """Start a step and list the channels, without waking a sensor."""

    def read(self, names: Sequence[str], deadline_s: float) -> Mapping[str, Reading]:
        """Wake these channels and no others. Return by the deadline, with a fault for each that has no value."""

    def close(self) -> None:
        """Release the device soon, even while a call hangs."""


@dataclass(frozen=True)
class Common:
    """The options that every device has."""

    label: str
    cost: float
    timeout_s: float
    battery: Battery | None = None


@dataclass(frozen=True)
class Device:
    """Validated options. Nothing is touched until `open` is called."""

    common: Common
    open: Callable[[], Driver]
    channels: tuple[Channel, ...] = ()  # those known without asking the hardware
    plugged_in: Callable[[], Sequence[Channel]] = tuple  # any others now there; safe beside a running agent
    would_find: Callable[[str], Channel | None] = lambda name: None  # the channel of that name, were it plugged in


def all_missing(names: Sequence[str], fault: str) -> dict[str, Reading]:
    return dict.fromkeys(names, Reading(None, fault))
