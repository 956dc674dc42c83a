"""The conversation, and the rules that hold whatever the data."""

import json
from dataclasses import replace

import numpy as np
import pytest
from driving import BUNDLE, cold_room, gather, run, same, site
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.core.channel import Channel, Reading
from edge_agent.core.engine import Engine
from edge_agent.core.errors import InputError
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import FIELDS, iso_time
from edge_agent.lab.replay import replay
from edge_agent.simulation.faults import with_faults
from edge_agent.simulation.reefer import reefer

SCHEDULES = [{}, {"duty": 0.25}, {"tolerance": 0.5}]


@pytest.fixture(scope="module")
def history():
    rng = np.random.default_rng(4)
    return with_faults(reefer(rng, 400), rng, 6).history


def step(engine, readings, time_s=0.0):
    engine.begin(time_s, 60)
    while names := engine.wanted():
        engine.answer({name: readings[name] for name in names if name in readings})
    return {row["channel"]: row for row in engine.finish().rows()}


def test_each_kind_of_answer_has_its_verdict():
    names = ("fine", "reset", "wild", "unplugged", "silent", "nan")
    engine = Engine(BUNDLE, [Channel(name, "degC") for name in names], Schedule())
    for _ in range(20):
        step(engine, dict.fromkeys(names, Reading(-18.0)))
    readings = (Reading(-18.0), Reading(85.0, "power_on_reset"), Reading(4096.0), Reading(None, "absent"))
    rows = step(engine, {**dict(zip(names, readings, strict=False)), "nan": Reading(float("nan"))})
    assert [(row["value"], row["source"], row["flag"], row["reason"]) for row in rows.values()] == [
        (-18, "measured", 1, None),
        (85, "measured", 4, "power_on_reset"),
        (4096, "measured", 4, "out_of_range"),
        (None, "missing", 9, "absent"),
        (None, "missing", 9, "no_answer"),
        (None, "missing", 9, "no_answer"),
    ]
    assert all(tuple(row) == FIELDS and row["estimate"] == pytest.approx(-18, abs=0.1) for row in rows.values())
    assert rows["fine"]["error_bar"] == pytest.approx(0.2, abs=0.05)
    assert rows["reset"]["p_bad"] == 1


def test_a_channel_never_read_has_no_estimate():
    row = step(Engine(BUNDLE, [Channel("a")], Schedule()), {})["a"]
    assert (row["estimate"], row["error_bar"], row["flag"]) == (None, None, 9)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_raw_values_stand_and_estimates_never_look_like_them(history, schedule):
    out = run(history, **schedule)
    assert np.array_equal(out.value[out.read], history.values[out.read])
    assert np.isnan(out.value[~out.read]).all()
    assert np.array_equal(out.estimate[out.flag <= 2], out.value[out.flag <= 2])
    assert np.array_equal(out.bad, out.read & (out.p_bad >= 0.5))
    assert (out.error_bar > 0).all()
    explained = [[index in reasons for index in range(9)] for reasons in out.reasons]
    assert np.array_equal(explained, out.bad | (out.flag == 9))


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_verdicts_rest_on_neither_the_future_nor_sleeping_sensors(history, schedule):
    out = run(history, **schedule)
    assert same(out, run(history.stretch(0, 150), **schedule), slice(150))
    assert same(out, run(replace(history, values=history.values + 7 * ~out.read), **schedule))


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_a_restored_engine_carries_on_exactly(history, schedule):
    first, second = (Engine(BUNDLE, history.channels, Schedule(**schedule)) for _ in range(2))
    list(replay(first, history.stretch(0, 211)))
    second.restore(first.save())
    rest = history.stretch(211, 400)
    assert same(gather(replay(first, rest)), gather(replay(second, rest)))


def test_channels_come_and_go_and_those_that_stay_keep_their_past():
    channels = {name: Channel(name, "degC") for name in "abc"}
    engine = Engine(BUNDLE, [], Schedule())
    assert step(engine, {}) == {}
    engine.set_channels([channels["a"], channels["b"]])
    for a, b in cold_room(40, 2):
        step(engine, {"a": Reading(a), "b": Reading(b)})
    with pytest.raises(InputError, match="two channels are named 'a'"):
        engine.set_channels([channels["a"], Channel("A")])
    engine.set_channels([channels["c"], channels["b"]])
    rows = step(engine, {"c": Reading(20.0), "b": Reading(20.0)})
    assert (rows["c"]["flag"], rows["b"]["p_bad"] > 0.5) == (2, True)


def test_a_probe_plugged_in_later_does_not_clear_a_doubted_one():
    channels = [Channel(name, "degC") for name in "abc"]
    engine = Engine(BUNDLE, channels[:2], Schedule())
    values = cold_room(120, 3, swing=0)
    values[60:, 0] -= 9  # what the kin's mean change would be, if the new probe had started from zero
    p_bad = []
    for row, readings in enumerate(values):
        if row == 80:
            engine.set_channels(channels)
        p_bad.append(step(engine, dict(zip("abc", map(Reading, readings), strict=True)))["a"]["p_bad"])
    assert min(p_bad[62:]) > 0.5


def test_a_sensor_recorded_as_asleep_is_estimated_and_not_missing():
    history = site(cold_room(60, 2))
    history.asleep[40:, 0] = True
    assert (run(history).flag[40:, 0] == 8).all()


@pytest.mark.parametrize(
    ("time_s", "text"),
    [(1769860800, "2026-01-31T12:00:00Z"), (1769860800.1, "2026-01-31T12:00:00.100Z"), (-1, "1969-12-31T23:59:59Z")],
)
def test_times_have_a_fraction_only_when_they_need_one(time_s, text):
    assert iso_time(time_s) == text


@settings(max_examples=60)
@given(
    st.randoms(use_true_random=False), st.integers(0, 10**6), st.sampled_from(SCHEDULES), st.sampled_from(["degC", "V"])
)
def test_no_stream_breaks_it(random, seed, schedule, unit):
    rng = np.random.default_rng(seed)
    count = random.randint(1, 4)
    values = np.repeat(rng.normal(0, 1, (110, 1)).cumsum(axis=0), count, axis=1) * random.choice([0, 1e-9, 1, 1e12])
    odd = rng.random(values.shape) < random.choice([0, 0.05, 0.9])
    values[odd] = rng.choice([np.nan, np.inf, 0, 1e-300, 124, -1e15, 1e300], odd.sum())
    gaps_s = rng.choice(random.choice([[0.1], [86400], [0.001, 1, 600, 1e7]]), 110)
    history = replace(site(values, unit=unit), time_s=gaps_s.cumsum())
    for verdicts in replay(Engine(BUNDLE, history.channels, Schedule(**schedule)), history):
        for row in json.loads(json.dumps(verdicts.rows(), allow_nan=False)):
            assert 0 <= row["p_bad"] <= 1
            assert row["flag"] > 2 or row["error_bar"] > 0
            assert (row["estimate"] is None) == (row["error_bar"] is None)
