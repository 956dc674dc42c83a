"""Progress bars on standard error, drawn only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

from rich.console import Console
from rich.progress import Progress

Tick: TypeAlias = Callable[[], None]  # one unit of work is done
Stage: TypeAlias = Callable[[str, int], Tick]  # begins a piece of work of so many units


@contextmanager
def progress() -> Iterator[Stage]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        yield lambda description, units: partial(bars.advance, bars.add_task(description, total=units))
