"""The scores in words, as plain lines of up to 80 columns."""

from collections.abc import Iterator, Mapping

from edge_agent.demo.score import Outcome, Score, Share


def summary(scores: Mapping[str, Score]) -> Iterator[str]:
    """`scores` is by the name of the site."""
    faults = [(site, fault) for site, score in scores.items() for fault in score.faults]
    yield f"faults caught: {sum(fault.delay_s is not None for _, fault in faults)} of {len(faults)}"
    for site, fault in faults:
        yield f"  {site:7}{fault.kind:10}{fault.channel:13}{_fate(fault)}"

    yield f"false alarms: {_total(*(score.false_alarms for score in scores.values()))} good readings flagged 3 or 4"
    yield f"  within real events: {_total(*(score.false_alarms_in_events for score in scores.values()))}"
    yield f"readings saved: {_total(*(score.saved for score in scores.values()))}"
    yield "  " + "; ".join(f"{site} {_total(score.saved)}" for site, score in scores.items())

    lines = [
        f"  {site:7}{when:19}{mean_error:7.3f} {unit:6} bar held {_total(held)}"
        for site, score in scores.items()
        for when, by_unit in (("asleep", score.asleep), ("flagged or missing", score.replaced))
        for unit, (mean_error, held) in by_unit.items()
    ]
    yield "error of the estimates: " + ("mean absolute, and how often the bar held the truth" if lines else "none made")
    yield from lines


def _fate(fault: Outcome) -> str:
    if fault.delay_s is None:
        if not fault.reads:
            return "MISSED while the sensor slept"
        return f"MISSED in {fault.reads} reading{'s' * (fault.reads > 1)}"
    if not fault.delay_s:
        return "caught at once"
    minutes = fault.delay_s / 60
    return f"caught after {minutes:.0f} min" if minutes < 120 else f"caught after {minutes / 60:.1f} h"


def _total(*shares: Share) -> str:
    part, whole = map(sum, zip(*shares, strict=True))
    return f"{part} of {whole} ({part / whole:.2%})" if whole else "0 of 0"
