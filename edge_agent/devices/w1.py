"""Thermometers on the Linux 1-Wire bus.

Opening a probe's `w1_slave` wakes it and blocks for a conversion. Each probe has its own worker,
so conversions overlap and a probe that hangs costs no other its reading.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import monotonic

from edge_agent.core.channel import MAX_CHANNELS, Channel, Reading
from edge_agent.devices.driver import Common, Device
from edge_agent.devices.power import PowerSwitch
from edge_agent.devices.scratchpad import POWER_ON_RESET, decode
from edge_agent.devices.table import Table
from edge_agent.devices.trouble import Trouble
from edge_agent.devices.worker import Worker

KEYS = ("path", "names", "power")

_ROM = re.compile(r"(10|22|28|3b|42)-[0-9a-f]{12}")
_UNIT = "degC"
_MAX_FILE_BYTES = 256
_CLONE_AT_POWER_ON = Reading(25.0)
_FASTEST_CONVERSION_S = 0.09


@dataclass(frozen=True)
class Options:
    path: Path
    names: Mapping[str, str]  # by ROM id


def configure(table: Table, common: Common) -> Device:
    names, renames = {}, table.table("names")
    for rom in renames.entries:
        if not _ROM.fullmatch(rom.lower()):
            raise renames.error(f"{rom!r} is not a thermometer's ROM id, such as 28-0000075a1b2c")
        channel = renames.parsed(rom, Channel.parse)
        if channel.unit not in ("", _UNIT):
            raise renames.error(f"{rom} reads {_UNIT}, not {channel.unit}")
        if _ROM.fullmatch(channel.name):  # it would clash when that probe is plugged in
            raise renames.error(f"{rom} cannot take a ROM id as its name")
        if rom.lower() in names:
            raise renames.error(f"{rom} is named twice")
        names[rom.lower()] = channel.name
    options = Options(table.path("path", "/sys/bus/w1/devices"), names)
    named = tuple(_channel(name, common) for name in names.values())
    unnamed, would_find = partial(_unnamed, common, options), partial(_would_find, common)
    if "power" not in table:
        return Device(common, partial(W1, common, options), named, unnamed, would_find)

    power = table.table("power")
    power.allow("path", "off", "every")
    off_s = power.duration_s("off", "3s")
    switch = partial(PowerSwitch, power.path("path"), off_s, power.duration_s("every", "10min", least_s=2 * off_s))
    return Device(common, lambda: W1(common, options, switch()), named, unnamed, would_find)


def _channel(name: str, common: Common) -> Channel:
    return Channel(name, _UNIT, cost=common.cost, battery=common.battery)


def _would_find(common: Common, name: str) -> Channel | None:
    return _channel(name, common) if _ROM.fullmatch(name.lower()) else None


def _unnamed(common: Common, options: Options) -> list[Channel]:
    return [_channel(rom, common) for rom in sorted(_roms_in(options.path) - options.names.keys())]


@dataclass
class _Probe:
    rom: str
    channel: Channel
    worker: Worker = field(default_factory=partial(Worker, "w1 probe"))
    proven: bool = False  # it has converted since it last may have lost power


class W1:
    def __init__(self, common: Common, options: Options, power: PowerSwitch | None = None) -> None:
        self._path, self._power = options.path, power
        self._template = _channel("", common)
        self._probes = {rom: self._probe(rom, name) for rom, name in options.names.items()}
        self._present: set[str] = set()
        self._lost: set[str] = set()  # since the last power cycle
        self._bus, self._bulk = Trouble(common.label), Trouble(common.label)

    def scan(self) -> list[Channel]:
        present = _roms_in(self._path)
        for rom in sorted(present - self._probes.keys())[: max(MAX_CHANNELS - len(self._probes), 0)]:
            self._probes[rom] = self._probe(rom, rom)
        self._lost = (self._lost | self._present) - present
        self._present = present
        if present:
            self._bus.clear()
        else:
            self._bus.report(f"no probe under {self._path}")

        cycled = False
        if self._power and (self._lost or not present) and (cycled := self._power.maybe_cycle()):
            self._lost.clear()
        for probe in self._probes.values():
            if cycled or probe.rom not in present:
                probe.proven = False
        return [probe.channel for probe in self._probes.values()]

    def read(self, names: Sequence[str], deadline_s: float) -> dict[str, Reading]:
        wanted = [probe for probe in self._probes.values() if probe.channel.name in names]
        ready = {probe.rom for probe in wanted if probe.rom in self._present and not probe.worker.busy}
        stale = self._convert_in_bulk(ready)
        # Each call gets a list of its own, so an answer that comes late lands where nobody looks.
        answers = {probe.rom: [Reading(None, self._excuse(probe.rom, ready))] for probe in wanted}
        for rom in ready:
            self._probes[rom].worker.start(self._ask, self._probes[rom], rom in stale, answers[rom], deadline_s)
        for rom in ready:
            self._probes[rom].worker.join(deadline_s)
        return {probe.channel.name: answers[probe.rom][-1] for probe in wanted}

    def close(self) -> None:
        if self._power:
            self._power.close()

    def _probe(self, rom: str, name: str) -> _Probe:
        return _Probe(rom, replace(self._template, name=name))

    def _excuse(self, rom: str, ready: set[str]) -> str:
        if rom in self._present:
            return "timeout" if rom in ready else "busy"
        return "absent" if self._present else "bus_fault"

    def _ask(self, probe: _Probe, stale: bool, answers: list[Reading], deadline_s: float) -> None:
        if stale:
            self._fetch(probe.rom)
        reading = self._fetch(probe.rom)
        if reading == _CLONE_AT_POWER_ON and not probe.proven:
            reading = reading._replace(fault=POWER_ON_RESET)
        answers.append(reading)
        if reading.fault and monotonic() < deadline_s:
            answers.append(self._fetch(probe.rom))
        probe.proven = not answers[-1].fault

    def _fetch(self, rom: str) -> Reading:
        try:
            with (self._path / rom / "w1_slave").open("rb") as file:
                return decode(rom[:2], file.read(_MAX_FILE_BYTES))
        except OSError:
            return Reading(None, "unreadable")

    def _convert_in_bulk(self, ready: set[str]) -> set[str]:
        """Convert each bus whose probes are all to be read. Return the probes that may hold an old result."""
        stale: set[str] = set()
        for control in self._path.glob("w1_bus_master*/therm_bulk_read"):
            members = _roms_in(control.parent)
            try:
                if len(members) > 1 and members <= ready and self._trigger(control):
                    continue
                # The kernel keeps an uncollected result for ever, and hands it over as if it were new.
                if control.read_bytes().strip() != b"0":
                    stale |= members
            except OSError:
                stale |= members
        return stale

    def _trigger(self, control: Path) -> bool:
        start_s = monotonic()
        try:
            control.write_bytes(b"trigger\n")
        except OSError as error:
            self._bulk.report(f"no bulk conversion, so probes convert singly: {control}: {error.strerror}")
            return False
        # The write claims success even when the bus did not reset; only its speed gives that away.
        return monotonic() - start_s >= _FASTEST_CONVERSION_S


def _roms_in(folder: Path) -> set[str]:
    with suppress(OSError):
        return {entry.name for entry in folder.iterdir() if _ROM.fullmatch(entry.name)}
    return set()
