"""A serial port that is always listened to, and reopened whenever it fails.

Left unread between steps, the kernel's buffer would fill and keep the oldest bytes, not the newest.
"""

from collections.abc import Callable
from contextlib import suppress
from threading import Condition, Event, Thread
from time import monotonic
from typing import Any

import serial

from edge_agent.core.errors import InputError
from edge_agent.devices.backoff import Backoff
from edge_agent.devices.framer import Framer, Line
from edge_agent.devices.trouble import Trouble

_IDLE_S = 0.5  # how soon a silent port notices that it should close
_WRITE_TIMEOUT_S = 1.0
_MIN_QUIET_S = 0.05  # USB adapters hold bytes back for 16 ms
_QUIET_BITS = 50
_MAX_BACKOFF_S = 10.0


def checked_url(url: str) -> str:
    try:
        with suppress(OSError):  # a device may be absent for now
            serial.serial_for_url(url, do_not_open=True)
    except (ValueError, TypeError) as error:
        raise InputError("not a device path or a pyserial URL, such as socket://HOST:PORT") from error
    return url


class LinePort:
    """`on_line` is called with `changed` held. That is notified after each line and change of state."""

    def __init__(self, label: str, url: str, baud: int, max_line_s: float, on_line: Callable[[Line], None]) -> None:
        self.changed = Condition()
        self.failed = False  # not before the first attempt to open has ended
        self._url, self._baud, self._max_line_s, self._on_line = url, baud, max_line_s, on_line
        self._open: tuple[Any, Framer] | None = None
        self._trouble, self._closing = Trouble(label), Event()
        self._thread = Thread(target=self._keep_open, name=label, daemon=True)

    @property
    def ready(self) -> bool:
        return self._open is not None

    def start(self) -> None:
        self._thread.start()

    def ask(self, command: bytes) -> bool:
        """Send a command, with `changed` held. A line that began before it cannot be the answer."""
        if self._open is None:
            return False
        port, framer = self._open
        for line in framer.abandon_line():
            self._on_line(line)
        try:
            port.write(command)
        except OSError as error:
            self._trouble.report(error)
            return False
        return True

    def close(self) -> None:
        self._closing.set()
        self._thread.join(4 * _IDLE_S)

    def _keep_open(self) -> None:
        backoff = Backoff(_MAX_BACKOFF_S)
        quiet_s = max(_MIN_QUIET_S, _QUIET_BITS / self._baud)
        # pyserial refuses a write timeout for RFC 2217, whose socket has its own.
        write_timeout_s = None if self._url.lower().startswith("rfc2217:") else _WRITE_TIMEOUT_S
        while not self._closing.is_set():
            try:
                # Closed before the pause: while it is held, a replugged adapter gets another name.
                with serial.serial_for_url(
                    self._url, self._baud, timeout=quiet_s, write_timeout=write_timeout_s, exclusive=True
                ) as port:
                    self._listen(port)
            except Exception as error:  # pyserial lets termios and URL errors through
                self._trouble.report(error)
                self._set_open(None)
                self._closing.wait(backoff.next_pause_s())

    def _listen(self, port: Any) -> None:
        # Bytes that come at once may be the tail of a line. After a silence, they begin one.
        chunk = port.read(1)
        framer = Framer(self._max_line_s, mid_line=bool(chunk))
        port.timeout = _IDLE_S
        self._set_open((port, framer))
        try:
            while not self._closing.is_set():
                if chunk:
                    self._trouble.clear()
                    with self.changed:
                        for line in framer.feed(chunk, monotonic()):
                            self._on_line(line)
                            self.changed.notify_all()
                chunk = port.read(port.in_waiting or 1)
        finally:
            self._set_open(None)

    def _set_open(self, now_open: tuple[Any, Framer] | None) -> None:
        with self.changed:
            self._open, self.failed = now_open, now_open is None
            self.changed.notify_all()
