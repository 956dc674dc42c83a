import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.entropy import CELL_BITS_PER_DEVIATION
from edge_agent.core.fixed import COST_ONE_BIT, ONE_Q30, add_probabilities, probabilities_q30

costs = st.lists(st.integers(0, 2 * COST_ONE_BIT) | st.integers(0, 100 * COST_ONE_BIT), min_size=2, max_size=40)


@given(costs)
def test_probabilities_add_as_in_floats(row):
    exact_bits = -np.logaddexp2.reduce(-np.array(row) / COST_ONE_BIT)
    assert add_probabilities(np.array([row], np.int64))[0] / COST_ONE_BIT == pytest.approx(exact_bits, abs=5e-4)


@given(costs)
def test_shares_sum_to_one_and_none_is_zero(row):
    relative = np.array([row], np.int64) - min(row)
    exact = np.exp2(-relative / COST_ONE_BIT)
    shares = probabilities_q30(relative)
    assert shares.min() > 0
    assert abs(shares.sum() - ONE_Q30) <= len(row)
    assert shares / ONE_Q30 == pytest.approx(exact / exact.sum(), rel=1e-3, abs=2e-9)


@pytest.mark.parametrize("deviation", [0.02, 0.1, 0.2])
def test_cell_entropy_matches_counting(deviation):
    noise = deviation * np.random.default_rng(0).standard_normal(20_000)
    bits = []
    for mean in np.linspace(0, 1, 100, endpoint=False) + 0.005:
        p = np.unique(np.floor(mean + noise), return_counts=True)[1] / len(noise)
        bits.append(-(p * np.log2(p)).sum())
    assert CELL_BITS_PER_DEVIATION * deviation == pytest.approx(np.mean(bits), rel=0.03)
