"""Calls that may block for ever, kept off the caller's thread."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")


def seconds_until(deadline_s: float) -> float:
    return max(deadline_s - monotonic(), 0)


class Worker:
    """Runs one call at a time, so a hung call holds one thread and no more.

    The thread is a daemon: those of the standard pool are joined at exit, which would then hang too.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._call: Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._call is not None and not self._call.done()

    def start(self, function: Callable[..., T], *args: object) -> Future[T] | None:
        """None while the last call is still under way."""
        if self.busy:
            return None
        call: Future[T] = Future()

        def run() -> None:
            try:
                call.set_result(function(*args))
            except Exception as error:
                call.set_exception(error)

        Thread(target=run, name=self._name, daemon=True).start()
        self._call = call
        return call

    def join(self, deadline_s: float) -> None:
        if self._call is not None:
            wait([self._call], seconds_until(deadline_s))
