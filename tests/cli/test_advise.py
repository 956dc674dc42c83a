"""`advise`, on a container with two zones and a door that follows neither."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.cli.main import main

ROWS = 300
BATTERY = ["--capacity-mah", "2400", "--sleep-ua", "0", "--awake-ma", "45", "--awake-s", "2"]

pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    values = 4 + rng.normal(size=(ROWS, 3))[:, [0, 0, 1, 1, 2]] + rng.normal(0, 0.03, (ROWS, 5))
    times = pd.date_range("2026-01-01", periods=ROWS, freq="15min", name="time")
    names = ["front1", "front2", "rear1", "rear2", "door"]
    return pd.DataFrame(values.round(2), times, [f"{name} [degC]" for name in names])


@pytest.fixture
def advised(capsys):
    def run(table, *options):
        table.to_csv("in.csv")
        assert main(["advise", "in.csv", *options, "--out", "curve.csv"]) == 0
        return capsys.readouterr().out, pd.read_csv("curve.csv")

    return run


def test_it_keeps_one_of_each_zone_and_the_door(table, advised):
    text, curve = advised(table, "--tolerance", "0.3")
    assert re.search(r"Keep 3 of 5: front\d, rear\d, door\n", text)
    assert curve["count"].tolist() == [1, 2, 3, 4]
    assert curve.query("recommended == 'yes'")["count"].tolist() == [3]
    assert curve["worst_sensor"][1] == "door"
    pearson = (table.corr()["door [degC]"].sum() - 1) / 4
    assert re.search(rf"door +{pearson:.3f} +5 +\S+ +5\n", text)


def test_a_tolerance_that_nothing_meets_keeps_all(table, advised):
    text, curve = advised(table, "--tolerance", "0.01")
    assert "Keep all 5" in text
    assert curve["recommended"].isna().all()


def test_units_are_never_mixed(table, advised):
    _, alone = advised(table)
    humid = {f"rh{index} [%RH]": 80 + 5 * table.iloc[:, index] for index in range(2)}
    text, curve = advised(
        table.assign(**humid, **{"cond [mS/cm]": range(ROWS)}), "--tolerance=0.01", "--tolerance=%rh=2"
    )
    assert curve.query("unit == 'degC'")["mean_error"].tolist() == alone["mean_error"].tolist()
    assert all(words in text for words in ("Keep all 5", "Keep 1 of 2: rh", "Keep cond: there is no other"))


def test_a_reading_labelled_bad_is_a_gap(table, advised):
    table.iloc[100:120, 0] = np.nan
    _, gapped = advised(table)
    table["front1 flag"] = np.where(table.iloc[:, 0].isna(), [3, 4] * 150, [1, 2] * 150)
    text, labelled = advised(table.fillna(85))
    assert labelled.equals(gapped)
    assert "not used: 20" in text


def test_channels_that_say_nothing_are_named_and_change_nothing(table, advised):
    _, plain = advised(table)
    died = table.iloc[:40, 0]
    text, curve = advised(table.assign(**{"x [degC]": np.nan, "y [degC]": 4.1, "z [degC]": died}), "--tolerance=9")
    assert curve.drop(columns="recommended").equals(plain.drop(columns="recommended"))
    for words in ("x: no usable reading", "y: always 4.1", "z: too few readings", "whether you need x, y, z"):
        assert words in text


def test_files_are_trips_in_any_order(table, capsys):
    table[:120].to_csv("a.csv")
    table[120:].iloc[:, ::-1].to_csv("b.csv.gz")
    assert main(["advise", "b.csv.gz", "a.csv", "--tolerance", "0.3", "--out", "curve.csv.gz"]) == 0
    assert "Rows: 300 in 2 trips" in capsys.readouterr().out
    assert pd.read_csv("curve.csv.gz").query("recommended == 'yes'")["count"].tolist() == [3]


def test_names_stay_text(table, advised):
    table.columns = [f"{name} [=u]" for name in ("=1+1", "-a", "+b", "@c", "=d\x1b")]
    text, curve = advised(table)
    cells = [*curve["unit"], *curve["worst_sensor"], *"; ".join(curve["keep"]).split("; ")]
    assert all(cell.startswith("'") for cell in cells)
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("options", "days_by_duty"),
    [
        ([], {"1": "1,000", "0.5": "2,000", "0.25": "4,000", "0.1": "10,000"}),
        (["--duty", "0.2", "--interval", "90s"], {"1": "100", "0.2": "500"}),
        (["--duty", "1", "--self-discharge", "36.525"], {"1": "500"}),
    ],
)
def test_battery_life_needs_only_one_channel(table, advised, options, days_by_duty):
    text, curve = advised(table.iloc[:, :1], *BATTERY, *options)
    assert dict(re.findall(r"(?m)^  ([\d.]+) +\S+ +(\S+)", text)) == days_by_duty
    assert ("Self-discharge is left out" in text) == ("--self-discharge" not in options)
    assert curve.empty


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda table: table[:49], [], "too few rows: 49"),
        (lambda table: table[:1], [], "too few rows: 1"),
        (lambda table: table[:1], BATTERY, "give --interval"),
        (lambda table: table * 0, [], "no channel has readings that vary"),
        (lambda table: table * np.nan, [], "no usable reading"),
        (lambda table: table * 1e38, [], "which is no reading"),
        (None, ["other.csv"], "use one unit"),
        (None, ["--tolerance", "nan"], "not a positive number"),
        (None, ["--tolerance", "degF=1"], "no channel is in 'degF'"),
        (None, ["--duty", "0.5"], "also needs --capacity-mah"),
        (None, [*BATTERY, "--duty", "25"], "at most 1"),
        (None, [*BATTERY, "--interval", "0s"], "longer than the interval"),
        (None, [*BATTERY, "--sleep-ua", "50000"], "more asleep than awake"),
        (None, ["--out", "in.csv"], "is also an input"),
    ],
)
def test_a_refusal_names_its_cause_and_spares_the_output(table, capsys, change, options, words):
    (change(table) if change else table).to_csv("in.csv")
    Path("other.csv").write_text("time,door [degF]\n2026-03-01,39\n")
    Path("curve.csv").write_text("mine")
    assert main(["advise", "--out", "curve.csv", "in.csv", *options]) == 2
    assert words in capsys.readouterr().err
    assert Path("curve.csv").read_text() == "mine"
