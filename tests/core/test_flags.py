"""What the default bundle flags, and what it must not."""

from dataclasses import replace

import numpy as np
import pytest
from driving import cold_room, run, site

from edge_agent.core.channel import Visit
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.scenario import START_S, lagged, wander

ROOMS = {"cycling": {}, "quiet": {"swing": 0}, "constant": {"swing": 0, "noise": 0}}


@pytest.mark.parametrize("interval_s", [0.1, 60, 3600])
@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("room", ROOMS)
@pytest.mark.parametrize("offset_c", [10, -40])
def test_a_gross_fault_is_flagged_until_mended_and_only_then_forgiven(interval_s, count, room, offset_c):
    values = cold_room(330, count, **ROOMS[room])
    values[30:180, 0] += offset_c
    out = run(site(values, interval_s))
    assert not out.bad[:30].any()
    assert out.bad[32:180, 0].all()
    assert np.abs(out.estimate[32:180, 0] + 18).max() < 3
    assert out.bad[:, 1:].sum() <= 0.01 * out.bad[:, 1:].size
    assert (out.flag[280:, 0] == 1).mean() > 0.9


@pytest.mark.parametrize("schedule", [{"duty": 0.25}, {"duty": 0.1}, {"tolerance": 0.5}], ids=str)
def test_a_gross_fault_is_flagged_on_a_sleeping_site_too(schedule):
    values = cold_room(300, 5)
    values[30:, 0] += 15
    out = run(site(values), **schedule)
    assert out.bad[30:, 0][out.read[30:, 0]][2:].all()
    assert out.read[30:, 0].sum() > 8


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("spike", lambda x, rng: x + 8 * (np.arange(len(x)) == 0)),
        ("offset", lambda x, rng: x + 8),
        ("stuck", lambda x, rng: x[0] + 0 * x),
        ("noise", lambda x, rng: x + rng.normal(0, 1, len(x))),
        ("drift", lambda x, rng: x + np.linspace(0, 4, len(x))),
    ],
)
def test_the_reason_names_the_fault(reason, spoil):
    values = cold_room(400, 5, swing=2)
    values[300:, 0] = spoil(values[300:, 0], np.random.default_rng(0))
    reasons = [step[0] for step in run(site(values)).reasons[300:] if 0 in step]
    assert max(reasons, key=reasons.count) == reason


@pytest.mark.parametrize("duty", [1, 0.25])
def test_doors_defrosts_and_a_failed_compressor_are_no_sensor_faults(duty):
    flagged = read = 0
    for seed in range(6):
        scenario = reefer(np.random.default_rng(seed), 600)
        out = run(scenario.history, duty=duty)
        for event in scenario.events:
            flagged += out.bad[event.start : event.stop].sum()
            read += out.read[event.start : event.stop].sum()
    assert flagged < 0.005 * read


@pytest.mark.parametrize("count", [2, 4, 9])
@pytest.mark.parametrize("duty", [1, 0.25])
def test_a_jump_that_all_sensors_share_is_real(count, duty):
    values = cold_room(200, count)
    values[120:] += 15
    out = run(site(values), duty=duty)
    assert out.bad.mean() < 0.01
    assert np.abs(out.estimate - values)[140:].max() < 2


@pytest.mark.parametrize("rise_c", [0.05, 0.3])
def test_a_lone_probe_in_a_warming_container_is_believed(rise_c):
    values = cold_room(400, 1)
    values[300:, 0] += rise_c * np.arange(100)
    assert run(site(values)).bad[300:].mean() < 0.1


@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("delay_steps", [1, 3, 6])
@pytest.mark.parametrize("odd_one", [0, 1], ids=["first", "last"])
def test_a_change_that_reaches_one_probe_first_or_last_is_believed(count, delay_steps, odd_one):
    values = cold_room(260, count)
    values[150 + odd_one * delay_steps :, 0] += 10
    values[150 + (1 - odd_one) * delay_steps :, 1:] += 10
    out = run(site(values))
    assert out.bad[170:].mean() < 0.02
    assert np.abs(out.estimate - values)[170:].max() < 1


@pytest.mark.parametrize("schedule", [{"duty": 0.25}, {"tolerance": 0.5}], ids=str)
def test_a_lone_probe_that_sleeps_through_the_start_of_a_warming_is_believed(schedule):
    values = cold_room(400, 1, swing=0)
    values[200:, 0] += 30 * (1 - np.exp(-np.arange(200) / 60))
    out = run(site(values), **schedule)
    assert np.abs(out.estimate - values)[240:].max() < 3


@pytest.mark.parametrize("schedule", [{}, {"duty": 0.25}, {"tolerance": 0.5}], ids=str)
def test_the_bar_of_a_doubted_probe_reaches_its_reading_while_nothing_contradicts_it(schedule):
    values = cold_room(300, 1, swing=0)
    values[100:] += 20
    out = run(site(values), **schedule)
    assert out.bad[120:][out.read[120:]].all()
    assert (np.abs(out.estimate - values) <= out.error_bar + 0.3)[120:].all()


@pytest.mark.parametrize("count", [2, 3, 8])
def test_a_probe_that_was_stuck_while_the_site_warmed_is_good_again_once_mended(count):
    values = cold_room(600, count) + 15 * np.clip((np.arange(600)[:, None] - 150) / 100, 0, 1)
    values[150:300, 0] = values[150, 0]
    out = run(site(values))
    assert out.bad[200:300, 0].mean() > 0.8
    assert out.estimate[260:300, 1:].min() > -5
    assert out.estimate[260:300, 0].min() > -15
    assert (out.flag[400:] == 1).mean() > 0.95


@pytest.mark.parametrize("count", [1, 3])
def test_a_burst_of_spikes_does_not_blind_it(count):
    values = cold_room(250, count)
    values[100:140:4, 0] = 85
    values[150:, 0] += 15
    assert run(site(values)).bad[152:, 0].all()


def test_an_impossible_jump_is_a_fault_even_in_most_of_the_sensors():
    values = cold_room(200, 3)
    values[100:, :2] = 85
    assert run(site(values)).bad[102:].mean(axis=0) == pytest.approx([1, 1, 0], abs=0.05)


def test_the_repair_of_a_fault_that_hid_behind_a_door_opening_is_no_fault():
    since_door = np.arange(400)[:, None] - 200
    values = cold_room(400, 3, swing=0) + 10 * (since_door >= 0) * np.exp(-(since_door - 3).clip(0) / 3)
    values[201:300, 0] += 15
    assert run(site(values)).bad[300:].mean() < 0.02


def test_humidity_may_rest_at_saturation():
    values = np.minimum(90 + 15 * np.sin(np.arange(600) / 60), 100).round(1)[:, None]
    assert not run(site(values, unit="%RH")).bad.any()


def test_a_service_visit_makes_a_shifted_sensor_good_at_once():
    values = cold_room(200, 1)
    values[60:] += 12
    out = run(site(values, 600, visits=[Visit(START_S + 600 * 120, "s0", "calibrated")]))
    assert out.bad[62:120].all()
    assert not out.bad[120:].any()


def test_a_service_visit_also_clears_a_sensor_that_no_longer_fits_its_partners():
    values = cold_room(500, 4, swing=2)
    values[300:, 0] += 6
    out = run(site(values, 600, visits=[Visit(START_S + 600 * 350, "s0", "calibrated")]))
    assert out.bad[302:350, 0].all()
    assert out.bad[350:].mean() < 0.01


def test_a_sensor_long_uncleaned_is_trusted_less():
    history = [site(cold_room(60, 1), visits=[Visit(START_S - days * 86400, "s0", "cleaned")]) for days in (1, 100)]
    fresh, old = (run(each).p_bad[30:].mean() for each in history)
    assert old > 2 * fresh


def test_a_wild_first_reading_does_not_blind_it():
    values = cold_room(120, 3)
    values[0, 0], values[60:, 0] = 85, 10
    out = run(site(values))
    assert not out.bad[10:60].any()
    assert out.bad[62:, 0].all()


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("shift_c", [1.5, 3, 12])
def test_a_lone_lasting_shift_is_reported_once_and_is_not_good_until_acknowledged(count, shift_c):
    values = cold_room(1300, count, swing=0.2)
    values[200:, 0] += shift_c
    out = run(site(values, 600, visits=[Visit(START_S + 600 * 1100, "s0", "acknowledged")]))
    assert (out.flag[200:1100, 0] > 1).all()
    assert [step for step in out.shifts if step] == [{0: (pytest.approx(shift_c, abs=0.3), 19 * 600)}]
    assert (out.flag[1100:, 0] == 1).mean() > 0.95


def test_a_shift_that_the_neighbours_share_is_good_and_not_reported():
    values = cold_room(400, 4)
    values[200:] += 6
    out = run(site(values))
    assert not any(out.shifts)
    assert (out.flag[220:] == 1).mean() > 0.98


@pytest.mark.parametrize("interval_s", [300, 600])
def test_motes_whose_batteries_die_in_turn_are_flagged_early_and_for_good(interval_s):
    values = cold_room(2600, 9, swing=2) + 40
    error = np.expm1((np.arange(2600)[:, None] - np.array([700, 900, 1100, 1300, 1350, 1400, 1450])).clip(0) / 90).clip(
        0, 100
    )
    values[:, :7] = np.minimum(values[:, :7] + error, 122).round(2)
    out = run(site(values, interval_s))
    assert out.bad[:, :4][error[:, :4] > 10].all()
    assert out.bad[:, :4][error[:, :4] > 5].mean() > 0.999
    assert out.bad[values > 80].all()
    assert out.bad[:, :7][error > 10].mean() > 0.995  # the last three go together
    assert out.bad[:, 7:].mean() < 0.01


def test_a_hindcast_shows_a_drift_that_a_lone_probe_would_hide():
    rng = np.random.default_rng(0)
    truth = 12 + 3 * lagged(wander(rng, (1500, 1), 100), 10)
    history = site((truth + np.clip(np.arange(1500)[:, None] - 1100, 0, None) / 60).round(2), 900)
    assert run(history).bad[1300:].mean() < 0.1
    out = run(replace(history, references=0.8 * truth + 0.15 * wander(rng, (1500, 1), 10)))
    assert out.bad[:1100].mean() < 0.005
    assert out.bad[1300:].mean() > 0.9
    assert out.reasons[-1] == {0: "drift"}
    assert any(out.shifts[1100:])


def test_a_sensor_s_own_error_bars_are_weighted_by_the_posterior():
    history = site(cold_room(100, 1))
    out = run(replace(history, channels=(replace(history.channels[0], error_bars=(1, 2, 3, 4)),)))
    assert out.error_bar == pytest.approx(out.quality)
    assert ((out.quality > 1) & (out.quality < 1.5)).all()


@pytest.mark.parametrize(("count", "frozen"), [(2, 2), (4, 4), (4, 3)])
def test_a_logger_that_hangs_is_flagged_for_as_long_as_it_does(count, frozen):
    values = cold_room(1000, count)
    values[300:900, :frozen] = values[300, :frozen]
    out = run(site(values))
    assert out.bad[345:900, :frozen].all()
    assert out.reasons[800][0] == "stuck"
    assert out.bad[345:, frozen:].sum() < 10
    assert out.bad[950:].mean() < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_a_door_opening_does_not_excuse_a_standing_fault(seed):
    since_door = np.arange(500)[:, None] - 310
    values = cold_room(500, 4, seed) + 8 * ((since_door + 1) / 3).clip(0, 1) * np.exp(-(since_door - 3).clip(0) / 4)
    values[300:, 0] -= 3
    out = run(site(values))
    assert (out.flag[300:, 0] > 1).all()
    assert [list(step) for step in out.shifts if step] == [[0]]


@pytest.mark.parametrize("spike_c", [10, -1.5])
def test_a_spike_does_not_erase_a_lone_shift(spike_c):
    values = cold_room(500, 1, swing=0.2)
    values[200:] += 1.5
    values[300] += spike_c
    assert (run(site(values)).flag[200:] > 1).all()
