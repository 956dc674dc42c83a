"""The entry point: picks a command, and turns the user's errors into one line."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from edge_agent.core.errors import InputError

# Each is a module here with add_arguments(parser) and run(args).
COMMANDS = {
    "demo": "run the agent on a simulated reefer container and wharf",
    "run": "read the sensors, judge the readings and publish them",
    "service": "record that sensors were cleaned or calibrated, or that a shift is real",
    "train": "make a site's model bundle from its history",
    "compile": "put a network of your own into a model bundle, to serve as the hypothesis",
    "replay": "judge recorded readings as the gateway would have",
    "evaluate": "score the flags against your labels",
    "advise": "say which loggers of a trial to keep, and how long their batteries will last",
}
EXTRAS = {
    "demo": "demo",
} | dict.fromkeys(("train", "compile", "replay", "evaluate", "advise"), "lab")
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # OpenBLAS reads this as numpy loads. Our matrices are small, and its helper threads spin after each call.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are cleared away
    try:
        _dispatch(words)
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if words[0] not in EXTRAS or str(error.name).startswith("edge_agent"):
            raise
        return _refuse(f'{words[0]} needs {error.name}: in the project\'s folder, pip install ".[{EXTRAS[words[0]]}]"')
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return 0


def _dispatch(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="edge-agent", description=import_module("edge_agent").__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"edge_agent.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    args.run(args)


def _refuse(message: str) -> int:
    print("edge-agent:", " ".join(message.splitlines()), file=sys.stderr)
    return EXIT_BAD_INPUT
