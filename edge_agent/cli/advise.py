"""`edge-agent advise`: which loggers of a trial to keep, and how long their batteries will last."""

import argparse
import gzip
import io
import sys
from contextlib import nullcontext
from math import isfinite, nan
from pathlib import Path

from edge_agent.core.channel import check_channels, standard_unit
from edge_agent.core.duration import parse_duration_s
from edge_agent.core.errors import InputError
from edge_agent.lab.advice import advise
from edge_agent.lab.advice_text import as_csv, as_text
from edge_agent.lab.battery import Battery
from edge_agent.lab.output import replacing
from edge_agent.lab.progress import Stage, progress
from edge_agent.lab.tables import read_history
from edge_agent.lab.trial import Trial, join_files

_USUAL_DUTIES = (1.0, 0.5, 0.25, 0.1)
_NEEDED_FOR_BATTERY = ("capacity_mah", "sleep_ua", "awake_ma", "awake_s")
_OPTIONAL_FOR_BATTERY = ("self_discharge", "interval", "duty")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="tidy tables: one per trip, or per logger")
    parser.add_argument(
        "--tolerance",
        action="append",
        default=[],
        metavar="0.5",
        help="the error to accept in a dropped sensor; with several units, one for each, like degC=0.5",
    )
    parser.add_argument("--out", type=Path, metavar="curve.csv", help="also write the error for each count")
    battery = parser.add_argument_group("battery life", "The first four go together.")
    battery.add_argument("--capacity-mah", type=_positive, metavar="2400", help="usable capacity")
    battery.add_argument("--sleep-ua", type=_not_negative, metavar="10", help="current asleep, in microamperes")
    battery.add_argument("--awake-ma", type=_positive, metavar="40", help="mean current awake, in milliamperes")
    battery.add_argument("--awake-s", type=_positive, metavar="2", help="seconds awake to take and send one reading")
    battery.add_argument("--self-discharge", type=_not_negative, metavar="1", help="percent a year; else left out")
    battery.add_argument("--interval", metavar="15min", help="between readings at full rate; else that of the tables")
    battery.add_argument("--duty", type=_positive, metavar="0.25", help="the share of the readings to take")


def run(args: argparse.Namespace) -> None:
    _check_battery_options(args)
    tolerances = dict(map(_tolerance, args.tolerance))
    interval_s = None if args.interval is None else parse_duration_s(args.interval)
    with replacing(args.out, args.files) if args.out else nullcontext() as file, progress() as stage:
        trial = _read_trial(args.files, stage)
        battery = _maybe_battery(args, trial.interval_s if interval_s is None else interval_s)
        advices = advise(trial, _by_unit(tolerances, trial), stage)
        if file:
            table = as_csv(advices).encode()
            file.write(gzip.compress(table, mtime=0) if args.out.suffix == ".gz" else table)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every encoding can spell every channel
    duties = sorted({1.0, args.duty}, reverse=True) if args.duty else _USUAL_DUTIES
    sys.stdout.write(as_text(trial, advices, battery, duties))


def _read_trial(paths: list[Path], stage: Stage) -> Trial:
    """One by one, since merging by time would lose where each trip ends."""
    tick, files = stage("Reading", len(paths)), []
    for path in paths:
        files.append((str(path), read_history([path])))
        tick()
    trial = join_files(files)
    check_channels(trial.channels)
    return trial


def _tolerance(text: str) -> tuple[str | None, float]:
    unit, equals, number = text.rpartition("=")
    try:
        return standard_unit(unit) if equals else None, _positive(number)
    except argparse.ArgumentTypeError as error:
        raise InputError(f"--tolerance: {error}: write it like 0.5 or degC=0.5") from None


def _by_unit(tolerances: dict[str | None, float], trial: Trial) -> dict[str, float]:
    """A tolerance with no unit serves every unit that has none of its own."""
    units = list(dict.fromkeys(channel.unit for channel in trial.channels))
    for unit in tolerances:
        if unit is not None and unit not in units:
            raise InputError(f"--tolerance: no channel is in {unit!r}: the units are {', '.join(map(repr, units))}")
    return {unit: tolerance for unit in units if (tolerance := tolerances.get(unit, tolerances.get(None)))}


def _check_battery_options(args: argparse.Namespace) -> None:
    given = [name for name in (*_NEEDED_FOR_BATTERY, *_OPTIONAL_FOR_BATTERY) if getattr(args, name) is not None]
    lacking = [f"--{name.replace('_', '-')}" for name in _NEEDED_FOR_BATTERY if name not in given]
    if given and lacking:
        raise InputError(f"--{given[0].replace('_', '-')} is for battery life, which also needs {', '.join(lacking)}")
    if args.duty and args.duty > 1:
        raise InputError(f"--duty is {args.duty:g}, but it is a share of at most 1: write it like 0.25")


def _maybe_battery(args: argparse.Namespace, interval_s: float | None) -> Battery | None:
    if args.capacity_mah is None:
        return None
    if interval_s is None:
        raise InputError("no channel was read twice, so the tables have no interval: give --interval")
    self_discharge_per_year = (args.self_discharge or 0) / 100
    return Battery(
        args.capacity_mah, args.sleep_ua / 1000, args.awake_ma, args.awake_s, interval_s, self_discharge_per_year
    )


def _not_negative(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = nan
    if not isfinite(number) or number < 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return number


def _positive(text: str) -> float:
    if not (number := _not_negative(text)):
        raise argparse.ArgumentTypeError("it must be above 0")
    return number
