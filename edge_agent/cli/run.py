"""`edge-agent run`: the gateway itself."""

import argparse
import logging
import signal
from pathlib import Path

from edge_agent.gateway.agent import Agent
from edge_agent.gateway.config import load_site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="site.toml", help="the site's configuration")


def run(args: argparse.Namespace) -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    with Agent(load_site(args.config)) as agent:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: agent.stop())
        agent.run()
