"""What the engine is told about a site: its channels, their service visits and their answers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args
from unicodedata import normalize

from edge_agent.core.errors import InputError

MAX_CHANNELS = 512
TEMPERATURE_UNIT, CONDUCTIVITY_UNIT = "degC", "mS/cm"

ServiceEvent = Literal["cleaned", "calibrated", "acknowledged"]
SERVICE_EVENTS: tuple[ServiceEvent, ...] = get_args(ServiceEvent)
Compensation = Literal["raw", "specific"]  # conductivity as it is in the water, or as it would be at 25 °C

_HEADING = re.compile(r"([^\[\]]+?)\s*(?:\[([^\[\]]*)\])?")
_UNIT_BY_SPELLING = {"degc": "degC", "°c": "degC", "ms/cm": "mS/cm", "%rh": "%RH"}
_COMPENSATION_BY_SPELLING: dict[str, Compensation] = {
    form.format(kind): kind for kind in get_args(Compensation) for form in ("ms/cm{}", "ms/cm,{}", "{}ms/cm")
}
_WORD = re.compile(r"\d+|[A-Z]?[^\W\d_A-Z]+|[A-Z]+")


class Battery(NamedTuple):
    """The channel that reports a device's battery, and what it reads at each end."""

    channel: str
    empty: float
    full: float


@dataclass(frozen=True)
class Channel:
    """One series of readings.

    Channels that name the same `device` wake together, for one `cost`; with none, a channel wakes alone.
    A device that costs nothing never sleeps. `error_bars` replace those of its unit, for quality 1 to 4.
    `compensation` is no part of the unit or the heading, so a model matches its channel with or without it.
    """

    name: str
    unit: str = ""
    device: str = ""
    cost: float = 1.0
    error_bars: tuple[float, ...] | None = None
    compensation: Compensation | None = None
    battery: Battery | None = None  # of its device

    @classmethod
    def parse(cls, heading: str, device: str = "", cost: float = 1.0, battery: Battery | None = None) -> Self:
        """Read `name [unit]`, or a bare name."""
        match = _HEADING.fullmatch(heading.strip())
        if not match:
            raise InputError(f'{heading!r} is not a channel: write it like "temp [degC]"')
        unit = match[2] or ""
        compensation = _COMPENSATION_BY_SPELLING.get(_spelling(unit))
        return cls(match[1], standard_unit(unit), device, cost, compensation=compensation, battery=battery)

    @property
    def heading(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


def standard_unit(unit: str) -> str:
    """One spelling for each unit that the models know. Any other stays as it is."""
    spelling = _spelling(unit)
    return CONDUCTIVITY_UNIT if spelling in _COMPENSATION_BY_SPELLING else _UNIT_BY_SPELLING.get(spelling, unit.strip())


def _spelling(unit: str) -> str:
    return "".join(unit.lower().split())


def name_words(name: str) -> list[str]:
    """A name's words and numbers, whatever its case and punctuation: `TempTop_01` has temp, top and 1."""
    return [word.casefold().lstrip("0") or "0" for word in _WORD.findall(normalize("NFKC", name))]


def check_channels(channels: Sequence[Channel]) -> None:
    if len(channels) > MAX_CHANNELS:
        raise InputError(f"{len(channels)} channels are more than the limit of {MAX_CHANNELS}")
    for name, count in Counter(channel.name.casefold() for channel in channels).items():
        if count > 1:
            raise InputError(f"two channels are named {name!r}")


class Reading(NamedTuple):
    """A sensor's answer.

    A value alone is an ordinary reading. A fault alone says why there is none (flag 9).
    Both together are a number that the device itself gives away as wrong (flag 4).
    """

    value: float | None
    fault: str | None = None


class Visit(NamedTuple):
    """One line of a service log."""

    time_s: float
    channel: str
    event: ServiceEvent
