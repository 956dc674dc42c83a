"""How long a logger's battery lasts, from its mean current."""

from dataclasses import dataclass

from edge_agent.core.errors import InputError

HOURS_PER_YEAR = 24 * 365.25


@dataclass(frozen=True)
class Battery:
    capacity_mah: float
    sleep_ma: float
    awake_ma: float
    awake_s: float  # for each reading
    interval_s: float
    self_discharge_per_year: float = 0.0  # a share of the full capacity

    def __post_init__(self) -> None:
        if self.awake_s > self.interval_s:
            raise InputError(
                f"the logger is awake for {self.awake_s:g} s, which is longer than the interval of "
                f"{self.interval_s:g} s: correct --awake-s or --interval"
            )
        if self.sleep_ma > self.awake_ma:
            raise InputError("the logger draws more asleep than awake: --sleep-ua is in uA, and --awake-ma in mA")

    def mean_current_ma(self, duty: float) -> float:
        """When it takes this share of the readings. Self-discharge counts as a steady current."""
        awake_share = duty * self.awake_s / self.interval_s
        leak_ma = self.capacity_mah * self.self_discharge_per_year / HOURS_PER_YEAR
        return awake_share * self.awake_ma + (1 - awake_share) * self.sleep_ma + leak_ma

    def life_days(self, duty: float) -> float:
        return self.capacity_mah / self.mean_current_ma(duty) / 24
