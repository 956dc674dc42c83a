"""Advice as plain text, and its curve as CSV."""

import csv
import io
from collections.abc import Iterator, Sequence

import numpy as np

from edge_agent.core.verdict import iso_time
from edge_agent.lab.advice import Advice, Likeness
from edge_agent.lab.battery import Battery
from edge_agent.lab.holdout import BLOCKS, Point
from edge_agent.lab.output import as_text as as_cell
from edge_agent.lab.output import printable
from edge_agent.lab.plain_text import duration, table
from edge_agent.lab.trial import Trial

CSV_FIELDS = (
    *("unit", "count", "mean_error", "p99_error", "worst_sensor", "worst_p99_error", "max_error"),
    *("blocks_agreeing", "search", "recommended", "keep"),
)

_BAR_CELLS = 16
_LONGEST_LIKELY_LIFE_DAYS = 3652


def as_text(trial: Trial, advices: Sequence[Advice], battery: Battery | None, duties: Sequence[float]) -> str:
    sections = [_heading(trial)]
    for advice in advices:
        sections.append(_channels(advice, len(trial.time_s)))
        if advice.likeness:
            sections += [_rankings(advice, advice.likeness), _sets(advice), _curve(advice), _recommendation(advice)]
    sections.append(_battery(battery, duties))
    return "\n\n".join("\n".join(map(printable, section)) for section in sections) + "\n"


def as_csv(advices: Sequence[Advice]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_FIELDS)
    writer.writerows(
        [
            as_cell(advice.unit),
            len(point.kept),
            f"{point.mean_error:.6g}",
            f"{point.p99_error:.6g}",
            as_cell(advice.panel.names[point.worst]),
            f"{point.worst_p99_error:.6g}",
            f"{point.max_error:.6g}",
            point.blocks_agreeing,
            "exhaustive" if point.exhaustive else "swaps",
            "yes" if point is advice.recommended else "",
            "; ".join(map(as_cell, advice.names(point))),
        ]
        for advice in advices
        for point in advice.curve
    )
    return text.getvalue()


def _heading(trial: Trial) -> Iterator[str]:
    trips = len(np.unique(trial.trip))
    yield (
        f"Rows: {len(trial.time_s):,} in {trips} trip{'s' * (trips > 1)}, "
        f"from {iso_time(trial.time_s.min())} to {iso_time(trial.time_s.max())}"
    )
    if trial.staggered:
        yield "The loggers did not read at the same times, so each reading is moved to the nearest common one."
    if trial.labelled_bad:
        yield f"Readings labelled 3 or 4, and not used: {trial.labelled_bad:,}"


def _channels(advice: Advice, trial_rows: int) -> Iterator[str]:
    panel = advice.panel
    yield f"Channels in {advice.unit}" if advice.unit else "Channels with no unit, which are taken to share one"
    yield from (f"  Not judged: {name}: {why}" for name, why in panel.left_out.items())
    if len(panel.names) == 1:
        yield f"  Keep {panel.names[0]}: there is no other to estimate it from."
    elif advice.maybe_shortage:
        yield f"  Not judged: {advice.maybe_shortage}"
    elif advice.curve:
        yield f"  {len(panel.names)} channels are compared on {panel.rows:,} rows."
        if lost := trial_rows - panel.rows:
            yield f"  Rows not used, since a channel has a gap there: {lost:,} ({lost / trial_rows:.1%})"
        if bridged := int(np.sum(~panel.measured)):
            yield f"  Cells in short gaps, bridged but never scored: {bridged:,}"


def _rankings(advice: Advice, likeness: Likeness) -> Iterator[str]:
    dtw_ranks = likeness.dtw_distances.argsort(kind="stable").argsort() + 1
    yield "Most like the others"
    yield from table(
        ["channel", "mean Pearson r", "rank", "mean DTW distance", "rank"],
        [
            [
                advice.panel.names[channel],
                f"{likeness.correlations[channel]:.3f}",
                str(rank),
                _figure(likeness.dtw_distances[channel]),
                str(dtw_ranks[channel]),
            ]
            for rank, channel in enumerate((-likeness.correlations).argsort(kind="stable"), 1)
        ],
    )
    if likeness.dtw_rows < advice.panel.rows:
        yield f"  DTW is on a sample of {likeness.dtw_rows:,} rows, spread over the trial."


def _sets(advice: Advice) -> Iterator[str]:
    yield "Best set for each count"
    for point in advice.curve:
        kept, dropped = advice.names(point), _dropped(advice, point)
        names = ", ".join(kept) if len(kept) <= len(dropped) else f"all but {', '.join(dropped)}"
        yield f"  {len(kept):>3}{' ' if point.exhaustive else '~'} {names}"
    if not all(point.exhaustive for point in advice.curve):
        yield "  ~ Too many sets to try them all: no single swap improves this one."


def _curve(advice: Advice) -> Iterator[str]:
    longest = max(point.mean_error for point in advice.curve) or 1
    yield f"Error of the dropped sensors{f', in {advice.unit}' * bool(advice.unit)}"
    lines = table(
        ["keep", "mean", "99%", "worst sensor", "its 99%", "largest", "same set"],
        [
            [
                str(len(point.kept)),
                *map(_figure, (point.mean_error, point.p99_error)),
                advice.panel.names[point.worst] + "*" * (point.worst in point.kept),
                *map(_figure, (point.worst_p99_error, point.max_error)),
                f"{point.blocks_agreeing} of {BLOCKS}",
            ]
            for point in advice.curve
        ],
    )
    bars = ["", *("#" * round(_BAR_CELLS * point.mean_error / longest) for point in advice.curve)]
    yield from (f"{line}  {bar}".rstrip() for line, bar in zip(lines, bars, strict=True))
    yield f"  Each of {BLOCKS} blocks of time was estimated by a set and a regression that were found without it."
    yield '  "Same set" counts the blocks for which that was the set listed above.'
    if any(point.worst in point.kept for point in advice.curve):
        yield "  * The listed set keeps it, but a set that was found without one of the blocks did not."


def _recommendation(advice: Advice) -> Iterator[str]:
    if advice.tolerance is None:
        yield "For a recommendation, give --tolerance: the error that you can accept in a dropped sensor."
        return
    tolerance, total = f"{advice.tolerance:g} {advice.unit}".rstrip(), len(advice.panel.names)
    if point := advice.recommended:
        yield f"Keep {len(point.kept)} of {total}: {', '.join(advice.names(point))}"
        yield f"  Drop {', '.join(_dropped(advice, point))}"
        yield (
            f"  Every dropped sensor was estimated within {tolerance} at least 99% of the time. "
            f"The largest error was {_figure(point.max_error)}."
        )
    else:
        nearest = min(advice.curve, key=lambda each: each.worst_p99_error)
        yield f"Keep all {total}: no listed set holds every dropped sensor within {tolerance} 99% of the time."
        yield f"  The nearest is {_figure(nearest.worst_p99_error)}, with {len(nearest.kept)} kept."
    if advice.panel.left_out:
        yield f"  The trial cannot say whether you need {', '.join(advice.panel.left_out)}."


def _battery(battery: Battery | None, duties: Sequence[float]) -> Iterator[str]:
    if not battery:
        yield "For battery life, give --capacity-mah, --sleep-ua, --awake-ma and --awake-s."
        return
    lives_days = [battery.life_days(duty) for duty in duties]
    yield f"Battery life of one logger, at an interval of {duration(battery.interval_s)}"
    yield from table(
        ["duty", "mean current, uA", "days", "years", "times full rate"],
        [
            [
                f"{duty:g}",
                *map(_figure, (1000 * battery.mean_current_ma(duty), days, days / 365.25)),
                f"{days / battery.life_days(1):.2f}",
            ]
            for duty, days in zip(duties, lives_days, strict=True)
        ],
    )
    share = battery.self_discharge_per_year
    yield f"  With self-discharge of {100 * share:g}% a year." if share else "  Self-discharge is left out."
    yield "  Cold lowers a battery's capacity: give the one for the temperature that it will work at."
    if max(lives_days) > _LONGEST_LIKELY_LIFE_DAYS:
        yield "  Past ten years, the battery's shelf life may end first."


def _dropped(advice: Advice, point: Point) -> list[str]:
    return [name for channel, name in enumerate(advice.panel.names) if channel not in point.kept]


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"
