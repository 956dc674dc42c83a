"""The choice of model and schedule, which `replay` and `evaluate` share. The command line wins over site.toml."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge_agent.core.bundle import Bundle
from edge_agent.core.channel import Channel
from edge_agent.core.duration import parse_duration_s
from edge_agent.core.schedule import Schedule
from edge_agent.core.watch import unused_settings
from edge_agent.gateway.config import Site
from edge_agent.lab.output import printable


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, metavar="site.model", help="a bundle from `train`; else the default one")
    aim = parser.add_mutually_exclusive_group()
    aim.add_argument("--duty", type=float, metavar="0.25", help="the share of the readings to spend")
    aim.add_argument("--tolerance", type=float, metavar="0.5", help="the error to stay within, in each channel's unit")
    parser.add_argument("--hypothesis", metavar="NAME", help="`bands`, or a hidden node of the model's own network")
    parser.add_argument("--entropy", type=float, metavar="0.2", help="the most doubt to allow the hypothesis, 0 to 1")
    parser.add_argument("--max-sleep", metavar="2h", help="the longest that a sensor sleeps")


def model_paths(args: argparse.Namespace, site: Site | None) -> list[Path]:
    """Every bundle that the user named: an output may replace none of them."""
    return [path for path in (args.model, site.model if site else None) if path]


def chosen_model(args: argparse.Namespace, site: Site | None) -> Path | None:
    return next(iter(model_paths(args, site)), None)


def chosen_schedule(args: argparse.Namespace, site: Site | None) -> Schedule:
    schedule = site.schedule if site else Schedule()
    hypothesis = schedule.hypothesis if args.hypothesis is None else args.hypothesis
    aims = {"duty": args.duty, "tolerance": args.tolerance, "entropy": args.entropy}
    if any(aim is not None for aim in aims.values()):  # these replace the site's aims, and do not add to them
        schedule = replace(schedule, **aims, tolerances=(), hypothesis=hypothesis)
    else:
        schedule = replace(schedule, hypothesis=hypothesis)
    if args.max_sleep:
        schedule = replace(schedule, max_sleep_s=parse_duration_s(args.max_sleep))
    return schedule


def warn_of_unused(bundle: Bundle, schedule: Schedule, channels: Sequence[Channel]) -> None:
    for problem in unused_settings(schedule, bundle.own_network, channels):
        print(printable(problem), file=sys.stderr)


def warn_of_strangers(bundle: Bundle, channels: Sequence[Channel]) -> None:
    if strangers := printable(", ".join(bundle.strangers(channels))):
        print(f"The model was not trained on {strangers}: they were learnt as they came.", file=sys.stderr)
