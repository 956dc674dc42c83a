"""What the user asks of the scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.errors import InputError
from edge_agent.core.patterns import best_match, matches

BANDS = "bands"  # the hypothesis that is no node of a network


@dataclass(frozen=True)
class Limit:
    """Its channels form a zone."""

    name: str
    channels: tuple[str, ...]  # patterns
    low: float | None = None
    high: float | None = None
    hold_s: float = 0.0

    def members(self, channels: Sequence[Channel]) -> Mask:
        return np.array([any(matches(pattern, each) for pattern in self.channels) for each in channels], bool)


@dataclass(frozen=True)
class Schedule:
    """With no duty, tolerance or entropy, every sensor is read at every step."""

    duty: float | None = None  # the share of full-rate cost to spend
    tolerance: float | None = None  # the error not to exceed 95% of the time, in each channel's own unit
    max_sleep_s: float | None = None  # overrides all else
    tolerances: tuple[tuple[str, float], ...] = ()  # by pattern, in place of `tolerance`
    limits: tuple[Limit, ...] = ()
    hypothesis: str | None = None  # BANDS, or a hidden node of the bundle's own network
    entropy: float | None = None  # the most to allow the hypothesis, normalised; with none it is only followed
    change_entropy: float = 0.5  # the share of the doubt about a change that a step's readings may leave
    sequential: bool = True

    def __post_init__(self) -> None:
        for name, value in (("a tolerance", self.tolerance), ("an entropy", self.entropy)):
            if self.duty is not None and value is not None:
                raise InputError(f"give a duty or {name}, not both")
        if self.duty is not None and not 0 < self.duty <= 1:
            raise InputError(f"duty is a share above 0 and at most 1, such as 0.25, not {self.duty:g}")
        own = [(f"the tolerance of {pattern!r}", value) for pattern, value in self.tolerances]
        for name, value in (("tolerance", self.tolerance), ("max_sleep", self.max_sleep_s), *own):
            if value is not None and not 0 < value < 1e15:
                raise InputError(f"{name} must be above 0 and under 1e15, not {value:g}")
        if self.tolerances and self.tolerance is None:
            raise InputError("tolerances needs a tolerance too, for the channels that it does not name")
        self._check_hypothesis()

    @property
    def sleeps(self) -> bool:
        return self.tolerance is not None or self.entropy is not None or (self.duty is not None and self.duty < 1)

    @property
    def default_cap_steps(self) -> float:
        """The longest gap between readings when no `max_sleep_s` is given."""
        return 3 / self.duty if self.duty else 16

    def plain(self) -> "Schedule":
        """Without all that names a channel or a node."""
        return Schedule(self.duty, self.tolerance, self.max_sleep_s)

    def tolerance_of(self, channels: Sequence[Channel]) -> Floats | None:
        if self.tolerance is None:
            return None
        return np.array([best_match(dict(self.tolerances), each) or self.tolerance for each in channels], float)

    def _check_hypothesis(self) -> None:
        if self.entropy is not None and not 0 < self.entropy < 1:
            raise InputError(f"entropy is between 0 (certain) and 1 (no idea), such as 0.2, not {self.entropy:g}")
        if not 0 < self.change_entropy <= 1:
            raise InputError(f"change_entropy is a share above 0 and at most 1, not {self.change_entropy:g}")
        if self.entropy is not None and self.hypothesis is None:
            raise InputError(f'an entropy needs a hypothesis: "{BANDS}", or a hidden node of your network')
        if self.hypothesis == BANDS and not self.limits:
            raise InputError(f'the hypothesis "{BANDS}" needs a [[limit]] table in site.toml')
