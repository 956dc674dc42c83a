"""The arguments that `train`, `replay` and `evaluate` share."""

import argparse
from dataclasses import replace
from pathlib import Path

from edge_agent.core.channel import Channel
from edge_agent.core.errors import InputError
from edge_agent.core.history import History
from edge_agent.gateway.config import Site, load_site
from edge_agent.lab.tables import read_history


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="tidy tables")
    parser.add_argument("--service", type=Path, metavar="service.csv", help="when sensors were cleaned or calibrated")
    parser.add_argument("--config", type=Path, metavar="site.toml", help="use this site's devices, schedule and bars")


def read_site(args: argparse.Namespace) -> Site | None:
    return load_site(args.config) if args.config else None


def input_paths(args: argparse.Namespace) -> list[Path | None]:
    return [*args.files, args.service, args.config]


def read_tables(args: argparse.Namespace, site: Site | None) -> History:
    """With a site, channels wake together, cost and have error bars as they would on its gateway."""
    if not site:
        return read_history(args.files, args.service)
    named = {each.name.casefold(): each for device in site.devices for each in device.channels}

    def describe(channel: Channel) -> Channel:
        found = filter(None, (device.would_find(channel.name) for device in site.devices))
        configured = named.get(channel.name.casefold()) or next(found, channel)
        if configured.unit != channel.unit:
            raise InputError(f"{args.config} has {configured.heading!r}, but the table has {channel.heading!r}")
        compensation = channel.compensation or configured.compensation
        if configured.compensation not in (None, compensation):
            raise InputError(
                f"{args.config} has {channel.name!r} as {configured.compensation} conductivity, "
                f"but the table as {compensation}"
            )
        return site.error_bars.applied(replace(configured, name=channel.name, compensation=compensation))

    history = read_history(args.files, args.service, describe)
    site.error_bars.warn_of_unused(history.channels)
    return history
