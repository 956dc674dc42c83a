"""What the user asks of the scheduler."""

from dataclasses import dataclass

from edge_agent.core.errors import InputError


@dataclass(frozen=True)
class Schedule:
    """With neither a duty nor a tolerance, every sensor is read at every step."""

    duty: float | None = None  # the share of full-rate cost to spend
    tolerance: float | None = None  # the widest error bar to allow, in each channel's own unit
    max_sleep_s: float | None = None  # overrides both

    def __post_init__(self) -> None:
        if self.duty is not None and self.tolerance is not None:
            raise InputError("give a duty or a tolerance, not both")
        if self.duty is not None and not 0 < self.duty <= 1:
            raise InputError(f"duty is a share above 0 and at most 1, such as 0.25, not {self.duty:g}")
        for name, value in (("tolerance", self.tolerance), ("max_sleep", self.max_sleep_s)):
            if value is not None and not 0 < value < 1e15:
                raise InputError(f"{name} must be above 0 and under 1e15, not {value:g}")

    @property
    def sleeps(self) -> bool:
        return self.tolerance is not None or (self.duty is not None and self.duty < 1)

    @property
    def default_cap_steps(self) -> float:
        """The longest gap between readings when no `max_sleep_s` is given."""
        return 3 / self.duty if self.duty else 16
