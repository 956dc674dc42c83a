"""Scoring and its wording, on messages made by hand."""

from dataclasses import replace

import numpy as np
import pytest

from edge_agent.core.channel import Channel
from edge_agent.core.verdict import iso_time
from edge_agent.demo.score import Outcome, score
from edge_agent.demo.summary import summary
from edge_agent.simulation.scenario import START_S, Episode, Scenario, healthy

INTERVAL_S = 600


def site(labels, faults=(), events=()):
    """One thermometer whose truth is 10, with a digit of `labels` for each row. A dash is a dropout."""
    values = np.array([[np.nan if label == "-" else 10.0] for label in labels])
    history = healthy([Channel("t", "degC")], INTERVAL_S, values)
    history.labels[:, 0] = [int(label.replace("-", "1")) for label in labels]
    return Scenario(history, np.full(values.shape, 10.0), tuple(events), tuple(faults))


def verdict(flag, estimate=10.0, error_bar=0.5, channel="t"):
    return {"channel": channel, "flag": flag, "estimate": estimate, "error_bar": error_bar}


def message(row, *verdicts):
    return {"time": iso_time(START_S + row * INTERVAL_S), "readings": list(verdicts)}


def said(flags):
    return [message(row, verdict(int(flag))) for row, flag in enumerate(flags)]


@pytest.mark.parametrize(
    ("labels", "flags", "reads", "delay_s", "false_alarms", "wording"),
    [
        pytest.param("14441", "14441", 3, 0, (0, 2), "caught at once", id="at once"),
        pytest.param("14441", "18131", 2, 1200, (0, 2), "caught after 20 min", id="late"),
        pytest.param("14441", "12821", 2, None, (0, 2), "MISSED in 2 readings", id="flag 2 is no catch"),
        pytest.param("14441", "18881", 0, None, (0, 2), "MISSED while the sensor slept", id="asleep"),
        pytest.param("14441", "41884", 1, None, (2, 2), "MISSED in 1 reading", id="flags before and after"),
        pytest.param("11231", "13111", 2, None, (1, 3), "MISSED in 2 readings", id="before a drift shows"),
        pytest.param("11231", "11311", 2, 600, (0, 3), "caught after 10 min", id="once a drift shows"),
        pytest.param("1---1", "18991", 2, 600, (0, 2), "caught after 10 min", id="dropout"),
        pytest.param("14441", "19881", 1, None, (0, 2), "MISSED in 1 reading", id="flag 9 catches only a dropout"),
    ],
)
def test_the_fate_of_a_fault(labels, flags, reads, delay_s, false_alarms, wording):
    result = score(site(labels, [Episode("odd", 1, 4, 0)]), said(flags))
    assert result.faults == [Outcome("odd", "t", reads, delay_s)]
    assert result.false_alarms == false_alarms
    total, line, *_ = summary({"shed": result})
    assert total == f"faults caught: {int(delay_s is not None)} of 1"
    assert line.split(maxsplit=3) == ["shed", "odd", "t", wording]


def test_false_alarms_are_a_share_of_the_good_readings_taken():
    result = score(site("11111121", events=[Episode("door open", 2, 5)]), said("31428931"))
    assert (result.false_alarms, result.false_alarms_in_events, result.saved) == ((2, 5), (1, 2), (1, 8))
    assert list(summary({"a": result, "b": result}))[1:4] == [
        "false alarms: 4 of 10 (40.00%) good readings flagged 3 or 4",
        "  within real events: 2 of 4 (50.00%)",
        "readings saved: 2 of 16 (12.50%)",
    ]


def test_estimates_are_held_against_the_truth_by_unit():
    history = healthy([Channel("t", "degC"), Channel("c", "mS/cm")], INTERVAL_S, np.zeros((4, 2)))
    messages = [
        message(0, verdict(8, 43.0, 1.0, "c"), verdict(8, 10.25)),
        message(1, verdict(8, 9.25), verdict(1, 99.0, 1.0, "c")),
        message(2, verdict(4, 12.0), verdict(9, None, None, "c")),
        message(3, verdict(9, 10.0), verdict(8, None, None, "c")),
    ]
    result = score(Scenario(history, np.tile([10.0, 40.0], (4, 1))), messages)
    assert result.asleep == {"degC": (0.5, (1, 2)), "mS/cm": (3.0, (0, 1))}
    assert result.replaced == {"degC": (1.0, (1, 2))}


def test_only_what_arrived_counts_and_only_once():
    scenario = site("141114", [Episode("early", 1, 2, 0), Episode("after the end", 5, 6, 0)])
    result = score(scenario, said("148"))
    assert result == score(scenario, said("148")[::-1] * 2)
    assert ([fault.kind for fault in result.faults], result.saved) == (["early"], (1, 3))


def test_a_flag_on_another_channel_catches_nothing():
    history = healthy([Channel("t", "degC"), Channel("u", "degC")], INTERVAL_S, np.zeros((1, 2)))
    scenario = Scenario(replace(history, labels=np.array([[4, 1]])), history.values, (), (Episode("spike", 0, 1, 0),))
    result = score(scenario, [message(0, verdict(1), verdict(4, channel="u"))])
    assert (result.faults, result.false_alarms) == ([Outcome("spike", "t", 1, None)], (1, 1))
