"""The [[error_bars]] tables of site.toml: the four weights of the quality paper's equation 10."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from edge_agent.core.channel import Channel, standard_unit
from edge_agent.core.patterns import best_match, folded, matches, unmatched
from edge_agent.devices.table import Table, nearest

_log = logging.getLogger(__name__)

Weights = tuple[float, ...]


@dataclass(frozen=True)
class ErrorBars:
    by_pattern: dict[str, Weights] = field(default_factory=dict)  # in the file's order
    by_unit: dict[str, Weights] = field(default_factory=dict)

    @classmethod
    def configure(cls, tables: Sequence[Table]) -> Self:
        bars = cls()
        for table in tables:
            table.allow("channels", "unit", "weights")
            if ("channels" in table) == ("unit" in table):
                raise table.error('give either channels, like ["28-*"], or a unit, like "degC"')
            if "unit" in table:
                entries, keys = bars.by_unit, [standard_unit(table.text("unit"))]
            else:
                entries, keys = bars.by_pattern, list(map(folded, table.patterns("channels")))
            for key in keys:
                if key in entries:
                    raise table.error(f"{key!r} already has weights: keep one entry")
                entries[key] = _weights(table)
        return bars

    def applied(self, channel: Channel) -> Channel:
        """Its name beats the first pattern that matches it, which beats its unit."""
        weights = best_match(self.by_pattern, channel) or self.by_unit.get(channel.unit)
        return replace(channel, error_bars=weights) if weights else channel

    def warn_of_unused(self, channels: Sequence[Channel]) -> None:
        """No error, since the probe may yet be plugged in."""
        for pattern in self.by_pattern:
            if not any(matches(pattern, channel) for channel in channels):
                _log.warning("error_bars: %s", unmatched(pattern, channels))
        units = sorted({channel.unit for channel in channels})
        for unit in self.by_unit:
            if units and unit not in units:
                _log.warning("error_bars: no channel has the unit %r; the nearest is %r", unit, nearest(unit, units))


def _weights(table: Table) -> Weights:
    weights = table.numbers("weights", ())
    if len(weights) != 4:
        raise table.error("weights must be four numbers, for quality 1 to 4, like [0.1, 0.5, 2, 5]")
    if weights[0] <= 0 or list(weights) != sorted(weights):
        raise table.error(f"weights must be above 0, and none below the one before it, not {table.entries['weights']}")
    return weights
