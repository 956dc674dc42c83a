"""The forecaster, the motion that it learns, and the album."""

import numpy as np
import pytest
from driving import BUNDLE, run, site
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.core.channel import Channel
from edge_agent.core.drift import KEPT
from edge_agent.core.forecaster import Forecaster
from edge_agent.core.profile import Profile
from edge_agent.core.quantity import Quantities
from edge_agent.simulation.scenario import lagged, wander


def blank(count):
    quantities = Quantities(BUNDLE.quantities, [Channel(f"s{index}", "degC") for index in range(count)])
    profile = Profile.blank(quantities)
    return profile, Forecaster(quantities, profile.habits, profile.motion)


def take(forecaster, row, followed):
    forecast = forecaster.forecast(np.isfinite(row), row)
    forecaster.accept(forecast, followed, forecaster.unrest_after(forecast, followed))


def followed(values):
    """A profile that has learnt from these readings, and the estimates on the way."""
    (profile, forecaster), estimates = blank(values.shape[1]), []
    for row in values:
        read = np.isfinite(row)
        forecaster.advance(600)
        profile.habits.introduce(row, 600)
        forecaster.anchor(first := read & ~forecaster.anchored, row)
        take(forecaster, row, read & ~first)
        profile.habits.record(row, 600)
        estimates.append(forecaster.mean.copy())
    return profile, np.array(estimates)


@settings(max_examples=25)
@given(st.integers(1, 5), st.integers(0, 2**32 - 1))
def test_the_filter_agrees_with_conditioning_one_joint_gaussian(count, seed):
    rng, steps, (profile, forecaster) = np.random.default_rng(seed), 6, blank(count)
    motion, root = profile.motion, rng.standard_normal((count, count))
    motion.steps[:], motion.noise_cov = 1000, root @ root.T + np.eye(count)
    motion.drift[:] = rng.normal(0, 0.15, motion.drift.shape)
    forecaster.cov[:] = 0
    values = np.where(rng.random((steps, count)) < 0.5, rng.standard_normal((steps, count)), np.nan)

    # Every state as a linear function of all the steps' independent shocks.
    spread = np.tile(np.eye(count), (3, 1))
    transition = np.diag(np.repeat(KEPT, count)) + spread @ np.c_[np.zeros((count, count)), motion.drift]
    state, levels = np.zeros((3 * count, steps * count)), []
    for step, row in enumerate(values):
        forecaster.advance(1)
        size = np.sqrt(forecaster.step_variance[0] / motion.noise_cov[0, 0])
        state = transition @ state
        state[:, step * count : (step + 1) * count] = size * spread @ np.linalg.cholesky(motion.noise_cov)
        levels.append(state[:count])
        take(forecaster, row, np.isfinite(row))
    seen = np.concatenate(levels)[np.isfinite(values).ravel()]
    weights = levels[-1] @ np.linalg.pinv(seen)
    rest = levels[-1] - weights @ seen
    assert forecaster.mean == pytest.approx(weights @ values[np.isfinite(values)], abs=0.01)
    assert forecaster.cov == pytest.approx(rest @ rest.T, rel=0.01, abs=0.01)


def test_correlations_are_learnt_from_sensors_that_are_never_read_together():
    shocks = np.random.default_rng(0).standard_normal((4000, 4))
    values = 0.1 * np.cumsum(np.c_[shocks[:, 0], shocks[:, 0] + 0.3 * shocks[:, 1], shocks[:, 2]], axis=0)
    cov = followed(np.where(np.arange(4000)[:, None] % 3 == np.arange(3), values, np.nan))[0].motion.noise_cov
    correlation = cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
    assert correlation[0, 1] > 0.8
    assert abs(correlation[0, 2]) < 0.5


def test_a_sensor_that_lags_another_is_foreseen_from_it():
    air = 0.3 * np.cumsum(np.random.default_rng(0).standard_normal(1500))
    values = np.c_[air, lagged(air, 20)]
    shown = values.copy()
    shown[1000:, 1] = np.where(np.arange(500) % 20, np.nan, values[1000:, 1])
    error = np.abs(followed(shown)[1] - values)[1000:, 1].mean()
    assert error < 0.1 * np.abs(np.repeat(values[1000::20, 1], 20) - values[1000:, 1]).mean()


def test_a_runaway_in_the_past_is_not_learnt_as_the_way_of_things():
    values = np.c_[np.exp(np.arange(600) / 150), np.exp(np.arange(600) / 140)]
    estimates = followed(np.r_[values, np.full((3000, 2), np.nan)])[1]
    assert np.abs(estimates[-1] - estimates[-100]).max() < 1e-6


def test_what_changed_over_a_gap_is_not_taken_for_momentum():
    values = 3 * lagged(wander(np.random.default_rng(0), (700, 1), 100), 15)
    values[600:] += 1
    values[601:606] = np.nan
    history = site(values)
    history.time_s[600:] += 5 * 86400
    out = run(history)
    assert out.flag[600] < 3
    assert np.abs(out.estimate[601:606] - values[600]).max() < 0.1


def recalled(past, now):
    album = blank(past.shape[1])[0].album
    album.add(past)
    live = np.arange(past.shape[1]) > 0
    return np.array([[each[0] for each in album.recall(row, live)] for row in now]).T


def test_the_album_beats_a_linear_regression_where_the_site_has_two_moods():
    rng = np.random.default_rng(0)
    outside, plant = 5 * wander(rng, 3000, 20), wander(rng, 3000, 20)
    levels = np.c_[outside + 3 * np.abs(plant), outside + plant, outside - plant] + rng.normal(0, 0.05, (3000, 3))
    inputs = np.c_[levels[:, 1:], np.ones(3000)]
    linear = inputs[2500:] @ np.linalg.lstsq(inputs[:2500], levels[:2500, 0], rcond=None)[0]
    value, _, sd, _ = recalled(levels[:2500], levels[2500:])
    error = np.abs(value - levels[2500:, 0])
    assert error.mean() < 0.5 * np.abs(linear - levels[2500:, 0]).mean()
    assert (error < 1.96 * sd).mean() > 0.9


@pytest.mark.parametrize(("offset", "expected"), [(0, 4), (-40, -36)], ids=["between its kin", "in another room"])
def test_the_album_is_sensible_where_no_snapshot_has_been(offset, expected):
    rng = np.random.default_rng(0)
    past = wander(rng, (2000, 1), 50) + [15 + offset, 18, 12] + 0.2 * wander(rng, (2000, 3), 10)
    assert recalled(past, np.full((1, 3), 4.0))[0] == pytest.approx(expected, abs=1)


def test_the_album_does_not_vouch_for_a_sensor_with_ways_of_its_own():
    past = wander(np.random.default_rng(0), (2000, 3), 5)
    assert not recalled(past, past[:5])[3].any()


def test_the_album_keeps_old_and_new_histories_in_proportion():
    album = blank(1)[0].album
    for level, rows in ((1, 3000), (2, 100), (3, 900)):
        album.add(np.full((rows, 1), level))
    assert [np.mean(album.snapshots == level) for level in (1, 2, 3)] == pytest.approx([0.75, 0.025, 0.225], abs=0.01)
