"""`edge-agent demo`: the real agent on two simulated sites."""

import argparse
import io
import logging
import signal
import sys
from contextlib import nullcontext, suppress
from functools import partial
from math import inf

from edge_agent.core.errors import InputError
from edge_agent.demo.broker import embedded_broker
from edge_agent.demo.play import play
from edge_agent.demo.sites import simulated_sites
from edge_agent.demo.subscriber import Subscriber
from edge_agent.gateway.config import parse_broker_url

_DEFAULT_STEPS = 700
_DEFAULT_LIMIT_S = 40.0
_MAX_STEPS = 10_000  # every message is kept until the summary
_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps, seed = partial(_whole_number, "--steps", 1, _MAX_STEPS), partial(_whole_number, "--seed", 0, 2**32 - 1)
    parser.add_argument("--broker", type=_url, metavar="mqtt://HOST:PORT", help="instead of an embedded one")
    parser.add_argument("--steps", type=steps, metavar="N", help=f"steps for each site (default {_DEFAULT_STEPS})")
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="picks the weather and faults (default 0)")


def run(args: argparse.Namespace) -> None:
    logging.disable()  # a log line would tear the table, and trouble that matters shows in the messages
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has ±
    sites = simulated_sites(args.steps or _DEFAULT_STEPS, args.seed)
    with (
        nullcontext(args.broker) if args.broker else embedded_broker() as url,
        Subscriber(url, (site.gateway for site in sites)) as subscriber,
    ):
        for number in _ENDING_SIGNALS:  # heeded between steps, so that none cuts the clearing up short
            signal.signal(number, lambda *_: subscriber.interrupt())
        play(sites, url, subscriber, inf if args.steps else _DEFAULT_LIMIT_S)


def _whole_number(option: str, least: int, most: int, text: str) -> int:
    with suppress(ValueError):
        if least <= int(text) <= most:
            return int(text)
    raise InputError(f"{option} takes a whole number from {least} to {most}, not {text!r}")


def _url(text: str) -> str:
    try:
        parse_broker_url(text)
    except InputError as error:
        raise InputError(f"--broker: {error}") from error
    return text
