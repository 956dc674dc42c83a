"""Cuts a bus's supply for a moment, through a GPIO value file: the one cure for a locked-up probe."""

from math import inf
from pathlib import Path
from threading import Event
from time import monotonic

from edge_agent.devices.trouble import Trouble
from edge_agent.devices.worker import Worker


class PowerSwitch:
    def __init__(self, path: Path, off_s: float, every_s: float) -> None:
        self._path, self._off_s, self._every_s = path, off_s, every_s
        self._last_s = -inf
        self._worker, self._closing = Worker("power"), Event()
        self._cycles, self._failures = Trouble(str(path)), Trouble(str(path))

    def maybe_cycle(self) -> bool:
        """Start a cycle, unless the last one was too recent."""
        if monotonic() - self._last_s < self._every_s or not self._worker.start(self._cycle):
            return False
        self._last_s = monotonic()
        return True

    def close(self) -> None:
        """Leave the supply on."""
        self._closing.set()
        self._worker.join(monotonic() + 1)

    def _cycle(self) -> None:
        self._cycles.report("cycling the probes' power")
        try:
            self._path.write_text("0\n")
            self._closing.wait(self._off_s)
            self._path.write_text("1\n")
        except OSError as error:
            self._failures.report(f"cannot switch: {error.strerror}")
