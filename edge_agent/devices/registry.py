"""The drivers that a [[device]] table can name."""

from collections.abc import Callable
from typing import NamedTuple

from edge_agent.core.channel import Battery
from edge_agent.devices import lines, w1
from edge_agent.devices.driver import Common, Device
from edge_agent.devices.table import Table, nearest


class Kind(NamedTuple):
    keys: tuple[str, ...]
    default_timeout: str
    configure: Callable[[Table, Common], Device]


DRIVERS = {
    "lines": Kind(lines.KEYS, "5s", lines.configure),
    "w1": Kind(w1.KEYS, "10s", w1.configure),
}
_COMMON_KEYS = ("driver", "cost", "timeout", "battery")


def configure_device(table: Table) -> Device:
    if "driver" not in table:  # it may only be misspelt
        table.allow(*_COMMON_KEYS, *(key for kind in DRIVERS.values() for key in kind.keys))
    name = table.text("driver")
    if name not in DRIVERS:
        raise table.error(f"unknown driver {name!r}; the nearest known driver is {nearest(name, DRIVERS)!r}")
    kind = DRIVERS[name]
    table.allow(*_COMMON_KEYS, *kind.keys)
    timeout_s = table.duration_s("timeout", kind.default_timeout, least_s=0.01)
    cost, battery = table.number("cost", 1, least=0), _battery(table.table("battery")) if "battery" in table else None
    return kind.configure(table, Common(f"{table.where} ({name})", cost, timeout_s, battery))


def _battery(table: Table) -> Battery:
    table.allow("channel", "empty", "full")
    battery = Battery(table.text("channel"), table.number("empty"), table.number("full"))
    if battery.empty >= battery.full:
        raise table.error(f"empty ({battery.empty:g}) must be below full ({battery.full:g})")
    return battery
