import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.duration import parse_duration_s
from edge_agent.core.errors import InputError
from edge_agent.core.schedule import Limit, Schedule
from edge_agent.gateway.config import Broker, load_site, parse_broker_url, parse_site

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = [
    example
    for page in ("configuration.md", "devices.md")
    for example in re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
]
SITE, *FRAGMENTS = EXAMPLES
HEAD = 'gateway = "g"\ninterval = "1s"\nmqtt.url = "mqtt://127.0.0.1"\n'


def test_the_documented_site(tmp_path):
    (tmp_path / "site.toml").write_text('model = "site.model"\n' + SITE, encoding="utf-8-sig", newline="\r\n")
    site = load_site(tmp_path / "site.toml")
    assert (site.gateway, site.interval_s) == ("wharf-1", 600)
    assert (site.state_dir, site.model) == (tmp_path / "state", tmp_path / "site.model")
    assert site.broker == Broker("127.0.0.1", 1883, 60)
    assert [device.common.label for device in site.devices] == ["device 1 (w1)", "device 2 (lines)"]
    assert site.schedule == Schedule(duty=0.25, limits=(Limit("limit 1", ("28-*",), None, -15, 1800),))


@pytest.mark.parametrize("fragment", FRAGMENTS)
def test_the_documented_tables(fragment):
    device = "" if "[[device]]" in fragment else '[[device]]\ndriver = "w1"\n'
    assert len(parse_site(HEAD + device + fragment, Path()).devices) == 1


MISTAKES = [
    ("gateway =", "gatway =", "unknown key 'gatway'; the nearest known key is 'gateway'"),
    ("url =", "uri =", "mqtt: unknown key 'uri'; the nearest known key is 'url'"),
    ("port =", "prot =", "device 2: unknown key 'prot'; the nearest known key is 'port'"),
    ("driver =", "drivr =", "device 1: unknown key 'drivr'; the nearest known key is 'driver'"),
    ('"lines"', '"line"', "the nearest known driver is 'lines'"),
    ("[[device]]", "[[devices]]", "the nearest known key is 'device'"),
    ('gateway = "wharf-1"', "", "gateway is missing"),
    ('"wharf-1"', '"wharf/#"', "cannot go in a topic"),
    ('"wharf-1"', "wharf-1", "not valid TOML"),
    ('"10min"', "600", "interval must be a duration in quotes"),
    ('"10min"', '"10m"', "interval: '10m' is not a duration"),
    ('"10min"', '"0.01s"', "interval must be from 0.1s"),
    ('"state"', '"a\\u0000"', "NUL"),
    ("0.25", "25", "schedule: duty is a share"),
    ("0.25", "true", "schedule: duty must be a number"),
    ("0.25", "nan", "schedule: duty must be a number"),
    ("0.25", "0.25\ntolerance = 1", "not both"),
    ("0.25", '0.25\nhypothesis = "bands"\nentropy = 0.2', "give a duty or an entropy, not both"),
    ("duty = 0.25", "entropy = 0.2", "an entropy needs a hypothesis"),
    ("duty = 0.25", 'hypothesis = "x"\nentropy = 20', "entropy is between 0"),
    ("duty = 0.25", 'hypothesis = "x"\nentropy = 0.2\nchange_entropy = 0', "change_entropy is a share"),
    ("duty = 0.25", 'hypothesis = "x"\nentropy = 0.2\nsequential = 1', "sequential must be true or false"),
    ("duty = 0.25", 'hypothesis = "bands"\nentropy = 0.2\nchange_entropy = 1', "is for a node of your own"),
    ("duty = 0.25", "sequential = false", "sequential does nothing without an entropy"),
    ("duty = 0.25", "tolerances.cond = 1", "tolerances needs a tolerance too"),
    ("duty = 0.25", "tolerance = 1\ntolerances.cond = 0", "the tolerance of 'cond' must be above 0"),
    ('"lines"', '"lines"\nbattery = {channel = "tmep", empty = 3, full = 4}', "battery: no channel matches 'tmep'"),
    ('"lines"', '"lines"\nbattery = {channel = "temp", empty = 4, full = 3}', "empty (4) must be below full (3)"),
    ("[[limit]]", '[[limit]]\nname = "limit 2"\nchannels = ["a"]\nmin = 0\n[[limit]]', "another limit is named"),
    ("max = -15", "", "limit 1: give a min, a max or both"),
    ("max = -15", "max = -15\nmin = 0", "must be below max"),
    ("[[limit]]", "[limit]", "written as [[limit]]"),
    ('["28-*"]', '"28-*"', "channels must be a list"),
    ('"temp [degC]"', '"temp [degC"', "device 2, channels 1: name: 'temp [degC' is not a channel"),
    ('"temp [degC]"', '{name = "t", scale = 0}', "scale must not be 0"),
    ('"lines"', '"lines"\nseparator = "."', "could be part of a number"),
    ('"lines"', '"lines"\ncost = -1', "cost must be at least 0"),
    ('"/dev/serial', '"sockt://serial', "port: not a device path or a pyserial URL"),
    ('"w1"', '"w1"\nnames.door = "28-0000075a1b2c"', "'door' is not a thermometer's ROM id"),
    ('"w1"', '"w1"\nnames.28-0000075a1b2c = "door [degF]"', "reads degC, not degF"),
    ('"w1"', '"w1"\nnames.28-0000075a1b2c = "28-0000075a9f01"', "cannot take a ROM id as its name"),
]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[message for *_, message in MISTAKES])
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_site(SITE.replace(old, new), Path())


def test_a_site_needs_a_device():
    with pytest.raises(InputError, match="nothing to read"):
        parse_site(HEAD, Path())


def test_unreadable_files(tmp_path):
    path = tmp_path / "site.toml"
    with pytest.raises(InputError, match=r"site\.toml: No such file"):
        load_site(path)
    path.write_text(SITE, encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_site(path)


@pytest.mark.parametrize(
    "url",
    [
        '"mqtts://secret"',
        '"mqtt://me:secret@host"',
        '"mqtt://host?key=secret"',
        '"mqtt://me:secret"',
        '["mqtt://secret"]',
    ],
)
def test_an_unsupported_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="mqtt: url") as caught:
        parse_site(SITE.replace('"mqtt://127.0.0.1:1883"', url), Path())
    assert "secret" not in str(caught.value)


def test_broker_urls():
    assert [parse_broker_url(url) for url in ("mqtt://shore", "mqtt://[::1]:2/")] == [("shore", 1883), ("::1", 2)]


def test_durations():
    assert [parse_duration_s(text) for text in ("0.1s", "10min", "2 h", "1d")] == [0.1, 600, 7200, 86400]


@pytest.mark.parametrize(
    "text", ["", "10", "-1s", "infs", "1h30min", "1,5s", "9" * 400 + "s"], ids=lambda text: text[:9]
)
def test_not_durations(text):
    with pytest.raises(InputError, match="not a duration"):
        parse_duration_s(text)


ODD_VALUES = [
    "0",
    "-1",
    "inf",
    "9" * 400,
    "true",
    '""',
    '"\\n"',
    '"x://["',
    "[]",
    "[[1]]",
    "[{}]",
    "{a=1}",
    "2026-01-01",
]


@given(st.sampled_from([SITE, *(HEAD + fragment for fragment in FRAGMENTS)]), st.data())
def test_any_value_loads_or_is_refused_in_one_line(text, data):
    setting = data.draw(st.sampled_from(list(re.finditer(r"(?m)^[\w.-]+ = (.*)", text))))
    changed = text[: setting.start(1)] + data.draw(st.sampled_from(ODD_VALUES)) + text[setting.end(1) :]
    try:
        outcome = parse_site(changed, Path()).gateway
    except InputError as error:
        outcome = str(error)
    assert len(outcome.splitlines()) == 1
