"""Pauses between attempts to reconnect."""

from time import monotonic

_FIRST_PAUSE_S = 0.25


class Backoff:
    """The pause doubles, and starts afresh only after a long success, so a flapping link is slowed too."""

    def __init__(self, max_pause_s: float) -> None:
        self._max_pause_s, self._pause_s, self._resumed_s = max_pause_s, 0.0, monotonic()

    def next_pause_s(self) -> float:
        if monotonic() - self._resumed_s > self._max_pause_s:
            self._pause_s = 0
        self._pause_s = min(2 * self._pause_s or _FIRST_PAUSE_S, self._max_pause_s)
        self._resumed_s = monotonic() + self._pause_s
        return self._pause_s
