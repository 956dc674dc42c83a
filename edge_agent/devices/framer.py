"""Cuts a byte stream into whole lines. It does no I/O, and time is passed in."""

import re
from typing import NamedTuple

MAX_LINE_BYTES = 4096

_LINE_END = re.compile(rb"[\r\n]+")


class Line(NamedTuple):
    """A whole line without its ending, or the reason why one was dropped."""

    text: bytes
    fault: str | None = None


class Framer:
    """A line that breaks a limit is skipped up to its ending, since its tail would parse as a number."""

    def __init__(self, max_line_s: float, mid_line: bool) -> None:
        self._max_line_s, self._began_s = max_line_s, 0.0
        self._partial: bytes | None = None if mid_line else b""  # None while skipping

    def feed(self, chunk: bytes, now_s: float) -> list[Line]:
        lines = self.abandon_line() if now_s - self._began_s > self._max_line_s else []
        for index, piece in enumerate(_LINE_END.split(chunk)):
            if index:  # an ending came before this piece
                if self._partial:
                    lines.append(Line(self._partial))
                self._partial = b""
            if self._partial is None:
                continue
            if not self._partial:
                self._began_s = now_s
            self._partial += piece
            if len(self._partial) > MAX_LINE_BYTES:
                lines += self.abandon_line("line_too_long")
        return lines

    def abandon_line(self, fault: str = "fragment") -> list[Line]:
        """Drop the line under way, if there is one."""
        if not self._partial:
            return []
        self._partial = None
        return [Line(b"", fault)]
