"""Rare bursts at full rate. Sensors that only ever take turns show little of how they move together."""

import numpy as np

from edge_agent.core.memory import Part

BURST_STEPS = 3

_SHARE_OF_DUTY = 0.025  # at most
_DUTY_OF_A_TOLERANCE = 0.25


class Bursts(Part):
    SHARED = ("since_steps", "full_steps")

    def __init__(self, duty: float | None) -> None:
        self._gap_steps = BURST_STEPS / (_SHARE_OF_DUTY * (duty or _DUTY_OF_A_TOLERANCE))
        self.since_steps = np.zeros(())  # since the last, whatever caused it
        self.full_steps = np.zeros(())  # in a row

    @property
    def due(self) -> bool:
        """A step that woke everyone anyway is the cheapest start, so one is waited for."""
        return float(self.since_steps) >= self._gap_steps * (1 if self.full_steps else 2)

    def settle(self, full: bool) -> None:
        self.full_steps[()] = (self.full_steps + 1) * full
        self.since_steps[()] = (self.since_steps + 1) * (self.full_steps < BURST_STEPS)
