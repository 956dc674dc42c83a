"""Reads and validates site.toml."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from edge_agent.core.errors import InputError
from edge_agent.core.patterns import index_named, unmatched
from edge_agent.core.schedule import BANDS, Limit, Schedule
from edge_agent.devices.driver import Device
from edge_agent.devices.registry import configure_device
from edge_agent.devices.table import Table
from edge_agent.gateway.error_bars import ErrorBars
from edge_agent.gateway.toml_file import load_toml, parse_toml

_GATEWAY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_URL = re.compile(r"mqtt://(?:[\w.-]+|\[[0-9a-f:.]+\])(?::[0-9]+)?/?", re.IGNORECASE)
_MAX_KEEPALIVE_S = 65535


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    keepalive_s: int


@dataclass(frozen=True)
class Site:
    gateway: str
    interval_s: float
    state_dir: Path
    outbox_bytes: int
    model: Path | None
    broker: Broker
    devices: tuple[Device, ...]
    schedule: Schedule
    error_bars: ErrorBars


def load_site(path: Path) -> Site:
    return load_toml(path, lambda entries: _site(Table(entries, path.parent)))


def parse_site(text: str, folder: Path) -> Site:
    """Relative paths start from `folder`."""
    return _site(Table(parse_toml(text), folder))


def _site(table: Table) -> Site:
    table.allow(
        "gateway", "interval", "state_dir", "outbox_mb", "model", "mqtt", "device", "schedule", "limit", "error_bars"
    )
    site = Site(
        gateway=table.parsed("gateway", _gateway_name),
        interval_s=table.duration_s("interval", least_s=0.1),
        state_dir=table.path("state_dir", "state"),
        outbox_bytes=round(table.number("outbox_mb", 600, least=1) * 1e6),
        model=table.path("model") if "model" in table else None,
        broker=_broker(table.table("mqtt")),
        devices=tuple(map(configure_device, table.tables("device"))),
        schedule=_schedule(table.table("schedule"), _limits(table.tables("limit"))),
        error_bars=ErrorBars.configure(table.tables("error_bars")),
    )
    if not site.devices:
        raise InputError("there is nothing to read: add a [[device]] table")
    _check_batteries(site.devices)
    return site


def parse_broker_url(url: str) -> tuple[str, int]:
    """The host and port. No message repeats the URL, which may hold a password."""
    if "@" in url:
        raise InputError("a user name or password is not supported; use a local broker that bridges to this one")
    if url.lower().startswith("mqtts:"):
        raise InputError("TLS (mqtts://) is not supported; use a local broker that bridges to this one")
    with suppress(ValueError):
        if _URL.fullmatch(url) and (parts := urlsplit(url)).hostname and parts.port != 0:
            return parts.hostname, parts.port or 1883
    raise InputError('write it like "mqtt://127.0.0.1:1883"')


def _gateway_name(name: str) -> str:
    if not _GATEWAY.fullmatch(name):
        raise InputError(f"{name!r} cannot go in a topic: use a letter or digit, then up to 63 of those or . _ -")
    return name


def _broker(table: Table) -> Broker:
    table.allow("url", "keepalive")
    keepalive_s = table.duration_s("keepalive", "60s", least_s=5, most_s=_MAX_KEEPALIVE_S)
    return Broker(*table.parsed("url", parse_broker_url), round(keepalive_s))


def _check_batteries(devices: Sequence[Device]) -> None:
    channels = [channel for device in devices for channel in device.channels]
    for common in (device.common for device in devices):
        if common.battery and index_named(common.battery.channel, channels) is None:
            raise InputError(f"{common.label}, battery: {unmatched(common.battery.channel, channels)}")


def _schedule(table: Table, limits: tuple[Limit, ...]) -> Schedule:
    table.allow("duty", "tolerance", "tolerances", "max_sleep", "hypothesis", "entropy", "change_entropy", "sequential")
    duty, tolerance, entropy = (table.number(key) if key in table else None for key in ("duty", "tolerance", "entropy"))
    max_sleep_s = table.duration_s("max_sleep") if "max_sleep" in table else None
    own, hypothesis = table.table("tolerances"), table.text("hypothesis") if "hypothesis" in table else None
    tolerances = tuple((pattern, own.number(pattern)) for pattern in own.entries)
    change_entropy = table.number("change_entropy", Schedule.change_entropy)
    sequential = table.boolean("sequential", Schedule.sequential)
    for key in ("change_entropy", "sequential"):
        if key in table and entropy is None:
            raise table.error(f"{key} does nothing without an entropy")
    if "change_entropy" in table and hypothesis == BANDS:
        raise table.error(f'change_entropy is for a node of your own network, not for "{BANDS}"')
    try:
        return Schedule(
            duty, tolerance, max_sleep_s, tolerances, limits, hypothesis, entropy, change_entropy, sequential
        )
    except InputError as error:
        raise table.error(str(error)) from error


def _limits(tables: Sequence[Table]) -> tuple[Limit, ...]:
    limits: dict[str, Limit] = {}
    for table in tables:
        table.allow("name", "channels", "min", "max", "hold")
        low, high = (table.number(key) if key in table else None for key in ("min", "max"))
        if low is None and high is None:
            raise table.error("give a min, a max or both")
        if low is not None and high is not None and low >= high:
            raise table.error(f"min ({low:g}) must be below max ({high:g})")
        if (name := table.text("name", table.where)) in limits:
            raise table.error(f"another limit is named {name!r}")
        limits[name] = Limit(name, table.patterns("channels"), low, high, table.duration_s("hold", "0s"))
    return tuple(limits.values())
