"""`edge-agent replay`: recorded readings through the engine, as on the gateway."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from edge_agent.cli.engine_options import (
    add_engine_options,
    chosen_model,
    chosen_schedule,
    model_paths,
    warn_of_strangers,
    warn_of_unused,
)
from edge_agent.cli.inputs import add_inputs, input_paths, read_site, read_tables
from edge_agent.core.engine import Engine
from edge_agent.core.errors import InputError
from edge_agent.core.verdict import Flag
from edge_agent.gateway.model_file import load_bundle
from edge_agent.lab.beliefs import with_beliefs_written
from edge_agent.lab.output import SCALES, replacing, write_verdicts
from edge_agent.lab.progress import progress
from edge_agent.lab.replay import replay
from edge_agent.lab.shifts import ShiftLog
from edge_agent.lab.shortfalls import ShortfallLog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_engine_options(parser)
    parser.add_argument("--scale", choices=SCALES, default="ioc", help="the scale of the flags (default: ioc)")
    parser.add_argument("--out", type=Path, required=True, metavar="out.csv", help="the verdicts, as .csv or .csv.gz")
    parser.add_argument("--beliefs", type=Path, metavar="beliefs.csv", help="also write the hypothesis at each step")


def run(args: argparse.Namespace) -> None:
    site = read_site(args)
    schedule, inputs = chosen_schedule(args, site), [*input_paths(args), *model_paths(args, site)]
    if args.beliefs and not schedule.hypothesis:
        raise InputError("--beliefs needs a hypothesis: give --hypothesis, or one in the [schedule] of --config")
    if args.beliefs and args.beliefs.resolve() == args.out.resolve():
        raise InputError("--beliefs and --out must be different files")
    with (
        replacing(args.out, inputs) as file,
        replacing(args.beliefs, inputs, "--beliefs") if args.beliefs else nullcontext() as beliefs_file,
        progress() as stage,
    ):
        history = read_tables(args, site)
        bundle = load_bundle(chosen_model(args, site))
        engine, shifts = Engine(bundle, history.channels, schedule), ShiftLog(history.channels)
        shortfalls = ShortfallLog()
        steps = shortfalls.watch(shifts.watch(replay(engine, history, stage("Replaying", len(history)))))
        if beliefs_file:
            steps = with_beliefs_written(beliefs_file, steps, zipped=args.beliefs.suffix == ".gz")
        flags = write_verdicts(file, steps, args.scale, zipped=args.out.suffix == ".gz")

    warn_of_strangers(bundle, history.channels)
    warn_of_unused(bundle, schedule, history.channels)
    bad, asleep, missing = flags[Flag.PROBABLY_BAD] + flags[Flag.BAD], flags[Flag.ESTIMATED], flags[Flag.MISSING]
    print(
        f"{args.out}: {flags.total() - asleep - missing:,} measured, of which {bad:,} flagged 3 or 4; "
        f"{asleep:,} imputed; {missing:,} missing",
        *shifts.lines(),
        *shortfalls.lines(),
        sep="\n",
        file=sys.stderr,
    )
