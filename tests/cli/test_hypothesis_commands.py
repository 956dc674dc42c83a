"""`compile`, and `replay` with a site's hypothesis, limits and devices."""

import re
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.cli.inputs import read_tables
from edge_agent.cli.main import main
from edge_agent.core.channel import Battery
from edge_agent.core.verdict import iso_time
from edge_agent.gateway.config import load_site
from edge_agent.gateway.model_file import load_bundle

MANUAL = (Path(__file__).parents[2] / "docs" / "hypotheses.md").read_text("utf-8")
TOLERANCES, BANDS, NETWORK, NODE, BATTERY = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
PROBE = "28-0000075a1b2c"
SITE = f"""
gateway = "g"
interval = "5min"
mqtt.url = "mqtt://127.0.0.1"
[[device]]
driver = "w1"
cost = 3
{BATTERY}
"""
COMPILE = ["compile", "plant.toml", "--out", "plant.model"]


@pytest.fixture(autouse=True)
def _site(tmp_path, monkeypatch):
    """The air warms by 8 degrees from row 80, and the probe dies at row 40."""
    monkeypatch.chdir(tmp_path)
    rows, rng = np.arange(120), np.random.default_rng(0)
    air = -18 + 0.3 * np.sin(rows / 5) + np.clip(0.3 * (rows - 80), 0, 8)
    columns = {
        "supply_air [degC]": air - 1,
        "return_air [degC]": air,
        "volts [V]": 3.9 - rows / 1000,
        f"{PROBE} [degC]": np.where(rows < 40, air, np.nan),
    }
    table = pd.DataFrame(columns, pd.Index(map(iso_time, 1.78e9 + 300 * rows), name="time"))
    (table + rng.normal(0, 0.02, table.shape)).to_csv("in.csv")
    Path("plant.toml").write_text(NETWORK)


def replayed(schedule, *options):
    Path("site.toml").write_text(SITE + schedule)
    return main(["replay", "in.csv", "--config", "site.toml", "--out", "out.csv", *options])


def p_of(state):
    return pd.read_csv("beliefs.csv.gz").query("state == @state").p.to_numpy()


def test_a_compiled_network_is_followed_through_a_replay():
    assert main(COMPILE) == 0
    assert replayed(NODE, "--model", "plant.model", "--beliefs", "beliefs.csv.gz") == 0
    assert p_of("stopped")[:80].max() < 0.1
    assert p_of("stopped")[105:].min() > 0.9
    assert (pd.read_csv("out.csv").source == "imputed").any()


def test_training_keeps_the_network():
    main(COMPILE)
    pd.read_csv("in.csv").iloc[:, :2].to_csv("past.csv", index=False)
    Path("site.toml").write_text(SITE + NODE)
    assert main(["train", "past.csv", "--config", "site.toml", "--model", "plant.model", "--out", "site.model"]) == 0
    before, after = (load_bundle(Path(name)).own_network for name in ("plant.model", "site.model"))
    assert (after.hidden, after.observed) == (before.hidden, before.observed)
    assert np.array_equal(after.table, before.table)


def test_bands_are_replayed_and_the_command_line_replaces_the_sites_aim():
    assert replayed(BANDS, "--duty", "1", "--beliefs", "beliefs.csv.gz") == 0
    assert (pd.read_csv("out.csv").source != "imputed").all()
    assert p_of("in_range")[:80].min() > 0.9
    assert p_of("too_high")[100:].min() > 0.9


def test_the_summary_tells_of_an_unmet_tolerance_and_of_a_pattern_that_names_nothing(capsys):
    assert replayed(TOLERANCES + f'"{PROBE}" = 0.21\n') == 0
    summary = capsys.readouterr().err
    assert re.search(rf"{PROBE}: the tolerance of 0.21 is not met \(dead\): .*still unmet at the end", summary)
    assert "tolerances: no channel matches 'cond*'" in summary


def test_devices_costs_and_batteries_reach_the_channels():
    Path("site.toml").write_text(SITE)
    args = Namespace(files=[Path("in.csv")], service=None)
    logger = ("device 2 (lines)", 2, Battery("volts", 3.3, 4.1))
    channels = read_tables(args, load_site(Path("site.toml"))).channels
    assert [(each.device, each.cost, each.battery) for each in channels] == [logger] * 3 + [("", 3, None)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--hypothesis", "plant"], "add one with `edge-agent compile`"),
        (["--hypothesis", "plnat", "--model", "plant.model"], "no hidden node of the network, which has plant"),
        (["--hypothesis", "bands"], "needs a [[limit]] table"),
        (["--entropy", "0.2"], "needs a hypothesis"),
        (["--beliefs", "b.csv"], "--beliefs needs a hypothesis"),
        (["--hypothesis", "plant", "--beliefs", "out.csv"], "must be different files"),
    ],
)
def test_a_senseless_replay_is_refused(options, message, capsys):
    main(COMPILE)
    assert replayed("", *options) == 2
    assert message in capsys.readouterr().err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[plant]", "[plant", "plant.toml: not valid TOML"),
        ("plant", "bands", 'rename the node "bands"'),
        ('"stopped"', '"running"', "must be different names"),
        ("[return_air]", "[Supply_Air]", "two channels are named"),
        ("hidden = true", "hiden = true", "the nearest is 'hidden'"),
    ],
)
def test_a_bad_network_is_refused(old, new, message, capsys):
    Path("plant.toml").write_text(NETWORK.replace(old, new))
    assert main(COMPILE) == 2
    assert message in capsys.readouterr().err
    assert not Path("plant.model").exists()
