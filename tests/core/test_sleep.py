"""The scheduler and the estimates, with the default bundle."""

from dataclasses import replace

import numpy as np
import pytest
from driving import cold_room, held_error, run, site

from edge_agent.core.channel import Channel, Visit
from edge_agent.core.errors import InputError
from edge_agent.core.schedule import Schedule
from edge_agent.simulation.layers import layers
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.scenario import START_S, lagged, wander
from edge_agent.simulation.wharf import wharf


@pytest.fixture(scope="module")
def container():
    return reefer(np.random.default_rng(1), 1200).history


def longest_gap(read):
    return max(np.diff(np.flatnonzero(np.r_[True, column, True])).max() for column in read.T)


def priced(history, *devices):
    channels = [
        replace(channel, device=name, cost=cost)
        for channel, (name, cost) in zip(history.channels, devices, strict=True)
    ]
    return replace(history, channels=tuple(channels))


@pytest.mark.parametrize("duty", [0.5, 0.25, 0.125])
def test_a_duty_is_kept_and_beats_taking_turns(container, duty):
    out = run(container, duty=duty)
    assert 0.8 * duty < out.read.mean() < 1.03 * duty
    error = np.abs(out.estimate - container.values)
    assert error.mean() < 0.8 * held_error(container.values, duty)
    assert 0.9 < (error <= out.error_bar)[~out.read].mean() < 0.99


@pytest.mark.parametrize("count", [1, 2, 40])
def test_a_duty_is_kept_for_any_number_of_channels(count):
    assert run(site(cold_room(400, count)), duty=0.25).read.mean() == pytest.approx(0.228, abs=0.028)


@pytest.mark.parametrize("duty", [0.25, 0.5, 0.9])
def test_a_duty_is_kept_over_a_short_run_too(duty):
    assert 0.8 < run(site(cold_room(150, 4)), duty=duty).read.mean() / duty < 1.03


def test_a_wild_first_reading_does_not_keep_a_sensor_awake():
    values = cold_room(400, 3)
    values[0, 0] = 85
    assert run(site(values), tolerance=0.5).read[100:, 0].mean() < 0.4


def test_a_tolerance_is_kept_and_a_looser_one_costs_less(container):
    shares = []
    for tolerance in (0.3, 1):
        out = run(container, tolerance=tolerance)
        assert (np.abs(out.estimate - container.values) <= tolerance).mean(axis=0).min() > 0.95
        assert out.error_bar[out.flag == 8].max() <= 1.5 * tolerance
        shares.append(out.read.mean())
    assert shares[1] < 0.6 * shares[0]


@pytest.mark.parametrize(
    ("schedule", "cap_steps"),
    [
        ({"tolerance": 100}, 16),
        ({"duty": 0.1}, 30),
        ({"duty": 0.02, "max_sleep_s": 3000}, 5),
        ({"tolerance": 100, "max_sleep_s": 900}, 1),
    ],
    ids=str,
)
def test_no_sensor_sleeps_past_the_cap(schedule, cap_steps):
    values = cold_room(300, 3, swing=3)
    values[:, 0] = 4  # never worth a reading
    assert longest_gap(run(site(values), **schedule).read) == cap_steps


def test_a_restless_sensor_is_woken_more_than_a_calm_one():
    values = wander(np.random.default_rng(0), (800, 2), 100) * [5, 0.5]
    restless, calm = run(site(values), duty=0.25).read[200:].mean(axis=0)
    assert restless > 2 * calm


def test_of_two_sensors_that_say_the_same_the_cheap_one_is_woken():
    values = np.repeat(3 * wander(np.random.default_rng(0), (800, 1), 100), 2, axis=1)
    read = run(priced(site(values), ("", 1), ("", 5)), duty=0.2).read
    assert read[200:, 0].mean() > 2 * read[200:, 1].mean()
    assert (read @ [1, 5]).mean() < 0.2 * 6 * 1.03


def test_a_device_wakes_whole_and_a_free_one_never_sleeps():
    read = run(priced(site(cold_room(300, 4)), ("logger", 1), ("logger", 1), ("", 1), ("mains", 0)), duty=0.25).read
    assert np.array_equal(read[:, 0], read[:, 1])
    assert read[:, 3].all()
    assert read[:, 0].mean() < 0.4


def test_a_dead_sensor_neither_eats_the_duty_nor_is_forgotten():
    values = cold_room(700, 4)
    values[100:500, 0] = np.nan
    out = run(site(values), duty=0.25)
    assert (out.flag[200:500, 0] == 9).mean() < 0.2
    assert out.read[200:500, 1:].mean() > 0.2
    assert (out.flag[550:, 0] == 1).mean() > 0.12


def test_a_dead_sensor_follows_its_neighbours_within_its_bar():
    history = wharf(np.random.default_rng(2), 1500).history
    truth = history.values[:, 2].copy()
    history.values[500:, 2] = np.nan
    out = run(history)
    assert np.abs(out.estimate[500:, 2] - truth[500:]).mean() < 0.4 * np.abs(truth[499] - truth[500:]).mean()
    assert (np.abs(out.estimate[500:, 2] - truth[500:]) <= out.error_bar[500:, 2]).mean() > 0.9


def test_with_every_sensor_silent_the_bars_grow_without_bound():
    values = cold_room(2100, 2)
    values[100:] = np.nan
    bars = run(site(values)).error_bar[[105, 300, 2099]]
    assert (bars[1:] > 2 * bars[:-1]).all()


@pytest.mark.parametrize("schedule", [{"duty": 0.25}, {"tolerance": 0.4}], ids=str)
@pytest.mark.parametrize("fault", [np.nan, 40], ids=["dead", "flagged"])
def test_a_lost_sensor_is_estimated_from_its_neighbour_who_wakes_more(schedule, fault):
    rng = np.random.default_rng(0)
    truth = 3 * np.repeat(wander(rng, (1100, 3), 200), 2, axis=1) + 0.03 * wander(rng, (1100, 6), 5)
    values = truth.copy()
    values[600:, 0] += fault
    out = run(site(values), **schedule)
    assert np.abs(out.estimate - truth)[700:, 0].mean() < 0.5
    assert out.read[700:, 1].mean() > 1.3 * out.read[700:, 2:].mean()


def test_when_a_site_grows_restless_the_bars_widen_and_more_sensors_wake():
    steps = np.random.default_rng(0).standard_normal((900, 6)) * np.repeat([0.02, 0.2], [600, 300])[:, None]
    values = np.cumsum(steps[:, :1], axis=0) + 4 * lagged(steps[:, 1:], 4)
    out = run(site(values), duty=0.25)
    bars = np.where(out.read, np.nan, out.error_bar)
    assert np.nanmedian(bars[620:700]) > 5 * np.nanmedian(bars[500:600])
    assert (np.abs(out.estimate - values) <= out.error_bar)[620:][~out.read[620:]].mean() > 0.9
    out = run(site(values), tolerance=0.5)
    assert out.read[620:].mean() > 3 * out.read[300:600].mean()
    assert (np.abs(out.estimate - values) <= 0.5)[620:].mean() > 0.93


def test_readings_are_saved_in_the_quiet_night_for_the_busy_day():
    day = np.arange(1500) % 144 < 50
    values = np.cumsum(np.random.default_rng(0).standard_normal((1500, 4)) * (0.01 + 0.1 * day[:, None]), axis=0)
    read = run(site(values), duty=0.25).read
    assert read[day][150:].mean() > 2 * read[~day][300:].mean()


def test_rare_bursts_read_everyone_within_the_duty():
    read = run(site(wander(np.random.default_rng(0), (2100, 8), 100)), duty=0.25).read
    full = read.all(axis=1)
    bursts = np.flatnonzero(full[2:] & full[1:-1] & full[:-2])
    assert 2 <= np.count_nonzero(bursts > 20) <= 6
    assert read.mean() < 0.25


@pytest.mark.parametrize("seed", range(3))
def test_layers_that_form_and_mix_are_no_faults_and_are_followed(seed):
    history = layers(np.random.default_rng(seed), 900, 1800).history
    out = run(history, duty=0.25)
    assert out.bad[out.read].mean() < 0.01
    assert np.abs(out.estimate - history.values).mean() < held_error(history.values, 0.25)


def failing_compressor(steps, count, start, **room):
    return cold_room(steps, count, **room) + 0.25 * (np.arange(steps) - start).clip(0)[:, None]


@pytest.mark.parametrize("dead_from", [300, 398])
@pytest.mark.parametrize("duty", [1, 0.25])
@pytest.mark.parametrize("swing", [0, 0.1])
def test_a_dead_probe_is_not_cold_and_sure_while_a_calm_container_warms(swing, duty, dead_from):
    truth = failing_compressor(460, 6, 400, swing=swing)
    values = truth.copy()
    values[dead_from:, 0] = np.nan
    out = run(site(values), duty=duty)
    error = np.abs(out.estimate - truth)[410:, 0]
    assert (error <= out.error_bar[410:, 0]).mean() > 0.9
    assert error[-1] < 5


def test_the_bars_of_a_calm_site_grow_too_when_its_bus_dies():
    values = cold_room(700, 3, swing=0)
    values[400:] = np.nan
    assert (run(site(values)).error_bar[[450, 699]].min(axis=1) > [0.5, 1.4]).all()


def test_the_bar_of_one_warming_pallet_reaches_what_it_reads():
    values = cold_room(460, 6)
    values[:, 0] = failing_compressor(460, 6, 400)[:, 0]
    out = run(site(values))
    assert (np.abs(out.estimate - values) <= out.error_bar + 1e-9)[400:, 0].mean() > 0.9


@pytest.mark.parametrize("schedule", [{"duty": 0.25}, {"tolerance": 0.5}], ids=str)
def test_everyone_is_read_after_a_gap_and_a_probe_after_its_service(schedule):
    history = site(
        cold_room(320, 4, swing=0), visits=[Visit(START_S + 600 * row, "s0", "cleaned") for row in (200, 231)]
    )
    history.time_s[300:] += 6 * 3600
    read = run(history, **schedule).read
    assert read[300].all()
    assert read[[200, 231], 0].all()


def test_still_sensors_take_turns_and_do_not_all_sleep_at_once():
    read = run(site(cold_room(200, 4, swing=0, noise=0)), tolerance=0.5).read[40:]
    assert longest_gap(read.any(axis=1, keepdims=True)) <= 4
    assert read.mean() < 0.07


def test_a_tolerance_finer_than_a_sensors_grid_is_still_kept():
    values = np.round(2 * cold_room(700, 6, swing=0.3)) / 2
    out = run(site(values), tolerance=0.3)
    assert (np.abs(out.estimate - values) <= 0.3).mean(axis=0).min() > 0.94


def test_a_burst_ends_though_a_sensor_cannot_be_woken():
    history = site(cold_room(1100, 3, swing=0.1))
    history.asleep[np.arange(1100) % 6 > 0, 2] = True
    assert run(history, tolerance=0.5).read[1000:, :2].mean() < 0.3


def test_sensors_are_back_in_use_soon_after_an_outage():
    values = cold_room(500, 4, swing=2)
    values[200:400] = np.nan
    assert run(site(values), duty=0.25).read[406:450].mean() > 0.2


@pytest.mark.parametrize(
    "fields",
    [{"duty": 0}, {"duty": 25}, {"duty": np.nan}, {"tolerance": -1}, {"duty": 0.5, "tolerance": 1}, {"max_sleep_s": 0}],
    ids=str,
)
def test_a_senseless_schedule_is_refused(fields):
    with pytest.raises(InputError):
        Schedule(**fields)


def test_channels_of_any_unit_or_none_are_estimated():
    values = 1013 + 8 * wander(np.random.default_rng(0), (600, 1), 200) + np.zeros(2)
    history = replace(site(values), channels=(Channel("a", "hPa"), Channel("b")))
    out = run(history, duty=0.25)
    assert not out.bad.any()
    assert (np.abs(out.estimate - values) <= out.error_bar)[~out.read].mean() > 0.88
