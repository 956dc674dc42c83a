"""Counts a recurring problem, and logs it seldom enough to spare an SD card."""

import logging
from math import inf
from time import monotonic

_log = logging.getLogger(__name__)

_REMINDER_S = 3600.0
_RELAPSE_S = 60.0


class Trouble:
    def __init__(self, subject: str) -> None:
        self.count = 0
        self._subject = subject
        self._logged_s, self._announced = -inf, False

    def report(self, problem: object, count: int = 1) -> None:
        self.count += count
        if monotonic() - self._logged_s >= (_REMINDER_S if self._announced else _RELAPSE_S):
            self._logged_s, self._announced = monotonic(), True
            _log.warning("%s: %s (%d so far)", self._subject, problem, self.count)

    def clear(self) -> None:
        if self._announced:
            self._announced = False
            _log.info("%s: recovered (%d so far)", self._subject, self.count)
