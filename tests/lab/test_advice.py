"""From trips to held-out errors, with the rankings and the battery."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from edge_agent.core.channel import Channel
from edge_agent.core.history import History
from edge_agent.lab import similarity
from edge_agent.lab.battery import Battery
from edge_agent.lab.holdout import block_slices, counts_to_try, error_curve, percentile
from edge_agent.lab.panel import make_panel
from edge_agent.lab.trial import join_files


def history(values, names="abcdefghijklmnopqrstuvwxyz", start_s=0, labels=0):
    channels = tuple(Channel(name, "degC") for name in names[: values.shape[1]])
    time_s = start_s + 900.0 * np.arange(len(values))
    return History(channels, time_s, values, np.zeros(values.shape, np.int8) + labels, np.zeros(values.shape, bool))


def trial(*histories):
    return join_files([("file", each) for each in histories])


def panel(*histories):
    joined = trial(*histories)
    return make_panel(joined, range(len(joined.channels)))


def curve(values):
    return error_curve(panel(history(values)), lambda *_: lambda: None)


def alike(seed, rows=200, channels=4):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 1)).cumsum(axis=0) + rng.normal(0, 0.3, (rows, channels))


@pytest.mark.parametrize("seed", range(2))
def test_errors_agree_with_nested_validation_in_scikit_learn(seed):
    values = alike(seed)

    def residuals(kept, train, test):
        fit = LinearRegression().fit(values[train][:, kept], values[train])
        return np.abs(fit.predict(values[test][:, kept]) - values[test])

    def best(count, train):
        return min(combinations(range(4), count), key=lambda kept: np.square(residuals(kept, train, train)).sum())

    def p99(errors):
        return np.quantile(errors[~np.isnan(errors)], 0.99, method="inverted_cdf")

    rows = np.arange(200)
    for count, point in enumerate(curve(values), 1):
        errors = np.empty((2, 200, 4))
        assert point.kept == best(count, rows)
        for test in np.split(rows, 5):
            train = (rows < test[0] - 4) | (rows > test[-1] + 4)
            for table, kept in zip(errors, (best(count, train), point.kept), strict=True):
                table[test] = np.where(np.isin(range(4), kept), np.nan, residuals(kept, train, test))
        worst = max((p99(each), index) for table in errors for index, each in enumerate(table.T) if any(each >= 0))
        assert (point.mean_error, point.p99_error, point.worst_p99_error, point.worst, point.max_error) == (
            pytest.approx((np.nanmean(errors[0]), p99(errors[0]), *worst, np.nanmax(errors)), rel=1e-4)
        )


@pytest.mark.parametrize("size", [1, 100, 101, 10_001, 50_000])
def test_the_percentile_is_exact_even_where_its_sample_misleads(size):
    errors = np.random.default_rng(size).exponential(size=size).astype(np.float32)
    for each in (errors, errors.round(), errors + 99 * (np.arange(size) % 31 == 0)):
        assert percentile(each) == np.quantile(each, 0.99, method="inverted_cdf")


def test_unrelated_sensors_never_look_predictable():
    """Both a fit to the scored rows and a choice made on them would beat the mean error of pure noise."""
    points = [curve(np.random.default_rng(seed).normal(size=(60, 12)))[8] for seed in range(5)]
    assert np.mean([point.mean_error for point in points]) > np.sqrt(2 / np.pi)


def test_a_hot_spot_of_one_block_is_kept_and_still_counts_against_the_count():
    values = alike(0)
    values[:, 3] = np.random.default_rng(1).normal(0, 0.1, 200)  # not worth keeping, but for one event
    values[90:110, 3] += 8
    point = curve(values)[1]
    assert (point.worst, 3 in point.kept) == (3, True)
    assert point.worst_p99_error > 7


def test_bridged_cells_are_not_scored():
    values = np.random.default_rng(0).normal(size=(400, 1)) * [10, 1]
    values[200:203] = [[0, 0], [40, np.nan], [0, 0]]  # the bridge is 4 from the estimate
    (point,) = curve(values)
    assert point.kept == (0,)
    assert point.max_error < 1


def test_only_short_gaps_within_a_trip_are_bridged():
    values = np.arange(120.0)[:, None] * [1, 2]
    values[[10, 11, 12, 20, 21, 22, 23, 59], 1] = np.nan
    made = panel(history(values[:60]), history(values[60:], start_s=60 * 900))
    assert made.values[0].tolist() == [row for row in range(120) if row not in (20, 21, 22, 23, 59)]
    assert made.values[1] == pytest.approx(2 * made.values[0])
    assert made.values[0, ~made.measured[1]].tolist() == [10, 11, 12]
    windows = similarity.dtw_windows(made.run_starts, made.rows, 2)
    assert [made.values[0, window][[0, -1]].tolist() for window in windows] == [[0, 19], [24, 58], [60, 119]]


@pytest.mark.parametrize("offset_s", [1, 300, 450, 810])
@pytest.mark.parametrize("rows", [99, 100])
def test_a_file_per_logger_is_one_trip_whatever_their_clocks(offset_s, rows):
    values = alike(0, 100, 2)
    joined = trial(history(values[:, :1], "a"), history(values[:rows, 1:], "b", offset_s))
    late = int(offset_s >= 450)
    assert (joined.trip.max(), joined.interval_s, joined.staggered) == (0, 900, True)
    assert joined.values[late : rows + late, 1].tolist() == values[:rows, 1].tolist()


def test_overlapping_exports_merge_with_their_labels():
    values, labels = alike(0), np.zeros((120, 4), np.int8)
    labels[5, 0] = 3
    joined = trial(history(values[:120]), history(values[80:], start_s=80 * 900, labels=labels))
    values[85, 0] = np.nan
    np.testing.assert_array_equal(joined.values, values)
    assert (joined.trip.max(), joined.labelled_bad) == (0, 1)


@pytest.mark.parametrize("start_s", [0, 60])
def test_containers_that_travel_at_once_stay_apart(start_s):
    joined = trial(history(alike(0)), history(alike(1), start_s=start_s))
    assert joined.trip.tolist() == [0] * 200 + [1] * 200
    np.testing.assert_array_equal(joined.values, np.vstack([alike(0), alike(1)]))


def test_blocks_cover_every_row_once_and_prefer_whole_trips():
    rng = np.random.default_rng(0)
    for rows in rng.integers(50, 200, 200):
        blocks = block_slices(np.sort(rng.integers(0, rng.integers(1, 9), rows)))
        assert [row for block in blocks for row in range(block.start, block.stop)] == list(range(rows))
        assert all(block.stop > block.start for block in blocks)
    assert [block.stop for block in block_slices(np.repeat(range(5), [90, 120, 80, 100, 110]))] == [
        *(90, 210, 290, 390, 500)
    ]


def test_very_many_channels_get_fewer_counts():
    assert counts_to_try(64) == list(range(1, 64))
    counts = counts_to_try(512)
    assert (counts == sorted(set(counts)), counts[-1], len(counts) < 64) == (True, 511, True)


@pytest.mark.parametrize("compiled", sorted({False, similarity._COMPILED}))
def test_dtw_agrees_with_the_recurrence(compiled, monkeypatch):
    def squares(one, other):
        costs = {(-1, -1): 0}
        for i, j in np.ndindex(len(one), len(other)):
            if abs(i - j) <= 8:
                before = min(costs.get(cell, np.inf) for cell in ((i - 1, j), (i, j - 1), (i - 1, j - 1)))
                costs[i, j] = before + (one[i] - other[j]) ** 2
        return costs[i, j]

    monkeypatch.setattr(similarity, "_COMPILED", compiled)
    values = np.random.default_rng(0).normal(size=(4, 50)).cumsum(axis=1)
    windows = [slice(0, 40), slice(40, 41), slice(41, 50)]
    expected = [
        sum(np.sqrt(sum(squares(one[window], other[window]) for window in windows) / 50) for other in values) / 3
        for one in values
    ]
    assert similarity.mean_dtw_distances(values, windows, lambda: None) == pytest.approx(expected)


def test_dtw_samples_a_long_trial_from_end_to_end():
    windows = similarity.dtw_windows(np.array([0]), 1_000_000, 64)
    assert len(windows) <= 50
    assert windows[0].start < 100_000 < 900_000 < windows[-1].stop


@pytest.mark.parametrize("seed", range(10))
def test_a_battery_s_life_spends_exactly_its_charge(seed):
    capacity_mah, sleep_ma, awake_ma, awake_s, leak, duty = np.random.default_rng(seed).uniform(
        [100, 0, 1, 0.1, 0, 0.01], [9000, 0.1, 90, 9, 0.3, 1]
    )
    life_s = 86400 * Battery(capacity_mah, sleep_ma, awake_ma, awake_s, 60, leak).life_days(duty)
    up_s = life_s / 60 * duty * awake_s
    spent_mah = (up_s * awake_ma + (life_s - up_s) * sleep_ma) / 3600 + capacity_mah * leak * life_s / 31_557_600
    assert spent_mah == pytest.approx(capacity_mah)
