"""Limits, bands, the user's own network, batteries and losses, through the engine."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from driving import BUNDLE, cold_room, gather, run, site

from edge_agent.core.channel import Battery, Channel
from edge_agent.core.engine import Engine
from edge_agent.core.fleet import Fleet
from edge_agent.core.schedule import Limit, Schedule
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.replay import replay
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.scenario import wander

PLANT = {
    "plant": {
        "hidden": True,
        "states": ["running", "stopped"],
        "previous": ["plant"],
        "initial": [99, 1],
        "rates_per_hour": [[0, 0.005], [0.1, 0]],
    },
    **{name: {"edges": [-16], "parents": ["plant"], "table": [[98, 2], [3, 97]]} for name in ("s0", "s1")},
}


def steps_of(history, network=None, **schedule):
    bundle = replace(BUNDLE, own_network=compile_network(network)) if network else BUNDLE
    return list(replay(Engine(bundle, history.channels, Schedule(**schedule)), history))


def notices(steps):
    return [(each.promise, each.subject, each.cause, each.channels) for step in steps for each in step.notices]


def p_of(steps, state):
    return np.array([step.beliefs[0].p[state] for step in steps])


def at_most(high, *patterns):
    return (Limit("zone", patterns or ("*",), high=high),)


def with_fields(history, *fields):
    return replace(history, channels=tuple(replace(a, **b) for a, b in zip(history.channels, fields, strict=True)))


def warming(steps, count, start):
    values = cold_room(steps, count, swing=0.2)
    return values + np.clip(0.25 * (np.arange(steps) - start), 0, 5)[:, None]


def container(seed, **options):
    """With a limit 3 degrees above its setpoint."""
    scenario = reefer(np.random.default_rng(seed), 220, **options)
    return scenario, round(np.median(scenario.truth[:100, 4])) + 3


@pytest.mark.parametrize("seed", range(6))
def test_at_quarter_duty_a_compressor_failure_is_measured_at_most_one_step_late(seed):
    scenario, high = container(seed)
    out, start = run(scenario.history, duty=0.25, limits=at_most(high)), scenario.events[-1].start
    full_rate, sleeping = (
        np.flatnonzero((each[start:] > high).any(axis=1))[0] for each in (scenario.history.values, out.value)
    )
    assert sleeping <= full_rate + 1
    assert out.read[:start].mean() < 0.33
    asleep, last = ~out.read, np.full(9, np.nan)
    for row in range(len(asleep)):
        last = np.where(asleep[row], last, out.value[row])
        margin = np.where(last > high, -1, 1) * (high - out.estimate[row])
        assert (margin > out.error_bar[row])[asleep[row]].all()


@pytest.mark.parametrize("seed", range(4))
def test_at_quarter_duty_a_warming_pallet_is_measured_within_the_sleep_cap(seed):
    scenario, high = container(seed, warm_pallet=True)
    history = scenario.history.stretch(0, scenario.events[-1].start)
    assert np.array_equal(history.values[:, :8], container(seed)[0].history.values[: len(history), :8])
    out = run(history, duty=0.25, limits=at_most(high))
    full_rate, sleeping = (np.flatnonzero(each[110:, 8] > high)[0] for each in (history.values, out.value))
    assert sleeping - full_rate < Schedule(duty=0.25).default_cap_steps


def test_a_neighbours_reading_wakes_a_sleeper_in_the_same_step():
    values = cold_room(118, 1, swing=1) + np.zeros(2)
    low = values[-1, 0] - 0.4
    history = with_fields(site(values), {"cost": 0}, {})
    for limits, expected in (((), [["s0"]]), ((Limit("zone", ("s1",), low),), [["s0"], ["s1"]])):
        engine, rounds = Engine(BUNDLE, history.channels, Schedule(tolerance=50, limits=limits)), []
        list(replay(engine, history))
        engine.begin(history.time_s[-1] + 600, 600)
        while names := engine.wanted():
            rounds.append(names)
            engine.answer_row(values[-1] - 0.45)  # too little to be suspicious
        assert rounds == expected


def test_nobody_with_a_limit_sleeps_through_the_last_round(monkeypatch):
    monkeypatch.setattr("edge_agent.core.engine.MAX_ROUNDS", 1)
    read = run(site(cold_room(60, 3)), duty=0.25, limits=at_most(40, "s0")).read
    assert np.array_equal(read[:, 0], read.any(axis=1))
    assert not read[:, 0].all()


def test_a_channel_far_beyond_its_limit_sleeps_like_any_other():
    steps = steps_of(site(cold_room(150, 4)), duty=0.25, limits=at_most(-30))
    assert gather(steps).read.mean() < 0.26
    assert notices(steps) == []


def test_channels_that_sit_on_their_limit_overspend_openly_and_do_not_starve_the_rest():
    values = cold_room(500, 4, swing=1)
    values[:, :2] = -15 + np.random.default_rng(0).normal(0, 0.05, (500, 2))
    values[:, :2] -= np.clip(0.05 * (np.arange(500) - 420), 0, 2)[:, None]
    steps = steps_of(site(values), duty=0.25, limits=at_most(-15, "s0", "s1"))
    assert notices(steps) == [("duty", None, "near_limit", ("s0", "s1")), ("duty", None, None, ())]
    read = gather(steps).read[300:420]
    assert read[:, :2].mean() > 0.8
    assert read[:, 2:].mean() > 0.12


@pytest.mark.parametrize(("max_sleep_s", "expected"), [(3600, [("duty", None, "max_sleep", ())]), (12_000, [])])
def test_a_cap_that_overrides_the_duty_is_reported(max_sleep_s, expected):
    assert notices(steps_of(site(cold_room(30, 2)), duty=0.05, max_sleep_s=max_sleep_s)) == expected


def test_a_suspicious_reading_is_checked_by_its_kin_at_once_and_by_itself_next():
    values = cold_room(130, 6)
    row = 100 + np.flatnonzero((read := run(site(values), duty=0.2).read)[100:].sum(axis=1) == 1)[0]
    suspect = read[row].argmax()
    values[row, suspect] += 15
    out = run(site(values), duty=0.2)
    assert out.bad[row, suspect]
    assert out.read[row].sum() >= 3
    assert out.read[row + 1, suspect]


def test_each_channel_keeps_its_own_tolerance():
    values = 3 * wander(np.random.default_rng(0), (200, 3), 200)
    out = run(site(values), tolerance=2, tolerances=(("s*", 1), ("S0", 0.6), ("s1", 1.9)))
    widest = np.where(out.read, 0, out.error_bar).max(axis=0)
    assert (widest / [0.6, 1.9, 1] <= 1.5).all()
    assert widest[1] > 1.5
    assert out.read[:, 0].mean() > 2 * out.read[:, 1].mean()


@pytest.mark.parametrize(("cause", "fault"), [("dead", np.nan), ("doubted", 30)])
def test_a_tolerance_that_cannot_be_met_is_reported_once_and_so_is_its_return(cause, fault):
    values = cold_room(220, 1, swing=1)
    values[60:100] += fault
    assert notices(steps_of(site(values), tolerance=0.5)) == [
        ("tolerance", "s0", cause, ("s0",)),
        ("tolerance", "s0", None, ()),
    ]


def test_a_sensor_less_accurate_than_its_tolerance_is_reported_once_though_it_sleeps():
    history = with_fields(site(cold_room(150, 2, swing=0.1)), {"error_bars": (1, 2, 4, 8)}, {})
    steps = steps_of(history, tolerance=0.5)
    assert gather(steps).read[:, 0].mean() < 0.5
    assert notices(steps) == [("tolerance", "s0", "inaccurate", ("s0",))]


def test_a_sensor_that_cannot_be_woken_is_not_blamed_for_its_accuracy():
    history = site(cold_room(90, 1, swing=2))
    history.asleep[50:] = True
    assert notices(steps_of(history, tolerance=0.5)) == [("tolerance", "s0", "asleep", ("s0",))]


def test_a_zone_sleeps_far_from_its_limits_and_its_band_is_right_when_it_is_sure():
    values = warming(200, 4, start=150)
    steps = steps_of(site(values), hypothesis="bands", entropy=0.1, limits=(Limit("hold", ("s*",), -25, -15),))
    read, p_high = gather(steps).read, p_of(steps, "too_high")
    assert read[20:150].mean() < 0.1
    assert max(np.diff(np.flatnonzero(column)).max() for column in read.T) == 16
    assert p_of(steps, "in_range")[:150].min() > 0.97
    assert p_high[170:].min() > 0.97


def test_a_lower_entropy_wakes_more_of_a_zone_and_is_met():
    history, shares = site(-16.3 + 0.3 * wander(np.random.default_rng(0), (120, 6), 20)), []
    for entropy in (0.9, 0.05):
        steps = steps_of(history, hypothesis="bands", entropy=entropy, limits=at_most(-15.1))
        assert all(step.beliefs[0].entropy <= entropy or (step.flag < 8).any() for step in steps)
        assert np.mean([step.beliefs[0].entropy <= entropy for step in steps[10:]]) > 0.9
        shares.append(gather(steps).read[10:].mean())
    assert shares[1] > 1.3 * shares[0]


def test_a_flag_does_not_make_a_zone_look_well():
    values = cold_room(90, 4)
    values[60:, 0] += 20
    steps = steps_of(site(values), hypothesis="bands", entropy=0.2, limits=at_most(-10))
    assert gather(steps).bad[80:, 0].all()
    assert p_of(steps, "too_high")[80:].min() >= 0.5
    assert notices(steps) == [("entropy", "zone", "doubted", ("s0",))]


def test_a_zone_with_no_channel_or_no_reading_is_not_taken_for_well():
    for pattern, cause, lacking in (("absent", "no_channel", ()), ("s0", "dead", ("s0",))):
        steps = steps_of(site(np.full((9, 1), np.nan)), hypothesis="bands", entropy=0.2, limits=at_most(0, pattern))
        assert steps[-1].beliefs[0].entropy == pytest.approx(1, abs=1e-3)
        assert notices(steps) == [("entropy", "zone", cause, lacking)]


def test_change_seeking_sees_at_once_what_certainty_alone_sleeps_through():
    history, lags = with_fields(site(warming(90, 3, start=57)), {"cost": 5}, {}, {}), []
    crossed = np.flatnonzero(history.values[:, 1] >= -16)[0]
    for change_entropy in (0.5, 1):
        steps = steps_of(history, PLANT, hypothesis="plant", entropy=0.3, change_entropy=change_entropy)
        lags.append(np.flatnonzero(p_of(steps, "stopped") > 0.5)[0] - crossed)
        read = gather(steps).read[8:57]
        dear, _, unrelated = read.mean(axis=0)
        assert read[:, :2].any(axis=1).all() == (change_entropy < 1)
        assert dear == unrelated == pytest.approx(1 / 16, abs=0.01)  # the cap
    assert lags[0] <= 1 < lags[1]


def test_the_lookout_moves_to_a_dearer_sensor_when_the_cheap_one_dies():
    values = cold_room(80, 2)
    values[30:, 1] = np.nan
    steps = steps_of(with_fields(site(values), {"cost": 5}, {}), PLANT, hypothesis="plant", entropy=0.3)
    assert gather(steps).read[36:, 0].all()
    assert steps[-1].beliefs[0].lacking == ("s1",)


def test_a_flagged_reading_does_not_feed_the_network():
    spiked, silent = cold_room(60, 3), cold_room(60, 3)
    spiked[50, 0], silent[50, 0] = 20, np.nan
    a, b = (steps_of(site(values), PLANT, hypothesis="plant") for values in (spiked, silent))
    assert a[50].flag[0] in (3, 4)
    assert a[50].beliefs == b[50].beliefs
    assert a[50].beliefs[0].lacking == ("s0",)


def test_a_node_that_drives_a_hidden_one_is_read_at_every_step():
    network = PLANT | {"s2": {"edges": [0], "table": [1, 1]}}
    network["plant"] = PLANT["plant"] | {"parents": ["s2"], "wear": {"s2": [1, 20]}}
    read = gather(steps_of(site(cold_room(40, 3)), network, hypothesis="plant", entropy=0.3, change_entropy=1)).read
    assert read[:, 2].all()
    assert read[10:, :2].mean() < 0.2


def test_the_belief_and_an_open_episode_survive_a_change_of_channels():
    history = site(warming(60, 3, start=20))
    history.values[:, 2] = np.nan
    schedule = Schedule(tolerance=1, hypothesis="plant", entropy=0.3)
    engine = Engine(replace(BUNDLE, own_network=compile_network(PLANT)), history.channels, schedule)
    assert ("tolerance", "s2", "dead", ("s2",)) in notices(replay(engine, history))
    engine.set_channels(history.channels[::-1])
    after = list(replay(engine, site(np.full((4, 3), np.nan))))
    assert p_of(after, "stopped")[0] > 0.9
    assert "s2" not in [subject for _, subject, *_ in notices(after)]


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_settings_and_faults_gives_proper_beliefs(seed):
    rng = np.random.default_rng(seed)
    values = warming(60, count := int(rng.integers(1, 6)), start=20)
    values[rng.random(values.shape) < 0.1] = 85
    values[rng.random(values.shape) < rng.choice([0, 0.2, 0.9], count)] = np.nan
    devices = [{"device": str(rng.choice(["", "a"])), "cost": float(rng.choice([0, 1, 9]))} for _ in range(count)]
    limits = (Limit("a", ("*",), -18, -16), Limit("b", ("s0",), low=-17), Limit("c", ("s1", "s2"), high=-15))
    aim = [{"duty": 0.3}, {"entropy": 0.02}, {"entropy": 0.3, "tolerance": 1, "sequential": False}][seed % 3]
    history, hypothesis = with_fields(site(values), *devices), ("bands", "plant")[seed % 2]
    for step in steps_of(history, PLANT, limits=limits, hypothesis=hypothesis, **aim):
        assert len(step.beliefs) == (3 if hypothesis == "bands" else 1)
        for belief in step.beliefs:
            p = np.array(list(belief.p.values()))
            assert p.sum() == pytest.approx(1)
            assert belief.entropy == pytest.approx(-(p @ np.log(p)) / np.log(len(p)), abs=2e-3)


def test_losses_are_learnt_per_device_and_a_dead_channel_is_no_dead_device():
    fleet = Fleet([Channel("a", device="d"), Channel("b", device="d"), Channel("c"), Channel("e")])
    rng, learnt = np.random.default_rng(0), []
    for _ in range(600):
        heard = fleet.settle(np.ones(4, bool), np.array([True, False, rng.random() < 0.7, False]), np.zeros(4))
        learnt.append(fleet.p_answer)
    assert np.mean(learnt[50:], axis=0) == pytest.approx([1, 0.02, 0.7, 0.02], abs=0.03)
    assert fleet.p_link[1] == 1
    assert fleet.channel_cost[:2] @ heard[:2] == 1


def charges_left(declared, steps=400):
    """Three loggers side by side, each with its charge in per cent as a second channel."""
    rng, charge = np.random.default_rng(0), np.array([95.0, 65, 45])
    temps = 3 * wander(rng, (steps, 1), 100) + 0.3 * wander(rng, (steps, 3), 100)
    channels = [
        Channel(f"{name}{i}", unit, f"logger {i}", battery=Battery(f"charge{i}", 0, 100) if declared else None)
        for name, unit in (("temp", "degC"), ("charge", "%"))
        for i in range(3)
    ]
    engine = Engine(BUNDLE, channels, Schedule(duty=0.3))
    for step in range(steps):
        engine.begin(600.0 * step, 600)
        while engine.wanted():
            engine.answer_row(np.r_[temps[step], charge + rng.normal(0, 0.3, 3)])
        charge -= 0.3 * (engine.finish().flag[:3] < 8)
    return charge


def test_unequal_batteries_end_more_evenly_when_they_are_declared():
    blind, aware = charges_left(False), charges_left(True)
    assert np.ptp(aware) < 0.5 * np.ptp(blind)
    assert aware.min() > blind.min() + 10
    assert aware.sum() == pytest.approx(blind.sum(), abs=9)  # the same duty


def test_in_the_kitchen_memory_buys_the_static_networks_certainty_for_far_less():
    spec = importlib.util.spec_from_file_location("kitchen", Path(__file__).parents[2] / "benchmarks" / "kitchen.py")
    spec.loader.exec_module(kitchen := importlib.util.module_from_spec(spec))
    day, methods = kitchen.drawn(150, seed=0), kitchen.methods(0.25)
    static, at_once, in_turn = (
        kitchen.score(*day, *methods[name])
        for name in ("static, selected", "DBN, selected, change-seeking", "DBN, selected, sequential, change-seeking")
    )
    assert in_turn.cost < at_once.cost < 0.5 * static.cost
    assert in_turn.entropy < static.entropy
    assert in_turn.accuracy >= static.accuracy
