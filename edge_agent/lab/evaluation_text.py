"""An evaluation in words and tables. It is plain text with no markup, so a channel's name is only ever a name."""

from collections.abc import Iterator

from edge_agent.core.verdict import iso_time
from edge_agent.lab.bar_ratios import BINS, BarRatios
from edge_agent.lab.evaluation import Evaluation
from edge_agent.lab.output import printable
from edge_agent.lab.plain_text import UNDEFINED, duration, table
from edge_agent.lab.scores import CLASSES, Agreement, Calibration, Scores, ratio

_CLASS_NAMES = ("1 good", "2 probably good", "3 probably bad", "4 bad")


def as_text(evaluation: Evaluation) -> str:
    overall = evaluation.overall
    sections = [_heading(evaluation), _readings(evaluation)]
    if overall.counts.scored or overall.events.total:
        sections += [_headlines(overall), _confusion(overall.agreement), _calibration(overall.calibration)]
        if len(evaluation.channels) > 1:
            sections += [_channels(evaluation), _channel_classes(evaluation)]
    else:
        sections.append(iter(["No reading that was taken has a label, so the flags are not scored."]))
    if evaluation.overall_bars:
        sections.append(_bars(evaluation.overall_bars, evaluation.channel_bars))
    sections.append(_stretches(evaluation))
    return "\n\n".join("\n".join(map(printable, section)) for section in sections) + "\n"


def _heading(evaluation: Evaluation) -> Iterator[str]:
    setup, schedule = evaluation.setup, evaluation.setup.schedule
    aim = f"tolerance {schedule.tolerance:g}" if schedule.tolerance else f"duty {schedule.duty or 1:g}"
    if schedule.entropy:
        aim = f"entropy {schedule.entropy:g} of {schedule.hypothesis}" + (f", {aim}" if schedule.tolerance else "")
    yield f"Rows:  {evaluation.rows:,}, from {iso_time(evaluation.from_s)} to {iso_time(evaluation.to_s)}"
    yield (
        f"Model: {setup.model or 'default'}, {'static' if setup.static else 'dynamic'} network, "
        f"{aim if schedule.sleeps else 'every sensor read at every step'}"
    )


def _readings(evaluation: Evaluation) -> Iterator[str]:
    counts = evaluation.overall.counts
    rows = [(name, scores.counts) for name, scores in evaluation.channels.items()]
    rows += [("all channels", counts)] * (len(rows) > 1)
    yield "Readings"
    yield from table(
        ["channel", "scored", "unlabelled", "asleep", "missing", "flagged 3 or 4"],
        [
            [name, *(f"{n:,}" for n in (each.scored, each.unlabelled, each.asleep, each.missing, each.flagged))]
            for name, each in rows
        ],
    )
    if counts.asleep_labelled_bad:
        yield f"  Asleep and labelled bad: {counts.asleep_labelled_bad:,}. These count only towards events."
    if counts.missing_labelled:
        yield f"  Labels on cells with no reading: {counts.missing_labelled:,}. These are not used."


def _headlines(scores: Scores) -> Iterator[str]:
    agreement, events, alarms = scores.agreement, scores.events, scores.false_alarms
    slept = f"; {events.slept_through:,} missed while the sensor slept" * bool(events.slept_through)
    delay = f"median {duration(events.median_delay_s)}, longest {duration(events.longest_delay_s)}"
    figures = {
        "events caught": f"{events.caught:,} of {events.total:,}{slept}" if events.total else UNDEFINED,
        "delay of those caught": delay if events.caught else UNDEFINED,
        "false alarms per sensor-day": f"{_number(alarms.per_sensor_day, '.3g')} "
        f"({alarms.count:,} in {_days(alarms.sensor_days)} sensor-days labelled good)",
        "bad readings flagged": _percent(agreement.bad_flagged),
        "good readings flagged": _percent(agreement.good_flagged),
        "flags that were right": _percent(agreement.precision),
        "MCC": f"{_number(agreement.mcc)} (over all four classes: {_number(agreement.mcc_four_classes)})",
    }
    yield f"Bad (3 or 4) against good (1 or 2); {UNDEFINED} marks a figure that is undefined"
    yield from (f"  {name:29}{figure}" for name, figure in figures.items())


def _confusion(agreement: Agreement) -> Iterator[str]:
    rows = zip(_CLASS_NAMES, agreement.confusion, agreement.accuracy, agreement.mean_distance, strict=True)
    yield "Labels against flags"
    yield from table(
        ["label", *(f"flag {flag}" for flag in CLASSES), "accuracy", "distance"],
        [[name, *(f"{n:,}" for n in row), _percent(right), _number(distance)] for name, row, right, distance in rows],
    )
    yield "  Distance is the mean gap between the label and the continuous quality, 1 to 4."


def _calibration(calibration: Calibration) -> Iterator[str]:
    yield "Calibration of p_bad: the last two columns should agree"
    yield from table(
        ["p_bad", "readings", "mean p_bad", "labelled bad"],
        [
            [f"{each.low:g} to {each.high:g}", f"{each.readings:,}", *map(_percent, (each.mean_p_bad, each.share_bad))]
            for each in calibration.reliability
            if each.readings
        ],
    )
    brier, base = (_number(figure, ".4f") for figure in (calibration.brier, calibration.brier_of_base_rate))
    yield f"  Brier score {brier} (0 is perfect; always giving the base rate scores {base})"
    yield f"  Expected calibration error (ECE) {_number(calibration.expected_error, '.4f')}"


def _channels(evaluation: Evaluation) -> Iterator[str]:
    yield "By channel"
    yield from table(
        ["channel", "events caught", "median delay", "false/day", "MCC", "Brier", "ECE"],
        [
            [
                name,
                f"{scores.events.caught:,} of {scores.events.total:,}" if scores.events.total else UNDEFINED,
                duration(scores.events.median_delay_s),
                _number(scores.false_alarms.per_sensor_day, ".3g"),
                _number(scores.agreement.mcc),
                _number(scores.calibration.brier, ".4f"),
                _number(scores.calibration.expected_error, ".4f"),
            ]
            for name, scores in evaluation.channels.items()
        ],
    )


def _channel_classes(evaluation: Evaluation) -> Iterator[str]:
    def cell(right: float | None, distance: float | None) -> str:
        return UNDEFINED if right is None else f"{_percent(right)} ({_number(distance, '.2f')})"

    yield "Accuracy (and distance) by channel"
    yield from table(
        ["channel", *(f"label {label}" for label in CLASSES)],
        [
            [name, *map(cell, scores.agreement.accuracy, scores.agreement.mean_distance)]
            for name, scores in evaluation.channels.items()
        ],
    )


def _bars(overall: BarRatios, by_channel: dict[str, BarRatios]) -> Iterator[str]:
    def shares(bars: BarRatios) -> list[str]:
        return [_percent(ratio(readings, sum(bars.readings.values()))) for readings in bars.readings.values()]

    yield "Error bar over reference bar: 66-150% is acceptable"
    rows = zip(BINS, overall.readings.values(), shares(overall), strict=True)
    yield from table(["ratio", "readings", "share"], [[name, f"{count:,}", share] for name, count, share in rows])
    if overall.not_compared:
        yield f"  Reference bars with no reading taken beside them: {overall.not_compared:,}"
    if len(by_channel) > 1:
        yield ""
        yield from table(["channel", *BINS], [[name, *shares(bars)] for name, bars in by_channel.items()])


def _stretches(evaluation: Evaluation) -> Iterator[str]:
    yield "Most worth labelling"
    if not evaluation.stretches:
        yield "  Nothing: no unlabelled stretch is in doubt, or flagged for long."
        return
    for number, stretch in enumerate(evaluation.stretches, 1):
        yield f"  {number}. {stretch.channel}, from {iso_time(stretch.from_s)} to {iso_time(stretch.to_s)}"
        yield f"     {stretch.why}"
    yield "  Write 1 to 4 in a column `NAME flag`, then teach the model:"
    yield f"  edge-agent train {'--model old.model ' * bool(evaluation.setup.model)}FILE --out new.model"


def _number(figure: float | None, form: str = ".3f") -> str:
    return UNDEFINED if figure is None else format(figure, form)


def _percent(share: float | None) -> str:
    """Only none is 0, and only all is 100."""
    if share is not None and 0 < min(share, 1 - share) < 0.0001:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return _number(share, ".2%")


def _days(days: float) -> str:
    return f"{days:,.0f}" if days >= 100 else f"{days:.3g}"
