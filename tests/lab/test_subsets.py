"""The search for sets, against brute force with scikit-learn."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from edge_agent.lab.subsets import Moments, best_sets


def field(seed, channels, rows=200):
    """Sensors scattered in a box: the nearer, the more alike."""
    rng = np.random.default_rng(seed)
    places = rng.random((channels, 3))
    kernel = np.exp(-np.square(places[:, None] - places).sum(axis=2)) + 0.01 * np.eye(channels)
    return 4 + rng.uniform(0.5, 2, (channels, 1)) * (np.linalg.cholesky(kernel) @ rng.normal(size=(channels, rows)))


def search(values, **options):
    return best_sets(Moments.of(values).covariance, range(1, len(values)), lambda: None, **options)


def loss(values, kept):
    inputs = np.c_[np.ones(values.shape[1]), values[list(kept)].T]
    return np.square(values.T - inputs @ np.linalg.lstsq(inputs, values.T, rcond=None)[0]).sum()


@pytest.mark.parametrize("seed", range(3))
def test_exhaustive_search_agrees_with_scikit_learn(seed):
    values = field(seed, 6)

    def squares(kept):
        inputs = values[list(kept)].T
        return np.square(LinearRegression().fit(inputs, values.T).predict(inputs) - values.T).sum()

    assert search(values) == [min(combinations(range(6), count), key=squares) for count in range(1, 6)]


def test_swaps_come_close_to_exhaustive_search():
    ratios = np.array(
        [
            loss(values, swapped) / loss(values, best)
            for values in (field(seed, 12) for seed in range(15))
            for swapped, best in zip(search(values, max_sets=0), search(values), strict=True)
        ]
    )
    assert ratios.min() > 1 - 1e-9
    assert np.mean(ratios < 1 + 1e-9) > 0.9
    assert ratios.max() < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_no_single_swap_improves_a_set(seed):
    values = field(seed, 9)
    for count, kept in enumerate(search(values, max_sets=0), 1):
        rivals = [{*kept, new} - {old} for old in kept for new in range(9) if new not in kept]
        assert len(kept) == count
        assert loss(values, kept) <= min(loss(values, rival) for rival in rivals) * (1 + 1e-6)


@pytest.mark.parametrize("max_sets", [0, 5000])
def test_copies_and_constants_are_dropped_first(max_sets):
    values = field(0, 4)
    values = np.vstack([values, values[:2], np.full(200, 0.1)])
    assert loss(values, search(values, max_sets=max_sets)[3]) < 1e-12


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 0), (1, 1e6)])
def test_the_unit_does_not_change_the_sets(scale, offset):
    values = field(1, 8)
    assert search(values * scale + offset) == search(values)
