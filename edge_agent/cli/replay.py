"""`edge-agent replay`: recorded readings through the engine, as on the gateway."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from edge_agent.cli.inputs import add_inputs, input_paths, read_site, read_tables
from edge_agent.core.duration import parse_duration_s
from edge_agent.core.engine import Engine
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import Flag
from edge_agent.gateway.model_file import load_bundle
from edge_agent.lab.output import SCALES, replacing, write_verdicts
from edge_agent.lab.progress import progress
from edge_agent.lab.replay import replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--model", type=Path, metavar="site.model", help="a bundle from `train`; else the default one")
    aim = parser.add_mutually_exclusive_group()
    aim.add_argument("--duty", type=float, metavar="0.25", help="the share of the readings to spend")
    aim.add_argument("--tolerance", type=float, metavar="0.5", help="the widest error bar, in each channel's unit")
    parser.add_argument("--max-sleep", metavar="2h", help="the longest that a sensor sleeps")
    parser.add_argument("--scale", choices=SCALES, default="ioc", help="the scale of the flags (default: ioc)")
    parser.add_argument("--out", type=Path, required=True, metavar="out.csv", help="the verdicts, as .csv or .csv.gz")


def run(args: argparse.Namespace) -> None:
    site = read_site(args)
    site_model = site.model if site else None
    with replacing(args.out, [*input_paths(args), args.model, site_model]) as file, progress() as stage:
        history = read_tables(args, site)
        schedule = site.schedule if site else Schedule()
        if args.duty is not None or args.tolerance is not None:
            schedule = replace(schedule, duty=args.duty, tolerance=args.tolerance)
        if args.max_sleep:
            schedule = replace(schedule, max_sleep_s=parse_duration_s(args.max_sleep))
        bundle = load_bundle(args.model or site_model)
        engine = Engine(bundle, history.channels, schedule)
        steps = replay(engine, history, stage("Replaying", len(history)))
        flags = write_verdicts(file, steps, args.scale, zipped=args.out.suffix == ".gz")

    if strangers := bundle.strangers(history.channels):
        print(f"The model was not trained on {', '.join(strangers)}: they were learnt as they came.", file=sys.stderr)
    bad, asleep, missing = flags[Flag.PROBABLY_BAD] + flags[Flag.BAD], flags[Flag.ESTIMATED], flags[Flag.MISSING]
    print(
        f"{args.out}: {flags.total() - asleep - missing:,} measured, of which {bad:,} flagged 3 or 4; "
        f"{asleep:,} imputed; {missing:,} missing",
        file=sys.stderr,
    )
