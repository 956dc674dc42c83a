"""The time that steps are scheduled and stamped by. Deadlines for I/O are always real."""

import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol


class Clock(Protocol):
    def wall_s(self) -> float:
        """Unix time, which may jump."""

    def monotonic_s(self) -> float: ...

    def sleep(self, duration_s: float) -> None: ...

    def interrupt(self) -> None:
        """End this sleep or the next. Safe in a signal handler."""


class SystemClock:
    def __init__(self) -> None:
        self._interruptions: SimpleQueue[None] = SimpleQueue()  # an Event can deadlock in a signal handler

    def wall_s(self) -> float:
        return time.time()

    def monotonic_s(self) -> float:
        return time.monotonic()

    def sleep(self, duration_s: float) -> None:
        with suppress(Empty):
            self._interruptions.get(timeout=duration_s)

    def interrupt(self) -> None:
        self._interruptions.put(None)


class SimulatedClock:
    """Time that passes only by sleeping, and at once."""

    def __init__(self, start_s: float) -> None:
        self.start_s, self._elapsed_s = start_s, 0.0

    def wall_s(self) -> float:
        return self.start_s + self._elapsed_s

    def monotonic_s(self) -> float:
        return self._elapsed_s

    def sleep(self, duration_s: float) -> None:
        self._elapsed_s += duration_s

    def interrupt(self) -> None:
        """No sleep lasts long enough to need it."""
