"""`edge-agent compile`: a network of the user's own, into a model bundle."""

import argparse
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_agent.core.bundle import to_bytes
from edge_agent.core.channel import Channel, check_channels
from edge_agent.core.dbn import Network
from edge_agent.core.errors import InputError
from edge_agent.core.schedule import BANDS
from edge_agent.gateway.model_file import load_bundle
from edge_agent.gateway.toml_file import load_toml
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.output import printable, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", type=Path, metavar="NETWORK.toml", help="its observed nodes are named for channels")
    parser.add_argument("--model", type=Path, metavar="old.model", help="add it to this bundle, not to the default one")
    parser.add_argument("--out", type=Path, required=True, metavar="site.model", help="the bundle to write")


def run(args: argparse.Namespace) -> None:
    network = load_toml(args.network, _compiled)
    with replacing(args.out, [args.network, args.model]) as file:
        file.write(to_bytes(replace(load_bundle(args.model), own_network=network)))
    hidden, observed = (", ".join(node.name for node in nodes) for nodes in (network.hidden, network.observed))
    print(printable(f"{args.out}: infers {hidden} from the channels {observed}"), file=sys.stderr)


def _compiled(declaration: Mapping[str, Any]) -> Network:
    network = compile_network(declaration)
    if any(node.name == BANDS for node in network.hidden):
        raise InputError(f'rename the node "{BANDS}": that is the hypothesis of the [[limit]] tables')
    for node in network.hidden:
        if not all(isinstance(state, str) for state in node.states) or len(set(node.states)) < len(node.states):
            raise InputError(f"{node.name}: its `states` must be different names, in quotes")
    check_channels([Channel.parse(node.name) for node in network.observed])
    return network
