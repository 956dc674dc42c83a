"""Which loggers of a trial to keep. Each unit is advised on alone, so no figure mixes two."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import InputError
from edge_agent.lab.holdout import Point, error_curve
from edge_agent.lab.panel import Panel, make_panel
from edge_agent.lab.progress import Stage
from edge_agent.lab.similarity import dtw_windows, mean_correlations, mean_dtw_distances
from edge_agent.lab.trial import Trial


@dataclass(frozen=True)
class Likeness:
    correlations: Floats
    dtw_distances: Floats
    dtw_rows: int


@dataclass(frozen=True)
class Advice:
    """With under two channels or too few rows, there is no likeness and no curve."""

    unit: str
    panel: Panel
    tolerance: float | None
    likeness: Likeness | None = None
    curve: tuple[Point, ...] = ()

    @property
    def recommended(self) -> Point | None:
        """The fewest that hold every dropped sensor to the tolerance."""
        if self.tolerance is None:
            return None
        return next((point for point in self.curve if point.worst_p99_error <= self.tolerance), None)

    @property
    def maybe_shortage(self) -> str | None:
        panel = self.panel
        if len(panel.names) < 2 or panel.rows >= panel.rows_needed:
            return None
        return (
            f"too few rows: {panel.rows:,} with a usable reading of all {len(panel.names)} channels, "
            f"and it takes {panel.rows_needed:,}: run a longer trial"
        )

    def names(self, point: Point) -> list[str]:
        return [self.panel.names[channel] for channel in point.kept]


def advise(trial: Trial, tolerance_by_unit: Mapping[str, float], stage: Stage) -> list[Advice]:
    columns_by_unit: dict[str, list[int]] = {}
    for column, channel in enumerate(trial.channels):
        columns_by_unit.setdefault(channel.unit, []).append(column)
    advices = [
        _worked_out(Advice(unit, make_panel(trial, columns), tolerance_by_unit.get(unit)), stage)
        for unit, columns in columns_by_unit.items()
    ]
    if not any(advice.curve for advice in advices):
        for advice in advices:
            if advice.maybe_shortage:
                raise InputError(advice.maybe_shortage)
        if not any(advice.panel.names for advice in advices):
            reasons = [f"{name!r}: {why}" for advice in advices for name, why in advice.panel.left_out.items()]
            raise InputError(f"no channel has readings that vary ({'; '.join(reasons[:3])}): check the export")
    return advices


def _worked_out(advice: Advice, stage: Stage) -> Advice:
    panel = advice.panel
    if len(panel.names) < 2 or advice.maybe_shortage:
        return advice
    windows = dtw_windows(panel.run_starts, panel.rows, len(panel.names))
    likeness = Likeness(
        mean_correlations(panel.values),
        mean_dtw_distances(panel.values, windows, stage("Comparing channels", len(windows))),
        sum(window.stop - window.start for window in windows),
    )
    return replace(advice, likeness=likeness, curve=tuple(error_curve(panel, stage)))
