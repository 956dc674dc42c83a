"""`evaluate`, and the shifts that `replay` reports. Only gross faults are used, which any bundle must flag."""

import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, confusion_matrix

from edge_agent.cli.main import main
from edge_agent.core.verdict import iso_time
from edge_agent.simulation.scenario import START_S, wander

ROWS, FAULT = 200, slice(100, 140)
TIMES = pd.Index([iso_time(START_S + 600 * row) for row in range(ROWS)], name="time")

pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    values = 4 + 0.3 * wander(rng, (ROWS, 1), 30) + rng.normal(0, 0.03, (ROWS, 3))
    values[FAULT, 0] += 20
    return pd.DataFrame(values.round(2), TIMES, [f"{name} [degC]" for name in "abc"])


@pytest.fixture
def labelled(table):
    labels = np.ones(ROWS)
    labels[FAULT] = 4
    return table.assign(**{"a flag": labels, "b flag": np.where(np.arange(ROWS) % 10, np.nan, 1)})


def evaluated(table, *options):
    table.to_csv("in.csv")
    assert main(["evaluate", "in.csv", *options, "--json", "scores.json"]) == 0
    return json.loads(Path("scores.json").read_text())


@pytest.mark.parametrize("options", [[], ["--duty", "0.4"], ["--tolerance", "0.3", "--max-sleep", "1h"]], ids=str)
def test_it_scores_what_replay_writes_without_ever_seeing_the_labels(table, labelled, options, capsys):
    table.to_csv("bare.csv")
    assert main(["replay", "bare.csv", *options, "--out", "out.csv"]) == 0
    rows = pd.read_csv("out.csv").query("channel == 'a'").assign(label=labelled["a flag"].to_numpy())
    read = rows.query("source == 'measured'")

    channels = evaluated(labelled, *options)["channels"]
    a = channels["a"]
    assert a["agreement"]["confusion"] == confusion_matrix(read["label"], read["flag"], labels=[1, 2, 3, 4]).tolist()
    assert a["calibration"]["brier"] == pytest.approx(brier_score_loss(read["label"] > 2, read["p_bad"]), abs=1e-5)
    assert a["agreement"]["mean_distance"][3] == pytest.approx(4 - read.query("label == 4")["quality"].mean(), abs=1e-3)
    assert (a["counts"]["asleep"], a["events"]["total"], a["events"]["caught"]) == (ROWS - len(read), 1, 1)
    assert a["false_alarms"]["sensor_days"] == pytest.approx(160 / 144)
    assert (channels["c"]["counts"]["scored"], channels["c"]["agreement"]["mcc"]) == (0, None)
    report = capsys.readouterr().out
    assert re.search(r"events caught +1 of 1\n", report)
    assert re.search(r"\n  c( +n/a){6}\n", report)


def test_with_no_labels_it_says_what_to_label(table, capsys):
    best = evaluated(table)["worth_labelling"][0]
    assert best["channel"] == "a"
    assert TIMES[95] <= best["from"] <= TIMES[102]
    assert best["to"] >= TIMES[110]
    report = capsys.readouterr().out
    assert "not scored" in report
    assert "MCC" not in report
    assert f"1. a, from {best['from']} to {best['to']}\n     {best['why']}\n" in report


def test_the_static_switch_changes_the_judgement(labelled, capsys):
    dynamic, static = evaluated(labelled), evaluated(labelled, "--static")
    assert (dynamic["static"], static["static"]) == (False, True)
    assert static["overall"]["calibration"]["brier"] != dynamic["overall"]["calibration"]["brier"]
    assert static["overall"]["events"]["caught"] == 1
    assert "static network" in capsys.readouterr().out


def test_bars_are_matched_by_time_and_name(table, capsys):
    table.to_csv("in.csv")
    assert main(["replay", "in.csv", "--out", "out.csv"]) == 0
    ours = pd.read_csv("out.csv").pivot(index="time", columns="channel", values="error_bar")
    pd.DataFrame({"C [degC]": ours["c"] * 2.5, "a [degC]": ours["a"]})[::-2].to_csv("bars.csv")
    result = evaluated(table, "--bars", "bars.csv")
    assert result["channels"]["a"]["bars"]["readings"]["66-150%"] == 100
    assert result["channels"]["c"]["bars"]["readings"]["33-50%"] == 100
    assert result["channels"]["b"]["bars"] is None
    assert re.search(r"66-150% +100 +50.00%", capsys.readouterr().out)


def test_one_row_is_enough_and_a_dash_prints_only_json(labelled, capsys):
    labelled[:1].to_csv("in.csv")
    assert main(["evaluate", "in.csv", "--static", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["overall"]["false_alarms"]["per_sensor_day"] is None


def test_names_stay_text_on_any_terminal(labelled, monkeypatch):
    names = {"a": ":fire: \\{0}%s", "b": "\x1bc", "c": "冷"}
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    result = evaluated(labelled[:20].rename(columns=lambda heading: names[heading[0]] + heading[1:]))
    assert list(result["channels"]) == list(names.values())
    report = sys.stdout.buffer.getvalue().decode()
    assert all(f"\n  {shown} " in report for shown in (names["a"], r"\x1bc", r"\u51b7"))
    assert "\x1b" not in report


@pytest.mark.parametrize(
    ("words", "bars", "message"),
    [
        ("--bars absent.csv --json old", "", "absent.csv"),
        (
            "--bars bars.csv --json old",
            f"time,aa [degC]\n{TIMES[0]},1",
            "'aa' is not in the tables; the nearest is 'a'",
        ),
        ("--bars bars.csv", f"time,a [degF]\n{TIMES[0]},1", "has 'a [degF]', but the table has 'a [degC]'"),
        ("--bars bars.csv", f"time,a [degC]\n{TIMES[0]},0", f"at {TIMES[0]} is 0: give a half-width above 0"),
        ("--bars bars.csv", "time,a [degC]\n2001-01-01,1", "no bar is at the time of a reading"),
        ("--bars bars.csv --json bars.csv", "", "also an input: choose another --json"),
        ("--model old --json old", "", "also an input"),
        ("--json absent/scores.json", "", "folder does not exist"),
        ("--model in.csv", "", "not a model bundle"),
        ("--duty 25", "", "duty is a share"),
    ],
)
def test_bad_input_gives_one_line_and_costs_no_file(table, tmp_path, capsys, words, bars, message):
    table[:20].to_csv("in.csv")
    Path("bars.csv").write_text(bars)
    Path("old").write_text("kept")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["evaluate", "in.csv", *words.split()]) == 2
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert message in line
    assert not printed.out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_replay_reports_a_lasting_shift_and_its_advice_works(table, capsys):
    table.iloc[FAULT.stop :, 0] += 20
    table.to_csv("in.csv")
    assert main(["replay", "in.csv", "--out", "out.csv"]) == 0
    _, shift, advice = capsys.readouterr().err.splitlines()
    size, time = re.match(r"a alone shifted by (\S+) degC at (\S+),", shift).groups()
    assert (float(size), time) == (pytest.approx(20, abs=0.5), TIMES[FAULT.start])
    assert "`acknowledged`" in advice

    Path("service.csv").write_text(f"time,channel,event\n{time},a,acknowledged\n")
    assert main(["replay", "in.csv", "--service", "service.csv", "--out", "out.csv"]) == 0
    assert "shift" not in capsys.readouterr().err
    assert (pd.read_csv("out.csv").query("channel == 'a'")["flag"] > 2).mean() < 0.05
