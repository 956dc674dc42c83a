"""A user's TOML file. Every complaint about it is one line that starts with its path."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from edge_agent.core.errors import InputError

T = TypeVar("T")


def load_toml(path: Path, interpret: Callable[[dict[str, Any]], T]) -> T:
    try:
        return interpret(parse_toml(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from error
