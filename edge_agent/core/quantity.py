"""What is known of a channel from its unit alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.channel import CONDUCTIVITY_UNIT, Channel
from edge_agent.core.thermometers import thermometers

OTHER = "other"


@dataclass(frozen=True)
class Quantity:
    """See models/quantities.toml."""

    error_bars: tuple[float, ...]
    relative_accuracy: float
    coarsest_resolution: float
    largest_step: float
    low: float
    high: float
    rests_at: float | None = None
    improbable_above: float | None = None

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "error_bars": tuple(fields["error_bars"])})


class Quantities:
    """The quantities of a site's channels, as arrays."""

    def __init__(self, by_unit: Mapping[str, Quantity], channels: Sequence[Channel], sites: Ints | None = None) -> None:
        """Channels with different numbers in `sites` have nothing to do with one another."""
        each = [by_unit.get(channel.unit, by_unit[OTHER]) for channel in channels]
        bars = np.array([quantity.error_bars for quantity in each], float).reshape(-1, 4)
        self._least_accuracy = bars[:, 0].copy()
        self._relative_accuracy = np.array([quantity.relative_accuracy for quantity in each])
        self._bars_grow = np.array([channel.error_bars is None for channel in channels], bool)
        bars[~self._bars_grow] = np.reshape([channel.error_bars for channel in channels if channel.error_bars], (-1, 4))
        self._bars = bars
        self.coarsest_resolution: Floats = np.array([quantity.coarsest_resolution for quantity in each], float)
        self.largest_step: Floats = np.array([quantity.largest_step for quantity in each], float)
        self.rests_at: Floats = np.array([quantity.rests_at for quantity in each], float)  # None becomes NaN
        self.improbable_above: Floats = np.array([quantity.improbable_above for quantity in each], float)
        self.low: Floats = np.array([quantity.low for quantity in each], float)
        self.high: Floats = np.array([quantity.high for quantity in each], float)
        units = np.array([channel.unit for channel in channels], dtype=str)
        sites = np.zeros(len(channels), np.int64) if sites is None else sites
        self.same_site: Floats = (sites[:, None] == sites).astype(float)
        self.same_unit: Floats = (units[:, None] == units) * self.same_site
        self.unit_mean: Floats = self.same_unit / self.same_unit.sum(axis=1, keepdims=True)
        self.cells: Mask = units == CONDUCTIVITY_UNIT
        self.compensated: Mask = np.array([channel.compensation == "specific" for channel in channels], bool)
        # A conductivity cell and the thermometer of its instrument are mates. Any other channel is its own.
        self.mates = np.arange(len(channels))
        for members in (np.flatnonzero(sites == site) for site in set(sites.tolist())):
            for cell, thermometer in zip(members, thermometers([channels[i] for i in members]), strict=True):
                if thermometer is not None:
                    self.mates[cell], self.mates[members[thermometer]] = members[thermometer], cell
        self.mated: Mask = self.mates != np.arange(len(channels))

    def accuracy(self, levels: Floats) -> Floats:
        """The error bar of a healthy sensor that reads these levels."""
        accuracy: Floats = np.fmax(self._least_accuracy, self._relative_accuracy * np.abs(levels))
        return accuracy

    def error_bar(self, levels: Floats, p: Floats) -> Floats:
        """The bar of each quality state, weighted by its probability. A sensor's own bars are used as given."""
        growth = np.where(self._bars_grow, self.accuracy(levels) / self._least_accuracy, 1)
        bar: Floats = growth * (p * self._bars).sum(axis=1)
        return bar
