import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.cli.main import main
from edge_agent.core.verdict import FIELDS, iso_time
from edge_agent.gateway.model_file import load_bundle
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.scenario import wander

SITE = """
gateway = "g"
interval = "5min"
mqtt.url = "mqtt://127.0.0.1"
schedule.duty = 0.25
[[device]]
driver = "lines"
port = "/dev/absent"
channels = ["supply_air [degC]", "cargo [degC]"]
"""

pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture(scope="module")
def table():
    history = reefer(np.random.default_rng(3), 1100).history
    times = pd.Index(map(iso_time, history.time_s), name="time")
    return pd.DataFrame(history.values, times, [channel.heading for channel in history.channels])


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    table[:600].to_csv(folder / "past.csv.gz")
    assert main(["train", str(folder / "past.csv.gz"), "--out", str(folder / "site.model")]) == 0
    return str(folder / "site.model")


def replayed(table, *options, out="out.csv"):
    table.to_csv("in.csv")
    assert main(["replay", "in.csv", *options, "--out", out]) == 0
    return pd.read_csv(out)


def wide(rows, field):
    return rows[field].to_numpy().reshape(rows["time"].nunique(), -1)


def test_replay_writes_a_verdict_for_every_time_and_channel(table, capsys):
    part = table[:80].copy()
    part.iloc[50, 0], part.iloc[60, 1] = np.nan, 60
    rows = replayed(part)
    assert tuple(rows) == FIELDS
    assert np.array_equal(wide(rows, "value"), part, equal_nan=True)
    assert rows["time"].unique().tolist() == part.index.tolist()
    assert rows.loc[50 * 9, ["channel", "source", "flag", "reason"]].tolist() == [
        "supply_air",
        "missing",
        9,
        "no_answer",
    ]
    assert rows.loc[60 * 9 + 1, "flag"] in (3, 4)
    assert "719 measured" in capsys.readouterr().err
    assert rows.equals(replayed(part, out="out.csv.gz"))


def test_a_trained_model_estimates_sensors_that_are_dead_from_the_start(table, model):
    future = table[600:900].copy()
    future.iloc[1:, 1::2] = np.nan
    default, trained = (
        np.abs(wide(replayed(future, *words), "estimate") - table[600:900]) for words in ([], ["--model", model])
    )
    assert trained.mean(axis=None) < 0.6 * default.mean(axis=None)


def test_a_trained_model_keeps_the_duty_and_still_flags_a_gross_fault(table, model):
    future = table[600:].copy()
    future.iloc[100:200, 2] += 20
    rows = replayed(future, "--model", model, "--duty", "0.25")
    flags = wide(rows, "flag")
    assert (rows["source"] == "measured").mean() == pytest.approx(0.228, abs=0.028)
    assert set(flags[100:200, 2]) - {8} in ({3}, {4}, {3, 4})
    assert np.isin(np.delete(flags, 2, axis=1), (3, 4)).mean() < 0.005


def test_a_history_recorded_asleep_trains_a_model_and_sleep_is_not_taken_for_loss(table, caplog):
    rows = replayed(table[:800], "--duty", "0.25")
    slept = pd.DataFrame(wide(rows, "value"), table.index[:800], table.columns)
    slept[[f"{name} source" for name in rows["channel"][:9]]] = wide(rows, "source")
    slept.to_csv("slept.csv")
    assert main(["train", "slept.csv", "--out", "slept.model"]) == 0
    assert not caplog.records

    def error(*options):
        later = replayed(table[800:], "--duty", "0.25", *options)
        assert (later["flag"].isin([3, 4])).mean() < 0.005
        assert 0.18 < (later["source"] == "measured").mean() < 0.255
        return np.abs(wide(later, "estimate") - table[800:].to_numpy()).mean()

    assert error("--model", "slept.model") < 0.9 * error()


def test_a_model_matches_channels_by_name_and_minds_their_units(table, model, capsys):
    part = table[600:650]
    straight = wide(replayed(part, "--model", model), "p_bad")
    shuffled = wide(replayed(part.iloc[:, ::-1].rename(columns=str.upper), "--model", model), "p_bad")
    assert shuffled[:, ::-1] == pytest.approx(straight, abs=1e-5)
    replayed(part.rename(columns={"cargo [degC]": "roof [degC]"}), "--model", model)
    assert "not trained on roof" in capsys.readouterr().err
    part.rename(columns={"cargo [degC]": "cargo [degF]"}).to_csv("in.csv")
    assert main(["replay", "in.csv", "--model", model, "--out", "out.csv"]) == 2
    assert "trained on 'cargo [degC]', not 'cargo [degF]'" in capsys.readouterr().err


def test_labels_teach_a_fault_that_the_default_passes_and_a_long_history_gives_seasons():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=5200, freq="2h", tz="UTC", name="time")
    temp = 12 - 8 * np.cos(2 * np.pi * times.dayofyear.to_numpy() / 365) + wander(rng, 5200, 30)
    frozen = np.arange(5200) % 25 > 20  # repeats a reading four times
    table = pd.DataFrame(
        {"temp [degC]": np.where(frozen, np.nan, temp.round(1)), "temp flag": 1 + 3 * frozen}, times
    ).ffill()
    table[:4700].to_csv("past.csv")
    assert main(["train", "past.csv", "--out", "site.model"]) == 0
    default, trained = (
        replayed(table[4700:], *words)["p_bad"][frozen[4700:]] for words in ([], ["--model", "site.model"])
    )
    assert trained.mean() > default.mean() + 0.3
    months = load_bundle(Path("site.model")).profile.arrays["habits.month_mean"][0]
    assert months[6] - months[0] == pytest.approx(15.5, abs=2.5)


@pytest.mark.parametrize("flaw", ["still", "short", "faulty at first", "faulty at last"])
def test_a_poor_history_makes_no_model_that_cries_wolf(table, flaw, caplog):
    past = table.iloc[: 100 if flaw == "short" else 300, :3].copy()
    if flaw == "still":
        past[:] = past.iloc[0].to_numpy()
    elif flaw == "faulty at first":
        past.iloc[:120, 0] += 15
    elif flaw == "faulty at last":
        past.iloc[200:, 0] += 15
    past.to_csv("past.csv")
    assert main(["train", "past.csv", "--out", "site.model"]) == 0
    assert replayed(table.iloc[300:700, :3], "--model", "site.model")["flag"].isin((3, 4)).mean() < 0.03
    assert ("supply_air is at odds" in caplog.text) == (flaw == "faulty at last")


def test_new_labels_update_a_model_from_their_own_rows_and_it_keeps_its_other_channels(table, model):
    rows = table.iloc[600:900, :4].copy()
    rows.iloc[150:210, 2] += 1.5 * np.sin(np.linspace(0, np.pi, 60))  # a warm pallet, which is real
    before = wide(replayed(rows, "--model", model), "flag")[150:210, 2] > 2
    rows.assign(**{"front_low flag": [None] * 150 + [1] * 60 + [None] * 90}).to_csv("labelled.csv")
    assert main(["train", "labelled.csv", "--model", model, "--out", "new.model"]) == 0
    after = wide(replayed(rows, "--model", "new.model"), "flag")[150:210, 2] > 2
    assert after.sum() < 0.8 * before.sum()
    assert load_bundle(Path("new.model")).profile.headings == tuple(table)


def test_a_history_labelled_all_bad_is_refused(table, capsys):
    table.iloc[:200, :1].assign(**{"supply_air flag": 4}).to_csv("past.csv")
    assert main(["train", "past.csv", "--out", "site.model"]) == 2
    assert "good readings" in capsys.readouterr().err


def test_a_replaced_file_keeps_its_permissions(table):
    Path("out.csv").touch(0o600)
    replayed(table[:2])
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_a_site_s_devices_and_schedule_apply_to_a_replay(table, tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    read = wide(replayed(table[:300], "--config", "site.toml"), "source") == "measured"
    assert np.array_equal(read[:, 0], read[:, 8])
    assert read.mean() < 0.3


def test_the_qartod_scale_has_neither_2_nor_8(table):
    ioc, qartod = (replayed(table[:60], "--duty", "0.25", "--scale", scale)["flag"] for scale in ("ioc", "qartod"))
    assert {1, 2, 8} <= set(ioc)
    assert qartod.equals(ioc.replace({2: 3, 8: 9}))


def test_a_name_that_looks_like_a_formula_stays_text(table):
    assert replayed(table.iloc[:1, :1].set_axis(["=1+1 [degC]"], axis=1))["channel"].tolist() == ["'=1+1"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("replay absent.csv --out old", "absent.csv"),
        ("replay in.csv --model in.csv --out old", "not a model bundle"),
        ("replay in.csv --model absent --out old", "cannot read the model"),
        ("replay in.csv --duty 25 --out old", "duty is a share"),
        ("replay in.csv --max-sleep soon --out old", "soon"),
        ("replay in.csv --out in.csv", "also an input"),
        ("replay in.csv --config site.toml --out old", "also an input"),
        ("replay in.csv --out absent/out.csv", "folder does not exist"),
        ("replay in.csv --out .", "."),
        ("train in.csv --out old", "at least 100 rows"),
        ("train in.csv --config in.csv --out old", "not valid TOML"),
    ],
)
def test_bad_input_gives_one_line_and_costs_no_file(table, tmp_path, capsys, words, message):
    table[:20].to_csv("in.csv")
    (tmp_path / "old").write_text("kept")
    (tmp_path / "site.toml").write_text(f'model = "old"{SITE}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_missing_extra_gives_the_install_command(monkeypatch, capsys):
    for name in ("edge_agent.cli.train", "edge_agent.lab.progress"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "rich.console", None)
    assert main(["train", "in.csv", "--out", "site.model"]) == 2
    assert 'pip install ".[lab]"' in capsys.readouterr().err
